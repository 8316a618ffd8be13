"""Reads a decompressing stream in large pieces, losing nothing if it turns out to be cut."""

import gzip
import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

PIECE_SIZE = 1 << 20
PIECES_AHEAD = 4

_Piece = memoryview | Exception


def _pieces(stream: Any) -> Iterator[_Piece]:
    """The last piece is empty, or an error.

    At a cut, the fast gzip readers raise with part of a piece decompressed. The file object would
    drop that, so we read from the buffered reader under it, whose position then counts it.
    """
    stream = vars(stream)["_buffer"] if isinstance(stream, gzip.GzipFile) else stream
    offset, size = 0, -1
    try:
        while size:
            piece = memoryview(bytearray(PIECE_SIZE))
            size = stream.readinto1(piece)
            offset += size
            yield piece[:size]
    except EOFError as error:
        if size := stream.tell() - offset:
            yield piece[:size]
        yield error
    except Exception as error:  # each decompressor has errors of its own
        yield error


class Decompressed:
    """Decompression costs more than all the rest, so it may run ahead on a thread of its own."""

    def __init__(self, stream: Any, *, read_ahead: bool) -> None:
        self._pieces = _pieces(stream)
        self._piece = memoryview(b"")
        self._ahead: queue.Queue[_Piece] = queue.Queue(PIECES_AHEAD)
        self._stopping = False
        self._thread = threading.Thread(target=self._fill, daemon=True) if read_ahead else None
        if self._thread:
            self._thread.start()

    def _fill(self) -> None:
        for piece in self._pieces:
            self._ahead.put(piece)
            if self._stopping:
                break

    def readinto1(self, buffer: memoryview) -> int:
        if not self._piece:
            piece = self._ahead.get() if self._thread else next(self._pieces)
            if isinstance(piece, Exception):
                raise piece
            self._piece = piece
        size = min(len(buffer), len(self._piece))
        buffer[:size], self._piece = self._piece[:size], self._piece[size:]
        return size

    def stop(self) -> None:
        self._stopping = True
        while self._thread and self._thread.is_alive():
            with suppress(queue.Empty):
                self._ahead.get_nowait()
            self._thread.join(0.001)
