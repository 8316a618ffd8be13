"""Coinbase and Binance trades, from recordings whose lines are `receive seconds: frame`."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._enums import RowFlag
from .._errors import InputError
from .._sources import cells
from .._sources.inputs import Input
from .._trades.frame_archive import VERSION as ARCHIVE_VERSION
from . import vendor_trades
from .crypto_frames import READERS, Mark, Trade
from .options import Options
from .summary import Emit, Summary

SIZE_DECIMALS = 8
LINES_PER_TABLE = 65_536
LONGEST_LINE = 64 << 20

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


def to_table(
    source: Input, rows: list[tuple[int, int, Trade]], options: Options, size_decimals: int
) -> Any:
    """Each row has its line, its time of receipt and its trade."""
    numbers, receipts, trades = zip(*rows, strict=True)
    columns = dict(zip(Trade._fields, map(pa.array, zip(*trades, strict=True)), strict=True))
    scales = {"price": options.price_decimals, "size": size_decimals}
    try:
        for name, decimals in scales.items():
            columns[name] = cells.read_fixed_point(
                columns[name], name, decimals, f"--{name}-decimals"
            )
        columns["ts_event"] = cells.read_times(columns["ts_event"], "the time", 1, "")
    except cells.CellError as error:
        raise InputError(f"{source.name}: line {numbers[error.index]}: {error}") from None
    return pa.table(columns | {"ts_recv": pa.array(receipts, pa.int64())})


class _Recordings:
    """Everything in the recordings but the trades, which `tables` yields."""

    def __init__(self, options: Options, summary: Summary) -> None:
        self.marks: dict[tuple[str, int], tuple[int, Mark]] = {}  # the first of each
        self.last_heard_ns: dict[str, int] = {}
        self.reconnects_ns: list[int] = []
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
                    self.reconnects_ns.append(int(Decimal(other[2].decode()) * 10**9))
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

    def _trades(self, source: Input) -> Iterator[tuple[int, int, Trade]]:
        for number, ts_recv, frame in self._frames(source):
            try:
                kind, trade, mark = READERS[self._summary.protocol](frame)
            except msgspec.ValidationError as error:
                self._refuse(source, number, error)
                continue
            if mark:
                key = mark.channel, mark.last_id
                self.marks[key] = min(self.marks.get(key, (ts_recv, mark)), (ts_recv, mark))
            if heard := trade or mark:
                self.last_heard_ns[heard.channel] = max(
                    self.last_heard_ns.get(heard.channel, 0), ts_recv
                )
            if trade:
                yield number, ts_recv, trade
            else:
                self.skipped[kind] += 1

    def tables(self, sources: list[Input]) -> Iterator[Any]:
        for source in sources:
            rows = []
            for row in self._trades(source):
                rows.append(row)
                if len(rows) == LINES_PER_TABLE:
                    yield to_table(source, rows, self._options, self._summary.size_decimals)
                    rows = []
            if rows:
                yield to_table(source, rows, self._options, self._summary.size_decimals)


def _without_history(copies: Any) -> Any:
    """Coinbase repeats a past trade on connecting. It counts only if it fills a hole."""
    ids = copies.select(["channel", "seq"]).append_column("row", [np.arange(len(copies))])
    lowest = ids.group_by("channel").aggregate([("seq", "min")])
    floors = lowest["seq_min"].take(
        pc.index_in(copies["channel"], lowest["channel"].combine_chunks())
    )
    is_history = pc.and_(
        pc.equal(copies["message_type"], "last_match"), pc.equal(copies["seq"], floors)
    )
    return copies.filter(pc.invert(is_history))


def find_gaps(
    trades: Any,
    first_marks: dict[tuple[str, int], tuple[int, Mark]],
    last_heard_ns: dict[str, int],
    reconnects_ns: list[int],
) -> list[dict[str, Any]]:
    """A mark counts as a trade that is known to have been made, though it may not have come."""
    marks: dict[str, list[tuple[int, int, Mark]]] = {}
    for (channel, last_id), (ts_recv, mark) in sorted(first_marks.items()):
        marks.setdefault(channel, []).append((last_id, ts_recv, mark))
    measures = [(name, "list") for name in ("seq", "ts_event", "ts_recv")] + [("symbol", "min")]
    grouped = trades.group_by("channel", use_threads=False).aggregate(measures)
    places = {channel: at for at, channel in enumerate(grouped["channel"].to_pylist())}
    gaps = []
    for channel in sorted(places.keys() | marks.keys()):
        own, at = marks.get(channel, []), places.get(channel)
        symbol = own[0][2].symbol if own else grouped["symbol_min"][at].as_py()
        lists = [
            np.zeros(0, np.int64) if at is None else grouped[f"{name}_list"][at].values.to_numpy()
            for name, _ in measures[:3]
        ]
        cut_off_ns = min(
            (t for t in reconnects_ns if t > last_heard_ns[channel]),
            default=None,
        )
        for gap in _channel_gaps(lists, own, cut_off_ns):
            gaps.append({"channel": channel, "symbols": [symbol], **gap})
    return gaps


def _channel_gaps(
    lists: list[Any], marks: list[tuple[int, int, Mark]], cut_off_ns: int | None
) -> Iterator[dict[str, Any]]:
    ids, events, receipts = (each[np.argsort(lists[0])] for each in lists)

    def gap(first: int, last: int | None, ts_recv: int, after: int) -> dict[str, Any]:
        start, end = (int(events[at]) if 0 <= at < len(ids) else None for at in (after - 1, after))
        bounds = {"gap_start": int(first), "gap_end": last if last is None else int(last)}
        times = {"ts_recv": int(ts_recv), "ts_event_start": start, "ts_event_end": end}
        return {**bounds, **times, "reason": "reconnect" if last is None else "lost"}

    if len(ids) and marks and marks[0][0] + 1 < ids[0]:
        yield gap(marks[0][0] + 1, ids[0] - 1, receipts[0], 0)
    for at in np.flatnonzero(np.diff(ids) > 1):
        yield gap(ids[at] + 1, ids[at + 1] - 1, receipts[at + 1], int(at) + 1)
    highest = ids[-1] if len(ids) else marks[0][0]
    if marks and marks[-1][0] > highest:
        yield gap(
            highest + 1,
            marks[-1][0],
            min(t for last_id, t, _ in marks if last_id > highest),
            len(ids),
        )
        highest = marks[-1][0]
    if cut_off_ns is not None:
        yield gap(highest + 1, None, cut_off_ns, len(ids))


def flag_after_gaps(trades: Any, gaps: list[dict[str, Any]]) -> Any:
    ends = [f"{gap['gap_end'] + 1} {gap['channel']}" for gap in gaps if gap["gap_end"] is not None]
    keys = pc.binary_join_element_wise(trades["trade_id"], trades["channel"], " ")
    flags = pc.if_else(pc.is_in(keys, pa.array(ends, pa.string())), int(RowFlag.AFTER_GAP), 0)
    return trades.append_column("flags", flags)


def read_recordings(sources: list[Input], venue: str, options: Options, emit: Emit) -> Summary:
    options.allow_only("recordings", "size_decimals", "calendar")
    decimals = SIZE_DECIMALS if options.size_decimals is None else options.size_decimals
    summary = Summary(venue, options.calendar or "utc", "recording", decimals)
    recordings = _Recordings(options, summary)
    copies = vendor_trades.gather(recordings.tables(sources), sources[0].name)
    trades = vendor_trades.first_copies(_without_history(copies), ["channel", "seq"], summary)
    trades = trades.append_column("trade_id", trades["seq"].cast(pa.string()))
    trades = trades.append_column("venue", pa.repeat(options.venue or venue, len(trades)))
    gaps = find_gaps(trades, recordings.marks, recordings.last_heard_ns, recordings.reconnects_ns)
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
