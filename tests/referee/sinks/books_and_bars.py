"""A capture of each line into `read_books` and `read_bars`, with and without filters."""

import random
import warnings
from bisect import bisect_right
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import tickweave

from ..market import MILLISECOND, SYMBOLS, book
from ..row_rules import could_be_misled
from ..scenario import Rule, Scenario, require
from ..schedule import LINE_FAULTS
from ..venues import DECODED_VENUES
from .captures import captured, declared_pairs, is_recognisable
from .store_rules import NAMES_OF_IDS

DEPTH, STEP, FOREVER = 4, 100 * MILLISECOND, 2**63
EMPTY = (), ()
# IEX's events are not in order of time, so a lost one may lie this far outside its gap.
MOST_LATENESS = {"iex-tp": 2000 * MILLISECOND}


class Capture(NamedTuple):
    paths: list
    traffic: object

    def read(self, reader, **options):
        """An input with nothing of what is asked for has no rows."""
        pairs = declared_pairs(self.traffic)
        try:
            with warnings.catch_warnings(action="ignore"):
                rows = reader(self.paths, pairs=pairs, numbers="fixed", **options).read_all()
        except tickweave.InputError as error:
            if not str(error).startswith(("the input has no", "the time range is empty")):
                raise
            return []
        return [
            r | {"symbol": NAMES_OF_IDS.get(r["symbol"], r["symbol"])} for r in rows.to_pylist()
        ]

    def doubted_times(self):
        """After a gap, the execution of an order that was lost has no price."""
        with warnings.catch_warnings(action="ignore"):
            batches = list(tickweave.read_batches(self.paths, pairs=declared_pairs(self.traffic)))
        gaps = (gap for each in batches if each.table == "gaps" for gap in each.rows.to_pylist())
        trades = (
            row for each in batches if each.table == "trades" for row in each.rows.to_pylist()
        )
        unpriced = [row["ts_event"] for row in trades if row["price"] is None]
        spans = [(gap["ts_event_start"] or 0, gap["ts_event_end"] or FOREVER) for gap in gaps]
        return spans + [(time, time) for time in unpriced if spans]

    def messages(self):
        return [each for session in self.traffic.sessions for each in session.messages]

    def choose_filter(self, seed):
        rng, times = random.Random(seed), [each.time for each in self.messages()]
        start, end = sorted(time - time % STEP for time in rng.sample(times, 2))
        return {"symbols": [rng.choice(SYMBOLS)], "start": start, "end": end + STEP}


def levels_of(row):
    sides = (
        [(row[f"{side}_px_{n:02}"], row[f"{side}_sz_{n:02}"]) for n in range(DEPTH)]
        for side in ("bid", "ask")
    )
    return tuple(tuple(level for level in side if level[0] is not None) for side in sides)


def as_of(rows, symbol, time):
    """Return the symbol's last row up to this time, or None."""
    own = [row for row in rows if row["symbol"] == symbol and row["ts_event"] <= time]
    return own[-1] if own else None


def judge_book(row, messages, time):
    whole = [each for each in messages if not each.is_mid_event]
    place = bisect_right(whole, time, key=lambda each: each.time)
    true = book(whole[place - 1].orders, row["symbol"]) if place else EMPTY
    message = f"at {time}, {row['symbol']} is current as {levels_of(row)}, not {true}"
    require(row["stale"] or levels_of(row) == true, Rule.RIGHT_OR_FLAGGED, message)


def judge_filtered_books(rows, filtered, chosen):
    """At any time of the range, a filter must show the same book, or none if nothing is amiss."""
    [symbol], start, end = chosen.values()
    for time in [start, *(row["ts_event"] for row in rows if start <= row["ts_event"] < end)]:
        whole, part = as_of(rows, symbol, time), as_of(filtered, symbol, time)
        if whole and (part or whole["stale"] or whole["ts_event"] >= start):
            shown = [
                row and (row["stale"], row["stale"] or levels_of(row)) for row in (whole, part)
            ]
            message = f"at {time}, {chosen} turns {shown[0]} into {shown[1]}"
            require(shown[0] == shown[1], Rule.DOUBT_TRAVELS, message)


def run_read_books(venue, schedule):
    with captured(venue, schedule) as (_, paths, traffic):
        capture = Capture(paths, traffic)
        if not is_recognisable(traffic) or could_be_misled(traffic):
            return
        read = partial(capture.read, tickweave.read_books, depth=DEPTH)
        rows, doubts, messages = read(), capture.doubted_times(), capture.messages()
        samples = read(every="100ms")
        filtered = read(**(chosen := capture.choose_filter(schedule.seed)))
    last_time = max((row["ts_event"] for row in rows), default=0)
    if any(not packet.session for packet in traffic.packets):
        return  # An old session's books are true of their own time.
    if doubts and traffic.false_packets():
        # A false copy is believed until its twin comes, so only the last rows can be judged.
        for row in {row["symbol"]: row for row in rows}.values():
            judge_book(row, messages, FOREVER - 1 if row["stale"] else row["ts_event"])
        return
    for row in samples:
        judge_book(row, messages, row["ts_event"])
    times = [each.time for each in messages if each.book_rows]
    for time in (each for each in times if each <= last_time or not doubts):
        for symbol in SYMBOLS:
            unseen = dict.fromkeys(rows[0] if rows else ()) | {
                "symbol": symbol,
                "stale": bool(doubts),
            }
            judge_book(as_of(rows, symbol, time) or defaultdict(type(None), unseen), messages, time)
    first_doubt = min((start for start, _ in doubts), default=FOREVER)
    early = [row for row in rows if row["stale"] and row["ts_event"] < first_doubt]
    first_doubt -= MOST_LATENESS.get(venue.protocol, 0)
    early += [row for row in samples if row["stale"] and row["ts_event"] < first_doubt]
    require(not early, Rule.DOUBT_ENDS, f"{early[:1]} is stale before any gap")
    if not filtered and chosen["start"] > last_time and doubts:
        return  # The input has broken off before the range, which is refused as empty.
    if any(row["symbol"] == chosen["symbols"][0] and not row["is_unscaled"] for row in rows[:20]):
        judge_filtered_books(rows, filtered, chosen)


def true_bars(traffic):
    """Return each bar's figures. A bar has None if a cancel of its trades may have been lost."""
    good, own, cancels = traffic.good_numbers(), defaultdict(list), {}
    for session in traffic.sessions:
        for number, message in enumerate(session.messages, 1):
            if (trade := message.trade) and trade.is_cancel:
                cancels[trade.id] = (session.ordinal, number) in good
            elif trade:
                own[trade.time - trade.time % STEP, trade.symbol].append(trade)
    bars = {}
    for key, trades in own.items():
        counted = [trade for trade in trades if trade.id not in cancels]
        prices, volume = [each.price for each in counted], sum(each.size for each in counted)
        if not all(cancels.get(trade.id, True) for trade in trades):
            bars[key] = None
        elif counted:
            vwap = (2 * sum(each.price * each.size for each in counted) + volume) // (2 * volume)
            bars[key] = prices[0], max(prices), min(prices), prices[-1], volume, vwap, len(prices)
    return bars


def run_read_bars(venue, schedule):
    with captured(venue, schedule) as (_, paths, traffic):
        capture = Capture(paths, traffic)
        if not is_recognisable(traffic) or could_be_misled(traffic):
            return
        if any(not packet.session for packet in traffic.packets):
            return  # An old session's trades are true, and rightly have bars of their own.
        read = partial(capture.read, tickweave.read_bars, interval="100ms")
        rows, doubts = read(), capture.doubted_times()
        filtered = read(**(chosen := capture.choose_filter(schedule.seed)))
    bars, true = {(row["ts_event"], row["symbol"]): row for row in rows}, true_bars(traffic)
    last_time = max(each.time for each in capture.messages() if each.makes_rows)
    for key, row in bars.items():
        names = "open", "high", "low", "close", "volume", "vwap", "trades"
        shown, start = tuple(map(row.get, names)), row["ts_event"]
        message = f"bar {key} is called complete as {shown}, not {true.get(key)}"
        is_right = true.get(key, ()) in (shown, None)
        require(is_right or not row["complete"], Rule.RIGHT_OR_FLAGGED, message)
        slack = MOST_LATENESS.get(venue.protocol, 0)
        spans = [*((first - slack, last + slack) for first, last in doubts), (last_time, last_time)]
        is_touched = any(first < start + STEP and start <= last for first, last in spans)
        message = f"bar {key} is called incomplete, though no gap touches it"
        # A false trade may have any time.
        is_touched |= bool(row["trades"] and traffic.false_packets())
        require(row["complete"] or is_touched, Rule.DOUBT_ENDS, message)
    for time, symbol in (key for key in true.keys() - bars.keys() if true[key] and rows):
        # Outside the input there are no bars, and the one at its edge is incomplete.
        is_outside = any(
            (first == 0 and time <= last) or (last == FOREVER and time + STEP > first)
            for first, last in doubts
        )
        is_unknown = doubts and all(row["symbol"] != symbol for row in rows)
        require(is_outside or is_unknown, Rule.DOUBT_TRAVELS, f"bar {time, symbol} has vanished")
    [symbol], start, end = chosen.values()
    wanted = [row for row in rows if row["symbol"] == symbol and start <= row["ts_event"] < end]
    if not any(row["is_unscaled"] for row in rows):
        hidden = [row for row in wanted if row not in filtered and (row["trades"] or filtered)]
        require(not hidden, Rule.DOUBT_TRAVELS, f"{chosen} hides or changes {hidden[:1]}")


def scenarios():
    faults = (*LINE_FAULTS, "restart", "loss", "loss", "cut_file")
    for venue in DECODED_VENUES:
        for sink, run in ("read_books", run_read_books), ("read_bars", run_read_bars):
            yield Scenario(venue.protocol, sink, faults, partial(run, venue), weight=0.25)
