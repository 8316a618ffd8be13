"""Carries packets and a handler's requests on a fake clock, with servers that can misbehave."""

import heapq
from bisect import bisect_right
from itertools import count

from ..lines import SERVER_FAULTS
from ..market import MILLISECOND, SECOND
from ..scenario import Rule, Violation
from ..venues import recovery
from .handler_driver import CLOSE, LINE, OPEN, RETRANSMISSION, SEND, SNAPSHOTS

LOOP_PAUSE = 150 * MILLISECOND
# In the middle of the break between two trade dates, the loop is slow, to save the referee's time.
BREAK_PAUSE = 300 * SECOND
# A failing server is mended this long after the last message, unless its fault has a size of 1.
MENDED_AFTER = 10 * SECOND


class Server:
    """`answer` is one of those in venues/recovery.py, or None for CME's snapshot loop."""

    def __init__(self, venue, traffic, answer, fault):
        self._venue, self._traffic, self._answer, self._fault = venue, traffic, answer, fault
        self._rng = fault and fault.random()
        self.is_loop = answer is None
        self.is_stream = answer in (recovery.answer_glimpse, recovery.answer_cme_replay)
        self.heals = fault is None or fault.size > 1
        data = [each for each in traffic.sessions[-1].messages if each.makes_rows]
        self._mended_at = data[-1].time + MENDED_AFTER if self.heals else float("inf")

    def fault_at(self, now):
        return self._fault.kind if self._fault and now < self._mended_at else None

    def loop_pause(self, now):
        times = (each.time for session in self._traffic.sessions for each in session.messages)
        is_break = all(abs(time - now) > 2 * BREAK_PAUSE for time in times)
        return BREAK_PAUSE if is_break else LOOP_PAUSE

    def _true_replies(self, session, sent, request):
        if self.is_loop:
            return recovery.cme_snapshot_loop(session, sent)
        return self._answer(self._venue, session, sent, request)

    def _wrong_replies(self, replies, request):
        rng, old = self._rng, self._traffic.old_session
        match rng.randrange(4):
            case 0:
                return self._true_replies(old, len(old.messages), request)
            case 1:
                return [rng.randbytes(rng.randint(1, 80)) for _ in replies]
            case 2 if replies:
                return [*replies[: len(replies) // 2], replies[len(replies) // 2][:-3]]
        return replies[: rng.randrange(len(replies) + 1)] if self.is_stream else replies[1:]

    def reply(self, request, now):
        """Return how long the replies take to come, and the replies."""
        begun = [each for each in self._traffic.sessions if each.messages[0].time <= now]
        session, fault = (begun or self._traffic.sessions)[-1], self.fault_at(now)
        is_datagram = not (self.is_stream or self.is_loop)
        if fault == "dead_server" or (
            is_datagram and not recovery.is_for_session(self._venue, session, request)
        ):
            return 0, []
        sent = bisect_right(session.messages, now, key=lambda message: message.time)
        replies = self._true_replies(session, sent, request)
        if fault == "wrong_server":
            replies = self._wrong_replies(replies, request)
        slow = (300 * MILLISECOND, 1500 * MILLISECOND, 6 * SECOND)
        return self._rng.choice(slow) if fault == "slow_server" else MILLISECOND, replies


def choose_servers(venue, schedule, traffic):
    """Return the servers by origin. A third of the schedules that spare them have none."""
    faults = schedule.of_kind(*SERVER_FAULTS)
    if not faults and schedule.seed % 3 == 0:
        return {}
    answers = {
        "moldudp64": (recovery.answer_moldudp64, recovery.answer_glimpse),
        "mdp3": (recovery.answer_cme_replay, None),
        "iex-tp": (recovery.answer_iex_gap_fill,),
    }[venue.protocol]
    servers = {}
    for origin, answer in zip((RETRANSMISSION, SNAPSHOTS), answers, strict=False):
        # The snapshots are only needed once retransmission fails, so that always fails first.
        own = [fault for fault in faults if origin == RETRANSMISSION or fault.detail % 2]
        servers[origin] = Server(venue, traffic, answer, own[-1] if own else None)
    return servers


class Network:
    def __init__(self, driver, servers, now):
        self._driver, self._servers, self.now = driver, servers, now
        self._pending, self._order = [], count()
        self._connections = dict.fromkeys(servers, 0)  # each closing discards what is on its way
        self._serve()

    def _later(self, delay, origin, action, *arguments):
        entry = origin, self._connections[origin], action, arguments
        heapq.heappush(self._pending, (self.now + delay, next(self._order), entry))

    def _push(self, origin, data):
        self._driver.push(origin, 0, data, self.now, self.now)

    def _end(self, origin, cause):
        self._driver.end(origin, cause, self.now)

    def _answer(self, origin, request):
        server = self._servers[origin]
        delay, replies = server.reply(request, self.now)
        for reply in replies:
            # A stream's frames split anywhere.
            pieces = (reply[:3], reply[3:]) if server.is_stream else (reply,)
            for piece in filter(None, pieces):
                self._later(delay, origin, self._push, piece)
        if server.is_loop:
            self._later(max(delay, server.loop_pause(self.now)), origin, self._answer, None)
        elif server.is_stream and replies and b"35=A" not in request:
            self._later(delay, origin, self._end, None)

    def _serve(self):
        for kind, origin, data in self._driver.requests():
            server = self._servers[origin]
            is_refused = server.is_stream and server.fault_at(self.now) == "dead_server"
            if kind == CLOSE:
                self._connections[origin] += 1
            elif kind == OPEN and is_refused:
                self._later(MILLISECOND, origin, self._end, b"connection refused")
            elif kind == SEND or (kind == OPEN and server.is_loop):
                self._answer(origin, data)

    def deliver(self, packet):
        self._driver.push(LINE, packet.line, packet.data, self.now + packet.clock_error, self.now)
        self._serve()

    def run_until(self, end):
        for _ in range(1_000_000):
            arrival = self._pending[0][0] if self._pending else float("inf")
            deadline = self._driver.deadline()
            if min(arrival, deadline) > end:
                self.now = max(self.now, end)
                return
            self.now = max(self.now, min(arrival, deadline))
            if arrival <= deadline:
                origin, connection, action, arguments = heapq.heappop(self._pending)[2]
                if connection == self._connections[origin]:
                    action(origin, *arguments)
            else:
                self._driver.poll(self.now)
            self._serve()
        raise Violation(Rule.DOUBT_ENDS, "the handler asks to be polled without end")
