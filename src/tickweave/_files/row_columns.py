"""How the buffers that the core fills become Arrow arrays."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .._tables.row_fields import FIELDS, Source, read_conditions, read_text

_UNSIGNED = {1: pa.uint8(), 2: pa.uint16(), 4: pa.uint32(), 8: pa.uint64()}


def _by_distinct(raw: Any, read: Callable[[int], Any], kind: Any) -> tuple[Any, Any]:
    coded = raw.dictionary_encode()
    return coded.indices, pa.array(map(read, coded.dictionary.to_pylist()), kind)


def _text(raw: Any) -> Any:
    indices, texts = _by_distinct(raw, read_text, pa.string())
    coded = texts.dictionary_encode()  # two paddings of one text are one value
    return coded.take(indices)


def _conditions(raw: Any) -> Any:
    indices, lists = _by_distinct(raw, read_conditions, pa.list_(pa.string()))
    return lists.take(indices)


_FORMS: dict[str, Callable[[Any], Any]] = {
    "text": _text,
    "conditions": _conditions,
    "digits": lambda raw: pc.cast(raw, pa.string()),
}


def allocate(source: Source, capacity: int) -> tuple[int, int, int, Any, Any]:
    """A column as the core wants it."""
    offset, width = FIELDS[source.field]
    validity = None if source.null is None else pa.allocate_buffer(capacity // 8)
    return offset, width, source.null or 0, pa.allocate_buffer(capacity * width), validity


def to_array(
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
