"""A connection's raw frames, in the recording format that `tickweave load` reads."""

import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from .._core import RecordingCore
from .._errors import os_errors_at
from .._io.appender import Appender, Piece
from .._merge.archive_format import END_OF_DAY, HEADER, UNWRITTEN, VERSION
from .._net.tasks import every, running

FLUSH_SECONDS = 0.1
LEAST_PIECE_BYTES, MOST_PIECE_BYTES = 1 << 16, 1 << 20


def _as_one_line(payload: bytes, is_text: bool) -> bytes:
    """JSON means the same with its line ends as spaces. Anything else is wrapped in JSON."""
    with suppress(UnicodeDecodeError):
        text = payload.decode()
        if text.lstrip(" \t\r\n")[:1] in ("{", "["):
            return payload.replace(b"\n", b" ").replace(b"\r", b" ").lstrip(b" \t")
        if is_text:
            return msgspec.json.encode({"text": text})
    return msgspec.json.encode({"base64": payload})


class FrameArchive(RecordingCore):
    as_one_line = staticmethod(_as_one_line)

    def __init__(self, appender: Appender, folder: Path, venue: str) -> None:
        self._appender, self._folder = appender, folder
        self._header = b"%s%d %s\n" % (HEADER, VERSION, venue.encode())
        self._run = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{os.getpid()}"
        self._path: Path | None = None
        self._room = 0

    def make_room(self, size: int) -> None:
        """The piece in hand has no room for a line of this size, so write it and begin another."""
        self.flush()
        room = max(size, min(2 * self._room, MOST_PIECE_BYTES), LEAST_PIECE_BYTES)
        if room != self._room:
            self._room = room
            self.start_piece(room)

    def flush(self) -> None:
        if count := self.count:
            self._append(self.first_ns, self.take_lines(), count)

    def note_connection(self, url: str, time_ns: int) -> None:
        """Only the scheme and host are written, since the rest of a URL may hold a key."""
        self.flush()
        parts, (seconds, nanoseconds) = urlsplit(url), divmod(time_ns, 10**9)
        line = f"{parts.scheme}://{parts.netloc} <-> {seconds}.{nanoseconds:09}\n"
        self._append(time_ns, line.encode(), 0)

    def _append(self, time_ns: int, data: bytes, count: int) -> None:
        day = time.strftime("%Y-%m-%d", time.gmtime(time_ns // 10**9))
        path = self._folder / f"{day}.{self._run}.txt"
        if count and self._path and self._path < path:  # one connection has spanned midnight
            self._appender.append(Piece(self._path, self._header, END_OF_DAY, 0))
        self._path = path
        self._appender.append(Piece(path, self._header, data, count))


class Archives:
    """All the frame archives of a process, under one folder. With no folder, nothing is kept."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._archives: list[FrameArchive] = []
        self._appender: Appender | None = None

    @property
    def unarchived(self) -> int:
        return self._appender.unwritten if self._appender else 0

    def add(self, source: str, region: str, venue: str | None) -> FrameArchive | None:
        if not (self._folder and self._appender):
            return None
        self._archives.append(
            FrameArchive(self._appender, self._folder / source / region, venue or "other")
        )
        return self._archives[-1]

    def _flush(self) -> None:
        for archive in self._archives:
            archive.flush()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        if self._folder is None:
            yield
            return
        with os_errors_at(f"archive {self._folder}"):
            self._folder.mkdir(parents=True, exist_ok=True)
        self._appender = Appender("archive", UNWRITTEN)
        try:
            async with running(every(FLUSH_SECONDS, self._flush)):
                yield
        finally:
            self._flush()
            self._appender.stop()
