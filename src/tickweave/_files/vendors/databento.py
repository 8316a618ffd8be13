"""Loads DBN files, and holds what Databento's CSV shares with them."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._enums import RowFlag
from ..._errors import InputError
from ..._io.inputs import Input
from ..._tables.gaps import GapRow
from ..._tables.groups import count_within_groups
from ..._venues.calendar import DAY
from ..._venues.datasets import PUBLISHERS, calendar_of
from ..directory import Directory
from ..options import Options
from ..summary import Emit, Summary
from . import file_spans, trade_checks, vendor_trades
from .databento_records import F_LAST, F_MAYBE_BAD_BOOK, Records, View
from .databento_rows import RowMaker
from .dbn_files import DbnFile
from .vendor_trades import split_by_date, with_columns

KEY = ["channel", "instrument_id", "source_seq", "ts_event", "occurrence"]


def venues_of(channels: Any) -> Any:
    return pc.replace_substring_regex(channels, r"\..*", "")


def channels_of(publishers: Any) -> Any:
    """Name each publisher's channel as a DBN file would, if its dataset is known."""
    known = {str(id_): f"{name}:{id_}" for id_, name in enumerate(PUBLISHERS, start=1)}
    places = pc.index_in(publishers, pa.array(list(known)))
    return pc.coalesce(pa.array(list(known.values())).take(places), publishers)


def finish_columns(table: Any) -> Any:
    """Turn Databento's flags into conditions, and number the rows that share a `sequence`."""
    has_flags = "vendor_flags" in table.column_names
    flags = table["vendor_flags"].fill_null(0) if has_flags else pa.repeat(0, len(table))
    is_last = pc.not_equal(pc.bit_wise_and(flags, F_LAST), 0)
    distinct = pc.unique(flags)
    lists = [
        [f"databento_0x{1 << bit:02x}" for bit in range(7) if mask >> bit & 1]
        for mask in distinct.to_pylist()
    ]
    return with_columns(
        table,
        flags=pc.if_else(is_last, int(RowFlag.END_OF_EVENT), 0),
        conditions=pa.array(lists, pa.list_(pa.string())).take(pc.index_in(flags, distinct)),
        occurrence=count_within_groups(table, KEY[:-1]),
    )


def _find_vendors_gaps(trades: Any) -> Iterator[GapRow]:
    """The loss lies between a flagged trade and the one before it, and may be of any symbol."""
    if "vendor_flags" not in trades.column_names:
        return
    is_flagged = trades["vendor_flags"].fill_null(0).to_numpy() & F_MAYBE_BAD_BOOK != 0
    for channel in pc.unique(trades["channel"].filter(is_flagged)).to_pylist():
        is_own = np.array(pc.equal(trades["channel"], channel), bool)
        times = trades["ts_event"].to_numpy()[is_own].tolist()
        numbers = (
            trades["loss_seq"].to_numpy()[is_own] if "loss_seq" in trades.column_names else None
        )
        edges = np.flatnonzero(np.diff(is_flagged[is_own], prepend=False, append=False))
        for first, end in edges.reshape(-1, 2).tolist():
            around = times[max(first - 1, 0) : end]  # they need not be in order
            start_ns = min(around) if first else None
            seq = None if numbers is None else int(numbers[first])
            yield GapRow(channel, seq, None, "upstream", None, None, start_ns, max(around))


def _keep_to_one_date(gap: GapRow, options: Options, summary: Summary) -> GapRow:
    """Numbers start again on each date, so a gap that spans two dates has none."""
    times = [each for each in (gap.ts_event_start, gap.ts_event_end) if each is not None]
    dates = set(map(summary.trade_calendar.date_of, times))
    return gap if options.date or len(dates) < 2 else gap._replace(gap_start=None)


def _directory_of(records: Records, options: Options, summary: Summary) -> Directory:
    """A definition has no place among the day's numbers, so it counts as carried into its date."""
    directory = Directory()
    for rows in records.definitions:
        times = rows["ts_event"].to_numpy()
        for date, places in split_by_date(times, summary.trade_calendar, options.date):
            directory.definitions[date - DAY].append(rows.take(places))
    return directory


class Emitter:
    """Emits the books first, since that gives the trades their numbers, and then the rest."""

    def __init__(self, records: Records, options: Options, summary: Summary, emit: Emit) -> None:
        self._records, self._options, self._summary, self._emit = records, options, summary, emit
        self._directory = _directory_of(records, options, summary)
        self._losses: list[GapRow] = []

    def emit_books(self, copies: Any, gaps: list[GapRow]) -> Any:
        """Return the first copy of each trade."""
        records = self._records
        trades = vendor_trades.first_copies(copies, KEY, self._summary)
        if not any(max(file.views, default=View.NOTHING) for file in records.files):
            return trades
        views = set(records.fullest_views().values())
        self._summary.has_sampled_books = not views.isdisjoint((View.AT_TRADES, View.SAMPLED))
        maker = RowMaker(records, self._options, self._summary, self._emit, self._directory)
        trades = maker.run(trades, gaps)
        self._losses = maker.gaps
        return trades

    def emit_rest(self, trades: Any, gaps: list[GapRow]) -> None:
        options, summary = self._options, self._summary
        losses = [*_find_vendors_gaps(trades), *self._losses]
        gaps = gaps + [_keep_to_one_date(gap, options, summary) for gap in losses]
        vendor_trades.emit_days(trades, gaps, options, summary, self._emit, self._directory)
        summary.days[min(summary.days)].unknown = +self._records.skipped


def _covered(files: list[DbnFile], contents: list[file_spans.Content]) -> file_spans.Covered:
    """Files that were asked for the same symbols cover the same ones, whichever of them traded.

    A file that has no end, or stops at a limit of records, covers up to its last record.
    """
    symbols: dict[frozenset[str], set[str]] = defaultdict(set)
    covered = []
    for file, content in zip(files, contents, strict=True):
        own = symbols[frozenset(file.metadata.symbols)]
        own |= content.symbols | file.listed_symbols()
        start_ns, end_ns = file.kept.span or (0, 0)
        covered.append(((min(start_ns, content.last_ns), end_ns or content.last_ns + 1), own))
    return covered


def _covering(files: list[DbnFile]) -> list[DbnFile]:
    """A file of statuses or of sampled quotes does not show that no trade is missing."""
    with_rows = [file for file in files if file.kept.views]
    return [
        file for file in with_rows if file.kept.views - {View.STATUS, View.SAMPLED}
    ] or with_rows


def _note_ends_of_books(
    records: Records, contents: dict[DbnFile, file_spans.Content], summary: Summary
) -> None:
    """Only a channel's fullest schema gives its books, so no other file covers them."""
    views = set(records.fullest_views().values()) - {View.NOTHING, View.STATUS}
    files = [file for file in contents if file.kept.views & views]
    covered = _covered(files, [contents[file] for file in files])
    summary.book_ends = file_spans.find_book_ends(covered, (summary.covers_ns or (0, 0))[1])


def _read_files(sources: list[Input], records: Records, options: Options) -> dict[DbnFile, Any]:
    """Return each file's trades. Files with books come first, so that their copies are kept."""
    files: list[DbnFile] = []

    def read(source: Input) -> Any:
        files.append(file := DbnFile(records.open(source), options))
        table = vendor_trades.gather(file.tables(), source.name, may_be_empty=True)
        if not (file.kept.views or file.settled_days or file.has_definitions):
            raise InputError(f"{source.name}: there are no trades, quotes or orders in it")
        return table

    tables = list(vendor_trades.up_to_limit(map(read, sources), sources[0].name))
    if not any(file.kept.views for file in files):
        raise InputError(f"{sources[0].name}: there are no trades, quotes or orders in it")
    return dict(
        sorted(zip(files, tables, strict=True), key=lambda each: not each[0].kept.has_books)
    )


def _stated_days(files: list[DbnFile], summary: Summary) -> dict[dt.date, bool]:
    settled = sorted({day for file in files for day in file.settled_days})
    return {day: True for day in settled if not summary.trade_calendar.is_trade_date(day)}


def read_dbn(sources: list[Input], options: Options, emit: Emit) -> Summary:
    options.allow_only("DBN files", "calendar")
    with Records() as records:
        tables = _read_files(sources, records, options)
        files, gaps, contents = list(tables), [], {}
        calendar = options.calendar or calendar_of(files[0].metadata.dataset).name
        summary = Summary("dbn", calendar, "vendor")
        summary.stated_days = _stated_days(files, summary)
        for file in files:
            table, own_gaps = trade_checks.check_file(tables[file], file.place, summary)
            gaps += own_gaps
            if file.kept.views:
                contents[file] = file.kept.describe(table)
            tables[file] = finish_columns(table)
        copies = vendor_trades.gather(tables.values(), sources[0].name, may_be_empty=True)
        tables.clear()
        gaps += file_spans.gaps_at_cuts(list(contents.values()), summary)
        emitter = Emitter(records, options, summary, emit)
        trades = emitter.emit_books(copies, gaps)
        covering = _covering(files)
        covered = _covered(covering, [contents[file] for file in covering])
        gaps += file_spans.gaps_between_files(covered, copies, summary)
        _note_ends_of_books(records, contents, summary)
        emitter.emit_rest(with_columns(trades, message_type="T"), gaps)
    return summary
