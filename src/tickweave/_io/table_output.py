"""Writes tables as Parquet, or as CSV that is safe to open in a spreadsheet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet


def _as_text_in_spreadsheets(table: Any) -> Any:
    """An apostrophe goes before any text that a spreadsheet would run as a formula."""
    for index, cells in enumerate(table.columns):
        if pa.types.is_string(cells.type):
            is_formula = pc.and_not(
                pc.match_substring_regex(cells, r"^[-+=@\t\r]"),
                pc.match_substring_regex(cells, r"^[-+][\d.]+([eE][-+]?\d+)?$"),
            )
            guarded = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
            table = table.set_column(index, table.field(index), guarded)
    return table


@contextmanager
def table_writer(
    output: BinaryIO | None, schema: Any, as_parquet: bool
) -> Iterator[Callable[[Any], None]]:
    """Give a function that writes the schema's columns of a table; with no output, nowhere."""
    if output is None:
        yield lambda table: None
    elif as_parquet:
        with pyarrow.parquet.ParquetWriter(output, schema) as writer:
            yield lambda table: writer.write_table(table.select(schema.names))
    else:
        with pyarrow.csv.CSVWriter(output, schema) as writer:
            yield lambda table: writer.write_table(
                _as_text_in_spreadsheets(table.select(schema.names))
            )
