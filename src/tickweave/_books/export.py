"""Writes any input as a DBN file.

A DBN file begins with its symbols and its times, which are known only at the end of the input. So
the records wait in a temporary file, and are then amended, scaled and written.
"""

import datetime as dt
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .._config import DAY_NS, File, choose
from .._core import Exporter, Playback
from .._errors import InputError, need_extra
from .._files.options import Options
from .._files.vendors.databento_records import F_MAYBE_BAD_BOOK
from .._files.vendors.dbn_files import NEWEST_VERSION
from .._io.array_spool import ArraySpool, Spooled
from .._io.inputs import Progress
from .._io.output import replacing
from .._replay.blocks import BookKind, RowBlock
from .._replay.inputs import read_blocks
from .._replay.playback import BlockSource, check_selection, playback_arguments
from .._tables.amendments import NOT_COUNTED
from .._tables.row_fields import KINDS, NAMES
from .._tables.selection import Selection, list_symbols
from .._venues import calendars
from .._venues.calendar import DAY, EPOCH, Calendar
from .._venues.datasets import calendar_of
from .export_amendments import Amendments, are_amendments
from .export_instruments import Catalogue, Instruments
from .export_records import EXPORTED, LEVEL, SCHEMAS, encode, settle_times

BLOCK_RECORDS = 16_384
MOST_SKEW_NS = 10**9

_TRADES, _QUOTES, _BOOK = map(KINDS.index, ("trades", "quotes", "book"))
_NON_PRINTABLE = 1 << NAMES["conditions"].index("non_printable")


class ExportReport(NamedTuple):
    records: int
    flagged: int  # with F_MAYBE_BAD_BOOK
    symbols: int
    gap_reasons: dict[str, int]


def _with_plain_trades(block: RowBlock) -> RowBlock:
    """A vendor's ids and conditions are indexes, which the core cannot compare or read."""
    rows = block.rows
    places = np.flatnonzero(rows["kind"] == _TRADES)
    if block.trade_ids is not None:
        ids = np.array([hash(each) | 1 if each else 0 for each in block.trade_ids], np.int64)
        rows["trade.id"][places] = ids.view(np.uint64)[rows["trade.id"][places]]
    if block.conditions is not None:
        masks = [
            0 if set(own).isdisjoint(NOT_COUNTED) else _NON_PRINTABLE for own in block.conditions
        ]
        rows["trade.conditions"][places] = np.array(masks)[rows["trade.conditions"][places]]
    return block


def _check_schema(schema: str, blocks: Iterable[RowBlock]) -> Iterator[RowBlock]:
    """Pass the blocks on, and refuse a schema that needs more than the input has."""
    found = set[str]()
    for block in blocks:
        kinds = block.rows["kind"]
        has_orders = ((kinds == _BOOK) & (block.rows["book.order_id"] != 0)).any()
        seen = {"orders": has_orders, "levels": _BOOK in kinds, "quotes": _QUOTES in kinds}
        found.update(name for name, is_seen in seen.items() if is_seen)
        is_by_price = any(each.books == BookKind.BY_PRICE for each in block.channels)
        if "quotes" in found and schema in ("mbo", "mbp-10"):
            raise InputError(
                f"{schema} needs more than the best bid and offer, which is all that the input "
                "has; it can give mbp-1 or trades"
            )
        if schema == "mbo" and is_by_price and "levels" in found:
            break
        yield _with_plain_trades(block)
    else:
        if schema == "trades" or "orders" in found or (found and schema != "mbo"):
            return
    if not found:
        raise InputError(f"{schema} needs books, and the input has none; it can give only trades")
    raise InputError(
        "mbo needs orders, and the input has only price levels; it can give mbp-10, mbp-1 or trades"
    )


class _Part(NamedTuple):
    first: int  # the number of its first record
    records: Spooled
    levels: Spooled
    codes: Spooled


class _Export:
    def __init__(self, schema: str, selection: Selection, spool: ArraySpool) -> None:
        self._name, self._schema = schema, SCHEMAS[schema]
        self._selection, self._spool = selection, spool
        self._parts: list[_Part] = []
        self._instruments, self._amendments = Instruments(), Amendments()
        self._first: Any = None  # the first record
        self._count, self._last_ns = 0, max(selection.start_ns, 0)

    def _keep(self, records: Any, levels: Any) -> None:
        self._amendments.note(records, self._count + 1)
        self._last_ns = settle_times(records, self._last_ns)
        codes, is_record = np.zeros(len(records), np.int32), ~are_amendments(records)
        if is_record.any():
            codes[is_record] = self._instruments.codes_of(records.compress(is_record))
            self._first = records[is_record.argmax()].copy() if self._first is None else self._first
        self._parts.append(_Part(self._count + 1, *map(self._spool.add, (records, levels, codes))))
        self._count += len(records)

    def read(self, blocks: Iterator[RowBlock]) -> None:
        source, depth = BlockSource(_check_schema(self._name, blocks)), self._schema.depth
        self._playback = Playback(source, *playback_arguments(self._selection))
        exporter = Exporter(self._playback, self._name == "mbo", depth)
        while not exporter.has_finished:
            data, levels = exporter.take(BLOCK_RECORDS)
            if len(records := np.frombuffer(data, EXPORTED)):
                self._keep(records, np.frombuffer(levels, LEVEL).reshape(len(records), 2, depth))
        check_selection(self._selection, self._playback, source.block)
        if self._first is None:
            what = "trades" if self._name == "trades" else "books or trades"
            raise InputError(f"there is nothing to export: the selection has no {what}")
        self._catalogue = self._instruments.catalogue(source.block)
        self._late_ns, self._gap_counts, self._unusable = exporter.findings()
        if not source.block.shows_start and (times := self._playback.event_times()[0]):
            self._late_ns = max(times[0] - 1, self._late_ns or 0)

    def _span_ns(self, calendar: Calendar) -> tuple[int, int]:
        """The file states the time that it covers, so that its reader sees a late start.

        That span is widened to hold every receive time, unless the capture's clock is so far from
        the venue's that the file would then claim events which it lacks.
        """
        day_start_ns = calendar.bounds_ns(calendar.date_of(int(self._first["ts_event"])))[0]
        start_ns = day_start_ns if self._late_ns is None else self._late_ns + 1
        start_ns, first_ns = max(start_ns, self._selection.start_ns), int(self._first["ts_recv"])
        times, _ = self._playback.event_times()
        end_ns = min(times[1] + 1, self._selection.end_ns) if times else 0
        if self._name == "trades" and (self._unusable or any(self._gap_counts)):
            end_ns = min(end_ns, self._last_ns + 1)  # no flag could show a loss after this
        if start_ns - MOST_SKEW_NS <= first_ns < start_ns:
            start_ns = first_ns
        if end_ns <= self._last_ns < end_ns + MOST_SKEW_NS:
            end_ns = self._last_ns + 1
        return start_ns, max(end_ns, start_ns + 1)

    def _metadata(self, catalogue: Catalogue, calendar: Calendar) -> bytes:
        dbn, (start_ns, end_ns) = need_extra("databento_dbn", "dbn"), self._span_ns(calendar)
        times = start_ns, end_ns - 1, int(self._first["ts_recv"]), self._last_ns
        first, last = (EPOCH + dt.timedelta(each // DAY_NS) for each in (min(times), max(times)))
        mappings = [
            SimpleNamespace(
                raw_symbol=symbol,
                intervals=[SimpleNamespace(start_date=first, end_date=last + DAY, symbol=str(id_))],
            )
            for symbol, id_ in sorted(catalogue.ids.items())
        ]
        try:
            metadata = dbn.Metadata(
                dataset=catalogue.dataset,
                start=start_ns,
                end=end_ns,
                stype_in=dbn.SType.RAW_SYMBOL,
                stype_out=dbn.SType.INSTRUMENT_ID,
                schema=dbn.Schema(self._name),
                symbols=sorted(catalogue.ids),
                mappings=mappings,
                version=NEWEST_VERSION,
            )
            return bytes(metadata.encode())
        except dbn.DBNError as error:
            raise InputError(f"a symbol or the venue cannot be written in DBN: {error}") from None

    def _warn(self) -> None:
        counts = {
            "trades that are left out, since they were resent or lack a price, a size or an id; "
            "a trade near each is flagged": self._unusable,
            "cancels or corrections of no trade in the file, which are left out": (
                self._amendments.count_unapplied()
            ),
        }
        texts = [f"{text}: {count:,}" for text, count in counts.items() if count]
        if unscaled := self._catalogue.unscaled:
            texts.append(
                "instruments that are left out, since no definition gave their display factor "
                f"(see --definitions): {list_symbols(unscaled)}"
            )
        for text in texts:
            warnings.warn(text, stacklevel=2)

    def write(self, file: BinaryIO, options: Options) -> ExportReport:
        catalogue, written, flagged = self._catalogue, 0, 0
        calendar = calendars()[options.calendar or calendar_of(catalogue.dataset).name]
        file.write(self._metadata(catalogue, calendar))
        for first, *kept in self._parts:
            records, levels, codes = map(self._spool.read, kept)
            is_kept = self._amendments.apply(records, first, calendar, has_levels=levels.size > 0)
            is_kept &= catalogue.instrument_ids[codes] != 0
            if not is_kept.all():
                records, levels, codes = (a.compress(is_kept, 0) for a in (records, levels, codes))
            file.write(encode(self._schema, records, levels, codes, catalogue))
            written += len(records)
            flagged += int(np.count_nonzero(records["flags"] & F_MAYBE_BAD_BOOK))
        self._warn()
        reasons = {r: n for r, n in zip(NAMES["gap_reason"], self._gap_counts, strict=True) if n}
        return ExportReport(written, flagged, len(catalogue.ids), reasons)


def export(
    inputs: list[File],
    out: Path,
    schema: str,
    selection: Selection,
    options: Options,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> ExportReport:
    """The file gets its name only once it is whole."""
    schema = choose("--schema", schema, tuple(SCHEMAS))
    need_extra("databento_dbn", "dbn")
    with ArraySpool() as spool, replacing(out, overwrite=overwrite) as file:
        job = _Export(schema, selection, spool)
        with closing(read_blocks(inputs, selection, options, progress)) as blocks:
            job.read(blocks)
        return job.write(file, options)
