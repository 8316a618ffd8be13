"""A run of a handler over files or a store."""

import threading
import time
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from .._config import File
from .._files.options import Options
from .._replay.inputs import read_blocks
from .._replay.playback import check_selection
from .._tables.row_fields import KINDS
from .._tables.selection import Selection
from .config import Settings
from .dispatch import Callbacks
from .file_core import FileCore
from .records import NULL
from .run import Run


class Files(NamedTuple):
    """What `Handler.from_files` was given. `speed` is None for as fast as it is read."""

    paths: list[File]
    options: Options
    speed: float | None


class Pacer:
    """Says when rows are due, by their times of receipt, or else of their events.

    The clock starts at the first row in the selection's range, and rows outside it never wait.
    """

    def __init__(self, speed: float, selection: Selection) -> None:
        self._speed, self._selection = speed, selection
        self._origin: tuple[int, float] | None = None  # a time of the rows, and of this host

    def due_times(self, rows: Any) -> Any:
        """Return each row's time by `time.monotonic`. They never fall."""
        events, receipts = (rows[name].astype(np.int64) for name in ("ts_event", "ts_recv"))
        is_paced = (events >= self._selection.start_ns) & (events < self._selection.end_ns)
        is_paced &= rows["kind"] < KINDS.index("reference")  # a definition may be old
        times = np.where(receipts == NULL, events, receipts)
        if self._origin is None and is_paced.any():
            self._origin = int(times[is_paced.argmax()]), time.monotonic()
        first_ns, started = self._origin or (0, 0.0)
        seconds = (np.where(is_paced, times, first_ns) - first_ns) / 1e9 / self._speed
        return np.maximum.accumulate(np.where(is_paced, started + seconds, 0.0))


class FileRun(Run):
    """It reads the first block before it starts, so that a bad input is an error of `start`."""

    core: FileCore

    def __init__(
        self, files: Files, selection: Selection, settings: Settings, callbacks: Callbacks
    ) -> None:
        super().__init__(FileCore(settings, selection), settings, callbacks)
        self._selection, self._takes_records = selection, callbacks.takes_records
        self._pacer = None if files.speed is None else Pacer(files.speed, selection)
        self._interrupted = threading.Event()
        self._blocks = read_blocks(files.paths, selection, files.options)
        self._first = next(self._blocks, None)

    def now_ns(self) -> int:
        return 0

    def _check_symbols(self) -> None:
        """Files have an end of their own, at which an unknown symbol is an error."""

    def _ask_to_stop(self) -> None:
        """Callbacks are given no more records, since the files still hold them."""
        self.core.queue.is_closed |= self._takes_records
        self._interrupted.set()
        super()._ask_to_stop()

    def _give_when_due(self, rows: Any, pacer: Pacer) -> None:
        due, done = pacer.due_times(rows), 0
        while done < len(rows) and not self._interrupted.wait(
            min(due[done] - time.monotonic(), threading.TIMEOUT_MAX)
        ):
            end = max(int(np.searchsorted(due, time.monotonic(), "right")), done + 1)
            self.core.give(rows[done:end])
            done = end

    def _drive(self) -> None:
        block, self._first = self._first, None
        try:
            with closing(self._blocks):
                while block and not self._interrupted.is_set():
                    self.core.open_block(block)
                    if self._pacer:
                        self._give_when_due(block.rows, self._pacer)
                    elif len(block.rows):
                        self.core.give(block.rows)
                    block = next(self._blocks, None)
            if block is None:
                check_selection(self._selection, self.core.newest, self.core.block)
        finally:
            self.core.finish()
