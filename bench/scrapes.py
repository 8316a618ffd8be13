"""A processor's rate and delay, with and without scrapes that follow each other with no pause.

Its feed has one core. The scraper has the other, which it shares with the loader. So the rate is of
packets that wait in the sockets already, and what is compared is not the loader's share of a core.
"""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tickweave._handler.core import Entry
from tickweave._monitor.metrics import render
from tickweave._service.partition_run import PartitionPlan, PartitionRun
from tickweave._service.partitions import read_partitions
from tickweave._simulation.processes import free_ports, on_loopback, wait_for
from tickweave._vwap.config import VwapConfig

from .harness import Results
from .plant import TRADES_IN_A_PACKET, Loader, make_packets, pinned

MOST_TRADES = 400_000  # which the sockets can hold
STEADY_RATE = 500_000
ALONE, SCRAPED = "not scraped", "scraped"

Pastime = Callable[[PartitionRun], object]


def _scrape(processor: PartitionRun) -> bytes:
    return b"".join(
        render("processor", {"partitions": {"p": processor.status()}, "peer_trouble": None})
    )


def _rest(_: PartitionRun) -> None:
    time.sleep(0.05)


@contextmanager
def _plant() -> Iterator[tuple[Loader, PartitionRun]]:
    with Loader(on_loopback(*free_ports(2))) as loader:
        [partition], settings = read_partitions(loader.file), loader.file.handler_settings()
        settings.cpu = max(os.sched_getaffinity(0))
        processor = PartitionRun(PartitionPlan(partition, VwapConfig(), settings, 10**9))
        loader.callback(processor.close)
        yield loader, processor


def _start(processor: PartitionRun) -> None:
    processor.start()
    time.sleep(0.001)  # its thread needs the interpreter only to begin


def _drain(packets: list[bytes], pastime: Pastime) -> float:
    """Every packet has one stamp, so the longest delay tells when the last was applied."""
    trades = len(packets) * TRADES_IN_A_PACKET
    with _plant() as (loader, processor):
        stamp_ns = time.time_ns()
        for packet in packets:
            loader.run.feeds.core.reactor.apply(Entry.DATAGRAM, 0, 0, 0, packet, stamp_ns)
        wait_for(
            "the loader",
            lambda: loader.turn(1) or loader.run.loading.source_counters(0)["trades"] == trades,
        )
        start_ns = time.time_ns()
        _start(processor)
        with pinned(0):
            while (status := processor.status())["trades"] + status["missing"] < trades:
                pastime(processor)
                loader.turn(0)
    return (stamp_ns + status["delay_ns"]["max"] - start_ns) / 1e9 / trades


def _play_steadily(loader: Loader, packets: list[bytes]) -> None:
    time.sleep(0.02)
    start = time.perf_counter()
    for index, packet in enumerate(packets):
        time.sleep(max(start + index * TRADES_IN_A_PACKET / STEADY_RATE - time.perf_counter(), 0))
        loader.play([packet])


def _delays(packets: list[bytes], pastime: Pastime) -> tuple[dict[str, int], float]:
    """And how often the pastime came round in a second. The loader is a process of its own."""
    with _plant() as (loader, processor):
        forking = multiprocessing.get_context("fork")
        player = forking.Process(target=_play_steadily, args=(loader, packets))
        with pinned(0):
            player.start()
        _start(processor)
        start, count = time.perf_counter(), 0
        with pinned(0):
            while player.is_alive():
                pastime(processor)
                count += 1
        return processor.status()["delay_ns"], count / (time.perf_counter() - start)


def run(results: Results, trades: int) -> None:
    packets = make_packets(min(trades, MOST_TRADES), TRADES_IN_A_PACKET)
    pastimes = {ALONE: _rest, SCRAPED: _scrape}
    contenders = {name: lambda _, p=p: _drain(packets, p) for name, p in pastimes.items()}
    samples = results.race("scrapes", contenders, range(results.rounds + 1))
    results.compare("a processor, scraped", "rate", samples, SCRAPED, [ALONE])
    rounds = [
        {name: _delays(packets, pastimes[name]) for name in sorted(pastimes, reverse=turn % 2 > 0)}
        for turn in range(results.rounds)
    ]
    for name in pastimes:
        delays, paces = zip(*(each[name] for each in rounds), strict=True)
        figure = ", ".join(
            f"{rank} {statistics.median(each[rank] for each in delays) / 1000:,.0f} us"
            for rank in ("p50", "p99", "p999")
        )
        detail = f"{statistics.median(paces):,.0f} scrapes a second" * (name == SCRAPED)
        case = f"delay at {STEADY_RATE // 1000}k a second"
        results.report(f"a processor, {name}", case, figure, detail, "", met=True)
