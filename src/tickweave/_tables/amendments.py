"""Applies cancels and corrections to trades. The view `net_trades` has the same rules.

A cancel or correction concerns the earlier trades of its date, channel, instrument and trade id.
An id can be used again afterwards.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .repeats import ReadTrades, Repeats, is_among

# Non-printable shares are printed again in a cross. The others are a vendor file's own marks.
NOT_COUNTED = ("non_printable", "cancelled", "superseded")

_AMENDING = ["cancel", "correct"]
COLUMNS = [
    *("channel", "symbol", "instrument_id", "rpt_seq", "trade_id", "venue"),
    *("ts_event", "seq", "seq_index", "action", "price", "size"),
]


class Row(NamedTuple):
    """An amendment concerns the trades that have its `name` and an earlier `place`."""

    name: tuple[Any, ...]
    place: tuple[int, int, int]
    action: str
    price: int | None
    size: int | None
    symbol: str | None
    venue: str | None


def to_rows(rows: Any) -> Iterator[Row]:
    """An instrument with an RptSeq goes by its id, since a definition changes its symbol."""
    for row in rows.select(COLUMNS).to_pylist():
        instrument = row["symbol"] if row["rpt_seq"] is None else row["instrument_id"]
        yield Row(
            (row["channel"], instrument, row["trade_id"]),
            (row["ts_event"] or 0, row["seq"], row["seq_index"]),
            *(row[name] for name in ("action", "price", "size", "symbol", "venue")),
        )


def has_amendments(read: ReadTrades) -> bool:
    return any(is_among(rows["action"], _AMENDING).true_count for rows in read(["action"]))


def read_amendments(read: ReadTrades) -> list[Row]:
    if not has_amendments(read):
        return []
    found = (rows.filter(is_among(rows["action"], _AMENDING)) for rows in read(COLUMNS))
    return sorted((row for rows in found for row in to_rows(rows)), key=lambda row: row.place)


def ids_of(amendments: list[Row]) -> Any:
    return pa.array({row.name[2] for row in amendments} - {None}, pa.string())


def _is_counted(rows: Any) -> Any:
    is_counted = np.array(is_among(rows["action"], ["new"]), bool)
    conditions = rows["conditions"]
    hits = is_among(conditions.flatten(), list(NOT_COUNTED))
    is_counted[pc.list_parent_indices(conditions).filter(hits).to_numpy()] = False
    return is_counted


def read_net_trades(read: ReadTrades, columns: list[str]) -> Iterator[Any]:
    """Yield the trades that stand, each once, with its last correction applied."""
    read = Repeats(read).read_without
    amendments = read_amendments(read)
    ids, latest = ids_of(amendments), {row.name: row for row in amendments}
    cancelled_at = {row.name: row.place for row in amendments if row.action == "cancel"}
    needed = [*columns, "action", "conditions", *(COLUMNS if len(ids) else ())]
    for batch in read(list(dict.fromkeys(needed))):
        stands, rows = _is_counted(batch), batch.select(columns)
        is_amended = np.zeros(len(batch), bool)
        if len(ids):
            is_amended = stands & np.array(pc.is_in(batch["trade_id"], ids), bool)
        values: dict[str, list[int | None]] = {"price": [], "size": []}
        amended = to_rows(batch.filter(is_amended)) if is_amended.any() else ()
        for index, trade in zip(np.flatnonzero(is_amended), amended, strict=True):
            stands[index] = cancelled_at.get(trade.name, trade.place) <= trade.place
            last = max(trade, latest.get(trade.name, trade), key=lambda row: row.place)
            values["price"].append(trade.price if last.price is None else last.price)
            values["size"].append(trade.size if last.size is None else last.size)
        for name in values.keys() & set(columns):
            column = pc.replace_with_mask(
                rows[name], is_amended, pa.array(values[name], pa.int64())
            )
            rows = rows.set_column(columns.index(name), name, column)
        yield rows.filter(stands)
