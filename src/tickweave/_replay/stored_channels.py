"""Follows one feed's channels from date to date, and makes the rows that no table holds.

Those rows are called marks here: a gap, the clearing of books as a session starts, and a definition
that came before the date did.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from .._config import END_OF_TIME
from .._core import NOTE_INPUT_ENDS
from .._enums import RowFlag
from .._errors import InputError
from .._files.starts import Starts, numbers_by_week
from .._files.summary import SessionExtent
from .._store.late_amendments import are_of_one_load
from .._store.manifest import Manifest
from .._tables.gaps import UNCHECKED, GapRow
from .._tables.row_fields import NAMES
from .._venues import NO_VENUE, ROWS, venue_of
from .blocks import BookKind, FileChannel
from .ordering import NULL, Rows, join
from .stored_rows import Names, blank_rows
from .wire import GAP, NOTE

MOST_CHANNELS = 65_535

_NO_SESSION, _NO_SYMBOL = 0xFFFFFFFF, 0xFFFFFFFF
_ENDINGS = ("cut", "restart")
_GAP_FIELDS = (
    *("session", "seq", "span.last", "ts_event", "span.ts_event_end"),
    *("ts_recv", "ts_proc", "event", "span.silent", "kind", "symbol"),
)

# A cut may be of an input that broke off in the middle of a record. Otherwise, if it is the last of
# its channel, it is only a note, since a live handler that is stopped gives no gap.
_Ending = Literal["broken", "last"]

# A gap row of the store, after its session.
StoredGap = tuple[str | None, GapRow]


@dataclass
class _Channel:
    index: int
    session: int = _NO_SESSION
    last: SessionExtent | None = None  # the latest extent that books may carry on from
    last_day: Manifest | None = None


class Extent(NamedTuple):
    """One turn of a session on a channel, with their indexes among the names.

    Each channel's first extent of a date has no rows. It takes the gaps that come before them all.
    """

    channel: int
    session: int
    stored: SessionExtent | None = None


@dataclass
class DayPlan:
    """A date's extents and marks. A mark's `session` is the number of its extent."""

    extents: list[Extent] = field(default_factory=list)
    # The extents of each channel's name, in order.
    named: dict[str | None, list[int]] = field(default_factory=lambda: defaultdict(list))
    # The extents that start a session whose books start empty.
    cleared: list[int] = field(default_factory=list)
    # Gaps as tuples of _GAP_FIELDS: those that go by their number, and by their time.
    numbered: list[tuple[int, ...]] = field(default_factory=list)
    timed: list[tuple[int, ...]] = field(default_factory=list)
    times_ns: list[int] = field(default_factory=list)

    def _with_channels(self, rows: Rows) -> Rows:
        rows["channel"] = np.array([each.channel for each in self.extents], int)[rows["session"]]
        return rows

    def _gap_rows(self, gaps: list[tuple[int, ...]]) -> Rows:
        rows = blank_rows("gap", len(gaps))
        for name, values in zip(_GAP_FIELDS, np.array(gaps, np.uint64).T, strict=bool(gaps)):
            rows[name] = values
        return self._with_channels(rows)

    def numbered_marks(self) -> Rows:
        clears = blank_rows("book", len(self.cleared))
        clears["action"], clears["flags"] = NAMES["action"].index("clear"), RowFlag.SNAPSHOT
        clears["session"] = self.cleared
        return join([self._with_channels(clears), self._gap_rows(self.numbered)])

    def timed_marks(self) -> tuple[Rows, Any]:
        return self._gap_rows(self.timed), np.array(self.times_ns, np.uint64)


def _time_field(time_ns: int | None) -> int:
    return NULL if time_ns is None else time_ns % 2**64


def _is_about_amendments(gap: GapRow) -> bool:
    """A load adds such a row for a cancel that it cannot match. It says nothing of the feed."""
    is_timed = gap.gap_start is None and gap.ts_event_end is not None
    return is_timed and gap.reason in ("conflict", "unreadable")


class FeedChannels:
    """The dates must be planned in order.

    `last_date` is the last that the input has, and `last_read` the last that will be planned.
    """

    def __init__(self, names: Names, last_date: dt.date, last_read: dt.date) -> None:
        self._names, self._last_date, self._last_read = names, last_date, last_read
        self._channels: dict[FileChannel, _Channel] = {}
        self._first_names: dict[str, str] = {}  # of the channel that each line belongs to
        self._previous: Manifest | None = None
        self._previous_gaps: set[tuple[Any, ...]] = set()

    def _open(self, described: FileChannel) -> _Channel:
        if described not in self._channels:
            if len(self._names.channels) == MOST_CHANNELS:
                raise InputError(f"a replay takes at most {MOST_CHANNELS:,} channels")
            self._channels[described] = _Channel(len(self._names.channels))
            self._names.channels.append(described)
        return self._channels[described]

    def _start_session(self, channel: _Channel, label: str) -> None:
        channel.session = len(self._names.sessions)
        self._names.sessions.append(label)

    def _add_gap(
        self,
        plan: DayPlan,
        extent: int,
        gap: GapRow,
        time_ns: int | None = None,
        *,
        ending: _Ending | None = None,
    ) -> None:
        """With `time_ns` it goes by time. On a venue's own feed, any symbol may be touched."""
        is_wire = venue_of(self._names.channels[plan.extents[extent].channel].protocol) != NO_VENUE
        symbols = [] if is_wire else list(map(self._names.symbol_index, gap.symbols or ()))
        times = gap.ts_event_start, gap.ts_event_end, gap.ts_recv, gap.ts_recv
        reason = NAMES["gap_reason"].index("unreadable" if gap.reason == UNCHECKED else gap.reason)
        values = extent, gap.gap_start or 0, gap.gap_end or 0, *map(_time_field, times)
        is_silent = gap.reason == "cut" and ending != "broken"
        is_note = is_silent and ending == "last"
        meaning = (NOTE_INPUT_ENDS, True, NOTE) if is_note else (reason, is_silent, GAP)
        for symbol in symbols or [_NO_SYMBOL]:
            marks = plan.numbered if time_ns is None else plan.timed
            marks.append((*values, *meaning, symbol))
            plan.times_ns += [] if time_ns is None else [max(time_ns, 0)]

    def _absent_dates(self, day: Manifest) -> GapRow | None:
        """Return a gap for the trade dates between the last that was planned and this, if any."""
        before, calendar = self._previous, day.trade_calendar
        if before is None:
            return None
        between = [before.date + dt.timedelta(n) for n in range(1, (day.date - before.date).days)]
        is_absent = (
            day.dates.__contains__ if are_of_one_load(before, day) else calendar.is_trade_date
        )
        if not any(map(is_absent, between)):
            return None
        times = before.trade_calendar.bounds_ns(before.date)[1], calendar.bounds_ns(day.date)[0] - 1
        return GapRow(None, None, None, "lost", None, None, *times)

    # ---- A venue's own feed ----

    def _open_wire(self, day: Manifest, name: str) -> _Channel:
        """A channel is named after its lowest line, so it keeps the name of its first date."""
        lines = [line + "".join(name.partition("/")[1:]) for line in day.lines.get(name, ())]
        name = next((self._first_names[each] for each in lines if each in self._first_names), name)
        self._first_names |= dict.fromkeys(lines, name)
        venue = venue_of(day.protocol)
        mic, books = day.options.get("venue") or venue.mic, BookKind(ROWS[venue.protocol]["books"])
        scales = day.price_decimals, day.size_decimals
        return self._open(FileChannel(name, day.protocol, mic, books, *scales))

    def _follow(
        self, plan: DayPlan, channel: _Channel, stored: SessionExtent, day: Manifest, starts: Starts
    ) -> GapRow | None:
        """Add the extent, and return a gap for any numbers before it that books would need.

        Where a venue's sessions have no ids, two loads' labels cannot be compared.
        """
        old, old_day = channel.last, channel.last_day
        is_same = False
        if old and old_day:
            is_same = old.session == stored.session and old.last < stored.first
            if numbers_by_week(day.protocol) and not are_of_one_load(old_day, day):
                is_carried_on = (stored.channel, old.last) in starts.carried_on
                is_same = is_carried_on and old.last + 1 == stored.first
        if not is_same:
            books = self._names.channels[channel.index].books
            if channel.session != _NO_SESSION and books in (BookKind.BY_ORDER, BookKind.BY_PRICE):
                plan.cleared.append(len(plan.extents))
            self._start_session(channel, stored.session)
        plan.named[stored.channel].append(len(plan.extents))
        plan.extents.append(Extent(channel.index, channel.session, stored))
        first = old.last + 1 if old and is_same else 1
        if first < stored.first and stored.is_idle:  # the gap waits for an extent that needs it
            channel.last = None
            return None
        channel.last, channel.last_day = stored, day
        if first >= stored.first:
            return None
        times = old.last_ts_event if old and is_same else None, stored.first_ts_event
        reason = "lost" if is_same else "late_join"
        return GapRow(stored.channel, first, stored.first - 1, reason, None, None, *times)

    def _place_on_wire(
        self, plan: DayPlan, day: Manifest, own: list[int], label: str | None, gap: GapRow
    ) -> None:
        """`own` has the extents of one channel, and the first is the one that has no rows.

        A doubt about the whole date takes the numbers of each extent, since it touches them all.
        """
        fitting = [
            (at, stored)
            for at in own
            if (stored := plan.extents[at].stored) and label in (None, stored.session)
        ]
        if gap.gap_start is None and fitting and gap.reason != "late_join":
            for at, stored in fitting:
                self._add_gap(plan, at, gap._replace(gap_start=stored.first, gap_end=stored.last))
        elif gap.gap_start is None:
            self._add_gap(plan, own[min(1, len(own) - 1)], gap)
        elif gap.reason in _ENDINGS:
            ended = [each for each in fitting if each[1].last + 1 == gap.gap_start]
            at = ended[0][0] if ended else own[0]
            ending: _Ending | None = None
            # The first release stored a cut only for an input that broke off.
            if ended and (ended[0][1].breaks_off or (day.format_version == 1 and label)):
                ending = "broken"
            elif at == own[-1] and day.date == self._last_date:
                ending = "last"
            self._add_gap(plan, at, gap, ending=ending)
        else:
            found = [at for at, stored in fitting if stored.last >= gap.gap_start]
            self._add_gap(plan, [*found, *(at for at, _ in fitting[-1:]), own[0]][0], gap)

    def plan_wire(self, day: Manifest, starts: Starts, gaps: list[StoredGap]) -> DayPlan:
        """A gap that the date before has given is not given again."""
        plan, absent, by_name = DayPlan(), self._absent_dates(day), defaultdict(list)
        for stored in day.sessions:
            by_name[stored.channel].append(stored)
        joined = {gap.channel for _, gap in gaps if gap.reason == "late_join"}
        for name in dict.fromkeys([*by_name, *(gap.channel for _, gap in gaps if gap.channel)]):
            channel, first = self._open_wire(day, name), len(plan.extents)
            plan.named[name].append(first)
            plan.extents.append(Extent(channel.index, channel.session))
            for at, stored in enumerate(by_name[name], first + 1):
                missed = self._follow(plan, channel, stored, day, starts)
                if missed and not (at == first + 1 and not joined.isdisjoint((name, None))):
                    self._add_gap(plan, at, missed)
            sessions = {each.session for each in plan.extents[first : first + 2]}
            if absent and len(sessions - {_NO_SESSION}) > 1:
                self._add_gap(plan, first, absent)
        keys = [(*gap[:4], gap.ts_event_start) for _, gap in gaps]
        for (label, gap), key in zip(gaps, keys, strict=True):
            is_repeat = gap.gap_start and gap.ts_event_start and key in self._previous_gaps
            if not (is_repeat or _is_about_amendments(gap)):
                for own in [plan.named[gap.channel]] if gap.channel else plan.named.values():
                    self._place_on_wire(plan, day, own, label, gap)
        self._previous, self._previous_gaps = day, set(keys)
        return plan

    # ---- A vendor's rows ----

    def _add_unheard(self, plan: DayPlan, day: Manifest, gaps: list[StoredGap]) -> None:
        """Give an extent to each channel that has no rows on this date, but may have gaps."""
        known = {each.name for each in self._channels}
        for _, gap in gaps:
            if gap.channel not in known and (gap.channel or not known):
                scales = day.price_decimals, day.size_decimals
                self._open(
                    FileChannel(gap.channel, day.protocol, gap.venue, BookKind.NONE, *scales)
                )
                known.add(gap.channel)
        heard = {each.channel for each in plan.extents}
        for described, channel in self._channels.items():
            if channel.index not in heard:
                plan.named[described.name].append(len(plan.extents))
                plan.extents.append(Extent(channel.index, channel.session))

    def _unread_dates(self, day: Manifest) -> GapRow | None:
        """A load's books carry on from date to date, so each date needs the one before."""
        before = self._previous
        if day.date == min(day.dates) or (before and are_of_one_load(before, day)):
            return None
        end_ns = day.trade_calendar.bounds_ns(day.date)[0] - 1
        return GapRow(None, None, None, "late_join", None, None, None, end_ns)

    def _touched(self, plan: DayPlan, gap: GapRow) -> Iterator[int]:
        """Yield one extent of each channel that the gap may touch."""
        own = plan.named[gap.channel] if gap.channel else range(len(plan.extents))
        yield from {plan.extents[at].channel: at for at in reversed(own)}.values()

    def _add_ends_of_books(self, plan: DayPlan, day: Manifest) -> None:
        """Books are not known after the time that their files cover."""
        before, end_ns = self._previous, day.trade_calendar.bounds_ns(day.date)[1]
        from_ns = before.trade_calendar.bounds_ns(before.date)[1] if before else 0
        ends: list[tuple[GapRow, int, _Ending | None]] = [
            (GapRow(None, None, None, "cut", symbols, None, ns - 1, ns - 1), ns, None)
            for ns, symbols in day.book_ends
            if from_ns <= ns < end_ns
        ]
        if day.date == self._last_read:
            last_ns = min(day.covers_ns[1], end_ns) - 1 if day.covers_ns else None
            gap = GapRow(None, None, None, "cut", None, None, last_ns, None)
            ends.append((gap, END_OF_TIME, "last"))
        for gap, time_ns, ending in ends:
            for at in self._touched(plan, gap):
                if self._names.channels[plan.extents[at].channel].books:
                    self._add_gap(plan, at, gap, time_ns, ending=ending)

    def plan_vendor(
        self, day: Manifest, heard: list[tuple[FileChannel, str, int]], gaps: list[StoredGap]
    ) -> DayPlan:
        """`heard` has each extent's channel, session and highest number, in order.

        A vendor's numbers may start again each day, so each date's session has an index of its own.
        """
        plan = DayPlan()
        for described, label, _ in heard:
            self._start_session(channel := self._open(described), label)
            plan.named[described.name].append(len(plan.extents))
            plan.extents.append(Extent(channel.index, channel.session))
        self._add_unheard(plan, day, gaps)
        if absent := self._absent_dates(day) or self._unread_dates(day):
            for at in self._touched(plan, absent):
                if self._names.channels[plan.extents[at].channel].books:
                    self._add_gap(plan, at, absent, 0)
        # Of the gaps at one number, the first says from when books are stale.
        for _, gap in sorted(gaps, key=lambda each: each[1].ts_event_start or 0):
            for at in self._touched(plan, gap):
                if gap.gap_start is not None and at < len(heard) and gap.gap_start <= heard[at][2]:
                    self._add_gap(plan, at, gap)
                else:  # an ending starts at the time of the last row that it does not touch
                    is_ending = gap.reason == "cut" or gap.gap_start is not None
                    self._add_gap(plan, at, gap, (gap.ts_event_start or -1) + is_ending)
        self._add_ends_of_books(plan, day)
        self._previous = day
        return plan
