"""`read_batches` beside itch-book and beside the release, and how its cost grows with the input."""

import hashlib
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickweave import read_batches

from . import days, itch_day, replays
from .builds import Builds
from .harness import Results, short

ROUNDS, GROWTH_ROUNDS = 7, 2
MESSAGES_A_PLAYING, MOST_PLAYINGS = 50_000, 40  # more would run into the channel's daily break

# The rows of a batch and the bytes of a read. Small ones stay in the cache, and are the faster.
PEER_SETTINGS = {
    "itch-book, its defaults": (1_000_000, 8 << 20),
    "itch-book": (131_072, 1 << 20),
    "itch-book, small batches": (32_768, 1 << 19),
}
PEER_TABLES = {"book": "messages", "trades": "trades"}
PEER_PRICE_UNIT = 10**5

Batches = Iterator[tuple[str, Any]]
Case = tuple[list[Path], int]  # the files, and how many messages they hold


def _ours(paths: list[Path]) -> Batches:
    with warnings.catch_warnings(action="ignore"):
        for batch in read_batches(paths):
            yield batch.table, batch.rows


def _peer(path: Path, rows: int, chunk_bytes: int) -> Batches:
    """Its arrays become Arrow's with no copy, so letters and truth values stay as bytes."""
    from itch_book import Feed

    feed = Feed(str(path), price_type="fixed", chunk_bytes=chunk_bytes)
    for batch in feed.batches(tuple(PEER_TABLES.values()), rows=rows):
        for table, its_name in PEER_TABLES.items():
            columns = {
                name: values.view(np.uint8) if values.itemsize == 1 else values
                for name, values in getattr(batch, its_name).items()
            }
            yield table, pa.record_batch(columns)


def _time(batches: Batches, messages: int) -> float:
    start = time.perf_counter()
    for _ in batches:
        pass
    return (time.perf_counter() - start) / messages


def _time_ours(paths: list[Path], messages: int) -> float:
    return _time(_ours(paths), messages)


def _columns(batches: Batches, price_unit: int) -> dict[tuple[str, str], Any]:
    """Only itch-book leaves out the rows of orders that are not known, which have no side."""
    parts = defaultdict(list)
    for table, rows in batches:
        if table in PEER_TABLES:
            known = rows.filter(rows["price"].is_valid())
            for name in "ts_event", "seq", "order_id", "price", "size":
                values = pc.fill_null(known[name], 0).to_numpy().astype(np.int64)
                parts[table, name].append(values * (price_unit if name == "price" else 1))
    return {key: np.concatenate(each) for key, each in parts.items()}


def _race_itch_book(results: Results, path: Path, messages: int) -> None:
    ours = _columns(_ours([path]), 1)
    theirs = _columns(_peer(path, *PEER_SETTINGS["itch-book"]), PEER_PRICE_UNIT)
    if differing := [key for key in theirs if not np.array_equal(ours[key], theirs[key])]:
        raise AssertionError(f"itch-book gave other values in {differing}")
    contenders: dict[str, Callable[[Any], float]] = {"read_batches": partial(_time_ours, [path])}
    for name, settings in PEER_SETTINGS.items():
        contenders[name] = lambda n, settings=settings: _time(_peer(path, *settings), n)  # type: ignore[misc]
    case = f"itch day, {short(messages)}"
    samples = results.race(f"to Arrow, {case}", contenders, [messages] * (ROUNDS + 1))
    results.compare("to Arrow", case, samples, "read_batches", PEER_SETTINGS, speedup=2.4)


def _digest(paths: list[Path]) -> str:
    """Hash the columns of numbers in the book and the trades.

    The release has fewer flags, and holds a channel's first packet for longer.
    """
    digest = hashlib.sha256()
    for table, rows in _ours(paths):
        compared = rows.drop_columns(["flags", "ts_proc"]).columns if table in PEER_TABLES else ()
        for column in compared:
            if pa.types.is_integer(column.type):
                digest.update(pc.fill_null(column, 0).to_numpy())
    return digest.hexdigest()


def _race_release(results: Results, builds: Builds, paths: list[Path], messages: int) -> None:
    if len(set(builds.call_each(_digest, paths).values())) > 1:
        raise AssertionError("the two builds gave different rows")
    case = f"mdp3 channel 310, both lines, {short(messages)}"
    contenders = builds.contenders(_time_ours, paths, messages)
    samples = results.race(f"to Arrow, {case}", contenders, range(ROUNDS + 1))
    results.compare_builds("to Arrow", case, samples, 2.5)


def _race_growth(results: Results, what: str, small: Case, large: Case) -> None:
    contenders = {
        "once": lambda _: _time_ours(*small),
        "ten times": lambda _: _time_ours(*large),
    }
    case = f"ten times the {what}"
    samples = results.race(f"to Arrow, {case}", contenders, range(GROWTH_ROUNDS + 1))
    results.compare("to Arrow", case, samples, "ten times", ["once"], cost=1.5)


def _run_growth(results: Results, folder: Path, messages: int) -> None:
    def day(name: str, blocks: int, resting: int, stocks: int) -> Case:
        path = folder / f"{days.DATE}.{name}"
        return [path], days.write_itch(path, blocks, resting, stocks)

    blocks, resting, stocks = max(messages // days.BLOCK, 1), messages // 20, days.STOCKS // 10
    small = day("small", blocks, resting, stocks)
    _race_growth(results, "input", small, day("large", 10 * blocks, resting, stocks))
    _race_growth(results, "orders", small, day("large", blocks, 10 * resting, stocks))
    _race_growth(results, "symbols", small, day("large", blocks, resting, 10 * stocks))


def run(results: Results, builds: Builds, messages: int, cme_capture: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if itch_day.SAMPLE.exists() and cme_capture.exists():
            each = sum(1 for _ in itch_day.messages_of(itch_day.SAMPLE.read_bytes()))
            symbols = min(max(messages // each, 1), 200)
            _race_itch_book(results, itch_day.day_file(folder, symbols), symbols * each)
            playings = min(max(messages // MESSAGES_A_PLAYING, 1), MOST_PLAYINGS)
            _race_release(results, builds, *replays.write_lines(folder, cme_capture, playings))
        else:
            print(f"read_batches is not raced: it needs {itch_day.SAMPLE} and {cme_capture}")
        _run_growth(results, folder, messages)


def count_batches(count: Callable[..., object]) -> None:
    """For the instruction gate: a message from a file to Arrow, with its share of the start-up."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{days.DATE}.input")
        writers = {"itch": partial(days.write_itch, resting=1000), "mdp3": days.write_mdp3}
        for name, write in writers.items():
            messages = write(path, 2)
            _time_ours([path], messages)
            count(f"read_batches, {name}", messages, _time_ours, [path], messages)
