"""A load may add to a stored day or fill it in, but must be asked before it drops any of it."""

import pytest

from support import cme
from support.stores import contents, write_capture
from tickweave import InputError, arbitrate, load, read_store
from tickweave._store import holdings

START = cme.START_NS
HEADER = "ts_event,symbol,price,size,id\n"


def csv_file(path, rows, header=HEADER):
    path.write_text(header + "".join(f"{START + time},{rest}\n" for time, rest in rows))
    return path


def capture(path, messages):
    packets = [(START + n, cme.packet(n, START + n, m)) for n, m in enumerate(messages, 1)]
    return write_capture(path, packets)


def assert_refused(path, store, cause, **options):
    before = contents(store)
    with pytest.raises(InputError, match=f"{cause}.*--allow-loss"):
        load(path, store=store, feed="f", **options)
    assert contents(store) == before
    assert cause in load(path, store=store, feed="f", allow_loss=True, **options).warnings[-1]


@pytest.mark.parametrize(
    "others",
    [
        [(1, "A,5,1,7"), (1, "A,5,1,8")],
        [(1, "A,5,1,"), (1, "A,6,1,")],
        [(1, "A,5,1,"), (1, "B,5,1,")],
    ],
    ids=["ids", "price", "symbol"],
)
def test_as_many_trades_over_the_same_time_are_not_the_same_trades(tmp_path, monkeypatch, others):
    monkeypatch.setattr(holdings, "HASHES_IN_MEMORY", 7)
    ends = [(time, f"A,5,1,{time + 100}") for time in (0, *range(2, 30))]
    own = [(1, "A,5,1,")] * 2
    load(csv_file(tmp_path / "a", ends + own), store=tmp_path, feed="f")
    assert_refused(csv_file(tmp_path / "b", ends + others), tmp_path, "trades rows are not in")


def test_more_rows_more_columns_and_other_scales_lose_nothing(tmp_path):
    load(csv_file(tmp_path / "a", [(1, "A,5.5,1,1")]), store=tmp_path, feed="f")
    rows = [(0, "A,5,2,9,sell"), (1, "A,5.5,1,1,buy")]
    fuller = csv_file(tmp_path / "b", rows, HEADER.replace("\n", ",side\n"))
    report = load(fuller, store=tmp_path, feed="f", price_decimals=2, size_decimals=3)
    assert (report.partitions[0].status, read_store(tmp_path)["price"].to_pylist()) == (
        "replaced",
        [500, 550],
    )


def test_definitions_may_be_added_but_not_dropped(tmp_path):
    day = capture(tmp_path / "day", [cme.trade(1, n, trade_id=n) for n in (1, 2, 3)])
    definitions = capture(tmp_path / "definitions", [cme.future(1, b"ESH6")] * 3)
    load(day, store=tmp_path, feed="f", protocol="mdp3")
    load(day, store=tmp_path, feed="f", protocol="mdp3", definitions=definitions)
    assert read_store(tmp_path)["symbol"].to_pylist() == ["ESH6"] * 3
    assert_refused(day, tmp_path, "3 of its 3 trades rows are not in", protocol="mdp3")


def test_a_definition_that_no_trade_uses_is_not_dropped(tmp_path):
    day = capture(tmp_path / "day", [cme.trade(1, n, trade_id=n) for n in (1, 2, 3)])
    definitions = capture(tmp_path / "definitions", [cme.future(2, b"ESM6")] * 3)
    load(day, store=tmp_path, feed="f", protocol="mdp3", definitions=definitions)
    assert_refused(day, tmp_path, "reference rows are not in", protocol="mdp3")


def test_a_conflict_is_dropped_only_by_a_load_that_settles_it(tmp_path):
    def line(size, delay_ns):
        trades = [cme.trade(1, n, size=size if n == 20 else 1, trade_id=n) for n in range(1, 41)]
        packets = [cme.packet(n, START + 1000 * n, each) for n, each in enumerate(trades, 1)]
        return [(START + 1000 * n + delay_ns, each) for n, each in enumerate(packets, 1)]

    def reasons():
        return read_store(store, "gaps")["reason"].to_pylist()

    store, merged = tmp_path / "store", tmp_path / "merged.pcap"
    first = write_capture(tmp_path / "a", line(1, 10))
    both = [first, write_capture(tmp_path / "b", [], line(9, 30))]
    arbitrate(both, out=merged)
    for inputs in both, merged, both:
        load(inputs, store=store, feed="f")
        assert reasons() == ["conflict"]
    load([*both, write_capture(tmp_path / "c", line(1, 5))], store=store, feed="f")
    assert reasons() == []
    load(both, store=store, feed="f")
    assert_refused(first, store, "1 of its conflict rows are not in")


def test_a_copy_with_a_damaged_price_does_not_replace_a_good_one(tmp_path):
    good, damaged = (
        capture(tmp_path / str(price), [cme.level(1, 1), cme.level(1, 2, price), cme.level(1, 3)])
        for price in (10**9, 3 * 10**9)
    )
    load(good, store=tmp_path, feed="f", protocol="mdp3")
    assert_refused(damaged, tmp_path, "1 of its 3 book rows are not in", protocol="mdp3")
