"""tickweave arbitrate."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from .._audit.arbitrate import HOLD_PACKETS, HOLD_SECONDS, arbitrate
from .._core import CLOCKS, PROTOCOLS
from .._errors import InputError
from .render import render
from .terminal import progress_display, say


def _column_map(entries: list[str]) -> dict[str, str]:
    for entry in entries:
        if "=" not in entry:
            raise InputError(
                f"--column: {entry!r} is not ARGUMENT=NAME, as in sequence_id=trade_id"
            )
    return {entry.partition("=")[0].strip(): entry.partition("=")[2] for entry in entries}


def run(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="pcap or pcapng captures, or CSV or Parquet files of tick copies. "
            "gz, xz and zst are read too, and - is standard input.",
        ),
    ],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the merged stream: .pcap, .pcapng, .csv or .parquet."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    fail_on_gap: Annotated[
        bool, Option("--fail-on-gap", help="Exit with status 1 if anything is missing.")
    ] = False,
    protocol: Annotated[
        str | None,
        Option(metavar="NAME", help=f"{', '.join(PROTOCOLS)}. By default it is recognised."),
    ] = None,
    clock: Annotated[
        str, Option(metavar="NAME", help=f"Whose timestamps to use: {', '.join(CLOCKS)}.")
    ] = "capture",
    pair: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]A,B", help="The lines of one channel, as ADDRESS:PORT. Repeatable."),
    ] = None,
    channel_config: Annotated[
        Path | None, Option(metavar="FILE", help="CME's config.xml, to pair and name channels.")
    ] = None,
    definitions: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            exists=True,
            help="Instrument definitions. Arbitration decodes no prices, so it does not read them.",
        ),
    ] = None,
    hold_seconds: Annotated[
        float, Option(metavar="SECONDS", help="How long, in capture time, a hole is waited for.")
    ] = HOLD_SECONDS,
    hold_packets: Annotated[
        int, Option(metavar="COUNT", help="How many packets of a channel may wait behind a hole.")
    ] = HOLD_PACKETS,
    column: Annotated[
        list[str] | None,
        Option(metavar="ARGUMENT=NAME", help="For ticks: a column's name in the file. Repeatable."),
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="For ticks: the Arbiter's settings, in TOML.")
    ] = None,
) -> None:
    """Merge redundant lines, and report who won and what was lost."""
    with progress_display() as progress:
        report = arbitrate(
            inputs,
            out=out,
            protocol=protocol,
            clock=clock,
            pairs=pair or (),
            channel_config=channel_config,
            hold_seconds=hold_seconds,
            hold_packets=hold_packets,
            columns=_column_map(column or []),
            config=config,
            progress=progress,
        )
    print(report.to_json() if as_json else render(report), flush=True)
    for warning in report.warnings:
        say("warning", warning)
    if fail_on_gap and any(channel.missing or channel.late for channel in report.channels):
        raise Exit(1)
