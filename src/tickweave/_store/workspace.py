"""The store's hidden folder: its lock, and a folder for each load under way."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

STAGING = ".staging"


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def store_lock(store: Path) -> Iterator[None]:
    """The system frees it when its holder dies."""
    (store / STAGING).mkdir(parents=True, exist_ok=True)
    with FileLock(store / STAGING / "store.lock"):
        yield


def sweep(store: Path) -> None:
    """Remove what loaders that have died left behind."""
    for work in (store / STAGING).glob("load-*/"):
        with suppress(Timeout, FileNotFoundError), FileLock(work / "alive.lock", timeout=0):
            shutil.rmtree(work, ignore_errors=True)


@contextmanager
def own_folder(store: Path) -> Iterator[Path]:
    """A folder of this load's own, on the store's file system."""
    work = store / STAGING / f"load-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        with store_lock(store):
            work.mkdir()
            stack.callback(shutil.rmtree, work, ignore_errors=True)
            stack.enter_context(FileLock(work / "alive.lock"))
        yield work
