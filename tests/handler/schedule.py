"""One seeded schedule of faults: the simulator and a handler, on a fake network and clock."""

import heapq
import random
from functools import cache
from itertools import count, islice

from support import cme
from support.book_models import EMPTY, MODELS, contents
from support.driving import (
    CACHE,
    CLOSE,
    LINE,
    MILLISECOND,
    OPEN,
    RETRANSMISSION,
    START_NS,
    Driven,
    Entry,
    check_pairs,
)
from tickweave import Phase, RowFlag
from tickweave._simulation import flows
from tickweave._simulation.exchange import Exchange, Faults, Outage, Pace
from tickweave._venues import simulation_of

INTERVAL_NS, SYMBOLS = 100_000, 4
SOURCES = {
    "mdp3": ["retransmit", "snapshots", "order_snapshots", "definitions"],
    "moldudp64": ["retransmit", "snapshots"],
    "iex-tp": ["retransmit"],
}


@cache
def session_of(protocol, variety):
    """Its units, and the books after each count of them. Some of CME's hold a reset."""

    def units(length):
        return list(islice(simulation_of(protocol).units(chance, SYMBOLS), length))

    chance, model, history = random.Random(variety), MODELS[protocol](), [{}]
    own = units(300) + [cme.reset(), *units(60)] * (protocol == "mdp3" and variety % 3 == 0)
    for unit in own:
        model.apply(unit)
        history.append(model.books())
    return own, history


class Network:
    """Carries a handler's requests to the exchange, and the replies back, late and in pieces."""

    def __init__(self, handler, exchange, chance):
        self.handler, self.exchange, self.chance = handler, exchange, chance
        self.failing = {origin: chance.choice([0, 0, 0, 0.3, 1]) for origin in range(1, 5)}
        self.due, self.order, self.connections = [], count(), {}

    def later(self, origin, kind, data, delay_ns):
        connection = self.connections[origin]
        connection["at"] = max(connection["at"], self.handler.now_ns + delay_ns)
        heapq.heappush(
            self.due, (connection["at"], next(self.order), origin, connection, kind, data)
        )

    def fails(self, origin):
        return self.chance.random() < self.failing[origin]

    def converse(self, origin, data):
        connection, chance = self.connections[origin], self.chance
        if connection["is_over"]:
            return
        _, reply, connection["is_over"] = connection["talk"](data, self.handler.now_ns)
        if self.fails(origin):
            reply, connection["is_over"] = reply[: chance.randint(0, len(reply))], True
        cuts = sorted(chance.randint(0, len(reply)) for _ in range(3))
        for start, end in zip([0, *cuts], [*cuts, len(reply)], strict=True):
            self.later(origin, Entry.STREAM, reply[start:end], chance.randrange(2 * MILLISECOND))
        if connection["is_over"] and chance.random() < 0.8:
            self.later(origin, Entry.END, b"", 0)

    def serve(self):
        venue = self.exchange.venue
        while self.handler.requests:
            _, kind, origin, _, data = self.handler.requests.pop(0)
            if kind == OPEN:
                self.connections[origin] = {"talk": venue.converse(), "at": 0, "is_over": False}
                if origin == CACHE:
                    self.later(origin, Entry.END, b"there is none", 0)
            elif kind == CLOSE:
                del self.connections[origin]
            elif origin == venue.stream_origin:
                self.converse(origin, data)
            else:
                for reply in venue.answer(data, self.handler.now_ns):
                    if not self.fails(origin):
                        self.later(
                            origin, Entry.DATAGRAM, reply, self.chance.randrange(MILLISECOND)
                        )
        self.exchange.loops = self.connections.keys() - {RETRANSMISSION, CACHE, venue.stream_origin}

    def deliver(self):
        _, _, origin, connection, kind, data = heapq.heappop(self.due)
        if self.connections.get(origin) is connection:
            self.handler.apply(kind, origin, 0, data)


class Schedule:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.protocol = protocol = chance.choice(
            ["mdp3", "mdp3", "mdp3", "moldudp64", "moldudp64", "iex-tp"]
        )
        self.sessions = [
            session_of(protocol, chance.randrange(24)) for _ in range(chance.choice([1, 1, 2]))
        ]
        self.sources = [each for each in SOURCES[protocol] if chance.random() < 0.8]
        self.policy = chance.choice(["market", "market", "market", "instruments", "continue"])
        timed = [
            flows.timed(units, INTERVAL_NS, 1 if protocol == "mdp3" else 4)
            for units, _ in self.sessions
        ]
        symbols = {
            each: f"SIM{each}"
            for each in range(flows.FIRST_INSTRUMENT, flows.FIRST_INSTRUMENT + SYMBOLS)
        }
        pace = Pace(
            heartbeat_ns=10 * MILLISECOND,
            loop_packet_ns=chance.choice([200_000, MILLISECOND]),
            between_sessions_ns=chance.choice([1, 5]) * MILLISECOND,
        )
        self.exchange = Exchange(
            flows.Flow(protocol, list(map(flows.Session, timed)), symbols),
            self.choose_faults(),
            pace,
            seed=seed,
            start_ns=START_NS,
        )
        self.exchange.venue.orders_per_chunk = 4
        self.is_slow = seed % 4 == 3  # its reader's queue is short, so records are dropped
        settings = self.choose_settings() | {"queue_records": 64 if self.is_slow else 2**16}
        self.handler = Driven(protocol, *self.sources, policy=self.policy, **settings)
        self.network = Network(self.handler, self.exchange, chance)
        self.joins_ns = START_NS + chance.choice([0, 0, chance.randrange(20 * MILLISECOND)])
        self.heard, self.sent, self.places = (0, 0), {}, {}  # places are (session, number)
        self.books_checked = self.books_in_step = 0

    def choose_faults(self):
        chance = self.chance
        starts = [chance.randrange(60 * MILLISECOND) for _ in range(chance.randint(0, 3))]
        return Faults(
            loss=chance.choice([0, 0.01, 0.05, 0.2]),
            duplication=chance.choice([0, 0.1]),
            lag_ns=chance.choice([0, 20_000, 700_000, 3 * MILLISECOND]),
            jitter_ns=chance.choice([0, 50_000, 400_000]),
            outages=[
                Outage(
                    frozenset(chance.choice([[0], [1], [0, 1]])),
                    at,
                    at + chance.randrange(4 * MILLISECOND),
                )
                for at in starts
            ],
        )

    def choose_settings(self):
        chance = self.chance
        return {
            "hole_wait_seconds": chance.choice([0.001, 0.004]),
            "hole_wait_packets": chance.choice([5, 1000]),
            "reply_timeout_seconds": 0.005,
            "recovery_timeout_seconds": 0.02,
            "request_size": chance.choice([3, 1000]),
            "queue_packets": chance.choice([30, 5000, 5000]),
            "queue_bytes": 2**20,
            "max_orders": 1000,
            "max_symbols": 100,
        } | (
            {"instrument_cache": "unused"}
            if self.protocol == "mdp3" and chance.random() < 0.2
            else {}
        )

    def check_books(self):
        """A current book is the true one at some moment since the last packet heard."""
        venue, (heard_session, heard) = self.exchange.venue, self.heard
        moments = []
        for session in range(heard_session, venue.session_count):
            history = self.sessions[session][1]
            start = min(heard, len(history) - 1) if session == heard_session else 0
            moments += history[start : self.sent.get(session, 0) + 1]
        for symbol in self.handler.core.symbols(0):
            book = self.handler.book(symbol)
            name = symbol.removeprefix("SIM") if self.protocol == "mdp3" else symbol
            if self.protocol == "moldudp64" and symbol.isdecimal():
                continue
            for view, is_stale in enumerate([book.stale, book.orders_stale]):
                if not is_stale:
                    self.books_checked += 1
                    found, was_reset = (
                        contents(book)[view],
                        self.protocol == "mdp3"
                        and heard_session + 1 < len(self.sessions)
                        and self.sent[heard_session] > len(self.sessions[heard_session][0]),
                    )
                    assert any(
                        found == each.get(name, EMPTY)[view] for each in moments + [{}] * was_reset
                    ), (symbol, view)

    def read_records(self):
        """With a record in hand, a current book is the true one of that record's number."""
        for record in self.handler.each_new_record():
            if record.table == "gaps" or not record.symbol or record.flags & RowFlag.SNAPSHOT:
                continue
            book = self.handler.book(record.symbol, latest=False)
            if record.symbol.isdecimal() and self.protocol == "moldudp64":
                continue
            if book is None or book.mid_event or record.table == "reference":
                continue
            history = self.sessions[int(record.session.removeprefix("SIM")[-1]) - 1][1]
            name = record.symbol.removeprefix("SIM") if self.protocol == "mdp3" else record.symbol
            true = history[record.seq - (record.table != "book")].get(name, EMPTY)
            for view, is_stale in enumerate([book.stale, book.orders_stale]):
                self.books_in_step += not is_stale
                assert is_stale or contents(book)[view] == true[view], (record, view)

    def check_books_in_step(self):
        """Once every record has been read, they are the newest, and no more in doubt than those."""
        self.read_records()
        health = self.handler.health()
        if (
            health.phase != Phase.REALTIME
            or health.queued
            or self.handler.reactor.deadline(0) < 2**63 - 1
        ):
            return
        for symbol in self.handler.core.symbols(0):
            newest, book = self.handler.book(symbol), self.handler.book(symbol, latest=False)
            for view, flag in enumerate(["stale", "orders_stale"]):
                if book is None:
                    assert contents(newest) == EMPTY or getattr(newest, flag), symbol
                elif not getattr(newest, flag):
                    assert not getattr(book, flag), (symbol, view)
                    assert contents(book)[view] == contents(newest)[view], (symbol, view)

    def hear(self, datagram):
        payload = datagram.payload
        if self.protocol == "mdp3":
            sent_ns, last = (
                int.from_bytes(payload[4:12], "little"),
                int.from_bytes(payload[:4], "little"),
            )
            session = int(sent_ns >= self.places.get(1, 2**63))
        elif self.protocol == "moldudp64":
            session, last = (
                int(payload[3:10]) - 1,
                int.from_bytes(payload[10:18]) + int.from_bytes(payload[18:20]) % 65535 - 1,
            )
        else:
            session, last = (
                payload[8] - 1,
                int.from_bytes(payload[24:32], "little") + payload[14] - 1,
            )
        self.heard = max(self.heard, (session, last))

    def step(self):
        handler, exchange, network = self.handler, self.exchange, self.network
        network.serve()
        times = [
            exchange.next_time_ns(),
            network.due[0][0] if network.due else 2**63,
            handler.reactor.deadline(0),
        ]
        handler.set_clock(max(min(times), handler.now_ns))
        if times[0] <= handler.now_ns:
            datagrams = exchange.step(handler.now_ns)
            self.sent[exchange.venue.session_count - 1] = exchange.venue.next - 1
            self.places.setdefault(exchange.venue.session_count - 1, handler.now_ns)
            for datagram in datagrams:
                if datagram.origin == LINE and handler.now_ns >= self.joins_ns:
                    self.hear(datagram)
                elif datagram.origin == LINE or network.failing[datagram.origin] == 1:
                    continue
                handler.push(datagram.payload, datagram.line, datagram.origin)
        elif times[1] <= handler.now_ns:
            network.deliver()
        else:
            handler.apply(Entry.POLL)
        if handler.new_events() or self.chance.random() < 0.03:
            self.check_books()
            self.read_records()

    def must_be_current(self):
        lost = (
            any(reason not in ("restart", "slow_consumer") for *_, reason in self.handler.gaps())
            or "SEQUENCE_ERROR" in self.handler.issues()
        )
        can_recover = self.policy != "continue" and {"snapshots", "order_snapshots"} & set(
            self.sources
        )
        return not lost or can_recover

    def has_settled(self):
        health = self.handler.health()
        return (
            health.phase == Phase.REALTIME
            and not health.queued
            and (health.current or not self.must_be_current())
        )

    def run(self):
        """Once the flow has been played the faults stop, and real time must resume."""
        while self.exchange.ended_ns is None:
            self.step()
        self.exchange.faults = Faults(lag_ns=self.exchange.faults.lag_ns)
        self.network.failing = dict.fromkeys(self.network.failing, 0)
        ended_ns = self.handler.now_ns
        while self.handler.now_ns < ended_ns + 35 * MILLISECOND or not self.has_settled():
            assert self.handler.now_ns < ended_ns + 3 * 10**9, self.handler.health()
            self.step()
        self.check_books()
        self.read_records()
        self.handler.apply(Entry.POLL)  # a slow reader is told of its loss once there is room
        self.check_books_in_step()
        self.handler.stop()
        self.handler.new_events()
        check_pairs(self.handler.events)
        if not self.is_slow:
            self.check_records()

    def check_records(self):
        """In each session every number comes once and in order, or lies in a gap."""
        due, session, previous = 1, -1, None
        for record in self.handler.records:
            is_gap = record.table == "gaps"
            if not is_gap and (record.flags & RowFlag.SNAPSHOT or record.seq_index):
                continue
            if record.session != previous:
                assert session < 0 or due is None or due > len(self.sessions[session][0])
                due, session, previous = 1, session + 1, record.session
            first, last = (record.gap_start, record.gap_end) if is_gap else (record.seq, record.seq)
            is_past_flow = due > len(self.sessions[session][0])  # CME's heartbeats make no rows
            assert first == due or (is_past_flow and first > due), (record, due)
            due = last and last + 1
        assert session == len(self.sessions) - 1 and due > len(self.sessions[-1][0])
