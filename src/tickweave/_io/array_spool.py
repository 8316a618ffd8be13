"""Keeps NumPy arrays, compressed, in memory at first and then in a temporary file."""

import tempfile
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._errors import os_errors_at

MOST_BYTES_IN_MEMORY = 32 << 20


class Spooled(NamedTuple):
    offset: int
    size: int
    shape: tuple[int, ...]
    kind: Any


class ArraySpool(ExitStack):
    """Every array must be added before any is read. The file is removed when this is closed."""

    def __init__(self) -> None:
        super().__init__()
        self._file = self.enter_context(tempfile.SpooledTemporaryFile(MOST_BYTES_IN_MEMORY))  # noqa: SIM115

    def add(self, array: Any) -> Spooled:
        data, offset = pa.compress(array.reshape(-1).view(np.uint8), "lz4"), self._file.tell()
        with os_errors_at(f"{tempfile.gettempdir()} (set TMPDIR): cannot write"):
            self._file.write(data)
        return Spooled(offset, len(data), array.shape, array.dtype)

    def read(self, kept: Spooled) -> Any:
        """Return a copy of the array, which the caller may change."""
        self._file.seek(kept.offset)
        size = int(np.prod(kept.shape)) * kept.kind.itemsize
        data = pa.decompress(self._file.read(kept.size), size, "lz4")
        return np.frombuffer(data, kept.kind).reshape(kept.shape)
