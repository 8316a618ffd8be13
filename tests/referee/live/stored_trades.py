"""Holds stored WebSocket trades, and the VWAP of that store, to the rules of trust."""

import datetime as dt
import json
from decimal import Decimal

import tickweave

from ..market import DAY, window_start
from ..row_rules import judge_figure
from ..scenario import require
from ..sinks.store_rules import run_command
from . import trade_rules
from .trade_rules import Doubt, Shown


def as_shown(row):
    price = Decimal(row["price"]).scaleb(-row["price_decimals"])
    size = Decimal(row["size"]).scaleb(-row["size_decimals"])
    return Shown(row["symbol"], row["trade_id"], row["ts_event"], price, size, row["side"])


def as_doubts(venue, row):
    """With text ids the store counts the trades itself, so its numbers are not the venue's."""
    numbers = (row["gap_start"] or None, row["gap_end"]) if venue.is_numbered else (None, None)
    for symbol in row["symbols"] or [None]:
        yield Doubt(symbol, row["reason"], *numbers, row["ts_event_start"], row["ts_event_end"])


def check_tables(regions, trades, gaps, *, may_begin_late=False):
    """If the start of the input may be lost, nothing is owed before a symbol's first row."""
    trades = sorted(trades, key=lambda row: (row["ts_event"], row["seq"] or 0))
    shown = [as_shown(row) for row in trades]
    doubts = [doubt for row in gaps for doubt in as_doubts(regions.venue, row)]
    for symbol in regions.symbols if may_begin_late else ():
        first = min((trade.ts_event for trade in shown if trade.symbol == symbol), default=2**63)
        doubts.append(Doubt(symbol, "late_join", None, None, None, first - 1))
    trade_rules.check_right_or_flagged(regions, shown, doubts)
    trade_rules.check_one_good_copy(regions, shown, doubts, is_ordered=False)

    def is_past_the_end(doubt):
        """Nothing shows what was traded after the input ends."""
        histories = [regions.history[s] for s in regions.symbols if doubt.symbol in (s, None)]
        if doubt.last is not None or doubt.reason in ("lost", "conflict", "restart"):
            return False
        if doubt.first is not None:
            return all(doubt.first > history[-1].number for history in histories)
        return (doubt.ts_event_start or 0) >= min(history[-1].ts_event for history in histories)

    own = [doubt for doubt in doubts if doubt.reason != "late_join" and not is_past_the_end(doubt)]
    trade_rules.check_no_needless_doubt(regions, own)


def check_vwap(store, regions):
    """Rule 4: a figure that `tickweave vwap` calls complete is that of every true trade."""
    status, output = run_command("vwap", store, "--window", "1s", "--json", "--fail-on-gap")
    require(output, 5, f"vwap gives no figures for the store, and ends with {status}")
    for day in json.loads(output)["days"]:
        start = (dt.date.fromisoformat(day["date"]) - dt.date(1970, 1, 1)).days * DAY
        scales = day["price_decimals"], day["size_decimals"]
        for each in day["symbols"]:
            symbol = each["symbol"]
            if symbol not in regions.symbols:
                continue
            real = [*regions.history[symbol], *regions.past[symbol]]
            trades = [t.as_integers(symbol, *scales) for t in real if 0 <= t.ts_event - start < DAY]
            recent = [trade for trade in trades if trade.time <= day["ts_event"]]
            window = max(start, window_start(day["ts_event"], 1))
            for name, figure, true, since in (
                ("session", each["since_open"], trades, start),
                ("rolling", each["rolling"]["1"], recent, window),
            ):
                shown = int(figure["notional"]), int(figure["volume"]), figure["complete"]
                # A real trade from before the run may be counted or not, so its day is not judged.
                if all(not since <= old.ts_event < start + DAY for old in regions.past[symbol]):
                    judge_figure(name, shown, true, symbol, since, must_be_complete=False)
                require(
                    status or figure["complete"], 4, "a figure is incomplete, but the status is 0"
                )


def check_store(store, regions, *, may_begin_late=False):
    require(any(store.glob("feed=*/date=*")), 2, "the store has nothing")
    trades, gaps = (tickweave.read_store(store, table).to_pylist() for table in ("trades", "gaps"))
    check_tables(regions, trades, gaps, may_begin_late=may_begin_late)
    check_vwap(store, regions)
    broken = [
        report
        for report in tickweave.verify(store)
        if report.status == "failed" and report.check in ("manifest", "keys")
    ]
    require(not broken, 1, f"verify fails the store: {broken}")
