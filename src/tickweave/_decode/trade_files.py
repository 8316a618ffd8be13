"""Vendors' CSV files of trades: Tardis's and Databento's by their headers, any other by a map."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .._errors import InputError
from .._sources import cells
from .._sources.column_files import ColumnFile
from .._sources.inputs import Input
from . import databento, vendor_trades
from .options import NS_PER_UNIT, Options
from .summary import Emit, Summary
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
}
_SIDES = {"buy": "buy", "b": "buy", "sell": "sell", "s": "sell", "unknown": None, "n": None}
_ACTIONS = {name: name for name in ("new", "cancel", "correct")}

_LARGEST = {"instrument_id": 2**32 - 1, "vendor_flags": 2**32 - 1, "source_seq": 2**63 - 1}

# One trade may be corrected twice, and one id may be used again on another day.
_KEY = ["channel", "symbol", "action", "ts_event", "key_id"]

# From 1973 to 2100, where no other unit would fall.
_PLAUSIBLE_NS = 10**17, 4_102_444_800 * 10**9
_UNIT_HINT = "give --time-unit s, ms, us or ns"


def _translate(values: Any, name: str, words: dict[str, Any]) -> Any:
    places = pc.index_in(pc.utf8_lower(values.cast(pa.string())), pa.array(list(words)))
    cells.refuse_any(
        values,
        pc.and_(values.is_valid(), places.is_null()),
        name,
        f"is not one of {', '.join(words)}",
    )
    return pa.array(words.values(), pa.string()).take(places)


def _read_conditions(values: Any) -> Any:
    """A list may be written out, as [12, 37] or ['A', 'B']."""
    if pa.types.is_list(values.type):
        return values.cast(pa.list_(pa.string())).fill_null([])
    text = values.cast(pa.string())
    unlisted = pc.replace_substring_regex(text, r"""^\[|\]$|['"]""", "")
    text = pc.if_else(pc.match_substring_regex(text, r"^\[.*\]$"), unlisted, text)
    return pc.split_pattern_regex(cells.tidy(text), r"[\s,;|]+").fill_null([])


class _TradeFile(ColumnFile):
    def __init__(self, source: Input, options: Options) -> None:
        super().__init__(source, _TITLES, options.columns)
        self.layout = self._recognise()
        self.size_decimals = options.size_decimals_or(8 if self.layout == "tardis" else 0)
        self._options = options
        self._zone = options.time_zone or ("UTC" if options.calendar in (None, "utc") else None)
        self._unit = options.time_unit or ("us" if self.layout == "tardis" else "ns")
        if self.layout == "databento":
            self.require("ts_event", "price", "size", "instrument_id", "source_seq")
        else:
            self.found.pop("vendor_flags", None)
            if "instrument_id" not in options.columns:  # elsewhere, product_id is a symbol
                self.found.pop("instrument_id", None)
            self.require("ts_event", "price", "size", "symbol")
        self.repeats, self.warnings = 0, list(self._about_columns())

    def _recognise(self) -> str:
        if self.has_title("ts_in_delta"):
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
        implausible = pc.or_(pc.less(times, _PLAUSIBLE_NS[0]), pc.greater(times, _PLAUSIBLE_NS[1]))
        cause = f"is no time from 1973 to 2100 in {self._unit}; {_UNIT_HINT}"
        cells.refuse_any(values, implausible, name, cause)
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
        if name.startswith("ts_"):
            return self._read_times(name, values)
        if name in ("price", "size"):
            return self._read_amounts(name, values)
        if name in _LARGEST:
            numbers = cells.read_integers(values, name)
            cells.refuse_any(values, pc.greater(numbers, _LARGEST[name]), name, "is too large")
            return numbers
        if name == "side":
            return _translate(values, name, _SIDES | ({"a": "sell"} if is_databento else {}))
        if name == "action" and not is_databento:
            return _translate(values, name, _ACTIONS).fill_null("new")
        if name == "conditions":
            return _read_conditions(values)
        if name == "trade_id" or (name == "venue" and is_databento):  # its publisher's number
            values = cells.read_ids(values, name, decimal_comma=self.decimal_comma)
        return values.cast(pa.string())

    def read(self, skipped: Counter[str]) -> Any:
        table = vendor_trades.gather(self.tables(self._convert), self.source.name)
        if self._options.venue or "venue" not in self.found:
            table = with_columns(table, venue=self._options.venue)
        if self.layout == "databento":
            return self._finish_databento(table, skipped)
        defaults = {"action": "new", "trade_id": None}
        absent = {name: value for name, value in defaults.items() if name not in self.found}
        channels = pc.coalesce(table["venue"], "csv")
        return self._with_keys(with_columns(table, channel=channels, **absent))

    def _with_keys(self, table: Any) -> Any:
        """Within a file, rows of one id and time that differ are several trades. 0 is no id."""
        ids = pc.if_else(pc.equal(table["trade_id"], "0"), None, table["trade_id"])
        table = with_columns(table, key_id=ids)
        repeats = vendor_trades.count_within_groups(table, [*_KEY, "price", "size"]) > 0
        repeats &= ids.is_valid().to_numpy()
        if repeats.any():
            first = self.place(table["position"][int(repeats.argmax())].as_py())
            text = "rows that repeat a trade of their own file, id and all, are stored once"
            self.warnings.append(f"{first}: {text}: {repeats.sum():,}")
        self.repeats = int(repeats.sum())
        table = table.filter(~repeats)
        return with_columns(table, variant=vendor_trades.count_within_groups(table, _KEY))

    def _scale_prices(self, table: Any) -> Any:
        """Databento writes billionths or decimals. A spreadsheet drops the point of a whole one."""
        text = pc.if_else(pc.equal(table["price"], str(2**63 - 1)), None, table["price"])
        text = text.combine_chunks()
        try:
            if pc.all(pc.match_substring_regex(text, r"^-?\d+$")).as_py():
                if not pc.any(pc.match_substring_regex(text, r"\d{7}")).as_py():
                    cause = "may count units or billionths; write it with a decimal point"
                    cells.refuse_any(text, pc.not_equal(text, "0"), "price", cause)
                text = pc.binary_join_element_wise(text, "e-9", "")
            decimals = self._options.price_decimals
            prices = cells.read_fixed_point(text, "price", decimals, "--price-decimals")
        except cells.CellError as error:
            place = self.place(table["position"][error.index].as_py())
            raise InputError(f"{place}: {error}") from None
        return with_columns(table, price=prices)

    def _finish_databento(self, table: Any, skipped: Counter[str]) -> Any:
        if "action" in self.found:
            is_trade = pc.equal(pc.utf8_upper(table["action"]), "T").fill_null(False)
            skipped.update(map(str, table["action"].filter(pc.invert(is_trade)).to_pylist()))
            table = table.filter(is_trade).drop_columns("action")
        channels = databento.channels_of(pc.coalesce(table["venue"], "csv"))
        ids = table["instrument_id"].cast(pa.string())
        symbols = pc.coalesce(table["symbol"], ids) if "symbol" in self.found else ids
        table = with_columns(self._scale_prices(table), channel=channels, symbol=symbols)
        if "venue" in self.found and not self._options.venue:
            table = with_columns(table, venue=databento.venues_of(channels))
        return databento.finish_columns(vendor_trades.gather([table], self.source.name))


def read_trade_files(sources: list[Input], options: Options, emit: Emit) -> Summary:
    options.allow_only(
        "CSV files", "size_decimals", "calendar", "columns", "time_unit", "time_zone"
    )
    files = [_TradeFile(source, options) for source in sources]
    for file in files:
        if file.layout != files[0].layout:
            raise InputError(
                f"{files[0].source.name} and {file.source.name} have different layouts"
            )
    skipped: Counter[str] = Counter()
    copies = vendor_trades.gather((file.read(skipped) for file in files), sources[0].name)
    clock = "vendor" if "ts_recv" in copies.column_names else None
    is_databento = files[0].layout == "databento"
    calendar = databento.calendar_of(copies["channel"][0].as_py()) if is_databento else "utc"
    summary = Summary("csv", options.calendar or calendar, clock, files[0].size_decimals)
    summary.duplicates = sum(file.repeats for file in files)
    summary.warnings = [text for file in files for text in file.warnings]
    if not is_databento and len(files) > 1 and copies["key_id"].null_count:
        summary.warnings.append(
            "trades with no id cannot be matched, so any that the files share are kept twice"
        )
    new = copies if is_databento else copies.filter(pc.equal(copies["action"], "new"))
    if blanks := pc.sum(pc.or_(new["price"].is_null(), new["size"].is_null())).as_py():
        summary.warnings.append(f"trades with no price or no size, stored as null: {blanks:,}")
    key = databento.KEY if is_databento else ["variant", *_KEY]
    trades = vendor_trades.first_copies(copies, key, summary)
    vendor_trades.emit_days(with_columns(trades, message_type="trade"), [], options, summary, emit)
    vendor_trades.note_left_out(sources, skipped, summary)
    return summary
