"""Answers the C decoder's calls, and emits each batch of rows under its trade date."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import groupby
from typing import Any

from .._core import Decoder
from .._errors import InputError
from .._tables.repeats import is_among
from .._tables.row_fields import DEPTHS, KINDS, message_types
from .._tables.schemas import SCHEMAS, Batch
from .._venues import NO_VENUE, venue_of
from . import spans
from .batches import BatchBuilder
from .coverage import select_round_the_clock
from .dating import Dating, DecoderDay
from .directory import Directory
from .options import Options
from .second_thread import SecondThread
from .summary import Emit, Summary

# A capture's packets are decoded in blocks of so many bytes, while the next are arbitrated.
BLOCK_SIZE = 1_000_000

# Given a channel's index and, in a capture, its protocol, stream and lines, this returns the
# channel's protocol and name.
NameChannel = Callable[[int, Any], tuple[str, str]]


class Collector:
    """While `is_muted`, it keeps definitions and nothing else.

    A full batch is finished and emitted on another thread. Whatever changes the state which that
    work reads must wait for it first.
    """

    keeps_order = False

    def __init__(
        self,
        options: Options,
        emit: Emit,
        name_channel: NameChannel,
        stated_days: Mapping[dt.date, bool],
    ) -> None:
        self.summary, self.venue, self.is_muted = Summary(), NO_VENUE, False
        self.thread, self._emitter = SecondThread(), SecondThread()
        block_size = BLOCK_SIZE if self.thread.is_wanted else 0
        self.decoder = Decoder(
            self, options.price_decimals, self.thread, block_size, self.keeps_order
        )
        self._options, self._emit, self._name_channel = options, emit, name_channel
        self._date, self._directory = dt.date.min, Directory()
        self._dating: Dating | None = None
        self._stated_days = stated_days
        self._spans: dict[str, list[Any]] = defaultdict(list)
        self._round_the_clock: set[str] = set()  # of channels

    @cached_property
    def _batches(self) -> BatchBuilder:
        """The first session has named the protocol before any row comes."""
        venue, decimals = self._options.venue or self.venue.mic, self._options.price_decimals
        constants = {"venue": venue, "price_decimals": decimals, "size_decimals": 0}
        return BatchBuilder(self.summary.protocol, constants)

    def open_session(self, index: int, where: Any, label: str) -> tuple[int, int]:
        self._emitter.wait()
        protocol, channel = self._name_channel(index, where)
        if self.summary.protocol not in ("", protocol):
            both = f"{self.summary.protocol} and {protocol}"
            raise InputError(f"the inputs hold both {both}; a load takes one, so give --protocol")
        self.venue = venue_of(protocol)
        self.summary.protocol, self.summary.calendar = protocol, self.venue.calendar.name
        return self._batches.code_of("channel", channel), self._batches.code_of("session", label)

    def open_day(self, time_ns: int, stated: int) -> DecoderDay:
        self._dating = self._dating or Dating(
            self.venue.calendar, self._options.date, self._stated_days
        )
        day = self._dating.open_day(time_ns, stated)
        self._date, self.summary.stated_days = self._dating.date, self._dating.stated_days
        self.summary.misdated = self._dating.misdated
        return day

    def count_messages(self, counts: list[list[int]], fault: str | None) -> None:
        """`fault` says what was wrong with the latest message that was skipped or malformed.

        The decoder calls this after the last batch of each day, and of the input.
        """
        self._emitter.wait()
        if self.is_muted or not any(map(any, counts)):
            return
        day, names = self.summary.days[self._date], message_types(self.summary.protocol)
        for counter, by_type in zip(
            (day.messages, day.unknown, day.malformed, day.unknown), counts, strict=True
        ):
            counter.update({names[code]: n for code, n in enumerate(by_type) if n})
        if any(counts[2]):
            day.fault = None if any(counts[1] + counts[3]) else fault

    def open_batch(self, kind: int) -> tuple[int, bool, list[tuple[Any, ...]]]:
        return self._batches.open(KINDS[kind])

    def close_batch(self, kind: int, count: int, decoder: Decoder) -> None:
        make_rows = self._batches.close(KINDS[kind], count, decoder)
        self._emitter.wait()
        self._emitter.start(lambda: self._take_rows(KINDS[kind], make_rows()))

    def _take_rows(self, name: str, rows: Any) -> None:
        if name == "reference":
            self._directory.definitions[dt.date.min if self.is_muted else self._date].append(rows)
        if self.is_muted:
            return
        if name not in SCHEMAS:
            self._spans[name].append(rows)
            return
        self.summary.days[self._date].tables.add(name)
        if name in ("trades", "status") and (opening := self.venue.opening_status):
            is_trading = name == "trades" or is_among(rows["code"], [opening])
            calendar = self.summary.trade_calendar
            found = select_round_the_clock(rows, self._date, calendar, is_trading)
            self._round_the_clock.update(found["channel"].unique().to_pylist())
        if name != "reference" and not (name == "status" and self.venue.has_group_statuses):
            self._directory.note_codes(self._date, rows["symbol"])
        emit = self._emit_reference if name == "reference" else self._emit
        emit(Batch(name, self._date, rows))

    def _emit_reference(self, batch: Batch) -> None:
        """The depths of books are no columns of the table, so they go to the day's summary."""
        rows, day = batch.rows, self.summary.days[batch.date]
        if self.venue.defines_instruments:
            columns = (
                rows[name].to_pylist() if name in rows.schema.names else [0] * len(rows)
                for name in DEPTHS
            )
            pairs = groupby(zip(*columns, strict=True))
            runs = [(len(list(run)), depth, implied) for (depth, implied), run in pairs]
            day.book_depths = (day.book_depths or []) + runs
        self._emit(batch._replace(rows=rows.select(SCHEMAS["reference"].names)))

    def unmute(self) -> None:
        """The definitions may be of any time, so they do not decide the inputs' dates."""
        self.is_muted, self._dating = False, None

    def has_definitions(self) -> bool:
        return bool(self._directory.definitions)

    def finish(self) -> Summary:
        """Emit what needs the whole input: the gaps, and the rest of each day's directory.

        The decoder must have finished.
        """
        if not self.summary.days and not self._spans["extent"]:
            return self.summary
        names = spans.Names(*map(self._batches.names_of, ("channel", "session", "symbol")))
        extents = []
        for date, extent in spans.extents(self._spans, names, self.summary, self._round_the_clock):
            self.summary.days[date].sessions.append(extent)
            extents.append(extent)
        constants = self._batches.constants
        for batch in spans.gaps(self._spans, names, self.summary, constants["venue"], extents):
            self._emit(batch)
        self._directory.name_codes(names.symbols)
        carry = self.venue.defines_instruments
        for date in sorted(self.summary.days):
            for batch in self._directory.complete(date, constants, carry=carry):
                self._emit_reference(batch)
        return self.summary

    def close(self) -> None:
        """Free the decoder's large tables now, since it is in a reference cycle with this."""
        self.thread.close()
        self._emitter.close()
        del self.decoder
