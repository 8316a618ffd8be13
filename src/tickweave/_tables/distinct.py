"""Finds the distinct rows of a stream, in time that grows only with its length."""

from collections.abc import Iterable
from typing import Any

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
