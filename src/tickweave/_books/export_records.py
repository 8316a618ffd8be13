"""Turns the core's exported records into DBN's."""

from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._files.vendors.databento_records import (
    F_BAD_TS_RECV,
    F_SNAPSHOT,
    MOST_DEPTH,
    NO_PRICE,
    NO_SIZE,
)
from .._files.vendors.dbn_files import WORD, layout, level_fields
from .._files.vendors.trade_checks import FURTHEST_FROM_RECEIPT_NS
from .export_amendments import are_amendments
from .export_instruments import Catalogue

NULL = -(2**63)

# A tw_exported, and a tw_book_level.
EXPORTED = np.dtype(
    [
        *((name, "i8") for name in ("ts_event", "ts_recv", "ts_proc", "price", "size")),
        *((name, "u8") for name in ("seq", "order_id", "trade_id")),
        ("display_factor", "f8"),
        *((name, "u4") for name in ("symbol", "instrument_id")),
        ("channel", "u2"),
        *((name, "u1") for name in ("action", "side", "flags", "depth")),
    ],
    align=True,
)
LEVEL = np.dtype([("prices", "i8"), ("sizes", "i8"), ("counts", "i4"), ("level", "u4")])


class Schema(NamedTuple):
    """`record` is its class in `databento-dbn`."""

    record: str
    rtype: int
    depth: int


SCHEMAS = {
    "mbo": Schema("MBOMsg", 160, 0),
    "mbp-1": Schema("MBP1Msg", 1, 1),
    "mbp-10": Schema("MBP10Msg", 10, MOST_DEPTH),
    "trades": Schema("TradeMsg", 0, 0),
}


def settle_times(records: Any, reached_ns: int) -> int:
    """Give each record a receive time that never falls, as DBN's readers expect. Return the last.

    Where that is not the time at which it was received, the record gets F_BAD_TS_RECV.
    """
    events, given = records["ts_event"], records["ts_recv"].copy()
    is_record = ~are_amendments(records)
    receipts = np.where(given == NULL, records["ts_proc"], given)
    is_far = (receipts == NULL) | (np.abs(receipts - events) > FURTHEST_FROM_RECEIPT_NS)
    receipts = np.where(is_far & (events != NULL), events, receipts)
    receipts = np.maximum.accumulate(np.maximum(np.where(is_record, receipts, 0), reached_ns))
    records["flags"][(receipts != given) | (records["flags"] & F_SNAPSHOT != 0)] |= F_BAD_TS_RECV
    records["ts_recv"] = receipts
    records["ts_event"] = np.where(is_record & (events == NULL), receipts, events)
    return int(receipts[-1])


class _Scaler:
    """Brings numbers to DBN's units, exactly. Each array's first axis is the record."""

    def __init__(self, catalogue: Catalogue, codes: Any) -> None:
        self._catalogue, self._codes = catalogue, codes

    def _of_each(self, values: Any, like: Any) -> Any:
        return values[self._codes].reshape(-1, *[1] * (like.ndim - 1))

    def _refuse_any(self, is_bad: Any, cause: str) -> None:
        if is_bad.any():
            symbol = self._catalogue.symbols[self._codes[np.nonzero(is_bad)[0][0]]]
            raise InputError(f"{symbol} has {cause}; leave it out with --symbols")

    def prices(self, prices: Any, is_null: Any) -> Any:
        multipliers, divisors = self._catalogue.multipliers, self._catalogue.divisors
        if (divisors != 1).any():
            prices, rest = np.divmod(prices, self._of_each(divisors, prices))
            self._refuse_any((rest != 0) & ~is_null, "a price with more than DBN's nine decimals")
        if (multipliers != 1).any():
            is_large = np.abs(prices) > self._of_each(NO_PRICE // multipliers, prices)
            self._refuse_any(is_large & ~is_null, "a price that is too large for DBN")
            prices = prices * self._of_each(multipliers, prices)
        return np.where(is_null, NO_PRICE, prices)

    def sizes(self, sizes: Any) -> Any:
        if (self._catalogue.size_divisors != 1).any():
            sizes, rest = np.divmod(sizes, self._of_each(self._catalogue.size_divisors, sizes))
            self._refuse_any(rest != 0, "a size that is no whole number, which DBN cannot hold")
        self._refuse_any((sizes < 0) | (sizes >= NO_SIZE), "a size that does not fit DBN's 32 bits")
        return sizes


def encode(schema: Schema, records: Any, levels: Any, codes: Any, catalogue: Catalogue) -> Any:
    """Return the bytes of the records in this schema. `codes` has each one's instrument."""
    encoded, scaler = np.zeros(len(records), layout(schema.record)), _Scaler(catalogue, codes)
    encoded["length"], encoded["rtype"] = encoded.itemsize // WORD, schema.rtype
    encoded["publisher_id"] = catalogue.publishers[codes]
    encoded["instrument_id"] = catalogue.instrument_ids[codes]
    encoded["sequence"] = records["seq"]  # which keeps the low 32 bits
    encoded["price"] = scaler.prices(records["price"], records["price"] == NULL)
    encoded["size"] = scaler.sizes(records["size"])
    for name in "ts_event", "ts_recv", "action", "side", "flags", "order_id", "depth":
        if name in (encoded.dtype.names or ()):
            encoded[name] = records[name]
    values = {
        "prices": scaler.prices(levels["prices"], levels["sizes"] == 0),
        "sizes": scaler.sizes(levels["sizes"]),
        "counts": np.maximum(levels["counts"], 0),
    }
    for name, side, level, field in level_fields(schema.depth):
        encoded[field] = values[name][:, side, level]
    return encoded.view(np.uint8).data
