"""Judges each copy that a region brings.

The Arbiter sees it, for the regions' health, wins and lag. Where ids are numbers they have the last
word, so no trade is repeated however small the cache or old the replay.
"""

from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from .._config import DAY_NS
from .._core import InletCore
from .merger import Merger
from .messages import LastTrade, Trade
from .numbering import Numbering


def _is_number(trade_id: object) -> bool:
    return type(trade_id) is int and 0 <= trade_id < 2**63 - 1


def _is_time(ts_event: object, ts_recv: int) -> bool:
    return type(ts_event) is int and 0 < ts_event < ts_recv + DAY_NS


def _check(item: Trade | LastTrade, ts_recv: int) -> None:
    """The arbiter checks what a price and a size spell."""
    if type(item) not in (Trade, LastTrade):
        raise TypeError(f"a parser must give Trades and LastTrades, not {type(item).__name__}")
    trade_id, ts_event = item.trade_id, item.ts_event
    if not (_is_number(trade_id) or (type(trade_id) is str and type(item) is Trade)):
        raise ValueError(f"an id must be text, or an integer from 0 to 2**63 - 2, not {trade_id!r}")
    if type(item) is Trade and not type(item.price) is type(item.size) is str:
        raise ValueError(f"a price and a size must be text, not {item.price!r} and {item.size!r}")
    if type(item) is Trade and not isinstance(item.side, str | None):
        raise ValueError(f"a side must be text or None, not {item.side!r}")
    if not (_is_time(ts_event, ts_recv) or (ts_event is None and type(item) is LastTrade)):
        raise ValueError(f"ts_event must be nanoseconds, and not a day ahead, not {ts_event!r}")


def _check_amounts(trade: Trade) -> None:
    with suppress(InvalidOperation):
        if Decimal(trade.price).is_finite() and Decimal(trade.size).is_finite():
            return
    raise ValueError(f"a price and a size must be numbers, not {trade.price!r} and {trade.size!r}")


class RegionInlet(InletCore):
    """What one region hears of one source. The base class takes the usual copies."""

    def __init__(self, merger: Merger, source: str, region: str) -> None:
        self._merger, self._symbols = merger, merger.symbols_of(source)
        super().__init__(merger, source, region, self._symbols.numberings, Trade)
        merger.inlets.append(self)

    def hear(self, ts_recv: int, has_nothing: bool) -> None:
        if has_nothing:
            self._merger.arbiter.heartbeat(self.region, ts_recv)
        if not self.is_connected:
            self.is_connected = True
            self._symbols.regions[self.region] = ts_recv
            self._symbols.note_connection(self.region_id)

    def lose(self, ts_recv: int) -> None:
        if not self.is_connected:
            return
        self.is_connected, others = False, self._symbols.regions
        del others[self.region]
        if not others:
            self._merger.give_up(self.source)
            for sequence in self._symbols.latest():
                sequence.open()
        elif min(others.values()) > self.heard_ns:
            # It fell silent before the others connected. Numbers will show what that cost.
            for text_ids in self._symbols.text_ids.values():
                text_ids.note_loss()

    def refuse(self, item: Any, ts_recv: int) -> None:
        """A trade that cannot be used is a gap, unless another region brings its number whole."""
        if type(item) is not Trade or item.is_history:
            return
        with suppress(TypeError, ValueError):  # its symbol is bad too
            if type(item.trade_id) is str:
                self._symbols.find_text_ids(item.symbol).note_loss(item.trade_id)
            elif _is_number(item.trade_id):
                ts_event = item.ts_event if _is_time(item.ts_event, ts_recv) else ts_recv
                if numbering := self._symbols.find_numbering(item.symbol, ts_event):
                    self._merger.expect(numbering, int(item.trade_id))

    def take_unusual(self, item: Trade | LastTrade, ts_recv: int) -> None:
        _check(item, ts_recv)
        if isinstance(item, LastTrade):
            self._take_last_trade(item, ts_recv)
        elif isinstance(item.trade_id, str):
            self._take_text_id(item, ts_recv)
        elif numbering := self._symbols.find_numbering(item.symbol, item.ts_event):
            self._take_numbered(numbering, item, item.trade_id, ts_recv)
        else:
            self._merger.counts["too_old"] += 1

    def _take_last_trade(self, item: LastTrade, ts_recv: int) -> None:
        self._merger.arbiter.heartbeat(self.region, ts_recv)
        ts_event, numbering = item.ts_event or ts_recv, self._symbols.numberings.get(item.symbol)
        if numbering is None and not self._merger.settings.session_starts:
            numbering = self._symbols.find_numbering(item.symbol, ts_event)
        if numbering and numbering.is_spoken_of(self.region_id, ts_event):
            if numbering.next is None:
                numbering.started_ns = ts_event
            self._merger.mark(numbering, item.trade_id)

    def _is_first(self, key: str, trade: Trade, ts_recv: int) -> bool:
        accept = self._merger.arbiter.accept
        return accept(self.region, key, trade.trade_id, trade.price, trade.size, ts_recv)

    def _note_replay(self, trade: Trade, ts_recv: int) -> None:
        _check_amounts(trade)
        self._merger.replayed[self.region] += 1
        self._merger.arbiter.heartbeat(self.region, ts_recv)

    def _take_numbered(
        self, numbering: Numbering, trade: Trade, trade_id: int, ts_recv: int
    ) -> None:
        is_history = trade.is_history
        is_new = numbering.lacks(trade_id) and not (is_history and numbering.next is None)
        if not is_new and numbering.shows_restart(trade_id, trade.ts_event):
            numbering = self._symbols.restart(numbering, trade.ts_event)
            is_new = not is_history
        numbering.earliest_ns = min(numbering.earliest_ns, trade.ts_event)
        if is_history or (not is_new and numbering.has_seen(self.region_id, trade_id)):
            self._note_replay(trade, ts_recv)
        else:
            self._is_first(numbering.key, trade, ts_recv)
            numbering.note_seen(self.region_id, trade_id)
            self._merger.counts["too_old"] += not is_new and trade_id < (numbering.start or 0)
        if is_new:
            self._merger.add(numbering, self.stamp(trade, numbering.session, ts_recv), trade_id)
        elif is_history:
            numbering.note_time(trade.ts_event)
            self._merger.mark(numbering, trade_id)

    def _take_text_id(self, trade: Trade, ts_recv: int) -> None:
        text_ids = self._symbols.find_text_ids(trade.symbol)
        if trade.is_history or text_ids.is_replay(self.region_id, trade):
            self._note_replay(trade, ts_recv)
        elif self._is_first(text_ids.key, trade, ts_recv):
            text_ids.add(self.stamp(trade, text_ids.session, ts_recv))
