"""The columns of each table of records: which field of a row each shows, and as what.

The extension's Record and Records follow this description when a value is read.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._core import ChannelReader, Reactor, RecordColumn, RecordTable
from .._replay.blocks import FIRST_WORD, BookKind, FileChannel, RowBlock
from .._tables import row_fields
from .._tables.row_fields import COMMON, FIELDS, NAMES, Source
from .._venues import relayed_venues, venue_of
from .._venues.venue import Venue
from .config import Channel
from .names import NameList, Reindexings, SessionNames, SymbolNames

NULL = -(2**63)
TABLES = (*row_fields.KINDS[:5], "gaps")

_NO_SESSION, _NULL_CODE, _MESSAGE_TYPES = 0xFFFFFFFF, 0xFF, 512
# The bits of a null in an array, by NumPy's letter for the column: NULL, 0 and NaN.
_ARRAY_NULLS = {"i": 1 << 63, "u": 0, "f": 0x7FF8 << 48, "O": 0}
# These columns share one field, so only the venue can say which of them it holds.
_SHARED = ("tick_size", "previous_close")


def or_none(value: int) -> int | None:
    return None if value == NULL else value


class _Column(NamedTuple):
    """`kind` is NumPy's letter for it. With no field, its number is 0 in every row.

    A column of objects looks its number up in `values`, and gives any larger number to `read`.
    """

    kind: str
    field: str | None
    null: int | None = None
    is_signed: bool = False
    values: list[Any] | None = None
    read: Callable[[int], Any] | None = None

    def compile(self) -> RecordColumn:
        offset, width = FIELDS[self.field] if self.field else (0, 0)
        values = [] if self.values is None else self.values
        read, array_null = self.read or values.__getitem__, _ARRAY_NULLS[self.kind]
        return RecordColumn(
            self.kind, offset, width, self.is_signed, self.null, array_null, values, read
        )


_known_conditions = lru_cache(1024)(row_fields.read_conditions)
_READERS: dict[str, Callable[[int], Any]] = {
    "text": lru_cache(4096)(row_fields.read_text),
    "conditions": lambda mask: _known_conditions(mask).copy(),
    "digits": str,
}
_CODES: dict[str, list[Any]] = {
    **{name: NAMES[name] for name in ("action", "side", "event")},
    "message_type": [None, *map(row_fields.message_type, range(1, _MESSAGE_TYPES))],
}
_RELAYED_MICS = [venue.mic for venue in relayed_venues()]


def _column(name: str, source: Source) -> _Column:
    if source.form:
        return _Column("O", source.field, source.null, read=_READERS[source.form])
    if name in _CODES:
        return _Column("O", source.field, source.null, values=_CODES[name])
    if source.null == 0:
        return _Column("f" if name == "display_factor" else "u", source.field, 0)
    return _Column("i", source.field, source.null, is_signed=name != "level")


def _constant(value: object) -> _Column:
    return _Column("O", None, values=[value])


def _named(field: str, null: int | None, names: NameList) -> _Column:
    return _Column("O", field, null, values=names.known, read=names.at)


def _gap_columns(common: dict[str, _Column]) -> dict[str, _Column]:
    return {
        **{name: common[name] for name in ("channel", "session")},
        "gap_start": common["seq"],
        "gap_end": _Column("i", "span.last", 0, is_signed=True),
        "ts_recv": common["ts_recv"],
        "ts_event_start": common["ts_event"],
        "ts_event_end": _column("ts_event_end", row_fields.SPANS["ts_event_end"]),
        "reason": _Column("O", "event", values=NAMES["gap_reason"]),
        "symbol": common["symbol"],
    }


def _message_columns(table: str, common: dict[str, _Column], venue: Venue) -> dict[str, _Column]:
    columns = {name: each for name, each in common.items() if name not in row_fields.NOT_IN[table]}
    for name, source in row_fields.OWN[table].items():
        is_unfilled = name in _SHARED and name in venue.unfilled_columns
        columns[name] = _Column("i", None, null=0) if is_unfilled else _column(name, source)
    if table == "reference":
        # A venue's own sizes are whole numbers. A relay states their scale, unless it is version 1.
        stated = _Column("O", "level", _NULL_CODE, read=int)
        columns["size_decimals"] = _constant(0) if venue.mic else stated
    return columns


@cache
def _array_maker(kinds: tuple[tuple[str, str], ...]) -> Callable[[int], Any]:
    """NumPy fills a column of objects with zeros many times faster than with None."""
    dtype = np.dtype((np.record, [(name, k if k == "O" else f"{k}8") for name, k in kinds]))
    return lambda count: np.zeros(count, dtype).view(np.recarray)


def _make_tables(
    venue: Venue, common: dict[str, _Column], extra: Mapping[str, dict[str, _Column]]
) -> tuple[RecordTable, ...]:
    """`common` has the columns that give names, and `extra` any others, by table."""
    common = {name: _column(name, source) for name, source in COMMON.items()} | common
    mic = common.pop("venue")

    def make(table: str) -> RecordTable:
        own = _gap_columns(common) if table == "gaps" else _message_columns(table, common, venue)
        columns = own | {"venue": mic} | extra.get(table, {})
        make_array = _array_maker(tuple((name, each.kind) for name, each in columns.items()))
        return RecordTable(table, {n: each.compile() for n, each in columns.items()}, make_array)

    return tuple(map(make, TABLES))


def _make_live_tables(
    channel: Channel, symbols: SymbolNames, sessions: SessionNames
) -> tuple[RecordTable, ...]:
    venue = venue_of(channel.protocol)
    names = {
        "channel": _constant(channel.name),
        "session": _named("session", _NO_SESSION, sessions),
        "symbol": _named("symbol", COMMON["symbol"].null, symbols),
        "venue": _constant(venue.mic)
        if venue.mic
        else _Column("O", "source", values=_RELAYED_MICS),
    }
    return _make_tables(venue, names, {})


_NO_CHANNEL = FileChannel(None, "", None, BookKind.NONE, 9, 0)


def make_file_tables(
    block: RowBlock, channel: FileChannel = _NO_CHANNEL
) -> tuple[RecordTable, ...]:
    """Rows that need not be at a live feed's scales have columns that state theirs."""
    venue = venue_of(channel.protocol)
    names = {
        "channel": _constant(channel.name),
        "session": _Column("O", "session", _NO_SESSION, values=block.sessions),
        "symbol": _Column("O", "symbol", COMMON["symbol"].null, values=block.symbols),
        "venue": _constant(channel.venue),
        "message_type": _column("message_type", COMMON["message_type"])._replace(
            read=lambda code: block.words[code - FIRST_WORD]
        ),
    }
    scales = {"price_decimals": channel.price_decimals, "size_decimals": channel.size_decimals}
    is_usual = venue.mic and tuple(scales.values()) == (9, 0)
    stated = {} if is_usual else {name: _constant(value) for name, value in scales.items()}
    extra = {table: dict(stated) for table in TABLES[:-1]}
    if block.trade_ids is not None:
        extra["trades"]["trade_id"] = _Column("O", "trade.id", read=block.trade_ids.__getitem__)
    if (conditions := block.conditions) is not None:
        for table, field in ("trades", "trade.conditions"), ("quotes", "quote.conditions"):
            extra[table]["conditions"] = _Column("O", field, read=lambda at: list(conditions[at]))
    return _make_tables(venue, names, extra)


class ChannelTables:
    """A live RecordQueue's source: each channel's tables and symbols, for the rows read next."""

    def __init__(
        self, reactor: Reactor, channels: Sequence[Channel], readers: Sequence[ChannelReader]
    ) -> None:
        self._channels, self._reindexings = channels, Reindexings(reactor)
        self._sessions = list(map(SessionNames, readers))
        self._symbols = [SymbolNames(each, i, self._reindexings) for i, each in enumerate(readers)]
        self._tables = list(map(_make_live_tables, channels, self._symbols, self._sessions))

    def find_tables(self, row: int) -> tuple[tuple[tuple[RecordTable, ...], ...], int | None]:
        """Return the tables for this row of the run, and the row of the next known reindexing."""
        while (first := self._reindexings.first()) and first.rows_before <= row:
            index = first.channel
            self._symbols[index] = symbols = self._symbols[index].end(first)
            self._tables[index] = _make_live_tables(
                self._channels[index], symbols, self._sessions[index]
            )
            self._reindexings.drop_first()
        return tuple(self._tables), first.rows_before if first else None

    def symbol_name(self, channel: int, index: int) -> str:
        return self._symbols[channel].at(index) or ""
