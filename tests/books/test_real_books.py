"""read_books and read_bars against values that others worked out from the real captures."""

import hashlib
import json
from collections import defaultdict
from decimal import Decimal
from importlib.util import find_spec

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from support.needs import need
from tickweave import read_bars, read_batches, read_books

ITCH = "itch/aapl-20200130-first10k.itch50"
DEEP = "iex/deep10-20260713.pcap.zst"
CME = ["cme/ch310-20190829-A.pcap.xz", "cme/ch310-20190829-B.pcap.xz"]
TICK = 10**5  # the expected prices of stocks have four decimals
SIDES = ("bid", "ask")


def expected(captures, name):
    return json.loads((captures.parent / "captures-2" / f"{name}.books.expected.json").read_text())


def matrix(rows, side, field, depth):
    """Return a row for each book and a column for each level, with 0 for a null."""
    names = (f"{side}_{field}_{level:02}" for level in range(depth))
    return np.column_stack([rows[name].fill_null(0).to_numpy() for name in names])


def levels(row, side, depth, tick=1):
    found = ([row[f"{side}_{field}_{n:02}"] for field in ("px", "sz", "ct")] for n in range(depth))
    return [None if price is None else [price // tick, *rest] for price, *rest in found]


@pytest.fixture(scope="module")
def deep(captures):
    rows = read_books(captures / DEEP, depth=20, numbers="fixed").read_all()
    assert not rows["stale"].to_numpy().any()
    return rows, expected(captures, DEEP)


def count_changes(symbols, tops):
    order = np.argsort(symbols, kind="stable")
    tops, is_first = tops[order], np.append(True, np.diff(symbols[order]) != 0)
    before = np.where(is_first[:, None], 0, np.roll(tops, 1, axis=0))
    return (tops != before).any(axis=1).sum()


def test_deep_gives_every_change_of_tops_by_the_round_lot_rule(deep):
    rows, values = deep
    rule = values["checked_against_tops"]["with_round_lot_rule"]
    coded = rows["symbol"].combine_chunks().dictionary_encode()
    symbols = coded.indices.to_numpy()
    lots = np.array([rule["other_round_lots"].get(n, 100) for n in coded.dictionary.to_pylist()])
    tops, every = [], np.arange(len(rows))
    for side in SIDES:
        sums = matrix(rows, side, "sz", 20).cumsum(axis=1)
        is_enough = sums >= lots[symbols, None]
        level, has_lot = is_enough.argmax(axis=1), is_enough[:, -1]
        tops += [each[every, level] * has_lot for each in (matrix(rows, side, "px", 20), sums)]
    is_covered = rows["ts_event"].to_numpy() < values["checked_against_tops"]["until_ns"]
    changes = count_changes(symbols[is_covered], np.column_stack(tops)[is_covered])
    assert changes == rule["tops_quote_changes_reproduced"] == 121_998


def test_deep_has_a_row_for_each_change_of_its_top_and_the_expected_last_books(captures, deep):
    rows, values = deep
    assert len(read_books(captures / DEEP, depth=1).read_all()) == values["top_changes"]
    last = pa.table({"symbol": rows["symbol"], "row": np.arange(len(rows))})
    last = last.group_by("symbol").aggregate([("row", "max")]).sort_by("symbol")["row_max"]
    at = read_books(captures / DEEP, depth=60, at=rows["ts_event"][-1].as_py(), numbers="fixed")
    books = at.read_all().sort_by("symbol")
    assert books["bid_px_00"].equals(rows["bid_px_00"].take(last))
    lines = (
        f"{row['symbol']},{side[0]},{level[0]},{level[1]}\n"
        for row in books.to_pylist()
        for side in SIDES
        for level in filter(None, levels(row, side, 60, TICK))
    )
    assert hashlib.sha256("".join(lines).encode()).hexdigest() == values["final_sha256"]


@pytest.fixture(scope="module")
def channel_310(captures):
    return read_books([captures / name for name in CME], numbers="fixed").read_all()


def test_channel_310_is_never_crossed_and_ends_with_each_level_in_its_place(captures, channel_310):
    books = pl.DataFrame(channel_310)
    assert books["stale"].all()  # it starts with no snapshot
    assert len(books) > 20_000
    assert not (books["bid_px_00"] >= books["ask_px_00"]).any()
    last = {row["symbol"]: row for row in books.group_by("symbol").last().to_dicts()}
    for symbol, book in expected(captures, "cme/ch310-20190829-AB")["final"].items():
        assert [levels(last[symbol], side, 10) for side in SIDES] == [book["bids"], book["asks"]]


def test_each_level_of_channel_310_is_the_sum_of_its_orders(captures, channel_310):
    """Each level that an event touches is checked at its end, if all of its orders were seen."""
    batches = read_batches([captures / name for name in CME])
    updates = pl.concat(pl.DataFrame(each.rows) for each in batches if each.table == "book")
    names = "ts_event", "symbol", "side", "action", "price", "size", "order_id"
    books = pl.DataFrame(channel_310)
    columns = {
        side: [matrix(channel_310, side, field, 10) for field in ("px", "sz", "ct")]
        for side in SIDES
    }
    row_at = {key: at for at, key in enumerate(books.select("ts_event", "symbol").rows())}
    orders, sums, latest, agreed = {}, defaultdict(lambda: np.zeros(2, int)), {}, 0
    events = defaultdict(list)
    for time, *update in updates.filter(pl.col("side").is_in(SIDES)).select(names).rows():
        events[time].append(update)
    for time, event in events.items():
        touched = []
        for symbol, side, action, price, size, order_id in event:
            latest[symbol] = row_at.get((time, symbol), latest.get(symbol))
            if order_id is None:
                touched += [(symbol, side, price)] * (action != "delete")
                continue
            if old := orders.pop(order_id, None):
                sums[old[0]] -= old[1], 1
            if action != "delete":
                orders[order_id] = (symbol, side, price), size
                sums[symbol, side, price] += size, 1
        for symbol, side, price in touched:
            prices, sizes, counts = (each[latest[symbol]].tolist() for each in columns[side])
            size, count = sums[symbol, side, price]
            if price in prices and counts[prices.index(price)] == count:
                assert sizes[prices.index(price)] == size
                agreed += 1
    assert agreed == 14_800


def test_the_bars_of_channel_310_hold_all_its_volume(captures):
    with pytest.warns(UserWarning, match="is_unscaled"):
        bars = pl.DataFrame(read_bars([captures / name for name in CME]))
    assert (bars["volume"].sum(), bars["trades"].sum()) == (6474, 848)
    assert bars["is_unscaled"].all()
    minutes = bars.group_by("ts_event").agg(pl.col("complete").all()).sort("ts_event")
    assert minutes["complete"].to_list() == [False, True, True, True, True, False]


def test_the_itch_sample_has_the_expected_books(captures):
    rows = read_books(captures / ITCH, depth=3, numbers="fixed").read_all()
    for number, book in expected(captures, ITCH)["after_message"].items():
        place = np.searchsorted(rows["seq"].to_numpy(), int(number), "right") - 1
        [row] = rows[place : place + 1].to_pylist()
        assert [levels(row, side, 3, TICK) for side in SIDES] == [book["bids"], book["asks"]]


def test_itch_rows_are_those_of_itch_book(captures):
    need(find_spec("itch_book"), "itch-book is not installed")
    from itch_book import Feed

    ours = read_books(captures / ITCH, numbers="fixed").read_all()
    day = ours["ts_event"].cast("timestamp[ns]").cast("date32", safe=False)[0].as_py()
    [batch] = Feed(str(captures / ITCH), date=day, price_type="fixed").batches(("depth",))
    assert len(ours) > 5000
    for name in batch.depth.keys() - {"locate"}:
        theirs = batch.depth[name].astype(np.int64) * (TICK if "_px_" in name else 1)
        assert np.array_equal(ours[name].fill_null(0).to_numpy(), theirs), name


def test_bars_are_databentos_own(captures):
    import databento_dbn
    from xopen import xopen

    with xopen(captures / "dbn/es-ohlcv1m-20240701.dbn.zst", "rb") as file:
        decoder = databento_dbn.DBNDecoder()
        decoder.write(file.read())
    theirs = {
        each.ts_event: (each.open, each.high, each.low, each.close, each.volume)
        for each in decoder.decode()[1:]
        if each.instrument_id == 118
    }
    bars = read_bars(captures / "dbn/es-trades-20240701.dbn.zst", numbers="fixed").read_all()
    names = "open", "high", "low", "close", "volume"
    ours = {r["ts_event"]: tuple(map(r.get, names)) for r in bars.to_pylist() if r["complete"]}
    assert len(ours) == 4
    assert ours == {time: theirs[time] for time in ours}


def test_the_three_forms_of_numbers_agree(captures):
    fixed, decimals, floats = (
        read_books(captures / ITCH, depth=2, numbers=form).read_all()
        for form in ("fixed", "decimal", "float")
    )
    exact = decimals["ask_px_01"].to_pylist()
    assert exact == [n and Decimal(n).scaleb(-9) for n in fixed["ask_px_01"].to_pylist()]
    assert floats["ask_px_01"].to_pylist() == [each and float(each) for each in exact]
    assert None in exact
    assert floats["ts_event"].type == pa.timestamp("ns", "UTC")
    assert floats["ts_recv"].null_count == len(floats)
