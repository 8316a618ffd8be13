"""Vendors' CSV files of trades: Tardis's and Databento's by their headers, any other by a map."""

from collections import Counter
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

_TITLES = {
    "ts_event": ["ts_event", "timestamp"],
    "ts_recv": ["ts_recv", "local_timestamp"],
    "ts_consolidator": ["ts_consolidator"],
    "symbol": ["symbol"],
    "instrument_id": ["instrument_id", "product_id"],
    "venue": ["venue", "exchange", "publisher_id", "pub_id"],
    "price": ["price"],
    "size": ["size", "amount"],
    "side": ["side"],
    "trade_id": ["trade_id", "id"],
    "conditions": ["conditions"],
    "action": ["action"],
    "source_seq": ["source_seq", "sequence"],
    "vendor_flags": ["flags"],
}
_SIDES = {"buy": "buy", "b": "buy", "sell": "sell", "s": "sell", "unknown": None, "n": None}
_ACTIONS = {name: name for name in ("new", "cancel", "correct")}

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


class _TradeFile(ColumnFile):
    def __init__(self, source: Input, options: Options) -> None:
        super().__init__(source, _TITLES, options.columns)
        self.layout = (
            "databento"
            if self.has_title("ts_in_delta")
            else "tardis"
            if self.has_title("local_timestamp") and self.has_title("exchange")
            else "mapped"
        )
        own_decimals = 8 if self.layout == "tardis" else 0
        self.size_decimals = (
            own_decimals if options.size_decimals is None else options.size_decimals
        )
        self._options = options
        self._unit = options.time_unit or {"tardis": "us", "databento": "ns"}.get(self.layout)
        if self.layout != "databento":
            self.found.pop("vendor_flags", None)
            if "instrument_id" not in options.columns:  # elsewhere, product_id is a symbol
                self.found.pop("instrument_id", None)
        self.require(
            "ts_event",
            "price",
            "size",
            *(["instrument_id", "source_seq"] if self.layout == "databento" else ["symbol"]),
        )

    def _read_times(self, name: str, values: Any) -> Any:
        times = cells.read_times(values, name, NS_PER_UNIT[self._unit or "ns"], _UNIT_HINT)
        implausible = pc.or_(pc.less(times, _PLAUSIBLE_NS[0]), pc.greater(times, _PLAUSIBLE_NS[1]))
        cells.refuse_any(
            values,
            implausible,
            name,
            f"is no time from 1973 to 2100 in {self._unit or 'ns'}; {_UNIT_HINT}",
        )
        return times

    def _read_amounts(self, name: str, values: Any) -> Any:
        values = cells.read_amounts(
            values.cast(pa.string()), name, decimal_comma=self.decimal_comma
        )
        if name == "price" and self.layout == "databento":  # with no point, it counts billionths
            is_raw = pc.match_substring_regex(values, r"^-?\d+$")
            values = pc.if_else(pc.equal(values, str(2**63 - 1)), None, values)
            values = pc.if_else(is_raw, pc.binary_join_element_wise(values, "e-9", ""), values)
        decimals = self._options.price_decimals if name == "price" else self.size_decimals
        return cells.read_fixed_point(values, name, decimals, f"--{name}-decimals")

    def _convert(self, name: str, values: Any) -> Any:
        if name == "ts_event" or name == (
            "instrument_id" if self.layout == "databento" else "symbol"
        ):
            cells.require(values, name)
        if name.startswith("ts_"):
            return self._read_times(name, values)
        if name in ("price", "size"):
            return self._read_amounts(name, values)
        if name in ("instrument_id", "source_seq", "vendor_flags"):
            numbers = cells.read_integers(values, name)
            cells.refuse_any(
                values,
                pc.greater(numbers, 2**63 - 1 if name == "source_seq" else 2**32 - 1),
                name,
                "is too large",
            )
            return numbers
        if name == "side":
            return _translate(
                values, name, _SIDES | ({"a": "sell"} if self.layout == "databento" else {})
            )
        if name == "action" and self.layout != "databento":
            return _translate(values, name, _ACTIONS).fill_null("new")
        if name == "conditions":
            return pc.split_pattern_regex(values.cast(pa.string()), r"[\s,;|]+").fill_null([])
        if name == "trade_id":
            cells.refuse_rounded(values.cast(pa.string()), name)
        return values.cast(pa.string())

    def read(self, skipped: Counter[str]) -> Any:
        table = vendor_trades.gather(self.tables(self._convert), self.source.name)
        if self._options.venue or "venue" not in self.found:
            table = table.drop_columns(["venue"] * ("venue" in self.found))
            table = table.append_column(
                "venue", pa.repeat(pa.scalar(self._options.venue, pa.string()), len(table))
            )
        table = table.append_column("channel", pc.coalesce(table["venue"], "csv"))
        if self.layout == "databento":
            return self._finish_databento(table, skipped)
        missing = {"action": pa.scalar("new"), "trade_id": pa.scalar(None, pa.string())}
        for name in missing.keys() - self.found.keys():
            table = table.append_column(name, pa.repeat(missing[name], len(table)))
        return table

    def _finish_databento(self, table: Any, skipped: Counter[str]) -> Any:
        if "action" in self.found:
            is_trade = pc.equal(pc.utf8_upper(table["action"]), "T").fill_null(False)
            skipped.update(map(str, table["action"].filter(pc.invert(is_trade)).to_pylist()))
            table = table.filter(is_trade).drop_columns("action")
        ids = table["instrument_id"].cast(pa.string())
        symbols = pc.coalesce(table["symbol"], ids) if "symbol" in self.found else ids
        table = table.drop_columns(["symbol"] * ("symbol" in self.found)).append_column(
            "symbol", symbols
        )
        return databento.finish_columns(vendor_trades.gather([table], self.source.name))


def read_trade_files(sources: list[Input], options: Options, emit: Emit) -> Summary:
    options.allow_only("CSV files", "size_decimals", "calendar", "columns", "time_unit")
    files = [_TradeFile(source, options) for source in sources]
    for file in files:
        if file.layout != files[0].layout:
            raise InputError(
                f"{files[0].source.name} and {file.source.name} have different layouts"
            )
    skipped: Counter[str] = Counter()
    copies = vendor_trades.gather((file.read(skipped) for file in files), sources[0].name)
    clock = "vendor" if "ts_recv" in copies.column_names else None
    summary = Summary("csv", options.calendar or "utc", clock, files[0].size_decimals)
    summary.warnings = [
        f"{source.name}: it is cut short; all before the cut is kept"
        for source in sources
        if source.was_cut
    ]
    key = databento.KEY
    if files[0].layout != "databento":
        # One trade may be corrected twice, and one id may be used again on another day.
        key = ["channel", "symbol", "action", "ts_event", "trade_id"]
        if len(files) > 1 and copies["trade_id"].null_count:
            summary.warnings.append(
                "trades with no id cannot be matched, so any that the files share are kept twice"
            )
    trades = vendor_trades.first_copies(copies, key, summary)
    vendor_trades.emit_days(
        trades.append_column("message_type", pa.repeat("trade", len(trades))),
        [],
        options,
        summary,
        emit,
    )
    summary.days[min(summary.days)].unknown = skipped
    return summary
