"""Databento's trades: DBN files, and what its CSV shares with them."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._config import DAY_NS
from .._enums import RowFlag
from .._errors import InputError, need_extra
from .._sources import cells
from .._sources.inputs import Input
from . import vendor_trades
from .options import Options
from .summary import Emit, Summary
from .vendor_trades import with_columns

DECIMALS = 9
KEY = ["channel", "instrument_id", "source_seq", "ts_event", "occurrence"]

_PIECE_SIZE = 1 << 20
_NO_PRICE, _NO_TIME, _LAST_IN_EVENT = 2**63 - 1, 2**64 - 1, 128
_US_EQUITIES = re.compile(
    "XNAS|XBOS|XPSX|XNYS|XASE|XCHI|XCIS|ARCX|BATS|BATY|EDGA|EDGX|IEXG|MEMX|EPRL|DBEQ|EQUS|OPRA"
)

# The datasets of publishers 1 and up, for a CSV file, which names only the publisher.
_DATASETS = (
    "GLBX.MDP3 XNAS.ITCH XBOS.ITCH XPSX.ITCH BATS.PITCH BATY.PITCH EDGA.PITCH EDGX.PITCH "
    "XNYS.PILLAR XCIS.PILLAR XASE.PILLAR XCHI.PILLAR"
)


def calendar_of(channel: str) -> str:
    venue = channel.partition(".")[0]
    return "cme" if venue == "GLBX" else "us-equities" if _US_EQUITIES.fullmatch(venue) else "utc"


def venues_of(channels: Any) -> Any:
    return pc.replace_substring_regex(channels, r"\..*", "")


def channels_of(publishers: Any) -> Any:
    """As in DBN, for the publishers whose dataset is known."""
    known = {str(id_): f"{name}:{id_}" for id_, name in enumerate(_DATASETS.split(), start=1)}
    places = pc.index_in(publishers, pa.array(list(known)))
    return pc.coalesce(pa.array(list(known.values())).take(places), publishers)


def read_records(source: Input) -> Iterator[list[Any]]:
    """Lists of records; the very first is the metadata."""
    dbn = need_extra("databento_dbn", "dbn")
    decoder, piece, offset = dbn.DBNDecoder(), bytearray(_PIECE_SIZE), 0
    while size := source.readinto(piece):
        try:
            decoder.write(bytes(piece[:size]))
            yield decoder.decode()
        except dbn.DBNError as error:
            raise InputError(
                f"{source.name}: after offset {offset}: damaged DBN: {error}"
            ) from None
        offset += size
    source.was_cut |= bool(decoder.buffer())


def finish_columns(table: Any) -> Any:
    """Its `flags` become conditions. `sequence` is a packet's, so rows within one are counted."""
    has_flags = "vendor_flags" in table.column_names
    flags = table["vendor_flags"].fill_null(0) if has_flags else pa.repeat(0, len(table))
    is_last = pc.not_equal(pc.bit_wise_and(flags, _LAST_IN_EVENT), 0)
    distinct = pc.unique(flags)
    lists = [
        [f"databento_0x{1 << bit:02x}" for bit in range(7) if mask >> bit & 1]
        for mask in distinct.to_pylist()
    ]
    return with_columns(
        table,
        flags=pc.if_else(is_last, int(RowFlag.END_OF_EVENT), 0),
        conditions=pa.array(lists, pa.list_(pa.string())).take(pc.index_in(flags, distinct)),
        occurrence=vendor_trades.count_within_groups(table, KEY[:-1]),
    )


class _File:
    def __init__(self, source: Input, options: Options, skipped: Counter[str]) -> None:
        self.metadata: Any = None
        self._source, self._options, self._skipped = source, options, skipped
        self._symbols: dict[str, list[tuple[dt.date, dt.date, str]]] = {}
        self._named: dict[tuple[int, int], str] = {}

    def _start(self, metadata: Any) -> None:
        self.metadata = metadata
        for name, intervals in metadata.mappings.items():
            for each in intervals:
                known, symbol = (
                    (name, each["symbol"]) if name.isdecimal() else (each["symbol"], name)
                )
                self._symbols.setdefault(known, []).append(
                    (each["start_date"], each["end_date"], symbol)
                )

    def _symbol(self, record: Any) -> str:
        """Its mappings go by the UTC date of receipt."""
        key = record.instrument_id, min(record.ts_recv, 2**63) // DAY_NS
        if key not in self._named:
            day, intervals = (
                dt.date(1970, 1, 1) + dt.timedelta(key[1]),
                self._symbols.get(str(key[0]), ()),
            )
            self._named[key] = next(
                (name for start, end, name in intervals if start <= day < end), str(key[0])
            )
        return self._named[key]

    def _to_table(self, trades: list[Any]) -> Any:
        def column(name: str, null: int | None = None) -> Any:
            return pa.array(
                [None if (value := getattr(each, name)) == null else value for each in trades],
                pa.int64(),
            )

        prices = (
            column("price", _NO_PRICE).cast(pa.decimal128(38, 0)).view(pa.decimal128(38, DECIMALS))
        )
        try:
            prices = cells.read_fixed_point(
                prices, "price", self._options.price_decimals, "--price-decimals"
            )
            times = column("ts_event", _NO_TIME)
            cells.require(times, "ts_event")
        except cells.CellError as error:
            raise InputError(
                f"{self._source.name}: sequence {trades[error.index].sequence}: {error}"
            ) from None
        return pa.table(
            {
                "ts_event": times,
                "ts_recv": column("ts_recv", _NO_TIME),
                "channel": [f"{self.metadata.dataset}:{int(each.publisher_id)}" for each in trades],
                "symbol": list(map(self._symbol, trades)),
                "instrument_id": column("instrument_id"),
                "price": prices,
                "size": column("size"),
                "side": pa.array(
                    [{"B": "buy", "A": "sell"}.get(str(each.side)) for each in trades], pa.string()
                ),
                "source_seq": column("sequence"),
                "vendor_flags": np.array([int(each.flags) for each in trades], np.int64),
            }
        )

    def tables(self) -> Iterator[Any]:
        """A fill, action F, is one side of a trade that is listed too."""
        for records in read_records(self._source):
            if self.metadata is None and records:
                self._start(records.pop(0))
            kinds = [str(getattr(each, "action", type(each).__name__)) for each in records]
            self._skipped.update(kind for kind in kinds if kind != "T")
            if trades := [each for each, kind in zip(records, kinds, strict=True) if kind == "T"]:
                yield self._to_table(trades)


def read_dbn(sources: list[Input], options: Options, emit: Emit) -> Summary:
    options.allow_only("DBN files", "calendar")
    skipped: Counter[str] = Counter()
    files = [_File(source, options, skipped) for source in sources]
    tables = (
        finish_columns(vendor_trades.gather(file.tables(), source.name))
        for file, source in zip(files, sources, strict=True)
    )
    copies = vendor_trades.gather(tables, sources[0].name)
    own = calendar_of(files[0].metadata.dataset)
    summary = Summary("dbn", options.calendar or own, "vendor")

    if len(files) == 1 and files[0].metadata.end and not files[0].metadata.limit:
        summary.covers_ns = files[0].metadata.start, files[0].metadata.end
    trades = vendor_trades.first_copies(copies, KEY, summary)
    venues = options.venue or venues_of(trades["channel"])
    trades = with_columns(trades, venue=venues, message_type="T")
    vendor_trades.emit_days(trades, [], options, summary, emit)
    vendor_trades.note_left_out(sources, skipped, summary)
    return summary
