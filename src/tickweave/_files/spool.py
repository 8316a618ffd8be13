"""Keeps a load's trades until its end, since the rows that put a trade in doubt come later."""

import datetime as dt
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa

from .._errors import InputError
from .._tables import amendments
from .._tables.repeats import ReadTrades

MOST_BYTES_IN_MEMORY = 32 << 20

_COLUMNS = [*amendments.COLUMNS, "flags", "message_type", "conditions", "side"]


class TradeSpool(ExitStack):
    """The first batches stay in memory. The rest go to a temporary folder, until it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: dict[dt.date, list[Any]] = defaultdict(list)  # batches and paths
        self._size, self._numbers = 0, count()

    @cached_property
    def _folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tickweave-")))

    def _write(self, rows: Any) -> Path:
        path = self._folder / str(next(self._numbers))
        settings = pa.ipc.IpcWriteOptions(compression="lz4")
        try:
            with (
                pa.OSFile(os.fsencode(path), "wb") as file,
                pa.ipc.new_stream(file, rows.schema, options=settings) as writer,
            ):
                writer.write(rows)
        except OSError as error:
            raise InputError(f"{self._folder}: cannot write: {error}; set TMPDIR") from None
        return path

    def add(self, date: dt.date, trades: Any) -> None:
        rows = trades.select(_COLUMNS)
        self._size += rows.get_total_buffer_size()
        self._parts[date].append(rows if self._size <= MOST_BYTES_IN_MEMORY else self._write(rows))

    def _read(self, date: dt.date, columns: list[str]) -> Iterator[Any]:
        settings = pa.ipc.IpcReadOptions(included_fields=list(map(_COLUMNS.index, columns)))
        for part in self._parts[date]:
            if isinstance(part, Path):
                with pa.OSFile(os.fsencode(part)) as file:
                    part = pa.ipc.open_stream(file, options=settings).read_next_batch()
            yield part.select(columns)

    def readers(self, dates: Iterable[dt.date]) -> dict[dt.date, ReadTrades]:
        return {date: partial(self._read, date) for date in dates}
