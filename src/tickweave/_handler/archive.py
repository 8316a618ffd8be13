"""Writes and replays a run's archive: a folder of numbered pcapng files and its settings."""

import datetime as dt
import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._config import File
from .._core import Reactor
from .._errors import InputError, os_errors_at
from .._io.appender import DiskWriter, Piece
from .._io.output import replacing, sync
from .config import Channel, as_table

FORMAT_VERSION = 1
SETTINGS = "settings.json"
IDLE_SECONDS = 0.01
RETRY_SECONDS = 1.0
PIECE_SIZE = 1 << 20


def make_run_folder(archive: File, channels: list[Channel]) -> Path:
    folder = Path(archive, f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S.%f}Z")
    settings = {"format_version": FORMAT_VERSION, "channels": list(map(as_table, channels))}
    with os_errors_at(f"archive: cannot write in {archive}"):
        folder.mkdir(parents=True)
        with replacing(folder / SETTINGS) as file:
            file.write(json.dumps(settings, indent=2).encode() + b"\n")
        for each in folder.parent, folder.resolve().parent.parent:
            with suppress(PermissionError):  # then it is an old folder, which this did not make
                sync(each)
    return folder


class ArchiveWriter(DiskWriter):
    """Empties the reactor's archive queue. A failure skips a file's number, to mark the loss."""

    def __init__(
        self, reactor: Reactor, folder: Path, file_bytes: int, alarm: Callable[[str], None]
    ) -> None:
        super().__init__()
        self.has_ended = threading.Event()
        self._reactor, self._folder = reactor, folder
        self._file_bytes, self._alarm = file_bytes, alarm
        self._header = reactor.take_archive()[0]
        self._number, self._size, self._has_loss = 1, 0, False
        self._retry_at = self._report_at = 0.0
        self._reported, self._cause = 0, ""

    @property
    def unwritten(self) -> int:
        return self._failed + self._reactor.counters()["unarchived"]

    def report(self, *, at_once: bool = False) -> None:
        """Another thread calls it, since the writer's own may be stuck in a write."""
        lost = self.unwritten
        if lost > self._reported and (at_once or time.monotonic() >= self._report_at):
            cause = self._cause or "the disk is too slow; raise archive_buffer_bytes"
            self._cause = ""
            self._alarm(f"{lost - self._reported:,} inputs were not archived: {cause}")
            self._reported, self._report_at = lost, time.monotonic() + RETRY_SECONDS

    def _note_loss(self, piece: Piece, cause: str, unsynced_from: int | None = None) -> None:
        """What was not synced is cut off, since it may hold the entry that marks a clean ending."""
        self._has_loss, self._cause = True, cause
        self._retry_at = time.monotonic() + RETRY_SECONDS
        if unsynced_from is not None:
            with suppress(OSError):
                self._files[piece.path].truncate(unsynced_from)

    def _write_next(self) -> bool:
        if self._has_loss or self._size >= self._file_bytes:
            self._close(*self._files)
            self._number += 2 if self._has_loss else 1
            self._size, self._has_loss = 0, False
        is_last = self.has_ended.is_set()
        data, count = self._reactor.take_archive()
        if time.monotonic() < self._retry_at:
            self._failed += count
        elif count:
            self._size += len(data)
            path = self._folder / f"{self._number:06d}.pcapng"
            self._write(Piece(path, self._header, data, count))
        if len(data) < 65_536:
            self.has_ended.wait(IDLE_SECONDS)
        return count > 0 or not is_last


def find_run(path: File) -> tuple[Path, list[dict[str, Any]]]:
    """A run's folder and its channels, from that folder or from an archive of one run."""
    runs = sorted(
        each.parent for pattern in (SETTINGS, f"*/{SETTINGS}") for each in Path(path).glob(pattern)
    )
    if len(runs) != 1:
        found = (
            f"name one of its runs, such as {runs[-1].name}"
            if runs
            else f"there is no {SETTINGS} in it"
        )
        raise InputError(f"{path}: {found}")
    try:
        settings = json.loads((runs[0] / SETTINGS).read_bytes())
        version, channels = int(settings["format_version"]), list(settings["channels"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{runs[0] / SETTINGS}: it cannot be read: {error!r}") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{runs[0]}: its format is {version}; upgrade tickweave to read it")
    return runs[0], channels


def replay(reactor: Reactor, folder: Path, is_stopping: Callable[[], bool]) -> None:
    """Files may have been compressed since they were written."""
    from .._io.inputs import Input

    numbered = {
        int(path.name.partition(".")[0]): path for path in folder.glob("[0-9]" * 6 + "*.pcapng*")
    }
    for number in range(1, max(numbered, default=1) + 1):
        if number not in numbered:
            raise InputError(
                f"{folder}: file {number:06d} is missing, so the run cannot be followed further"
            )
        with Input(numbered[number]) as source:
            kept, offset = b"", 0
            while (piece := source.read(PIECE_SIZE)) and not is_stopping():
                used, cause = reactor.replay(kept := kept + piece, offset == 0)
                kept, offset = kept[used:], offset + used
                if cause:
                    raise InputError(f"{source.name}: offset {offset}: {cause}")
        if is_stopping():
            return
        if kept or source.was_cut:
            raise InputError(f"{source.name}: offset {offset}: it is cut short")
