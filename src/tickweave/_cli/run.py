"""tickweave run."""

import signal
from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG.toml", type=Path)
    parser.add_argument("--check", action="store_true", help="read the file, and start nothing")
    parser.add_argument("--verbose", action="store_true", help="log each recovery that succeeds")


def run(options: Namespace) -> int:
    """Run the live service, in the role that the file gives it, until SIGTERM."""
    import asyncio
    import logging

    from .._roles.choosing import read_role
    from .._roles.role import run_until_signalled

    role = read_role(options.config)
    if options.check:
        print(f"it is a valid {role.name}")
        return 0
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    if not options.verbose:
        logging.getLogger("tickweave.handler").setLevel(logging.WARNING)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # a client that hangs up must not end a service
    asyncio.run(run_until_signalled(role))
    return 0
