"""Databento's orders, levels and quotes reach the store, with their doubts."""

import json
import random

import databento_dbn as dbn
import pytest
from xopen import xopen

from support.dbn import (
    ARL,
    BAD_BOOK,
    BAD_TS_RECV,
    HOUR,
    LAST,
    MIDNIGHT,
    SECOND,
    SNAPSHOT,
    START,
    TOB,
    decode,
    flagged,
    follow,
    levels,
    order,
    real,
    ten_level_rows,
    write,
)
from support.stores import failures, vwap_days
from tickweave import InputError, load, read_batches, read_store
from tickweave._files.vendors import databento_merge, dbn_files

FROM_MIDNIGHT = MIDNIGHT, START + HOUR


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(databento_merge, "BLOCK_RECORDS", 1)
    monkeypatch.setattr(dbn_files, "_PIECE_SIZE", 3000)


def stored(folder, *inputs, **options):
    load(inputs, store=folder / "store", feed="f", **options)
    assert failures(folder / "store") == {}
    return folder / "store"


def column(store, table, *names):
    return [tuple(row.values()) for row in read_store(store, table).select(names).to_pylist()]


def test_the_real_orders_of_a_future_begin_with_a_snapshot(tmp_path):
    path = real("dbn/es-mbo-20240508.dbn.zst")
    expected = json.loads(path.with_name(f"{path.name}.expected.json").read_text())
    store = stored(tmp_path, path)
    *_, (_, book) = follow(store)
    final = expected["final"]
    assert len(book.orders) == final["orders"]
    for name in "bid", "ask":
        assert list(map(list, book.side(name)[:10])) == final[f"{name}s_price_size_orders"]
        assert sum(size for _, size, _ in book.side(name)) == final[f"{name}_size_total"]
    assert sum(flagged(store, "SNAPSHOT")) == expected["snapshot_flag"]
    assert read_store(store, "book")["ts_recv"].null_count == expected["snapshot_flag"]
    assert not any(flagged(store, "STALE"))
    assert sum(read_store(store)["size"].to_pylist()) == expected["trade_volume"]
    manifest = json.loads(next(store.rglob("manifest.json")).read_text())
    assert manifest["messages"] | manifest["skipped_messages"] == expected["actions"]


def test_the_real_quotes_of_a_future_repeat_its_trades(captures, tmp_path):
    path = real("dbn/es-mbp1-20240701.dbn.zst")
    expected = json.loads(path.with_name(f"{path.name}.expected.json").read_text())
    trades = captures / "dbn/es-trades-20240701.dbn.zst"
    store = stored(tmp_path, trades, path)
    quotes = column(store, "quotes", "bid_price", "bid_size", "ask_price", "ask_size")
    assert (len(quotes), list(quotes[-1])) == (2288, expected["last_bid_bidsize_ask_asksize"])
    sums = [sum(each[at] for each in quotes) for at in (1, 3)]
    assert sums == [expected["sum_of_bid_sizes"], expected["sum_of_ask_sizes"]]
    names = "ts_event", "ts_recv", "price", "size", "side", "source_seq"
    assert column(store, "trades", *names) == column(
        stored(tmp_path / "a", trades), "trades", *names
    )
    keys = [key for t in ("trades", "quotes") for key in column(store, t, "seq", "seq_index")]
    assert len(set(keys)) == len(keys)
    assert {seq for seq, _ in keys} == set(range(1, 2289))


def test_the_real_ten_levels_of_a_stock_take_few_rows(tmp_path):
    store = stored(tmp_path, real(f"{ARL}-mbp10.csv.zst"))
    found = list({row["seq"]: book.top() for row, book in follow(store)}.values())
    wanted = [book for *_, book in ten_level_rows()]
    assert len(wanted) == 3928
    assert found == [book for at, book in enumerate(wanted) if not at or book != wanted[at - 1]]
    assert len(read_store(store, "book")) < 1.5 * len(wanted)


@pytest.mark.parametrize("seed", range(3))
def test_any_change_of_levels_is_followed_across_blocks(tmp_path, small_blocks, seed):
    chance, sides, records, wanted = random.Random(seed), {}, [], []
    for at in range(150):
        instrument = chance.choice((1, 2))
        book = sides.setdefault(instrument, [{}, {}])
        for _ in range(chance.choice((0, 1, 1, 1, 2, 12))):
            side, price = chance.choice(book), chance.randrange(1, 20)
            side[price] = chance.choice((None, (price, 1, 1), (price, 5, 2)))
        top = tuple([side[p] for p in sorted(side) if side[p]][:10] for side in book)
        records.append(levels(at, *top, instrument=instrument))
        wanted.append(("AB"[instrument - 1], top))
    store = stored(tmp_path, write(tmp_path / "in", records))
    after = {(row["ts_event"] - START) // SECOND: book.top() for row, book in follow(store)}
    latest = {}
    for at, (symbol, top) in enumerate(wanted):
        latest[symbol] = after.get(at, latest.get(symbol))
        assert latest[symbol] == top


def test_f_last_passes_to_the_last_row_of_its_own_instrument(tmp_path, monkeypatch, small_blocks):
    records = [
        order(0, "A", 1, "B", 10, 5, flags=0),
        order(0, "A", 2, "B", 10, 5, flags=0),
        order(0, "A", 3, "B", 10, 5, flags=0, instrument=2),
        order(0, "N"),
        order(0, "C", 3, "B", 10, 5, flags=0, instrument=2),
        order(0, "T", 0, "B", 10, 5, instrument=2),
    ]
    for size in 112, 168, 3000:
        monkeypatch.setattr(dbn_files, "_PIECE_SIZE", size)
        store = stored(tmp_path / str(size), write(tmp_path / "in", records))
        assert flagged(store, "LAST_IN_EVENT") == [False, True, False, True]
        assert column(store, "trades", "seq", "seq_index") == [(5, 0)]


@pytest.mark.parametrize(
    ("span", "dataset", "is_stale"),
    [
        (FROM_MIDNIGHT, "XNAS.ITCH", False),
        ((START, START + HOUR), "XNAS.ITCH", True),
        ((MIDNIGHT - 72 * HOUR, START + HOUR), "GLBX.MDP3", True),
    ],
)
def test_orders_with_no_snapshot_are_trusted_only_from_a_stocks_opening(
    tmp_path, span, dataset, is_stale
):
    records = [order(0, "A", 1, "B", 10, 5), order(1, "T", 0, "B", 10, 5), order(2, "R")]
    path = write(tmp_path / "in", [*records, order(3, "A", 2, "B", 10, 5)], span, dataset)
    store = stored(tmp_path, path)
    assert flagged(store, "STALE") == [is_stale, False, False]
    assert vwap_days(store)[0]["symbols"][0]["since_open"]["complete"] == (span[0] < START)


def test_a_flag_of_a_bad_book_is_one_loss_and_lasts_until_a_clear(tmp_path):
    bad = LAST | BAD_BOOK
    records = [
        order(0, "A", 1, "B", 10, 5),
        order(1, "A", 2, "B", 10, 5, instrument=2),
        order(2, "A", 3, "B", 10, 5, flags=bad),
        order(3, "A", 4, "B", 10, 5, flags=bad, instrument=2),
        order(4, "A", 5, "B", 10, 5),
        order(5, "R", flags=SNAPSHOT | BAD_TS_RECV),
        order(6, "A", 6, "B", 10, 5, instrument=2),
    ]
    store = stored(tmp_path, write(tmp_path / "in", records, FROM_MIDNIGHT))
    assert flagged(store, "STALE") == [False, False, True, True, True, False, True]
    assert column(store, "gaps", "reason", "gap_start", "ts_event_start", "ts_event_end") == [
        ("upstream", 3, START, START + 2 * SECOND)
    ]


def test_levels_are_restated_after_doubt(tmp_path):
    top = [(10, 1, 1)]
    flags = [LAST, LAST | BAD_BOOK, LAST]
    records = [levels(at, top, flags=each) for at, each in enumerate(flags)]
    records = [levels(0, top, instrument=2), *records, levels(3, top, instrument=2), levels(4, top)]
    store = stored(tmp_path, write(tmp_path / "in", records))
    assert column(store, "book", "symbol", "action") == [
        (symbol, action) for symbol in "BAAAB" for action in ("clear", "overlay")
    ]
    assert flagged(store, "STALE")[::2] == [False, False, True, False, False]


@pytest.mark.parametrize(
    ("second", "cut", "stale_from"),
    [((5, 9), 0, None), ((3, 9), 0, None), ((6, 9), 0, 6), ((5, 9), 7, 5), ((3, 9), 7, 4)],
    ids=["next", "overlapping", "after a hole", "after a cut", "overlapping a cut"],
)
def test_a_book_carries_on_into_another_file_unless_something_may_lie_between(
    tmp_path, small_blocks, second, cut, stale_from
):
    records = [order(0, "R"), *(order(at, "A", at, "B", 10, 5) for at in range(1, 9))]
    paths = [
        write(tmp_path / str(a), records[a:b], (START + a * SECOND, START + b * SECOND))
        for a, b in (second, (0, 5))
    ]
    paths[1].write_bytes(paths[1].read_bytes()[: -cut or None])
    store = stored(tmp_path, *paths)
    ids = [each for (each,) in column(store, "book", "order_id")[1:]]
    missing = {5} if second[0] == 6 else {4} if stale_from == 5 else set()
    assert ids == sorted(set(range(1, 9)) - missing)
    assert flagged(store, "STALE")[1:] == [each >= (stale_from or 9) for each in ids]


def test_copies_count_once_and_files_of_other_symbols_are_interleaved(tmp_path, small_blocks):
    def records(instrument):
        times = range(instrument, 200, 2)
        return [order(at, "AT"[at % 5 == 0], at, "B", 10, 5, LAST, instrument) for at in times]

    paths = [write(tmp_path / str(at), records(n), FROM_MIDNIGHT) for at, n in enumerate((1, 2, 1))]
    paths.append(write(tmp_path / "levels", [levels(0, [(10, 1, 1)])], FROM_MIDNIGHT))
    report = load(paths, store=tmp_path, feed="f")
    rows = column(tmp_path, "book", "seq", "ts_event") + column(
        tmp_path, "trades", "seq", "ts_event"
    )
    assert sorted(rows) == [(at, START + at * SECOND) for at in range(1, 200)]
    assert report.duplicates == 100
    assert "only the fullest gives its books" in report.warnings[0]


def test_one_date_alone_does_not_rest_on_the_orders_of_the_date_before(tmp_path):
    records = [order(0, "R"), order(1, "A", 1, "B", 10, 5), order(36_000, "A", 2, "B", 10, 5)]
    path = write(tmp_path / "in", records, (START, START + 24 * HOUR), "GLBX.MDP3")
    assert flagged(stored(tmp_path / "both", path), "STALE") == [False] * 3
    assert flagged(stored(tmp_path, path, only_date="2026-03-03"), "STALE") == [True]


def test_orders_that_stand_for_the_top_of_the_book_replace_their_side(tmp_path):
    changes = [("B", 10, 5), ("B", 11, 6), ("A", 12, 7), ("B", 0, 0)]
    records = [order(at, "A", 0, *each, flags=TOB | LAST) for at, each in enumerate(changes, 1)]
    store = stored(tmp_path, write(tmp_path / "in", [order(0, "R"), *records]))
    bids = [[level[:2] for level in book.side("bid")] for _, book in follow(store)]
    assert bids == [[], [(10 * SECOND, 5)], [(11 * SECOND, 6)], [(11 * SECOND, 6)], []]
    assert not any(flagged(store, "STALE"))


def test_a_live_session_with_sampled_and_consolidated_quotes_and_statuses(tmp_path):
    def name(symbol):
        kind = dbn.SType.RAW_SYMBOL
        return dbn.SymbolMappingMsg(0, 7, START, kind, symbol, kind, symbol, START, START + HOUR)

    common = {
        "instrument_id": 7,
        "price": SECOND,
        "size": 2,
        "side": dbn.Side.BID,
        "ts_recv": START,
    }
    pair = dbn.ConsolidatedBidAskPair(bid_px=SECOND, bid_sz=3)
    records = [
        name("C"),
        dbn.CMBP1Msg(177, 22, ts_event=START, action=dbn.Action.TRADE, levels=pair, **common),
        name("D"),
        dbn.BBOMsg(195, 21, ts_event=dbn.UNDEF_TIMESTAMP, **common),
        dbn.StatusMsg(21, 7, START, START, dbn.StatusAction.HALT, dbn.StatusReason.LULD_PAUSE),
    ]
    store = stored(tmp_path, write(tmp_path / "in", records, dataset="OPRA.PILLAR"))
    assert column(store, "trades", "symbol", "channel") == [("C", "OPRA.PILLAR:22")]
    assert column(store, "quotes", "symbol", "channel", "ts_event", "bid_size", "ask_price") == [
        ("C", "OPRA.PILLAR:30", START, 3, None),
        ("D", "OPRA.PILLAR:21", START, None, None),
    ]
    assert column(store, "status", "event", "code", "reason") == [("trading_status", "8", "50")]


def test_definitions_fill_the_directory(tmp_path):
    fields = dbn_files.np.zeros(1, dbn_files.layout("InstrumentDefMsg"))
    values = {"length": 130, "rtype": 19, "publisher_id": 2, "instrument_id": 1, "ts_recv": START}
    values |= {"min_price_increment": 10**7, "strike_price": dbn.UNDEF_PRICE, "currency": b"USD"}
    for name, value in values.items():
        fields[name] = value
    paths = write(tmp_path / "a", [fields.tobytes()]), write(tmp_path / "b", [order(0, "R")])
    found = column(stored(tmp_path, *paths), "reference", "symbol", "tick_size", "currency")
    assert found == [("A", 10**7, "USD")]


def as_csv(path, **settings):
    with (target := path.with_suffix(".csv")).open("wb") as file:
        kinds = dbn.Encoding.CSV, dbn.Compression.NONE
        transcoder = dbn.Transcoder(file, *kinds, map_symbols=True, **settings)
        with xopen(path, "rb") as source:
            transcoder.write(source.read())
        transcoder.flush()
    return target


@pytest.mark.parametrize("is_pretty", [False, True])
@pytest.mark.parametrize("name", ["es-mbo-20240508", "es-mbp1-20240701"])
def test_databentos_own_csv_gives_the_rows_of_its_dbn(tmp_path, name, is_pretty):
    metadata, *records = decode(real(f"dbn/{name}.dbn.zst"))
    (path := tmp_path / "in").write_bytes(metadata.encode() + b"".join(map(bytes, records[-300:])))
    tables = [
        {
            b.table: b.rows.drop_columns("message_type")
            for b in read_batches(each)
            if b.table != "gaps"
        }
        for each in (path, as_csv(path, pretty_px=is_pretty, pretty_ts=is_pretty))
    ]
    assert {table: rows.to_pylist() for table, rows in tables[0].items()} == {
        table: rows.to_pylist() for table, rows in tables[1].items()
    }


def test_csv_rows_may_be_newest_first_but_not_shuffled(tmp_path):
    records = [order(0, "R"), *(order(at, "A", at, "B", at, 5) for at in range(1, 30))]
    path = as_csv(write(tmp_path / "in", records, schema=dbn.Schema.MBO))
    header, *lines = path.read_text().replace(".000000000", "").splitlines(keepends=True)
    path.write_text(header + "".join(lines))
    with pytest.raises(InputError, match="line 3: price '1' may count units or billionths"):
        stored(tmp_path, path)
    lines[-1] = lines[-1].replace(",B,29,", ",B,29.0,")
    path.write_text(header + "".join(lines[::-1]))
    prices = column(stored(tmp_path, path, price_decimals=2), "book", "price")
    assert prices == [(None,), *((100 * at,) for at in range(1, 30))]
    random.Random(1).shuffle(lines)
    path.write_text(header + "".join(lines))
    with pytest.raises(InputError, match="in no order of time"):
        stored(tmp_path, path)


def test_damage_is_refused_or_flagged(tmp_path):
    good = bytes(order(1, "A", 1, "B", 10, 5))
    for data, cause in [
        (b"\0" + good[1:], "damaged DBN: a record is shorter than its header"),
        (
            good[:8] + bytes(8) + good[16:40] + bytes(8) + good[48:],
            "record 2: neither of its times",
        ),
    ]:
        with pytest.raises(InputError, match=cause):
            stored(tmp_path, write(tmp_path / "in", [order(0, "R"), data]))
    for at, bad in enumerate([good[:38] + b"?" + good[39:], order(1, "A", 2, "B", size=5)]):
        path = write(tmp_path / "in", [order(0, "R"), bad, good])
        assert flagged(stored(tmp_path / str(at), path), "STALE") == [False, True, True]
    path = write(tmp_path / "in", [levels(0, [(dbn.UNDEF_PRICE, 5, 1)]), levels(1, [])])
    assert flagged(stored(tmp_path, path), "STALE") == [True, False]
