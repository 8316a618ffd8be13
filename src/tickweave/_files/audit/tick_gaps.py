"""Finds the ids that a file of ticks never held, from runs of those that were emitted."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._core import Timeline
from ..._enums import Outcome
from ..._errors import InputError
from ..._reports.results import GapReport
from ..id_ranges import join_ranges
from .tick_order import RegionOrder

# The same limit as TW_ARBITER_JUMP.
JUMP = 65_536
MOST_RUNS = 5_000_000
MOST_LISTED = 100_000

_SPACE = ("stream", "channel", "session", "symbol")
_RUN = np.dtype(
    [(name, "i8") for name in ("space", "first", "last", "first_ns", "latest_ns")]
    + [("has_fallen", "?")]
)
_ROOM_FOR_REGIONS = 256


def id_numbers(ids: Any) -> NDArray[np.int64]:
    """Each id as an integer, or a negative number where it is none."""
    if pa.types.is_string(ids.type):
        is_number = pc.and_(pc.ascii_is_decimal(ids), pc.less_equal(pc.binary_length(ids), 19))
        ids = pc.if_else(is_number, ids, None).cast(pa.uint64())
    return np.asarray(ids.cast(pa.int64(), safe=False).fill_null(-1))


def region_numbers(copies: Any, regions: list[str]) -> NDArray[Any]:
    names = copies["region"].cast(pa.string())
    return np.asarray(pc.index_in(names, pa.array(regions, pa.string())))


class TickGaps:
    """Memory follows the number of gaps and sequence spaces, not of ticks."""

    def __init__(self, non_consecutive_streams: set[str | None]) -> None:
        self._unjudged = non_consecutive_streams
        self._spaces: dict[tuple[Any, ...], int] = {}
        self._runs = np.empty(0, _RUN)
        self._pending: list[NDArray[Any]] = []
        self._order = RegionOrder()
        self.repeated_ids = 0
        self.restarts = 0  # how often a region went back, and brought a new tick under a used id
        self.unjudged_ticks = 0

    def _space_ids(self, ticks: Any) -> NDArray[np.int64]:
        names = {name: ticks[name] for name in _SPACE}
        names["symbol"] = pc.if_else(ticks["channel"].is_null(), ticks["symbol"], None)
        table = pa.table({**names, "row": np.arange(len(ticks))})
        groups = table.group_by(_SPACE, use_threads=False).aggregate([("row", "list")])
        keys = zip(*(groups[name].to_pylist() for name in _SPACE), strict=True)
        ids = [self._spaces.setdefault(key, len(self._spaces)) for key in keys]
        rows = groups["row_list"].combine_chunks()
        spaces = np.empty(len(ticks), np.int64)
        spaces[np.asarray(rows.flatten())] = np.repeat(ids, np.asarray(rows.value_lengths()))
        return spaces

    def add(self, copies: Any, verdicts: NDArray[Any], regions: list[str]) -> bool:
        """Take a table of copies. A tick that names its predecessor covers the ids between.

        Return False if it is certain that no first arrival among them repeats an id.
        """
        repeated_ids, is_first = self.repeated_ids, verdicts["outcome"] == Outcome.FIRST_ARRIVAL
        spaces, ids = self._space_ids(copies), id_numbers(copies["sequence_id"])
        keys = spaces * _ROOM_FOR_REGIONS + region_numbers(copies, regions)
        ticks = copies.select(["receipt_ns", "previous_id", "stream"]).filter(is_first)
        runs = np.empty(len(ticks), _RUN)
        runs["space"], runs["last"] = spaces[is_first], ids[is_first]
        runs["has_fallen"] = self._order.find_falls(keys, ids)[is_first]
        runs["first_ns"] = runs["latest_ns"] = np.asarray(ticks["receipt_ns"])
        chained = np.asarray(ticks["previous_id"].is_valid())
        after_previous = np.maximum(id_numbers(ticks["previous_id"]), -1) + 1
        runs["first"] = np.where(chained, np.minimum(after_previous, runs["last"]), runs["last"])
        streams = pa.array(list(self._unjudged), pa.string())
        unjudged = np.asarray(pc.is_in(ticks["stream"].cast(pa.string()), streams)) & ~chained
        self._pending.append(runs[(runs["last"] >= 0) & ~unjudged])
        self.unjudged_ticks += len(runs) - len(self._pending[-1])
        if sum(map(len, self._pending)) >= len(self._runs):
            self._merge()
        return bool(self._pending) or self.repeated_ids > repeated_ids

    def _merge(self) -> None:
        runs = np.concatenate([self._runs, *self._pending])
        self._pending = []
        if len(runs) == 0:
            return
        joined = join_ranges(runs["first"], runs["last"], runs["space"])
        runs = runs[joined.order]
        self.repeated_ids += int(joined.overlaps.sum())
        self.restarts += int((joined.overlaps & runs["has_fallen"]).sum())
        self._runs = runs[joined.starts]
        self._runs["last"], self._runs["has_fallen"] = joined.last, False
        self._runs["latest_ns"] = np.maximum.reduceat(runs["latest_ns"], joined.starts)
        if len(self._runs) > MOST_RUNS:
            raise InputError(
                f"the ticks have over {MOST_RUNS:,} gaps; if their ids skip by design, list the "
                "stream under non_consecutive_streams in --config, or add a channel column"
            )

    def finish(self, timeline: Timeline | None) -> tuple[list[GapReport], int, int, int]:
        """Return the gaps listed, their number, the ids missing, and the jumps retracted."""
        self._merge()
        below, above = self._runs[:-1], self._runs[1:]
        sizes = above["first"] - below["last"] - 1
        is_gap = below["space"] == above["space"]
        is_top = np.append(~is_gap[1:], True)[: len(above)]
        is_lone_jump = is_top & (sizes >= JUMP) & (above["first"] == above["last"])
        retracted = is_gap & is_lone_jump & (below["latest_ns"] > above["first_ns"])
        indexes = np.flatnonzero(is_gap & ~retracted)
        if timeline:
            timeline.add_gaps(np.column_stack([above["first_ns"][indexes], sizes[indexes]]))
        spaces = [[None if name is None else str(name) for name in key] for key in self._spaces]
        listed = [
            GapReport(
                **dict(zip(_SPACE, spaces[above["space"][index]], strict=True)),
                first=int(below["last"][index]) + 1,
                last=int(above["first"][index]) - 1,
                ts_recv=int(above["first_ns"][index]),
            )
            for index in indexes[:MOST_LISTED]
        ]
        return listed, len(indexes), sum(sizes[indexes].tolist()), int(retracted.sum())

    @property
    def session_count(self) -> int:
        return len({key[_SPACE.index("session")] for key in self._spaces})
