"""Seeds for handler.c and archive.c: all that a handler is given in short runs with faults."""

import struct
from functools import cache

from support.driving import (
    CACHE,
    LINE,
    MILLISECOND,
    OPEN,
    RETRANSMISSION,
    SEND,
    START_NS,
    Driven,
    Entry,
)
from support.needs import ROOT
from tickweave._simulation import flows
from tickweave._simulation.exchange import Exchange, Faults, Outage, Pace

# Each protocol's sources, in the order of their origins.
SOURCES = {
    "mdp3": ["retransmit", "snapshots", "order_snapshots", "definitions", "instrument_cache"],
    "moldudp64": ["retransmit", "snapshots"],
    "iex-tp": ["retransmit"],
}
# These mirror choose_config.
SETTINGS = {
    "hole_wait_seconds": 0.001,
    "reply_timeout_seconds": 0.005,
    "recovery_timeout_seconds": 0.02,
    "request_size": 100,
    "queue_packets": 200,
    "queue_bytes": 65_536,
    "max_orders": 256,
    "max_symbols": 32,
}
POLICIES = ["market", "instruments", "continue"]
ACTIONS = {Entry.DATAGRAM: 0, Entry.STREAM: 1, Entry.END: 2, Entry.POLL: 3}
STEP_NS = 250_000


class Recorded(Driven):
    """It plays against an exchange that answers at once, and keeps what it is given."""

    def __init__(self, protocol, sources, policy, saved):
        self.entries, self.cache, self.conversation = [], saved, None
        settings = {"instrument_cache": "unused"} if "instrument_cache" in sources else {}
        places = [each for each in sources if each not in settings]
        super().__init__(protocol, *places, policy=policy, **SETTINGS, **settings)

    def apply(self, kind, origin=0, line=0, data=b""):
        self.entries.append((self.now_ns, kind, origin, line, data))
        super().apply(kind, origin, line, data)

    def answer(self, venue, origin, request):
        if origin == venue.stream_origin:
            reply = self.conversation(request, self.now_ns)[1]
            for piece in reply[:30], reply[30:]:
                self.apply(Entry.STREAM, origin, 0, piece)
        else:
            for reply in venue.answer(request, self.now_ns):
                self.push(reply, 0, origin)

    def read_cache(self):
        if self.cache:
            self.apply(Entry.STREAM, CACHE, 0, self.cache)
        self.end(CACHE, "" if self.cache else "there is none")

    def serve(self, exchange):
        while self.requests:
            _, kind, origin, _, data = self.requests.pop(0)
            if kind == SEND:
                self.answer(exchange.venue, origin, data)
            elif kind == OPEN and origin == CACHE:
                self.read_cache()
            elif origin == exchange.venue.stream_origin:
                self.conversation = exchange.venue.converse()
            elif origin not in (RETRANSMISSION, CACHE):
                (exchange.loops.add if kind == OPEN else exchange.loops.discard)(origin)

    def play(self, exchange):
        for now_ns in range(START_NS, START_NS + 25 * MILLISECOND, STEP_NS):
            self.now_ns = now_ns
            self.reactor.apply(Entry.CLOCK, 0, LINE, 0, b"", now_ns)
            while exchange.next_time_ns() <= now_ns:
                for datagram in exchange.step(now_ns):
                    self.push(datagram.payload, datagram.line, datagram.origin)
            if self.reactor.deadline(0) <= now_ns:
                self.apply(Entry.POLL)
            self.serve(exchange)
        self.new_events()


def make_exchange(protocol, seed):
    """Odd seeds lose the session's start. All lose a stretch of both lines."""
    flow = flows.generate(
        protocol, seed=seed, length=24, rate=4000, symbol_count=2, restarts=seed % 4 == 2
    )
    starts = [3 * MILLISECOND] + [0] * (seed % 2)
    outages = [Outage(frozenset([0, 1]), at, at + MILLISECOND) for at in starts]
    pace = Pace(
        heartbeat_ns=8 * MILLISECOND, loop_packet_ns=STEP_NS, between_sessions_ns=MILLISECOND
    )
    faults = Faults(loss=0.15, jitter_ns=STEP_NS, outages=outages)
    return Exchange(flow, faults, pace, seed=seed, start_ns=START_NS)


@cache
def recordings():
    """Each is the three bytes that choose its settings, and its entries."""
    found, saved = [], None
    for index, (protocol, every) in enumerate(SOURCES.items()):
        for seed in range(8):
            sources, policy = every[seed >= 5 :], seed % 3
            handler = Recorded(protocol, sources, POLICIES[policy], saved if seed % 2 else None)
            handler.play(make_exchange(protocol, seed))
            saved = handler.saved or saved
            origins = sum(2 << every.index(each) for each in sources)
            found.append((bytes([index, origins | policy << 6, 0]), handler.entries))
    return found


def handler_seeds():
    for choices, entries in recordings():
        steps, before_ns = [], START_NS
        for time_ns, kind, origin, line, data in entries:
            if kind in ACTIONS:
                control = ACTIONS[kind] | origin << 2 | line << 5
                steps += (
                    struct.pack("<HHB", len(data), (time_ns - before_ns) // 1000, control),
                    data,
                )
                before_ns = time_ns
        yield choices + b"".join(steps)


def archive_block(time_ns, kind, origin=0, line=0, data=b""):
    body = struct.pack("<qHHBBBB", time_ns, len(data), 0, kind, origin, line, 1) + data
    body += bytes(-len(body) % 4)
    size = struct.pack("<I", 12 + len(body))
    return struct.pack("<I", 0x80007477) + size + body + size


def archive_seeds():
    stored = (ROOT / "tests/handler/archive-v1/000001.pcapng").read_bytes()
    yield b"\1\2\0" + stored
    section = stored[: int.from_bytes(stored[4:8], "little")]
    for choices, entries in recordings()[::3]:
        blocks = (archive_block(each[0], Entry.CLOCK) + archive_block(*each) for each in entries)
        yield choices + section + b"".join(blocks)
