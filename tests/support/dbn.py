"""DBN files written by Databento's own package, and plain books rebuilt from a store's rows."""

import csv
import datetime as dt
import io
from collections import Counter, defaultdict
from decimal import Decimal
from types import SimpleNamespace

import databento_dbn as dbn
from xopen import xopen

from tickweave import RowFlag, read_store

from .needs import CAPTURES, need

SECOND, HOUR = 10**9, 3600 * 10**9
MIDNIGHT = 1_772_427_600 * SECOND  # 2026-03-02 in New York
START = MIDNIGHT + 10 * HOUR
LAST, TOB, SNAPSHOT, BAD_TS_RECV, BAD_BOOK = 128, 64, 32, 8, 4
ARL = "csv/databento-arl-20250717"


def real(name):
    path = CAPTURES.with_name("captures-2") / name
    need(path.exists(), "the real captures are not in ../shared/captures-2")
    return path


def decode(path):
    """Return the metadata, and then the records."""
    decoder = dbn.DBNDecoder()
    with xopen(path, "rb") as file:
        decoder.write(file.read())
    records = decoder.decode()
    assert not decoder.buffer()
    return records


def write(
    path, records, span=(START, START + HOUR), dataset="XNAS.ITCH", schema=None, symbols=None
):
    """Instrument 1 is A, and 2 is B."""
    symbols = symbols or ["A", "B"]
    dates = {"start_date": dt.date(2026, 1, 1), "end_date": dt.date(2027, 1, 1)}
    mappings = [
        SimpleNamespace(raw_symbol=name, intervals=[SimpleNamespace(**dates, symbol=str(number))])
        for number, name in enumerate("AB", 1)
        if name in symbols
    ]
    kinds = dbn.SType.RAW_SYMBOL, dbn.SType.INSTRUMENT_ID, schema
    metadata = dbn.Metadata(dataset, span[0], *kinds, symbols, mappings=mappings, end=span[1])
    path.write_bytes(metadata.encode() + b"".join(map(bytes, records)))
    return path


def _common(at, action, side, price, size, flags, instrument):
    time_ns = START + at * SECOND
    return {
        "publisher_id": 2,
        "instrument_id": instrument,
        "ts_event": time_ns,
        "ts_recv": time_ns + 1,
        "price": price * SECOND if price else dbn.UNDEF_PRICE,
        "size": size,
        "action": dbn.Action(action),
        "side": dbn.Side(side),
        "flags": flags,
    }


def order(at, action, order_id=0, side="N", price=0, size=0, flags=LAST, instrument=1):
    """`at` counts seconds from START."""
    common = _common(at, action, side, price, size, flags, instrument)
    return dbn.MBOMsg(order_id=order_id, sequence=max(at, 0), **common)


def levels(at, bids, asks=(), action="A", flags=LAST, instrument=1):
    """Each level is a price, a size and a count."""
    padding = [(dbn.UNDEF_PRICE, 0, 0)] * 10
    pairs = [
        dbn.BidAskPair(*(value for both in zip(bid, ask, strict=True) for value in both))
        for bid, ask in zip([*bids, *padding][:10], [*asks, *padding][:10], strict=True)
    ]
    common = _common(at, action, "B", 1, 1, flags, instrument)
    return dbn.MBP10Msg(depth=0, sequence=at, levels=pairs, **common)


def _header(record):
    names = "publisher_id instrument_id ts_event ts_recv price size action side flags"
    return {name: getattr(record, name) for name in names.split()} | {"depth": 0}


def as_trade(record):
    return dbn.TradeMsg(**_header(record))


def as_top(record):
    return dbn.MBP1Msg(**_header(record), levels=record.levels[0])


def ten_level_rows():
    """Return the `ts_event`, `sequence` and (bids, asks) of each row of the real ten-level file."""

    def side(row, name):
        cells = [[row[f"{name}_{n}_{at:02}"] for n in ("px", "sz", "ct")] for at in range(10)]
        return [(int(Decimal(p) * SECOND), int(size), int(count)) for p, size, count in cells if p]

    with xopen(real(f"{ARL}-mbp10.csv.zst"), "rb") as file:
        rows = csv.DictReader(io.StringIO(file.read().decode()))
    return [(r["ts_event"], int(r["sequence"]), (side(r, "bid"), side(r, "ask"))) for r in rows]


class ModelBook:
    def __init__(self):
        self.orders, self.slots = {}, {"bid": [None] * 10, "ask": [None] * 10}

    def apply(self, row):
        action, values = row["action"], (row["price"], row["size"], row["order_count"])
        if action == "clear":
            self.__init__()
        elif row["level"]:
            side, at = self.slots[row["side"]], row["level"] - 1
            changed = {
                "overlay": [*side[:at], values, *side[at + 1 :]],
                "new": [*side[:at], values, *side[at:]],
                "delete": side[:at] + side[at + 1 :],
                "delete_through": [],
            }[action]
            self.slots[row["side"]] = [*changed, *[None] * 10][:10]
        elif action in ("new", "change"):
            self.orders[row["order_id"]] = [row["side"], row["price"], row["size"]]
        else:
            self.orders[row["order_id"]][2] -= row["size"]
            if not self.orders[row["order_id"]][2]:
                del self.orders[row["order_id"]]

    def side(self, name):
        sizes, counts = Counter(), Counter()
        for _, price, size in (each for each in self.orders.values() if each[0] == name):
            sizes[price] += size
            counts[price] += 1
        summed = [(p, sizes[p], counts[p]) for p in sorted(sizes, reverse=name == "bid")]
        return summed or list(filter(None, self.slots[name]))

    def top(self):
        return self.side("bid")[:10], self.side("ask")[:10]


def follow(store):
    """Yield each book row of a store, with its symbol's book after it."""
    books = defaultdict(ModelBook)
    for row in read_store(store, "book").to_pylist():
        books[row["symbol"]].apply(row)
        yield row, books[row["symbol"]]


def flagged(store, flag, table="book"):
    return [bool(each & RowFlag[flag]) for each in read_store(store, table)["flags"].to_pylist()]
