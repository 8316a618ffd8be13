"""What an entry costs in resident memory, and whether ticks allocate or leak."""

import math
import sys
import tracemalloc
from decimal import Decimal

import psutil

from tickweave import Arbiter

from . import workload
from .harness import Results, short


def run(results: Results, size: int) -> None:
    process = psutil.Process()
    before = process.memory_info().rss
    arbiter = Arbiter(max_signatures=size, monitor=False)

    def feed(numbers: range) -> int:
        for number in numbers:
            symbol, region = workload.SYMBOLS[number // 2 % 1000], workload.REGIONS[number % 2]
            arbiter.accept(region, symbol, number // 2000, 1.5, 2, number)
        return int(process.memory_info().rss)

    full = feed(range(2 * size))
    each = (full - before) / size
    results.report("memory", short(size), f"{each:.1f} bytes an entry", "", "80", met=each <= 80)

    grown = feed(range(2 * size, 2 * size + 1_000_000)) - full
    tracemalloc.start()
    for _ in range(100_000):
        arbiter.accept("tokyo", "S000-USD", 1, 1.5, 2, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    figure = f"{grown} bytes more after 1M copies"
    detail = f"Python heap peak {peak} bytes in 100k calls"
    results.report("allocation", short(size), figure, detail, "none", met=grown + peak < 65_536)


def run_leaks(results: Results, ticks: int) -> None:
    """One call in a hundred is refused, and one in fifty takes the general route."""
    arbiter, process, price = Arbiter(monitor=False), psutil.Process(), Decimal("1.5")
    accept, ingest, symbols = arbiter.accept, arbiter.ingest, workload.SYMBOLS[:49]
    watched, refusals = [arbiter, price, *symbols, *workload.REGIONS], 0
    first, second = workload.REGIONS

    def feed(numbers: range) -> tuple[int, list[int]]:
        nonlocal refusals
        for number in numbers:
            for symbol in symbols:
                accept(first, symbol, number, 1.5, 2, number)
                ingest(second, symbol, number, 1.5, 2, number)
            call = ingest if number % 2 else accept
            call(first, "wide", str(number), price, "2", number)
            try:
                call(first, "wide", number, price, math.nan, number)
            except ValueError:
                refusals += 1
        return process.memory_info().rss, list(map(sys.getrefcount, watched))

    rounds = ticks // 100
    (memory, counts), (later_memory, later_counts) = (
        feed(range(30_000)),
        feed(range(30_000, 30_000 + rounds)),
    )
    grown, leaked = later_memory - memory, sum(later_counts) - sum(counts)
    figure = f"{grown} bytes more, {leaked} references more"
    met = grown < 2**20 and leaked == 0 and refusals == 30_000 + rounds
    results.report("leaks", f"{short(ticks)} ticks", figure, f"{rounds:,} refused", "none", met=met)
