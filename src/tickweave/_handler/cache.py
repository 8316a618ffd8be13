"""Writes the instrument cache, whose format is in src/core/recovery/cache_file.h."""

from pathlib import Path

from .._errors import InputError, os_errors_at
from .._io.output import format_suffix, make_folder, replacing

_MAGIC = b"TWINSTRS"


def write_cache(path: Path, data: bytes) -> None:
    """Replace only an earlier cache, which is known by its first bytes even if it is cut short."""
    if format_suffix(path) != path.suffix.lower():
        raise InputError(f"{path}: a cache is not compressed; give it another suffix")
    with os_errors_at(f"{path}: cannot write"):
        make_folder(path.parent)
        if path.is_file():
            with path.open("rb") as file:
                if not _MAGIC.startswith(file.read(len(_MAGIC))):
                    raise InputError(
                        f"{path}: this file is no instrument cache, so it is left as it is; "
                        "give instrument_cache another name"
                    )
    with replacing(path, overwrite=True) as file:
        file.write(data)
