"""The rows of trades whose ids rise by one, as recordings and journals have them."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..._enums import RowFlag
from ..._venues.messages import OFF_BOOK_CONDITIONS
from ..vendors.vendor_trades import ELSEWHERE, GapRow, with_columns

SIZE_DECIMALS = 8
ROWS_PER_TABLE = 65_536
LONGEST_LINE = 64 << 20


class TradeRow(NamedTuple):
    """Ids run on in each symbol's stream, so that is the channel, and the id is `seq`."""

    channel: str
    seq: int
    ts_event: int
    ts_recv: int
    message_type: str
    symbol: str
    price: str
    size: str
    side: str | None
    condition: str | None
    source_seq: int | None = None


_TEXTS = frozenset({"channel", "message_type", "symbol", "price", "size", "side", "condition"})


def to_columns(
    rows: Sequence[tuple[Any, ...]], names: Sequence[str] = TradeRow._fields
) -> dict[str, Any]:
    return {
        name: pa.array(
            list(map(itemgetter(at), rows)), pa.string() if name in _TEXTS else pa.int64()
        )
        for at, name in enumerate(names)
    }


def with_conditions(trades: Any) -> Any:
    """Make the column `conditions`. A trade away from the book is left out of VWAP."""
    codes = trades["condition"].fill_null("").combine_chunks().dictionary_encode()
    lists = [
        [name, "non_printable"] if name in OFF_BOOK_CONDITIONS else [name] * bool(name)
        for name in codes.dictionary.to_pylist()
    ]
    conditions = pa.array(lists, pa.list_(pa.string())).take(codes.indices)
    return with_columns(trades.drop_columns("condition"), conditions=conditions)


def flag_after_gaps(trades: Any, gaps: list[GapRow]) -> Any:
    following = [
        f"{gap.gap_end + 1} {gap.channel}"
        for gap in gaps
        if gap.gap_end is not None and gap.reason not in (ELSEWHERE, "conflict")
    ]
    if not following:
        return trades
    keys = pc.binary_join_element_wise(trades["seq"].cast(pa.string()), trades["channel"], " ")
    is_after = pc.is_in(keys, pa.array(following, pa.string()))
    return with_columns(trades, flags=pc.if_else(is_after, int(RowFlag.AFTER_GAP), 0))
