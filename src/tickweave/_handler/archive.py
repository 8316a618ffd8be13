"""Writes a run's archive: a folder of numbered pcapng files, and its settings."""

import datetime as dt
import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path

from .._config import File
from .._core import Reactor
from .._errors import InputError
from .._io.output import replacing, sync_folder
from .config import Channel, as_table

FORMAT_VERSION = 1
SETTINGS = "settings.json"
IDLE_SECONDS = 0.01
RETRY_SECONDS = 1.0
SYNC_SECONDS = 1.0


def make_run_folder(archive: File, channels: list[Channel]) -> Path:
    folder = Path(archive, f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S.%f}Z")
    settings = {"format_version": FORMAT_VERSION, "channels": list(map(as_table, channels))}
    try:
        folder.mkdir(parents=True)
        with replacing(folder / SETTINGS) as file:
            file.write(json.dumps(settings, indent=2).encode() + b"\n")
        for each in folder.parent, folder.resolve().parent.parent:
            with suppress(PermissionError):  # then it is an old folder, which this did not make
                sync_folder(each)
    except OSError as error:
        raise InputError(f"archive: cannot write in {archive}: {error.strerror}") from None
    return folder


class ArchiveWriter:
    """Empties the reactor's archive queue. A failure skips a file's number, to mark the loss."""

    def __init__(
        self, reactor: Reactor, folder: Path, file_bytes: int, alarm: Callable[[str], None]
    ) -> None:
        self.unwritten, self.has_ended = 0, threading.Event()
        self._reactor, self._folder = reactor, folder
        self._file_bytes, self._alarm = file_bytes, alarm
        self._header = reactor.take_archive()[0]
        self._file: FileIO | None = None
        self._number = self._size = self._reported = 0
        self._synced_size = self._unsynced = 0  # bytes on the disk, and inputs that may not be
        self._retry_at = self._report_at = self._sync_at = 0.0
        self._cause = ""

    def _close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
        self._file = None

    def _sync(self) -> None:
        if self._file and self._unsynced:
            os.fsync(self._file.fileno())
        self._synced_size, self._unsynced = self._size, 0
        self._sync_at = time.monotonic() + SYNC_SECONDS

    def _write(self, data: bytes) -> None:
        if self._file is None:
            self._number += 1
            self._file = FileIO(self._folder / f"{self._number:06d}.pcapng", "x")
            self._size = self._synced_size = 0
            sync_folder(self._folder)
            data = self._header + data
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]
        self._size += len(data)

    def _give_up_file(self, error: OSError) -> None:
        """Keep the whole blocks, if the disk will vouch for them."""
        self._cause = f"{self._folder}: {error.strerror}"
        if self._file:
            with suppress(OSError):
                self._file.truncate(self._size)
                self._sync()
        self.unwritten += self._unsynced
        self._unsynced = 0
        self._close()
        self._number += 1
        self._retry_at = time.monotonic() + RETRY_SECONDS

    def _store(self, data: bytes, count: int) -> None:
        if time.monotonic() >= self._retry_at:
            try:
                self._write(data)
            except OSError as error:
                self._give_up_file(error)
            else:
                self._unsynced += count
                return
        self.unwritten += count

    def _settle(self, *, is_last: bool) -> None:
        """Sync each second, so that no one sync takes long enough to overflow the queue."""
        is_finished = is_last or self._size >= self._file_bytes
        if self._file is None or not (is_finished or time.monotonic() >= self._sync_at):
            return
        try:
            self._sync()
        except OSError as error:  # a second fsync could succeed although the data is gone
            self.unwritten += self._unsynced
            self._size, self._unsynced = self._synced_size, 0
            self._give_up_file(error)
        if is_finished:
            self._close()

    def report(self, *, at_once: bool = False) -> None:
        """Another thread calls it, since this one may be stuck in a write."""
        lost = self.unwritten + self._reactor.counters()["unarchived"]
        if lost > self._reported and (at_once or time.monotonic() >= self._report_at):
            cause = self._cause or "the disk is too slow; raise archive_buffer_bytes"
            self._cause = ""
            self._alarm(f"{lost - self._reported:,} inputs were not archived: {cause}")
            self._reported, self._report_at = lost, time.monotonic() + RETRY_SECONDS

    def run(self) -> None:
        while True:
            is_last = self.has_ended.is_set()
            data, count = self._reactor.take_archive()
            if count:
                self._store(data, count)
            self._settle(is_last=is_last and not count)
            if is_last and not count:
                return
            if len(data) < 65_536:
                self.has_ended.wait(IDLE_SECONDS)
