"""What sources other than wire formats share: copies of trades, merged in memory and cut into days.

Each gives tables with the columns of `trades`, as plain text.
"""

import datetime as dt
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import InputError
from .._sources.inputs import Input
from .._tables.calendars import CALENDARS, Calendar
from .._tables.schemas import BATCH_ROWS, Batch, make_rows
from .directory import Directory
from .options import Options
from .summary import Emit, SessionExtent, Summary

MOST_ROWS = 20_000_000
MOST_CHANNELS = 32_767
SESSION = "1"

# The reason of a gap that is none: another day has those trades. It is counted, and gets no row.
ELSEWHERE = "elsewhere"

# The numbers of these gaps have trades, or come before the first number of the input.
_NOT_COUNTED = ("conflict", "late_join")

_NO_CONDITIONS = pa.scalar([], pa.list_(pa.string()))


class GapRow(NamedTuple):
    """A row of the gaps table. With no `venue`, it takes that of its channel's trades."""

    channel: str | None
    gap_start: int | None
    gap_end: int | None
    reason: str
    symbols: list[str] | None
    ts_recv: int | None
    ts_event_start: int | None
    ts_event_end: int | None
    venue: str | None = None


def with_columns(table: Any, **columns: Any) -> Any:
    """Add or replace columns. Text, or None, is the value of every row."""
    for name, values in columns.items():
        if values is None or isinstance(values, str):
            columns[name] = pa.repeat(pa.scalar(values, pa.string()), len(table))
    return pa.table({name: table[name] for name in table.column_names} | columns)


def gather(tables: Iterable[Any], name: str) -> Any:
    kept, count = [], 0
    for table in tables:
        kept.append(table)
        count += len(table)
        if count > MOST_ROWS:
            raise InputError(
                f"{name}: a load takes at most {MOST_ROWS:,} such trades; load a day at a time"
            )
    if count == 0:
        raise InputError(f"{name}: there are no trades in it")
    return pa.concat_tables(kept, promote_options="default")


def first_copies(copies: Any, key: list[str], summary: Summary) -> Any:
    """Keep the earliest receipt of each key, in order of time. A key that ends in null is none."""
    has_receipts = "ts_recv" in copies.column_names and not copies["ts_recv"].null_count
    copies = copies.take(pc.sort_indices(copies["ts_recv" if has_receipts else "ts_event"]))
    has_key = copies[key[-1]].is_valid().to_numpy(zero_copy_only=False)
    keyed = with_columns(copies, row=np.arange(len(copies)))
    keyed = keyed.select([*key, "price", "size", "row"]).filter(has_key)
    firsts = keyed.group_by(key).aggregate([("row", "min")])["row_min"].to_numpy()
    kept = ~has_key
    kept[firsts] = True
    summary.duplicates += len(copies) - int(kept.sum())
    if conflicts := len(keyed.group_by([*key, "price", "size"]).aggregate([])) - len(firsts):
        text = "copies with a trade's id but another price or size; the first was kept"
        summary.warnings.append(f"{text}: {conflicts:,}")
    return copies.filter(kept)


def note_left_out(sources: list[Input], skipped: Counter[str], summary: Summary) -> None:
    """Records that are no trades count on the first day, and a cut on the last."""
    summary.days[min(summary.days)].unknown = skipped
    for source in sources:
        if source.was_cut:
            summary.warnings.append(f"{source.name}: it is cut short; all before the cut is kept")
            summary.cut_dates.add(max(summary.days))


def count_within_groups(table: Any, columns: list[str]) -> Any:
    """Each row's place, from 0, among the rows that are equal in these columns."""
    rows = table.select(columns).append_column("row", [np.arange(len(table))])
    groups = (
        rows.group_by(columns, use_threads=False)
        .aggregate([("row", "list")])["row_list"]
        .combine_chunks()
    )
    offsets, places = groups.offsets.to_numpy(), np.empty(len(table), np.int64)
    places[groups.values.to_numpy()] = np.arange(len(table)) - np.repeat(
        offsets[:-1], np.diff(offsets)
    )
    return places


def split_by_date(
    times_ns: Any, calendar: Calendar, given: dt.date | None
) -> Iterator[tuple[dt.date, Any]]:
    """Each date, and the places of its times, in their order."""
    order = np.argsort(times_ns, kind="stable")
    ordered, start = times_ns[order], 0
    while start < len(order):
        date = given or calendar.date_of(int(ordered[start]))
        end_ns = min(calendar.bounds_ns(date)[1], 2**63 - 1)
        end = len(order) if given else max(int(np.searchsorted(ordered, end_ns)), start + 1)
        yield date, np.sort(order[start:end])
        start = end


def _extents(trades: Any, gaps: list[GapRow]) -> list[SessionExtent]:
    def extent(channel: str, first: int, last: int, received: int, *times: Any) -> SessionExtent:
        return SessionExtent(
            channel=channel,
            session=SESSION,
            first=first,
            last=last,
            received=received,
            missing=0,
            without_rows=0,
            first_ts_event=times[0],
            last_ts_event=times[1],
        )

    measures = [("seq", "min"), ("seq", "max"), ("seq", "count")]
    measures += [("ts_event", "min"), ("ts_event", "max")]
    extents = {
        row["channel"]: extent(row["channel"], *(row["_".join(each)] for each in measures))
        for row in trades.group_by("channel").aggregate(measures).to_pylist()
    }
    for channel, first, last, reason, *_ in gaps:
        if channel is None or first is None or last is None or reason in _NOT_COUNTED:
            continue
        own = extents.setdefault(channel, extent(channel, first, last, 0, None, None))
        own.first, own.last, count = min(own.first, first), max(own.last, last), last - first + 1
        if reason == ELSEWHERE:
            own.received += count
            own.without_rows += count
        else:
            own.missing += count
    return [extents[channel] for channel in sorted(extents)]


def _trade_batches(trades: Any, scales: dict[str, int]) -> Iterator[Any]:
    defaults = {"session": SESSION, "seq_index": 0, "flags": 0, "action": "new", **scales}
    for batch in trades.combine_chunks().to_batches(BATCH_ROWS):
        columns = {name: batch[name] for name in batch.column_names}
        columns.setdefault("ts_proc", columns.get("ts_recv"))
        columns.setdefault("conditions", pa.repeat(_NO_CONDITIONS, len(batch)))
        yield make_rows("trades", len(batch), defaults | columns)


def _with_venues(gaps: list[GapRow], trades: Any) -> list[GapRow]:
    if not gaps:
        return gaps
    pairs = trades.group_by(["channel", "venue"]).aggregate([]).to_pydict()
    venues = dict(zip(pairs["channel"], pairs["venue"], strict=True))
    only = pairs["venue"][0] if len(set(pairs["venue"])) == 1 else None
    return [gap._replace(venue=gap.venue or venues.get(gap.channel, only)) for gap in gaps]


def emit_days(
    trades: Any, gaps: list[GapRow], options: Options, summary: Summary, emit: Emit
) -> None:
    """Trades with no `seq` are numbered from 1 in each channel and day.

    A gap belongs to the day of the trade after it or, with none, of its coming to light.
    """
    calendar, directory = CALENDARS[summary.calendar], Directory()
    if pc.count_distinct(trades["channel"]).as_py() > MOST_CHANNELS:
        raise InputError(f"a load takes at most {MOST_CHANNELS:,} channels")
    scales = {"price_decimals": options.price_decimals, "size_decimals": summary.size_decimals}
    trades_of = dict(split_by_date(trades["ts_event"].to_numpy(), calendar, options.date))
    gaps = _with_venues(gaps, trades)
    gap_times = np.array(
        [gap.ts_event_end or gap.ts_recv or gap.ts_event_start for gap in gaps], np.int64
    )
    gaps_of = dict(split_by_date(gap_times, calendar, options.date))
    for date in sorted(trades_of.keys() | gaps_of.keys()):
        rows = trades.take(trades_of[date]) if date in trades_of else trades[:0]
        if "seq" not in rows.column_names:
            rows = with_columns(rows, seq=count_within_groups(rows, ["channel"]) + 1)
        for batch in _trade_batches(rows, scales):
            emit(Batch("trades", date, batch))
        own_gaps = [gaps[at] for at in gaps_of.get(date, ())]
        if listed := [gap for gap in own_gaps if gap.reason != ELSEWHERE]:
            columns = dict(zip(GapRow._fields, zip(*listed, strict=True), strict=True))
            emit(
                Batch("gaps", date, make_rows("gaps", len(listed), columns | {"session": SESSION}))
            )
        day = summary.days[date]
        day.sessions = _extents(rows, own_gaps)
        day.messages.update(
            {n["values"]: n["counts"] for n in pc.value_counts(rows["message_type"]).to_pylist()}
        )
        directory.seen[date] = set(pc.unique(rows["symbol"]).to_pylist())
        for entry in directory.complete(date, scales, carry=False):
            emit(entry)
