"""One region garbles a digit in each of several trades in a row, while the other is whole."""

import random
from contextlib import suppress

import pytest
from msgspec.structs import replace

from support.merging import MILLISECOND, Live
from tickweave import LastTrade


def garble(trade, choices):
    """Flip a bit in one digit. Return None if no parser could read the result."""
    field = choices.choice(["trade_id", "trade_id", "ts_event", "price", "size"])
    value = getattr(trade, field)
    text = bytearray(str(value).encode())
    text[choices.randrange(len(text))] ^= 1 << choices.choice([0, 0, 1, 1, 2, 3])
    with suppress(ValueError):
        float(text)
        return replace(trade, **{field: type(value)(text.decode())})
    return None


def play(seed, first_damaged):
    choices, live, truth = random.Random(seed), Live(), []
    first = choices.choice([1, 7, 1000, 123_456])
    damaged = range(first_damaged, first_damaged + choices.randint(1, 10))
    apart_ns, has_heartbeats = choices.choice([1, 10, 50]) * MILLISECOND, choices.random() < 0.5
    for step in range(40):
        true = live.make(first + step, apart_ns)
        price, size = choices.randint(9_000, 11_000) / 100, choices.randint(1, 5_000)
        true = replace(true, ts_event=true.ts_event - 876_543, price=str(price), size=str(size))
        truth.append(true)
        copies = [("a", garble(true, choices) if step in damaged else true), ("b", true)]
        for region, copy in copies if choices.random() < 0.75 else reversed(copies):
            with suppress(ValueError):
                live.take(region, *filter(None, [copy]))
        if has_heartbeats and step % 8 == 7:
            live.take("ab", LastTrade("X", true.trade_id, live.now_ns))
    return live.wait(20), truth


def contents(trade):
    return trade.trade_id, trade.ts_event, float(trade.price), float(trade.size)


@pytest.mark.parametrize("first_damaged", [0, 1, 3, 20])
@pytest.mark.slow
def test_each_trade_comes_once_and_in_turn_and_a_false_one_is_in_a_conflict(first_damaged):
    for seed in range(400):
        live, truth = play(seed, first_damaged)
        shown = [each for each in live.items if each not in live.gaps]
        assert [each.trade_id for each in shown] == [each.trade_id for each in truth], seed
        assert {gap.reason for gap in live.gaps} <= {"conflict"}, seed
        for trade, true in zip(shown, truth, strict=True):
            is_flagged = any(gap.first <= trade.trade_id <= gap.last for gap in live.gaps)
            assert is_flagged or contents(trade) == contents(true), seed
