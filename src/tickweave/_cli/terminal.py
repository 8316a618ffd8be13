"""The terminal: JSON, warnings, errors and progress."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import msgspec

from .._printable import printable

# A short run shows no progress, and does not load the library that draws it.
QUIET_SECONDS = 1.5
LOG_INTERVAL_SECONDS = 10.0


def say(kind: str, text: str) -> None:
    print(f"{kind}: {printable(text)}", file=sys.stderr)


def print_json(report: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")


def _log_progress(done: int, total: int | None) -> None:
    say("progress", f"{done / 1e6:,.0f} MB" + (f" of {total / 1e6:,.0f} MB" if total else ""))


def _start_bar(stack: ExitStack) -> Callable[[int, int | None], None]:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), DownloadColumn(), TimeRemainingColumn()
    # A table that is printed meanwhile goes above the bar, unless it is meant for a file or a pipe.
    console, is_shared = Console(stderr=True, soft_wrap=True), sys.stdout.isatty()
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=is_shared)
    stack.enter_context(bar)
    task = bar.add_task("", total=None)
    return lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def progress_display() -> Iterator[Callable[[int, int | None], None]]:
    """A bar on a terminal, and an occasional line in a log."""
    on_terminal = sys.stderr.isatty()
    due = time.monotonic() + QUIET_SECONDS
    show: Callable[[int, int | None], None] | None = None if on_terminal else _log_progress

    def update(done: int, total: int | None) -> None:
        nonlocal due, show
        if time.monotonic() >= due:
            due = time.monotonic() + (0.1 if on_terminal else LOG_INTERVAL_SECONDS)
            show = show or _start_bar(stack)
            show(done, total)

    with ExitStack() as stack:
        yield update
