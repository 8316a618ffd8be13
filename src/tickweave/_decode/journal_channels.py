"""Follows each symbol's numbering through a journal's runs, and works out its gaps."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .._trades.journal_format import Elsewhere
from .._trades.messages import Trade, TradeGap
from .numbered_trades import Mark, find_gaps
from .vendor_trades import ELSEWHERE, GapRow


@dataclass
class Channel:
    """One numbering of a symbol. Text ids are numbered here, in order."""

    name: str
    symbol: str
    run: bytes
    highest: int = 0
    newest_ns: int = 0
    text_ids: set[str] = field(default_factory=set)
    elsewhere: set[int] = field(default_factory=set)  # ids that came, as trades of another day
    unsized_gaps: dict[int, GapRow] = field(default_factory=dict)  # by their first number
    open_gap: GapRow | None = None  # one whose size a later id may yet show

    def unsized_gap(self, ts_recv: int, start_ns: int | None, end_ns: int | None) -> GapRow:
        first, start_ns = self.highest + 1, self.newest_ns or start_ns
        return GapRow(self.name, first, None, "reconnect", [self.symbol], ts_recv, start_ns, end_ns)

    def keep(self, gap: GapRow) -> None:
        self.unsized_gaps[gap.gap_start] = gap

    def split(self, gap: GapRow) -> Iterator[GapRow]:
        """What is left of it, around the ids that another day has."""
        first, last = gap.gap_start, gap.gap_end or 0
        for filled in sorted(each for each in self.elsewhere if gap.gap_start <= each <= last):
            if first < filled:
                yield gap._replace(gap_start=first, gap_end=filled - 1)
            yield gap._replace(gap_start=filled, gap_end=filled, reason=ELSEWHERE)
            first = filled + 1
        if first <= last:
            yield gap._replace(gap_start=first)


class Channels:
    """Known gaps are found again from the ids, since a late trade or a later run may fill them."""

    def __init__(self) -> None:
        self._marks: dict[Mark, int] = {}
        self._by_name: dict[str, Channel] = {}
        self._by_session: dict[tuple[str, int], Channel] = {}
        self._latest: dict[str, tuple[int, Channel]] = {}  # each symbol's, after its session
        self._counts: Counter[str] = Counter()

    def _open(self, symbol: str, session: int, run: bytes) -> Channel:
        name = symbol
        while name in self._by_name:
            self._counts[symbol] += 1
            name = f"{symbol}/{self._counts[symbol] + 1}"
        channel = Channel(name, symbol, run)
        self._by_name[name] = self._by_session[symbol, session] = channel
        self._latest[symbol] = session, channel
        return channel

    def _find(self, record: Trade | TradeGap | Elsewhere, run: bytes, time_ns: int) -> Channel:
        """A new run does not know that ids started again in an earlier one."""
        key = record.symbol, record.session
        session, latest = self._latest.get(record.symbol, (0, None))
        if latest and latest.run != run and record.session < session <= time_ns:
            self._by_session[key] = latest
        return self._by_session.get(key) or self._open(*key, run)

    def expect(self, channel: Channel, first: int, last: int, ts_recv: int) -> None:
        """These ids are a gap, but for any that has a row."""
        for last_id in first - 1, last:
            self._marks.setdefault(Mark(channel.name, channel.symbol, last_id), ts_recv)

    def take_gap(self, gap: TradeGap, run: bytes) -> None:
        channel = self._find(gap, run, gap.ts_recv)
        channel.open_gap = None
        if gap.reason == "lost" and gap.first is not None and gap.last is not None:
            channel.highest = max(channel.highest, gap.last)
            self.expect(channel, gap.first, gap.last, gap.ts_recv)
        elif gap.reason == "reconnect":
            channel.highest = max(channel.highest, (gap.first or 1) - 1)
            channel.open_gap = channel.unsized_gap(gap.ts_recv, gap.ts_event_start, None)
        elif gap.reason != "closed":
            channel.keep(channel.unsized_gap(gap.ts_recv, gap.ts_event_start, gap.ts_event_end))

    def take_elsewhere(self, note: Elsewhere, run: bytes) -> None:
        self._find(note, run, note.ts_event).elsewhere.add(note.trade_id)

    def _enter_run(self, channel: Channel, trade: Trade, run: bytes) -> Channel:
        """Only ids that carry on show what was missed between two runs."""
        channel.run, channel.open_gap = run, None
        has_restarted = (
            isinstance(trade.trade_id, int)
            and trade.trade_id <= channel.highest
            and trade.ts_event > channel.newest_ns > 0
        )
        if has_restarted or isinstance(trade.trade_id, str):
            channel.keep(channel.unsized_gap(trade.ts_recv, None, trade.ts_event))
        return self._open(trade.symbol, trade.session, run) if has_restarted else channel

    def take_trade(self, trade: Trade, run: bytes) -> tuple[Channel, int | None]:
        """Its channel and its number, which is None for a text id that has come before."""
        channel = self._find(trade, run, trade.ts_event)
        channel = channel if channel.run == run else self._enter_run(channel, trade, run)
        if isinstance(seq := trade.trade_id, str):
            if seq in channel.text_ids:
                return channel, None
            channel.text_ids.add(seq)
            seq = len(channel.text_ids)
        channel.highest = max(channel.highest, seq)
        channel.newest_ns = max(channel.newest_ns, trade.ts_event)
        return channel, seq

    def gaps(self, trades: Any) -> Iterator[GapRow]:
        for gap in find_gaps(trades, self._marks, {}):
            yield from self._by_name[gap.channel].split(gap)
        for channel in self._by_name.values():
            if channel.open_gap:
                channel.keep(channel.open_gap)
            yield from channel.unsized_gaps.values()
