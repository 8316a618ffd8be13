"""Turns stored integers into the prices, sizes and times that people read."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .schemas import is_price, is_size

NUMBERS = ("float", "decimal", "fixed")

# Prices that need a display factor come in messages whose type is a template id of two digits.
TEMPLATE_ID = "^[0-9][0-9]$"

# A display factor moves the point by up to this many places more than any real price needs.
_DISPLAY_DECIMALS = 3
_WIRE_DECIMALS = 9
_POWERS_OF_TEN = np.array([float(10**power) for power in range(19)])

# Takes an Arrow array of int64, and returns an Arrow array.
Convert = Callable[[Any], Any]


def displayed_decimals(price_decimals: int) -> int:
    """Return how many decimals hold a stored price times its display factor."""
    return max(price_decimals, _WIRE_DECIMALS) + _DISPLAY_DECIMALS


def is_unscaled(rows: Any) -> Any:
    """Return which rows hold a wire price whose display factor is not known."""
    types = rows["message_type"]
    coded = types if pa.types.is_dictionary(types.type) else types.dictionary_encode()
    has_template = pc.match_substring_regex(coded.dictionary, TEMPLATE_ID).take(coded.indices)
    return pc.and_(has_template.fill_null(False), rows["display_factor"].is_null())


def _distinct(values: Any, null: int) -> tuple[list[Any], Any]:
    """Return the distinct values, and each row's index among them: just 0 if they are all equal."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = values.fill_null(null)
    values = np.atleast_1d(null if values is None else values)
    if (values == values[:1]).all():
        return values[:1].tolist() or [null], 0
    coded = pa.array(values).dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def _to_floats(numerators: Any, denominators: Any, integers: Any) -> Any:
    """An ordinary price and both parts of the ratio are exact as floats, so it is rounded once."""
    floats = integers.cast(pa.float64(), safe=False)
    return pc.divide(
        floats if numerators is None else pc.multiply(floats, numerators), denominators
    )


def _move_point(decimals: int, kind: Any, integers: Any) -> Any:
    return integers.cast(pa.decimal128(19, 0)).view(pa.decimal128(19, decimals)).cast(kind)


def _multiply_exactly(multipliers: Any, kind: Any, integers: Any) -> Any:
    product = pc.multiply(integers.cast(pa.decimal256(19, 0)), multipliers)
    return pc.round(product, kind.scale, "half_towards_infinity").cast(kind)


def _make_converter(kind: Any, decimals: Any, factors: Any) -> Convert:
    if kind == pa.int64():
        return lambda integers: integers
    (scales, which_scale), (floats, which_factor) = _distinct(decimals, 0), _distinct(factors, 1)
    exact = [Decimal(f"{each or 1:.{_WIRE_DECIMALS}f}") for each in floats]
    if kind == pa.float64():
        above, below = np.array([each.as_integer_ratio() for each in exact], float).T
        numerators = None if (above == 1).all() else above[which_factor]
        denominators = below[which_factor] * _POWERS_OF_TEN[scales][which_scale]
        return partial(_to_floats, numerators, denominators)
    if exact == [1] and len(scales) == 1:
        return partial(_move_point, scales[0], kind)
    multipliers = pa.array(
        [each.scaleb(-scale) for scale in scales for each in exact], pa.decimal256(38, 27)
    )
    which = which_scale * len(exact) + which_factor
    chosen = multipliers.take(which) if np.ndim(which) else multipliers[0]
    return partial(_multiply_exactly, chosen, kind)


class Units(NamedTuple):
    """The form of a result's numbers: one of NUMBERS, and the most decimals that any row has.

    The most decimals matter only to the type of a column of decimals.
    """

    numbers: str
    price_decimals: int = _WIRE_DECIMALS
    size_decimals: int = 0

    def _type(self, decimals: int) -> Any:
        if self.numbers == "decimal":
            return pa.decimal128(38, decimals)
        return pa.float64() if self.numbers == "float" else pa.int64()

    @property
    def price_type(self) -> Any:
        return self._type(displayed_decimals(self.price_decimals))

    @property
    def size_type(self) -> Any:
        return self._type(self.size_decimals)

    @property
    def time_type(self) -> Any:
        return pa.int64() if self.numbers == "fixed" else pa.timestamp("ns", "UTC")

    def prices(self, decimals: Any, factors: Any = None, is_unknown: Any = None) -> Convert:
        """Return a function that converts any column of prices of some rows.

        `decimals` and `factors` are each one number, or an Arrow or NumPy array with a value for
        each row. A display factor of null or 0 leaves the price as it is. `is_unknown` is an array
        that marks the rows which need a factor and have none. In currency units, their prices are
        null.
        """
        convert = _make_converter(self.price_type, decimals, factors)
        if self.numbers == "fixed" or is_unknown is None or not pc.any(is_unknown).as_py():
            return convert
        return lambda integers: convert(pc.if_else(is_unknown, None, integers))

    def sizes(self, decimals: Any) -> Convert:
        """Return a function that converts any column of sizes of some rows."""
        return _make_converter(self.size_type, decimals, None)

    def times(self, integers: Any) -> Any:
        return integers.cast(self.time_type)


def convert_rows(
    rows: Any, columns: list[str], units: Units, is_unknown: Any = None
) -> dict[str, Any]:
    """Return these columns of a batch of any table, with its prices, sizes and times in `units`.

    The batch must have the scales and the display factors of any price or size that is asked for.
    `is_unknown` is as for `Units.prices`. The empty side of a quote becomes null.
    """
    found = {name: rows[name] for name in columns}
    for side in ("bid", "ask") if units.numbers != "fixed" else ():
        if pair := [name for name in (f"{side}_price", f"{side}_size") if name in found]:
            amounts = (rows[f"{side}_{name}"].fill_null(0) for name in ("price", "size"))
            is_empty = pc.equal(pc.bit_wise_or(*amounts), 0)
            found |= {name: pc.if_else(is_empty, None, found[name]) for name in pair}
    if prices := list(filter(is_price, columns)):
        convert = units.prices(rows["price_decimals"], rows["display_factor"], is_unknown)
        found |= {name: convert(found[name]) for name in prices}
    if sizes := list(filter(is_size, columns)):
        convert = units.sizes(rows["size_decimals"])
        found |= {name: convert(found[name]) for name in sizes}
    return found | {name: units.times(found[name]) for name in columns if name.startswith("ts_")}
