"""Coinbase and Binance trades, from recordings whose lines are `receive seconds: frame`."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import InputError
from .._sources import cells
from .._sources.inputs import Input
from .._trades.frame_archive import VERSION as ARCHIVE_VERSION
from . import vendor_trades
from .crypto_frames import READERS
from .numbered_trades import (
    LONGEST_LINE,
    ROWS_PER_TABLE,
    SIZE_DECIMALS,
    Mark,
    TradeRow,
    find_gaps,
    flag_after_gaps,
    to_columns,
)
from .options import Options
from .summary import Emit, Summary

_FRAME = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\d{1,10})(?:\.(\d{1,9})\d*)?: *(?=[\[{])")
_OTHER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:wss?|https?)://\S+ (<->|<-|->) (\d{1,10}(?:\.\d+)?)")
_OWN = re.compile(rb"# tickweave frames (\d+) (\w+)")
_JSON = msgspec.json.Decoder(float_hook=Decimal)


def recognise(head: bytes) -> str | None:
    """The venue of a recording, "" if it does not show, or None if this is no recording."""
    if own := _OWN.match(head):
        return own[2].decode() if own[2].decode() in READERS else ""
    if not any(_FRAME.match(line) or _OTHER.match(line) for line in head.splitlines()[:20]):
        return None
    if b'"product_id' in head or b"coinbase" in head:
        return "coinbase"
    return "binance" if b"binance" in head or re.search(rb'"e": ?"(aggT|t)rade"', head) else ""


class _Recordings:
    """Everything in the recordings but the trades, which `tables` yields."""

    def __init__(self, options: Options, summary: Summary) -> None:
        self.marks: dict[Mark, int] = {}  # when each first came
        self._heard_ns: dict[str, int] = {}  # when each channel last did
        self._reconnects_ns: list[int] = []
        self.skipped: Counter[str] = Counter()
        self._options, self._summary, self._archives = options, summary, set[str]()

    def _take_header(self, source: Input, version: int) -> None:
        if version > ARCHIVE_VERSION:
            raise InputError(
                f"{source.name}: it is an archive of a later version; upgrade tickweave"
            )
        self._archives.add(source.name)

    def _refuse(self, source: Input, number: int, error: Exception) -> None:
        """An archive has whatever the venue sent, and one bad frame must not cost its whole day."""
        if source.name not in self._archives:
            raise InputError(f"{source.name}: line {number}: {error}") from None
        self.skipped["unreadable"] += 1
        if self.skipped["unreadable"] <= 10:
            self._summary.warnings.append(f"{source.name}: line {number} is left out: {error}")

    def _frames(self, source: Input) -> Iterator[tuple[int, int, Any]]:
        reader, connections, number = io.BufferedReader(source), 0, 0
        while line := reader.readline(LONGEST_LINE):
            number += 1
            if own := _OWN.match(line):
                self._take_header(source, int(own[1]))
                continue
            if other := _OTHER.match(line):
                connections += other[1] == b"<->"
                if other[1] == b"<->" and connections > 1:
                    self._reconnects_ns.append(int(Decimal(other[2].decode()) * 10**9))
                continue
            try:
                if frame := _FRAME.match(line):
                    ts_recv = int(frame[1]) * 10**9 + int((frame[2] or b"").ljust(9, b"0"))
                    yield number, ts_recv, _JSON.decode(line[frame.end() :])
                elif line.strip():
                    raise ValueError("it is not `receive seconds: JSON`")
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                if line.endswith(b"\n") or len(line) == LONGEST_LINE:
                    self._refuse(source, number, error)
                else:
                    source.was_cut = True
        if source.was_cut:
            self._summary.warnings.append(
                f"{source.name}: line {number}: it is cut short; all before it is kept"
            )

    def _trades(self, source: Input) -> Iterator[tuple[int, int, TradeRow]]:
        """Each, after its line and its time of receipt."""
        for number, ts_recv, frame in self._frames(source):
            try:
                kind, trade, mark = READERS[self._summary.protocol](frame)
            except msgspec.ValidationError as error:
                self._refuse(source, number, error)
                continue
            if mark:
                self.marks[mark] = min(self.marks.get(mark, ts_recv), ts_recv)
            if heard := trade or mark:
                self._heard_ns[heard.channel] = max(self._heard_ns.get(heard.channel, 0), ts_recv)
            if trade:
                yield number, ts_recv, trade
            else:
                self.skipped[kind] += 1

    def _to_table(self, source: Input, rows: list[tuple[int, int, TradeRow]]) -> Any:
        numbers, receipts, trades = zip(*rows, strict=True)
        columns = to_columns(trades)
        scales = {"price": self._options.price_decimals, "size": self._summary.size_decimals}
        try:
            for name, decimals in scales.items():
                option = f"--{name}-decimals"
                columns[name] = cells.read_fixed_point(columns[name], name, decimals, option)
            columns["ts_event"] = cells.read_times(columns["ts_event"], "the time", 1, "")
        except cells.CellError as error:
            raise InputError(f"{source.name}: line {numbers[error.index]}: {error}") from None
        return pa.table(columns | {"ts_recv": pa.array(receipts, pa.int64())})

    def tables(self, sources: list[Input]) -> Iterator[Any]:
        for source in sources:
            trades = self._trades(source)
            while rows := list(islice(trades, ROWS_PER_TABLE)):
                yield self._to_table(source, rows)

    def cut_offs_ns(self) -> dict[str, int]:
        """For each channel that a new connection never brought, when that was made."""
        return {
            channel: min(later)
            for channel, heard_ns in self._heard_ns.items()
            if (later := [each for each in self._reconnects_ns if each > heard_ns])
        }


def _without_history(copies: Any) -> Any:
    """Coinbase repeats a past trade on connecting. It counts only if it fills a hole."""
    lowest = copies.group_by("channel").aggregate([("seq", "min")])
    floors = lowest["seq_min"].take(
        pc.index_in(copies["channel"], lowest["channel"].combine_chunks())
    )
    is_history = pc.and_(
        pc.equal(copies["message_type"], "last_match"), pc.equal(copies["seq"], floors)
    )
    return copies.filter(pc.invert(is_history))


def read_recordings(sources: list[Input], venue: str, options: Options, emit: Emit) -> Summary:
    options.allow_only("recordings", "size_decimals", "calendar")
    decimals = options.size_decimals_or(SIZE_DECIMALS)
    summary = Summary(venue, options.calendar or "utc", "recording", decimals)
    recordings = _Recordings(options, summary)
    copies = vendor_trades.gather(recordings.tables(sources), sources[0].name)
    trades = vendor_trades.first_copies(_without_history(copies), ["channel", "seq"], summary)
    trades = vendor_trades.with_columns(
        trades, trade_id=trades["seq"].cast(pa.string()), venue=options.venue or venue
    )
    gaps = find_gaps(trades, recordings.marks, recordings.cut_offs_ns())
    vendor_trades.emit_days(flag_after_gaps(trades, gaps), gaps, options, summary, emit)
    if not summary.days:
        raise InputError(f"{sources[0].name}: there are no trades in it")
    if all(source.was_cut for source in sources):
        summary.cut_dates.add(max(summary.days))
    history = len(copies) - len(trades) - summary.duplicates
    summary.days[min(summary.days)].unknown = +(recordings.skipped + Counter(last_match=history))
    if {"trade", "aggTrade"} <= set(pc.unique(trades["message_type"]).to_pylist()):
        summary.warnings.append(
            "it holds both trade and aggTrade streams; sum one channel's, or volume doubles"
        )
    return summary
