"""An arbiter's journals, whose stream has been merged already."""

import io
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgspec
import pyarrow as pa

from .._errors import InputError
from .._sources import cells
from .._sources.inputs import Input
from .._trades.journal_format import HEADER, VERSION, Elsewhere, Record, decode_record
from .._trades.messages import Trade, TradeGap
from . import vendor_trades
from .journal_channels import Channels
from .journal_scales import Scales
from .numbered_trades import (
    LONGEST_LINE,
    ROWS_PER_TABLE,
    SIZE_DECIMALS,
    TradeRow,
    flag_after_gaps,
    to_columns,
)
from .options import Options
from .summary import Emit, Summary


def _records(source: Input, summary: Summary) -> Iterator[tuple[bytes, int, Record]]:
    """Each record, after its run and its line."""
    lines = io.BufferedReader(source)
    version, _, run = lines.readline(200).removeprefix(HEADER).strip().partition(b" ")
    if version != b"%d" % VERSION:
        raise InputError(f"{source.name}: it is a journal of a later version; upgrade tickweave")
    for number, line in enumerate(iter(lambda: lines.readline(LONGEST_LINE), b""), 2):
        try:
            yield run, number, decode_record(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            if line.endswith(b"\n"):
                raise InputError(f"{source.name}: line {number}: {error}") from None
            summary.warnings.append(
                f"{source.name}: line {number}: it is cut short; all before it is kept"
            )


def _rows(
    source: Input, channels: Channels, scales: Scales, summary: Summary
) -> Iterator[tuple[TradeRow, Trade]]:
    for run, number, record in _records(source, summary):
        if isinstance(record, TradeGap):
            channels.take_gap(record, run)
        elif isinstance(record, Elsewhere):
            channels.take_elsewhere(record, run)
        elif isinstance(record, Trade):
            channel, seq = channels.take_trade(record, run)
            if seq is None:
                summary.duplicates += 1
            elif amounts := scales.fit(record, (source.name, number)):
                place = channel.name, seq, record.ts_event
                yield TradeRow(*place, "trade", record.symbol, *amounts, record.side), record
            else:
                channels.expect(channel, seq, seq, record.ts_recv)


def _tables(rows: Iterator[tuple[TradeRow, Trade]], venue: str | None) -> Iterator[Any]:
    while piece := list(islice(rows, ROWS_PER_TABLE)):
        columns = to_columns([row for row, _ in piece])
        columns["ts_recv"] = pa.array([trade.ts_recv for _, trade in piece], pa.int64())
        columns["trade_id"] = pa.array(str(trade.trade_id) for _, trade in piece)
        columns["venue"] = pa.array(venue or trade.source for _, trade in piece)
        yield pa.table(columns)


def read_journals(sources: list[Input], options: Options, emit: Emit) -> Summary:
    options.allow_only("journals", "size_decimals", "calendar")
    summary, channels = Summary("journal", options.calendar or "utc", "recording"), Channels()
    scales = Scales(options.price_decimals, options.size_decimals_or(SIZE_DECIMALS))
    sources = sorted(sources, key=lambda each: each.name)
    rows = (row for source in sources for row in _rows(source, channels, scales, summary))
    tables = _tables(rows, options.venue)
    if (first := next(tables, None)) is None and (causes := scales.warnings()):
        raise InputError(f"no trade can be stored: {causes[0]}")
    copies = vendor_trades.gather(filter(None, chain([first], tables)), sources[0].name)
    summary.size_decimals = scales.size_decimals
    summary.warnings += scales.warnings()
    amounts = {
        name: pa.chunked_array(
            cells.read_fixed_point(chunk, name, decimals, "") for chunk in copies[name].chunks
        )
        for name, decimals in (("price", options.price_decimals), ("size", scales.size_decimals))
    }
    copies = vendor_trades.with_columns(copies, **amounts)
    trades = vendor_trades.first_copies(copies, ["channel", "seq"], summary)
    gaps = list(channels.gaps(trades))
    vendor_trades.emit_days(flag_after_gaps(trades, gaps), gaps, options, summary, emit)
    return summary
