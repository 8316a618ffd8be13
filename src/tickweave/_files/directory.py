"""Completes each day's symbol directory, so that every symbol in its tables has a row."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._core import mark_codes
from .._enums import RowFlag
from .._tables.row_fields import DEPTHS
from .._tables.schemas import Batch, make_rows

# A definition that is carried from an earlier day came in no message, so these columns are null.
_NOT_CARRIED = ("ts_recv", "ts_proc", "channel", "session", "seq", "seq_index", "action")


class Directory:
    def __init__(self) -> None:
        self.seen: dict[dt.date, set[str]] = defaultdict(set)
        self.definitions: dict[dt.date, list[Any]] = defaultdict(list)  # date.min holds given ones
        self._is_code_seen: dict[dt.date, Any] = {}

    def note_codes(self, date: dt.date, symbols: Any) -> None:
        """Remember which codes a dictionary array uses. The last place is for a null's code, -1."""
        seen, size = self._is_code_seen.get(date, np.zeros(1, bool)), len(symbols.dictionary) + 1
        if len(seen) < size:
            seen = self._is_code_seen[date] = np.pad(seen[:-1], (0, size - len(seen) + 1))
        mark_codes(np.frombuffer(symbols.buffers()[1], np.uint32, len(symbols)), seen)

    def name_codes(self, symbols: list[str]) -> None:
        """Fill `seen` from the codes that were noted, given the symbol of each code."""
        for date, seen in self._is_code_seen.items():
            self.seen[date] = {symbols[at] for at in np.flatnonzero(seen[:-1])}

    def _latest_before(self, date: dt.date) -> Any:
        """The last definition of each symbol, unless that deleted it."""
        batches = [
            rows for day in sorted(self.definitions) if day < date for rows in self.definitions[day]
        ]
        table = pa.Table.from_batches(batches or [make_rows("reference", 0, {})])
        places = pa.table(
            {"symbol": table["symbol"].cast(pa.string()), "row": np.arange(len(table))}
        )
        last = places.group_by("symbol").aggregate([("row", "max")])["row_max"]
        table = table.take(np.sort(last.to_numpy()))
        return table.filter(pc.not_equal(table["action"].cast(pa.string()), "delete"))

    def complete(self, date: dt.date, constants: dict[str, Any], *, carry: bool) -> Iterator[Batch]:
        """Yield definitions carried from earlier, and a bare row for each symbol with none.

        A carried definition keeps any columns of DEPTHS that it has.
        """
        known = {
            name for rows in self.definitions.get(date, ()) for name in rows["symbol"].to_pylist()
        }
        if carry:
            earlier = self._latest_before(date)
            names = earlier["symbol"].cast(pa.string())
            earlier = earlier.filter(pc.invert(pc.is_in(names, pa.array(known, pa.string()))))
            known.update(earlier["symbol"].to_pylist())
            columns = {n: earlier[n] for n in earlier.column_names if n not in _NOT_CARRIED}
            if len(earlier):
                rows = make_rows("reference", len(earlier), columns | {"flags": RowFlag.CARRIED})
                for name in (each for each in DEPTHS if each in columns):
                    rows = rows.append_column(name, earlier[name].combine_chunks())
                yield Batch("reference", date, rows)
        if undefined := sorted(self.seen[date] - known):
            columns = constants | {"symbol": undefined, "flags": RowFlag.UNDEFINED}
            yield Batch("reference", date, make_rows("reference", len(undefined), columns))
