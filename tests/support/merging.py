"""A merger of three regions, with no sockets and on made-up clocks."""

import copy

from tickweave import Trade, TradeGap
from tickweave._merge.inlet import RegionInlet
from tickweave._merge.merger import Merger
from tickweave._merge.settings import StreamSettings

from .venues import START_NS, story

MILLISECOND, SECOND, HOUR = 10**6, 10**9, 3600 * 10**9


def trade(trade_id, at=None, symbol="X", **others):
    ts_event = START_NS + (int(trade_id) * MILLISECOND if at is None else at)
    return Trade(symbol, trade_id, ts_event, "1.5", "2", **others)


class Merged:
    def __init__(self, then=id, **settings):
        self.items, self.now_ns = [], START_NS + 48 * HOUR
        self.steady_ns = 1
        self.merger = Merger(
            StreamSettings(**settings),
            list("abc"),
            lambda item: self.items.append(item) or then(item),
            lambda: self.now_ns,
            lambda: self.steady_ns,
        )
        self.inlets = {name: RegionInlet(self.merger, "venue", name) for name in "abc"}

    def take(self, regions, *items, **options):
        """A number stands for its trade."""
        for region in regions:
            for item in items:
                self.now_ns += 1000
                made = trade(item, **options) if isinstance(item, int | str) else copy.copy(item)
                self.inlets[region].take([made], self.now_ns)
        return self

    def connect(self, regions):
        for region in regions:
            self.inlets[region].take([], self.now_ns)
        return self

    def lose(self, regions):
        for region in regions:
            self.inlets[region].lose(self.now_ns)
        return self

    def wait(self, ticks=5):
        for _ in range(ticks):
            self.merger.tick()
        return self

    def pass_time(self, time_ns):
        self.merger.review()
        self.now_ns += time_ns
        self.steady_ns += time_ns
        self.merger.review()
        return self

    def story(self):
        return story(self.wait().items)


class Live(Merged):
    """Its trades happen as they are received, and it ticks as time passes."""

    def __init__(self, regions="ab", kind=int, **settings):
        super().__init__(**settings)
        self.now_ns, self.kind, self._ticked_ns = START_NS, kind, START_NS
        self.connect(regions)

    def make(self, number, apart_ns=10 * MILLISECOND):
        self.pass_time(apart_ns)
        ticks = (self.now_ns - self._ticked_ns) // (SECOND // 16)
        self._ticked_ns += ticks * (SECOND // 16)
        self.wait(min(ticks, 12))
        ts_event = self.now_ns // MILLISECOND * MILLISECOND
        return Trade("X", self.kind(number), ts_event, f"{100 + number % 7}.5", f"{number}", "buy")

    def play(self, regions, numbers, apart_ns=10 * MILLISECOND):
        for number in numbers:
            self.last = self.make(number, apart_ns)
            self.take(regions, self.last)
        return self

    @property
    def gaps(self):
        return [each for each in self.items if isinstance(each, TradeGap)]
