"""An arbiter's journals, whose stream has been merged already."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa

from .._errors import InputError
from .._sources.inputs import Input
from .._trades.journal import HEADER, VERSION
from .._trades.messages import Trade, TradeGap
from . import crypto, crypto_frames, vendor_trades
from .options import Options
from .summary import Emit, Summary

_read_item = msgspec.json.Decoder(Trade | TradeGap).decode


def read_items(source: Input, summary: Summary) -> Iterator[tuple[bytes, int, Trade | TradeGap]]:
    """Each item, after its run and its line."""
    lines = io.BufferedReader(source)
    version, _, run = lines.readline(200).removeprefix(HEADER).strip().partition(b" ")
    if version != b"%d" % VERSION:
        raise InputError(f"{source.name}: it is a journal of a later version; upgrade tickweave")
    for number, line in enumerate(iter(lambda: lines.readline(crypto.LONGEST_LINE), b""), 2):
        try:
            yield run, number, _read_item(line)
        except msgspec.DecodeError as error:
            if line.endswith(b"\n"):
                raise InputError(f"{source.name}: line {number}: {error}") from None
            summary.warnings.append(
                f"{source.name}: line {number}: it is cut short; all before it is kept"
            )


@dataclass
class _Channel:
    """One numbering of a symbol. Text ids are numbered here, in order."""

    name: str
    symbol: str
    run: bytes
    highest: int = 0
    newest_ns: int = 0
    text_ids: set[str] = field(default_factory=set)
    open_gap: dict[str, Any] | None = None


class _Journals:
    """Known gaps are found again from the ids, since a late trade or a later run may fill them."""

    def __init__(self) -> None:
        self.marks: dict[tuple[str, int], tuple[int, crypto_frames.Mark]] = {}
        self._unknown_gaps: list[dict[str, Any]] = []
        self._channels: dict[tuple[str, int], _Channel] = {}
        self._counts: dict[str, int] = {}
        self._latest: dict[str, tuple[int, _Channel]] = {}

    def unknown_gaps(self) -> list[dict[str, Any]]:
        return [
            *self._unknown_gaps,
            *(
                c.open_gap
                for c in {c.name: c for c in self._channels.values()}.values()
                if c.open_gap
            ),
        ]

    def _open(self, item: Trade | TradeGap, run: bytes) -> _Channel:
        count = self._counts[item.symbol] = self._counts.get(item.symbol, 0) + 1
        name = item.symbol if count == 1 else f"{item.symbol}/{count}"
        channel = self._channels[item.symbol, item.session] = _Channel(name, item.symbol, run)
        self._latest[item.symbol] = item.session, channel
        return channel

    def _find(self, item: Trade | TradeGap, run: bytes, time_ns: int) -> _Channel:
        """A new run does not know that ids started again in an earlier one."""
        session, latest = self._latest.get(item.symbol, (0, None))
        if latest and latest.run != run and item.session < session <= time_ns:
            self._channels[item.symbol, item.session] = latest
        return self._channels.get((item.symbol, item.session)) or self._open(item, run)

    def _unknown_gap(self, channel: _Channel, ts_recv: int, end_ns: int | None) -> dict[str, Any]:
        bounds = {"gap_start": channel.highest + 1, "gap_end": None, "reason": "reconnect"}
        times = {
            "ts_recv": ts_recv,
            "ts_event_start": channel.newest_ns or None,
            "ts_event_end": end_ns,
        }
        return {"channel": channel.name, "symbols": [channel.symbol], **bounds, **times}

    def take_gap(self, gap: TradeGap, run: bytes) -> None:
        channel = self._find(gap, run, gap.ts_recv)
        channel.open_gap = None
        if gap.reason == "lost" and gap.first is not None and gap.last is not None:
            channel.highest = max(channel.highest, gap.last)
            for last_id in gap.first - 1, gap.last:
                mark = crypto_frames.Mark(channel.name, gap.symbol, last_id)
                self.marks.setdefault((channel.name, last_id), (gap.ts_recv, mark))
        elif gap.reason == "reconnect":
            channel.highest = max(channel.highest, (gap.first or 1) - 1)
            channel.open_gap = self._unknown_gap(channel, gap.ts_recv, None)
        elif gap.reason != "closed":
            self._unknown_gaps.append(self._unknown_gap(channel, gap.ts_recv, gap.ts_event_end))

    def _enter_run(self, channel: _Channel, trade: Trade, run: bytes) -> _Channel:
        """Only ids that carry on show what was missed between two runs."""
        channel.run, channel.open_gap = run, None
        has_restarted = (
            isinstance(trade.trade_id, int)
            and trade.trade_id <= channel.highest
            and trade.ts_event > channel.newest_ns > 0
        )
        if has_restarted or isinstance(trade.trade_id, str):
            self._unknown_gaps.append(self._unknown_gap(channel, trade.ts_recv, trade.ts_event))
        return self._open(trade, run) if has_restarted else channel

    def take_trade(self, trade: Trade, run: bytes) -> crypto_frames.Trade | None:
        channel = self._find(trade, run, trade.ts_event)
        channel = channel if channel.run == run else self._enter_run(channel, trade, run)
        if isinstance(seq := trade.trade_id, str):
            if seq in channel.text_ids:
                return None
            channel.text_ids.add(seq)
            seq = len(channel.text_ids)
        channel.highest, channel.newest_ns = (
            max(channel.highest, seq),
            max(channel.newest_ns, trade.ts_event),
        )
        return crypto_frames.Trade(
            channel.name,
            seq,
            trade.ts_event,
            "trade",
            trade.symbol,
            trade.price,
            trade.size,
            trade.side,
        )


def read_journals(sources: list[Input], options: Options, emit: Emit) -> Summary:
    options.allow_only("journals", "size_decimals", "calendar")
    decimals = crypto.SIZE_DECIMALS if options.size_decimals is None else options.size_decimals
    summary, journals = (
        Summary("journal", options.calendar or "utc", "recording", decimals),
        _Journals(),
    )

    def rows(source: Input) -> Iterator[tuple[tuple[int, int, crypto_frames.Trade], Trade]]:
        for run, number, item in read_items(source, summary):
            if isinstance(item, TradeGap):
                journals.take_gap(item, run)
            elif row := journals.take_trade(item, run):
                yield (number, item.ts_recv, row), item
            else:
                summary.duplicates += 1

    def tables() -> Iterator[Any]:
        for source in sorted(sources, key=lambda each: each.name):
            own = rows(source)
            while piece := list(islice(own, crypto.LINES_PER_TABLE)):
                table = crypto.to_table(source, [row for row, _ in piece], options, decimals)
                table = table.append_column("trade_id", pa.array(str(t.trade_id) for _, t in piece))
                yield table.append_column(
                    "venue", pa.array(options.venue or t.source for _, t in piece)
                )

    copies = vendor_trades.gather(tables(), sources[0].name)
    trades = vendor_trades.first_copies(copies, ["channel", "seq"], summary)
    gaps = [*crypto.find_gaps(trades, journals.marks, {}, []), *journals.unknown_gaps()]
    vendor_trades.emit_days(crypto.flag_after_gaps(trades, gaps), gaps, options, summary, emit)
    return summary
