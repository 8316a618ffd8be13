"""Streams a CSV or Parquet file of tick copies as tables with the Arbiter's column names."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from .._core import FIELDS
from . import cells as cell_readers
from .column_files import ColumnFile
from .inputs import Input

RECEIPTS = ("receipt_ns", "receipt_us", "receipt_ms", "receipt_time")
ARGUMENTS = (*FIELDS, *RECEIPTS[1:])

NS_PER_UNIT = dict(zip(RECEIPTS, (1, 10**3, 10**6, 10**9), strict=True))
_DIGITS_IN_FULL = {"receipt_ns": 19, "receipt_us": 16, "receipt_ms": 13}
_OTHER_UNITS = "the units are receipt_time (seconds), receipt_ms, receipt_us and receipt_ns"


class TickFile(ColumnFile):
    def __init__(self, source: Input, column_map: Mapping[str, str]) -> None:
        titles = {argument: [argument] for argument in ARGUMENTS}
        super().__init__(source, titles, column_map, doubts_last_row=True)
        receipt = min(RECEIPTS, key=lambda name: (name not in column_map, name not in self.found))
        for other in set(RECEIPTS) - {receipt}:
            self.found.pop(other, None)
        self.require("symbol", "sequence_id", receipt)
        self.receipt = receipt
        used = set(self.found.values())
        self.unread = [title for at, title in enumerate(self.header) if title and at not in used]

    def _keeps_last_row(self, separator: str, row: bytes) -> bool:
        """A row that ends in a recent time with all its digits is whole, even with no line end."""
        cells = row.split(separator.encode())
        is_whole = len(cells) == len(self.header) and any(
            self.found.get(name) == len(cells) - 1
            and cells[-1].strip().isdigit()
            and len(cells[-1].strip()) == digits
            for name, digits in _DIGITS_IN_FULL.items()
        )
        return is_whole or super()._keeps_last_row(separator, row)

    def _convert(self, name: str, cells: Any) -> Any:
        if name in ("sequence_id", "previous_id"):
            return cell_readers.read_ids(cells, name, decimal_comma=self.decimal_comma)
        if name in ("price", "volume"):
            return cell_readers.read_amounts(cells, name, decimal_comma=self.decimal_comma)
        if name in RECEIPTS:
            cell_readers.require(cells, name)
            return cell_readers.read_times(cells, name, NS_PER_UNIT[name], _OTHER_UNITS)
        return cells if name in ("channel", "session") else cells.cast(pa.string())

    def __iter__(self) -> Iterator[Any]:
        for table in self.tables(self._convert):
            names = ["receipt_ns" if name in RECEIPTS else name for name in table.column_names]
            if "region" not in names:
                table = table.append_column("region", pa.repeat(self.source.name, len(table)))
                names.append("region")
            yield table.rename_columns(names)
