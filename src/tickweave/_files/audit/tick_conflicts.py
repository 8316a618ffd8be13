"""Finds the ids under which a file's regions brought different ticks."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._enums import Outcome
from ..._reports.results import GapReport
from .tick_gaps import MOST_LISTED, id_numbers

_KEY = ["stream", "channel", "session", "symbol", "id"]


class TickConflicts:
    """The Arbiter flags a conflict only once ids are seen to count up. A file shows the earlier
    ones too: an id that each region brought once, within the TTL, and that was emitted twice."""

    def __init__(self, ttl_ns: int) -> None:
        self._ttl_ns = ttl_ns
        self._flagged: dict[tuple[Any, ...], int] = {}
        self._found: dict[tuple[Any, ...], int] = {}

    def add(self, table: Any, verdicts: NDArray[Any], *, may_repeat_ids: bool) -> None:
        """`may_repeat_ids` is False if no id was emitted twice, which saves most of the work."""
        if not (may_repeat_ids or verdicts["is_conflict"].any()):
            return
        ids = id_numbers(table["sequence_id"])
        copies = table.select([*_KEY[:-1], "region", "receipt_ns"])
        copies = copies.append_column("id", pa.array(ids))
        is_first = verdicts["outcome"] == Outcome.FIRST_ARRIVAL
        copies = copies.append_column("is_first", pa.array(is_first))
        _remember(self._flagged, copies.filter(verdicts["is_conflict"] != 0), "receipt_ns")
        copies = copies.filter((ids >= 0) & (verdicts["outcome"] != Outcome.SAME_REGION_DUPLICATE))
        measures = [("is_first", "sum"), ("region", "count"), ("region", "count_distinct")]
        measures += [("receipt_ns", "min"), ("receipt_ns", "max")]
        groups = copies.group_by(_KEY, use_threads=False).aggregate(measures)
        spread = pc.field("receipt_ns_max") - pc.field("receipt_ns_min")
        once_each = pc.field("region_count") == pc.field("region_count_distinct")
        disputed = (pc.field("is_first_sum") > 1) & once_each & (spread < self._ttl_ns)
        _remember(self._found, groups.filter(disputed), "receipt_ns_max")

    def finish(self, standing: int) -> list[GapReport]:
        """`standing` is the Arbiter's count, which drops those that proved to be a restart."""
        listed = self._found | (self._flagged if standing else {})
        return [
            GapReport(
                **{
                    field: None if name is None else str(name)
                    for field, name in zip(_KEY, names, strict=False)
                },
                first=number,
                last=number,
                ts_recv=time_ns,
            )
            for (*names, number), time_ns in listed.items()
        ]


def _remember(times: dict[tuple[Any, ...], int], rows: Any, time_column: str) -> None:
    for row in rows[: max(MOST_LISTED - len(times), 0)].to_pylist():
        times[tuple(row[name] for name in _KEY)] = row[time_column]
