"""The store's hidden folder: its lock, and a folder for each load under way."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from .._io.output import make_folder

STAGING = ".staging"


@contextmanager
def store_lock(store: Path) -> Iterator[None]:
    """The system frees it when its holder dies."""
    make_folder(store / STAGING)
    with FileLock(store / STAGING / "store.lock"):
        yield


def sweep(store: Path) -> None:
    """Remove what this user's loaders left behind when they died."""
    for work in (store / STAGING).glob("load-*/"):
        with (
            suppress(Timeout, FileNotFoundError, PermissionError),
            FileLock(work / "alive.lock", timeout=0),
        ):
            shutil.rmtree(work, ignore_errors=True)


@contextmanager
def own_folder(store: Path) -> Iterator[Path]:
    """A folder of this load's own, on the store's file system.

    It is private, because the partition that it will replace may be.
    """
    work = store / STAGING / f"load-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        with store_lock(store):
            stack.callback(shutil.rmtree, work, ignore_errors=True)
            work.mkdir(0o700)
            stack.enter_context(FileLock(work / "alive.lock"))
        yield work
