"""`read_books` beside itch-book's depth table, and its memory with ten times the input."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tickweave import read_books

from . import days, itch_day
from .harness import Results, short
from .to_arrow import PEER_SETTINGS

ROUNDS, DEPTH = 3, 10

_PEAK_MEMORY = """
import sys, tickweave
for _ in tickweave.read_books(sys.argv[1]):
    pass
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def _peer(path: Path, rows: int, chunk_bytes: int) -> Iterator[dict[str, Any]]:
    """Its NumPy arrays are left as they are. Its prices are floats, as ours are."""
    from itch_book import Feed

    feed = Feed(str(path), chunk_bytes=chunk_bytes)
    return (batch.depth for batch in feed.batches(("depth",), rows=rows, depth=DEPTH))


def _time(read: Callable[[], Iterator[Any]], messages: int) -> float:
    start = time.perf_counter()
    for _ in read():
        pass
    return (time.perf_counter() - start) / messages


def _compare_rows(path: Path) -> None:
    """itch-book has NaN or 0 where we have null."""
    ours, start = read_books(path, depth=DEPTH).read_all(), 0
    for batch in _peer(path, *PEER_SETTINGS["itch-book"]):
        own = ours[start : start + len(batch["seq"])]
        start += len(batch["seq"])
        for name in batch.keys() - {"locate"}:
            column = own[name].cast("int64") if name == "ts_event" else own[name]
            theirs = np.nan_to_num(batch[name]).astype(column.type.to_pandas_dtype())
            if not np.array_equal(column.fill_null(0).to_numpy(), theirs):
                raise AssertionError(f"itch-book gave other values in {name}")
    if start != len(ours):
        raise AssertionError(f"itch-book gave {start:,} rows, and we gave {len(ours):,}")


def _race_itch_book(results: Results, path: Path, messages: int) -> None:
    _compare_rows(path)
    contenders = {"read_books": partial(_time, partial(read_books, path, depth=DEPTH))}
    for name, settings in PEER_SETTINGS.items():
        contenders[name] = partial(_time, partial(_peer, path, *settings))
    case = f"itch day, {short(messages)}, {DEPTH} levels"
    samples = results.race(f"depth table, {case}", contenders, [messages] * (ROUNDS + 1))
    results.compare("depth table", case, samples, "read_books", PEER_SETTINGS, speedup=1)


def _measure_memory(results: Results, folder: Path, messages: int) -> None:
    """Both days have as many symbols and resting orders, since the books need those."""
    path, peaks = folder / f"{days.DATE}.itch", []
    for times in 1, 10:
        days.write_itch(path, times * max(messages // days.BLOCK, 1), 10_000, 200)
        output = subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY, path])
        peaks.append(int(output) / 1024)
    ratio, detail = peaks[1] / peaks[0], "{:.0f} MB, {:.0f} MB".format(*peaks)
    figure = f"{ratio:.2f}x the memory"
    results.report("depth table", "ten times the input", figure, detail, "1.1x", met=ratio <= 1.1)


def run(results: Results, messages: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        if itch_day.SAMPLE.exists():
            each = sum(1 for _ in itch_day.messages_of(itch_day.SAMPLE.read_bytes()))
            symbols = min(max(messages // each, 1), 200)
            _race_itch_book(results, itch_day.day_file(Path(name), symbols), symbols * each)
        else:
            print(f"read_books is not raced: it needs {itch_day.SAMPLE}")
        _measure_memory(results, Path(name), messages // 2)
