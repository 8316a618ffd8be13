"""From the wire to a Python callback, beside a bare recvmsg loop, on loopback.

Another process sends one packet at a time, and notes the clock just before each. The callback reads
the same clock first. Between packets the receiver goes to sleep, unless it spins.
"""

import asyncio
import multiprocessing
import os
import socket
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from tickweave import Handler
from tickweave._simulation.processes import free_ports, on_loopback

from .handler import LOOPBACK, order_packet
from .harness import Results

PACKETS, WARMING_PACKETS, PAUSE_SECONDS = 700, 100, 0.0003
BARE, SPINNING, RUN, BUSY = "recvmsg", "spinning recvmsg", "run()", "run() with busy_poll"
ASYNC, START = "run_async()", "start()"

Begin = Callable[[int], None]
# Each packet's time of arrival in the callback, and its sequence number.
Arrivals = tuple[list[int], list[int]]


def _send(connection: Connection, cpu: int) -> None:
    """Send the packets to each port that the connection names, and reply with their times."""
    os.sched_setaffinity(0, {cpu})
    packets = [order_packet(number, first=1) for number in range(1, PACKETS + 1)]
    while port := connection.recv():
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.connect((LOOPBACK, port))
            time.sleep(0.02)
            times = []
            for packet in packets:
                times.append(time.monotonic_ns())
                sender.send(packet)
                time.sleep(PAUSE_SECONDS)
        connection.send(times)


def _bare(begin: Begin, *, spins: bool = False) -> Arrivals:
    times: list[int] = []
    numbers: list[int] = []

    def on_packet(packet: bytes) -> None:
        times.append(time.monotonic_ns())
        numbers.append(int.from_bytes(packet[10:18]))

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as line:
        line.bind((LOOPBACK, 0))
        line.setblocking(not spins)
        begin(line.getsockname()[1])
        while len(numbers) < PACKETS:
            try:
                on_packet(line.recvmsg(2048)[0])
            except BlockingIOError:
                continue
    return times, numbers


def _ours(begin: Begin, drive: Callable[[Handler], object], **settings: Any) -> Arrivals:
    times: list[int] = []
    numbers: list[int] = []

    def on_record(record: Any) -> None:
        times.append(time.monotonic_ns())
        numbers.append(record.seq)
        if len(numbers) == PACKETS:
            handler.stop()

    def listener(event: Any) -> None:
        if event.name == "on_started":
            begin(ports[0])

    channel = {
        "name": "itch",
        "protocol": "moldudp64",
        "lines": on_loopback(*(ports := free_ports(1))),
    }
    handler = Handler([channel], listener=listener, on_record=on_record, **settings)
    drive(handler)
    return times, numbers


def _start(handler: Handler) -> None:
    handler.start()
    handler.wait()


CONTENDERS: dict[str, Callable[[Begin], Arrivals]] = {
    BARE: _bare,
    RUN: partial(_ours, drive=Handler.run),
    SPINNING: partial(_bare, spins=True),
    BUSY: partial(_ours, drive=Handler.run, busy_poll=True),
    ASYNC: partial(_ours, drive=lambda handler: asyncio.run(handler.run_async())),
    START: partial(_ours, drive=_start),
}


def run(results: Results) -> None:
    """The sender has one processor, and the receiver's threads have the others."""
    processors = sorted(os.sched_getaffinity(0))
    tails: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    ours, theirs = multiprocessing.Pipe()

    def sample(name: str, _: object) -> float:
        times, numbers = CONTENDERS[name](ours.send)
        if numbers != list(range(1, PACKETS + 1)):
            raise AssertionError(f"{name} did not get every packet once and in order")
        delays = (np.array(times) - ours.recv())[WARMING_PACKETS:] / 1e9
        tails[name].append(float(np.percentile(delays, 99)))
        return float(statistics.median(delays))

    with ExitStack() as stack:
        sender = multiprocessing.get_context("fork").Process(
            target=_send, args=(theirs, processors[0])
        )
        sender.start()
        stack.callback(sender.kill)
        stack.callback(os.sched_setaffinity, 0, processors)
        os.sched_setaffinity(0, processors[1:] or processors)
        contenders = {name: partial(sample, name) for name in CONTENDERS}
        medians = results.race("wire to callback, p50", contenders, range(results.rounds + 1))
    highest = {
        name: results.keep(f"wire to callback, p99: {name}", each[1:])
        for name, each in tails.items()
    }
    for share, samples, cost in ("p50", medians, 1.15), ("p99", highest, 1.5):
        measure = f"wire to callback, {share}"
        results.compare(measure, RUN, samples, RUN, [BARE], cost=cost)
        for name, peer in (BUSY, SPINNING), (ASYNC, BARE), (START, BARE):
            results.compare(measure, name, samples, name, [peer])
