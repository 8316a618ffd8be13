"""A capture of each line into `Handler.from_files`, with a book read at every record."""

from collections import Counter
from functools import partial

import tickweave
from tickweave import Handler, RowFlag

from ..market import SYMBOLS, book
from ..row_rules import could_be_misled
from ..scenario import Rule, Scenario, require
from ..schedule import LINE_FAULTS
from ..venues import DECODED_VENUES
from .captures import captured, declared_pairs, is_recognisable

COMPARED = ("session", "seq", "seq_index", "ts_event", "symbol", "price", "size")


def read_steps(inputs, **options):
    """Return each record, with its symbol's book as it was while the record was in hand."""
    steps = []
    with Handler.from_files(inputs, **options) as handler:
        for record in handler:
            has_book = record.table == "book" and record.symbol in SYMBOLS
            shown = handler.book(record.symbol, channel=record.channel) if has_book else None
            steps.append((record, shown))
    return steps


def judge_books(traffic, steps, *, may_be_false):
    """A false copy may be believed until its twin comes. No two true messages share a time."""
    messages = {
        (message.time, number): message
        for session in (traffic.old_session, *traffic.sessions)
        for number, message in enumerate(session.messages, 1)
    }
    doubted = set()  # the channels that have had a gap
    for record, shown in steps:
        doubted.update([record.channel] * (record.table == "gaps"))
        if shown is None:
            continue
        place = record.seq, record.seq_index
        require((shown.seq, shown.seq_index) == place, Rule.RIGHT_OR_FLAGGED, f"not as of {record}")
        is_needless = shown.stale and record.channel not in doubted and not may_be_false
        require(not is_needless, Rule.DOUBT_ENDS, f"nothing was lost, yet {record} is stale")
        if may_be_false or shown.stale or not record.flags & RowFlag.LAST_IN_EVENT:
            continue
        levels = tuple(tuple(level[:2] for level in side) for side in (shown.bids, shown.asks))
        true = book(messages[record.ts_event, record.seq].orders, record.symbol)
        require(levels == true, Rule.RIGHT_OR_FLAGGED, f"at {record} it is {levels}, not {true}")


def judge_records(paths, pairs, steps):
    """They must be the rows of `read_batches`, which has a referee of its own, and no doubt of it
    may be missing. The end of a file is no gap, as the stop of a live handler is none.
    """
    rows, doubts = Counter(), set()
    for batch in tickweave.read_batches(paths, pairs=pairs):
        for row in batch.rows.to_pylist():
            if batch.table in ("trades", "book"):
                rows[batch.table, *map(row.get, COMPARED)] += 1
            elif batch.table == "gaps" and row["gap_start"] and row["reason"] != "cut":
                doubts.add((row["session"], row["gap_start"], row["reason"]))
    given = Counter(
        (record.table, *(getattr(record, name) for name in COMPARED))
        for record, _ in steps
        if record.table in ("trades", "book") and not record.flags & RowFlag.SNAPSHOT
    )
    require(
        given == rows, Rule.RIGHT_OR_FLAGGED, f"records differ: {(given - rows) + (rows - given)}"
    )
    doubts -= {(r.session, r.gap_start, r.reason) for r, _ in steps if r.table == "gaps"}
    require(not doubts, Rule.DOUBT_TRAVELS, f"no record tells of {doubts}")


def run(venue, schedule, *, by_store):
    with captured(venue, schedule) as (folder, paths, traffic):
        if not is_recognisable(traffic):
            return
        if by_store:
            tickweave.load(paths, store=folder / "s", feed="feed", pairs=declared_pairs(traffic))
            steps = read_steps(folder / "s")
        else:
            steps = read_steps(paths, pairs=declared_pairs(traffic))
        judge_records(paths, declared_pairs(traffic), steps)
    has_conflict = any(getattr(record, "reason", None) == "conflict" for record, _ in steps)
    judge_books(
        traffic, steps, may_be_false=could_be_misled(traffic) or (has_conflict and not by_store)
    )


def scenarios():
    faults = (*LINE_FAULTS, "loss", "loss", "restart", "date_turn", "cut_file")
    for venue in DECODED_VENUES:
        for sink, by_store, weight in ("from_files", False, 1), ("from-store", True, 0.3):
            yield Scenario(
                venue.protocol, sink, faults, partial(run, venue, by_store=by_store), weight=weight
            )
