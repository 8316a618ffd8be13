"""Vwap beside a pure-Python ring and polars, and a long window beside a short one."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from tickweave import Vwap

from .harness import Results, timed
from .python_vwap import make_ring

SYMBOLS = [f"SYM{number:04}" for number in range(10_000)]
START_NS = 1_772_461_800 * 10**9
WINDOW_SECONDS = 300
TRADES_A_SECOND = 10_000  # one for each symbol, so most trades open a bucket


class Market:
    """Every symbol is as likely as any other, which is the hardest case for a cache."""

    def __init__(self, trades_a_second: int = TRADES_A_SECOND) -> None:
        self._chance, self._count = np.random.default_rng(1), 0
        self._step_ns = 10**9 // trades_a_second

    def take(self, count: int, *, coded: bool = True) -> Any:
        numbers = np.arange(self._count, self._count + count)
        self._count += count
        codes = self._chance.integers(len(SYMBOLS), size=count, dtype=np.int32)
        symbols = pa.DictionaryArray.from_arrays(codes, SYMBOLS)
        return pa.table(
            {
                "symbol": symbols if coded else symbols.dictionary_decode(),
                "ts_event": START_NS + numbers * self._step_ns,
                "price": self._chance.integers(1_000, 50_000, count) * 10**7,
                "size": self._chance.integers(1, 500, count),
                "trade_id": numbers,
            }
        )


def _as_rows(table: Any) -> list[tuple[Any, ...]]:
    symbols = [SYMBOLS[code] for code in table["symbol"].chunk(0).indices.to_pylist()]
    return list(zip(symbols, *(column.to_pylist() for column in table.columns[1:]), strict=True))


def _call_each(add: Callable[..., None], *, with_ids: bool) -> Callable[[Any], float]:
    def sample(rows: list[tuple[Any, ...]]) -> float:
        start = time.perf_counter()
        if with_ids:
            for symbol, ts_event, price, size, trade_id in rows:
                add(symbol, ts_event, price, size, trade_id)
        else:
            for symbol, ts_event, price, size, _ in rows:
                add(symbol, ts_event, price, size)
        return (time.perf_counter() - start) / len(rows)

    return sample


def _single_calls(results: Results, count: int, rate: int) -> None:
    """The Python ring keeps nothing for cancels, so with ids Vwap does more than it."""
    market, (python_add, python_get) = Market(rate), make_ring(WINDOW_SECONDS)
    plain, keeping = Vwap(WINDOW_SECONDS), Vwap(WINDOW_SECONDS)
    contenders = {
        "add": _call_each(plain.add, with_ids=False),
        "add with ids": _call_each(keeping.add, with_ids=True),
        "Python ring": _call_each(python_add, with_ids=False),
    }
    case = f"10k symbols, {rate:,} trades a second"
    inputs = (_as_rows(market.take(count)) for _ in range(results.rounds + 1))
    samples = results.race(f"Vwap.add, {case}", contenders, inputs)
    for symbol in plain.symbols()[:20]:
        for figures in plain.get(symbol), keeping.get(symbol):
            sums = tuple((f.notional, f.volume) for f in (figures.since_open, figures.rolling))
            if sums != python_get(symbol):
                raise AssertionError(f"the contenders disagree about {symbol}")
    results.compare("Vwap.add", case, samples, "add", ["Python ring"], speedup=5)
    results.compare("Vwap.add", f"{case}, kept", samples, "add with ids", ["Python ring"])


def _polars_running(frame: pl.DataFrame) -> dict[str, Callable[[], Any]]:
    """Each trade's two VWAPs, in floats, since 64-bit integers would overflow on a real day.

    A row's window ends at the row itself. Rolling by time would also take in the later trades of
    its second, so the totals at the window's start are subtracted from the running totals.
    """
    notional, size = pl.col("notional"), pl.col("size")
    second = pl.col("ts_event") // 10**9
    trades = frame.lazy().with_columns(notional=pl.col("price") * 1e-9 * size, second=second)
    totals = trades.with_columns(
        total=notional.cum_sum().over("symbol"), volume=size.cum_sum().over("symbol")
    )
    total, volume = pl.col("total"), pl.col("volume")
    earlier = totals.select(
        "symbol", second=pl.col("second") + WINDOW_SECONDS, old_total=total, old_volume=volume
    )
    joined = totals.join_asof(earlier, on="second", by="symbol", check_sortedness=False).select(
        since_open=total / volume,
        rolling=(total - pl.col("old_total").fill_null(0))
        / (volume - pl.col("old_volume").fill_null(0)),
    )
    start = pl.col("second").search_sorted(pl.col("second") - WINDOW_SECONDS, side="right")

    def in_window(column: pl.Expr) -> pl.Expr:
        return column.cum_sum() - (column.cum_sum() - column).gather(start)

    searched = trades.select(
        since_open=(notional.cum_sum() / size.cum_sum()).over("symbol"),
        rolling=(in_window(notional) / in_window(size)).over("symbol"),
    )

    def rolled(column: pl.Expr) -> pl.Expr:
        return column.rolling_sum_by("second", f"{WINDOW_SECONDS}i")

    by_time = trades.select(
        since_open=(notional.cum_sum() / size.cum_sum()).over("symbol"),
        rolling=(rolled(notional) / rolled(size)).over("symbol"),
    )
    return {
        "polars join_asof": joined.collect,
        "polars search_sorted": searched.collect,
        "polars rolling_sum_by": by_time.collect,
    }


def _polars_last(frame: pl.DataFrame) -> pl.LazyFrame:
    notional, size = pl.col("price") * 1e-9 * pl.col("size"), pl.col("size")
    is_recent = pl.col("ts_event") >= (frame["ts_event"][-1] // 10**9 - WINDOW_SECONDS + 1) * 10**9
    sums = frame.lazy().select(
        "symbol", a=notional, b=size, c=notional * is_recent, d=size * is_recent
    )
    return (
        sums.group_by("symbol")
        .sum()
        .select("symbol", pl.col("a") / pl.col("b"), pl.col("c") / pl.col("d"))
    )


def _batches(results: Results, count: int, *, coded: bool) -> None:
    """The batch spans two windows. Each contender starts from nothing; polars has every core."""
    table = Market(max(count // (2 * WINDOW_SECONDS), 1)).take(count, coded=coded).drop("trade_id")
    frame, columns = pl.DataFrame(table), [column.chunk(0) for column in table.columns]

    def running() -> Any:
        return Vwap(WINDOW_SECONDS).add_batch(*columns, running=True)

    def last() -> Any:
        vwap = Vwap(WINDOW_SECONDS)
        vwap.add_batch(*columns)
        return vwap

    peers, prices, vwap = _polars_running(frame), running(), last()
    ends_second = frame.select(pl.struct("symbol", pl.col("ts_event") // 10**9).is_last_distinct())
    for name, peer in peers.items():
        same = ends_second.to_series().to_numpy() if "rolling_sum_by" in name else slice(None)
        np.testing.assert_allclose(peer().to_numpy()[same], prices[same], rtol=1e-6, err_msg=name)
    symbol, since_open, _ = _polars_last(frame).collect().row(0)
    np.testing.assert_allclose(since_open, float(vwap.get(symbol).since_open.price))

    case = f"10k symbols, {'coded' if coded else 'text'} names"
    work = {
        "running": running,
        **peers,
        "last": last,
        "polars group_by": _polars_last(frame).collect,
    }
    contenders = {name: timed(each) for name, each in work.items()}
    samples = results.race(f"add_batch, {case}", contenders, [count] * (min(results.rounds, 5) + 1))
    results.compare(
        "Vwap.add_batch", f"{case}, after each trade", samples, "running", peers, speedup=3
    )
    results.compare(
        "Vwap.add_batch", f"{case}, at the end only", samples, "last", ["polars group_by"]
    )


def _windows(results: Results, count: int) -> None:
    """Both windows are full before the timing starts, so each trade also pays for an expiry."""
    rate = min(TRADES_A_SECOND, max(count // 100, 1))
    market, windows = Market(rate), {"one hour": Vwap(3600), "one minute": Vwap(60)}

    def batches(times: int, length: int) -> Iterator[list[Any]]:
        for _ in range(times):
            yield [column.chunk(0) for column in market.take(length).columns[:4]]

    def sampler(vwap: Vwap) -> Callable[[list[Any]], float]:
        return lambda columns: timed(lambda: vwap.add_batch(*columns))(len(columns[0]))

    for columns in batches(37, 100 * rate):
        for vwap in windows.values():
            vwap.add_batch(*columns)
    case = f"10k symbols, {rate:,} trades a second"
    contenders = {name: sampler(vwap) for name, vwap in windows.items()}
    samples = results.race(f"windows, {case}", contenders, batches(results.rounds + 1, count))
    results.compare("A long window", case, samples, "one hour", ["one minute"], cost=1.5)


def run(results: Results, trades: int) -> None:
    count = max(trades // 10, 10_000)
    for rate in TRADES_A_SECOND, 1_000_000:
        _single_calls(results, count // 2, rate)
    for coded in False, True:
        _batches(results, 3 * count, coded=coded)
    _windows(results, count)
