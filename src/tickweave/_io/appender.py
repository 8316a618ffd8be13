"""Appends to files on a thread of its own, so that a slow or full disk never stalls a feed."""

import logging
import os
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from .output import sync_folder

logger = logging.getLogger("tickweave")

MOST_WAITING_BYTES = 256 << 20
SYNC_SECONDS = 1.0


class Piece(NamedTuple):
    """`header` starts the file, if this is its first piece. `count` is of the records in it."""

    path: Path
    header: bytes
    data: bytes
    count: int  # type: ignore[assignment]  # it hides tuple.count


class Appender:
    """One thread gives it work. What it cannot write is counted, and the file stays whole.

    After such a loss, the line `loss_mark` goes before whatever is next written in that folder. So
    a later line that marks a clean ending can never hide the loss. Files are synced each second.
    """

    def __init__(self, what: str, loss_mark: bytes) -> None:
        self._what, self._loss_mark = what, loss_mark
        self._owed: dict[Path, Piece] = {}  # by folder: a piece that was lost, without its data
        self._unsynced: Counter[Path] = Counter()  # of records
        self._sync_at = 0.0
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._files: dict[Path, FileIO] = {}
        self._given = self._dropped = 0  # the giver's
        self._done = self._failed = 0  # the thread's
        self._trouble = ""
        self._thread = threading.Thread(target=self._run, name="tickweave-appender", daemon=True)
        self._thread.start()

    @property
    def unwritten(self) -> int:
        return self._dropped + self._failed

    def append(self, piece: Piece) -> None:
        if self._given - self._done > MOST_WAITING_BYTES:
            self._dropped += piece.count
            self._complain("the disk is too slow")
            lost = piece._replace(data=b"", count=0)
            self._work.put(lambda: self._note_loss(lost))
        else:
            self._given += len(piece.data)
            self._work.put(lambda: self._write(piece))

    def close_files(self) -> Future[None]:
        """The future is done once all that came before is in its file, and on the disk."""
        done = Future[None]()
        done.set_running_or_notify_cancel()
        self._work.put(self._close_files)
        self._work.put(lambda: done.set_result(None))
        return done

    def stop(self) -> None:
        self.close_files()
        self._work.put(None)
        self._thread.join()

    def _complain(self, trouble: str) -> None:
        if trouble != self._trouble:
            logger.error(
                "the %s is losing records: %s", self._what, trouble, extra={"alarm": "DISK_FAILURE"}
            )
        self._trouble = trouble

    def _run(self) -> None:
        while True:
            with suppress(queue.Empty):
                if (work := self._work.get(timeout=SYNC_SECONDS)) is None:
                    return
                work()
            if time.monotonic() >= self._sync_at:
                for path in list(self._unsynced):
                    self._sync(path)
                self._sync_at = time.monotonic() + SYNC_SECONDS

    def _note_loss(self, piece: Piece) -> None:
        self._owed[piece.path.parent] = piece._replace(data=b"", count=0)

    def _fail(self, piece: Piece, error: OSError) -> None:
        self._failed += piece.count
        self._note_loss(piece)
        self._complain(f"{piece.path}: {error.strerror}")

    def _sync(self, path: Path) -> None:
        if path in self._unsynced:
            count = self._unsynced.pop(path)
            try:
                os.fsync(self._files[path].fileno())
            except OSError as error:
                self._fail(Piece(path, b"", b"", count), error)

    def _close(self, path: Path) -> None:
        self._sync(path)
        with suppress(OSError):
            self._files.pop(path).close()

    def _close_files(self) -> None:
        for piece in list(self._owed.values()):
            self._write(piece)
        for path in list(self._files):
            self._close(path)

    def _open(self, path: Path) -> FileIO:
        """A folder has one open file at a time. A new file's name is synced at once."""
        if path not in self._files:
            for old in [each for each in self._files if each.parent == path.parent]:
                self._close(old)
            new = [each for each in (path, *path.parents) if not each.exists()]
            path.parent.mkdir(parents=True, exist_ok=True)
            self._files[path] = FileIO(path, "a")
            for each in new:
                sync_folder(each.parent)
        return self._files[path]

    def _write(self, piece: Piece) -> None:
        try:
            file = self._open(piece.path)
            start, mark = file.seek(0, 2), self._loss_mark * (piece.path.parent in self._owed)
            rest = memoryview((b"" if start else piece.header) + mark + piece.data)
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                file.truncate(start)
                raise
            self._owed.pop(piece.path.parent, None)
            self._unsynced[piece.path] += piece.count
            self._trouble = ""
        except OSError as error:
            self._fail(piece, error)
        self._done += len(piece.data)
