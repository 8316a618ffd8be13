"""CSV files whose meaning could be mistaken."""

from decimal import Decimal

import pytest

from support.stores import failures, query
from tickweave import InputError, load, read_store

HEADER = "ts_event,symbol,price,size,id,action\n"
DATABENTO = "ts_recv,ts_event,publisher_id,instrument_id,price,size,ts_in_delta,sequence\n"
SUNDAY = "2026-03-01T23:30:00Z"


def at(second):
    return f"2026-03-02 14:00:{second:02d}"


def load_rows(folder, rows, header=HEADER, **options):
    (folder / "in.csv").write_text(header + "".join(f"{row}\n" for row in rows))
    return " ".join(load([folder / "in.csv"] * 2, store=folder, feed="f", **options).warnings)


@pytest.mark.parametrize(
    ("rows", "standing", "warning"),
    [
        ([(0, "10,5,1,new"), (1, "10,5,1,cancel"), (2, "11,6,1,new")], [(11, 6)], ""),
        ([(0, "10,5,1,new"), (0, "11,5,1,correct"), (0, "12,5,1,correct")], [(12, 5)], ""),
        ([(0, "10,5,1,new"), (1, "9,4,1,correct"), (2, "11,6,1,new")], [(9, 4), (11, 6)], ""),
        ([(0, "10,5,,new"), (1, "10,5,,cancel")], [(10, 5)], "net_trades cannot apply: 1"),
        ([(0, "10,5,0,new"), (0, "10,5,0,new")], [(10, 5)] * 2, ""),
        ([(0, "10,5,1,new"), (0, "11,6,1,new")], [(10, 5), (11, 6)], ""),
        ([(0, "10,5,1,new"), (0, "10,5,1,new")], [(10, 5)], "line 3: rows that repeat"),
        ([(0, "10,5,7.0,new"), (1, "10,5,7,cancel"), (2, "11,6,8,new")], [(11, 6)], ""),
        ([(0, "10,5,0.0,new"), (0, "10,5,0.0,new")], [(10, 5)] * 2, ""),
        ([(0, ",5,1,new")], [(None, 5)], "no price or no size"),
    ],
)
def test_which_trades_stand(tmp_path, rows, standing, warning):
    warnings = load_rows(tmp_path, [f"{at(second)},A,{rest}" for second, rest in rows])
    assert query(tmp_path, "SELECT price, size FROM net_trades ORDER BY seq") == standing
    assert warning in warnings and bool(warning) == bool(warnings)
    (tmp_path / "official").write_text(f"symbol,volume\nA,{sum(size for _, size in standing)}\n")
    assert failures(tmp_path, official=tmp_path / "official") == {}


def test_another_symbol_does_not_replace_the_first(tmp_path):
    load_rows(tmp_path, [f"{at(1)},A,1,1,1,new"])
    with pytest.raises(InputError, match="1 of its 1 trades rows are not in this load"):
        load_rows(tmp_path, [f"{at(second)},B,1,1,{second},new" for second in (0, 2)])


@pytest.mark.parametrize("prices", [("5528.75", "5529"), ("5528750000000", "5529000000000")])
def test_databento_has_one_unit_a_file_and_its_venues_calendar(tmp_path, prices):
    load_rows(tmp_path, [f"{SUNDAY},{SUNDAY},1,5,{price},1,0,7" for price in prices], DATABENTO)
    assert query(tmp_path, "SELECT price, venue, channel, day(date) FROM trades") == [
        (Decimal(price), "GLBX", "GLBX.MDP3:1", 2) for price in ("5528.75", "5529")
    ]


def test_a_publisher_that_was_saved_as_a_float_is_still_known(tmp_path):
    load_rows(tmp_path, [f"{SUNDAY},{SUNDAY},1.0,5.0,5528.75,1.0,0,7.0"], DATABENTO)
    found = query(tmp_path, "SELECT venue, channel, day(date) FROM trades")
    assert found == [("GLBX", "GLBX.MDP3:1", 2)]


@pytest.mark.parametrize(
    ("header", "row", "options", "cause"),
    [
        (DATABENTO, f"{SUNDAY},{SUNDAY},1,5,5529,1,0,7", {}, "units or billionths"),
        ("ts_event;symbol;price;size\n", f"{at(0)};A;1.234,50;1.000", {}, "thousands separator"),
        ("ts_event|symbol|price|size\n", f"{at(0)}|A|234,5|1.000", {}, "thousands separator"),
        (HEADER, f'{at(0)},A,1,"1,205",1,new', {}, "thousands separator"),
        (HEADER, f"{at(0)},A,1 205.5,1,1,new", {}, "thousands separator"),
        (HEADER, f"{at(0)},A,1,1,1,new", {"calendar": "us-equities"}, "give --time-zone"),
        (HEADER, "2026-11-01 01:30,A,1,1,1,new", {"time_zone": "US/Eastern"}, "clocks change"),
    ],
)
def test_what_could_mean_two_things_is_refused(tmp_path, header, row, options, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        load_rows(tmp_path, [row], header, **options)


def test_local_times_lists_and_unread_columns(tmp_path):
    header = "timestamp,symbol,price,qty,amount,conditions\n"
    rows = [f'{at(0)},A,10,2,20,"[12, 37]"', f"{at(1)}-05:00,A,10,2,20,[]"]
    assert "not stored: amount" in load_rows(tmp_path, rows, header, time_zone="America/New_York")
    found = [
        (r["ts_event"] // 10**9 % 86_400, r["size"], r["conditions"])
        for r in read_store(tmp_path).to_pylist()
    ]
    assert found == [(19 * 3600, 2, ["12", "37"]), (19 * 3600 + 1, 2, [])]
