"""tickweave books."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from .._books.books import BookReading, Sampling
from .._books.depth_batches import level_name
from .._books.readers import as_reader
from .._errors import InputError
from .._io.output import replacing
from .._printable import printable
from .._reports.wording import count
from .._tables.gaps import describe_gaps
from . import tables
from .options import decoding_options
from .terminal import progress_display

_SHOWN = (("bid", "ct"), ("bid", "sz"), ("bid", "px"), ("ask", "px"), ("ask", "sz"), ("ask", "ct"))
_HEADINGS = ("time, UTC", "symbol", "venue", "orders", "size", "bid", "ask", "size", "orders", "")


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--depth",
        metavar="COUNT",
        type=int,
        help="levels on each side: 10 with --out or --at, 40 with --html, and otherwise 1",
    )
    add("--every", metavar="SPAN", help="a row for each book at this step, as 100ms, 1s or 5m")
    add("--at", metavar="TIME", help="each book at this one moment")
    add("--html", metavar="FILE", type=Path, help="draw depth over time, as one page")
    tables.add_table_options(parser, "a gap touches the books")


def _cells(depth: int, rows: Any) -> list[tuple[str, ...]]:
    """A book takes a line for each level, down to the last that it has."""
    values = {
        (side, field, level): rows[level_name(side, field, level)].to_pylist()
        for level in range(depth)
        for side, field in _SHOWN
    }
    decimals = {
        field: tables.count_decimals(own for key, own in values.items() if key[1] == field)
        for field in ("px", "sz")
    }
    cells = {key: tables.number_cells(own, decimals.get(key[1], 0)) for key, own in values.items()}
    by_level = [
        zip(*(cells[side, field, level] for side, field in _SHOWN), strict=True)
        for level in range(depth)
    ]
    lines: list[tuple[str, ...]] = [_HEADINGS]
    firsts = tables.time_cells(rows["ts_event"]), tables.name_cells(rows), rows["stale"].to_pylist()
    for time, names, is_stale, *levels in zip(*firsts, *by_level, strict=True):
        while len(levels) > 1 and set(levels[-1]) == {"-"}:
            levels.pop()
        lines.append((time, *names, *levels[0], "stale" * is_stale))
        lines += (("", "", "", *level, "") for level in levels[1:])
    return lines


def _draw(options: Namespace, sampling: Sampling) -> tuple[dict[str, int], bool]:
    from .._books.picture import Picture  # only a page needs the templates

    for name in "every", "at", "out", "numbers":
        if getattr(options, name):
            raise InputError(f"--html cannot go with --{name}")
    tables.check_output("--html", options.html, options)
    with tables.saying_warnings(), progress_display() as progress:
        picture = Picture(options.inputs, decoding_options(options), sampling, progress)
        page = picture.draw()
    with replacing(options.html, overwrite=options.overwrite) as file:
        file.write(page.encode())
    print(printable(f"wrote {options.html}"))
    return picture.gap_reasons, picture.has_stale_rows


def _list(options: Namespace, sampling: Sampling) -> tuple[dict[str, int], bool]:
    numbers, cells = tables.choose_numbers(options), partial(_cells, sampling.depth)
    reading = BookReading(options.inputs, decoding_options(options), sampling)
    with tables.saying_warnings(), progress_display() as progress:
        reader = as_reader(reading.read(numbers, progress))
        total, stale = tables.output_rows(reader, options, cells, "stale")
    print(f"{count(total, 'row')}, {stale:,} stale")
    return reading.gap_reasons, stale > 0


def run(options: Namespace) -> int:
    usual_depth = 40 if options.html else 10 if options.out or options.at else 1
    depth = usual_depth if options.depth is None else options.depth
    sampling = Sampling.of(depth, tables.read_selection(options), options.every, options.at)
    gap_reasons, has_stale_rows = (_draw if options.html else _list)(options, sampling)
    if gap_reasons:
        print(describe_gaps(gap_reasons))
    return int(options.fail_on_gap and (has_stale_rows or bool(gap_reasons)))
