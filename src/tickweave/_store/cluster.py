"""Runs a backfill's loads on a Dask cluster."""

import logging
import pickle
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any

from .._errors import InputError, need_extra
from .worker import Load, Outcome, run_in_process

CONNECT_SECONDS = 15
PATIENCE_SECONDS = 5  # before it says that there are no workers
MOST_SECONDS_WITHOUT_WORKERS = 600  # long enough for a cluster that grows on demand

logger = logging.getLogger("tickweave")


class _Task:
    """Unpickling this runs the load.

    Dask's scheduler unpickles each task. It is given only `pickle.loads` and some bytes, so it
    needs no tickweave of its own.
    """

    def __init__(self, load: Load) -> None:
        self._load = load

    def __reduce__(self) -> tuple[Any, ...]:
        return run_in_process, (self._load,)


def _wait_for_any(client: Any, futures: set[Any], scheduler: str) -> set[Any]:
    distributed = need_extra("distributed", "dask")
    had_workers_at, has_warned = time.monotonic(), False
    while True:
        with client.as_current(), suppress(TimeoutError):
            return set(distributed.wait(futures, PATIENCE_SECONDS, "FIRST_COMPLETED").done)
        if client.nthreads():
            had_workers_at, has_warned = time.monotonic(), False
        elif not has_warned:
            has_warned = True
            text = "%s has no workers; waiting up to %d seconds for one"
            logger.warning(text, scheduler, MOST_SECONDS_WITHOUT_WORKERS)
        elif time.monotonic() - had_workers_at > MOST_SECONDS_WITHOUT_WORKERS:
            raise InputError(f"--scheduler: {scheduler} has no workers; start some, and run again")


def run_on_cluster(
    loads: dict[str, Load], scheduler: str
) -> Generator[tuple[str, Outcome], None, None]:
    distributed = need_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: cannot reach {scheduler}: {error}") from None
    with client:
        names = {
            client.submit(pickle.loads, pickle.dumps(_Task(load)), pure=False): name
            for name, load in loads.items()
        }
        while names:
            for future in _wait_for_any(client, set(names), scheduler):
                try:
                    outcome = future.result()
                except Exception as error:  # such as a worker that lacks tickweave
                    outcome = f"{type(error).__name__}: {error}"
                yield names.pop(future), outcome
