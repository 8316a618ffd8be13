"""Arbiter.ingest_batch beside the dataframe libraries' first-occurrence filters."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from tickweave import Arbiter

from . import workload
from .harness import Results, short

KEY = ["symbol", "sequence_id", "price", "volume"]


def _peers(table: Any) -> dict[str, Callable[[], int]]:
    """Each starts from its own kind of frame, and may use every core."""
    polars, pandas = pl.DataFrame(table.select(KEY)), table.select(KEY).to_pandas()
    indexed = table.select(KEY).append_column("row", pa.array(np.arange(len(table))))
    return {
        "polars mask": lambda: polars.select(pl.struct(KEY).is_first_distinct().sum()).item(),
        "polars unique": lambda: len(polars.unique(keep="first", maintain_order=True)),
        "pyarrow": lambda: len(indexed.group_by(KEY).aggregate([("row", "min")])),
        "pandas": lambda: len(pandas) - pandas.duplicated().sum(),
    }


def _race(results: Results, size: int, numbering: str, *, coded: bool) -> None:
    table = workload.arrow_table(size, numbering, coded=coded)
    arbiter = Arbiter(workload.ttl_ns(size) / 1e9, size)
    columns = {name: table[name].chunk(0) for name in table.column_names}
    channel = workload.CHANNEL if numbering == workload.CHANNEL_WIDE else None

    def ingest_batch() -> int:
        arbiter.reset()
        return len(table) - np.count_nonzero(arbiter.ingest_batch(**columns, channel=channel))

    def timed(count_first: Callable[[], int]) -> Callable[[int], float]:
        def sample(repeats: int) -> float:
            start = time.perf_counter()
            counts = {count_first() for _ in range(repeats)}
            elapsed = time.perf_counter() - start
            if counts != {size}:
                raise AssertionError(f"a contender kept {counts} rows, not {size}")
            return elapsed / repeats / len(table)

        return sample

    peers = _peers(table)
    contenders = {
        name: timed(each) for name, each in {"ingest_batch": ingest_batch, **peers}.items()
    }
    case = f"{short(size)} {numbering}, {'coded' if coded else 'text'} names"
    rounds = results.rounds if size < 10**6 else 3
    samples = results.race(case, contenders, [max(100_000 // size, 1)] * (rounds + 1))
    target = 5 if size == 200_000 and not coded else 4
    speedup = None if numbering == workload.SHUFFLED else target
    polars = [name for name in peers if name.startswith("polars")]
    results.compare("ingest_batch", case, samples, "ingest_batch", polars, speedup=speedup)
    results.compare("ingest_batch", f"{case}, any peer", samples, "ingest_batch", peers)


def run(results: Results, size: int, numbering: str) -> None:
    for coded in (False, True):
        _race(results, size, numbering, coded=coded)
