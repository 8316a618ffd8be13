"""The tickweave command. Exit status: 0 done, 1 a check failed, 2 bad usage or input.

It is built on argparse because typer adds a third of a second to every run, which is the time that
three million packets take.
"""

import os
import signal
import sys
from argparse import ArgumentParser
from contextlib import ExitStack, suppress
from importlib import import_module
from types import FrameType
from typing import Any, NoReturn

from .. import __version__
from .._config.address_space import is_capped
from .._errors import InputError
from .terminal import say

# Each command is a module here. Only the chosen one is imported, so that it starts quickly.
_COMMANDS = {
    "arbitrate": "Merge redundant lines, and report who won and what was lost.",
    "load": (
        "Decode captures or vendor files into a Parquet store, a partition for each trade date."
    ),
    "backfill": (
        "Load many days, in parallel. Run it again to resume; one bad day does not stop the others."
    ),
    "verify": "Run the checklist before a day counts as loaded.",
    "vwap": "Give each symbol's VWAP, since the open and rolling, from captures, files or a store.",
    "books": "Give order books from captures, files or a store, as a table, a file or a picture.",
    "bars": "Give OHLCV bars with their VWAP, from captures, files or a store.",
    "export": "Write orders, levels or trades as Databento's DBN, from captures, files or a store.",
    "run": "Run the live service, in the role that the file gives it, until SIGTERM.",
    "simulate": (
        "Be a test exchange: play a capture or generated flow with faults, and serve recovery."
    ),
    "demo": (
        "Take generated lossy feeds through the product, and check the results. It uses loopback."
    ),
}
_ABOUT = "Redundant copies of a market data feed go in; one exact, audited stream comes out."


def _spare_address_space() -> None:
    """Arrow's allocator reserves a gigabyte, and each thread's heap and BLAS buffer tens of MB."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import_module("tickweave._core").share_one_heap()


def _run(arguments: list[str]) -> int:
    parser = ArgumentParser(prog="tickweave", description=_ABOUT, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"tickweave {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, about in _COMMANDS.items():
        commands.add_parser(name, help=about, description=about, allow_abbrev=False)
    name = parser.parse_args(arguments[:1] or ["--help"]).command
    if is_capped():
        _spare_address_space()
    command, own_parser = import_module(f"{__name__}.{name}"), commands.choices[name]
    command.add_options(own_parser)
    return int(command.run(own_parser.parse_intermixed_args(arguments[1:])))


class _Terminated(KeyboardInterrupt):
    """SIGTERM has come. It unwinds the command exactly as Ctrl-C does."""


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    raise _Terminated


def _signal_of(interrupt: BaseException) -> int:
    return signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT


def _resend_lost_signal(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python ignores an interrupt that lands in a finaliser, so the signal is sent again.

    A timer sends it, because this hook would ignore it too.
    """
    if isinstance(interrupt := unraisable.exc_value, KeyboardInterrupt):
        from threading import Timer

        timer = Timer(0.01, os.kill, (os.getpid(), _signal_of(interrupt)))
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(unraisable)


def _fail(cause: str) -> NoReturn:
    with suppress(OSError):  # standard error may be on the disk that is full
        say("error", cause)
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:  # Python would try again at exit, and end with a status of its own
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(2)


def _run_and_exit() -> NoReturn:
    try:
        status = _run(sys.argv[1:])
        print(end="", flush=True)
    except InputError as error:
        _fail(str(error))
    except MemoryError as error:
        _fail(f"out of memory: {error}" if str(error) else "out of memory")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except RuntimeError as error:
        if "can't start new thread" not in str(error):
            raise
        _fail("out of memory, or of threads: a thread could not be started")
    except KeyboardInterrupt as error:
        status = 128 + _signal_of(error)
    sys.exit(status)


def main() -> None:
    """Run the command. The signal handlers are restored, for a program that calls this itself."""
    handlers: dict[int, Any] = {
        signal.SIGPIPE: signal.SIG_DFL,  # as in `tickweave arbitrate ... | head`
        signal.SIGTERM: _terminate,
    }
    with ExitStack() as stack:
        for number, handler in handlers.items():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = _resend_lost_signal
        _run_and_exit()
