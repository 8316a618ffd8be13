"""A golden day of every ITCH message, and lossy lines. Its rows follow the specification."""

import csv
import gzip
import random
import threading
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from support import itch
from support.stores import failures, query, write_capture
from tickweave import InputError, RowFlag, load, read_batches, read_store

RECEIVE_SIDE = ["ts_recv", "ts_proc"]


def as_text(name, value):
    if name.endswith("price") and value is not None:
        return f"{Decimal(value).scaleb(-9):.2f}"
    return " ".join(value) if isinstance(value, list) else "" if value is None else str(value)


def write_file(tmp_path, messages, name="day.itch"):
    (tmp_path / name).write_bytes(itch.binary_file(messages))
    return tmp_path / name


@pytest.mark.parametrize("form", ["file", "capture"])
def test_the_golden_day(tmp_path, form):
    assert {message[:1].decode() for message in itch.GOLDEN_DAY} == set(itch.LAYOUTS)
    path, store = tmp_path / "03022026.NASDAQ_ITCH50.gz", tmp_path / "store"
    if form == "file":
        path.write_bytes(gzip.compress(itch.binary_file([*itch.GOLDEN_DAY, b""])))
    else:
        write_capture(path, itch.line(itch.GOLDEN_DAY, random.Random(1)))
    report = load(path, store=store, feed="golden")
    assert ([str(day.date) for day in report.partitions], report.warnings) == ([itch.DATE], [])
    for file in Path(__file__).with_name("golden").glob("*.csv"):
        expected = list(csv.DictReader(file.read_text().splitlines()))
        rows = read_store(store, file.stem).to_pylist()
        assert [{n: as_text(n, row[n]) for n in expected[0]} for row in rows] == expected
        assert {row["ts_event"] - row["seq"] for row in rows} == {itch.MIDNIGHT_NS + itch.OPEN_NS}
        assert {row["ts_recv"] is None for row in rows} == {form == "file"}
    totals = query(store, "SELECT sum(size), sum(price * size) FROM net_trades")
    assert (totals, failures(store)) == ([(1195, Decimal("23783.75"))], {})


@pytest.mark.parametrize(("date", "utc_hour"), [("2026-01-05", 14), ("2026-07-06", 13)])
def test_the_open_is_half_past_nine_in_new_york(tmp_path, date, utc_hour):
    batch, *_ = read_batches(write_file(tmp_path, itch.GOLDEN_DAY), date=date)
    opened = batch.rows["ts_event"].cast(pa.timestamp("ns")).cast(pa.string())[0].as_py()
    assert opened.startswith(f"{date} {utc_hour}:30:00")


def stored(tmp_path, name, *lines):
    load(write_capture(tmp_path / f"{name}.pcap", *lines), store=tmp_path / name, feed="f")
    return {
        table: read_store(tmp_path / name, table)
        for table in ("trades", "book", "reference", "gaps")
    }


def test_two_lossy_lines_whose_union_is_whole_give_the_clean_rows(tmp_path):
    chance, day = random.Random(1), itch.busy_day(5000)
    lost = chance.sample(range(1, 5001), 800)
    clean = stored(tmp_path, "clean", itch.line(day, chance))
    lines = (
        itch.line(day, chance, lost={*lost[:400]}),
        itch.line(day, chance, lost={*lost[400:]}, delay_ns=9000),
    )
    lossy = stored(tmp_path, "lossy", *lines)
    for table in "trades", "book", "reference":
        assert lossy[table].drop_columns(RECEIVE_SIDE) == clean[table].drop_columns(RECEIVE_SIDE)
    held = [row["ts_proc"] - row["ts_recv"] for row in lossy["book"].to_pylist()]
    assert (len(lossy["gaps"]), min(held), max(held) > 0) == (0, 0, True)


def test_loss_on_both_lines_gives_exactly_those_gaps(tmp_path):
    chance, day, both = random.Random(1), itch.busy_day(3000), {*range(100, 200), 2500}
    lines = [itch.line(day, chance, lost=both | {*range(own, 2900, 7)}) for own in (10, 13)]
    tables, start_ns = stored(tmp_path, "store", *lines), itch.MIDNIGHT_NS + itch.OPEN_NS
    gaps = tables["gaps"].select(
        ["gap_start", "gap_end", "ts_event_start", "ts_event_end", "symbols"]
    )
    assert [tuple(row.values()) for row in gaps.to_pylist()] == [
        (100, 199, start_ns + 98_000, start_ns + 199_000, None),
        (2500, 2500, start_ns + 2_498_000, start_ns + 2_500_000, None),
    ]
    trades = tables["trades"].to_pylist()
    unpriced = [row["seq"] for row in trades if row["price"] is None]
    assert unpriced == [row["seq"] for row in trades if row["flags"] & RowFlag.UNKNOWN_ORDER]
    assert unpriced == [row["seq"] for row in trades if row["order_id"] + 1 in both] != []
    after = [row["seq"] for row in tables["book"].to_pylist() if row["flags"] & RowFlag.AFTER_GAP]
    assert (after, failures(tmp_path / "store")) == ([200, 2501], {})


def test_two_equal_trades_in_one_nanosecond_both_survive(tmp_path):
    twins = [itch.message("P", 1, 5, 0, "B", 100, "AAA     ", 10_000, 9)] * 2
    lines = [itch.line(twins, random.Random(seed)) for seed in (1, 2)]
    assert stored(tmp_path, "store", *lines)["trades"]["seq"].to_pylist() == [1, 2]


def test_a_capture_of_two_days_fills_both_and_forgets_the_first_days_orders(tmp_path):
    chance, tomorrow_ns = random.Random(1), itch.MIDNIGHT_NS + 86_400 * 10**9
    second = [itch.message("E", 7, 1, 11, 5, 1), itch.message("S", 0, 2, "C")]
    line = itch.line(itch.GOLDEN_DAY[:9], chance) + itch.line(
        second, chance, session=2, midnight_ns=tomorrow_ns
    )
    (trade,) = stored(tmp_path, "store", line)["trades"].to_pylist()
    assert (str(trade["date"]), trade["symbol"], trade["price"]) == ("2026-03-03", "7", None)
    listed = query(tmp_path / "store", "SELECT day(date), symbol, flags FROM reference ORDER BY 1")
    assert (listed, failures(tmp_path / "store")) == ([(2, "WEAV", 0), (3, "7", 32)], {})


def test_a_late_line_that_renames_the_channel(tmp_path):
    day, chance = itch.busy_day(400), random.Random(1)
    lines = [(t + 10**10 * (n > 60), p) for n, (t, p) in enumerate(itch.line(day, chance))]
    path = write_capture(tmp_path / "late.pcap", lines[70:], lines)
    load(path, store=tmp_path, feed="f", pairs=["233.252.0.1:31001,233.252.0.2:31002"])
    assert query(tmp_path, "SELECT DISTINCT channel FROM book") == [("233.252.0.1:31001",)]


def test_many_live_orders_over_several_batches(tmp_path):
    count, stock = 150_000, "AAA     "
    adds = [itch.message("A", 1, 0, n * 4096, "B", 9, stock, n) for n in range(1, count)]
    fills = [itch.message("E", 1, 0, n * 4096, 9, n) for n in range(1, count)]
    load(write_file(tmp_path, adds + fills), store=tmp_path, feed="f", date=itch.DATE)
    assert read_store(tmp_path)["price"].to_pylist() == [n * 10**5 for n in range(1, count)]


def test_unknown_types_are_counted_and_a_cut_end_is_a_warning(tmp_path):
    path = write_file(tmp_path, [*itch.GOLDEN_DAY[:2], b"z" * 20, *itch.GOLDEN_DAY[8:11]])
    path.write_bytes(path.read_bytes()[:-5])
    report = load(path, store=tmp_path, feed="f", date=itch.DATE)
    assert "offset 157: the file is cut short" in report.warnings[0]
    assert "not decoded: 1 of message type z" in report.warnings[1]
    assert (report.partitions[0].rows["book"], failures(tmp_path)) == (2, {})


@pytest.mark.parametrize(
    ("extra", "options", "cause"),
    [
        ([], {"date": None}, "does not say its date; give --date"),
        ([b"A" * 12], {}, r"offset \d+: message 31: a message's length"),
        ([], {"price_decimals": 1}, "message 8: .*raise --price-decimals"),
        ([], {"price_decimals": 18}, "message 6: .*lower --price-decimals"),
        ([], {"clock": "metamako"}, "--clock does not apply"),
    ],
)
def test_bad_input_names_the_cause_and_stores_nothing(tmp_path, extra, options, cause):
    path = write_file(tmp_path, itch.GOLDEN_DAY + extra)
    with pytest.raises(InputError, match=cause):
        load(path, store=tmp_path, feed="f", **{"date": itch.DATE} | options)
    assert not list(tmp_path.rglob("*.parquet"))


def test_a_reader_that_stops_early_frees_its_thread(tmp_path):
    batches = read_batches(write_file(tmp_path, itch.GOLDEN_DAY[8:9] * 900_000), date=itch.DATE)
    next(batches)
    threads = [each for each in threading.enumerate() if each.name == "tickweave-decode"]
    batches.close()
    for thread in threads:
        thread.join(60)
    assert threads and not any(thread.is_alive() for thread in threads)
