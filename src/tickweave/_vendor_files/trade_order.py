"""Orders a CSV file's rows, and compares files, so that their order changes no result."""

from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .._decode.vendor_trades import group_numbers, split_by_date, with_columns, with_doubt
from .._tables.calendars import Calendar

# A file with more than this share of its steps in time going the other way is in no order.
_MOST_STEPS_BACK = 0.1


def oldest_first(table: Any) -> tuple[Any, bool]:
    """Turn round a file that is newest first. Also return whether it is in either order."""
    has_receipts = "ts_recv" in table.column_names and not table["ts_recv"].null_count
    steps = np.diff(table["ts_recv" if has_receipts else "ts_event"].to_numpy())
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    if falls > rises:
        table = table.take(np.arange(len(table))[::-1])
    return table, min(rises, falls) <= _MOST_STEPS_BACK * (rises + falls)


def order_ties(table: Any) -> Any:
    """Order the rows that have the same time, which a later sort by time leaves as they are.

    The file's sequence numbers decide, if it has them. Otherwise its own order does, except that a
    trade comes before its cancels and corrections.
    """
    table, is_ordered = oldest_first(table)
    if "source_seq" in table.column_names and not table["source_seq"].null_count:
        table, is_ordered = table.take(pc.sort_indices(table["source_seq"])), True
    amended_ids = table["key_id"].filter(pc.not_equal(table["action"], "new")).drop_null()
    if not len(amended_ids):
        return table
    places = pc.indices_nonzero(pc.is_in(table["key_id"], amended_ids.combine_chunks()))
    rows = table.select(["channel", "symbol", "key_id", "ts_event", "action"]).take(places)
    by_id = defaultdict(list)
    for place, *name, time_ns, action in zip(
        places.to_pylist(), *rows.to_pydict().values(), strict=True
    ):
        by_id[tuple(name)].append((time_ns, place, action == "new"))
    order, is_doubtful = np.arange(len(table)), np.zeros(len(table), bool)
    for own in by_id.values():
        for index, (_, group) in enumerate(groupby(sorted(own), lambda row: row[0])):
            tied = [(place, is_trade) for _, place, is_trade in group]
            slots = [place for place, _ in tied]
            if index == 0 and not tied[0][1]:
                tied = sorted(tied[::-1] if tied[-1][1] else tied, key=lambda row: not row[1])
                order[slots] = [place for place, _ in tied]
            undecided = len(tied) - (index == 0 and tied[0][1])
            is_doubtful[slots] = undecided > 1 and not is_ordered
    return with_doubt(table.take(order), is_doubtful, "conflict")


def _count_per_group(groups: Any, values: Any) -> Any:
    """Return how many distinct values each row's group has. Groups are numbered from 0."""
    order = np.lexsort((values, groups))
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(groups[order]) != 0) | (np.diff(values[order]) != 0)
    return np.bincount(groups[order][is_new])[groups]


def doubt_unmatched_copies(copies: Any, calendar: Calendar) -> Any:
    """Mark the rows of different files that may be one trade, but cannot be matched as copies.

    They have one id and different times, or they have no id and are otherwise equal.
    """
    files, times = copies["file"].to_numpy(), copies["ts_event"].to_numpy()
    has_id, days = np.array(copies["key_id"].is_valid(), bool), np.zeros(len(copies), np.int64)
    is_doubtful = np.zeros(len(copies), bool)
    if not has_id.all():
        equals = group_numbers(copies, ["channel", "symbol", "action", "ts_event", "price", "size"])
        is_doubtful = ~has_id & (_count_per_group(equals, files) > 1)
    for number, (_, places) in enumerate(split_by_date(times, calendar, None)):
        days[places] = number
    dated, name = with_columns(copies, day=days), ["channel", "symbol", "action", "key_id", "day"]
    trades = group_numbers(dated, name)
    in_one_file = np.zeros(trades.max() + 1, np.int64)
    np.maximum.at(
        in_one_file, trades, _count_per_group(group_numbers(dated, [*name, "file"]), times)
    )
    is_trade = np.array(pc.equal(copies["action"], "new"), bool)
    is_doubtful |= has_id & is_trade & (_count_per_group(trades, times) > in_one_file[trades])
    return with_doubt(copies, is_doubtful, "conflict")
