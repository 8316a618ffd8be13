"""tickweave arbitrate."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .._audit.arbitrate import HOLD_PACKETS, HOLD_SECONDS, arbitrate
from .._core import CLOCKS, PROTOCOLS
from .._errors import InputError
from .render import render
from .terminal import progress_display, say


def _add_capture_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("for captures").add_argument
    add("--protocol", metavar="NAME", help=f"{', '.join(PROTOCOLS)}; by default it is recognised")
    add("--clock", metavar="NAME", default="capture", help=f"whose times: {', '.join(CLOCKS)}")
    add(
        "--pair",
        metavar="[NAME=]A,B",
        action="append",
        default=[],
        help="the lines of one channel, as ADDRESS:PORT; repeatable",
    )
    add("--channel-config", metavar="FILE", help="CME's config.xml, to pair and name channels")
    add(
        "--definitions",
        metavar="FILE",
        type=Path,
        help="instrument definitions; arbitration decodes no prices, so it does not read them",
    )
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


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        metavar="INPUT",
        nargs="+",
        help="pcap or pcapng captures, or CSV or Parquet files of tick copies; "
        "gz, xz and zst are read too, and - is standard input",
    )
    add("--out", metavar="FILE", help="write the merged stream: .pcap, .pcapng, .csv or .parquet")
    add("--json", action="store_true", help="print the report as JSON")
    add("--fail-on-gap", action="store_true", help="exit with status 1 if anything is missing")
    _add_capture_options(parser)
    add = parser.add_argument_group("for files of ticks").add_argument
    add(
        "--column",
        metavar="ARGUMENT=NAME",
        action="append",
        default=[],
        help="a column's name in the file; repeatable",
    )
    add("--config", metavar="FILE", help="the Arbiter's settings, in TOML")


def _column_map(entries: list[str]) -> dict[str, str]:
    for entry in entries:
        if "=" not in entry:
            raise InputError(f"--column: {entry!r} is not ARGUMENT=NAME, as in price=last_price")
    return {entry.partition("=")[0].strip(): entry.partition("=")[2] for entry in entries}


def run(options: Namespace) -> int:
    """Merge redundant lines, and report who won and what was lost."""
    if options.definitions and not options.definitions.exists():
        raise InputError(f"--definitions: there is no file {options.definitions}")
    with progress_display() as progress:
        report = arbitrate(
            options.inputs,
            out=options.out,
            protocol=options.protocol,
            clock=options.clock,
            pairs=options.pair,
            channel_config=options.channel_config,
            hold_seconds=options.hold_seconds,
            hold_packets=options.hold_packets,
            columns=_column_map(options.column),
            config=options.config,
            progress=progress,
        )
    for warning in report.warnings:
        say("warning", warning)
    print(report.to_json() if options.json else render(report))
    return int(options.fail_on_gap and any(each.missing or each.late for each in report.channels))
