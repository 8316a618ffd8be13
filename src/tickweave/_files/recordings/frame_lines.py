"""Reads the lines of recordings, which are `receive seconds: frame`, into a table of copies."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ..._errors import InputError
from ..._io import cells
from ..._io.inputs import Input
from ..._merge import archive_format
from ..._merge.copies import MARGIN_NS
from ..._merge.symbols import check_symbol
from ..._venues.messages import Trade
from ..._venues.websocket import WEBSOCKET_VENUES
from ..._venues.websocket_venue import Message
from ..options import Options
from ..summary import Summary
from .channels import LONGEST_LINE, ROWS_PER_TABLE, TradeRow, to_columns

MOST_WARNINGS = 10
MOST_BAD_VALUES = 1000
MOST_EQUAL_HEARTBEATS = 3  # any more that name the same id tell the merger nothing new

# What a row of the table is, in its column `role`.
TRADE, HISTORY, HEARTBEAT = range(3)

_FRAME = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\d{1,10})(?:\.(\d{1,9})\d*)?: *(?=[\[{])")
_OTHER = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:wss?|https?)://\S+ (?:(<->)|<-|->) (\d{1,10})(?:\.(\d{1,9}))?"
)
_OWN = re.compile(archive_format.HEADER + rb"(\d{1,9}) (\w+)")

# A row has the fields of a TradeRow, and then its role, its recording's place and its line.
COLUMNS = *TradeRow._fields, "role", "recording", "line"
Row = tuple[Any, ...]


def recognise(head: bytes) -> str | None:
    """Return the venue of a recording, "" if it does not show, or None if this is no recording."""
    if own := _OWN.match(head):
        return own[2].decode() if own[2].decode() in WEBSOCKET_VENUES else ""
    if not any(_FRAME.match(line) or _OTHER.match(line) for line in head.splitlines()[:20]):
        return None
    # A stray frame of another venue must not decide, so the venue with the most signs is taken.
    signs = {name: len(venue.signs.findall(head)) for name, venue in WEBSOCKET_VENUES.items()}
    return max(signs, key=signs.__getitem__) if any(signs.values()) else ""


def _to_ns(seconds: bytes, fraction: bytes | None) -> int:
    time_ns = int(seconds + (fraction or b"").ljust(9, b"0"))
    if time_ns >= 9 * 10**18:
        raise ValueError("its time of receipt is after the year 2254")
    return time_ns


def _is_whole(line: bytes) -> bool:
    return line.endswith(b"\n") or len(line) == LONGEST_LINE


@dataclass
class Recording:
    """What befell the connection of one recording. Times are of receipt.

    Each of `changes` has the number of its line, its time, and either a gap's reason if the
    connection was lost, or None if it was made.
    """

    changes: list[tuple[int, int, str | None]] = field(default_factory=list)
    is_connected: bool = False
    is_cut: bool = False
    end_ns: int = 0
    # For each channel, the id in its latest heartbeats on this connection, and their count.
    heartbeats: dict[str, tuple[int, int]] = field(default_factory=dict)

    def hear(self, line: int, time_ns: int) -> None:
        self.end_ns = time_ns
        if not self.is_connected:
            self.is_connected = True
            self.changes.append((line, time_ns, None))

    def lose(self, line: int, reason: str) -> None:
        """It may have been lost at any time since it was last heard."""
        if self.is_connected:
            self.is_connected = False
            self.changes.append((line, self.end_ns, reason))
            self.heartbeats.clear()

    def is_news(self, channel: str, last_id: int) -> bool:
        before, count = self.heartbeats.get(channel, (None, 0))
        count = count + 1 if before == last_id else 1
        self.heartbeats[channel] = last_id, count
        return count <= MOST_EQUAL_HEARTBEATS


class FrameLines:
    """`tables` yields the trades and heartbeats. All else in the files is noted here."""

    def __init__(self, sources: list[Input], options: Options, summary: Summary) -> None:
        self.recordings: list[Recording] = []
        self.misfits: dict[tuple[str, int], InputError] = {}  # values that need another scale
        self.skipped: Counter[str] = Counter()
        self._sources, self._options, self._summary = sources, options, summary
        self._parse = WEBSOCKET_VENUES[summary.protocol].parse
        self._channels: dict[tuple[str, str], str] = {}  # by stream and symbol
        self._version = 0  # of the file in hand, if tickweave wrote it
        self._has_ended_day, self._bad_values = False, 0

    def tables(self) -> Iterator[Any]:
        for source in self._sources:
            rows = self._rows(source)
            while lines := list(islice(rows, ROWS_PER_TABLE)):
                yield self._to_table(source, lines)

    def _refuse(self, source: Input, number: int, error: Exception) -> None:
        """An archive has whatever the venue sent, and another recording may have the frame whole.

        In a lone recording from another program, a bad line more likely shows a wrong input.
        """
        if len(self._sources) == 1 and not self._version:
            raise InputError(f"{source.name}: line {number}: {error}") from None
        self.skipped["unreadable"] += 1
        if self.skipped["unreadable"] <= MOST_WARNINGS:
            self._summary.warnings.append(f"{source.name}: line {number} is left out: {error}")

    def _take_note(self, source: Input, number: int, line: bytes) -> bool:
        """Take a line that is no frame. Return False if it is not understood."""
        if not _is_whole(line):
            return line.isspace()
        if own := _OWN.match(line):
            self._version = int(own[1])
            if self._version > archive_format.VERSION:
                raise InputError(
                    f"{source.name}: it is an archive of a later version; upgrade tickweave"
                )
        elif (other := _OTHER.match(line)) and other[1]:
            time_ns = _to_ns(other[2], other[3])
            if time_ns < self.recordings[-1].end_ns - MARGIN_NS:
                self.recordings.append(Recording())  # two recordings were joined in one file
            self.recordings[-1].lose(number, "reconnect")
            self.recordings[-1].hear(number, time_ns)
        elif line == archive_format.END_OF_DAY:
            self._has_ended_day = True
        elif line == archive_format.UNWRITTEN:
            self.recordings[-1].lose(number, "unwritten")
        else:
            return bool(other) or not line.strip()
        return True

    def _to_row(self, message: Message, number: int, ts_recv: int) -> Row | None:
        """Return the row of a trade, or of a heartbeat that says something new."""
        item, kind = message.item, message.kind
        if item is None or not isinstance(trade_id := item.trade_id, int):
            self.skipped[kind] += 1
            return None
        if not 0 <= trade_id < 2**63 - 1:
            raise ValueError(f"an id must be from 0 to 2**63 - 2, not {trade_id}")
        channel = self._channels.get((message.stream, item.symbol)) or self._add_channel(
            message.stream, item.symbol
        )
        head = channel, trade_id, item.ts_event or 0, ts_recv, kind, item.symbol
        place = len(self.recordings) - 1
        if isinstance(item, Trade):
            values = item.price, item.size, item.side, item.condition, message.source_seq
            return head + values + (HISTORY if item.is_history else TRADE, place, number)
        self.skipped[kind] += 1
        if self.recordings[-1].is_news(channel, trade_id):
            return (*head, "0", "0", None, None, None, HEARTBEAT, place, number)
        return None

    def _add_channel(self, stream: str, symbol: str) -> str:
        check_symbol(symbol)
        return self._channels.setdefault((stream, symbol), f"{stream}:{symbol}")

    def _rows(self, source: Input) -> Iterator[Row]:
        self.recordings.append(Recording())
        self._version, self._has_ended_day, number = 0, False, 0
        read_line = partial(io.BufferedReader(source).readline, LONGEST_LINE)
        for number, line in enumerate(iter(read_line, b""), 1):
            try:
                if not (stamp := _FRAME.match(line)):
                    if not self._take_note(source, number, line):
                        raise ValueError("it is not `receive seconds: JSON`")
                    continue
                recording, frame = self.recordings[-1], line[stamp.end() :]
                ts_recv = recording.end_ns = _to_ns(stamp[1], stamp[2])
                if self._version > 1 and frame.startswith(archive_format.WRAPPERS):
                    self.skipped["other"] += 1
                    recording.lose(number, "unreadable")
                    continue
                row = self._to_row(self._parse(frame), number, ts_recv)
                if not recording.is_connected:
                    recording.hear(number, ts_recv)
                if row:
                    yield row
            except InputError:
                raise
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                if _is_whole(line):
                    self._refuse(source, number, error)
                    self.recordings[-1].lose(number, "unreadable")
                else:
                    source.was_cut = True
        self.recordings[-1].is_cut = source.was_cut or (
            self._version > 1 and not self._has_ended_day
        )
        if source.was_cut:
            self._summary.warnings.append(
                f"{source.name}: line {number}: it is cut short; all before it is kept"
            )

    def _to_table(self, source: Input, lines: list[Row]) -> Any:
        """A copy with a bad price or size stays, with both as 0, for the merger to refuse."""
        columns = to_columns(lines, COLUMNS)
        scales = {"price": self._options.price_decimals, "size": self._summary.size_decimals}
        is_bad = np.zeros(len(lines), bool)
        while True:
            try:
                amounts = {
                    name: cells.read_fixed_point(columns[name], name, scale, f"--{name}-decimals")
                    for name, scale in scales.items()
                }
                return pa.table(columns | amounts | {"is_bad": is_bad})
            except cells.CellError as error:
                self._take_bad_value(source, lines[at := error.index], error)
                is_bad[at] = True
                for name, value in ("price", "0"), ("size", "0"), ("condition", None):
                    parts = columns[name][:at], pa.array([value], pa.string())
                    columns[name] = pa.concat_arrays([*parts, columns[name][at + 1 :]])

    def _take_bad_value(self, source: Input, row: Row, error: Exception) -> None:
        channel, trade_id, *_, number = row
        refusal = InputError(f"{source.name}: line {number}: {error}")
        self._bad_values += 1
        if self._bad_values > MOST_BAD_VALUES:
            raise refusal from None
        self._refuse(source, number, error)
        if "-decimals" in str(error):
            self.misfits.setdefault((channel, trade_id), refusal)
