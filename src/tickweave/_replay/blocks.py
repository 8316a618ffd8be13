"""The blocks in which files and stores give their rows, in the order of their feed."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._tables.row_fields import FIELDS

ROW_BYTES = 128
BLOCK_ROWS = 8192  # a block of more would not stay in the processor's cache
FIRST_WORD = 512  # TW_MESSAGE_TYPES

# A tw_row, with each field as an unsigned integer. The fields of different kinds of row overlap.
ROW = np.dtype(
    {
        "names": list(FIELDS),
        "formats": [f"u{width}" for _, width in FIELDS.values()],
        "offsets": [offset for offset, _ in FIELDS.values()],
        "itemsize": ROW_BYTES,
    }
)


class BookKind(IntEnum):
    """The order mirrors tw_book_kind."""

    NONE = 0
    BY_PRICE = 1
    BY_ORDER = 2
    BY_LEVEL = 3


class FileChannel(NamedTuple):
    """One channel of a file. Rows of another venue, or at other scales, are another channel."""

    name: str | None
    protocol: str
    venue: str | None
    books: BookKind
    price_decimals: int
    size_decimals: int


class RowBlock(NamedTuple):
    """Some rows, which the reader may change, and the names behind their indexes.

    The three lists of names only ever grow, so a later block's serve an earlier block too.

    A vendor's trade ids and conditions need not fit a row. If `trade_ids` is given, `trade.id` is
    an index into it. If `conditions` is given, so are `trade.conditions` and `quote.conditions`.
    A `message_type` of FIRST_WORD or more is a vendor's word, whose index in `words` is that much
    less.

    `shows_start` is false if nothing tells whether the input began late, as with a CSV file.
    `has_every_change` is false if books were recorded only at trades, or at a vendor's own steps.
    """

    rows: NDArray[Any]
    channels: list[FileChannel]
    sessions: list[str]
    symbols: list[str]
    trade_ids: Sequence[str | None] | None = None
    conditions: Sequence[list[str]] | None = None
    words: Sequence[str] = ()
    shows_start: bool = True
    has_every_change: bool = True
