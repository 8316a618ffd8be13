"""Turns stored integers into the exact prices and sizes that people read."""

from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# A display factor moves the point by up to this many places more than any real price needs.
_DISPLAY_DECIMALS = 3
_WIRE_DECIMALS = 9

# Prices that need a display factor come in messages whose type is a template id of two digits.
TEMPLATE_ID = "^[0-9][0-9]$"


def displayed_decimals(price_decimals: int) -> int:
    """Return how many decimals hold a stored price times its display factor."""
    return max(price_decimals, _WIRE_DECIMALS) + _DISPLAY_DECIMALS


def to_decimals(integers: Any, decimals: int, shown_decimals: int) -> Any:
    exact = integers.cast(pa.decimal128(19, 0)).view(pa.decimal128(19, decimals))
    return exact.cast(pa.decimal128(38, shown_decimals))


def to_displayed_prices(prices: Any, factors: Any, decimals: int, shown_decimals: int) -> Any:
    if factors.null_count == len(factors):
        return to_decimals(prices, decimals, shown_decimals)
    coded = factors.fill_null(1).dictionary_encode()
    distinct = [Decimal(f"{each:.9f}") for each in coded.dictionary.to_pylist()]
    product = pc.multiply(
        prices.cast(pa.decimal128(19, 0)).view(pa.decimal128(19, decimals)),
        pa.array(distinct, pa.decimal128(19, 9)).cast(pa.decimal256(19, 9)).take(coded.indices),
    )
    rounded = pc.round(product, shown_decimals, "half_towards_infinity")
    return rounded.cast(pa.decimal128(38, shown_decimals))


def is_unscaled(rows: Any) -> Any:
    """Return which rows hold a wire price whose display factor is not known."""
    has_template = pc.match_substring_regex(rows["message_type"].cast(pa.string()), TEMPLATE_ID)
    return pc.and_(has_template.fill_null(False), rows["display_factor"].is_null())
