"""Finds a run in an archive, and drives a reactor from its files."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._config import File
from .._core import Reactor
from .._errors import InputError
from .archive import FORMAT_VERSION, SETTINGS

PIECE_SIZE = 1 << 20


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
