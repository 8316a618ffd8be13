"""Sends a venue's sessions on two lines, and applies a schedule's faults to each line."""

import random
from itertools import pairwise
from typing import NamedTuple

from .market import DAY, MICROSECOND, MILLISECOND, MORNING, SECOND, play, postpone
from .schedule import BOTH, DECEPTIVE_FAULTS
from .venues.venue import Session

SERVER_FAULTS = ("slow_server", "wrong_server", "dead_server")
# When heartbeats follow a session's last message. A failing server needs time to be tried again.
SHORT_TAIL = tuple(range(300 * MILLISECOND, 1500 * MILLISECOND, 300 * MILLISECOND))
LONG_TAIL = (*SHORT_TAIL, *range(4 * SECOND, 160 * SECOND, 4 * SECOND))
# A copy that takes no longer than this is on time by every default in the product.
ON_TIME = 2 * MILLISECOND
INSERTED_BEFORE = 400 * MICROSECOND  # enough for an extra packet to lead both lines
LAGS = (MILLISECOND, 20 * MILLISECOND, 700 * MILLISECOND, 11 * SECOND, 2400 * SECOND)
CLOCK_STEPS = (30 * SECOND, -30 * SECOND, 3600 * SECOND, -3600 * SECOND)


class Packet(NamedTuple):
    arrival: int
    line: int
    data: bytes
    session: int  # the ordinal of the session that it was sent in
    numbers: range  # those that it was sent with; empty for a heartbeat
    sent: int
    original: bytes | None = None  # what was sent, if it has been changed since
    clock_error: int = 0  # how far the clock that stamps it is from the truth

    @property
    def is_damaged(self):
        return self.original is not None

    def damaged(self, data):
        if data == self.data:
            return self
        original = self.original or self.data
        return self._replace(data=data, original=None if data == original else original)


class Traffic(NamedTuple):
    sessions: list[Session]  # the live ones, in order
    old_session: Session
    packets: list[Packet]  # of both lines, in order of arrival
    honest_lines: frozenset[int]  # those that may lose or delay packets, but never deceive

    def session(self, ordinal):
        return self.sessions[ordinal - 1] if ordinal else self.old_session

    def is_good_copy(self, packet):
        return packet.line in self.honest_lines and packet.arrival - packet.sent <= ON_TIME

    def good_numbers(self):
        """Return each (session, number) that an honest line brought on time."""
        good = filter(self.is_good_copy, self.packets)
        return {(packet.session, number) for packet in good for number in packet.numbers}

    def false_packets(self):
        return [packet for packet in self.packets if packet.is_damaged or not packet.session]

    def trades(self):
        return [m.trade for session in self.sessions for m in session.messages if m.trade]


def make_session(venue, ordinal, events, tail=SHORT_TAIL):
    """A session ends as its venue ends one: with a last message, or with numbered heartbeats."""
    messages = venue.encode(events)
    if venue.closing_message:
        messages.append(venue.closing_message(messages[-1], messages[-1].time + MILLISECOND))
    last = messages[-1]
    heartbeats = [last.time + delay for delay in tail]
    if venue.idle_message:
        return Session(ordinal, messages + [venue.idle_message(last, t) for t in heartbeats], [])
    return Session(ordinal, messages, heartbeats)


def make_sessions(venue, schedule, start):
    """A restart ends one session and begins another, whose numbers start again.

    At the turn of a trade date, a venue that closes each day starts a session on the next day.
    Any other goes on numbering after a break of eight hours.
    """
    turns = [max(4, min(each.at, schedule.length)) for each in schedule.of_kind("date_turn")][:1]
    restarts = {max(4, min(each.at, schedule.length)) for each in schedule.of_kind("restart")}
    lengths = [*sorted(restarts.union(turns if venue.closing_message else ())), schedule.length]
    sessions = []
    for ordinal, length in enumerate(lengths, 1):
        events = play(schedule.seed + ordinal, length, start, first_id=1000 * ordinal)
        is_last = ordinal == len(lengths)
        if turns and is_last and not venue.closing_message:
            events = postpone(events, turns[0], 8 * 3600 * SECOND)
        tail = LONG_TAIL if is_last and schedule.of_kind(*SERVER_FAULTS) else SHORT_TAIL
        sessions.append(make_session(venue, ordinal, events, tail))
        start = (
            events[-1].time + 2 * SECOND + DAY * (length in turns and bool(venue.closing_message))
        )
    return sessions


def send_session(venue, session, line, seed):
    """Pack messages that are close in time together. The two lines may pack them differently."""
    rng = random.Random(seed * 2 + (0 if venue.lines_pack_alike else line))
    messages, packets, first = session.messages, [], 1
    while first <= len(messages):
        most = 1 if first == 1 else rng.randint(1, venue.most_in_packet)
        batch = messages[first - 1 : first - 1 + most]
        batch = [each for each in batch if each.time - batch[0].time < 400 * MICROSECOND]
        numbers, data = range(first, first + len(batch)), venue.packet(session, first, batch)
        packets.append(Packet(0, line, data, session.ordinal, numbers, batch[-1].time))
        first += len(batch)
    for time in session.heartbeats:
        data = venue.heartbeat(session, first, time)
        packets.append(Packet(0, line, data, session.ordinal, range(first, first), time))
    return packets


def travel(packets, rng):
    """Either line may lead, and the lead changes hands, but a line keeps its own order."""
    base, last = rng.randint(20, 300) * MICROSECOND, 0
    for packet in packets:
        last = max(last + 1, packet.sent + base + rng.randrange(100 * MICROSECOND))
        yield packet._replace(arrival=last)


def set_field(venue, data, field, value):
    offset, width = field
    return (
        data[:offset]
        + (value % 256**width).to_bytes(width, venue.byte_order)
        + data[offset + width :]
    )


class LineFaults:
    """Each public method applies the fault of its name to the packets from `start` to `end`."""

    def __init__(self, venue, sessions, old_session, packets):
        self._venue, self._packets = venue, packets
        self._sessions = [old_session, *sessions]

    def apply(self, fault):
        packets = self._packets
        # Faults begin among the data, so that a session's last heartbeats show what was lost.
        places = [index for index, packet in enumerate(packets) if self._has_data(packet)]
        if places:
            counted = [index for index in places for _ in packets[index].numbers]
            start = counted[fault.at * len(self._sessions[1:]) % len(counted)]
            chosen = [index for index in places if index >= start][: fault.size]
            getattr(self, fault.kind)(chosen, fault, fault.random())
        packets[:] = sorted(filter(None, packets), key=lambda packet: packet.arrival)

    def _has_data(self, packet):
        messages = map(self._sessions[packet.session].message, packet.numbers)
        return packet.session and any(message.makes_rows for message in messages)

    def _change(self, chosen, change):
        for index in chosen:
            self._packets[index] = change(self._packets[index])

    def _damage(self, chosen, change):
        self._change(chosen, lambda packet: packet.damaged(change(packet.data)))

    def _insert(self, index, packets, spacing):
        arrival = self._packets[index].arrival - INSERTED_BEFORE
        for order, packet in enumerate(packets):
            self._packets.append(packet._replace(arrival=arrival + order * spacing))

    def loss(self, chosen, fault, rng):
        self._change(chosen, lambda packet: None)

    def silence(self, chosen, fault, rng):
        """One line falls silent for good. Both fall silent for a time."""
        later = range(chosen[0], len(self._packets))
        if fault.where == BOTH:
            later = [n for n in later if self._has_data(self._packets[n])][: 5 * fault.size]
        self.loss(later, fault, rng)

    def repeat(self, chosen, fault, rng):
        delay = rng.choice((1, *LAGS[:3]))
        copies = (self._packets[index] for index in chosen)
        self._packets.extend([each._replace(arrival=each.arrival + delay) for each in copies])

    def reorder(self, chosen, fault, rng):
        def delay(packet):
            return packet._replace(arrival=packet.arrival + rng.choice((400, 1500, 50_000)) * 1000)

        self._change(chosen, delay)

    def lag(self, chosen, fault, rng):
        lag = LAGS[0] if fault.where == BOTH else rng.choice(LAGS)
        later = range(chosen[0], len(self._packets))
        self._change(later, lambda packet: packet._replace(arrival=packet.arrival + lag))

    def clock_step(self, chosen, fault, rng):
        step, later = rng.choice(CLOCK_STEPS), range(chosen[0], len(self._packets))
        self._change(later, lambda packet: packet._replace(clock_error=step))

    def flip(self, chosen, fault, rng):
        """The same bit flips in each packet, as a stuck bit would, so the packets may agree."""
        bit = rng.randrange(8 * (self._venue.header_size if rng.random() < 0.6 else 200))

        def flip_bit(data):
            offset = bit // 8 % len(data)
            return data[:offset] + bytes([data[offset] ^ 1 << bit % 8]) + data[offset + 1 :]

        self._damage(chosen, flip_bit)

    def cut(self, chosen, fault, rng):
        self._damage(chosen, lambda data: data[: rng.randint(1, max(1, len(data) - 1))])

    def wild_id(self, chosen, fault, rng):
        venue, jump = self._venue, rng.choice((2, 40, 1000, 70_000, 2**30, -2, -10))

        def move(data):
            return set_field(venue, data, venue.number_field, venue.first_number(data) + jump)

        self._damage(chosen, move)

    def wild_time(self, chosen, fault, rng):
        """The sending time is wild or, where a packet has none, the first message's time is."""
        venue = self._venue
        field = venue.time_field or (venue.header_size + 7, 2)
        time = rng.choice((0, MORNING // MILLISECOND, MORNING + DAY, MORNING - DAY, 2**62))
        self._damage(chosen, lambda data: set_field(venue, data, field, time))

    def foreign(self, chosen, fault, rng):
        """Another exchange's messages come in valid framing, or a datagram of no protocol does."""

        def replace(packet):
            session = self._sessions[packet.session]
            messages = [
                session.message(number)._replace(data=self._venue.foreign_data(rng))
                for number in packet.numbers
            ]
            return packet.damaged(self._venue.packet(session, packet.numbers[0], messages))

        if rng.random() < 0.3:
            self._damage(chosen, lambda data: rng.randbytes(rng.randint(1, 200)))
        else:
            self._change(chosen, replace)

    def replay(self, chosen, fault, rng):
        start = self._packets[chosen[0]].arrival - INSERTED_BEFORE
        history = [packet for packet in self._packets if packet.arrival < start][: 4 * fault.size]
        self._insert(chosen[0], history, rng.choice((MICROSECOND, 20 * MILLISECOND)))

    def old_session(self, chosen, fault, rng):
        line = self._packets[chosen[0]].line
        packets = send_session(self._venue, self._sessions[0], line, fault.detail)
        packets = packets[rng.choice((0, 0, 5)) :][: 2 * fault.size]
        self._insert(chosen[0], packets, rng.choice((MICROSECOND, 20 * MILLISECOND)))


def hides_a_restart(packets):
    """Return True if what came of a session carries on above what came of the one before."""
    numbers = {}
    for packet in packets:
        if packet.session and not packet.is_damaged and packet.arrival - packet.sent <= ON_TIME:
            numbers.setdefault(packet.session, []).append(packet.numbers)
    seen = [numbers[ordinal] for ordinal in sorted(numbers)]
    return len(seen) < max(numbers, default=0) or any(
        min(each.start for each in new) >= max(each.stop for each in old)
        for old, new in pairwise(seen)
    )


def make_traffic(venue, schedule, start=MORNING):
    """Return what arrives on both lines, if the market opens at `start`."""
    sessions = make_sessions(venue, schedule, start)
    length = 40 if schedule.of_kind("old_session") else 1
    old_session = make_session(venue, 0, play(schedule.seed, length, start - 1800 * SECOND))
    packets = []
    for line, name in enumerate(BOTH):
        sent = (p for each in sessions for p in send_session(venue, each, line, schedule.seed))
        on_line = list(travel(sent, random.Random(schedule.seed * 7 + line)))
        faults = LineFaults(venue, sessions, old_session, on_line)
        for fault in schedule.on_line(name):
            faults.apply(fault)
        packets += on_line
    deceptive = {fault.where for fault in schedule.of_kind(*DECEPTIVE_FAULTS)}
    honest = frozenset(line for line, name in enumerate(BOTH) if name not in deceptive)
    # In PITCH no time bears out a restart that only a deceptive line shows.
    credible = [each for each in packets if each.line in honest or venue.time_field]
    is_hidden = hides_a_restart(packets) or hides_a_restart(credible)
    if len(sessions) > 1 and not venue.names_sessions and is_hidden:
        # These are the very bytes of a plain loss, so the schedule is played without its restarts.
        others = tuple(fault for fault in schedule.faults if fault.kind != "restart")
        return make_traffic(venue, schedule._replace(faults=others), start)
    return Traffic(sessions, old_session, sorted(packets, key=lambda each: each.arrival), honest)
