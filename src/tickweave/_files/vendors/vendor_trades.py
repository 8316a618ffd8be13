"""What sources other than wire formats share: copies of trades, merged in memory and cut into days.

Each gives tables with the columns of `trades`, as plain text.
"""

import datetime as dt
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import InputError
from ..._tables.gaps import GapRow, copy_to_other_dates, gap_batch
from ..._tables.groups import count_within_groups
from ..._tables.schemas import BATCH_ROWS, Batch, make_rows
from ..._venues.calendar import Calendar
from ..directory import Directory
from ..options import Options
from ..summary import Emit, SessionExtent, Summary

MOST_ROWS = 20_000_000
MOST_CHANNELS = 32_767
SESSION = "1"

# This reason marks ids whose trades are of another day. They count as received, with no gap row.
ELSEWHERE = "elsewhere"

# This one marks ids that a false jump skipped, and that never existed. They are in no extent.
NEVER_SENT = "never sent"

# The numbers of these gaps have trades, or come before the first number of the input.
_NOT_COUNTED = ("conflict", "late_join")

# One symbol's trades may arrive this long after another's of the same time.
_MOST_SKEW_NS = 10 * 10**9

_COMPARED = ("price", "size", "side", "ts_event")
_NO_CONDITIONS = pa.scalar([], pa.list_(pa.string()))


def with_columns(table: Any, **columns: Any) -> Any:
    """Add or replace columns. Text, or None, is the value of every row."""
    for name, values in columns.items():
        if values is None or isinstance(values, str):
            columns[name] = pa.repeat(pa.scalar(values, pa.string()), len(table))
    return pa.table({name: table[name] for name in table.column_names} | columns)


def up_to_limit(tables: Iterable[Any], name: str) -> Iterator[Any]:
    count = 0
    for table in tables:
        count += len(table)
        if count > MOST_ROWS:
            raise InputError(
                f"{name}: a load takes at most {MOST_ROWS:,} such trades; load a day at a time"
            )
        yield table


def gather(tables: Iterable[Any], name: str, *, may_be_empty: bool = False) -> Any:
    kept = list(up_to_limit(tables, name))
    if not (may_be_empty or any(map(len, kept))):
        raise InputError(f"{name}: there are no trades in it")
    return pa.concat_tables(kept, promote_options="default")


def with_doubt(table: Any, is_doubtful: Any, reason: str) -> Any:
    """Give these rows a reason in the column `doubt`, from which emit_days makes gap rows."""
    if not is_doubtful.any():
        return table
    before = table["doubt"] if "doubt" in table.column_names else None
    return with_columns(table, doubt=pc.if_else(is_doubtful, reason, before))


def _find_disputed(keyed: Any, key: list[str], compared: list[str]) -> Any:
    """Return the first row of each key whose copies differ. A missing value differs from none."""
    measures = [("row", "min"), *((name, end) for name in compared for end in ("min", "max"))]
    groups = keyed.group_by(key).aggregate(measures)
    differs = np.zeros(len(groups), bool)
    for name in compared:
        unequal = pc.not_equal(groups[f"{name}_min"], groups[f"{name}_max"])
        differs |= np.array(unequal.fill_null(False), bool)
    return groups["row_min"].to_numpy()[differs]


def arrival_times(table: Any) -> Any:
    """Return the receive times if every row has one, and else the event times."""
    has_receipts = "ts_recv" in table.column_names and not table["ts_recv"].null_count
    return table["ts_recv" if has_receipts else "ts_event"]


def first_copies(copies: Any, key: list[str], summary: Summary) -> Any:
    """Keep each key's earliest receipt, in order of time, and every row whose key ends in null.

    Where the copies of one key differ, the row that is kept is marked as a conflict.
    """
    copies = copies.take(pc.sort_indices(arrival_times(copies)))
    has_key = copies[key[-1]].is_valid().to_numpy(zero_copy_only=False)
    compared = [name for name in _COMPARED if name in copies.column_names and name not in key]
    keyed = with_columns(copies, row=np.arange(len(copies)))
    keyed = keyed.select([*key, *compared, "row"]).filter(has_key)
    kept = ~has_key
    kept[keyed.group_by(key).aggregate([("row", "min")])["row_min"].to_numpy()] = True
    if kept.all():
        return copies
    summary.duplicates += len(copies) - int(kept.sum())
    is_disputed = np.zeros(len(copies), bool)
    is_disputed[_find_disputed(keyed, key, compared)] = True
    if is_disputed.any():
        text = "trades whose copies differ, of which the first is stored with a conflict in gaps"
        summary.warnings.append(f"{text}: {is_disputed.sum():,}")
    return with_doubt(copies, is_disputed, "conflict").filter(kept)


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


def _extents(trades: Any, gaps: list[GapRow], never_sent: list[GapRow]) -> list[SessionExtent]:
    """A channel has one extent, and one more after each range of ids that was never sent."""

    def part_of(channel: Any, number: Any) -> Any:
        return sum((channel == gap.channel) & (number > gap.gap_end) for gap in never_sent)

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
    parts = np.zeros(len(trades), np.int64)
    if never_sent:
        parts += part_of(trades["channel"].to_numpy(), trades["seq"].to_numpy())
    groups = with_columns(trades, part=parts).group_by(["channel", "part"]).aggregate(measures)
    extents = {
        (row["channel"], row["part"]): extent(row["channel"], *(row["_".join(m)] for m in measures))
        for row in groups.to_pylist()
    }
    for channel, first, last, reason, *_ in gaps:
        if channel is None or first is None or last is None or reason in _NOT_COUNTED:
            continue
        key = channel, part_of(channel, first)
        own = extents.setdefault(key, extent(channel, first, last, 0, None, None))
        own.first, own.last, count = min(own.first, first), max(own.last, last), last - first + 1
        if reason == ELSEWHERE:
            own.received += count
            own.without_rows += count
        else:
            own.missing += count
    return [extents[key] for key in sorted(extents)]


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


def _gaps_of_doubtful_rows(trades: Any) -> Iterator[GapRow]:
    """A run of one symbol's trades with the same doubt makes one gap row."""
    if "doubt" not in trades.column_names:
        return
    names = ["channel", "symbol", "venue", "doubt"]
    table = with_columns(trades, place=count_within_groups(trades, names[:2]))
    table = table.filter(table["doubt"].is_valid())
    table = with_columns(table, run=table["place"].to_numpy() - count_within_groups(table, names))
    measures = [(name, end) for name in ("seq", "ts_event") for end in ("min", "max")]
    for row in table.group_by([*names, "run"], use_threads=False).aggregate(measures).to_pylist():
        first, last, start_ns, end_ns = (row["_".join(each)] for each in measures)
        channel, symbol, venue, reason = (row[name] for name in names)
        yield GapRow(channel, first, last, reason, [symbol], None, start_ns, end_ns, venue)


def _spare_ended_dates(gaps: list[GapRow], trades: Any, calendar: Calendar) -> Iterator[GapRow]:
    """Keep the gap at an input's end out of the dates that the input had already passed.

    Such a gap starts at its symbol's last trade, which for a quiet symbol may be a day earlier.
    """

    @cache
    def date_start_ns(ts_recv: int) -> int:
        receipts_ns, times_ns = arrival_times(trades).to_numpy(), trades["ts_event"].to_numpy()
        if not (is_before := receipts_ns <= ts_recv).any():
            return 0
        is_recent = is_before & (receipts_ns >= receipts_ns[is_before].max() - _MOST_SKEW_NS)
        reached_ns = min(int(times_ns[is_recent].min()), ts_recv)
        return calendar.bounds_ns(calendar.date_of(reached_ns))[0]

    for gap in gaps:
        is_open = gap.gap_end is None and gap.ts_event_end is None and gap.reason != "reconnect"
        if is_open and gap.ts_recv and gap.ts_event_start:
            yield gap._replace(ts_event_start=max(gap.ts_event_start, date_start_ns(gap.ts_recv)))
        else:
            yield gap


def emit_days(
    trades: Any,
    gaps: list[GapRow],
    options: Options,
    summary: Summary,
    emit: Emit,
    directory: Directory | None = None,
) -> None:
    """Trades with no `seq` are numbered from 1 in each channel and day.

    A gap belongs to the day of the trade after it or, with none, of its coming to light. Each
    other day that it touches gets a copy. A caller that has emitted other tables gives their
    `directory`, and has already put each day's sessions in the summary.
    """
    calendar, directory = summary.trade_calendar, directory or Directory()
    if pc.count_distinct(trades["channel"]).as_py() > MOST_CHANNELS:
        raise InputError(f"a load takes at most {MOST_CHANNELS:,} channels")
    scales = {"price_decimals": options.price_decimals, "size_decimals": summary.size_decimals}
    trades_of = dict(split_by_date(trades["ts_event"].to_numpy(), calendar, options.date))
    never_sent = [gap for gap in gaps if gap.reason == NEVER_SENT]
    gaps = _with_venues([gap for gap in gaps if gap.reason != NEVER_SENT], trades)
    gaps = gaps if options.date else list(_spare_ended_dates(gaps, trades, calendar))
    gap_times = np.array(
        [gap.ts_event_end or gap.ts_recv or gap.ts_event_start for gap in gaps], np.int64
    )
    gaps_of = dict(split_by_date(gap_times, calendar, options.date))
    dates = sorted(trades_of.keys() | gaps_of.keys() | directory.seen.keys())
    for date in dates:
        rows = trades.take(trades_of[date]) if date in trades_of else trades[:0]
        if "seq" not in rows.column_names:
            rows = with_columns(rows, seq=count_within_groups(rows, ["channel"]) + 1)
        for batch in _trade_batches(rows, scales):
            emit(Batch("trades", date, batch))
        own_gaps = [gaps[at] for at in gaps_of.get(date, ())]
        listed = [gap for gap in own_gaps if gap.reason != ELSEWHERE]
        if listed := listed + list(_gaps_of_doubtful_rows(rows)):
            batch = gap_batch(date, listed, SESSION)
            for each in batch, *copy_to_other_dates(batch, dates, calendar):
                emit(each)
        day = summary.days[date]
        day.sessions = day.sessions or _extents(rows, own_gaps, never_sent)
        day.messages.update(
            {n["values"]: n["counts"] for n in pc.value_counts(rows["message_type"]).to_pylist()}
        )
        directory.seen[date] |= set(pc.unique(rows["symbol"]).to_pylist())
        for entry in directory.complete(date, scales, carry=bool(directory.definitions)):
            emit(entry)
