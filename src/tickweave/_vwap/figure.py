"""One VWAP, as exact sums."""

from dataclasses import dataclass
from decimal import Context, Decimal

PRICE_CONTEXT = Context(prec=28)  # so that no price depends on the caller's own context


@dataclass(frozen=True, slots=True)
class VwapFigure:
    """`notional` is the sum of price x size, with prices at 1e-9.

    Unless it is `complete`, trades may be missing from it.
    """

    notional: int
    volume: int
    complete: bool

    @property
    def price(self) -> Decimal | None:
        """In currency units, to 28 digits; None with no volume."""
        return PRICE_CONTEXT.divide(self.notional, self.volume * 10**9) if self.volume else None
