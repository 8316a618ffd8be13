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


def wait_for_the_last_trades(regions, stream, pace):
    """Play on until each symbol's stream has passed the faults, without the help of a stop."""
    ends = {symbol: len(history) - 1 for symbol, history in regions.history.items()}

    def stuck():
        shown = set(stream.shown)
        for symbol, end in ends.items():
            trades = regions.history[symbol][end:]
            if regions.is_trading(symbol):
                if shown.isdisjoint(as_shown(regions.venue, trade) for trade in trades):
                    return f"{symbol} trades in both regions, and its trades are no longer shown"
            elif as_shown(regions.venue, trades[0]) not in shown and not any(
                doubt.symbol == symbol and doubt.covers(trades[0]) for doubt in stream.doubts
            ):
                return f"heartbeats name {symbol} {trades[0].number}, and no gap covers it"
        return None

    pace.until(lambda: not stuck(), 5, stuck, regions.step)


def wait_until_regions_are_active(regions, pace):
    pace.until(
        lambda: all(regions.region_statuses()[region] == "ACTIVE" for region in REGIONS),
        5,
        lambda: f"trades flow in both regions, and they are {regions.region_statuses()}",
        regions.step,
    )


def statuses(status):
    return {name: region["status"] for name, region in status["regions"].items()}


def play(venue, schedule, pace):
    stream = Stream()
    with WebSocketServer() as server:
        regions = Regions(server, venue, schedule, pace)
        with tickweave.TradeStream(
            stream.take,
            [regions.source()],
            hole_wait_seconds=pace.hole_wait_seconds,
            silence_threshold_seconds=pace.silence_seconds,
            max_signatures=100_000,
        ) as product:
            regions.region_statuses = lambda: statuses(product.status())
            regions.play()
            wait_until_regions_are_active(regions, pace)
            wait_for_the_last_trades(regions, stream, pace)
            status = product.status()

    trade_rules.check_right_or_flagged(regions, stream.shown, stream.doubts)
    trade_rules.check_one_good_copy(regions, stream.shown, stream.doubts, stream.late)
    trade_rules.check_no_needless_doubt(regions, stream.doubts)
    unreadable = sum(connection["unreadable"] for connection in status["connections"].values())
    if regions.sent_unreadable and not unreadable:
        raise Violation(6, "a frame was not JSON, and the status counts none as unreadable")
