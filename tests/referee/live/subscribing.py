"""Holds what a `Subscriber` is given to the rules of trust."""

import tickweave

from ..market import SECOND, sums, window_start
from ..scenario import require
from .world import as_text


class Audience:
    """`trades_of(symbol)` gives a symbol's true trades and cancels so far, in order.

    A figure may lag the market, so it is right if it is that of any beginning of those trades.
    """

    def __init__(self, world, processors, trades_of, session_start=None):
        urls = [f"ws://{as_text(processor.server)}" for processor in processors]
        self._subscriber = world.enter_context(tickweave.Subscriber(urls, "*"))
        self._world, self._trades_of, self._session_start = world, trades_of, session_start
        self._window = world.pace.window_seconds
        self.updates, self.latest = [], {}

    def step(self):
        for update in self._subscriber.poll():
            self.updates.append((update, self._world.now()))
            self.latest[update.symbol] = update

    def is_all_stale(self):
        return all(update.stale for update in self.latest.values())

    def has_complete_windows(self):
        return {update.rolling[self._window].complete for update in self.latest.values()} == {True}

    def _figures(self, update):
        """Yield the name, the value and the starting time of each figure."""
        has_turned = self._session_start and update.ts_event >= self._session_start
        yield "since the open", update.since_open, self._session_start if has_turned else 0
        start = window_start(update.ts_event, self._window)
        yield "of the window", update.rolling[self._window], start

    def _error(self, update, as_of=0, received=2**63):
        """Describe a complete figure that is wrong, or that lacks a trade from before `as_of`."""
        trades = [trade for trade in self._trades_of(update.symbol) if trade.time <= received]
        least = sum(trade.time <= as_of for trade in trades)
        for name, figure, start in self._figures(update):
            counts = range(len(trades), least - 1, -1)
            truths = (sums(trades[:count], update.symbol, start) for count in counts)
            if figure.complete and (figure.notional, figure.volume) not in truths:
                return (
                    f"{update.symbol}'s figure {name} is called complete, with notional and volume "
                    f"{figure.notional, figure.volume} at time {update.ts_event}, where the truth "
                    f"by now is {sums(trades, update.symbol, start)}"
                )
        return None

    def wait_until_current(self, symbols, step, *, whole=()):
        """Wait until each symbol's figures are fresh, and hold all that has been traded by now.

        The window must be complete, and so must the figure since the open of the `whole` symbols.
        """
        as_of = self._world.now()

        def trouble():
            for symbol in symbols:
                if not any(trade.time <= as_of for trade in self._trades_of(symbol)):
                    continue
                update = self.latest.get(symbol)
                if update is None or update.stale:
                    return 5, f"good data flows, and {symbol} is {'stale' if update else 'absent'}"
                if error := self._error(update, as_of):
                    return 1, f"{error}; and it is not called stale"
                if not update.rolling[self._window].complete:
                    return 5, f"good data flows, and {symbol}'s window stays incomplete"
                if symbol in whole and not update.since_open.complete:
                    return 2, f"nothing of {symbol} need have been lost, and it is incomplete"
            # Windows that are all empty would look right even if no trade got through.
            recent = (update for update in self.latest.values() if update.ts_event >= as_of)
            if not any(update.rolling[self._window].volume for update in recent):
                return 5, "good data flows, and no trade reaches any window"
            return None

        self._world.pace.until_untroubled(trouble, step)

    def check_updates(self, *, only_latest=()):
        """A conflict can be flagged only after the twin has come, so some are judged at the end."""
        for update, received in self.updates:
            if update.symbol in only_latest and update is not self.latest[update.symbol]:
                continue
            error = self._error(update, received=received)
            require(not error, 1, error)
            is_ahead = update.ts_event > received + 2 * SECOND
            is_trusted = update.rolling[self._window].complete and not update.stale
            require(
                not (is_ahead and is_trusted),
                1,
                f"{update.symbol}'s window is called fresh and complete, and ends "
                f"{(update.ts_event - received) // SECOND} seconds in the future",
            )

    def check_never_in_doubt(self, symbols):
        """Rule 5: once it is complete, an undisturbed symbol's window stays so."""
        for symbol in symbols:
            own = (update for update, _ in self.updates if update.symbol == symbol)
            flags = [update.rolling[self._window].complete for update in own]
            require(flags == sorted(flags), 5, f"nothing befell {symbol}, and it became incomplete")
