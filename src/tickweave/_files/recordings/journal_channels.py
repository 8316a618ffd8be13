"""Follows each symbol's numbering through a journal's runs, and works out its gaps."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal, DecimalException
from operator import attrgetter
from typing import Any

from ..._merge.journal_format import Elsewhere
from ..._merge.messages import ENDS_OF_A_RECONNECT, Trade, TradeGap
from ..vendors.vendor_trades import ELSEWHERE, GapRow
from .numbered_trades import Mark, find_gaps, name_unreadable

MOST_NAMED_IDS = 1000  # a longer run of unreadable trades is stored as lost


def _are_equal(amounts: tuple[str, str], others: tuple[str, str]) -> bool:
    try:
        return list(map(Decimal, amounts)) == list(map(Decimal, others))
    except DecimalException:
        return amounts == others


@dataclass
class Channel:
    """One numbering of a symbol. Text ids are numbered here, in order."""

    name: str
    symbol: str
    run: bytes
    highest: int = 0
    newest_ns: int = 0
    text_ids: dict[str, tuple[str, str]] = field(default_factory=dict)  # with price and size
    elsewhere: set[int] = field(default_factory=set)  # ids of another day's trades, or of none
    unsized_gaps: dict[int, GapRow] = field(default_factory=dict)  # by their first number
    open_gap: GapRow | None = None  # one whose size a later id may yet show

    def unsized_gap(self, ts_recv: int, start_ns: int | None, end_ns: int | None) -> GapRow:
        first, start_ns = (
            self.highest + 1,
            min(filter(None, (self.newest_ns, start_ns)), default=None),
        )
        return GapRow(self.name, first, None, "reconnect", [self.symbol], ts_recv, start_ns, end_ns)

    def keep(self, gap: GapRow) -> None:
        self.unsized_gaps[gap.gap_start or 0] = gap

    def doubt(self, reason: str, span: tuple[int | None, int | None], *times: Any) -> GapRow:
        """The times are of receipt, of the start and of the end."""
        return GapRow(self.name, *span, reason, [self.symbol], *times)


def _split(gap: GapRow, elsewhere: list[int]) -> Iterator[GapRow]:
    """Yield what is left of a gap around these ids, which rise."""
    first, last = gap.gap_start or 0, gap.gap_end or 0
    for filled in elsewhere[bisect_left(elsewhere, first) : bisect_right(elsewhere, last)]:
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
        self._refused: list[Mark] = []
        self._doubts: list[GapRow] = []  # those that no later trade can fill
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

    def refuse(self, channel: Channel, first: int, last: int, ts_recv: int) -> None:
        """These ids came with trades that could not be used."""
        self.expect(channel, first, last, ts_recv)
        ids = range(first, min(last + 1, first + MOST_NAMED_IDS))
        self._refused += (Mark(channel.name, channel.symbol, each) for each in ids)

    def take_gap(self, gap: TradeGap, run: bytes) -> None:
        channel, first, last = self._find(gap, run, gap.ts_recv), gap.first, gap.last
        times = gap.ts_recv, gap.ts_event_start, gap.ts_event_end
        if gap.reason in ENDS_OF_A_RECONNECT:
            channel.open_gap = None
        if gap.reason == "conflict" or (gap.reason == "unreadable" and last is None):
            self._doubts.append(channel.doubt(gap.reason, (first, last), *times))
        elif gap.reason == "reconnect":
            channel.highest = max(channel.highest, (first or 1) - 1)
            channel.open_gap = channel.unsized_gap(gap.ts_recv, gap.ts_event_start, None)
        elif first is None or last is None:
            reason = "restart" if gap.reason == "restart" else "reconnect"
            channel.keep(channel.unsized_gap(*times)._replace(reason=reason))
        elif first <= last:
            channel.highest = max(channel.highest, last)
            note = self.refuse if gap.reason == "unreadable" else self.expect
            note(channel, first, last, gap.ts_recv)
            if gap.reason == "closed":
                channel.elsewhere.add(first)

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
            amounts = trade.price, trade.size
            if (earlier := channel.text_ids.get(seq)) is not None:
                if not _are_equal(earlier, amounts):
                    times = trade.ts_recv, None, max(trade.ts_event, channel.newest_ns)
                    self._doubts.append(channel.doubt("conflict", (None, None), *times))
                return channel, None
            channel.text_ids[seq] = amounts
            seq = len(channel.text_ids)
        is_first = not (channel.newest_ns or trade.is_late)
        channel.highest = seq if is_first else max(channel.highest, seq)
        channel.newest_ns = max(channel.newest_ns, trade.ts_event)
        return channel, seq

    def cut_off(self, ts_recv: int) -> None:
        """The journal ends before its day does, so each symbol's later trades may be missing."""
        traded = (each for each in self._by_name.values() if each.newest_ns)
        in_order = sorted(traded, key=attrgetter("newest_ns"))
        for channel in {each.symbol: each for each in in_order}.values():
            gap = channel.open_gap or channel.unsized_gap(ts_recv, None, None)
            channel.open_gap = gap._replace(reason="cut")

    def gaps(self, trades: Any) -> Iterator[GapRow]:
        elsewhere = {name: sorted(each.elsewhere) for name, each in self._by_name.items()}
        found = find_gaps(trades, self._marks, {})
        parts = (part for gap in found for part in _split(gap, elsewhere[gap.channel or ""]))
        yield from name_unreadable(parts, self._refused)
        for channel in self._by_name.values():
            yield from channel.unsized_gaps.values()
            yield from filter(None, [channel.open_gap])
        yield from self._doubts
