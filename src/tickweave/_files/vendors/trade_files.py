"""Vendors' CSV files of trades: Tardis's and Databento's by their headers, any other by a map."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import InputError
from ..._io import cells
from ..._io.column_files import ColumnFile
from ..._io.inputs import Input
from ..._tables.gaps import GapRow
from ..._tables.groups import count_within_groups
from ..._venues.calendar import UTC
from ..._venues.datasets import calendar_of
from ..options import NS_PER_UNIT, Options
from ..summary import Emit, Summary
from . import (
    copies_of_files,
    databento,
    file_spans,
    trade_checks,
    trade_marks,
    trade_order,
    vendor_trades,
)
from .databento_csv import BookColumns
from .databento_records import Records
from .vendor_trades import with_columns

_TITLES = {
    "ts_event": ["ts_event", "timestamp"],
    "ts_recv": ["ts_recv", "local_timestamp"],
    "ts_consolidator": ["ts_consolidator"],
    "symbol": ["symbol"],
    "instrument_id": ["instrument_id", "product_id"],
    "venue": ["venue", "exchange", "publisher_id", "pub_id"],
    "price": ["price"],
    "size": ["size", "qty", "quantity", "shares", "amount"],
    "side": ["side"],
    "trade_id": ["trade_id", "id"],
    "conditions": ["conditions"],
    "action": ["action"],
    "source_seq": ["source_seq", "sequence"],
    "vendor_flags": ["flags"],
    **trade_marks.TITLES,
}
_SIDES = {"buy": "buy", "b": "buy", "sell": "sell", "s": "sell", "unknown": None, "n": None}
_ACTIONS = {name: name for name in ("new", "cancel", "correct")}

_LARGEST = {"instrument_id": 2**32 - 1, "vendor_flags": 2**32 - 1, "source_seq": 2**63 - 1}

# One trade may be corrected twice, and one id may be used again on another day.
_KEY = ["channel", "symbol", "action", "ts_event", "key_id"]

# Of Tardis's venues, these list spreads, whose price can be zero or negative.
_LISTS_SPREADS = "deribit|spread"
_UNKNOWN = "unknown column "

_UNIT_HINT = "give --time-unit s, ms, us or ns"


class _TradeFile(ColumnFile):
    def __init__(self, source: Input, options: Options, records: Records) -> None:
        super().__init__(source, _TITLES, options.columns, doubts_last_row=True)
        self.layout = self._recognise()
        self.size_decimals = options.size_decimals_or(8 if self.layout == "tardis" else 0)
        self._options = options
        self._zone = options.time_zone or ("UTC" if options.calendar in (None, "utc") else None)
        self._unit = options.time_unit or ("us" if self.layout == "tardis" else "ns")
        if self.layout == "databento":
            self.books = BookColumns(self, records.open(source), self.size_decimals)
            self.require("ts_event", "price", "size", "instrument_id")
            self.require(*["source_seq"] * (not self.books.is_consolidated))
        else:
            self.found.pop("vendor_flags", None)
            if "instrument_id" not in options.columns:  # elsewhere, product_id is a symbol
                self.found.pop("instrument_id", None)
            self.require("ts_event", "price", "size", "symbol")
        self.repeats, self.warnings = 0, list(self._about_columns())
        if len(self.header) - 1 in (self.found.get("side"), self.found.get("action")):
            self.last_words = "buy", "sell", "unknown", *_ACTIONS
        for at, title in enumerate(self.header if self.layout != "databento" else ()):
            if at not in self.found.values() and trade_marks.may_hold_marks(title):
                self.found[f"{_UNKNOWN}{at + 1}"] = at

    def _recognise(self) -> str:
        if self.has_title("ts_in_delta") or all(map(self.has_title, ("rtype", "bid_px_00"))):
            return "databento"
        is_tardis = self.has_title("local_timestamp") and self.has_title("exchange")
        return "tardis" if is_tardis else "mapped"

    def _about_columns(self) -> Iterator[str]:
        if self.layout != "mapped":
            return
        title = self.header[self.found["size"]]
        if title.strip().casefold() == "amount" and "size" not in self._options.columns:
            yield f"{self.source.name}: {title!r} is read as the size; if it is not, give --column"
        read = set(self.found.values())
        if unread := [each for at, each in enumerate(self.header) if each and at not in read]:
            yield f"{self.source.name}: columns that are not stored: {', '.join(unread[:30])}"

    def _read_times(self, name: str, values: Any) -> Any:
        times = cells.read_times(values, name, NS_PER_UNIT[self._unit], _UNIT_HINT, self._zone)
        trade_checks.refuse_implausible(times, values, name, f" in {self._unit}; {_UNIT_HINT}")
        return times

    def _read_amounts(self, name: str, values: Any) -> Any:
        values = cells.read_amounts(
            values.cast(pa.string()), name, decimal_comma=self.decimal_comma
        )
        if name == "price" and self.layout == "databento":
            return values  # its unit is the whole file's
        decimals = self._options.price_decimals if name == "price" else self.size_decimals
        return cells.read_fixed_point(values, name, decimals, f"--{name}-decimals")

    def _convert(self, name: str, values: Any) -> Any:
        is_databento = self.layout == "databento"
        if name in ("ts_event", "instrument_id" if is_databento else "symbol"):
            cells.require(values, name)
        if is_databento and name not in _TITLES:
            return self.books.convert(name, values)
        if name.startswith("ts_"):
            return self._read_times(name, values)
        if name in ("price", "size"):
            return self._read_amounts(name, values)
        if name in _LARGEST:
            numbers = cells.read_integers(values, name)
            cells.refuse_any(values, pc.greater(numbers, _LARGEST[name]), name, "is too large")
            return numbers
        if name == "side":
            return cells.translate(values, name, _SIDES | ({"a": "sell"} if is_databento else {}))
        if name == "action" and not is_databento:
            return cells.translate(values, name, _ACTIONS).fill_null("new")
        if name in trade_marks.TITLES:
            return trade_marks.read_marks(values, name)
        if name.startswith(_UNKNOWN):
            trade_marks.refuse_unknown_marks(values, self.header[self.found[name]])
            return pa.nulls(len(values))
        if name == "conditions":
            return trade_marks.read_conditions(values)
        if name == "trade_id" or (name == "venue" and is_databento):  # its publisher's number
            values = cells.read_ids(values, name, decimal_comma=self.decimal_comma)
        return values.cast(pa.string())

    def read(self) -> Any:
        """Return the file's trades, in its own order."""
        converted = self.tables(self._convert)
        if self.layout == "databento":
            converted = map(self.books.keep_trades, map(self._name_channels, converted))
        tables = list(vendor_trades.up_to_limit(converted, self.source.name))
        if self.left_out_last_row:
            text = "its last row has no line end, so it may be cut short, and is left out"
            self.warnings.append(f"{self.source.name}: {text}; if it is whole, add a line end")
            if not tables:
                raise InputError(self.warnings[-1])
        if self.layout == "databento":
            has_books = self.books.kept.has_books
            table = vendor_trades.gather(tables, self.source.name, may_be_empty=has_books)
            return self._scale_prices(table)
        table = self._with_venue(vendor_trades.gather(tables, self.source.name))
        defaults = {"action": "new", "trade_id": None}
        absent = {name: value for name, value in defaults.items() if name not in self.found}
        channels = pc.coalesce(table["venue"], "csv")
        return trade_marks.apply_marks(with_columns(table, channel=channels, **absent))

    def _with_venue(self, table: Any) -> Any:
        is_own = "venue" in self.found and not self._options.venue
        return table if is_own else with_columns(table, venue=self._options.venue)

    def check(self, table: Any, summary: Summary) -> tuple[Any, list[GapRow]]:
        has_spreads = pc.match_substring_regex(table["channel"], _LISTS_SPREADS, ignore_case=True)
        positive = pc.invert(has_spreads) if self.layout == "tardis" else False
        return trade_checks.check_file(table, self.place, summary, needs_positive_price=positive)

    def with_keys(self, table: Any) -> Any:
        """Within a file, rows of one id and time that differ are several trades. 0 is no id."""
        if self.layout == "databento":
            return databento.finish_columns(trade_order.oldest_first(table)[0])
        ids = pc.if_else(pc.equal(table["trade_id"], "0"), None, table["trade_id"])
        stored_ids = pc.if_else(pc.equal(table["action"], "new"), table["trade_id"], ids)
        table, is_ordered = trade_order.oldest_first(
            with_columns(table, key_id=ids, trade_id=stored_ids)
        )
        same = [*_KEY, "price", "size", *["marks"] * ("marks" in table.column_names)]
        repeats = count_within_groups(table, same) > 0
        repeats &= table["key_id"].is_valid().to_numpy()
        if repeats.any():
            first = self.place(table["position"][int(repeats.argmax())].as_py())
            text = "rows that repeat a trade of their own file, id and all, are stored once"
            self.warnings.append(f"{first}: {text}: {repeats.sum():,}")
        self.repeats = int(repeats.sum())
        table = trade_order.order_ties(table.filter(~repeats), is_ordered=is_ordered)
        return with_columns(table, variant=count_within_groups(table, _KEY))

    def _scale_prices(self, table: Any) -> Any:
        text = pc.if_else(pc.equal(table["price"], str(2**63 - 1)), None, table["price"])
        text = text.combine_chunks()
        try:
            if self.books.counts_billionths():
                text = pc.binary_join_element_wise(text, "e-9", "")
            decimals = self._options.price_decimals
            prices = cells.read_fixed_point(text, "price", decimals, "--price-decimals")
        except cells.CellError as error:
            place = self.place(table["position"][error.index].as_py())
            raise InputError(f"{place}: {error}") from None
        return with_columns(table, price=prices)

    def _name_channels(self, table: Any) -> Any:
        """Databento's files give a publisher's number as the venue, and may give no symbol."""
        table = self._with_venue(table)
        channels = databento.channels_of(pc.coalesce(table["venue"], "csv"))
        ids = table["instrument_id"].cast(pa.string())
        symbols = pc.coalesce(table["symbol"], ids) if "symbol" in self.found else ids
        table = with_columns(table, channel=channels, symbol=symbols)
        if "venue" in self.found and not self._options.venue:
            table = with_columns(table, venue=databento.venues_of(channels))
        return table


def _gather_copies(
    files: list[_TradeFile], tables: list[Any], summary: Summary
) -> tuple[Any, list[GapRow]]:
    """Check and order each file's table, and join them. The list of tables is used up."""
    gaps, contents = [], []
    for at, file in enumerate(files):
        table, own_gaps = file.check(tables[at], summary)
        gaps += own_gaps
        is_databento = file.layout == "databento"
        contents.append(
            file.books.kept.describe(table)
            if is_databento
            else file_spans.describe(file.source, table)
        )
        table = file.with_keys(table)
        tables[at] = with_columns(table, file=np.full(len(table), at, np.int32))
        summary.duplicates += file.repeats
        summary.warnings += file.warnings
    copies = vendor_trades.gather(tables, files[0].source.name, may_be_empty=is_databento)
    tables.clear()
    if len(files) > 1 and files[0].layout != "databento":
        copies = copies_of_files.compare(copies, summary.trade_calendar)
    return copies, [*gaps, *file_spans.gaps_at_cuts(contents, summary)]


def read_trade_files(sources: list[Input], options: Options, emit: Emit) -> Summary:
    options.allow_only(
        "CSV files", "size_decimals", "calendar", "columns", "time_unit", "time_zone"
    )
    with Records() as records:
        files = [_TradeFile(source, options, records) for source in sources]
        for file in files:
            if file.layout != files[0].layout:
                raise InputError(
                    f"{files[0].source.name} and {file.source.name} have different layouts"
                )
        is_databento = files[0].layout == "databento"
        if is_databento:  # the files with books come first, so that their trades are kept
            files.sort(key=lambda file: -file.books.view)
        tables = list(vendor_trades.up_to_limit((each.read() for each in files), sources[0].name))
        clock = "vendor" if any("ts_recv" in table.column_names for table in tables) else None
        calendar = calendar_of(records.books[0].channel) if is_databento else UTC
        summary = Summary("csv", options.calendar or calendar.name, clock, files[0].size_decimals)
        copies, gaps = _gather_copies(files, tables, summary)
        if is_databento:
            emitter = databento.Emitter(records, options, summary, emit)
            trades = emitter.emit_books(copies, gaps)
            emitter.emit_rest(with_columns(trades, message_type="trade"), gaps)
        else:
            trades = vendor_trades.first_copies(copies, ["variant", *_KEY], summary)
            trades = with_columns(trades, message_type="trade")
            vendor_trades.emit_days(trades, gaps, options, summary, emit)
    return summary
