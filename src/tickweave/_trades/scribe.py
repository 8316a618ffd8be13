"""Appends to files on a thread of its own, so that a slow or full disk never stalls a feed."""

import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

logger = logging.getLogger("tickweave")

MOST_WAITING_BYTES = 256 << 20


class Piece(NamedTuple):
    """`header` starts the file, if this is its first piece. `count` is of the records in it."""

    path: Path
    header: bytes
    data: bytes
    count: int  # type: ignore[assignment]  # it hides tuple.count


class Scribe:
    """One thread gives it work. What it cannot write is counted, and the file stays whole."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._files: dict[Path, FileIO] = {}
        self._given = self._dropped = 0  # the giver's
        self._done = self._failed = 0  # the thread's
        self._trouble = ""
        self._thread = threading.Thread(target=self._run, name="tickweave-scribe", daemon=True)
        self._thread.start()

    @property
    def unwritten(self) -> int:
        return self._dropped + self._failed

    def append(self, piece: Piece) -> None:
        if self._given - self._done > MOST_WAITING_BYTES:
            self._dropped += piece.count
            self._complain("the disk is too slow")
        else:
            self._given += len(piece.data)
            self._work.put(lambda: self._write(piece))

    def close_files(self) -> Future[None]:
        """The future is done once all that came before is in its file."""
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
        while work := self._work.get():
            work()

    def _close_files(self) -> None:
        while self._files:
            with suppress(OSError):
                self._files.popitem()[1].close()

    def _open(self, path: Path) -> FileIO:
        """A folder has one open file at a time."""
        if path not in self._files:
            for old in [each for each in self._files if each.parent == path.parent]:
                self._files.pop(old).close()
            path.parent.mkdir(parents=True, exist_ok=True)
            self._files[path] = FileIO(path, "a")
        return self._files[path]

    def _write(self, piece: Piece) -> None:
        try:
            file = self._open(piece.path)
            start = file.seek(0, 2)
            rest = memoryview(piece.data if start else piece.header + piece.data)
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                file.truncate(start)
                raise
            self._trouble = ""
        except OSError as error:
            self._failed += piece.count
            self._complain(f"{piece.path}: {error.strerror}")
        self._done += len(piece.data)
