"""A capture of each line into `tickweave export`, and that DBN file into books and bars."""

import warnings
from bisect import bisect_right
from functools import partial

import tickweave

from ..market import SYMBOLS, book, sums
from ..row_rules import could_be_misled
from ..scenario import Rule, Scenario, require
from ..schedule import LINE_FAULTS
from ..venues import DECODED_VENUES
from .books_and_bars import DEPTH, STEP, as_of, levels_of, true_bars
from .captures import captured, declared_pairs, is_recognisable
from .store_rules import NAMES_OF_IDS, run_command

MOSTLY_WILD = "from the receive time, as in most rows"  # as when the only trade has a wild time
PRICES = ("open", "high", "low", "close")


def read(reader, inputs, **options):
    """An input with nothing of what is asked for has no rows."""
    try:
        with warnings.catch_warnings(action="ignore"):
            rows = reader(inputs, numbers="fixed", **options).read_all().to_pylist()
    except tickweave.InputError as error:
        if not (str(error).startswith("the input has no") or MOSTLY_WILD in str(error)):
            raise
        return []
    return [row | {"symbol": NAMES_OF_IDS.get(row["symbol"], row["symbol"])} for row in rows]


def judge_books(traffic, captured_rows, loaded_rows, factors):
    """The file's books are the market's or are stale, wherever the capture's are."""
    messages = [m for each in traffic.sessions for m in each.messages if not m.is_mid_event]
    for time in sorted({row["ts_event"] for row in captured_rows + loaded_rows}):
        place = bisect_right(messages, time, key=lambda each: each.time)
        for symbol in SYMBOLS:
            own, loaded = (as_of(rows, symbol, time) for rows in (captured_rows, loaded_rows))
            if not (own and loaded):
                continue
            true = book(messages[place - 1].orders if place else (), symbol)
            scaled = tuple(tuple((round(p * factors[symbol]), n) for p, n in side) for side in true)
            is_right = levels_of(loaded) == scaled or (levels_of(own) != true and not own["stale"])
            message = f"at {time}, {symbol} is current as {levels_of(loaded)}, not {scaled}"
            require(loaded["stale"] or is_right, Rule.DOUBT_TRAVELS, message)


def judge_bars(traffic, captured_bars, loaded_bars, factors):
    """A complete bar has the capture's figures. If the capture doubts them, they must be true."""
    known, trades = {(r["ts_event"], r["symbol"]): r for r in captured_bars}, traffic.trades()
    true = true_bars(traffic)
    for row in (each for each in loaded_bars if each["complete"]):
        start, symbol = key = row["ts_event"], row["symbol"]
        own = known.get(key, {})
        prices = [own.get(name) and round(own[name] * factors[symbol]) for name in PRICES]
        is_right = prices == [row[name] for name in PRICES] and own["volume"] == row["volume"]
        may_lack_cancel = true.get(key, ()) is None
        if is_right and not own["complete"] and not may_lack_cancel:
            is_right = row["volume"] == (
                sums(trades, symbol, start)[1] - sums(trades, symbol, start + STEP)[1]
            )
        message = f"{row} is called complete, but the capture gives {own}"
        require(is_right, Rule.DOUBT_TRAVELS, message)


def run_export(venue, schemas, schedule):
    schema = schemas[schedule.seed // 3 % len(schemas)]
    with captured(venue, schedule) as (folder, paths, traffic):
        if not is_recognisable(traffic) or could_be_misled(traffic):
            return
        if any(not packet.session for packet in traffic.packets):
            return  # An old session's books are true of their own time.
        pairs, out = declared_pairs(traffic), folder / "out.dbn"
        options = [word for pair in pairs for word in ("--pair", pair)]
        status, report = run_command("export", *paths, "--schema", schema, "--out", out, *options)
        books = read(tickweave.read_books, paths, depth=DEPTH, pairs=pairs)
        bars = read(tickweave.read_bars, paths, interval="100ms", pairs=pairs)
        if status:
            has_rows = any(row["trades"] for row in bars) if schema == "trades" else books
            is_fair = not has_rows or any(row["is_unscaled"] or row["stale"] for row in books)
            require(is_fair, Rule.ONE_GOOD_COPY_IS_ENOUGH, f"the export ends with {status}")
            return
        loaded_books = read(tickweave.read_books, out, depth=DEPTH) if schema != "trades" else []
        loaded_bars = read(tickweave.read_bars, out, interval="100ms")
    factors = dict.fromkeys(SYMBOLS, 1)
    factors |= {
        row["symbol"]: row["display_factor"] for row in books + bars if row["display_factor"]
    }
    judge_books(traffic, books, loaded_books, factors)
    judge_bars(traffic, bars, loaded_bars, factors)
    stale = [row for row in loaded_books if row["stale"]]
    is_doubted = b"gaps:" in report or any(row["stale"] for row in books)
    require(is_doubted or not stale, Rule.DOUBT_ENDS, f"{stale[:1]} is stale, with no gap")


def scenarios():
    faults = (*LINE_FAULTS, "restart", "loss", "loss", "cut_file")
    for venue in DECODED_VENUES:
        schemas = ("mbp-10", "trades", *["mbo"] * (venue.protocol == "moldudp64"))
        yield Scenario(
            venue.protocol, "dbn", faults, partial(run_export, venue, schemas), weight=0.1
        )
