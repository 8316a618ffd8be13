"""What a subscriber receives."""

from dataclasses import dataclass
from decimal import Decimal

from .._vwap.results import PRICE_CONTEXT, VwapFigure


@dataclass(frozen=True, slots=True)
class VwapUpdate:
    """One symbol's figures as of (`session`, `seq`) in its partition's stream.

    `rolling` is keyed by the window's length in seconds. While `stale`, there may be newer trades.
    While `unscaled`, the instrument's display factor is unknown, so it has sums but no price.
    """

    symbol: str
    partition: str
    session: str
    seq: int
    ts_event: int | None
    stale: bool
    display_factor: float | None
    since_open: VwapFigure
    rolling: dict[int, VwapFigure]
    unscaled: bool = False

    @property
    def price(self) -> Decimal | None:
        """VWAP since the open, times `display_factor` if there is one.

        It is None with no volume, and while `unscaled`.
        """
        return self._displayed(self.since_open)

    def rolling_price(self, window_seconds: int) -> Decimal | None:
        """As `price`, over one of the windows in `rolling`."""
        if window_seconds not in self.rolling:
            raise KeyError(f"the windows are {list(self.rolling)} seconds, not {window_seconds!r}")
        return self._displayed(self.rolling[window_seconds])

    def _displayed(self, figure: VwapFigure) -> Decimal | None:
        price = None if self.unscaled else figure.price
        if price is None or self.display_factor is None:
            return price
        return PRICE_CONTEXT.multiply(price, Decimal(repr(self.display_factor)))
