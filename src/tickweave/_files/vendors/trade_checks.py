"""Keeps impossible times, prices and sizes in a vendor's file from being stored as good."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..._config import DAY_NS
from ..._errors import InputError
from ..._io import cells
from ..._tables.gaps import GapRow
from ..._venues.calendar import Calendar
from ..summary import Summary
from .vendor_trades import split_by_date, with_doubt

# From 1973 to 2100, where a time in another unit would not fall.
PLAUSIBLE_NS = 10**17, 4_102_444_800 * 10**9

FURTHEST_FROM_RECEIPT_NS = 3600 * 10**9
FURTHEST_FROM_OTHERS_NS = 7 * DAY_NS

# Names the file and the line or record that a row's `position` stands for.
Place = Callable[[int], str]


def refuse_implausible(times_ns: Any, shown: Any, name: str, hint: str = "") -> None:
    is_wild = pc.or_(pc.less(times_ns, PLAUSIBLE_NS[0]), pc.greater(times_ns, PLAUSIBLE_NS[1]))
    cells.refuse_any(shown, is_wild, name, f"is no time from 1973 to 2100{hint}")


def _mask(values: Any) -> Any:
    return np.array(values.fill_null(False), bool)


def _refuse_any(table: Any, bad: Any, place: Place, cause: str) -> None:
    if bad.any():
        raise InputError(f"{place(table['position'][int(bad.argmax())].as_py())}: {cause}")


def _check_amounts(table: Any, place: Place, summary: Summary, needs_positive_price: Any) -> Any:
    """A cancel's price and size are never used, and a trade of no size adds nothing."""
    is_used = np.ones(len(table), bool)
    if "action" in table.column_names:
        is_used = _mask(pc.not_equal(table["action"], "cancel"))
    _refuse_any(table, is_used & _mask(pc.less(table["size"], 0)), place, "the size is negative")
    is_free = pc.and_(pc.less_equal(table["price"], 0), pc.greater(table["size"], 0))
    cause = "the price is not above zero, which is impossible on this venue"
    _refuse_any(table, is_used & _mask(pc.and_(is_free, needs_positive_price)), place, cause)
    is_blank = _mask(pc.or_(table["price"].is_null(), table["size"].is_null()))
    if (is_blank := is_used & is_blank).any():
        first = place(table["position"][int(is_blank.argmax())].as_py())
        text = "trades with no price or no size are stored with a null, and with a gap"
        summary.warnings.append(f"{first}: {text}: {is_blank.sum():,}")
    return with_doubt(table, is_blank, "unreadable")


def _check_receipts(table: Any, place: Place, summary: Summary) -> tuple[Any, list[GapRow]]:
    """A trade whose time is far from its receipt is in doubt, and never makes a date of its own."""
    if "ts_recv" not in table.column_names:
        return table, []
    events = table["ts_event"].to_numpy()
    receipts = pc.coalesce(table["ts_recv"], table["ts_event"]).to_numpy()
    is_far = np.abs(events - receipts) > FURTHEST_FROM_RECEIPT_NS
    if not is_far.any():
        return table, []
    cause = "the event time is more than an hour from the receive time"
    if 2 * is_far.sum() > len(table):
        _refuse_any(table, is_far, place, f"{cause}, as in most rows; check their units and zones")
    middle = np.clip(receipts, receipts[~is_far].min(), receipts[~is_far].max())
    is_stray = is_far & (np.abs(receipts - middle) > FURTHEST_FROM_RECEIPT_NS)
    _refuse_any(table, is_stray, place, f"{cause}, which is far from all others too")
    calendar, is_kept, gaps = summary.trade_calendar, np.ones(len(table), bool), []
    for at in np.flatnonzero(is_far).tolist():
        event_ns, receipt_ns = int(events[at]), int(receipts[at])
        is_kept[at] = calendar.date_of(event_ns) == calendar.date_of(receipt_ns)
        start_ns, end_ns = sorted((event_ns if is_kept[at] else receipt_ns, receipt_ns))
        channel, symbol = (table[name][at].as_py() for name in ("channel", "symbol"))
        gaps.append(
            GapRow(channel, None, None, "unreadable", [symbol], receipt_ns, start_ns, end_ns)
        )
    first = place(table["position"][int(is_far.argmax())].as_py())
    summary.warnings.append(
        f"{first}: {cause}; such rows: {len(gaps):,}, of which {(~is_kept).sum():,} "
        "are left out, since they name another trade date"
    )
    return table.filter(is_kept), gaps


def _check_lone_dates(table: Any, place: Place, calendar: Calendar) -> None:
    """Refuse a row that is alone on its date, if the other rows show that its time is wild.

    A file in which half the rows are alone on their dates is simply sparse, and is believed.
    """
    times = table["ts_event"].to_numpy()
    days = [places for _, places in split_by_date(times, calendar, None)]
    lone = [int(places[0]) for places in days if len(places) == 1]
    if not lone or 2 * len(lone) >= len(times):
        return
    others = np.delete(times, lone)
    earliest_ns, latest_ns = (
        others.min() - FURTHEST_FROM_OTHERS_NS,
        others.max() + FURTHEST_FROM_OTHERS_NS,
    )
    is_wild = np.zeros(len(times), bool)
    for at in lone:
        time_ns = int(times[at])
        is_wild[at] = not earliest_ns <= time_ns <= latest_ns
        if 0 < at < len(times) - 1:
            before_ns, after_ns = int(times[at - 1]), int(times[at + 1])
            is_wild[at] |= calendar.date_of(before_ns) == calendar.date_of(after_ns) and (
                min(abs(time_ns - before_ns), abs(time_ns - after_ns)) > FURTHEST_FROM_RECEIPT_NS
            )
    cause = (
        "its time is far from the times around it, and no other row has its trade date; "
        "correct it, or put it in a file of its own"
    )
    _refuse_any(table, is_wild, place, cause)


def check_file(
    table: Any, place: Place, summary: Summary, *, needs_positive_price: Any = False
) -> tuple[Any, list[GapRow]]:
    """Return one file's good rows, and gaps for the rest. A US share has a price on any venue."""
    if summary.trade_calendar.lists_shares:
        needs_positive_price = pc.invert(pc.starts_with(table["channel"], "OPRA", ignore_case=True))
    table = _check_amounts(table, place, summary, needs_positive_price)
    table, gaps = _check_receipts(table, place, summary)
    if "ts_recv" not in table.column_names or table["ts_recv"].null_count:
        _check_lone_dates(table, place, summary.trade_calendar)
    return table, gaps
