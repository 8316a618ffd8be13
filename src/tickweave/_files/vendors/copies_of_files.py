"""Compares the rows of several CSV files, and marks those on which the files disagree."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..._tables.groups import group_numbers
from ..._venues.calendar import Calendar
from .vendor_trades import split_by_date, with_columns, with_doubt

_NAME = ["channel", "symbol", "action", "key_id"]
_MOST_STRAY_ROWS = 16
_HOUR_NS = 3600 * 10**9


def _pair(one: Any, other: Any) -> Any:
    """Number the distinct pairs of two numberings from 0."""
    return np.unique(one * (other.max() + 1) + other, return_inverse=True)[1]


def _count_distinct(groups: Any, values: Any) -> Any:
    """Return how many distinct values each row's group has. Both are numbered from 0."""
    firsts = np.unique(_pair(groups, values), return_index=True)[1]
    return np.bincount(groups[firsts])[groups]


def _any_in_group(groups: Any, is_true: Any) -> Any:
    return np.bincount(groups, is_true)[groups] > 0


def _lacks_a_value(groups: Any, files: Any, values: Any) -> Any:
    """Return whether each row's file lacks a value that another file has in the row's group."""
    return _count_distinct(_pair(groups, files), values) < _count_distinct(groups, values)


def _is_on_stray_date(days: Any, names: Any, files: Any, is_shared: Any) -> Any:
    """A stray date has a few rows of one file, all with ids that another file has elsewhere."""
    is_own = is_shared | (_count_distinct(names, files) == 1)
    return ~_any_in_group(days, is_own) & (np.bincount(days)[days] <= _MOST_STRAY_ROWS)


def _are_shifted_copies(copies: Any, files: Any, has_id: Any) -> bool:
    """A wrong date or zone moves most of a file's rows by whole hours.

    A few rows may match by chance. So may any number that have one price and size, and times in
    whole seconds.
    """
    copies = with_columns(copies, in_hour=copies["ts_event"].to_numpy() % _HOUR_NS)
    groups = group_numbers(copies, [*_NAME, "in_hour", "price", "size"])
    is_shifted = has_id & (_count_distinct(groups, files) > 1)
    if not (2 * np.bincount(files, is_shifted) > np.bincount(files)).any():
        return False
    shifted = copies.filter(is_shifted)
    has_fine_times = (shifted["in_hour"].to_numpy() % 10**9).any()
    return bool(has_fine_times or group_numbers(shifted, ["price", "size"]).any())


def _with_matched_variants(copies: Any, files: Any, values: Any) -> Any:
    """Where one file has every row of an id and time, the others' rows are matched by value."""
    groups = group_numbers(copies, [*_NAME, "ts_event"])
    has_whole_file = _any_in_group(groups, ~_lacks_a_value(groups, files, values))
    return with_columns(
        copies, variant=np.where(has_whole_file, values, copies["variant"].to_numpy())
    )


def compare(copies: Any, calendar: Calendar) -> Any:
    """Mark as a conflict the rows that may be one trade, but are not equal copies with one id.

    Ids may be used again on another date, or for another correction. So those cases count only if
    the files are seen to be copies, by having some row in common, or by differing only in the hour
    or the date.
    """
    files, has_id = copies["file"].to_numpy(), np.array(copies["key_id"].is_valid(), bool)
    values = group_numbers(copies, [*_NAME, "ts_event", "price", "size"])
    is_shared = _count_distinct(values, files) > 1
    days = np.zeros(len(copies), np.int64)
    for number, (_, places) in enumerate(
        split_by_date(copies["ts_event"].to_numpy(), calendar, None)
    ):
        days[places] = number
    names = group_numbers(copies, _NAME)
    on_date = _pair(names, days)
    disagrees = has_id & _any_in_group(on_date, _lacks_a_value(on_date, files, values))
    is_wild = np.zeros(len(copies), bool)
    if (is_shared & has_id).any() or _are_shifted_copies(copies, files, has_id):
        alike = _pair(group_numbers(copies, [*_NAME, "price", "size"]), is_shared.astype(np.int64))
        has_twin = has_id & ~is_shared & (_count_distinct(alike, files) > 1)
        disagrees |= has_twin | (has_id & _is_on_stray_date(days, names, files, is_shared))
        is_real_date = _any_in_group(days, ~has_twin)  # a disputed time alone makes no date
        is_wild = ~is_real_date & _any_in_group(alike, is_real_date)
    else:
        disagrees &= np.array(pc.equal(copies["action"], "new"), bool)
    copies = with_doubt(copies, disagrees | (is_shared & ~has_id), "conflict")
    return _with_matched_variants(copies, files, values).filter(~is_wild)
