"""Gives the C decoder column buffers to fill, and turns the filled buffers into Arrow batches."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._core import Decoder
from .._tables.row_fields import (
    DEPTHS,
    FIELDS,
    NAMES,
    SPANS,
    Source,
    message_types,
    read_conditions,
    read_text,
    sources,
)
from .._tables.schemas import BATCH_ROWS, SCHEMAS, as_column

_FIRST_CAPACITY, _GROWTH = 2048, 4
_UNSIGNED = {1: pa.uint8(), 2: pa.uint16(), 4: pa.uint32(), 8: pa.uint64()}


def _by_distinct(raw: Any, read: Callable[[int], Any], kind: Any) -> tuple[Any, Any, Any]:
    """Return the places of the words that are not 0, their codes, and what each code reads as.

    Most rows have no text and no conditions, so only the others are looked at.
    """
    words = np.frombuffer(raw.buffers()[1], f"u{raw.type.byte_width}", len(raw))
    places = np.flatnonzero(words != 0)
    coded = pa.array(words[places]).dictionary_encode()
    return places, coded.indices, pa.array(map(read, coded.dictionary.to_pylist()), kind)


def _text(raw: Any) -> Any:
    places, codes, texts = _by_distinct(raw, read_text, pa.string())
    coded = texts.dictionary_encode().take(codes)  # two paddings of one text are one value
    validity, indices = raw.buffers()[0], np.frombuffer(raw.buffers()[1], np.int32, len(raw))
    if raw.type.byte_width != indices.itemsize:
        indices = np.zeros(len(raw), np.int32)
    indices[places] = coded.indices.fill_null(0).to_numpy()
    if coded.null_count:  # a text of padding alone
        is_valid = np.zeros(len(raw), bool)
        is_valid[places] = coded.is_valid()
        validity = pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [validity, pa.py_buffer(indices)]
    return pa.DictionaryArray.from_buffers(coded.type, len(raw), buffers, coded.dictionary)


def _conditions(raw: Any) -> Any:
    places, codes, distinct = _by_distinct(raw, read_conditions, pa.list_(pa.string()))
    lists = distinct.take(codes)
    runs = np.diff(places, prepend=-1, append=len(raw))
    return pa.ListArray.from_arrays(np.repeat(lists.offsets.to_numpy(), runs), lists.values)


_FORMS: dict[str, Callable[[Any], Any]] = {
    "text": _text,
    "conditions": _conditions,
    "digits": lambda raw: pc.cast(raw, pa.string()),
}


def _allocate(source: Source, capacity: int) -> tuple[int, int, int, Any, Any]:
    """Return the field's offset, width and null value, and buffers for values and validity."""
    offset, width = FIELDS[source.field]
    validity = None if source.null is None else pa.allocate_buffer(capacity // 8, resizable=True)
    values = pa.allocate_buffer(capacity * width, resizable=True)
    return offset, width, source.null or 0, values, validity


def _to_array(
    source: Source, column: tuple[Any, ...], count: int, kind: Any = None, dictionary: Any = None
) -> Any:
    """With no `kind`, the field comes as unsigned integers."""
    _, width, _, values, validity = column
    if dictionary is not None:
        return pa.DictionaryArray.from_buffers(kind, count, [validity, values], dictionary)
    if kind is not None and source.form is None:
        return pa.Array.from_buffers(kind, count, [validity, values])
    raw = pa.Array.from_buffers(_UNSIGNED[width], count, [validity, values])
    return _FORMS[source.form](raw) if source.form else raw


@cache
def _zeros(count: int) -> Any:
    return pa.py_buffer(bytes(8 * count))


def _filler(constant: Any, kind: Any, count: int) -> Any:
    """Return a constant column. All null columns of numbers share one buffer."""
    if constant is None and pa.types.is_primitive(kind):
        return pa.Array.from_buffers(kind, count, [_zeros(BATCH_ROWS)] * 2, count)
    return as_column(constant, kind, count)


class BatchBuilder:
    """Builds the batches of one protocol. `constants` has the columns that no row fills."""

    def __init__(self, protocol: str, constants: dict[str, Any]) -> None:
        self._protocol, self.constants = protocol, constants
        self._codes: dict[str, dict[str, int]] = {"channel": {}, "session": {}}
        self._dictionaries = {name: pa.array(NAMES[name]) for name in ("action", "side", "event")}
        self._dictionaries["symbol"] = pa.array([], pa.string())
        self._dictionaries["message_type"] = pa.array(message_types(protocol))
        self._open: dict[str, dict[str, tuple[Any, ...]]] = {}
        self._capacities: dict[str, int] = {}
        self._fillers: dict[str, Any] = {}

    def code_of(self, column: str, name: str) -> int:
        """Return the number that stands for this channel or session in the decoder's rows."""
        return self._codes[column].setdefault(name, len(self._codes[column]))

    def names_of(self, column: str) -> list[str]:
        """Return the channels, sessions or symbols so far, in the order of their codes."""
        codes = self._codes.get(column)
        return list(self._dictionaries[column].to_pylist() if codes is None else codes)

    def _sources(self, kind: str) -> dict[str, Source]:
        if kind not in SCHEMAS:
            return SPANS
        columns = sources(kind, self._protocol, tuple(SCHEMAS[kind].names))
        return columns | DEPTHS if kind == "reference" else columns

    def open(self, kind: str) -> tuple[int, bool, list[tuple[Any, ...]]]:
        """Open a batch of this kind of row, or enlarge the open one.

        Return its capacity, whether it can be enlarged, and its columns. Fresh memory is slow to
        touch, and most kinds have few rows, so a kind's first batch starts small.
        """
        capacity = self._capacities.get(kind, _FIRST_CAPACITY)
        capacity = self._capacities[kind] = min(
            capacity * _GROWTH if kind in self._open else capacity, BATCH_ROWS
        )
        if kind in self._open:
            for _, width, _, values, validity in self._open[kind].values():
                values.resize(capacity * width)
                if validity is not None:
                    validity.resize(capacity // 8)
        else:
            fields = self._sources(kind)
            self._open[kind] = {column: _allocate(fields[column], capacity) for column in fields}
        return capacity, capacity < BATCH_ROWS, list(self._open[kind].values())

    def _refresh_dictionaries(self, decoder: Decoder) -> None:
        symbols = self._dictionaries["symbol"]
        if added := decoder.symbols_from(len(symbols)):
            self._dictionaries["symbol"] = pa.concat_arrays([symbols, pa.array(added)])
        for name, codes in self._codes.items():
            if len(codes) != len(self._dictionaries.get(name, ())):
                self._dictionaries[name] = pa.array(list(codes))

    def close(self, kind: str, count: int, decoder: Decoder) -> Callable[[], Any]:
        """Return a function that makes the open batch's rows. One other thread may call these."""
        self._refresh_dictionaries(decoder)
        return partial(self._make, kind, count, self._open.pop(kind), dict(self._dictionaries))

    def _make(
        self, kind: str, count: int, filled: dict[str, Any], dictionaries: dict[str, Any]
    ) -> Any:
        """A column that the rows do not fill is made only once. Definitions come with DEPTHS."""
        fields = self._sources(kind)
        if kind not in SCHEMAS:
            return pa.record_batch({c: _to_array(fields[c], filled[c], count) for c in filled})
        if kind not in self._fillers or len(self._fillers[kind]["venue"]) < count:
            self._fillers[kind] = {
                f.name: _filler(self.constants.get(f.name), f.type, count)
                for f in SCHEMAS[kind]
                if f.name not in filled
            }
        arrays = [
            _to_array(fields[f.name], filled[f.name], count, f.type, dictionaries.get(f.name))
            if f.name in filled
            else self._fillers[kind][f.name][:count]
            for f in SCHEMAS[kind]
        ]
        rows = pa.record_batch(arrays, schema=SCHEMAS[kind])
        for name in DEPTHS if kind == "reference" else ():
            rows = rows.append_column(name, _to_array(fields[name], filled[name], count))
        return rows
