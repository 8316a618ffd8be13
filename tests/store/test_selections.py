"""read_store's symbols, start, end and numbers."""

import datetime as dt
import random
import re
from decimal import Decimal

import pyarrow as pa
import pytest

from support import cme, itch
from support.needs import ROOT
from support.stores import query, write_capture
from tickweave import InputError, load, read_store
from tickweave._files import batches
from tickweave._tables.schemas import MESSAGE_TABLES, is_price, is_size

OPEN_NS = itch.MIDNIGHT_NS + itch.OPEN_NS
DAY_NS = 86_400 * 10**9


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A message comes every microsecond, and number 3,001 is lost."""
    folder = tmp_path_factory.mktemp("busy")
    line = itch.line(itch.busy_day(9000), random.Random(1), lost={3001})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "BATCH_ROWS", 2048)
        load(write_capture(folder / "a.pcap", line), store=folder / "store", feed="f")
    return folder / "store"


def load_cme(folder, messages, lost=()):
    times = [cme.START_NS + 1000 * at for at in range(len(messages))]
    numbered = enumerate(zip(times, messages, strict=True), 1)
    line = [(ns, cme.packet(n, ns, message)) for n, (ns, message) in numbered if n not in lost]
    load(write_capture(folder / "a.pcap", line), store=folder / "store", feed="f")
    return folder / "store"


@pytest.mark.parametrize("table", ["book", "trades", "net_trades"])
@pytest.mark.parametrize("symbols", [None, ["BBB"], ["AAA", "CCC"]])
def test_a_selection_is_that_part_of_the_whole(busy, table, symbols):
    whole, (start, end) = read_store(busy, table), (OPEN_NS + 2_500_000, OPEN_NS + 4_700_000)
    is_kept = [
        start <= row["ts_event"] < end and row["symbol"] in (symbols or [row["symbol"]])
        for row in whole.select(["ts_event", "symbol"]).to_pylist()
    ]
    part = read_store(busy, table, symbols=symbols, start=start, end=end)
    assert len(part) > 100 and part.equals(whole.filter(pa.array(is_kept)))
    some = read_store(busy, table, symbols=symbols, start=start, end=end, columns=["size"])
    assert some.equals(part.select(["size", "feed", "date"]))


def test_a_gap_is_kept_wherever_it_may_touch(busy):
    def reasons(start_us, end_us):
        times = {"start": OPEN_NS + 1000 * start_us, "end": OPEN_NS + 1000 * end_us}
        return read_store(busy, "gaps", symbols="AAA", **times)["reason"].to_pylist()

    assert reasons(0, 2999) == reasons(3002, 4000) == []
    assert reasons(3000, 3001) == reasons(0, 3000) == reasons(3001, 4000) == ["lost"]


def test_what_is_not_there_is_an_error_that_says_what_is(busy):
    with pytest.raises(InputError, match="no symbol 'aaa'; its symbols are AAA, BBB, CCC"):
        read_store(busy, symbols=["aaa"])
    for start in OPEN_NS + DAY_NS, OPEN_NS + 5001:
        with pytest.raises(InputError, match=r"events run from 2026-03-02T14:30:00\.000003Z to"):
            read_store(busy, start=start, end=start + 10)
    with pytest.raises(InputError, match="numbers"):
        read_store(busy, numbers="double")
    assert len(read_store(busy, "quotes", symbols="AAA", start=OPEN_NS, numbers="float")) == 0


def test_an_instrument_goes_by_its_symbol_or_its_id_and_any_loss_may_touch_it(tmp_path):
    trades = [cme.trade(1, 1), cme.future(1, b"ESH6"), cme.trade(1, 2, 292_675 * 10**9)]
    store = load_cme(tmp_path, [*trades, *(cme.trade(2, n) for n in (1, 2, 3))], lost={5})
    for name in "ESH6", 1:
        rows = read_store(store, symbols=[name], numbers="float")
        assert rows.select(["symbol", "price", "is_unscaled"]).to_pylist() == [
            {"symbol": "1", "price": None, "is_unscaled": True},
            {"symbol": "ESH6", "price": 2926.75, "is_unscaled": False},
        ]
        assert read_store(store, "gaps", symbols=[name])["symbols"].to_pylist() == [["2"]]


def test_net_trades_heed_amendments_after_the_range(tmp_path):
    later = {"time_ns": cme.START_NS + 10**6}
    messages = [cme.future(1, b"ESH6"), cme.trade(1, 1, trade_id=5), cme.trade(1, 2, trade_id=6)]
    messages += [cme.trade(1, 3, action=2, trade_id=5, **later)]
    messages += [cme.trade(1, 4, 200 * 10**9, action=1, trade_id=6, **later)]
    store, chosen = load_cme(tmp_path, messages), {"symbols": "ESH6", "end": later["time_ns"]}
    for numbers, price in (None, Decimal(2)), ("float", 2.0), ("fixed", 200 * 10**9):
        found = read_store(store, "net_trades", numbers=numbers, **chosen)["price"].to_pylist()
        assert found == [price] and type(found[0]) is type(price)


def test_currency_units_are_those_of_the_views(tmp_path):
    store = load_cme(tmp_path, cme.ONE_OF_EACH[:15])
    for table in MESSAGE_TABLES:
        exact, floats = (read_store(store, table, numbers=each) for each in ("decimal", "float"))
        names = [name for name in exact.column_names if is_price(name) or is_size(name)]
        rows = list(zip(*exact.select(names).to_pydict().values(), strict=True))
        assert rows == query(store, f"SELECT {', '.join(names)} FROM {table}")
        assert floats.select(names).to_pydict() == {
            name: [each and float(each) for each in exact[name].to_pylist()] for name in names
        }
        assert exact["ts_recv"].type == pa.timestamp("ns", "UTC")
    start = dt.datetime.fromtimestamp(cme.START_NS // 10**9, dt.UTC)
    assert read_store(store, numbers="float", start=start)["ts_event"][0].as_py() == start


def test_the_empty_side_of_a_real_quote_is_null(captures, tmp_path):
    load(captures / "iex/tops16-20170710.pcapng.gz", store=tmp_path, feed="f")
    stored, floats = (read_store(tmp_path, "quotes", numbers=each) for each in ("fixed", "float"))
    for name, scale in ("bid_price", 10**9), ("ask_size", 1):
        expected = [each / scale or None for each in stored[name].to_pylist()]
        assert floats[name].to_pylist() == expected and None in expected and any(expected)
        assert read_store(tmp_path, "quotes", numbers="float", columns=[name])[0] == floats[name]


def test_the_manual_s_program_reads_a_real_hour(captures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load(captures / "itch/aapl-20200130-first10k.itch50", store="store", feed="f")
    manual = (ROOT / "docs/store.md").read_text()
    exec(re.search(r'title="one_hour.py"\n(.*?)```', manual, re.DOTALL)[1], names := {})
    trades = names["trades"].to_pylist()
    assert {trade["ts_event"].hour for trade in trades} == {11}
    assert all(300 < trade["price"] < 330 for trade in trades)
