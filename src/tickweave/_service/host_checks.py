"""What a role's file asks of this host, checked without opening a socket or writing a file."""

import os
from collections.abc import Iterable
from pathlib import Path

from .._config import File, errors_at
from .._errors import InputError
from .._handler.config import Channel
from .._net.udp import find_interface


def check_folder(key: str, folder: File | None) -> None:
    """Raise InputError unless the folder can be written in, or can be made."""
    if folder is None:
        return
    path = Path(folder).absolute()
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not os.path.isdir(nearest):  # noqa: PTH112  # pathlib's raises if permission is denied
        raise InputError(f"{key}: cannot write in {folder}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{key}: cannot write in {folder}: {nearest} is not writable")


def check_interfaces(kind: str, channels: Iterable[Channel]) -> None:
    for channel in channels:
        named = {place.interface for places in channel.places.values() for place in places}
        with errors_at(f"{kind} {channel.name!r}"):
            for name in sorted(filter(None, named)):
                find_interface(name)
