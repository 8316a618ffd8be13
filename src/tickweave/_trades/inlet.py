"""Judges each copy that a region brings.

The Arbiter sees it, for the regions' health, wins and lag. Where ids are numbers they have the last
word, so no trade is repeated however small the cache or old the replay.
"""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from .._core import InletCore
from .merger import Merger
from .messages import LastTrade, Trade
from .numbering import Numbering

FURTHEST_AHEAD_NS = 86_400 * 10**9


def _check(item: Trade | LastTrade, ts_recv: int) -> None:
    trade_id, ts_event = item.trade_id, item.ts_event
    if not (
        0 <= trade_id < 2**63 - 1
        if type(trade_id) is int
        else type(trade_id) is str and type(item) is Trade
    ):
        raise ValueError(f"an id must be text, or an integer from 0 to 2**63 - 2, not {trade_id!r}")
    if type(item) is Trade and not type(item.price) is type(item.size) is str:
        raise ValueError(f"a price and a size must be text, not {item.price!r} and {item.size!r}")
    if ts_event is None and type(item) is LastTrade:
        return
    if type(ts_event) is not int or not 0 < ts_event < ts_recv + FURTHEST_AHEAD_NS:
        raise ValueError(f"ts_event must be nanoseconds, and not a day ahead, not {ts_event!r}")


class RegionInlet(InletCore):
    """What one region hears of one source."""

    merger: Merger
    current: dict[str, Numbering]

    def __init__(self, merger: Merger, source: str, region: str) -> None:
        self._symbols = merger.symbols_of(source)
        self.merger, self.source, self.region = merger, source, region
        self.current, self.accept, self.trade_type = (
            self._symbols.current,
            merger.arbiter.accept,
            Trade,
        )
        merger.inlets.append(self)

    def hear(self, ts_recv: int, has_nothing: bool) -> None:
        """Whatever was known before a region connects is a replay if that region brings it."""
        if has_nothing:
            self.merger.arbiter.heartbeat(self.region, ts_recv)
        if not self.is_connected:
            self.is_connected = True
            self._symbols.regions[self.region] = ts_recv
            for each in self._symbols.every_numbering():
                each.seen_by[self.region] = (
                    each.highest if each.newest_ids is None else each.newest_ns
                )

    def lose(self, ts_recv: int) -> None:
        was_connected, self.is_connected = self.is_connected, False
        others = self._symbols.regions
        others.pop(self.region, None)
        if was_connected and not others:
            self.merger.give_up(self.source)
            for numbering in self.current.values():
                numbering.open()
        elif was_connected and min(others.values()) > self.heard_ns:
            # It fell silent before the others connected, which only text ids cannot show.
            for numbering in self.current.values():
                if numbering.newest_ids is not None:
                    self.merger.report(numbering, "lost", None, None, None)

    def refuse(self, item: Any, ts_recv: int) -> None:
        """A trade that cannot be used is a gap, unless another region brings it whole."""
        with suppress(AttributeError, TypeError, ValueError):
            numbering = self.current.get(item.symbol)
            if numbering and type(item) is Trade and type(item.trade_id) is str:
                self.merger.report(numbering, "lost", None, None, None)
            elif numbering and item.trade_id == numbering.next:
                self._mark(numbering, int(item.trade_id))

    def take_unusual(self, item: Trade | LastTrade, ts_recv: int) -> None:
        _check(item, ts_recv)
        if isinstance(item, LastTrade):
            self._take_last_trade(item, ts_recv)
            return
        numbering, trade_id = self.current.get(item.symbol), item.trade_id
        if numbering is None or not numbering.session <= item.ts_event < numbering.ends_ns:
            numbering = self._symbols.find(
                item.symbol, item.ts_event, is_numbered=type(trade_id) is int
            )
        if numbering is None:
            self.merger.counts["too_old"] += 1
        elif isinstance(trade_id, str):
            self._take_unnumbered(numbering, item, trade_id, ts_recv)
        else:
            self._take_numbered(numbering, item, trade_id, ts_recv)

    def _take_last_trade(self, item: LastTrade, ts_recv: int) -> None:
        """Once ids start again, a region's word is of the old ones until it brings a new one."""
        self.merger.arbiter.heartbeat(self.region, ts_recv)
        ts_event, numbering = item.ts_event or ts_recv, self.current.get(item.symbol)
        if numbering is None and not self.merger.settings.session_starts:
            numbering = self._symbols.find(item.symbol, ts_event, is_numbered=True)
        if numbering is None or not numbering.session <= ts_event < numbering.ends_ns:
            return
        if numbering.session == 0 or self.region in numbering.seen_by:
            if numbering.next is None:
                numbering.started_ns = ts_event
            self._mark(numbering, item.trade_id)

    def _mark(self, numbering: Numbering, last_id: int) -> None:
        held = len(numbering.held)
        numbering.mark(last_id, self.merger.ticks)
        self.merger.review(numbering, held)

    def _note_replay(self, trade: Trade, ts_recv: int) -> None:
        if not (Decimal(trade.price).is_finite() and Decimal(trade.size).is_finite()):
            raise ValueError("a price and a size must be finite")
        self.merger.replayed[self.region] += 1
        self.merger.arbiter.heartbeat(self.region, ts_recv)

    def _fill(self, trade: Trade, numbering: Numbering, ts_recv: int) -> Trade:
        trade.source, trade.region, trade.ts_recv = self.source, self.region, ts_recv
        trade.session, trade.is_history = numbering.session, False
        return trade

    def _take_numbered(
        self, numbering: Numbering, trade: Trade, trade_id: int, ts_recv: int
    ) -> None:
        region, merger, is_history = self.region, self.merger, trade.is_history
        is_new = numbering.lacks(trade_id) and not (is_history and numbering.next is None)
        if (
            not is_new
            and trade_id not in numbering.held
            and numbering.shows_restart(trade, trade_id)
        ):
            numbering = self._symbols.restart(numbering, trade.ts_event)
            is_new = not is_history
        if is_history or (not is_new and trade_id <= numbering.seen_by.get(region, -1)):
            self._note_replay(trade, ts_recv)
        else:
            self.accept(region, numbering.key, trade_id, trade.price, trade.size, ts_recv)
            numbering.seen_by[region] = max(trade_id, numbering.seen_by.get(region, -1))
            merger.counts["too_old"] += not is_new and trade_id < (numbering.start or 0)
        if is_new:
            held = len(numbering.held)
            numbering.add(self._fill(trade, numbering, ts_recv), trade_id, merger.ticks)
            merger.review(numbering, held)
        elif is_history:
            numbering.newest_ns = max(numbering.newest_ns, trade.ts_event)
            self._mark(numbering, trade_id)

    def _take_unnumbered(
        self, numbering: Numbering, trade: Trade, trade_id: str, ts_recv: int
    ) -> None:
        """The cache may have forgotten what a new connection replays, so that goes by its time."""
        known_ns = numbering.seen_by.get(self.region, -1)
        is_beside_newest = trade.ts_event == numbering.newest_ns and trade_id not in (
            numbering.newest_ids or ()
        )
        if trade.is_history or (trade.ts_event <= known_ns and not is_beside_newest):
            self._note_replay(trade, ts_recv)
        elif self.accept(self.region, numbering.key, trade_id, trade.price, trade.size, ts_recv):
            numbering.add_unnumbered(self._fill(trade, numbering, ts_recv), trade_id)
