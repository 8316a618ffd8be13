"""Stored integers in currency units."""

import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from tickweave._tables.numbers import Units

FACTORS = [None, "0.01", "0.0000001", "0.25", "2.5", "1", "100"]


@pytest.mark.parametrize("numbers", ["float", "decimal"])
def test_a_price_is_its_exact_value_or_the_nearest_float(numbers):
    chance, units = random.Random(1), Units(numbers)
    rows = [
        (Decimal(chance.randint(-(10**8), 10**8)) / 100, chance.choice([2, 4, 9]), factor)
        for factor in FACTORS * 100
    ]
    for chosen in rows, *([row] for row in rows[:21]):
        integers = pa.array([int(price.scaleb(decimals)) for price, decimals, _ in chosen])
        factors = pa.array([factor and float(factor) for *_, factor in chosen], pa.float64())
        prices = units.prices(np.array([row[1] for row in chosen]), factors)(integers)
        exact = [price * Decimal(factor or 1) for price, _, factor in chosen]
        assert prices.type == units.price_type
        assert prices.to_pylist() == (exact if numbers == "decimal" else list(map(float, exact)))


@pytest.mark.parametrize("numbers", ["float", "decimal"])
def test_a_price_that_lacks_its_factor_is_null(numbers):
    factors = np.array([0.01, 0, 0.01])
    convert = Units(numbers).prices(9, factors, factors == 0)
    assert convert(pa.array([292_675 * 10**9, 10**9, None])).to_pylist() == [2926.75, None, None]


@pytest.mark.parametrize("numbers", ["float", "decimal", "fixed"])
def test_no_rows_have_the_same_types_as_some(numbers):
    units, none = Units(numbers, 9, 8), pa.array([], pa.int64())
    assert units.prices(none, none.cast(pa.float64()))(none).type == units.price_type
    assert units.sizes(8)(none).type == units.size_type
    assert units.times(none).type == units.time_type
