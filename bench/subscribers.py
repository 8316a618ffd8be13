"""A thousand WebSocket subscribers, one of them stalled, and a publisher in its own process.

Every symbol changes all the time, which is the worst case. A value's staleness is then its age at
the moment that the next replaces it, and cannot be less than one interval.
"""

import asyncio
import multiprocessing
import os
import random
import resource
import selectors
import socket
import time
from contextlib import ExitStack
from multiprocessing.connection import Connection
from operator import attrgetter

import msgspec
import numpy as np

from tickweave._publish.config import PublishConfig
from tickweave._publish.protocol import PATH, Request, encode
from tickweave._publish.publisher import Publisher

from .harness import Results

SUBSCRIBERS, SYMBOLS_EACH = 1000, 20
SYMBOLS = [f"S{number:05}" for number in range(10_000)]
# So many new connections bring on a full garbage collection, which the steady state does not.
SETTLING_SECONDS = 1.0
CHANCE = random.Random(0)
# A small buffer, so that the stalled subscriber's is full before the measuring starts.
CONFIG = PublishConfig(listen="127.0.0.1:0", socket_buffer_bytes=16_384)
FIGURE = b'{"notional":"292633000000000000000","volume":1000000,"complete":true}'
REST = (
    b'"partition":"p0","session":"0MJK3Z1Q00","seq":%d,"ts_event":%d,"stale":false,'
    b'"display_factor":0.01,"since_open":%b,"rolling":{"300":%b}}'
)


class _Value(msgspec.Struct, gc=False):
    symbol: str
    ts_event: int


class _Message(msgspec.Struct):
    values: list[_Value] = []


_decode = msgspec.json.Decoder(_Message).decode


def _allow_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * SUBSCRIBERS), hard))


async def _publish(pipe: Connection) -> None:
    heads = [(symbol, b'{"symbol":"%b",' % symbol.encode()) for symbol in SYMBOLS]

    def read_changes() -> list[tuple[str, bytes]]:
        now = time.monotonic_ns()
        rest = REST % (now // 1000, now, FIGURE, FIGURE)
        return [(symbol, head + rest) for symbol, head in heads]

    async with Publisher(CONFIG, read_changes) as publisher:
        pipe.send(publisher.address)
        while await asyncio.to_thread(pipe.recv):
            pipe.send(publisher.counters() | {"cpu_seconds": time.process_time()})


def _serve(pipe: Connection) -> None:
    asyncio.run(_publish(pipe))


class _Client:
    """A bare socket. A thousand of a library's clients would cost more than the publisher does."""

    def __init__(self, connected: socket.socket, address: str, symbols: list[str]) -> None:
        connected.sendall(
            f"GET {PATH} HTTP/1.1\r\nHost: {address}\r\nUpgrade: websocket\r\n"
            f"Connection: Upgrade\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"
            "Sec-WebSocket-Version: 13\r\n\r\n".encode()
        )
        self.socket, self.symbols, self.values, self._unread = connected, symbols, [], b""
        while b"\r\n\r\n" not in self._unread:
            self._unread += self._receive()
        self._unread = self._unread.partition(b"\r\n\r\n")[2]

    def subscribe(self) -> None:
        request = encode(Request("subscribe", self.symbols))
        self.socket.sendall(b"\x81\xfe" + len(request).to_bytes(2) + bytes(4) + request)

    def age_ns(self) -> int:
        """Of the oldest value that it holds."""
        return time.monotonic_ns() - min(map(attrgetter("ts_event"), self.values))

    def read(self, ages: list[int]) -> None:
        data = self._unread + self._receive()
        while len(data) >= 4:
            start, size = (2, data[1]) if data[1] < 126 else (4, int.from_bytes(data[2:4]))
            if len(data) < start + size:
                break
            if values := _decode(data[start : start + size]).values:
                if len(values) != SYMBOLS_EACH:
                    raise AssertionError("a subscriber missed a change")
                if self.values:
                    ages.append(self.age_ns())
                self.values = values
            data = data[start + size :]
        self._unread = data

    def _receive(self) -> bytes:
        if not (data := self.socket.recv(32_768)):
            raise AssertionError("the publisher closed a connection")
        return data


def _connect(stack: ExitStack, address: str, *, stalls: bool = False) -> _Client:
    made, (host, port) = stack.enter_context(socket.socket()), address.split(":")
    if stalls:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    made.connect((host, int(port)))
    return _Client(made, address, CHANCE.sample(SYMBOLS, SYMBOLS_EACH))


def _listen(selector: selectors.BaseSelector, seconds: float) -> list[int]:
    ages, end = list[int](), time.monotonic() + seconds
    while time.monotonic() < end:
        for key, _ in selector.select(CONFIG.interval_seconds):
            key.data.read(ages)
    return ages


def _measure(stack: ExitStack, pipe: Connection, seconds: float) -> tuple[np.ndarray, float]:
    """Each staleness, and the publisher's processor time for one round, in seconds."""

    def ask() -> dict[str, float]:
        pipe.send(True)
        while not pipe.poll():
            _listen(selector, 0.001)
        return pipe.recv()

    address, selector = pipe.recv(), stack.enter_context(selectors.DefaultSelector())
    _connect(stack, address, stalls=True).subscribe()
    clients = [_connect(stack, address) for _ in range(SUBSCRIBERS - 1)]
    for client in clients:
        selector.register(client.socket, selectors.EVENT_READ, client)
        client.subscribe()
    _listen(selector, SETTLING_SECONDS)
    for _ in range(50):
        _listen(selector, 5 * CONFIG.interval_seconds)
        if (before := ask())["stalled_intervals"] > 2 and all(each.values for each in clients):
            break
    else:
        raise AssertionError("the subscribers were not all served, with one stalled")
    ages = _listen(selector, seconds)
    # One that was starved has replaced nothing, so what it still holds counts too.
    ages += [age for each in clients if (age := each.age_ns()) > CONFIG.interval_seconds * 1e9]
    spent = {name: count - before[name] for name, count in ask().items()}
    if any(sorted(each.symbol for each in one.values) != sorted(one.symbols) for one in clients):
        raise AssertionError("a subscriber holds the wrong symbols")
    return np.array(ages) / 1e9, spent["cpu_seconds"] / spent["intervals"]


def _keep_apart(stack: ExitStack, publisher: int) -> None:
    """A core each. Left alone, Linux moves a reader to the core of the writer that wakes it."""
    if hasattr(os, "sched_getaffinity") and len(cores := os.sched_getaffinity(0)) > 1:
        os.sched_setaffinity(publisher, {max(cores)})
        os.sched_setaffinity(0, {min(cores)})
        stack.callback(os.sched_setaffinity, 0, cores)


def run(results: Results) -> None:
    _allow_sockets()
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=_serve, args=[theirs], daemon=True)
    server.start()
    theirs.close()
    with ExitStack() as stack:
        _keep_apart(stack, server.pid)
        ages, cost = _measure(stack, ours, seconds=1 + results.rounds)
    ours.send(False)
    server.join()
    p50, p99, longest = np.percentile(ages, [50, 99, 100]) / CONFIG.interval_seconds
    case = f"{SUBSCRIBERS:,} of {SYMBOLS_EACH} symbols each, one stalled"
    results.keep(f"{case}: p99 staleness", [p99 * CONFIG.interval_seconds])
    detail = f"p50 {p50:.2f}, longest {longest:.2f}; {cost * 1e3:.0f} ms of CPU a round"
    results.report(
        "subscribers' staleness", case, f"p99 {p99:.2f} intervals", detail, "2", met=p99 <= 2
    )
