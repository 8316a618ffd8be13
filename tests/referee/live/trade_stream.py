"""WebSocket venues in two regions, judged at a `TradeStream`'s callback and `status()`."""

from decimal import Decimal

import tickweave

from ..scenario import Violation
from . import trade_rules
from .regions import REGIONS, Regions
from .trade_rules import Doubt, Shown, as_shown
from .websocket_server import WebSocketServer


class Stream:
    """What a callback has been given."""

    def __init__(self):
        self.shown, self.doubts, self.late = [], [], set()

    def take(self, item):
        if hasattr(item, "reason"):
            times = item.ts_event_start, item.ts_event_end
            self.doubts.append(Doubt(item.symbol, item.reason, item.first, item.last, *times))
            return
        values = item.ts_event, Decimal(item.price), Decimal(item.size), item.side
        self.shown.append(Shown(item.symbol, str(item.trade_id), *values))
        if item.is_late:
            self.late.add(self.shown[-1])

    def standing_doubts(self):
        """Leave out each `reconnect` of unknown size that a later gap has sized or closed."""
        result = []
        for doubt in self.doubts:
            if doubt.reason in ("closed", "lost", "restart"):
                ended = doubt.symbol, "reconnect", None
                result = [old for old in result if (old.symbol, old.reason, old.last) != ended]
            if doubt.reason != "closed":
                result.append(doubt)
        return result


def settings(pace):
    return {
        "hole_wait_seconds": pace.hole_wait_seconds,
        "silence_threshold_seconds": pace.silence_seconds,
        "max_signatures": 100_000,
    }


def wait_for_the_last_trades(regions, stream, pace):
    """Play on until each symbol's stream has passed the faults, without the help of a stop."""
    ends = {symbol: len(history) - 1 for symbol, history in regions.history.items()}

    def stuck():
        shown = set(stream.shown)
        for symbol, end in ends.items():
            trades = regions.history[symbol][end:]
            if regions.is_trading(symbol):
                if shown.isdisjoint(as_shown(regions.venue, trade) for trade in trades):
                    return 5, f"{symbol} trades in both regions, and its trades are no longer shown"
            elif as_shown(regions.venue, trades[0]) not in shown and not any(
                doubt.symbol == symbol and doubt.covers(trades[0]) for doubt in stream.doubts
            ):
                return 4, f"heartbeats name {symbol} {trades[0].number}, and no gap covers it"
        return None

    pace.until_untroubled(stuck, regions.step)


def wait_until_regions_are_active(regions, pace):
    pace.until(
        lambda: all(regions.region_statuses()[region] == "ACTIVE" for region in REGIONS),
        5,
        "trades flow in both regions, and one of them is not called ACTIVE",
        regions.step,
    )


def statuses(status):
    return {name: region["status"] for name, region in status["regions"].items()}


def play(venue, schedule, pace):
    stream = Stream()
    with WebSocketServer() as server:
        regions = Regions(server, venue, schedule, pace)
        with tickweave.TradeStream(stream.take, [regions.source()], **settings(pace)) as product:
            regions.region_statuses = lambda: statuses(product.status())
            regions.begin()
            if schedule.seed % 2:  # Otherwise the faults may strike while a symbol's start waits.
                regions.warm_up(lambda: stream.shown, "good data flows, and no trade is shown")
            regions.finish()
            wait_until_regions_are_active(regions, pace)
            wait_for_the_last_trades(regions, stream, pace)
            status = product.status()

    trade_rules.check_all(regions, stream.shown, stream.standing_doubts(), stream.late)
    unreadable = sum(connection["unreadable"] for connection in status["connections"].values())
    if regions.sent_unreadable and not unreadable:
        raise Violation(6, "a frame was not JSON, and the status counts none as unreadable")
