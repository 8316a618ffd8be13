"""tickweave export."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .._books.export import export
from .._books.export_records import SCHEMAS
from .._errors import InputError
from .._reports.wording import count
from .._tables.gaps import describe_gaps
from . import tables
from .options import decoding_options
from .terminal import progress_display


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--schema", metavar="NAME", required=True, help=f"one of {', '.join(SCHEMAS)}")
    add("--out", metavar="FILE", type=Path, required=True, help="FILE.dbn.zst, or FILE.dbn")
    tables.add_reading_options(parser, "a gap touches the records")


def run(options: Namespace) -> int:
    if not options.out.name.endswith((".dbn", ".dbn.zst")):
        raise InputError(f"--out: {options.out} must end in .dbn.zst or .dbn")
    tables.check_output("--out", options.out, options)
    arguments = options.schema, tables.read_selection(options), decoding_options(options)
    with tables.saying_warnings(), progress_display() as progress:
        report = export(
            options.inputs, options.out, *arguments, overwrite=options.overwrite, progress=progress
        )
    records, symbols = count(report.records, "record"), count(report.symbols, "symbol")
    print(f"{records} of {symbols}, {report.flagged:,} flagged F_MAYBE_BAD_BOOK")
    if report.gap_reasons:
        print(describe_gaps(report.gap_reasons))
    return int(options.fail_on_gap and bool(report.flagged or report.gap_reasons))
