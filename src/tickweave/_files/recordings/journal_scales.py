"""Fits a journal's prices and sizes to scales, so that no one value stops a whole day's load."""

import re
from decimal import Decimal, DecimalException
from functools import lru_cache

from ..._venues.messages import Trade

MOST_DECIMALS = 18
MOST_WARNINGS = 10

_PLAIN = re.compile(r"-?(?=\.?[0-9])0*([0-9]{0,19})(?:\.([0-9]{0,40}))?")
_LARGEST = str(2**63 - 1)


def _spell_out(text: str) -> str:
    """Without an exponent, or nothing if it is no number of a sensible size."""
    try:
        value = Decimal(text)
    except DecimalException:
        return ""
    return f"{value:f}" if abs(value.adjusted()) < 40 else ""


@lru_cache(maxsize=4096)
def _read_amount(text: str) -> tuple[str, range]:
    """Its plain spelling, and the counts of decimals at which an int64 holds it exactly."""
    parts = _PLAIN.fullmatch(text) or _PLAIN.fullmatch(_spell_out(text))
    if parts is None:
        return text, range(0)
    whole, fraction = parts[1], (parts[2] or "").rstrip("0")
    most = len(_LARGEST) - len(whole) - (whole + fraction > _LARGEST)
    plain = f"{'-' * (parts[0][0] == '-')}{whole or 0}.{fraction}"
    return plain, range(len(fraction), min(most, MOST_DECIMALS) + 1)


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
        if possible and not float(size) > 0:
            self._leave_out(place, f"size {size[:50]!r} is not above 0")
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
