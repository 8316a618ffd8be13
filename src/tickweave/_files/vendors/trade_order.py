"""Orders a CSV file's rows, so that the order in which they were saved changes no result."""

from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .vendor_trades import arrival_times, with_doubt

# A file with more than this share of its steps in time going the other way is in no order.
_MOST_STEPS_BACK = 0.1


def is_in_order(rises: int, falls: int) -> bool:
    """Judge a file by how many of its steps in time go forwards, and how many backwards."""
    return min(rises, falls) <= _MOST_STEPS_BACK * (rises + falls)


def oldest_first(table: Any) -> tuple[Any, bool]:
    """Turn round a file that is newest first. Also return whether it is in either order."""
    steps = np.diff(arrival_times(table).to_numpy())
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    if falls > rises:
        table = table.take(np.arange(len(table))[::-1])
    return table, is_in_order(rises, falls)


def order_ties(table: Any, *, is_ordered: bool) -> Any:
    """Order the rows that have the same time, which a later sort by time leaves as they are.

    The file's sequence numbers decide, if it has them. Otherwise its own order does, except that a
    trade comes before its cancels and corrections.
    """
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
