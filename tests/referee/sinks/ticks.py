"""Two regions' copies of ticks into an Arbiter, and packets' numbers into a SequenceTracker."""

import struct
from collections import Counter, defaultdict
from itertools import combinations

from tickweave import Arbiter, SequenceTracker

from ..lines import make_traffic
from ..market import DAY, SYMBOLS
from ..scenario import Rule, Scenario, require
from ..schedule import HONEST_FAULTS
from ..venues import Itch
from ..venues.venue import Message, Venue

REGIONS = ("tokyo", "virginia")
TICK = struct.Struct("<QqqB")  # id, price, volume, symbol


class Ticks(Venue):
    """Each packet is one tick. Each symbol's ids count from 1, and nothing names the session."""

    protocol = "ticks"
    number_field = (0, 8)
    header_size = 8
    most_in_packet = 1
    names_sessions = False

    def encode(self, events):
        """A price is its tick's time, so no two ticks are alike."""
        return [
            Message(event.time, TICK.pack(index // 2 + 1, event.time, 100, index % 2))
            for index, event in enumerate(events)
        ]

    def packet(self, session, first, messages):
        return messages[0].data

    def heartbeat(self, session, next_number, time):
        return b""


def wild_stamps(schedule, traffic):
    """Return how far the stamps of some packets are from the truth, by the packet."""
    errors = {}
    for fault in schedule.of_kind("wild_stamp"):
        own = [packet for packet in traffic.packets if packet.line == schedule.seed % 2]
        errors |= dict.fromkeys(own[fault.at : fault.at + 1], fault.random().choice((DAY, -DAY)))
    return errors


def tick_of(data):
    number, price, volume, symbol = TICK.unpack(data)
    return SYMBOLS[symbol % 3], number % 2**63, price, volume


def strays(packets):
    """Return each (symbol, id) at which a restart looks just like one false tick.

    That is so if two sessions have only this id in common, and one region alone brought one of
    its two ticks. Without that tick, the rest would be one numbering with losses.
    """
    lines = defaultdict(lambda: defaultdict(set))  # by symbol and session, and then by id
    for packet in packets:
        symbol, number, *_ = tick_of(packet.data)
        lines[symbol, packet.session][number].add(packet.line)
    found = set()
    for ((symbol, _), old), ((other, _), new) in combinations(lines.items(), 2):
        common = old.keys() & new.keys()
        if symbol == other and len(common) == 1:
            found |= {(symbol, n) for n in common if len(old[n] & new[n]) < 2}
    return found


def run_arbiter(schedule):
    traffic, emitted = make_traffic(Ticks(), schedule), Counter()
    arbiter, errors = Arbiter(max_signatures=4096, monitor=False), wild_stamps(schedule, traffic)
    ticks = [packet for packet in traffic.packets if packet.data]
    seen_ids = defaultdict(set)
    for packet in ticks:
        stamp = packet.arrival + packet.clock_error + errors.get(packet, 0)
        tick = tick_of(packet.data)
        if arbiter.accept(REGIONS[packet.line], *tick, receipt_ns=stamp):
            # Until a symbol's ids are seen to count up, its ticks expire at the TTL.
            ids = seen_ids[tick[0]]
            emitted[tick] += not emitted[tick] or len(ids) > 3 or any(n + 1 in ids for n in ids)
            ids.add(tick[1])

    true = {tick_of(packet.data) for packet in ticks if not packet.is_damaged}
    false = {tick_of(packet.data) for packet in ticks if packet.is_damaged} - true
    repeated = sorted(tick for tick in true if emitted[tick] > 1)
    require(not repeated, Rule.ONE_GOOD_COPY_IS_ENOUGH, f"{repeated[:2]} came out again")
    good = {tick_of(packet.data) for packet in ticks if traffic.is_good_copy(packet)}
    taken = {tick[:2] for tick in false if emitted[tick]}
    health = arbiter.get_health(now_ns=traffic.packets[-1].arrival)
    flagged = strays(each for each in ticks if not each.is_damaged) if health.conflicts else set()
    lost = sorted(tick for tick in good if not emitted[tick] and tick[:2] not in taken | flagged)
    require(not lost, Rule.ONE_GOOD_COPY_IS_ENOUGH, f"{lost[:2]} never came out")
    is_fair = false or health.conflicts <= len(REGIONS) * len(flagged)
    require(is_fair, Rule.DOUBT_ENDS, f"{health.conflicts} conflicts, though no copies differ")
    check_arbiter_health(health, schedule, good, true, false, taken)


def check_arbiter_health(health, schedule, good, true, false, taken):
    if schedule.of_kind("restart"):
        return
    # An arbiter learns that ids count up from the first few, and cannot judge those.
    disputed = sorted(tick[:2] for tick in good if tick[:2] in taken and tick[1] > 4)
    is_told = health.conflicts or not disputed or not schedule.whole_lines()
    require(is_told, Rule.RIGHT_OR_FLAGGED, f"two ticks came as {disputed[:1]}, with no conflict")
    for symbol in SYMBOLS * (not false):
        numbers = {tick[1] for tick in true if tick[0] == symbol}
        has_hole = numbers and len(numbers) <= max(numbers) - min(numbers)
        is_told = not has_hole or health.gaps or health.out_of_order
        require(is_told, Rule.DOUBT_TRAVELS, f"{symbol} skipped ids, and no gap is counted")


def run_tracker(schedule):
    venue, tracker, granted, taken = Itch(), SequenceTracker(), Counter(), set()
    traffic = make_traffic(venue, schedule)
    for packet in traffic.packets:
        first = venue.first_number(packet.data) % 2**62
        if not packet.numbers:
            tracker.heartbeat("feed", first, packet.session, packet.arrival)
            continue
        claim = tracker.claim("feed", first, len(packet.numbers), packet.session, packet.arrival)
        places = [(packet.session, start + n) for start, count in claim.parts for n in range(count)]
        (taken if packet.is_damaged else granted).update(places)
    repeated = [place for place, count in granted.items() if count > 1]
    require(not repeated, Rule.ONE_GOOD_COPY_IS_ENOUGH, f"{repeated[:3]} were granted twice")
    lost = sorted(traffic.good_numbers() - granted.keys() - taken)
    require(not lost, Rule.ONE_GOOD_COPY_IS_ENOUGH, f"{lost[:3]} were never granted")
    if not taken:
        listed = {
            (gap.session, n) for gap in tracker.gaps() for n in range(gap.first, gap.last + 1)
        }
        check_tracker_gaps(traffic, granted.keys(), {place for place in listed if place[0]})


def check_tracker_gaps(traffic, granted, listed):
    require(not listed & granted, Rule.DOUBT_ENDS, f"{listed & granted} came, and are still gaps")
    for session in traffic.sessions:
        end = len(session.messages)
        first = min(
            (number for ordinal, number in granted if ordinal == session.ordinal), default=end
        )
        unlisted = {(session.ordinal, number) for number in range(first, end)} - granted - listed
        require(not unlisted, Rule.DOUBT_TRAVELS, f"{sorted(unlisted)[:3]} are in no gap")


def scenarios():
    faults = (*HONEST_FAULTS, "wild_id", "replay", "restart")
    more = ("flip", "clock_step", "wild_stamp")
    yield Scenario("ticks", "arbiter", faults + more, run_arbiter, weight=10, lengths=(16, 80))
    yield Scenario("moldudp64", "tracker", (*faults, "old_session"), run_tracker, weight=4)
