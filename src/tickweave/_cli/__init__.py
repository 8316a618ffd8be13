"""The tickweave command. Exit status: 0 done, 1 a check failed, 2 bad usage or input.

It is built on argparse because typer adds a third of a second to every run, which is the time that
three million packets take.
"""

import os
import signal
import sys
from argparse import ArgumentParser
from contextlib import ExitStack, suppress
from types import FrameType
from typing import Any, NoReturn

from .. import __version__
from .._errors import InputError
from . import arbitrate, backfill, demo, load, run, simulate, verify, vwap
from .terminal import say

_COMMANDS = {
    "arbitrate": arbitrate,
    "load": load,
    "backfill": backfill,
    "verify": verify,
    "vwap": vwap,
    "run": run,
    "simulate": simulate,
    "demo": demo,
}
_ABOUT = "Redundant copies of a market data feed go in; one exact, audited stream comes out."


def _run(arguments: list[str]) -> int:
    parser = ArgumentParser(prog="tickweave", description=_ABOUT, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"tickweave {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        about = module.run.__doc__
        module.add_options(
            commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        )
    # The command's own parser reads the rest, since only it can take inputs among the options.
    name = parser.parse_known_args(arguments or ["--help"])[0].command
    options = commands.choices[name].parse_intermixed_args(arguments[1:])
    return int(_COMMANDS[name].run(options))


class _Terminated(KeyboardInterrupt):
    """SIGTERM has come. It unwinds the command exactly as Ctrl-C does."""


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    raise _Terminated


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
        status = 128 + (signal.SIGTERM if isinstance(error, _Terminated) else signal.SIGINT)
    sys.exit(status)


def main() -> None:
    """A program that runs the command in its own process gets its signal handlers back."""
    handlers: dict[int, Any] = {
        signal.SIGPIPE: signal.SIG_DFL,  # as in `tickweave arbitrate ... | head`
        signal.SIGTERM: _terminate,
    }
    with ExitStack() as stack:
        for number, handler in handlers.items():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        _run_and_exit()
