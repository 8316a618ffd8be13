"""Follows a store's doubts to its last sinks, `tickweave vwap` and `verify`."""

import contextlib
import datetime as dt
import io
import json
import runpy
from unittest import mock

import tickweave

from ..market import SYMBOLS, window_start
from ..row_rules import judge_figure
from ..scenario import Rule, require
from ..venues.mdp3 import security_id

# A CME instrument whose definition was lost trades under its id.
NAMES_OF_IDS = {str(security_id(symbol)): symbol for symbol in SYMBOLS}
TABLES = ("trades", "book", "status", "reference", "gaps")


def read_tables(store):
    return {table: tickweave.read_store(store, table).to_pylist() for table in TABLES}


def run_command(*arguments):
    """Run `python -m tickweave` in this process, and return its status and its output."""
    output, status = io.TextIOWrapper(io.BytesIO(), write_through=True), 0
    with (
        mock.patch("sys.argv", ["tickweave", *map(str, arguments)]),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        try:
            runpy.run_module("tickweave", run_name="__main__")
        except SystemExit as stop:
            status = stop.code
    return status, output.buffer.getvalue()


def judge_vwap(store, days, *, is_in_doubt):
    """`days` has the true trades of each date."""
    status, output = run_command("vwap", store, "--window", "1s", "--json", "--fail-on-gap")
    is_flagged, is_short = False, False
    for day in json.loads(output)["days"] if output else ():
        trades = days[dt.date.fromisoformat(day["date"])]
        for each in day["symbols"]:
            each["symbol"] = NAMES_OF_IDS.get(each["symbol"], each["symbol"])
        is_short |= not {trade.symbol for trade in trades} <= {s["symbol"] for s in day["symbols"]}
        for each in day["symbols"]:
            start = window_start(day["ts_event"], 1) if day["ts_event"] else 0
            # A window is read as of the day's last stored trade. The session covers the whole day.
            so_far = [trade for trade in trades if trade.time <= (day["ts_event"] or trade.time)]
            figures = (
                ("session", each["since_open"], 0, trades),
                ("rolling", each["rolling"]["1"], start, so_far),
            )
            for name, figure, start, true in figures:
                shown = int(figure["notional"]), int(figure["volume"]), figure["complete"]
                judge_figure(
                    name, shown, true, each["symbol"], start, must_be_complete=not is_in_doubt
                )
                is_flagged |= not figure["complete"]
    require(
        status or not is_flagged, Rule.DOUBT_TRAVELS, "a figure is incomplete, but the status is 0"
    )
    require(status or not is_short, Rule.DOUBT_TRAVELS, "a symbol is absent, but the status is 0")
    require(not status or is_in_doubt, Rule.DOUBT_ENDS, f"vwap ends with {status}, with no gap")


def judge_verify(store, gaps):
    reports = tickweave.verify(store)
    statuses = {report.status for report in reports if report.check == "gaps"}
    message = f"verify says that gaps passed, though the store has {len(gaps)}"
    require(not gaps or statuses != {"passed"}, Rule.DOUBT_TRAVELS, message)
    failed = [
        each
        for each in reports
        if each.status == "failed" and each.check in ("manifest", "gaps", "keys")
    ]
    require(gaps or not failed, Rule.DOUBT_ENDS, f"verify fails a whole store: {failed}")
    official = {report.status for report in reports if report.check == "official"}
    require("passed" not in official, Rule.UNKNOWN_IS_NOT_A_PASS, "no official file was given")
