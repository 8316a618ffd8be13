"""Reads the orders, levels and quotes in Databento's CSV files."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import InputError
from ..._io import cells
from ..._io.column_files import ColumnFile
from ..._tables.groups import group_rows
from .databento_records import (
    ASK,
    BID,
    DECIMALS,
    MOST_DEPTH,
    NO_PRICE,
    NO_SIZE,
    NO_TIME,
    NONE,
    TRADE,
    RecordFile,
    View,
    new_block,
)
from .dbn_files import level_fields
from .vendor_trades import with_columns

_ACTIONS = {letter.lower(): letter for letter in "ACMRTFN"}


def _to_numpy(column: Any, null: int) -> Any:
    return column.fill_null(null).to_numpy()


class BookColumns:
    """The file's columns show its schema. Its records go to `kept`.

    Databento writes prices as billionths or as decimals, and a spreadsheet drops the point of a
    whole price. So the prices count billionths only if none in the whole file has a point.
    """

    def __init__(self, file: ColumnFile, kept: RecordFile, size_decimals: int) -> None:
        self._file, self.kept, self._size_factor = file, kept, 10**size_decimals
        self.is_consolidated = file.has_title("bid_pb_00")
        self._has_decimals = self._has_billionths = False
        self._first_unclear: str | None = None
        has_actions = "action" in file.found
        self._depth = 0
        if file.has_title("bid_px_01"):
            self.view, self._depth = View.LEVELS, MOST_DEPTH
        elif file.has_title("bid_px_00"):
            self.view, self._depth = View.TOP if has_actions else View.SAMPLED, 1
        else:
            self.view = View.ORDERS if has_actions and file.has_title("order_id") else View.NOTHING
        if self.view == View.ORDERS:
            file.also_read(["order_id"])
            file.require("side")
        levels = [title for *_, title in level_fields(self._depth)]
        file.also_read(levels)
        file.require(*(title for title in levels if "_ct_" not in title))
        self._price_names = ["price", *(title for title in levels if "_px_" in title)]

    def convert(self, name: str, values: Any) -> Any:
        """Prices stay text, until their unit is known."""
        decimal_comma = self._file.decimal_comma
        if name in self._price_names:
            return cells.read_amounts(values.cast(pa.string()), name, decimal_comma=decimal_comma)
        if name == "order_id":
            return cells.read_integers(values, name, kind=pa.uint64())
        numbers = cells.read_integers(values, name)
        cells.refuse_any(values, pc.greater(numbers, NO_SIZE), name, "is too large")
        return numbers

    def _note_unit(self, table: Any, texts: dict[str, Any]) -> bool:
        """Return whether all these prices are whole numbers."""
        for name, text in texts.items():
            distinct = pc.unique(text)
            if pc.match_substring_regex(distinct, r"^-?\d+$").false_count:
                self._has_decimals = True
                self.kept.whole_price_factor = 10**DECIMALS
                return False
            self._has_billionths |= pc.match_substring_regex(distinct, r"\d{7}").true_count > 0
            if (
                not self._first_unclear
                and (at := pc.index(pc.not_equal(text, "0"), True).as_py()) >= 0
            ):
                place = self._file.place(table["position"][at].as_py())
                self._first_unclear = f"{place}: {name} {text[at].as_py()!r}"
        return True

    def counts_billionths(self) -> bool:
        """Call this once the whole file is read."""
        if self._first_unclear and not (self._has_decimals or self._has_billionths):
            cause = "may count units or billionths; write it with a decimal point"
            raise InputError(f"{self._first_unclear} {cause}")
        return not self._has_decimals

    def _read_prices(self, table: Any, block: Any) -> bool:
        """Return whether the prices are whole numbers, which are kept as they are for now."""
        columns = {name: table[name].combine_chunks() for name in self._price_names}
        texts = {n: pc.if_else(pc.equal(c, str(NO_PRICE)), None, c) for n, c in columns.items()}
        is_whole = self._note_unit(table, texts)

        def read(name: str) -> Any:
            decimals = 0 if is_whole else DECIMALS
            return _to_numpy(cells.read_fixed_point(texts[name], name, decimals, None), NO_PRICE)

        if self.view == View.ORDERS:
            block["price"] = read("price")
        for name, side, level, title in level_fields(self._depth):
            if name == "prices":
                block[name][:, side, level] = read(title)
        return is_whole

    def _read_actions(self, table: Any) -> Any:
        """In a file with no book, any other action than a trade's is only counted."""
        if "action" not in table.column_names:
            return NONE if self.view == View.SAMPLED else TRADE
        text = pc.utf8_upper(cells.tidy(table["action"].combine_chunks()))
        if self.view == View.NOTHING:
            is_trade = pc.equal(text, "T").fill_null(False)
            others = pc.value_counts(table["action"].filter(pc.invert(is_trade))).to_pylist()
            self.kept.records.skipped.update({str(n["values"]): n["counts"] for n in others})
            return np.where(is_trade.to_numpy(zero_copy_only=False), TRADE, NONE)
        cells.require(text, "action")
        letters = cells.translate(text, "action", _ACTIONS)
        return np.frombuffer(letters.buffers()[2], np.uint8, len(letters))

    def _books_of(self, table: Any) -> Any:
        keys, places, starts = group_rows(table, ["channel", "symbol", "venue"])
        codes = list(map(self.kept.records.code_of, *keys.to_pydict().values()))
        books = np.empty(len(table), np.int32)
        books[places] = np.repeat(codes, np.diff(starts))
        return books

    def _to_block(self, table: Any) -> Any:
        block, names = new_block(len(table), self._depth), table.column_names
        block["number"] = self.kept.numbers(table["position"].to_numpy())
        block["book"], block["view"] = self._books_of(table), self.view
        block["action"], block["ts_recv"] = self._read_actions(table), NO_TIME
        nulls = {"ts_event": NO_TIME, "ts_recv": NO_TIME, "instrument_id": 0, "order_id": 0}
        for name in nulls.keys() & names:
            block[name] = _to_numpy(table[name], nulls[name])
        if "vendor_flags" in names:
            block["flags"] = _to_numpy(table["vendor_flags"], 0)
        if self.view == View.ORDERS:
            sides = pc.index_in(table["side"], pa.array(["buy", "sell"]))
            block["side"] = np.array([BID, ASK, NONE])[_to_numpy(sides, 2)]
            sizes, rest = np.divmod(_to_numpy(table["size"], -self._size_factor), self._size_factor)
            block["size"] = np.where((sizes < 0) | (rest != 0), NO_SIZE, sizes)
        for name, side, level, title in level_fields(self._depth):
            if name != "prices" and title in names:
                null = NO_SIZE if name == "sizes" else 0
                block[name][:, side, level] = _to_numpy(table[title], null)
        return block

    def keep_trades(self, table: Any) -> Any:
        """Take some converted rows, with their channels named. Return the trades among them."""
        try:
            block = self._to_block(table)
            is_trade = block["action"] == TRADE
            if self.view == View.NOTHING:
                table, block, is_trade = table.filter(is_trade), block[is_trade], is_trade[is_trade]
            is_whole = self._read_prices(table, block)
        except cells.CellError as error:
            place = self._file.place(table["position"][error.index].as_py())
            raise InputError(f"{place}: {error}") from None
        others = {"action", "order_id", *(title for *_, title in level_fields(self._depth))}
        trades = table.select([name for name in table.column_names if name not in others])
        if "source_seq" not in trades.column_names:
            trades = with_columns(trades, source_seq=pa.nulls(len(trades), pa.int64()))
        trades = with_columns(trades, number=block["number"].copy()).filter(is_trade)
        if self.is_consolidated:
            block = self.kept.records.consolidate(block, True)
        self.kept.add(block, "line" if self._file.is_csv else "row", has_whole_prices=is_whole)
        return trades
