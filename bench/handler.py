"""The live handler beside a bare recvmmsg loop and a Python book, on loopback."""

import ctypes
import socket
import statistics
import struct
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from tickweave._handler.config import Settings, read_channels
from tickweave._handler.core import Core, Entry, Signal
from tickweave._simulation.processes import free_ports, on_loopback
from tickweave._simulation.recordings import read_flow
from tickweave._venues.cme.market import numbered_updates

from .harness import Results, short
from .python_book import PythonBooks
from .workload import START_NS

LOOPBACK = "127.0.0.1"
BUFFER_BYTES = 4 << 20
SNAPSHOTS, SO_TIMESTAMPNS = 2, 35
TIMED = "recvmmsg with receive times"
PEER = "a book on sbedecoder"


def bound_socket(stack: ExitStack, kind: int = socket.SOCK_DGRAM) -> socket.socket:
    bound = stack.enter_context(socket.socket(socket.AF_INET, kind))
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    bound.bind((LOOPBACK, 0))
    return bound


def _open(stack: ExitStack, protocol: str, ports: list[int], **table: Any) -> Core:
    """A live reactor whose turns the caller takes."""
    table |= {"protocol": protocol, "lines": on_loopback(*ports)}
    core, stop = Core(read_channels([table]), Settings(), is_live=True), Signal()
    options = {"receive_buffer": BUFFER_BYTES, "wants_hardware_times": False, "polls_busily": False}
    if core.reactor.open(options, stop.reader)[0]:
        raise AssertionError("the lines did not open")
    stack.callback(
        lambda: (core.reactor.ask_to_stop(), core.queue.spill(), core.reactor.run(), stop)
    )
    return core


def _packets_read(core: Core) -> int:
    return sum(line["packets"] for line in core.readers[0].health(0)["lines"])


def _race_sockets(results: Results, library: Any, packets: list[bytes]) -> None:
    """Both lines' sockets are filled with a burst, and only the draining is timed."""

    def fill(sender: socket.socket, ports: list[int], burst: list[bytes]) -> None:
        for packet in burst:
            for port in ports:
                sender.sendto(packet, (LOOPBACK, port))

    def ours(bursts: list[list[bytes]]) -> float:
        with ExitStack() as stack:
            sender, seconds = bound_socket(stack), 0.0
            core = _open(stack, "mdp3", ports := free_ports(2), hole_wait_seconds=1e-6)
            turn = core.reactor.turn
            for burst in bursts:
                fill(sender, ports, burst)
                start = time.perf_counter()
                for _ in range(len(burst) // 32 + 1):
                    turn(0)
                seconds += time.perf_counter() - start
                core.queue.take(2**30)
            if core.readers[0].health(0)["delivered"] != len(packets):
                raise AssertionError("the handler did not deliver every packet")
            return seconds / _packets_read(core)

    def bare(bursts: list[list[bytes]], *, timed: bool = False) -> float:
        with ExitStack() as stack:
            sender, *sockets = (bound_socket(stack) for _ in range(3))
            seconds, count = 0.0, 0
            for each in sockets:
                each.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, timed)
            for burst in bursts:
                fill(sender, [each.getsockname()[1] for each in sockets], burst)
                start = time.perf_counter()
                count += sum(library.drain(each.fileno(), timed) for each in sockets)
                seconds += time.perf_counter() - start
            return seconds / count

    with ExitStack() as stack:
        size = min(
            bound_socket(stack).getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2048, 1000
        )
    bursts = [packets[at : at + size] for at in range(0, len(packets), size)]
    case = f"ch310, two lines, bursts of {size}"
    samples = results.race(
        case,
        {"Handler": ours, "recvmmsg": bare, TIMED: partial(bare, timed=True)},
        [bursts] * (results.rounds + 1),
    )
    results.compare("drain sockets", case, samples, "Handler", ["recvmmsg"], speedup=0.8)
    results.compare("drain sockets", case, samples, "Handler", [TIMED])


def _race_books(results: Results, library: Any, packets: list[bytes], schema: Path) -> None:
    joined = b"".join(len(each).to_bytes(2, "little") + each for each in packets)
    updates = Counter(own for each in packets for own, _ in numbered_updates(each[12:]))
    busiest, found, peer = updates.most_common(1)[0][0], (ctypes.c_int64 * 3)(), PythonBooks(schema)

    def ours(_: object) -> float:
        return library.keep_books(joined, len(joined), b"%d" % busiest, found) / (len(packets) - 1)

    def in_python(_: object) -> float:
        peer.clear()
        start = time.perf_counter()
        for packet in packets:
            peer.apply(packet)
        return (time.perf_counter() - start) / len(packets)

    contenders = {"tw_handler_push": ours, PEER: in_python}
    samples = results.race("ch310 books", contenders, range(results.rounds + 1))
    if [peer.sides[busiest, side][0][0] for side in "01"] != found[:2]:
        raise AssertionError("the two books differ")
    results.compare("packet to book", "ch310", samples, "tw_handler_push", [PEER], speedup=50)
    results.report(
        "added delay", "ch310, clean", f"{found[2]} ns at most", "", "0", met=not found[2]
    )


def read_packets(capture: Path) -> list[bytes]:
    flow, _ = read_flow([capture], protocol=None, channel=None, rate=None, restarts=0)
    [session] = flow.sessions
    return [
        struct.pack("<IQ", number, START_NS + time_ns) + body
        for number, (time_ns, body) in enumerate(session.units, session.first)
    ]


def run(results: Results, library: Any, capture: Path, schema: Path) -> None:
    if not (capture.exists() and schema.exists()):
        print(f"skipped: the handler's races need {capture} and {schema}")
        return
    packets = read_packets(capture)
    _race_sockets(results, library, packets)
    _race_books(results, library, packets, schema)


def order_packet(number: int, first: int = 2) -> bytes:
    """An order, or in every other packet the end of the last one. `first` numbers an order."""
    message = (
        struct.pack(">cH8xQ", b"D", 1, number - 1)
        if (number - first) % 2
        else struct.pack(">cH8xQcI8sI", b"A", 1, number, b"B", 100, b"AAA     ", 10_000)
    )
    return struct.pack(">10sQHH", b"BENCH00001", number, 1, len(message)) + message


def _drain_queue(count: int) -> tuple[float, list[float]]:
    """The seconds for each packet, and each turn's. Every turn must read the packet sent for it."""
    with ExitStack() as stack:
        sender, server = bound_socket(stack), bound_socket(stack, socket.SOCK_STREAM)
        server.listen()
        glimpse = {"snapshots": ["{}:{}".format(*server.getsockname())], "queue_packets": 2 * count}
        core = _open(stack, "moldudp64", ports := free_ports(1), **glimpse)
        for number in range(2, count + 2):
            core.reactor.apply(Entry.DATAGRAM, 0, 0, 0, order_packet(number), START_NS)
        core.reactor.turn(0)
        core.reactor.apply(Entry.STREAM, 0, SNAPSHOTS, 0, b"\0\x16SG%020d" % 2, START_NS)
        turns: list[float] = []
        while core.readers[0].health(0)["queued"]:
            sender.sendto(order_packet(count + 2 + len(turns)), (LOOPBACK, ports[0]))
            start = time.perf_counter()
            core.reactor.turn(0)
            turns.append(time.perf_counter() - start)
            core.queue.take(2**30)
            if _packets_read(core) != count + len(turns):
                raise AssertionError("a turn did not read the socket")
        return sum(turns) / count, turns


def run_queue(results: Results, count: int) -> None:
    turns: list[float] = []

    def sample(size: int) -> float:
        seconds, turns[:] = _drain_queue(size)
        return seconds

    names = [f"{short(size)} queued" for size in (count // 10, count)]
    contenders = {names[0]: lambda _: sample(count // 10), names[1]: lambda _: sample(count)}
    samples = results.race("queue", contenders, range(min(results.rounds, 4) + 1))
    results.compare("drain the queue", "a packet", samples, names[1], names[:1], cost=1.5)
    figure = f"every {statistics.median(turns) * 1e6:.0f} us"
    detail = f"the longest turn {max(turns) * 1e6:.0f} us"
    results.report("drain the queue", "sockets are read", figure, detail, "", met=True)
