"""The tickweave command. Exit status: 0 done, 1 a check failed, 2 bad usage or input.

It is built on argparse because typer adds a third of a second to every run, which is the time that
three million packets take.
"""

import signal
import sys
from argparse import ArgumentParser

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


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as in `tickweave arbitrate ... | head`
    try:
        sys.exit(_run(sys.argv[1:]))
    except InputError as error:
        say("error", str(error))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
