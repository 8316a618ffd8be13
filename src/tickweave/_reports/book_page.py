"""The picture of some books, as one file that needs nothing else. books.js draws it."""

import base64
import hashlib
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from . import wording
from .pages import FOLDER, compact, render_page


class BookPicture(NamedTuple):
    """The keys of `books` and `trades`, and the items of the two lists, are columns' numbers."""

    symbol: str
    venue: str | None
    is_unscaled: bool
    books: dict[int, NDArray[np.float64]]  # by side, then prices and sizes, then level
    trades: dict[int, list[float]]  # VWAP, volume, net bought, low, high and count
    stale: list[int]
    lacks_trades: list[int]


def _short(values: list[float]) -> list[float]:
    return [int(each) if each.is_integer() else float(f"{each:.12g}") for each in values]


def _side(prices: NDArray[np.float64], sizes: NDArray[np.float64]) -> list[float]:
    """Return each level's price and size in turn, and 0 for the size of an unknown best level."""
    is_known = ~np.isnan(prices)
    pairs = _short(np.column_stack([prices, sizes])[is_known].ravel().tolist())
    return pairs if is_known[0] or not pairs else [pairs[0], 0, *pairs]


def _as_data(picture: BookPicture) -> dict[str, Any]:
    return {
        "isUnscaled": picture.is_unscaled,
        "books": {at: [_side(*side) for side in sides] for at, sides in picture.books.items()},
        "trades": {at: _short(values) for at, values in picture.trades.items()},
        "stale": picture.stale,
        "lacksTrades": picture.lacks_trades,
    }


def render_books(
    pictures: list[BookPicture],
    columns_ns: range,
    book_count: int,
    inputs: list[str],
    gaps: str | None,
) -> str:
    """`columns_ns` has the start of each column, and `book_count` counts the books of the input."""
    script = compact((FOLDER / "books.js").read_text())
    first_second, first_ns = divmod(columns_ns.start, 10**9)
    data = {
        "firstSecond": first_second,
        "firstNs": first_ns,
        "stepNs": columns_ns.step,
        "columns": len(columns_ns),
        "pictures": list(map(_as_data, pictures)),
    }
    return render_page(
        "books.html",
        names=[" on ".join(filter(None, (each.symbol, each.venue))) for each in pictures],
        columns_ns=columns_ns,
        book_count=book_count,
        inputs=inputs,
        gaps=gaps,
        data=msgspec.json.encode(
            data
        ).decode(),  # it holds only numbers, so the page need not escape it
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        say=wording,
    )
