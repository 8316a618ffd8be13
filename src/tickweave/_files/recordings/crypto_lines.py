"""Reads the lines of recordings, which are `receive seconds: frame`, into copies of trades."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from ..._errors import InputError
from ..._io import cells
from ..._io.inputs import Input
from ..._websocket import frame_archive
from ..options import Options
from ..summary import Summary
from .crypto_frames import READERS
from .numbered_trades import LONGEST_LINE, ROWS_PER_TABLE, Mark, TradeRow, to_columns

MOST_WARNINGS = 10
MOST_BAD_VALUES = 1000

_FRAME = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\d{1,10})(?:\.(\d{1,9})\d*)?: *(?=[\[{])")
_STAMP = re.compile(rb"\s*(\d{1,10}(?:\.\d{1,9})?)\d*:")
_OTHER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:wss?|https?)://\S+ (<->|<-|->) (\d{1,10}(?:\.\d+)?)")
_OWN = re.compile(rb"# tickweave frames (\d{1,9}) (\w+)")
# A stray frame of another venue must not decide, so the venue with the most signs is taken.
_SIGNS = {
    "coinbase": re.compile(rb'"product_id|coinbase'),
    "binance": re.compile(rb'binance|"e": ?"(?:aggT|t)rade"'),
}
_JSON = msgspec.json.Decoder(float_hook=Decimal)

Line = tuple[int, int, TradeRow]  # a trade, after its line's number and its time of receipt


def recognise(head: bytes) -> str | None:
    """The venue of a recording, "" if it does not show, or None if this is no recording."""
    if own := _OWN.match(head):
        return own[2].decode() if own[2].decode() in READERS else ""
    if not any(_FRAME.match(line) or _OTHER.match(line) for line in head.splitlines()[:20]):
        return None
    signs = {venue: len(pattern.findall(head)) for venue, pattern in _SIGNS.items()}
    return max(signs, key=signs.__getitem__) if any(signs.values()) else ""


def _to_ns(seconds: bytes) -> int:
    return min(int(Decimal(seconds.decode()) * 10**9), 2**63 - 1)


class Heartbeat(NamedTuple):
    """The venue's word of a channel's last id. With no time of its own, it has its receipt's."""

    last_id: int
    ts_event: int
    ts_recv: int


@dataclass
class File:
    """What one recording shows besides its trades. Times are of receipt."""

    source: Input
    version: int = 0  # of the archive format, if tickweave wrote it
    start_ns: int = 0
    end_ns: int = 0
    has_ended_day: bool = False
    heard_ns: dict[str, int] = field(default_factory=dict)  # when each channel was last heard
    breaks: list[tuple[int, str]] = field(default_factory=list)  # each with a gap's reason

    @property
    def is_cut(self) -> bool:
        return self.source.was_cut or (self.version > 1 and not self.has_ended_day)


class Recordings:
    """Everything in the recordings but the trades, which `tables` yields."""

    def __init__(self, sources: list[Input], options: Options, summary: Summary) -> None:
        self.files = [File(source) for source in sources]
        self.symbols: dict[str, str] = {}  # by channel
        self.heartbeats: defaultdict[str, list[Heartbeat]] = defaultdict(list)  # by channel
        self.refused: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)  # id and receipt
        self.misfits: dict[tuple[str, int], InputError] = {}  # values that need another scale
        self.skipped: Counter[str] = Counter()
        self._options, self._summary, self._bad_values = options, summary, 0

    def tables(self) -> Iterator[Any]:
        for index, file in enumerate(self.files):
            trades = self._trades(file)
            while lines := list(islice(trades, ROWS_PER_TABLE)):
                if (table := self._to_table(file, lines)) is not None:
                    yield table.append_column("file", pa.repeat(index, len(table)))

    def _leave_out(self, file: File, number: int, error: Exception | str) -> None:
        self.skipped["unreadable"] += 1
        if self.skipped["unreadable"] <= MOST_WARNINGS:
            self._summary.warnings.append(f"{file.source.name}: line {number} is left out: {error}")

    def _refuse(self, file: File, number: int, error: Exception) -> None:
        """An archive has whatever the venue sent, and another recording may have the frame whole.

        In a lone recording from another program, a bad line more likely shows a wrong input.
        """
        if len(self.files) == 1 and not file.version:
            raise InputError(f"{file.source.name}: line {number}: {error}") from None
        self._leave_out(file, number, error)

    def _take_note(self, file: File, line: bytes) -> bool:
        """Return False if the line is none of those that are no frame."""
        if own := _OWN.match(line):
            file.version = int(own[1])
            if file.version > frame_archive.VERSION:
                raise InputError(
                    f"{file.source.name}: it is an archive of a later version; upgrade tickweave"
                )
        elif other := _OTHER.match(line):
            if other[1] == b"<->" and file.start_ns:
                file.breaks.append((_to_ns(other[2]), "reconnect"))
            file.start_ns = file.start_ns or _to_ns(other[2])
        elif line == frame_archive.END_OF_DAY:
            file.has_ended_day = True
        elif line == frame_archive.UNWRITTEN:
            file.breaks.append((file.end_ns + 1, "unwritten"))
        else:
            return not line.strip()
        return True

    def _frames(self, file: File) -> Iterator[tuple[int, int, Any]]:
        source, number = file.source, 0
        reader = io.BufferedReader(source)
        while line := reader.readline(LONGEST_LINE):
            number += 1
            is_whole = line.endswith(b"\n") or len(line) == LONGEST_LINE
            try:
                if frame := _FRAME.match(line):
                    ts_recv = int(frame[1]) * 10**9 + int((frame[2] or b"").ljust(9, b"0"))
                    if ts_recv >= 2**63:
                        raise ValueError("its time of receipt is after the year 2262")
                    file.start_ns, file.end_ns = file.start_ns or ts_recv, ts_recv
                    yield number, ts_recv, _JSON.decode(line[frame.end() :])
                elif not ((is_whole or not line.strip()) and self._take_note(file, line)):
                    raise ValueError("it is not `receive seconds: JSON`")
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                if isinstance(error, InputError):
                    raise
                if is_whole:
                    self._refuse(file, number, error)
                    stamp = _STAMP.match(line)
                    file.breaks.append((_to_ns(stamp[1]) if stamp else file.end_ns, "unreadable"))
                else:
                    source.was_cut = True
        if source.was_cut:
            self._summary.warnings.append(
                f"{source.name}: line {number}: it is cut short; all before it is kept"
            )

    def _trades(self, file: File) -> Iterator[Line]:
        last_marks: dict[str, Mark] = {}
        for number, ts_recv, frame in self._frames(file):
            try:
                kind, trade, mark, mark_ns = READERS[self._summary.protocol](frame)
            except msgspec.ValidationError as error:
                self._refuse(file, number, error)
                file.breaks.append((ts_recv, "unreadable"))
                continue
            if mark and last_marks.get(mark.channel) != mark:
                last_marks[mark.channel] = mark
                beat = Heartbeat(mark.last_id, mark_ns or ts_recv, ts_recv)
                self.heartbeats[mark.channel].append(beat)
            if heard := trade or mark:
                file.heard_ns[heard.channel] = ts_recv
                self.symbols[heard.channel] = heard.symbol
            if trade:
                yield number, ts_recv, trade
            else:
                self.skipped[kind] += 1

    def _read_values(self, columns: dict[str, Any]) -> dict[str, Any]:
        scales = {"price": self._options.price_decimals, "size": self._summary.size_decimals}
        return {
            name: cells.read_fixed_point(columns[name], name, decimals, f"--{name}-decimals")
            for name, decimals in scales.items()
        } | {"ts_event": cells.read_times(columns["ts_event"], "the time", 1, "")}

    def _to_table(self, file: File, lines: list[Line]) -> Any:
        """Return None if no line can be used."""
        table = pa.table(to_columns([trade for _, _, trade in lines]))
        table = table.append_column("ts_recv", pa.array([each[1] for each in lines], pa.int64()))
        while lines:
            columns = {name: table[name].combine_chunks() for name in table.column_names}
            try:
                return pa.table(columns | self._read_values(columns))
            except cells.CellError as error:
                self._take_bad_value(file, lines.pop(error.index), error)
                table = pa.concat_tables([table[: error.index], table[error.index + 1 :]])
        return None

    def _take_bad_value(self, file: File, line: Line, error: Exception) -> None:
        number, ts_recv, trade = line
        refusal = InputError(f"{file.source.name}: line {number}: {error}")
        self._bad_values += 1
        if self._bad_values > MOST_BAD_VALUES:
            raise refusal from None
        self._refuse(file, number, error)
        self.refused[trade.channel].append((trade.seq, ts_recv))
        if "-decimals" in str(error):
            self.misfits.setdefault((trade.channel, trade.seq), refusal)
