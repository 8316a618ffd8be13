"""Sends an exchange's two lines over UDP in real time, for as long as a scenario needs them."""

from collections import deque

from ..lines import SERVER_FAULTS, make_traffic
from ..market import MILLISECOND, SECOND, play
from ..scenario import Violation
from ..schedule import BOTH, LINE_FAULTS, Fault
from .recovery_servers import RecoveryServer
from .world import new_address

EVENTS = 500  # These last for about half a minute.
OPENING_MESSAGES = 4
# Under the waits that the referee sets, a copy that takes this long is still on time.
ON_TIME = 60 * MILLISECOND
# A copy that these have damaged may look right until its twin comes.
HIDDEN_DAMAGE = ("flip", "wild_id", "wild_time", "foreign")


class Exchange:
    def __init__(self, world, venue, schedule):
        self.venue, self.traffic, self.now = venue, None, 0
        self.may_conflict = False
        self._world, self._pace, self._schedule = world, world.pace, schedule
        self._receivers = []
        self._socket = world.udp_socket()
        self._server_fault = next(iter(schedule.of_kind(*SERVER_FAULTS)), None)
        self._reply_timeout_seconds = self._pace.hole_wait_seconds * 2 / 3
        self._server = RecoveryServer(world, venue, self._server_fault, self._reply_timeout_seconds)

    def channel(self):
        """Return the `[[channel]]` table of one more receiver."""
        self._receivers.append(lines := [new_address(), new_address()])
        return {
            "name": "exchange",
            "protocol": self.venue.protocol,
            "lines": lines,
            "retransmit": [self._server.address],
            "hole_wait_seconds": self._pace.hole_wait_seconds,
            "reply_timeout_seconds": self._reply_timeout_seconds,
            "silence_threshold_seconds": 3 * self._pace.silence_seconds,
        } | ({"cme_channel": 310} if self.venue.protocol == "mdp3" else {})

    def open(self, backlog_events=0):
        """Begin the session. A backlog is of events in the past, which are sent in a burst."""
        faults = []
        for fault in self._schedule.of_kind(*LINE_FAULTS, *SERVER_FAULTS, "restart"):
            if fault.kind in SERVER_FAULTS:  # A server matters only when both lines lose.
                fault = Fault("loss", BOTH, *fault[2:])
            if fault.where == BOTH:  # Without the definitions, symbols would have other names.
                fault = fault._replace(at=max(fault.at, OPENING_MESSAGES))
            faults.append(fault)
        length = EVENTS * self._pace.scale + backlog_events
        self.schedule = schedule = self._schedule._replace(length=length, faults=tuple(faults))
        start = self._world.now() + 100 * MILLISECOND
        if backlog_events:
            start -= play(schedule.seed, backlog_events, 0)[-1].time
        self.traffic = make_traffic(self.venue, schedule, start)
        self._unsent = deque(self.traffic.packets)
        self._end = self.traffic.sessions[-1].messages[-20].time
        self._study(schedule)
        self._pace.pause()

    def _study(self, schedule):
        """Work out when the line faults end, and how much doubt they can justify."""
        sessions = self.traffic.sessions
        came = {
            (packet.session, number)
            for packet in self.traffic.packets
            if not packet.is_damaged and packet.arrival - packet.sent <= ON_TIME
            for number in packet.numbers
        }
        self.messages = [message for session in sessions for message in session.messages]
        lost = {
            (session.ordinal, number): message.time
            for session in sessions
            for number, message in enumerate(session.messages, 1)
            if (session.ordinal, number) not in came and message.time < self._end
        }
        damaged = [packet for packet in self.traffic.packets if packet.is_damaged]
        is_old_session_first = self.traffic.packets[0].session == 0
        self.may_conflict = bool(schedule.of_kind(*HIDDEN_DAMAGE)) or is_old_session_first
        self.is_damage_undetectable = self.may_conflict and bool(lost)
        self.may_lose = bool(lost) and (self._server_fault is not None or len(sessions) > 1)
        last_fault = max([0] + [fault.at * len(sessions) + fault.size for fault in schedule.faults])
        times = [self.messages[max(last_fault, self._schedule.length)].time, *lost.values()]
        times += [sessions[-1].messages[OPENING_MESSAGES].time]
        times += [packet.arrival for packet in damaged if packet.arrival < packet.sent + SECOND]
        self.calm_time = [message.time for message in self.messages if message.time > max(times)][2]

    def step(self):
        self.now = self._world.now()
        if self.now > self._end:
            self._pace.was_late = True
            raise Violation(5, "the market closed before the scenario had ended")
        for _ in range(100):  # A larger burst could overflow the receiver's socket.
            if self._unsent[0].arrival > self.now:
                break
            packet = self._unsent.popleft()
            for lines in self._receivers:
                self._socket.sendto(packet.data, lines[packet.line])
        self.now = min(self.now, self._unsent[0].arrival)
        self._server.serve(self.traffic, self.now)

    def traffic_until(self, time):
        """Return the traffic as if the last session had ended at this time."""
        *earlier, last = self.traffic.sessions
        last = last._replace(messages=[each for each in last.messages if each.time <= time])

        def shorten(packet):
            stop = min(packet.numbers.stop, len(last.messages) + 1)
            is_of_last = packet.session == last.ordinal
            return (
                packet._replace(numbers=range(packet.numbers.start, stop)) if is_of_last else packet
            )

        packets = [shorten(packet) for packet in self.traffic.packets if packet.arrival <= self.now]
        return self.traffic._replace(sessions=[*earlier, last], packets=packets)

    def has_sent(self, count):
        return self.now > self.messages[count].time
