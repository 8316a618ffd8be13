"""Which trades a cancel or a correction concerns, as the view `net_trades` has it too.

It concerns the trades of its date, channel, symbol and id before it. Ids can be used again.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .reading import open_table

Row = dict[str, Any]

COLUMNS = ["channel", "symbol", "trade_id", "ts_event", "seq", "seq_index", "action"]


def _name(row: Row) -> tuple[Any, ...]:
    return row["channel"], row["symbol"], row["trade_id"]


def _place(row: Row) -> tuple[int, int, int]:
    return row["ts_event"] or 0, row["seq"], row["seq_index"]


def _rows(folder: Path, columns: list[str], column: str, values: list[str]) -> Iterator[Row]:
    file, wanted = open_table(folder, "trades"), pa.array(values, pa.string())
    for group in range(file.num_row_groups if values else 0):
        chosen = pc.is_in(file.read_row_group(group, [column])[column], wanted)
        if pc.any(chosen).as_py():
            yield from file.read_row_group(group, columns).filter(chosen).to_pylist()


class Amendments:
    def __init__(self, folder: Path) -> None:
        self.by_trade: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
        rows = _rows(folder, [*COLUMNS, "price", "size"], "action", ["cancel", "correct"])
        for row in sorted(rows, key=_place):
            self.by_trade[_name(row)].append(row)

    def of(self, trade: Row) -> list[Row]:
        own = self.by_trade.get(_name(trade), []) if trade["trade_id"] else []
        return [each for each in own if _place(each) > _place(trade)]


def find_unmatched(date: dt.date, folder: Path) -> list[str]:
    amendments = Amendments(folder)
    ids = [name[2] for name in amendments.by_trade if name[2]]
    trades = (row for row in _rows(folder, COLUMNS, "trade_id", ids) if row["action"] == "new")
    matched = {id(each) for trade in trades for each in amendments.of(trade)}
    count = sum(map(len, amendments.by_trade.values())) - len(matched)
    text = "cancels or corrections of no earlier trade that day, which net_trades cannot apply"
    return [f"{date}: {text}: {count:,}"] if count else []
