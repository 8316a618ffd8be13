"""Seeded schedules of slow, lossy regions across sessions, held to what the venue really sent."""

import copy
import random
from collections import defaultdict

import pytest

from support.venues import START_NS
from tickweave import LastTrade, Trade, TradeGap
from tickweave._merge.inlet import RegionInlet
from tickweave._merge.merger import Merger
from tickweave._merge.settings import StreamSettings

DAY, SECOND = 86_400 * 10**9, 10**9
SESSIONS = [START_NS + day * DAY for day in range(3)]
SYMBOLS, REGIONS = "XY", "abc"


def venue_says(chance):
    """Each message with its session. A heartbeat has the old id until the new session trades."""
    said, last = [], dict.fromkeys(SYMBOLS, 0)
    for session in SESSIONS:
        due, now = dict.fromkeys(SYMBOLS, 1), session
        for _ in range(chance.randint(20, 80)):
            symbol, now = chance.choice(SYMBOLS), now + chance.choice([0, 1, SECOND, 3 * SECOND])
            if chance.random() < 0.15 and last[symbol]:
                said.append((session, LastTrade(symbol, last[symbol], now)))
            else:
                said.append((session, Trade(symbol, due[symbol], now, "1.5", str(len(said) + 2))))
                last[symbol], due[symbol] = due[symbol], due[symbol] + 1
    return said


def schedule(seed):
    """Steps of (region, message), with None for a lost connection and no region for a tick."""
    chance = random.Random(seed)
    said, places = venue_says(chance), dict.fromkeys(REGIONS, 0)
    speeds, loss = [chance.choice([1, 3, 9]) for _ in REGIONS], chance.choice([0, 0.1, 0.5])
    steps = [("a", Trade(symbol, 0, SESSIONS[0], "1", "1", is_history=True)) for symbol in SYMBOLS]
    while min(places.values()) < len(said):
        [region], draw = chance.choices(REGIONS, speeds), chance.random()
        if draw < 0.02:
            steps += [(each, None) for each in chance.choice([region, REGIONS])]
            places[region] = max(places[region] + chance.randint(-30, 10), 0)
        elif draw < 0.15:
            steps.append((None, None))
        elif places[region] < len(said):
            steps += [(region, said[places[region]][1])] * (chance.random() >= loss)
            places[region] += 1
    return said, steps


def play(steps, *, takes_short_way=True):
    items, now = [], SESSIONS[-1] + DAY
    settings = StreamSettings(session_start="14:30", max_signatures=1000)
    merger = Merger(settings, list(REGIONS), items.append, lambda: now)
    inlets = {region: RegionInlet(merger, "venue", region) for region in REGIONS}
    for region, message in steps:
        now += 1000
        if region is None:
            merger.tick()
        elif message is None:
            inlets[region].lose(now)
        elif takes_short_way:
            inlets[region].take([copy.copy(message)], now)
        else:
            inlets[region].hear(now)
            assert inlets[region].take_unusual(copy.copy(message), now) is None
    merger.give_up()
    assert merger.held == 0 and merger.trades == sum(isinstance(each, Trade) for each in items)
    return items, merger.arbiter.get_regional_win_statistics(), merger.replayed, merger.counts


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in range(0, 200, 50)])
def test_every_trade_that_was_brought_comes_once_and_only_real_holes_are_gaps(seeds):
    for seed in seeds:
        said, steps = schedule(seed)
        truth = {(s, m.symbol, m.trade_id): m.size for s, m in said if isinstance(m, Trade)}
        sizes = {m.size for _, m in steps if isinstance(m, Trade) and not m.is_history}
        due, lost, came = defaultdict(lambda: 1), set(), []
        for item in play(steps)[0]:
            space = item.session, item.symbol
            if isinstance(item, TradeGap):
                assert item.reason != "restart" and item.first == due[space], (seed, item)
                if item.reason == "lost" and item.last is not None:
                    assert (*space, item.last) in truth, (seed, item)
                    lost |= {(*space, each) for each in range(item.first, item.last + 1)}
                    due[space] = item.last + 1
                continue
            assert truth[*space, item.trade_id] == item.size, (seed, item)
            came.append(item.size)
            if item.is_late:
                lost.remove((*space, item.trade_id))
            else:
                assert item.trade_id == due[space], (seed, item)
                due[space] += 1
        assert sorted(came) == sorted(sizes), seed


def test_the_short_way_changes_nothing():
    for seed in range(60):
        steps = schedule(seed)[1]
        assert play(steps) == play(steps, takes_short_way=False), seed
