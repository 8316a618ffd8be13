"""Fits a journal's prices and sizes to scales, so that no one value stops a whole day's load."""

from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from functools import lru_cache

from .._trades.messages import Trade

MOST_DECIMALS = 18
MOST_WARNINGS = 10

_EXACT = Context(prec=19, traps=[Inexact, InvalidOperation])  # no int64 has more digits


@lru_cache(maxsize=1 << 16)
def _read_amount(text: str) -> tuple[str, range]:
    """Its plain spelling, and the counts of decimals at which an int64 holds it exactly."""
    try:
        value = Decimal(text).normalize(_EXACT)
        power = int(value.as_tuple().exponent)
    except (DecimalException, ValueError):
        return text, range(0)
    most = MOST_DECIMALS - value.adjusted()
    if not 0 <= most <= 2 * MOST_DECIMALS:
        return text, range(0)
    most -= value.scaleb(most, _EXACT).copy_abs() >= 2**63
    return f"{value:f}", range(max(-power, 0), min(most, MOST_DECIMALS) + 1)


class Scales:
    """Sizes get the scale nearest to the one asked for that holds them all. Prices keep theirs.

    Earlier trades have the first claim, so a day that has grown never loses a row that it had.
    """

    def __init__(self, price_decimals: int, size_decimals: int) -> None:
        self.size_decimals = size_decimals
        self._price_decimals, self._possible = price_decimals, range(MOST_DECIMALS + 1)
        self._causes: list[str] = []
        self._change: list[str] = []
        self._left_out = 0

    def _leave_out(self, place: tuple[str, int], cause: str) -> None:
        self._left_out += 1
        if self._left_out <= MOST_WARNINGS:
            self._causes.append(f"{place[0]}: line {place[1]}: the trade is a gap, since {cause}")

    def fit(self, trade: Trade, place: tuple[str, int]) -> tuple[str, str] | None:
        """Its price and size, or None if they cannot be stored. `place` is its file and line."""
        (price, for_price), (size, for_size) = _read_amount(trade.price), _read_amount(trade.size)
        possible = self._possible
        if for_size.start > possible.start or for_size.stop < possible.stop:
            possible = range(max(possible.start, for_size.start), min(possible.stop, for_size.stop))
        if self._price_decimals not in for_price:
            cure = f"load it with --price-decimals {for_price[0]}" if for_price else "nor any other"
            cause = f"price {price[:50]!r} does not fit {self._price_decimals} decimals; {cure}"
            self._leave_out(place, cause)
            return None
        if not possible:
            self._leave_out(place, f"no one scale holds size {size[:50]!r} and those before it")
            return None
        self._possible = possible
        if self.size_decimals not in possible:
            self.size_decimals = min(max(self.size_decimals, possible[0]), possible[-1])
            self._change = [
                f"{place[0]}: line {place[1]}: size {trade.size!r} does not fit --size-decimals, "
                f"so this load's sizes have {self.size_decimals} decimals"
            ]
        return price, size

    def warnings(self) -> list[str]:
        total = f"trades that are gaps, since they fit no scale: {self._left_out:,}"
        return self._change + self._causes + [total] * (self._left_out > MOST_WARNINGS)
