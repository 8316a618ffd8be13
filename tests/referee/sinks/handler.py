"""Two lines and the venue's recovery servers into the C handler, and on to books and VWAP."""

from contextlib import closing
from functools import partial

from ..lines import SERVER_FAULTS, make_traffic
from ..market import MILLISECOND, SECOND, SYMBOLS, book, window_start
from ..row_rules import could_be_misled, judge_figure, judge_rows
from ..scenario import Rule, Scenario, require
from ..schedule import LINE_FAULTS
from ..venues import DECODED_VENUES
from ..venues.mdp3 import security_id
from .book_rules import BookJudge
from .handler_driver import SNAPSHOTS, Driver
from .network import Network, choose_servers


def check_books_recover(venue, traffic, driver, servers, now):
    """The lines have been sending good heartbeats for some time."""
    rows, doubts = driver.output()
    label = next((row.label for row in reversed(rows)), None)
    saw_it_begin = any(row[:2] == (label, 1) for row in rows)
    has_no_doubt = all(doubt.label != label for doubt in doubts)
    has_new_books = venue.closing_message and saw_it_begin and has_no_doubt
    can_recover = SNAPSHOTS in servers and servers[SNAPSHOTS].heals
    if could_be_misled(traffic) or (doubts and not has_new_books and not can_recover):
        return
    definitions = {row.seq for row in rows if row.table == "reference" and venue.protocol == "mdp3"}
    conflicts = [doubt for doubt in doubts if doubt.reason == "conflict"]
    if any(doubt.covers(number) for doubt in conflicts for number in definitions):
        return  # Only a definition loop could say which copy is true, and none is served.
    named = {row.symbol for row in rows if row.label == label}
    for symbol in named.intersection(SYMBOLS):
        shown, true = (
            driver.book(symbol, now),
            book(traffic.sessions[-1].messages[-1].orders, symbol),
        )
        require(shown is not None, Rule.DOUBT_ENDS, f"{symbol}'s book is not current at the end")
        require(shown == true, Rule.RIGHT_OR_FLAGGED, f"{symbol} ends as {shown}, not {true}")


def check_books_go_stale(venue, traffic, network, driver):
    """The feed has ended, but one line goes on repeating its last packets, among noise."""
    last = [packet for packet in traffic.packets if traffic.is_good_copy(packet) and packet.numbers]
    for step in range(12):
        data = last[-1 - step % min(3, len(last))].data if step % 2 and last else b"noise"
        network.run_until(network.now + (4 if venue.protocol == "mdp3" else 1) * SECOND)
        driver.push(0, 0, data, network.now, network.now)
    current = [symbol for symbol in SYMBOLS if driver.book(symbol, network.now) is not None]
    require(not current, Rule.ONLY_PROGRESS_IS_LIFE, f"repeats keep the books of {current} current")


def check_vwap(traffic, driver, rows, doubts):
    """A CME instrument whose definition was lost trades under its id, so its name is not asked."""
    named = {row.symbol for row in rows}
    symbols = [symbol for symbol in SYMBOLS if str(security_id(symbol)) not in named]
    trades, end = traffic.trades(), traffic.sessions[-1].messages[-1].time
    end = max([trade.time for trade in trades], default=end)
    has_open_doubt = any(doubt.last is None or doubt.reason == "conflict" for doubt in doubts)
    for now, must_be_complete in ((end, not doubts), (end + 600 * SECOND, not has_open_doubt)):
        driver.advance_vwap(now)
        for symbol in symbols:
            rolling, whole = (driver.figure(symbol, is_rolling=each) for each in (True, False))
            start = window_start(now, 1)
            judge_figure(
                "rolling", rolling, trades, symbol, start, must_be_complete=must_be_complete
            )
            judge_figure("session", whole, trades, symbol, must_be_complete=not doubts)


def run(venue, schedule, *, has_vwap):
    traffic = make_traffic(venue, schedule)
    servers, start = choose_servers(venue, schedule, traffic), traffic.sessions[0].messages[0].time
    start -= 5 * MILLISECOND
    with closing(Driver(venue.protocol, servers, start, has_vwap=has_vwap)) as driver:
        network, books = Network(driver, servers, start), BookJudge(venue, traffic)
        last_good = next(filter(traffic.is_good_copy, reversed(traffic.packets)), None)
        last_session = traffic.sessions[-1]
        end = max([last_session.messages[-1].time, *last_session.heartbeats])
        for packet in traffic.packets:
            network.run_until(packet.arrival)
            if not has_vwap:
                books.check(driver, network.now)
            network.deliver(packet)
            books.note(packet)
            if packet is last_good and packet.sent == end and not has_vwap:
                check_books_recover(venue, traffic, driver, servers, network.now)
        if not has_vwap:
            books.check(driver, network.now)
            check_books_go_stale(venue, traffic, network, driver)
        network.run_until(network.now + 20 * SECOND)
        driver.stop(network.now)
        rows, doubts = driver.output()
        if not has_vwap:
            # A server forgets a session when the next begins, and cannot mend what deceives.
            is_mended = bool(servers) and not schedule.of_kind(
                *SERVER_FAULTS, "restart", "date_turn"
            )
            is_mended &= not traffic.false_packets() and last_good is not None
            judge_rows(venue, schedule, traffic, rows, doubts, nothing_is_lost=is_mended)
        elif not could_be_misled(traffic):
            check_vwap(traffic, driver, rows, doubts)


def scenarios():
    faults = (*LINE_FAULTS, "loss", "loss", "restart", "date_turn", *SERVER_FAULTS)
    for venue in DECODED_VENUES:
        for sink, has_vwap, weight in (("handler-books", False, 8), ("handler-vwap", True, 4)):
            run_one = partial(run, venue, has_vwap=has_vwap)
            yield Scenario(venue.protocol, sink, faults, run_one, weight=weight)
