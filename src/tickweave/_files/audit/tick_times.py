"""Refuses ticks whose times are in another unit than their column says."""

from typing import Any

import numpy as np

from ..._errors import InputError
from ..._io.tick_files import NS_PER_UNIT, TickFile

# In 1973. Earlier times are either in a larger unit, or from a clock that does not start in 1970.
_EARLIEST_DATED_NS = 10**17

# From 2001 to 2096.
_RECENT_NS = range(10**18, 4 * 10**18)


class TimeCheck:
    """Times from another starting point can still be compared, but only with one another."""

    def __init__(self, files: list[TickFile]) -> None:
        self._files, self._undated_files = files, set[int]()
        self._first_undated: str | None = None
        self._first_dated: str | None = None

    def _place(self, table: Any, row: int) -> str:
        file: TickFile = self._files[table["file"][row].as_py()]
        return file.place(table["position"][row].as_py())

    def _refuse_larger_unit(self, table: Any, row: int) -> None:
        file = self._files[table["file"][row].as_py()]
        number = table["receipt_ns"][row].as_py() // NS_PER_UNIT[file.receipt]
        for name, ns_per_unit in NS_PER_UNIT.items():
            if number * ns_per_unit in _RECENT_NS:
                raise InputError(
                    f"{self._place(table, row)}: {file.receipt} {number} falls in 1970, but would "
                    f"be recent as {name}; rename the column, or give --column {name}=NAME if "
                    "every file has that unit"
                )

    def add(self, table: Any) -> None:
        is_dated = table["receipt_ns"].to_numpy() >= _EARLIEST_DATED_NS
        undated = np.flatnonzero(~is_dated)
        files, firsts = np.unique(table["file"].to_numpy()[undated], return_index=True)
        for file, row in zip(files.tolist(), undated[firsts].tolist(), strict=True):
            if file not in self._undated_files:
                self._undated_files.add(file)
                self._refuse_larger_unit(table, row)
                self._first_undated = self._first_undated or self._place(table, row)
        if is_dated.any():
            self._first_dated = self._first_dated or self._place(table, int(is_dated.argmax()))
        if self._first_undated and self._first_dated:
            raise InputError(
                f"{self._first_undated}: its time is before 1973, unlike that of "
                f"{self._first_dated}; count every time from 1970, in the unit of its column"
            )
