"""An output file that appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from .._errors import InputError

_COMPRESSED = (".gz", ".xz", ".zst", ".bz2")


def format_suffix(path: Path) -> str:
    """The suffix that names the format: .pcap for a.pcap.gz."""
    return (Path(path.stem) if path.suffix in _COMPRESSED else path).suffix.lower()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside the file, compressed as its suffix says, and rename on success."""
    in_place = path.exists() and not path.is_file()  # a pipe or a device
    target = path if in_place else path.resolve()
    partial_name = f".partial-{os.urandom(8).hex()}{path.suffix}"
    partial = target if in_place else target.with_name(partial_name)
    try:
        with xopen(partial, "wb", threads=0) as stream:
            yield stream
        if not in_place:
            partial.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from None
    finally:
        if not in_place and partial.exists():
            partial.unlink()
