"""Decompresses an input in large pieces, losing nothing if it turns out to be cut."""

import bz2
import io
import lzma
import queue
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from xopen import xopen

PIECE_SIZE = 1 << 20
PIECES_AHEAD = 4
STORED_PIECE_SIZE = 1 << 16

_Piece = memoryview | Exception


def _zstd_decompressor() -> Any:
    """It allows the longest window, which `zstd --long=31` uses."""
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    window = zstd.DecompressionParameter.window_log_max
    return zstd.ZstdDecompressor(options={window: window.bounds()[1]})


def _member_pieces(
    new_decompressor: Callable[[], Any], stored: io.BufferedReader
) -> Iterator[_Piece]:
    """Decompress one member or frame after another. Zeros may pad them.

    The file classes of xz and bzip2 take a damaged later member for the end of the file, and say
    nothing, so they are not used.
    """
    decompressor = None
    data = b""
    while data or (data := stored.read1(STORED_PIECE_SIZE)):
        if decompressor is None and not (data := data.lstrip(b"\0")):
            continue
        decompressor = decompressor or new_decompressor()
        while not decompressor.eof and (data or not decompressor.needs_input):
            piece, data = decompressor.decompress(data, PIECE_SIZE), b""
            if piece:
                yield memoryview(piece)
        if decompressor.eof:
            data, decompressor = decompressor.unused_data, None
    yield EOFError() if decompressor else memoryview(b"")


def _gzip_pieces(stored: io.BufferedReader) -> Iterator[_Piece]:
    """At a cut, the fast gzip readers raise with part of a piece decompressed.

    The file object would drop that, so we read from the buffered reader under it, whose position
    then counts it.
    """
    with xopen(stored, "rb", threads=0, format="gz") as file:
        stream, offset, size = vars(file)["_buffer"], 0, -1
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


# A zstd file may start with a skippable frame, as those of pzstd do.
_FORMATS: dict[bytes, Callable[[io.BufferedReader], Iterator[_Piece]]] = {
    rb"\x1f\x8b": _gzip_pieces,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(_member_pieces, _zstd_decompressor),
    rb"\xfd7zXZ\x00": partial(_member_pieces, lzma.LZMADecompressor),
    rb"BZh[1-9]": partial(_member_pieces, bz2.BZ2Decompressor),
}


def _ending_in_any_error(pieces: Iterator[_Piece]) -> Iterator[_Piece]:
    try:
        yield from pieces
    except Exception as error:  # each decompressor has errors of its own
        yield error


def find_pieces(stored: io.BufferedReader) -> Iterator[_Piece] | None:
    """Return None if the content is not compressed. The last piece is empty, or an error."""
    head = stored.peek(6)
    for magic, pieces in _FORMATS.items():
        if re.match(magic, head):
            return _ending_in_any_error(pieces(stored))
    return None


class Decompressed:
    """Decompression costs more than all the rest, so it may run ahead on a thread of its own."""

    def __init__(self, pieces: Iterator[_Piece], *, read_ahead: bool) -> None:
        self._pieces = pieces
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
