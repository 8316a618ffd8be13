"""A subscriber that checks all that it is shown, and the lossless figures that it should end on."""

from tickweave import Subscriber, VwapFigure
from tickweave._simulation.processes import wait_for

from .book_models import MODELS


def lossless(exchanges):
    """Return each symbol's figure. A flow is so short that the rolling figure is the same."""
    figures = {}
    for exchange in exchanges:
        model = MODELS[exchange.protocol]()
        for _, unit in exchange.flow().sessions[0].units:
            model.apply(unit)
        for name, price, size in model.trades:
            symbol = f"{exchange.prefix}{name}"
            last = figures.get(symbol, VwapFigure(0, 0, True))
            figures[symbol] = VwapFigure(last.notional + price * size, last.volume + size, True)
    return figures


class Audience(Subscriber):
    def __init__(self, urls, expected):
        super().__init__(urls, "*")
        self.expected, self.latest, self.count, self.ever_incomplete = expected, {}, 0, False

    def read(self):
        """No step back, and no repeat."""
        for update in self.poll(0.01):
            if last := self.latest.get(update.symbol):
                assert (update.session, update.seq) >= (last.session, last.seq), (last, update)
                assert (update.since_open, update.rolling, update.stale) != (
                    last.since_open,
                    last.rolling,
                    last.stale,
                )
            self.latest[update.symbol] = update
            self.count += 1
            self.ever_incomplete |= not update.since_open.complete
        return self.latest

    def share_seen(self):
        whole = sum(figure.volume for figure in self.expected.values())
        return sum(each.since_open.volume for each in self.read().values()) / whole

    def watch_until(self, share):
        wait_for(f"{share:.0%} of the volume", lambda: self.share_seen() >= share)

    def is_exact(self):
        def matches(symbol, figure):
            update = self.latest.get(symbol)
            found = update and (update.since_open, update.rolling[300], update.stale)
            return found == (figure, figure, False)

        self.read()
        return all(matches(*each) for each in self.expected.items())

    def watch_to_the_end(self):
        wait_for("the figures of a lossless run", self.is_exact)
        assert self.latest.keys() == self.expected.keys()
