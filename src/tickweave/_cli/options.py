"""The options that several commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from .._core import CLOCKS
from .._errors import InputError
from .._files.audit.declarations import HOLD_PACKETS, HOLD_SECONDS
from .._files.options import Options, protocols
from .._venues import calendars


def add_capture_options(parser: ArgumentParser, names: str, definitions: str) -> None:
    add = parser.add_argument_group("for captures").add_argument
    add("--protocol", metavar="NAME", help=f"{names}; by default it is recognised")
    add("--clock", metavar="NAME", default="capture", help=f"whose times: {', '.join(CLOCKS)}")
    add(
        "--pair",
        dest="pairs",
        metavar="[NAME=]A,B",
        action="append",
        default=[],
        help="the lines of one channel, as ADDRESS:PORT; repeatable",
    )
    add("--channel-config", metavar="FILE", help="a venue's config.xml, to pair and name channels")
    add("--definitions", metavar="FILE", help=definitions)
    add(
        "--hold-seconds",
        metavar="SECONDS",
        type=float,
        default=HOLD_SECONDS,
        help="how long, in capture time, a hole is waited for (default %(default)s)",
    )
    add(
        "--hold-packets",
        metavar="COUNT",
        type=int,
        default=HOLD_PACKETS,
        help="how many packets of a channel may wait behind a hole (default %(default)s)",
    )


def add_column_option(add: Callable[..., object], metavar: str, about: str) -> None:
    add("--column", dest="columns", metavar=metavar, action="append", default=[], help=about)


def add_overwrite_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="let an output replace a file that tickweave did not write",
    )


def add_load_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--store", metavar="DIR", required=True, help="the store's folder; it is made if need be")
    add("--feed", metavar="NAME", required=True, help="your name for this feed in the store")
    add("--replace", action="store_true", help="load a day again, though nothing has changed")
    add("--allow-loss", action="store_true", help="replace a partition even with less of the day")
    add("--json", action="store_true", help="print the report as JSON")
    add_decoding_options(parser)


def add_decoding_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--venue", metavar="NAME", help="the value of the venue column, in place of the source's")
    add(
        "--price-decimals",
        metavar="COUNT",
        type=int,
        default=9,
        help="the scale of prices (default 9)",
    )
    add_capture_options(parser, ", ".join(protocols()), "a capture of instrument definitions")
    add = parser.add_argument_group("for recordings and vendor files").add_argument
    add(
        "--size-decimals",
        metavar="COUNT",
        type=int,
        help="the scale of sizes (8 for crypto and Tardis, else 0)",
    )
    add("--calendar", metavar="NAME", help=f"where trade dates turn: {', '.join(calendars())}")
    add_column_option(add, "COLUMN=TITLE", "a column's title in a CSV file; repeatable")
    add(
        "--time-unit",
        metavar="UNIT",
        help="of a CSV file's times, if they are numbers: s, ms, us or ns",
    )
    add("--time-zone", metavar="ZONE", help="of a CSV file's times, if they are dates with none")


def check_apart_from_inputs(flag: str, output: Path, inputs: list[str]) -> None:
    for path in map(Path, inputs):
        if output.resolve() == path.resolve():
            raise InputError(f"{flag}: {output} is an input")
        if path.resolve() in output.resolve().parents[1:]:
            raise InputError(f"{flag}: {output} is among the store's own files")


def _column_map(entries: list[str]) -> dict[str, str]:
    for entry in entries:
        if "=" not in entry:
            raise InputError(f"--column: {entry!r} is not ARGUMENT=NAME, as in price=last_price")
    return {entry.partition("=")[0].strip(): entry.partition("=")[2] for entry in entries}


def as_arguments(options: Namespace) -> dict[str, Any]:
    """Return the options as keyword arguments, without those that only the command acts on."""
    given = {k: v for k, v in vars(options).items() if k not in ("json", "fail_on_gap")}
    return given | {"columns": _column_map(options.columns)} if "columns" in given else given


def decoding_options(options: Namespace) -> Options:
    given = as_arguments(options)
    return Options(
        **{each.name: given[each.name] for each in fields(Options) if each.name in given}
    )
