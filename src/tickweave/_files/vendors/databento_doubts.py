"""Finds which of Databento's records leave their book in doubt, and where a loss came to light."""

from typing import Any, NamedTuple

import numpy as np

from ..._venues.calendar import Calendar
from .databento_records import (
    CLEAR,
    F_MAYBE_BAD_BOOK,
    FILL,
    NONE,
    TRADE,
    Records,
    View,
    file_of,
)
from .histories import Histories


class Judged(NamedTuple):
    """For each record of a book: whether it is stale, and whether its levels must be restated."""

    is_stale: Any
    is_restated: Any


class Loss(NamedTuple):
    """`place` is the flagged record's place in its block. The loss came after `start_ns`."""

    place: int
    start_ns: int | None
    is_shown_by_trades: bool  # a run of flagged trades starts here, and gives the gap row


class Doubts:
    """F_MAYBE_BAD_BOOK says that the channel has had a gap, so all its books become stale.

    The flag may stay set for a while, and may come on each instrument in turn. So it shows a new
    loss only if it is new for its instrument, and no loss has been seen since that instrument's
    previous record. A run of flagged trades always has a gap row, as in a file of trades alone.
    That row takes the number of the channel's latest loss, so it makes no book stale again.
    """

    def __init__(
        self, records: Records, channels: Any, since_ns: Any, calendar: Calendar, ends_ns: Any
    ) -> None:
        """`channels` has each book's channel. `since_ns` says from when each file has no hole.

        `ends_ns` has the times, in order, at which other gaps end.
        """
        self._channels, self._since_ns, self._ends_ns = channels, since_ns, ends_ns
        self._calendar, self._count = calendar, 0
        books, channel_count = len(records.books), len(records.venues)
        self._trade_flags, self._losses = (
            np.zeros(channel_count, bool),
            np.zeros(channel_count, int),
        )
        self._counts, self._times_ns = np.zeros(books, int), np.zeros(books, int)
        self._flagged, self._was_flagged, self._stale, self._was_stale = np.zeros((4, books), bool)
        self._loss_openings_ns = np.zeros(channel_count, int)
        self._contexts = np.full((books, 4), -1)

    def _find_losses(
        self, block: Any, is_trade: Any, places: Any, histories: Histories, openings_ns: Any
    ) -> tuple[Any, Any, list[Loss]]:
        """Return which book records follow a loss, which turn the flag, and the losses."""
        channels, is_flagged = self._channels[block["book"]], block["flags"] & F_MAYBE_BAD_BOOK != 0
        counts = np.arange(len(block)) + self._count + 1
        self._count += len(block)
        starts_run = np.zeros(len(block), bool)
        trade_flags = is_flagged[is_trade]
        before = Histories(channels[is_trade]).previous(trade_flags, self._trade_flags)
        starts_run[is_trade] = trade_flags & ~before

        has_no_effect = np.isin(block["action"][places], (TRADE, FILL, NONE))
        tells = is_flagged[places] | ~has_no_effect | (block["view"][places] != View.ORDERS)
        flagged = histories.latest(tells, is_flagged[places], self._flagged)
        has_turned = flagged != histories.previous(flagged, self._was_flagged)
        previous_counts, previous_ns = np.zeros((2, len(block)), int)
        previous_counts[places] = histories.previous(counts[places], self._counts)
        previous_ns[places] = histories.previous(block["ts_event"][places], self._times_ns)

        is_book, is_newly_flagged = np.zeros((2, len(block)), bool)
        is_book[places], is_newly_flagged[places] = True, has_turned & flagged

        latest, losses, is_loss = self._losses.copy(), [], np.zeros(len(block), bool)
        for at in np.flatnonzero(starts_run | is_newly_flagged).tolist():
            channel = channels[at]
            is_explained = is_book[at] and self._loss_openings_ns[channel] == openings_ns[at]
            is_loss[at] = is_newly_flagged[at] and latest[channel] <= previous_counts[at]
            is_loss[at] |= starts_run[at] and not is_explained
            if is_loss[at]:
                latest[channel], self._loss_openings_ns[channel] = counts[at], openings_ns[at]
                start_ns = min(previous_ns[at], block["ts_event"][at])
                losses.append(Loss(at, int(start_ns) or None, bool(starts_run[at])))
        last_losses = Histories(channels).latest(is_loss, counts, self._losses)
        return (last_losses > previous_counts)[places], has_turned, losses

    def _start_empty(self, records: Any, openings_ns: Any) -> Any:
        """Orders for shares do not rest overnight, so input from the opening has them all."""
        since_ns = self._since_ns[file_of(records["number"])]
        return (since_ns <= openings_ns) & self._calendar.lists_shares

    def judge(
        self,
        block: Any,
        is_trade: Any,
        places: Any,
        histories: Histories,
        openings_ns: Any,
        is_unusable: Any,
    ) -> tuple[Judged, list[Loss]]:
        """`places`, `histories` and `is_unusable` are of the block's book records.

        `openings_ns` has the opening of every record's trade date.
        """
        follows_loss, has_turned, losses = self._find_losses(
            block, is_trade, places, histories, openings_ns
        )
        openings_ns = openings_ns[places]
        records = block if len(places) == len(block) else block.take(places)
        is_flagged, is_order = (
            records["flags"] & F_MAYBE_BAD_BOOK != 0,
            records["view"] == View.ORDERS,
        )
        gaps_ended = np.searchsorted(self._ends_ns, records["ts_event"])
        contexts = np.column_stack(
            [file_of(records["number"]), openings_ns, records["instrument_id"], gaps_ended]
        )
        before = histories.previous(contexts, self._contexts)
        is_first, is_new_file = before[:, 0] < 0, before[:, 0] != contexts[:, 0]
        follows_on = np.where(
            is_first, self._start_empty(records, openings_ns), records["follows_on"]
        )
        is_clear = is_order & (records["action"] == CLEAR)
        is_doubted = is_flagged | is_unusable
        is_doubted |= is_order & ~is_clear & (follows_loss | (is_new_file & ~follows_on))
        is_stale = histories.latest(is_doubted | is_clear | ~is_order, is_doubted, self._stale)
        is_restated = follows_loss | has_turned | (before != contexts).any(1)
        is_restated |= is_stale != histories.previous(is_stale, self._was_stale)
        return Judged(is_stale, is_restated), losses
