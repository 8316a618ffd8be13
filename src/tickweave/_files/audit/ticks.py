"""Takes files of tick copies through an Arbiter, writes the merged ticks, and reports on them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from numpy.typing import NDArray

from ..._arbiter import telemetry as _telemetry
from ..._arbiter.arbiter import Arbiter
from ..._arbiter.config import read_arbiter_settings
from ..._columns import ingest_columns
from ..._config import errors_at, to_ns
from ..._core import FIELDS, Timeline
from ..._enums import Outcome
from ..._errors import InputError
from ..._io.inputs import Input
from ..._io.table_output import table_writer
from ..._reports.results import History, Report
from .tick_files import TickFile, TimeCheck, merge_by_time
from .tick_gaps import TickConflicts, TickGaps
from .tick_report import Tally, plot, report_ticks

MOST_FILES = 256
SMALL_INPUT_BYTES = 60_000


def _room_for_names(sources: list[Input]) -> dict[str, Any]:
    """Small files cannot hold many names, however well they are compressed."""
    if not all(source.is_file for source in sources):
        return {}
    size = sum(Path(source.path).stat().st_size for source in sources)
    return {"max_symbols": 64 * size + 4096} if size < SMALL_INPUT_BYTES else {}


def _make_arbiter(config: str | os.PathLike[str] | None, defaults: dict[str, Any]) -> Arbiter:
    settings = read_arbiter_settings(config) if config else {}
    with errors_at(config):
        return Arbiter(**{**defaults, **settings, "monitor": False})


def _judge(arbiter: Arbiter, table: Any, files: list[TickFile]) -> NDArray[Any]:
    columns = [None if table[name].null_count == len(table) else table[name] for name in FIELDS]
    try:
        return ingest_columns(arbiter, columns, in_seconds=False, with_verdicts=True)[1]
    except (TypeError, ValueError) as error:
        row = getattr(error, "row", 0)
        place = files[table["file"][row].as_py()].place(table["position"][row].as_py())
        raise InputError(f"{place}: {str(error).removeprefix(f'row {row}: ')}") from None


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
    arbiter = _make_arbiter(config, _room_for_names(sources))
    conflicts = TickConflicts(to_ns(arbiter._config.ttl_seconds))
    gaps, tally = TickGaps(set(arbiter._config.non_consecutive_streams)), Tally(files)
    schema, tables = merge_by_time(files)
    times = TimeCheck(files)
    given = {"region", "receipt_ns"}.union(*(file.found for file in files))
    kept = pa.schema([schema.field(name) for name in FIELDS if name in given])
    with table_writer(output, kept, as_parquet) as write:
        for table in tables:
            times.add(table)
            verdicts = _judge(arbiter, table, files)
            tally.add(table, verdicts)
            regions = list(arbiter._regions())
            if timeline:
                plot(timeline, table, verdicts, regions)
            conflicts.add(table, verdicts, may_repeat_ids=gaps.add(table, verdicts, regions))
            write(table.filter(verdicts["outcome"] == Outcome.FIRST_ARRIVAL))

    health = _telemetry.health(arbiter, arbiter._config, 0)
    report = report_ticks(files, health, gaps, conflicts, tally, timeline, has_output=bool(output))
    if timeline and histories is not None:
        histories.append(tally.history(timeline, list(health.regions), gaps.unjudged_ticks))
    return report
