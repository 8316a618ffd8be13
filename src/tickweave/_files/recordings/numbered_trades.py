"""Trades whose ids rise by one, as recordings and journals have them, and the gaps in those ids."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._enums import RowFlag
from ..._merge.messages import OFF_BOOK_CONDITIONS
from ..vendors.vendor_trades import ELSEWHERE, GapRow, with_columns

SIZE_DECIMALS = 8
ROWS_PER_TABLE = 65_536
LONGEST_LINE = 64 << 20

CutOff = tuple[int, str]  # when a channel ceased to be heard, and a gap's reason


class TradeRow(NamedTuple):
    """Ids run on in each symbol's stream, so that is the channel, and the id is `seq`."""

    channel: str
    seq: int
    ts_event: str | int
    message_type: str
    symbol: str
    price: str
    size: str
    side: str | None
    source_seq: int | None = None
    condition: str | None = None


class Mark(NamedTuple):
    """Word that the trade with this id has been made, though it may not have come."""

    channel: str
    symbol: str
    last_id: int


def to_columns(trades: Sequence[TradeRow]) -> dict[str, Any]:
    columns = dict(zip(TradeRow._fields, map(pa.array, zip(*trades, strict=True)), strict=True))
    return columns | {"condition": columns["condition"].cast(pa.string())}


def with_conditions(trades: Any) -> Any:
    """Make the column `conditions`. A trade away from the book is left out of VWAP."""
    codes = trades["condition"].fill_null("").combine_chunks().dictionary_encode()
    lists = [
        [name, "non_printable"] if name in OFF_BOOK_CONDITIONS else [name] * bool(name)
        for name in codes.dictionary.to_pylist()
    ]
    conditions = pa.array(lists, pa.list_(pa.string())).take(codes.indices)
    return with_columns(trades.drop_columns("condition"), conditions=conditions)


def _channel_gaps(
    name: tuple[str, str], trades: list[Any], marks: dict[int, int], cut_off: CutOff | None
) -> Iterator[GapRow]:
    """`marks` gives the time of each marked id."""
    (channel, symbol), order = name, np.argsort(trades[0])
    ids, events, receipts = (each[order] for each in trades)

    def gap(first: int, last: int | None, ts_recv: int, after: int) -> GapRow:
        """`after` is the place of the trade that follows it."""
        start, end = (int(events[at]) if 0 <= at < len(ids) else None for at in (after - 1, after))
        end_id = None if last is None else int(last)
        return GapRow(channel, int(first), end_id, "lost", [symbol], int(ts_recv), start, end)

    if len(ids) and marks and min(marks) + 1 < ids[0]:
        yield gap(min(marks) + 1, ids[0] - 1, receipts[0], 0)
    for at in np.flatnonzero(np.diff(ids) > 1):
        yield gap(ids[at] + 1, ids[at + 1] - 1, receipts[at + 1], int(at) + 1)
    highest = int(ids[-1]) if len(ids) else min(marks)
    if beyond := [ts_recv for last_id, ts_recv in marks.items() if last_id > highest]:
        yield gap(highest + 1, max(marks), min(beyond), len(ids))
    if cut_off:
        ts_recv, reason = cut_off
        yield gap(max([highest, *marks]) + 1, None, ts_recv, len(ids))._replace(reason=reason)


def find_gaps(
    trades: Any, marks: Mapping[Mark, int], cut_offs: Mapping[str, CutOff]
) -> list[GapRow]:
    """Each mark has the time at which it first came. A channel that is cut off is heard no more."""
    marked: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for mark, ts_recv in marks.items():
        marked[mark.channel, mark.symbol][mark.last_id] = ts_recv
    columns = "seq", "ts_event", "ts_recv"
    groups = trades.group_by(["channel", "symbol"], use_threads=False).aggregate(
        [(column, "list") for column in columns]
    )
    names = zip(groups["channel"].to_pylist(), groups["symbol"].to_pylist(), strict=True)
    traded = {
        name: [groups[f"{column}_list"][at].values.to_numpy() for column in columns]
        for at, name in enumerate(names)
    }
    nothing = [np.zeros(0, np.int64)] * len(columns)
    return [
        gap
        for name in sorted(traded.keys() | marked.keys())
        for gap in _channel_gaps(
            name, traded.get(name, nothing), marked[name], cut_offs.get(name[0])
        )
    ]


def name_unreadable(gaps: Iterable[GapRow], refused: Iterable[Mark]) -> Iterator[GapRow]:
    """A gap whose every id came, but in a trade that could not be used, is `unreadable`."""
    ids: dict[str | None, list[int]] = defaultdict(list)
    for mark in sorted(set(refused)):
        ids[mark.channel].append(mark.last_id)
    for gap in gaps:
        own, first, last = ids[gap.channel], gap.gap_start or 0, gap.gap_end
        is_sized = gap.reason == "lost" and last is not None
        count = bisect_right(own, last or 0) - bisect_left(own, first)
        is_unreadable = is_sized and count == (last or 0) - first + 1
        yield gap._replace(reason="unreadable") if is_unreadable else gap


def flag_after_gaps(trades: Any, gaps: list[GapRow]) -> Any:
    following = [
        f"{gap.gap_end + 1} {gap.channel}"
        for gap in gaps
        if gap.gap_end is not None and gap.reason not in (ELSEWHERE, "conflict")
    ]
    keys = pc.binary_join_element_wise(trades["seq"].cast(pa.string()), trades["channel"], " ")
    is_after = pc.is_in(keys, pa.array(following, pa.string()))
    return with_columns(trades, flags=pc.if_else(is_after, int(RowFlag.AFTER_GAP), 0))
