"""An arbiter's delay from a frame's sending to its callback, with and without scrapes.

The arbiter is a real process, with a core of its own. The venue and the scraper share the other.
"""

import array
import os
import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from tickweave._simulation.processes import Processes, free_ports, on_loopback

from .harness import Results
from .plant import pinned
from .venue import SYMBOLS, binance_trade, on_the_wire, playing

RATE, SECONDS, SETTLING_SECONDS = 5000, 3, 0.5
SCRAPES_A_SECOND = {"not scraped": 0, "scraped each second": 1, "scraped 50 times a second": 50}

CALLBACK = """
import array, atexit, time
delays = array.array("q")
atexit.register(lambda: open(__file__ + ".delays", "wb").write(delays))
def note(item):
    if hasattr(item, "price"):
        delays.append(time.time_ns() - item.ts_event)
"""


def _play(client: socket.socket) -> None:
    """Each trade's time is that of its sending, in microseconds."""
    start = time.perf_counter()
    for number in range(RATE * SECONDS):
        trade = binance_trade(number)
        time.sleep(max(start + number / RATE - time.perf_counter(), 0))
        client.sendall(on_the_wire(trade | {"T": time.time_ns() // 1000}))


def _scrape(server: HTTPConnection) -> None:
    server.request("GET", "/metrics")
    assert b"tickweave_stream_trades_total" in server.getresponse().read()


def _repeat(work: Callable[[], None], times_a_second: int) -> None:
    until = time.monotonic() + SECONDS
    while time.monotonic() < until:
        began = time.monotonic()
        if times_a_second:
            work()
        time.sleep(max(began + 1 / (times_a_second or 1) - time.monotonic(), 0))


def _delays(url: str, core: int, scrapes_a_second: int) -> list[int]:
    [address] = on_loopback(*free_ports(1))
    tables = {
        "arbiter": {"callback": "timing:note", "hole_wait_seconds": 0.05},
        "source": [{"venue": "binance", "symbols": SYMBOLS, "regions": {"a": url}}],
        "server": {"listen": address},
    }
    with tempfile.TemporaryDirectory() as name, Processes(folder := Path(name)) as processes:
        (folder / "timing.py").write_text(CALLBACK)
        processes.run("arbiter", "arbiter", tables, ["taskset", "-c", str(core)])
        processes.wait_to_say("arbiter", "is running")
        with closing(HTTPConnection(address)) as server:
            _repeat(partial(_scrape, server), scrapes_a_second)
        processes.named["arbiter"].terminate()
        processes.named["arbiter"].wait()
        delays = array.array("q", (folder / "timing.py.delays").read_bytes())
    return sorted(delays[round(RATE * SETTLING_SECONDS) :])


def run(results: Results) -> None:
    names, core = list(SCRAPES_A_SECOND), max(os.sched_getaffinity(0))
    rounds = {name: list[list[int]]() for name in names}
    with pinned(0), playing(_play) as url:
        for turn in range(results.rounds):
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                rounds[name].append(_delays(url, core, SCRAPES_A_SECOND[name]))
    for name, each in rounds.items():
        figure = ", ".join(
            f"{rank} {statistics.median(d[int(len(d) * share)] for d in each) / 1000:,.0f} us"
            for rank, share in (("p50", 0.5), ("p99", 0.99), ("p999", 0.999))
        )
        results.report(
            f"an arbiter, {name}", f"delay at {RATE:,} a second", figure, "", "", met=True
        )
