"""Reads a DBN file's bytes as NumPy records, in the layouts that `databento-dbn` describes."""

import datetime as dt
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..._config import DAY_NS
from ..._errors import InputError, need_extra
from ..._io import cells
from ..._io.inputs import Input
from ..._tables.schemas import make_rows
from ..._venues.calendar import EPOCH
from ..options import Options
from . import trade_checks
from .databento_records import (
    ASK,
    BID,
    DECIMALS,
    MOST_DEPTH,
    NO_PRICE,
    NO_SEQUENCE,
    NO_TIME,
    NONE,
    TRADE,
    RecordFile,
    View,
    is_plausible,
    new_block,
    scale_prices,
)

NEWEST_VERSION = 3
WORD = 4  # a record's first byte is its length, in words of so many bytes

_PIECE_SIZE = 1 << 20
_PREFIX_SIZE, _HEADER_SIZE = 8, 16
_SETTLEMENT_PRICE, _SATURDAY = 3, 5
_MAPPING, _DEFINITION, _STATISTIC = 22, 19, 24

# Each rtype that makes rows: its class in `databento-dbn`, its view and its count of levels.
_ROW_TYPES = {
    0: ("TradeMsg", View.NOTHING, 0),
    1: ("MBP1Msg", View.TOP, 1),
    10: ("MBP10Msg", View.LEVELS, MOST_DEPTH),
    18: ("StatusMsg", View.STATUS, 0),
    160: ("MBOMsg", View.ORDERS, 0),
    177: ("CMBP1Msg", View.TOP, 1),
    **dict.fromkeys((192, 193), ("CBBOMsg", View.SAMPLED, 1)),
    194: ("CMBP1Msg", View.AT_TRADES, 1),
    **dict.fromkeys((195, 196), ("BBOMsg", View.SAMPLED, 1)),
    197: ("MBP1Msg", View.AT_TRADES, 1),
}
_CONSOLIDATED_TYPES = [177, 192, 193, 194]
_BAR_TYPES = [17, 32, 33, 34, 35, 36]
_OTHER_TYPES = {
    **dict.fromkeys(_BAR_TYPES, "OHLCVMsg"),
    20: "ImbalanceMsg",
    21: "ErrorMsg",
    _MAPPING: "SymbolMappingMsg",
    23: "SystemMsg",
    _DEFINITION: "InstrumentDefMsg",
    _STATISTIC: "StatMsg",
}
_LEVEL_FIELDS = {"prices": "px", "sizes": "sz", "counts": "ct"}


@cache
def layout(name: str, version: int = NEWEST_VERSION) -> Any:
    """Return the NumPy type of one of `databento-dbn`'s classes. A letter is read as a number."""
    fields = getattr(getattr(need_extra("databento_dbn", "dbn"), f"v{version}"), name)._dtypes
    return np.dtype([(field, "u1" if kind == "S1" else f"<{kind}") for field, kind in fields])


def level_fields(depth: int) -> Iterator[tuple[str, int, int, str]]:
    """Yield a block's field, side and level for each of Databento's names, such as bid_px_00."""
    for level in range(depth):
        for name, short in _LEVEL_FIELDS.items():
            for side, side_name in enumerate(("bid", "ask")):
                yield name, side, level, f"{side_name}_{short}_{level:02}"


def _text(values: Any) -> list[str]:
    return [each.partition(b"\0")[0].decode(errors="replace") for each in values.tolist()]


class DbnReader:
    """Gives a file's metadata, and then its records a piece at a time."""

    def __init__(self, source: Input) -> None:
        self.source, self.offset = source, 0
        self._data = b""
        self.metadata = self._read_metadata()

    def _fill(self, size: int) -> bool:
        pieces, held, piece = [self._data], len(self._data), memoryview(bytearray(_PIECE_SIZE))
        while held < size and (count := self.source.readinto(piece)):
            pieces.append(bytes(piece[:count]))
            held += count
        self._data = b"".join(pieces)
        return held >= size

    def _consume(self, size: int) -> None:
        self._data, self.offset = self._data[size:], self.offset + size

    def _damage(self, offset: int, cause: object) -> InputError:
        return InputError(f"{self.source.name}: offset {offset}: damaged DBN: {cause}")

    def _read_metadata(self) -> Any:
        dbn = need_extra("databento_dbn", "dbn")
        self._fill(_PREFIX_SIZE)
        size = _PREFIX_SIZE + int.from_bytes(self._data[4:_PREFIX_SIZE], "little")
        if not self._fill(size):
            raise InputError(f"{self.source.name}: it is cut short inside its metadata")
        self._version = self._data[3]
        if not 1 <= self._version <= NEWEST_VERSION:
            cause = f"DBN version {self._version} cannot be read, only 1 to {NEWEST_VERSION}"
            raise InputError(f"{self.source.name}: {cause}")
        try:
            metadata = dbn.Metadata.decode(self._data[:size])
        except BaseException as error:
            # Metadata that is too short makes the library panic, which is no Exception.
            if not isinstance(error, dbn.DBNError) and type(error).__name__ != "PanicException":
                raise
            raise self._damage(0, error) from None
        self._consume(size)
        return metadata

    def _find_starts(self, lengths: bytes) -> Any:
        """Return the word at which each whole record starts. Most files have one size of record."""
        first = lengths[0]
        count = len(lengths) // first if first * WORD >= _HEADER_SIZE else 0
        if count and lengths[: count * first : first].count(first) == count:
            return np.arange(count) * first
        starts, at = [], 0
        while at < len(lengths) and at + lengths[at] <= len(lengths):
            if lengths[at] * WORD < _HEADER_SIZE:
                raise self._damage(self.offset + at * WORD, "a record is shorter than its header")
            starts.append(at)
            at += lengths[at]
        return np.array(starts, np.int64)

    def pieces(self) -> Iterator[tuple[Any, Any]]:
        """Yield the starts and the rtypes of some records, which `take` can read meanwhile."""
        while True:
            has_more = self._fill(_PIECE_SIZE)
            lengths = self._data[: len(self._data) // WORD * WORD : WORD]
            if lengths and len(starts := self._find_starts(lengths)):
                yield starts, np.frombuffer(self._data, np.uint8)[starts * WORD + 1]
                self._consume((int(starts[-1]) + lengths[starts[-1]]) * WORD)
            elif not has_more:
                self.source.was_cut |= bool(self._data)
                return

    def take(self, starts: Any, name: str) -> Any:
        """Return these records of the present piece. Bytes after the known fields are ignored."""
        kind = layout(name, self._version)
        sizes = np.frombuffer(self._data, np.uint8)[starts * WORD].astype(np.int64) * WORD
        if (is_short := sizes < kind.itemsize).any():
            cause = f"a {name} has {sizes[is_short][0]} bytes, and needs {kind.itemsize}"
            raise self._damage(self.offset + starts[is_short][0] * WORD, cause)
        count = (len(self._data) - kind.itemsize) // WORD + 1
        return np.ndarray(count, f"V{kind.itemsize}", self._data, strides=WORD)[starts].view(kind)

    def read_bars(self) -> Any:
        found = [
            self.take(own, "OHLCVMsg")
            for starts, types in self.pieces()
            if len(own := starts[np.isin(types, _BAR_TYPES)])
        ]
        return np.concatenate([np.empty(0, layout("OHLCVMsg")), *found])


class DbnFile:
    """Turns a file's trades into a table, and hands all its records to a RecordFile."""

    def __init__(self, kept: RecordFile, options: Options) -> None:
        self.kept, self.source, self._options = kept, kept.source, options
        self._reader = DbnReader(kept.source)
        self.metadata = metadata = self._reader.metadata
        self.settled_days: set[dt.date] = set()  # the trade dates that its settlement prices name
        self.has_definitions = False
        self._record_count = self._trade_count = 0
        self._symbols: dict[str, list[tuple[dt.date, dt.date, str]]] = {}
        self._streamed: dict[int, str] = {}  # the symbols that a live session has named
        self._codes: dict[int, int] = {}
        for name, intervals in metadata.mappings.items():
            for each in intervals:
                is_id = name.isdecimal() and str(metadata.stype_out) != "instrument_id"
                known, symbol = (name, each["symbol"]) if is_id else (each["symbol"], name)
                self._symbols.setdefault(known, []).append(
                    (each["start_date"], each["end_date"], symbol)
                )
        kept.is_limited = bool(metadata.limit)
        is_stated = metadata.end and metadata.end <= trade_checks.PLAUSIBLE_NS[1]
        start_ns = min(metadata.start, trade_checks.PLAUSIBLE_NS[1])
        kept.span = start_ns, metadata.end if is_stated and not metadata.limit else 0
        kept.request = metadata.dataset, str(metadata.schema), frozenset(metadata.symbols)

    def place(self, position: int) -> str:
        return f"{self.source.name}: trade {position}"

    def listed_symbols(self) -> set[str]:
        return {name for own in self._symbols.values() for _, _, name in own}

    def _code(self, key: int) -> int:
        instrument, publisher = key >> 16 & 0xFFFFFFFF, key & 0xFFFF
        day, intervals = EPOCH + dt.timedelta(key >> 48), self._symbols.get(str(instrument), ())
        names = (name for start, end, name in intervals if start <= day < end)
        symbol = self._streamed.get(instrument) or next(names, str(instrument))
        dataset = self.metadata.dataset
        venue = self._options.venue or dataset.partition(".")[0]
        self._codes[key] = self.kept.records.code_of(f"{dataset}:{publisher}", symbol, venue)
        return self._codes[key]

    def _books_of(self, raw: Any) -> Any:
        """A DBN file maps ids to symbols by the UTC date of receipt."""
        times = np.where(is_plausible(raw["ts_recv"]), raw["ts_recv"], raw["ts_event"])
        keys = np.minimum(times // DAY_NS, 0xFFFF) << 48 | raw["publisher_id"]
        coded = pa.array(keys | raw["instrument_id"].astype(np.uint64) << 16).dictionary_encode()
        known = self._codes
        codes = [known[k] if k in known else self._code(k) for k in coded.dictionary.to_pylist()]
        return np.array(codes, np.int32)[coded.indices.to_numpy()]

    def _fill(self, block: Any, places: Any, raw: Any, rtype: int) -> None:
        _, view, depth = _ROW_TYPES[rtype]
        is_at_trades = view == View.TOP and str(self.metadata.schema) in ("tbbo", "tcbbo")
        block["view"][places] = View.AT_TRADES if is_at_trades else view
        block["book"][places], block["action"][places] = self._books_of(raw), NONE
        names = {name: name for name in raw.dtype.names if name in block.dtype.names}
        if view == View.STATUS:
            del names["action"]
            names |= {"size": "action", "price": "reason"}
        for name, own in names.items():
            block[name][places] = raw[own]
        for name, side, level, own in level_fields(depth):
            if own in raw.dtype.names:
                block[name][places, side, level] = raw[own]

    def _read_block(self, starts: Any, types: Any, positions: Any) -> Any:
        rtypes = np.unique(types).tolist()
        block = new_block(len(starts), max(_ROW_TYPES[each][2] for each in rtypes))
        block["number"] = self.kept.numbers(positions)
        for rtype in rtypes:
            places = np.flatnonzero(types == rtype) if len(rtypes) > 1 else slice(None)
            self._fill(
                block, places, self._reader.take(starts[places], _ROW_TYPES[rtype][0]), rtype
            )
        is_consolidated = np.isin(types, _CONSOLIDATED_TYPES)
        if is_consolidated.any():
            return self.kept.records.consolidate(block, is_consolidated)
        return block

    def _name_instruments(self, raw: Any) -> None:
        self._streamed |= zip(
            raw["instrument_id"].tolist(), _text(raw["stype_out_symbol"]), strict=True
        )
        self._codes.clear()

    def _note_settlements(self, raw: Any) -> None:
        """Only a statistic names a trade date in DBN. Trades and statuses do not."""
        times = raw["ts_ref"][raw["stat_type"] == _SETTLEMENT_PRICE]
        for number in np.unique(times[times <= trade_checks.PLAUSIBLE_NS[1]] // DAY_NS).tolist():
            if (day := EPOCH + dt.timedelta(number)).weekday() < _SATURDAY:
                self.settled_days.add(day)

    def _keep_definitions(self, raw: Any) -> None:
        """Prices in DBN are already scaled, so the display factor is left out."""
        records, raw = self.kept.records, raw[is_plausible(raw["ts_recv"])]
        books = [records.books[code] for code in self._books_of(raw).tolist()]
        decimals = self._options.price_decimals
        years, months = raw["maturity_year"].astype(np.uint32), raw["maturity_month"]
        lots = raw["min_lot_size_round_lot"].astype(np.int64)
        columns = {
            "ts_event": raw["ts_recv"].astype(np.int64),
            "symbol": [book.symbol for book in books],
            "venue": [records.venues[book.channel] for book in books],
            "instrument_id": raw["instrument_id"],
            "action": np.where(raw["security_update_action"] == ord("D"), "delete", "new"),
            "maturity": pa.array(years * 100 + months, mask=(years > 9999) | (months > 12)),
            "round_lot": pa.array(lots, mask=(lots <= 0) | (lots == 2**31 - 1)),
            "price_decimals": decimals,
            "size_decimals": 0,
        }
        for name, own in ("tick_size", "min_price_increment"), ("strike_price", "strike_price"):
            columns[name] = scale_prices(raw[own], decimals, f"{self.source.name}: {own}")
        texts = {"security_group": "group", "attributes": "asset"}
        for name in "security_type", "currency", *texts:
            columns[name] = [each or None for each in _text(raw[texts.get(name, name)])]
        self.has_definitions = True
        records.definitions.append(make_rows("reference", len(raw), columns))

    def _read_others(self, starts: Any, types: Any) -> None:
        readers = {
            _MAPPING: self._name_instruments,
            _STATISTIC: self._note_settlements,
            _DEFINITION: self._keep_definitions,
        }
        for rtype in sorted(np.unique(types).tolist(), key=lambda each: each != _MAPPING):
            own, name = starts[types == rtype], _OTHER_TYPES.get(rtype, f"rtype {rtype}")
            if rtype in readers:
                readers[rtype](self._reader.take(own, name))
            if rtype not in (_MAPPING, _DEFINITION):
                self.kept.records.skipped[name] += len(own)

    def _to_table(self, trades: Any) -> Any:
        def times(name: str) -> Any:
            values = pa.array(trades[name], mask=trades[name] == NO_TIME)
            trade_checks.refuse_implausible(values, values.view(pa.uint64()), name)
            return values

        positions = np.arange(len(trades)) + self._trade_count + 1
        self._trade_count += len(trades)
        prices = pa.array(trades["price"], mask=trades["price"] == NO_PRICE)
        prices = prices.cast(pa.decimal128(38, 0)).view(pa.decimal128(38, DECIMALS))
        try:
            prices = cells.read_fixed_point(
                prices, "price", self._options.price_decimals, "--price-decimals"
            )
            events, receipts = times("ts_event"), times("ts_recv")
            cells.require(events, "ts_event")
        except cells.CellError as error:
            raise InputError(f"{self.place(positions[error.index])}: {error}") from None
        records, sides = self.kept.records, trades["side"]
        codes, places = np.unique(trades["book"], return_inverse=True)
        books = records.books_of(codes)
        names = {
            "channel": [book.channel for book in books],
            "symbol": [book.symbol for book in books],
            "venue": [records.venues[book.channel] for book in books],
        }
        is_sell = pa.array((sides == ASK).view(np.uint8), mask=(sides != ASK) & (sides != BID))
        return pa.table(
            {
                "position": positions,
                "number": trades["number"],
                "ts_event": events,
                "ts_recv": receipts,
                **{name: pa.array(own, pa.string()).take(places) for name, own in names.items()},
                "instrument_id": trades["instrument_id"].astype(np.int64),
                "price": prices,
                "size": trades["size"],
                "side": pa.array(["buy", "sell"]).take(is_sell),
                "source_seq": pa.array(trades["sequence"], mask=trades["sequence"] == NO_SEQUENCE),
                "vendor_flags": trades["flags"].astype(np.int64),
            }
        )

    def _blocks(self) -> Iterator[Any]:
        """A piece is split where a live session names symbols, since an id may change its name."""
        for starts, types in self._reader.pieces():
            positions = np.arange(len(starts)) + self._record_count + 1
            self._record_count += len(starts)
            is_mapping, has_rows = types == _MAPPING, np.isin(types, list(_ROW_TYPES))
            edges = np.flatnonzero(is_mapping[1:] & ~is_mapping[:-1]) + 1
            for part in np.split(np.arange(len(starts)), edges):
                own, others = part[has_rows[part]], part[~has_rows[part]]
                self._read_others(starts[others], types[others])
                if len(own):
                    yield self._read_block(starts[own], types[own], positions[own])

    def tables(self) -> Iterator[Any]:
        """Yield its trades. The first table is empty, so that there is always one."""
        for block in chain([new_block(0, 0)], self._blocks()):
            trades = block.compress(block["action"] == TRADE)
            if len(trades) or not len(block):
                yield self._to_table(trades)
            self.kept.add(block, "record")
