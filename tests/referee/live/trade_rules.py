"""Holds a merged stream of trades and gaps to the rules of trust, given what the regions sent."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from ..scenario import Violation


@dataclass(frozen=True)
class Shown:
    """A trade as the product showed it."""

    symbol: str
    trade_id: str
    ts_event: int
    price: Decimal
    size: Decimal
    side: str

    def __str__(self):
        values = f"{self.side} {self.size} at {self.price}, time {self.ts_event}"
        return f"{self.symbol} {self.trade_id} ({values})"


@dataclass(frozen=True)
class Doubt:
    """A gap as the product showed it. None stands for any symbol, or for no bound."""

    symbol: str | None
    reason: str
    first: int | None
    last: int | None
    ts_event_start: int | None
    ts_event_end: int | None

    def has_number(self, number):
        return is_between(self.first, number, self.last)

    def covers(self, trade):
        # A restart's numbers are of the numbering that has ended, so only its times can say.
        has_number = self.reason == "restart" or self.has_number(trade.number)
        return has_number and is_between(self.ts_event_start, trade.ts_event, self.ts_event_end)


def is_between(low, value, high):
    return (low is None or low <= value) and (high is None or value <= high)


def as_shown(venue, trade):
    trade_id = str(venue.trade_id(trade))
    return Shown(trade.symbol, trade_id, trade.ts_event, trade.price, trade.size, trade.side)


def check_all(regions, shown, doubts, late):
    check_right_or_flagged(regions, shown, doubts)
    check_one_good_copy(regions, shown, doubts, late)
    check_no_needless_doubt(regions, doubts)


def check_right_or_flagged(regions, shown, doubts):
    """Rules 1 and 4: nothing is repeated, and each wrong or missing trade lies in a gap."""
    for stranger in {trade.symbol for trade in shown} - set(regions.symbols):
        if regions.are_symbols_known:
            raise Violation(1, f"a trade of {stranger!r} was shown, which nobody subscribed to")
    for symbol in regions.symbols:
        own = [doubt for doubt in doubts if doubt.symbol in (symbol, None)]
        counts = Counter(trade for trade in shown if trade.symbol == symbol)
        real = [*regions.history[symbol], *regions.past[symbol]]
        real = {as_shown(regions.venue, trade) for trade in real}
        for trade, count in counts.items():
            if trade in real and count > 1:
                raise Violation(1, f"{trade} was shown {count} times")
            if trade not in real and not is_in_conflict(trade, own):
                raise Violation(1, f"{trade} never happened, and no conflict says so; gaps: {own}")
        for trade in regions.history[symbol]:
            is_missing = as_shown(regions.venue, trade) not in counts
            if is_missing and not any(doubt.covers(trade) for doubt in own):
                missing = as_shown(regions.venue, trade)
                raise Violation(1, f"{missing} is missing, and no gap covers it; gaps: {own}")


def is_in_conflict(trade, doubts):
    conflicts = [doubt for doubt in doubts if doubt.reason == "conflict"]
    if trade.trade_id.isdigit():
        return any(doubt.has_number(int(trade.trade_id)) for doubt in conflicts)
    return bool(conflicts)


def check_one_good_copy(regions, shown, doubts, late=(), is_ordered=True):
    """Rule 2: every trade of which a good copy came on time is shown, in its turn."""
    for symbol in regions.symbols:
        own = [trade for trade in shown if trade.symbol == symbol]
        places = {trade: place for place, trade in enumerate(own)}
        real = {as_shown(regions.venue, trade) for trade in regions.history[symbol]}
        # A damaged copy that came first has taken its twin's id, and rule 1 has seen it flagged.
        taken = {trade.trade_id for trade in own if trade not in real}
        last_place = -1
        for trade in regions.history[symbol]:
            right = as_shown(regions.venue, trade)
            if trade not in regions.brought or right.trade_id in taken:
                continue
            if right not in places:
                gaps = [doubt for doubt in doubts if doubt.symbol in (symbol, None)]
                if any(gap.reason == "conflict" and gap.covers(trade) for gap in gaps):
                    continue
                raise Violation(2, f"{right} came whole and on time, and was lost; gaps: {gaps}")
            if (
                is_ordered
                and regions.venue.is_numbered
                and (places[right] < last_place or right in late)
            ):
                raise Violation(2, f"{right} came whole and on time, and was shown out of turn")
            last_place = places[right]


def check_no_needless_doubt(regions, doubts):
    """Rule 5: each gap has a cause, names no trade that came whole, and has ended."""
    for symbol in regions.symbols:
        history = regions.history[symbol]
        for doubt in [doubt for doubt in doubts if doubt.symbol in (symbol, None)]:
            if not has_cause(regions, symbol, doubt):
                raise Violation(5, f"nothing that befell {symbol} calls for {doubt}")
            can_end = regions.venue.is_numbered and history[-1] in regions.brought
            if can_end and regions.is_trading(symbol) and doubt.covers(history[-1]):
                raise Violation(5, f"{symbol} trades again, and is still in doubt: {doubt}")


def has_cause(regions, symbol, doubt):
    history, past = regions.history[symbol], regions.past[symbol]
    if doubt.reason == "conflict":
        return symbol in regions.contradicted
    if doubt.reason == "restart":
        return symbol in regions.restarted or any(old.numbering < 0 for old in past)
    if doubt.reason in ("cut", "unwritten"):
        return regions.has_lost_both
    if doubt.reason == "reconnect" or not regions.venue.is_numbered:
        # With text ids, nothing shows whether another region brought an unreadable copy's trade.
        return regions.has_lost_both or (
            doubt.reason != "reconnect" and symbol in regions.contradicted
        )
    if doubt.first is None or doubt.last is None:
        return False
    lost = {trade.number for trade in history if trade not in regions.brought}
    if past and doubt.last < history[0].number:
        return True  # A region began in the past, and the trades since then never came.
    return doubt.last - doubt.first < len(lost) and lost >= set(range(doubt.first, doubt.last + 1))
