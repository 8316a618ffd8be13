"""Writes the instrument cache, whose format is in src/core/recovery/cache_file.h."""

from pathlib import Path

from .._errors import InputError
from .._io.output import format_suffix, replacing, sync_folder

_MAGIC = b"TWINSTRS"


def write_cache(path: Path, data: bytes) -> None:
    """Replace only an earlier cache, which is known by its first bytes even if it is cut short."""
    if format_suffix(path) != path.suffix.lower():
        raise InputError(f"{path}: a cache is not compressed; give it another suffix")
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            sync_folder(path.parent.parent)
        if path.is_file():
            with path.open("rb") as file:
                if not _MAGIC.startswith(file.read(len(_MAGIC))):
                    raise InputError(
                        f"{path}: this file is no instrument cache, so it is left as it is; "
                        "give instrument_cache another name"
                    )
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
    with replacing(path, overwrite=True) as file:
        file.write(data)
