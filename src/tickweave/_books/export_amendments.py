"""Applies what the input shows late to records that were exported earlier.

DBN has no record that cancels or corrects a trade, so a file holds each trade as it finally stood.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from .._files.vendors.databento_records import F_LAST, F_MAYBE_BAD_BOOK, FILL, TRADE
from .._venues.calendar import Calendar

# The actions of TW_EXPORT_ENDS_EVENT and the others that exporter.h describes.
_ENDS_EVENT, _DOUBTS, _CANCELS, _CORRECTS = b"edcm"


def are_amendments(records: Any) -> Any:
    return records["action"] >= ord("a")


def _name(record: Any) -> tuple[int, ...]:
    instrument = record["instrument_id"] or record["symbol"]
    return int(record["channel"]), int(instrument), int(record["trade_id"])


class Amendments:
    """Records are numbered from 1, and an amendment has a number too."""

    def __init__(self) -> None:
        self._event_ends: list[int] = []
        self._doubts: list[tuple[int, Any]] = []
        self._of_trades: dict[tuple[int, ...], list[tuple[int, Any]]] = defaultdict(list)
        self._applied: set[int] = set()

    def note(self, records: Any, first: int) -> None:
        """`first` is the number of the first of these records."""
        for place in np.flatnonzero(are_amendments(records)).tolist():
            record, number = records[place].copy(), first + place
            if record["action"] == _ENDS_EVENT:
                self._event_ends.append(int(record["seq"]))
            elif record["action"] == _DOUBTS:
                self._doubts.append((number, record))
            else:
                self._of_trades[_name(record)].append((number, record))

    def count_unapplied(self) -> int:
        return sum(map(len, self._of_trades.values())) - len(self._applied)

    def _flag(self, records: Any, first: int, *, has_levels: bool) -> None:
        ends = np.array(self._event_ends, np.int64) - first
        records["flags"][ends[(ends >= 0) & (ends < len(records))]] |= F_LAST
        times, shows_book = (
            records["ts_event"],
            has_levels | ~np.isin(records["action"], (TRADE, FILL)),
        )
        seq = records["seq"]
        last_ns, last_seq = times.max(), seq.max()
        for number, doubt in self._doubts:
            if number > first and (doubt["ts_event"] <= last_ns or 0 < doubt["seq"] <= last_seq):
                is_doubted = (times >= doubt["ts_event"]) & (shows_book | (times <= doubt["price"]))
                is_doubted |= (seq >= max(doubt["seq"], 1)) & (seq <= doubt["order_id"])
                is_doubted &= records["channel"] == doubt["channel"]
                is_doubted[number - first :] = False
                records["flags"][is_doubted] |= F_MAYBE_BAD_BOOK

    def _amend_trade(self, trade: Any, number: int, calendar: Calendar) -> bool:
        """Return whether it stands. An amendment concerns the earlier trades of its own date."""
        date = calendar.date_of(int(trade["ts_event"]))
        for later, amendment in self._of_trades.get(_name(trade), ()):
            if later > number and calendar.date_of(int(amendment["ts_event"])) == date:
                self._applied.add(later)
                if amendment["action"] == _CANCELS:
                    return False
                trade["price"], trade["size"] = amendment["price"], amendment["size"]
        return True

    def apply(self, records: Any, first: int, calendar: Calendar, *, has_levels: bool) -> Any:
        """Change the records, and return which of them are to be written.

        A cancelled trade that bears a doubt stays, with no size, so that its flag is not lost.
        """
        self._flag(records, first, has_levels=has_levels)
        is_kept = ~are_amendments(records)
        ids = np.array([trade_id for *_, trade_id in self._of_trades], np.uint64)
        may_be_amended = (records["action"] == TRADE) & np.isin(records["trade_id"], ids)
        for place in np.flatnonzero(may_be_amended).tolist():
            if not self._amend_trade(records[place], first + place, calendar):
                records["size"][place] = 0
                is_kept[place] = records["flags"][place] & F_MAYBE_BAD_BOOK != 0
        return is_kept
