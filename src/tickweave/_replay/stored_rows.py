"""Turns a stored table's columns back into the rows that they were made from."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._tables.row_fields import (
    COMMON,
    FIELDS,
    KINDS,
    NAMES,
    OWN,
    Source,
    message_types,
    sources,
    write_conditions,
)
from .._tables.schemas import SCHEMAS
from .blocks import FIRST_WORD, ROW, FileChannel, RowBlock
from .ordering import BYTES, Rows

_SEPARATOR = "\x1f"
_UNKNOWN = np.uint64(2**64 - 1)


def _write_text(width: int, text: str) -> int:
    """Undo `read_text`. A vendor's text that does not fit the field is left out."""
    data = re.sub(rb"\\x([89a-f][0-9a-f])", lambda m: bytes([int(m[1], 16)]), text.encode())
    return int.from_bytes(data, "little") if len(data) <= width else 0


def _unsigned(values: Any, null: int) -> NDArray[Any]:
    """Return the bits of a column of numbers."""
    kind = pa.from_numpy_dtype(np.dtype(f"u{values.type.byte_width}"))
    bits = values.view(kind)
    return np.asarray(bits.fill_null(pa.scalar(null, kind)) if bits.null_count else bits)


class _Lookup:
    """Gives each text of a column its number. Only texts that some row has are looked up."""

    def __init__(self, number_of: Callable[[str], int], null: int) -> None:
        self._number_of, self._null = number_of, null
        self._texts, self._numbers = pa.array([], pa.string()), np.array([null], np.uint64)

    def __call__(self, column: Any) -> NDArray[np.uint64]:
        if not column.dictionary.equals(self._texts):
            self._texts = column.dictionary
            self._numbers = np.append(np.full(len(self._texts), _UNKNOWN), np.uint64(self._null))
        codes = _unsigned(column.indices, len(self._texts))
        numbers = self._numbers.take(codes)
        if len(new := np.unique(codes[numbers == _UNKNOWN])):
            self._numbers[new] = list(map(self._number_of, self._texts.take(new).to_pylist()))
            numbers = self._numbers.take(codes)
        return numbers


class _TradeIds:
    """Keeps each batch's ids as text until its trades have been given."""

    def __init__(self) -> None:
        self._batches: dict[int, Any] = {}
        self._left: dict[int, int] = {}
        self._serials = count(1)

    def keep(self, ids: Any) -> NDArray[np.uint64]:
        """Return a key for each id: its batch's serial number, and its place in the batch."""
        serial = next(self._serials)
        self._batches[serial], self._left[serial] = ids, len(ids)
        return np.arange(len(ids), dtype=np.uint64) + np.uint64(serial << 32)

    def release(self, rows: Rows) -> list[str | None]:
        """Return the ids of these rows' trades, and turn each key into an index of that list."""
        trades = np.flatnonzero(rows["kind"] == KINDS.index("trades"))
        serials, places = np.divmod(rows["trade.id"][trades], np.uint64(1 << 32))
        ids: list[str | None] = [None]
        for serial in np.unique(serials).tolist():
            own = np.flatnonzero(serials == serial)
            rows["trade.id"][trades[own]] = np.arange(len(own)) + len(ids)
            ids += self._batches[serial].take(places[own]).to_pylist()
            self._left[serial] -= len(own)
            if not self._left[serial]:
                del self._batches[serial], self._left[serial]
        return ids


class Names:
    """The names behind the indexes in one reading's rows.

    With `has_vendor`, every feed's trade ids and conditions are listed: a block may mix feeds.
    """

    def __init__(self, *, has_vendor: bool) -> None:
        self.channels: list[FileChannel] = []
        self.sessions: list[str] = []
        self.symbols: list[str] = []
        self._symbol_indexes: dict[str, int] = {}
        self._conditions: list[list[str]] = [[]]
        self._condition_indexes = {"": 0}
        self._words: list[str] = []
        self._trade_ids = _TradeIds() if has_vendor else None

    def symbol_index(self, symbol: str) -> int:
        if (index := self._symbol_indexes.setdefault(symbol, len(self.symbols))) == len(
            self.symbols
        ):
            self.symbols.append(symbol)
        return index

    def condition_code(self, joined: str) -> int:
        if self._trade_ids is None:
            return write_conditions(joined.split(_SEPARATOR) if joined else [])
        if joined not in self._condition_indexes:
            self._condition_indexes[joined] = len(self._conditions)
            self._conditions.append(joined.split(_SEPARATOR))
        return self._condition_indexes[joined]

    def message_code(self, protocol: str, text: str) -> int:
        if text in (known := message_types(protocol)):
            return known.index(text)
        if text not in self._words:
            self._words.append(text)
        return FIRST_WORD + self._words.index(text)

    def trade_id_codes(self, ids: Any) -> NDArray[np.uint64]:
        return self._trade_ids.keep(ids) if self._trade_ids else _unsigned(ids.cast("uint64"), 0)

    def make_block(self, rows: Rows) -> RowBlock:
        block = RowBlock(rows, self.channels, self.sessions, self.symbols, words=self._words)
        if self._trade_ids is None:
            return block
        return block._replace(trade_ids=self._trade_ids.release(rows), conditions=self._conditions)


@cache
def _blank_row(table: str) -> Rows:
    row = np.zeros(1, ROW)
    for source in (COMMON | OWN.get(table, {})).values():
        row[source.field] = source.null or 0
    row["kind"] = KINDS.index(table)
    return row.view(BYTES)


def blank_rows(table: str, length: int) -> Rows:
    """Return rows of this kind in which every field is null."""
    return _blank_row(table).repeat(length).view(ROW)


class RowMaker:
    """Makes one table's rows, and leaves their channel and session to the caller."""

    def __init__(self, table: str, protocol: str, names: Names) -> None:
        self._table, self._protocol, self._names = table, protocol, names
        filled = sources(table, protocol, tuple(SCHEMAS[table].names))
        self._readers = {
            name: (source.field, self._make_reader(name, source))
            for name, source in filled.items()
            if name not in ("channel", "session")
        }
        self.columns: Sequence[str] = list(self._readers)

    def _make_reader(self, name: str, source: Source) -> Callable[[Any], Any]:
        null = source.null or 0
        if source.form == "digits":
            return self._names.trade_id_codes
        if source.form == "text":
            return _Lookup(partial(_write_text, FIELDS[source.field][1]), null)
        if source.form == "conditions":
            lookup = _Lookup(self._names.condition_code, null)
            return lambda lists: (
                lookup(pc.binary_join(lists, _SEPARATOR).dictionary_encode())
                if len(lists.values)
                else 0
            )
        if name in ("action", "side", "event"):
            return _Lookup(NAMES[name].index, null)
        if name == "symbol":
            return _Lookup(self._names.symbol_index, null)
        if name == "message_type":
            return _Lookup(partial(self._names.message_code, self._protocol), null)
        return partial(_unsigned, null=null)

    def make(self, batch: Any) -> Rows:
        rows = blank_rows(self._table, len(batch))
        for name, (field, read) in self._readers.items():
            if (column := batch[name]).null_count < len(batch) or (
                name == "trade_id" and len(rows)
            ):
                rows[field] = read(column)
        return rows
