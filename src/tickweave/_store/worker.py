"""Runs one load of a backfill in a process of its own, so that its death takes no other with it.

The parent writes the load to the worker's standard input, and keeps that pipe open. When the pipe
closes, because the parent was interrupted or killed, the worker cleans up and ends.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .._errors import InputError
from .._files.options import Options
from .job import Job
from .load import Destination, LoadReport, run_job

# A load's report, or the text of its error.
Outcome = LoadReport | str

_CHECK_SECONDS = 0.1


@dataclass(frozen=True)
class Load:
    """All that another process needs to load one day."""

    paths: list[str]
    feed: str
    options: dict[str, Any]
    destination: Destination


def run_in_process(load: Load, stopping: threading.Event | None = None) -> Outcome:
    """Wait for the load to end. If `stopping` is set first, interrupt it."""
    command = [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.main()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    reading_end, writing_end = os.pipe()
    with os.fdopen(reading_end, "rb") as theirs, os.fdopen(writing_end, "wb", 0) as lifeline:
        process = subprocess.Popen(
            command, stdin=theirs, stdout=subprocess.PIPE, env=environment, process_group=0
        )
        theirs.close()
        with suppress(BrokenPipeError):
            pickle.dump(load, lifeline)
        while True:
            with suppress(subprocess.TimeoutExpired):
                answer = process.communicate(timeout=_CHECK_SECONDS)[0]
                break
            if stopping and stopping.is_set():
                lifeline.close()
    if process.returncode:
        return f"the process that was loading it ended with status {process.returncode}"
    outcome: Outcome = pickle.loads(answer)
    return outcome


def _interrupt_when_parent_goes() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _attempt(load: Load) -> Outcome:
    try:
        return run_job(Job(list(load.paths), load.feed, Options(**load.options)), load.destination)
    except InputError as error:
        return str(error)
    except Exception as error:  # whatever it was, the other days go on
        return f"{type(error).__name__}: {error}"


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        load = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_interrupt_when_parent_goes, daemon=True).start()
        pickle.dump(_attempt(load), sys.stdout.buffer)
    except (KeyboardInterrupt, EOFError, pickle.UnpicklingError):
        sys.exit(128 + signal.SIGTERM)
