"""DBN files that tickweave writes open in Databento's package, and give the same books again."""

import datetime as dt
import random
from collections import Counter

import databento_dbn as dbn
import pyarrow.compute as pc
import pytest
from xopen import xopen

from support import cme, itch
from support.dbn import ARL, BAD_BOOK, BAD_TS_RECV, LAST, SNAPSHOT, decode, real, ten_level_rows
from support.stores import write_capture
from tickweave import Handler, InputError, load, read_bars, read_books
from tickweave._books import export as exporting
from tickweave._cli import _run

ITCH = "itch/aapl-20200130-first10k.itch50"
OPEN_NS = itch.MIDNIGHT_NS + itch.OPEN_NS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def export(folder, inputs, schema, *options, status=0):
    inputs, out = inputs if isinstance(inputs, list) else [inputs], folder / f"{schema}.dbn.zst"
    words = "export", *inputs, "--schema", schema, "--out", out, *options
    assert _run(list(map(str, words))) == status
    return out


def books(inputs, depth=10, **options):
    rows = read_books(inputs, depth=depth, **options).read_all().drop_columns(["seq", "ts_recv"])
    rows = rows.set_column(1, "symbol", rows["symbol"].cast("string"))
    return rows.take(pc.sort_indices(rows["symbol"])).to_pydict()


def bars(inputs, **options):
    rows = read_bars(inputs, **options).read_all().to_pylist()
    return {(row["symbol"], row["ts_event"]): row for row in rows}


def itch_capture(folder, messages, lost=()):
    return write_capture(folder / "in.pcap", itch.line(messages, random.Random(1), lost=lost))


@pytest.mark.parametrize("schema", ["mbo", "mbp10"])
def test_a_stocks_real_orders_and_levels_give_all_its_ten_level_rows(schema):
    """The ten-level file has a row for each order, even in the middle of an event."""
    states = []
    with Handler.from_files(real(f"{ARL}-{schema}.csv.zst")) as handler:
        for record in (each for each in handler if each.table == "book"):
            book = handler.book("ARL", depth=10)
            assert not book.stale
            top = tuple([level[:3] for level in side] for side in (book.bids, book.asks))
            states.append((record.ts_event, top))
    at, wanted = 0, ten_level_rows()
    for text, _, top in wanted:
        time_ns = int(dt.datetime.fromisoformat(f"{text[:19]}Z").timestamp()) * 10**9
        time_ns += int(text[20:29])
        while at + 1 < len(states) and (states[at + 1][0] < time_ns or states[at][1] != top):
            at += 1
        assert states[at][1] == top
        assert states[at][0] <= time_ns
    assert len(wanted) == 3928


@pytest.mark.parametrize(
    ("name", "schema", "depth", "dataset", "publisher"),
    [
        (ITCH, "mbo", 10, "XNAS.ITCH", 2),
        (ITCH, "mbp-10", 10, "XNAS.ITCH", 2),
        (ITCH, "mbp-1", 1, "XNAS.ITCH", 2),
        ("iex/tops16-20170710.pcapng.gz", "mbp-1", 1, "IEXG.TOPS", 38),
        ("../captures-2/dbn/es-mbo-20240508.dbn.zst", "mbo", 10, "GLBX.MDP3", 1),
    ],
)
def test_real_books_come_back_the_same(captures, tmp_path, name, schema, depth, dataset, publisher):
    out = export(tmp_path, captures / name, schema)
    metadata, *records = decode(out)
    assert (metadata.dataset, str(metadata.schema)) == (dataset, schema)
    ids = {int(own[0]["symbol"]) for own in metadata.mappings.values()}
    assert {(r.publisher_id, r.instrument_id) for r in records} == {(publisher, n) for n in ids}
    receipts = [record.ts_recv for record in records]
    assert receipts == sorted(receipts)
    assert metadata.start <= receipts[0] <= receipts[-1] < metadata.end
    assert books(out, depth) == books(captures / name, depth)


def test_a_file_that_does_not_say_when_it_starts_keeps_its_first_bar_incomplete(tmp_path):
    with xopen(real(f"{ARL}-mbo.csv.zst")) as file:
        header, *lines = file
    (late := tmp_path / "late.csv").write_text("".join([header, *lines[3000:]]))
    own, loaded = (
        [row["complete"] for row in bars(each, interval="1h").values()]
        for each in (late, export(tmp_path, late, "trades"))
    )
    assert own[:2] == loaded[:2] == [False, True]


def test_real_price_levels_come_back_the_same_and_have_no_orders(captures, tmp_path):
    path = captures / "iex/deep10-20260713.pcap.zst"
    end = ["--end", next(iter(read_books(path, numbers="fixed")))["ts_event"][3000].as_py()]
    out = export(tmp_path, path, "mbp-10", *end)
    assert books(out) == books(path, end=end[1])
    with pytest.raises(InputError, match="mbo needs orders, and the input has only price levels"):
        export(tmp_path, path, "mbo")


def test_a_real_channel_needs_its_definitions_and_stays_stale(captures, tmp_path):
    path = captures / "cme/ch310-20190829-A.pcap.xz"
    with pytest.raises(InputError, match=r"display factor .* give --definitions"):
        export(tmp_path, path, "trades")
    packet = cme.packet(1, cme.START_NS, cme.future(10571, b"ESU9"))
    definitions = write_capture(tmp_path / "definitions", [(cme.START_NS, packet)])
    options = "--definitions", definitions, "--symbols", "ESU9"
    assert books(export(tmp_path, path, "mbp-10", *options)) == books(
        path, definitions=definitions, symbols="ESU9"
    )
    orders = export(tmp_path, path, "mbo", *options)
    assert all(r.flags & BAD_BOOK for r in decode(orders)[1:] if r.action != dbn.Action.TRADE)
    with Handler.from_files(path, definitions=definitions) as a, Handler.from_files(orders) as b:
        Counter(record.table for handler in (a, b) for record in handler)
        own, loaded = (handler.book("ESU9", orders=True) for handler in (a, b))
    assert len(own.orders) == 10
    assert loaded.stale
    assert {(o.order_id, o.price // 100, o.size) for o in own.orders} == {
        (o.order_id, o.price, o.size) for o in loaded.orders
    }


def test_a_futures_orders_keep_their_priority_and_end_with_their_event(tmp_path, monkeypatch):
    def orders(at, *entries, is_last=True):
        entries = [(id_, rank, 10**11, size, 1, act, b"0") for id_, rank, size, act in entries]
        options = {"time_ns": cme.START_NS + at, "indicator": 0x80 * is_last}
        return cme.update(47, cme.group("QQqiiBc6x", entries), **options)

    messages = [
        cme.reset(),
        cme.future(1, b"ESH6"),
        orders(1, (7, 1, 5, 0), (8, 2, 5, 0)),
        orders(2, (8, 2, 4, 1), is_last=False),
        orders(3, (7, 3, 5, 1)),
        orders(4, (8, 2, 1, 2)),
    ]
    packets = [
        (cme.START_NS + 9, cme.packet(n, cme.START_NS, m)) for n, m in enumerate(messages, 1)
    ]
    monkeypatch.setattr(exporting, "BLOCK_RECORDS", 1)
    _, *records = decode(export(tmp_path, write_capture(tmp_path / "in", packets), "mbo"))
    found = [f"{r.action}{r.order_id}x{r.size}{'.' * (r.flags == LAST)}" for r in records]
    assert " ".join(found) == "R0x0 A7x5 A8x5. M8x4. C7x5 A7x5. C8x4."
    assert {r.price for r in records[1:]} == {10**9}


def test_each_message_becomes_the_records_that_databento_would_give(tmp_path, capsys):
    messages = [each for at, each in enumerate(itch.GOLDEN_DAY) if at not in (20, 23)]
    _, *records = decode(export(tmp_path, itch_capture(tmp_path, messages), "mbo"))
    assert capsys.readouterr().out == "23 records of 1 symbol, 0 flagged F_MAYBE_BAD_BOOK\n"
    found = [f"{r.action}{r.side}{r.size}{'.' * (r.flags == LAST)}" for r in records]
    assert " ".join(found) == (
        "RN0 AB400. AA300. TA150 FB150 CB150. CB250 AB250. TA60 FB60 CB60. FB40 CB40. TN700. "
        "TB100 FA100 CA100. CA50. TN25. CA150. TA150 FB150 CB150."
    )
    assert (records[1].price, records[1].order_id, records[1].sequence) == (20 * 10**9, 11, 9)


def test_a_late_start_begins_with_a_snapshot_in_order_of_priority(tmp_path):
    path, start_ns = itch_capture(tmp_path, itch.busy_day(300)), OPEN_NS + 200_500
    out = export(tmp_path, path, "mbo", "--start", start_ns, "--symbols", "BBB")
    metadata, clear, *records = decode(out)
    snapshot = [r for r in records if r.flags & SNAPSHOT]
    assert (metadata.start, metadata.symbols, str(clear.action)) == (start_ns, ["BBB"], "R")
    assert [r.flags for r in snapshot] == [SNAPSHOT | BAD_TS_RECV] * (len(snapshot) - 1) + [168]
    assert [r.order_id for r in snapshot] == sorted(r.order_id for r in snapshot)
    for at in start_ns, start_ns + 50_000:
        assert books(out, at=at) == books(path, at=at, symbols="BBB")


@pytest.mark.parametrize("schema", ["mbo", "mbp-10"])
@pytest.mark.parametrize("from_store", [False, True])
def test_a_loss_comes_back_as_the_same_staleness(tmp_path, monkeypatch, schema, from_store):
    monkeypatch.setattr(exporting, "BLOCK_RECORDS", 7)
    path = itch_capture(tmp_path, itch.busy_day(120), lost={60})
    if from_store:
        load(path, store=(path := tmp_path / "store"), feed="f")
    out = export(tmp_path, path, schema, "--fail-on-gap", status=1)
    assert set(books(path)["stale"]) == {False, True}
    assert books(out) == books(path)


@pytest.mark.parametrize("schema", ["mbo", "trades"])
def test_a_loss_of_another_symbol_still_touches_the_bars(tmp_path, schema):
    path = itch_capture(tmp_path, itch.busy_day(300), lost={150})
    own = bars(path, interval="20us", symbols="AAA")
    loaded = bars(export(tmp_path, path, schema, "--symbols", "AAA"), interval="20us")
    complete = [key for key, row in loaded.items() if row["complete"]]
    assert 3 < len(complete) < len(loaded)
    assert [loaded[key] for key in complete] == [own[key] for key in complete]


def test_a_vendors_trades_are_written_as_they_finally_stood(tmp_path):
    rows = ["1,A,10,5,x,new", "2,A,10,6,y,new", "3,A,11,7,y,correct", "4,A,10,5,x,cancel"]
    lines = [f"{OPEN_NS // 10}{row}\n" for row in rows]
    (path := tmp_path / "in").write_text(
        "".join(["ts_event,symbol,price,size,id,action\n", *lines])
    )
    metadata, trade = decode(export(tmp_path, path, "trades", "--venue", "XYZ"))
    assert (metadata.dataset, trade.price, trade.size, trade.flags) == ("XYZ", 11 * 10**9, 7, 8)
    with pytest.raises(InputError, match="mbp-1 needs books, and the input has none"):
        export(tmp_path, path, "mbp-1")
    path.write_text(path.read_text().replace(",7,", ",0.5,"))
    with pytest.raises(InputError, match="A has a size that is no whole number"):
        export(tmp_path, path, "trades", "--size-decimals", 1)


@pytest.mark.parametrize(
    ("schema", "options", "cause"),
    [
        ("mbp-10", [], "needs more than the best bid and offer"),
        ("ohlcv", [], "--schema"),
        ("trades", ["--symbols", "NQU4"], "no symbol 'NQU4'; its symbols are ESU4"),
        ("trades", ["--start", "2030-01-01"], "the time range is empty"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_leaves_no_file(tmp_path, schema, options, cause):
    with pytest.raises(InputError, match=cause):
        export(tmp_path, real("dbn/es-mbp1-20240701.dbn.zst"), schema, *options)
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_overwritten(tmp_path):
    out = export(tmp_path, itch_capture(tmp_path, itch.busy_day(20)), "mbo")
    with pytest.raises(InputError, match="is an input"):
        export(tmp_path, out, "mbo", "--overwrite")
