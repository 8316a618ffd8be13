"""Takes files of tick copies through an Arbiter, and reports on them."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from .. import _telemetry
from .._arbiter import Arbiter
from .._columns import ingest_columns
from .._config import read_arbiter_settings
from .._core import FIELDS, Histogram, Timeline
from .._enums import Outcome
from .._errors import InputError
from .._results import Durations, Health
from .._sources.inputs import Input
from .._sources.tick_files import TickFile
from . import tick_warnings
from .history import History
from .report import ChannelReport, InputReport, LineReport, Report, Skipped
from .tick_gaps import TickGaps
from .tick_merge import merge_by_time

MOST_FILES = 256


def _make_arbiter(config: str | os.PathLike[str] | None) -> Arbiter:
    try:
        return Arbiter(**{**(read_arbiter_settings(config) if config else {}), "monitor": False})
    except InputError:
        raise
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{config}: {getattr(error, 'strerror', None) or error}") from None


def _judge(arbiter: Arbiter, table: Any, files: list[TickFile]) -> NDArray[Any]:
    columns = [None if table[name].null_count == len(table) else table[name] for name in FIELDS]
    try:
        return ingest_columns(arbiter, columns, in_seconds=False, with_verdicts=True)[1]
    except (TypeError, ValueError) as error:
        row = getattr(error, "row", 0)
        place = files[table["file"][row].as_py()].place(table["position"][row].as_py())
        raise InputError(f"{place}: {str(error).removeprefix(f'row {row}: ')}") from None


def _as_text_in_spreadsheets(table: Any) -> Any:
    """An apostrophe goes before any text that a spreadsheet would run as a formula."""
    for index, cells in enumerate(table.columns):
        if pa.types.is_string(cells.type):
            is_formula = pc.and_not(
                pc.match_substring_regex(cells, r"^[-+=@\t\r]"),
                pc.match_substring_regex(cells, r"^[-+][\d.]+([eE][-+]?\d+)?$"),
            )
            guarded = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
            table = table.set_column(index, table.field(index), guarded)
    return table


def _plot(timeline: Timeline, table: Any, verdicts: NDArray[Any], regions: list[str]) -> None:
    is_first = verdicts["outcome"] == Outcome.FIRST_ARRIVAL
    first_ns = np.asarray(table["receipt_ns"]) - np.where(is_first, 0, verdicts["lag_ns"])
    lines = pc.index_in(table["region"].cast(pa.string()), pa.array(regions, pa.string()))
    rows = np.column_stack([first_ns, np.asarray(lines), is_first]).astype(np.int64)
    timeline.add_copies(rows[verdicts["outcome"] != Outcome.SAME_REGION_DUPLICATE])


class _Tally:
    """What the Arbiter does not keep: each winner's lead, and each file's extent."""

    def __init__(self, files: list[TickFile]) -> None:
        self.leads: dict[int, Histogram] = {}
        self.inputs = [
            InputReport(name=file.source.name, records=0, first_ns=None, last_ns=None)
            for file in files
        ]

    def add(self, table: Any, verdicts: NDArray[Any]) -> None:
        earlier = verdicts["earlier_regions"]
        is_cross = verdicts["outcome"] == Outcome.CROSS_REGION_DUPLICATE
        runners_up = verdicts[is_cross & (earlier & (earlier - 1) == 0)]
        for winner in np.unique(runners_up["first_region"]).tolist():
            leads_ns = runners_up["lag_ns"][runners_up["first_region"] == winner]
            self.leads.setdefault(winner, Histogram()).record(leads_ns)
        extents = [("receipt_ns", measure) for measure in ("count", "min", "max")]
        for extent in table.group_by("file").aggregate(extents).to_pylist():
            so_far = self.inputs[extent["file"]]
            self.inputs[extent["file"]] = InputReport(
                name=so_far.name,
                records=so_far.records + extent["receipt_ns_count"],
                first_ns=extent["receipt_ns_min"] if so_far.first_ns is None else so_far.first_ns,
                last_ns=extent["receipt_ns_max"],
            )

    def lines(self, health: Health) -> list[LineReport]:
        unique = sum(region.first_arrivals for region in health.regions.values())
        lines = []
        for index, (name, region) in enumerate(health.regions.items()):
            lead = self.leads.get(index, Histogram()).summary()
            lines.append(
                LineReport(
                    name=name,
                    packets=region.messages,
                    heartbeats=0,
                    received=region.messages,
                    wins=region.first_arrivals,
                    missed=unique - (region.messages - region.same_region_duplicates),
                    lead_ns=Durations(**lead) if lead else None,
                )
            )
        return sorted(lines, key=lambda line: line.name)

    def history(self, timeline: Timeline, regions: list[str], unjudged: int) -> History:
        shift, bins, lines = timeline.read()
        order = sorted(range(len(regions)), key=regions.__getitem__)
        return History(
            (shift, bins, [lines[index] if index < len(lines) else b"" for index in order]),
            [self.leads.get(index, Histogram()).buckets() for index in order],
            unjudged,
        )


def _open_files(sources: list[Input], column_map: Mapping[str, str]) -> list[TickFile]:
    if len(sources) > MOST_FILES:
        raise InputError(f"at most {MOST_FILES} files of ticks can be merged at once")
    files = [TickFile(source, column_map) for source in sources]
    if len(files) == 1 and "region" not in files[0].found:
        raise InputError(
            f"{sources[0].name}: no column is named 'region'; say which it is with "
            "--column region=NAME, or give one file for each region"
        )
    return files


def arbitrate_ticks(
    sources: list[Input],
    *,
    column_map: Mapping[str, str],
    config: str | os.PathLike[str] | None,
    output: BinaryIO | None,
    as_parquet: bool,
    histories: list[History] | None,
) -> Report:
    """If `histories` is given, the one channel's is added to it."""
    timeline = None if histories is None else Timeline()
    files = _open_files(sources, column_map)
    arbiter = _make_arbiter(config)
    gaps, tally = TickGaps(set(arbiter._config.non_consecutive_streams)), _Tally(files)
    schema, tables = merge_by_time(files)
    given = {"region", "receipt_ns"}.union(*(file.found for file in files))
    kept = pa.schema([schema.field(name) for name in FIELDS if name in given])
    with ExitStack() as stack:
        make_writer = pyarrow.parquet.ParquetWriter if as_parquet else pyarrow.csv.CSVWriter
        writer = stack.enter_context(make_writer(output, kept)) if output else None
        for table in tables:
            verdicts = _judge(arbiter, table, files)
            tally.add(table, verdicts)
            if timeline:
                _plot(timeline, table, verdicts, list(arbiter._regions()))
            emitted = table.filter(verdicts["outcome"] == Outcome.FIRST_ARRIVAL)
            gaps.add(emitted)
            if writer:
                emitted = emitted.select(kept.names)
                writer.write_table(emitted if as_parquet else _as_text_in_spreadsheets(emitted))

    health = _telemetry.health(arbiter, arbiter._config, 0)
    listed, gap_count, missing, retracted = gaps.finish(timeline)
    if timeline and histories is not None:
        histories.append(tally.history(timeline, list(health.regions), gaps.unjudged_ticks))
    channel = ChannelReport(
        name="ticks",
        protocol="csv" if files[0].is_csv else "parquet",
        unit="tick",
        sessions=gaps.session_count,
        first=None,
        last=None,
        unique=sum(region.first_arrivals for region in health.regions.values()),
        duplicates=sum(region.duplicates for region in health.regions.values()),
        late=0,
        rejected=0,
        conflicts=max(gaps.repeated_ids - health.expired_repeats, 0),
        missing=missing,
        gap_count=gap_count,
        gaps=listed,
        lines=tally.lines(health),
    )
    warnings = [
        *tick_warnings.about_files(files, tally.inputs, has_output=output is not None),
        *tick_warnings.about_regions(health),
        *tick_warnings.about_counts(health, channel.conflicts, retracted),
    ]
    return Report(
        clock="receipt",
        inputs=tally.inputs,
        channels=[channel],
        skipped=Skipped(),
        warnings=warnings,
    )
