"""What an entry costs in resident memory, and whether ticks allocate."""

import tracemalloc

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
