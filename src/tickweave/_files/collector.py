"""Listens to the C decoder: gives it buffers, names and days, and emits the batches."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from .._core import Decoder
from .._errors import InputError
from .._tables.row_fields import KINDS, NAMES, SPANS, Source, message_types, sources
from .._tables.schemas import BATCH_ROWS, SCHEMAS, Batch, make_rows
from .._venues import NO_VENUE, venue_of
from .._venues.calendar import EPOCH
from . import row_columns, spans
from .directory import Directory
from .options import Options
from .summary import Emit, Summary

# Given a channel's index and, in a capture, its protocol, stream and lines, this returns the
# channel's protocol and name.
NameChannel = Callable[[int, Any], tuple[str, str]]


class Collector:
    """While `is_muted`, it keeps definitions and nothing else."""

    def __init__(self, options: Options, emit: Emit, name_channel: NameChannel) -> None:
        self.summary, self.venue, self.is_muted = Summary(), NO_VENUE, False
        self.decoder = Decoder(self, options.price_decimals)
        self._options, self._emit, self._name_channel = options, emit, name_channel
        self._date, self._has_statuses = dt.date.min, False
        self._directory = Directory()
        self._codes: dict[str, dict[str, int]] = {"channel": {}, "session": {}}
        self._dictionaries = {name: pa.array(NAMES[name]) for name in ("action", "side", "event")}
        self._dictionaries["symbol"] = pa.array([], pa.string())
        self._open: dict[str, dict[str, tuple[Any, ...]]] = {}
        self._fillers: dict[str, Any] = {}
        self._seen: dict[dt.date, Any] = {}
        self._spans: dict[str, list[Any]] = defaultdict(list)

    def open_session(self, index: int, where: Any, label: str) -> tuple[int, int]:
        protocol, channel = self._name_channel(index, where)
        if self.summary.protocol not in ("", protocol):
            both = f"{self.summary.protocol} and {protocol}"
            raise InputError(f"the inputs hold both {both}; a load takes one, so give --protocol")
        self.venue = venue_of(protocol)
        self.summary.protocol, self.summary.calendar = protocol, self.venue.calendar.name
        if "message_type" not in self._dictionaries:
            self._dictionaries["message_type"] = pa.array(message_types(protocol))
        channels, sessions = self._codes.values()
        channel_code = channels.setdefault(channel, len(channels))
        return channel_code, sessions.setdefault(label, len(sessions))

    def open_day(self, time_ns: int) -> tuple[int, int, int, int]:
        calendar, given = self.venue.calendar, self._options.date
        self._date = given or calendar.date_of(time_ns)
        start_ns, end_ns = (0, 2**63 - 1) if given else calendar.bounds_ns(self._date)
        return (
            (self._date - EPOCH).days,
            start_ns,
            min(end_ns, 2**63 - 1),
            calendar.midnight_ns(self._date),
        )

    def count_messages(self, counts: list[list[int]]) -> None:
        if self.is_muted or not any(map(any, counts)):
            return
        day, names = self.summary.days[self._date], message_types(self.summary.protocol)
        for counter, by_type in zip(
            (day.messages, day.unknown, day.malformed, day.unknown), counts, strict=True
        ):
            counter.update({names[code]: n for code, n in enumerate(by_type) if n})

    def _sources(self, name: str) -> dict[str, Source]:
        if name not in SCHEMAS:
            return SPANS
        return sources(name, self.summary.protocol, tuple(SCHEMAS[name].names))

    def open_batch(self, kind: int) -> tuple[int, list[tuple[Any, ...]]]:
        name = KINDS[kind]
        self._open[name] = {
            column: row_columns.allocate(source, BATCH_ROWS)
            for column, source in self._sources(name).items()
        }
        return BATCH_ROWS, list(self._open[name].values())

    def _constants(self) -> dict[str, Any]:
        venue = self._options.venue or self.venue.mic
        return {"venue": venue, "price_decimals": self._options.price_decimals, "size_decimals": 0}

    def _refresh_dictionaries(self, decoder: Decoder) -> None:
        symbols = self._dictionaries["symbol"]
        if added := decoder.symbols_from(len(symbols)):
            self._dictionaries["symbol"] = pa.concat_arrays([symbols, pa.array(added)])
        for name, codes in self._codes.items():
            if len(codes) != len(self._dictionaries.get(name, ())):
                self._dictionaries[name] = pa.array(list(codes))

    def _to_rows(self, table: str, count: int) -> Any:
        """A column that the rows do not fill is a slice of one made once."""
        if table not in self._fillers or len(self._fillers[table]) < count:
            self._fillers[table] = make_rows(table, count, self._constants())
        filled, fields, filler = self._open.pop(table), self._sources(table), self._fillers[table]
        arrays = [
            row_columns.to_array(
                fields[f.name], filled[f.name], count, f.type, self._dictionaries.get(f.name)
            )
            if f.name in filled
            else filler[f.name][:count]
            for f in SCHEMAS[table]
        ]
        return pa.record_batch(arrays, schema=SCHEMAS[table])

    def _note_symbols(self, symbols: Any) -> None:
        """The last place is for nulls, whose index is -1."""
        seen, size = self._seen.get(self._date, np.zeros(1, bool)), len(symbols.dictionary) + 1
        if len(seen) < size:
            seen = self._seen[self._date] = np.pad(seen[:-1], (0, size - len(seen) + 1))
        seen[np.frombuffer(symbols.buffers()[1], np.int32, len(symbols))] = True

    def close_batch(self, kind: int, count: int, decoder: Decoder) -> None:
        name = KINDS[kind]
        self._refresh_dictionaries(decoder)
        if self.is_muted and name != "reference":
            return
        if name not in SCHEMAS:
            filled = self._open.pop(name).items()
            arrays = {c: row_columns.to_array(SPANS[c], each, count) for c, each in filled}
            self._spans[name].append(pa.record_batch(arrays))
            return
        rows = self._to_rows(name, count)
        self._has_statuses |= name == "status" and count > 0
        if name == "reference":
            self._directory.definitions[dt.date.min if self.is_muted else self._date].append(rows)
        elif name != "status" or not self.venue.has_group_statuses:
            self._note_symbols(rows["symbol"])
        if not self.is_muted:
            self._emit(Batch(name, self._date, rows))

    def has_definitions(self) -> bool:
        return bool(self._directory.definitions)

    def finish(self) -> Summary:
        """Emit what needs the whole input: the gaps, and the rest of each day's directory.

        The decoder must have finished.
        """
        if not self.summary.days and not self._spans["extent"]:
            return self.summary
        channels, sessions = map(list, self._codes.values())
        names = spans.Names(channels, sessions, self._dictionaries["symbol"].to_pylist())
        for date, extent in spans.extents(self._spans["extent"], names):
            self.summary.days[date].sessions.append(extent)
        gaps, touches, venue = self._spans["gap"], self._spans["touch"], self._constants()["venue"]
        for batch in spans.gaps(
            gaps, touches, names, self.summary, venue, has_statuses=self._has_statuses
        ):
            self._emit(batch)
        for date, seen in self._seen.items():
            self._directory.seen[date] = {names.symbols[at] for at in np.flatnonzero(seen[:-1])}
        for date in sorted(self.summary.days):
            for batch in self._directory.complete(
                date, self._constants(), carry=self.venue.defines_instruments
            ):
                self._emit(batch)
        return self.summary

    def close(self) -> None:
        """The decoder and this refer to each other, and its tables are large."""
        del self.decoder
