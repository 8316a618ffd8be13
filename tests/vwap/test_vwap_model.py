"""Vwap against a model that keeps every trade and adds them up for each reading."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickweave import Vwap, VwapFigure

SECOND = 10**9
START = 1_772_461_800 * SECOND
SYMBOLS = ["A", "BB", "a name longer than sixteen bytes"]


@dataclass
class Trade:
    key: tuple
    ts_event: int
    price: int
    size: int
    session: int
    counts: bool
    is_cancelled: bool = False


class Model:
    def __init__(self, kept_trades):
        self.trades, self.doubts, self.kept_trades = [], [], kept_trades
        self.now = self.open = self.session = 0

    def advance(self, ts_event):
        self.now = max(self.now, ts_event)

    def start_session(self, ts_event):
        self.advance(ts_event)
        self.open, self.session = ts_event, self.session + 1

    def mark_gap(self, start_ns, end_ns, symbols):
        self.doubts += [(symbol, end_ns) for symbol in symbols or SYMBOLS]

    def add(self, symbol, ts_event, price, size, trade_id, venue, conditions):
        self.advance(ts_event)
        key, counts = (symbol, venue, trade_id), "non_printable" not in conditions
        self.trades.append(Trade(key, ts_event, price, size, self.session, counts))

    def _matches(self, key):
        kept = [each for each in self.trades if each.key[2] is not None][-self.kept_trades :]
        matches = [each for each in kept if each.key == key and not each.is_cancelled]
        return [each for each in matches if each.session == self.session] or matches

    def cancel(self, symbol, trade_id, venue):
        matches = self._matches((symbol, venue, trade_id))
        for each in matches:
            each.is_cancelled = True
        self.doubts += [] if matches else [(symbol, self.now)]
        return len(matches)

    def correct(self, symbol, trade_id, price, size, venue):
        matches = self._matches((symbol, venue, trade_id))
        if len(matches) != 1:
            self.doubts.append((symbol, self.now))
            return 0
        matches[0].price, matches[0].size = price, size
        return 1

    def figure(self, symbol, window=None):
        start = self.open if window is None else (self.now // SECOND - window + 1) * SECOND
        trades = [
            each
            for each in self.trades
            if each.key[0] == symbol and each.ts_event >= start
            if each.counts and not each.is_cancelled
        ]
        return VwapFigure(
            sum(each.price * each.size for each in trades),
            sum(each.size for each in trades),
            not any(name == symbol and end >= start for name, end in self.doubts),
        )


def choose_call(chance, now, id_count):
    symbol, venue = chance.choice(SYMBOLS), chance.choice([None, None, "X"])
    price = chance.choice([chance.randint(-(10**12), 10**12), -(2**63), 2**63 - 1, 0])
    size, trade_id = chance.choice([chance.randint(0, 999), 2**52]), chance.randrange(id_count)
    step = chance.choice([0, 1, SECOND // 3, SECOND, chance.randrange(12 * SECOND)])
    kind = chance.choices(
        ["add", "late", "cancel", "correct", "advance", "idle", "session", "gap"],
        [50, 15, 8, 8, 5, 2, 2, 1],
    )[0]
    if kind in ("add", "late"):
        ts_event = now + step if kind == "add" else now - step * chance.randint(1, 3)
        conditions = chance.choice([(), (), ["odd_lot"], ["hidden", "non_printable"]])
        arguments = symbol, ts_event, price, size, chance.choice([trade_id, trade_id, None])
        return "add", arguments, {"venue": venue, "conditions": conditions}
    return {
        "cancel": ("cancel", (symbol, trade_id), {"venue": venue}),
        "correct": ("correct", (symbol, trade_id, price, size), {"venue": venue}),
        "advance": ("advance", (now + step - SECOND,), {}),
        "idle": ("advance", (now + step * 1000,), {}),
        "session": ("start_session", (now + step + 1,), {}),
        "gap": ("mark_gap", (now - 2 * step, now - step, chance.choice([None, [symbol]])), {}),
    }[kind]


@settings(max_examples=120)
@given(
    windows=st.lists(st.integers(1, 40), min_size=1, max_size=3, unique=True),
    kept_trades=st.sampled_from([1, 5, 64, 100, 1000]),
    id_count=st.sampled_from([2, 8, 30]),
    seed=st.integers(0, 2**32),
)
def test_every_figure_after_every_call(windows, kept_trades, id_count, seed):
    chance, model = random.Random(seed), Model(kept_trades)
    vwap = Vwap(windows, kept_trades=kept_trades)
    for each in vwap, model:
        each.advance(START)
    for _ in range(200):
        name, arguments, keywords = choose_call(chance, model.now, id_count)
        plain = {key: value for key, value in keywords.items() if value}
        assert getattr(vwap, name)(*arguments, **plain) == getattr(model, name)(
            *arguments, **keywords
        )
        vwap.advance(model.now)  # or late trades could dispute the time
        for symbol in SYMBOLS:
            assert vwap.get(symbol).since_open == model.figure(symbol)
            for window in windows:
                assert vwap.get(symbol, window).rolling == model.figure(symbol, window)


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_equals_its_rows_one_by_one(seed):
    """With wild times and idle spells, and enough symbols to fill many blocks of a second."""
    chance, count, windows = np.random.default_rng(seed), 3000, (3, 20)
    times = START + np.cumsum(
        chance.choice([0, 10**7, SECOND, 4000 * SECOND], count, p=[0.3, 0.68, 0.018, 0.002])
    )
    times += chance.choice([0, -2 * SECOND, -30 * SECOND, 10**17], count, p=[0.9, 0.05, 0.04, 0.01])
    names = [f"{'long' * (number % 7)}{number}" for number in chance.integers(0, 300, count)]
    columns = times, chance.integers(-(10**11), 10**11, count), chance.integers(0, 99, count)
    batched, single = Vwap(windows), Vwap(windows)
    prices = batched.add_batch(names, *columns, np.arange(count), running=True)
    expected = []
    for trade_id, (symbol, *numbers) in enumerate(zip(names, *map(list, columns), strict=True)):
        single.add(symbol, *map(int, numbers), trade_id)
        figures = [single.get(symbol).since_open, *(single.get(symbol, w).rolling for w in windows)]
        expected.append([float(each.price) if each.volume else np.nan for each in figures])
    np.testing.assert_allclose(prices, expected, rtol=1e-14)
    assert batched.get_stats() == single.get_stats()
    assert batched.get_stats().wild_times > 10
    assert [batched.get(name, 20) for name in names] == [single.get(name, 20) for name in names]
    assert all(batched.cancel(name, trade_id) == 1 for trade_id, name in enumerate(names))
    figures = [
        f for n in set(names) for f in (batched.get(n).since_open, batched.get(n, 20).rolling)
    ]
    assert {(each.notional, each.volume) for each in figures} == {(0, 0)}
