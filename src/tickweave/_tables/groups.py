"""Groups the rows that are equal in some columns."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa


def _merge(tables: list[Any]) -> Any:
    rows = pa.concat_tables(tables)
    return rows.group_by(rows.column_names, use_threads=False).aggregate([])


def distinct_texts(batches: Iterable[Any], columns: list[str]) -> Any:
    """Return the distinct rows of these text columns, as a table.

    What is known is merged with what is new only once the new part is as long.
    """
    schema = pa.schema(dict.fromkeys(columns, pa.string()))
    parts, waiting = [schema.empty_table()], 0
    for rows in batches:
        parts.append(_merge([pa.table(rows).select(columns)]).cast(schema))
        waiting += len(parts[-1])
        if waiting >= len(parts[0]):
            parts, waiting = [_merge(parts)], 0
    return _merge(parts) if waiting else parts[0]


def distinct_rows(batch: Any, columns: Sequence[str]) -> tuple[list[tuple[Any, ...]], Any, Any]:
    """Return the distinct values of some columns of a batch, in order of appearance.

    Also return the first row of each, and each row's index among them. It is quick where most of
    the columns are constant.
    """
    which, count = np.zeros(len(batch), np.int64), min(len(batch), 1)
    for name in columns:
        values = getattr(batch[name], "indices", batch[name])
        if not values[1:].equals(values[:-1]):
            codes = values.dictionary_encode("encode")
            pairs = pa.array(which * len(codes.dictionary) + codes.indices.to_numpy())
            coded = pairs.dictionary_encode() if count > 1 else codes
            which, count = coded.indices.to_numpy().astype(np.int64), len(coded.dictionary)
    if count == 1:
        return [tuple(batch[name][0].as_py() for name in columns)], np.zeros(1, np.int64), which
    firsts = np.maximum.accumulate(which).searchsorted(np.arange(count))
    keys = zip(*(batch[name].take(firsts).to_pylist() for name in columns), strict=True)
    return list(keys), firsts, which


def group_rows(table: Any, columns: Sequence[str]) -> tuple[Any, Any, Any]:
    """Return the groups' keys, the rows' places group by group, and where each group starts."""
    rows = table.select(columns).append_column("row", [np.arange(len(table))])
    groups = rows.group_by(columns, use_threads=False).aggregate([("row", "list")])
    lists = groups["row_list"].combine_chunks()
    return groups.select(columns), lists.values.to_numpy(), lists.offsets.to_numpy()


def by_groups(table: Any, columns: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield each distinct value of the columns, with the places of its rows in order."""
    keys, rows, starts = group_rows(table, columns)
    for at, key in enumerate(zip(*keys.to_pydict().values(), strict=True)):
        yield key, rows[starts[at] : starts[at + 1]]


def count_within_groups(table: Any, columns: Sequence[str]) -> Any:
    """Return each row's place, from 0, among the rows that are equal in these columns."""
    (_, rows, starts), places = group_rows(table, columns), np.empty(len(table), np.int64)
    places[rows] = np.arange(len(table)) - np.repeat(starts[:-1], np.diff(starts))
    return places


def group_numbers(table: Any, columns: Sequence[str]) -> Any:
    """Give the rows that are equal in these columns the same number, from 0."""
    (keys, rows, starts), numbers = group_rows(table, columns), np.empty(len(table), np.int64)
    numbers[rows] = np.repeat(np.arange(len(keys)), np.diff(starts))
    return numbers
