"""Crypto recordings and CSV files of trades."""

import json

import pytest

from support.stores import failures, query
from tickweave import InputError, load, read_store

START = 1_772_461_800
CONNECT = "wss://ws-feed.exchange.coinbase.com <-> "


def match(trade_id, kind="match", price="10.10"):
    time = f"2026-03-02T14:30:{trade_id:02d}.000001Z"
    fields = {"trade_id": trade_id, "sequence": trade_id * 50, "side": "sell", "time": time}
    return {"type": kind, "product_id": "A-B", "price": price, "size": "0.00000001", **fields}


def beat(last):
    return {"type": "heartbeat", "product_id": "A-B", "last_trade_id": last}


def record(path, frames, delay=".5"):
    lines, second = [f"{CONNECT}{START}"], 0
    for frame in frames:
        second = frame.get("trade_id", second + 1) if frame else second + 1
        lines.append(
            f"{START + second}{delay}: {json.dumps(frame)}"
            if frame
            else f"{CONNECT}{START + second}"
        )
    path.write_text("\n".join(lines) + "\n")
    return path


def gaps(store):
    return query(store, "SELECT gap_start, gap_end, reason, symbols[1] FROM gaps ORDER BY 1")


def test_recordings_are_arbitrated_as_regions(tmp_path):
    tokyo = record(tmp_path / "tokyo", map(match, [1, 2, 5, 6, 9]))
    ohio = record(tmp_path / "ohio", map(match, [2, 3, 5, 9]), ".25")
    report = load([tokyo, ohio], store=tmp_path, feed="f")
    rows = read_store(tmp_path).to_pylist()
    assert [(row["seq"], row["ts_recv"] % 10**9 // 10**7, row["flags"]) for row in rows] == [
        (1, 50, 0), (2, 25, 0), (3, 25, 0), (5, 25, 1), (6, 50, 0), (9, 25, 1),
    ]  # fmt: skip
    assert {(row["price"], row["size"], row["side"]) for row in rows} == {
        (10_100_000_000, 1, "buy")
    }
    assert gaps(tmp_path) == [(4, 4, "lost", "A-B"), (7, 8, "lost", "A-B")]
    assert (report.duplicates, failures(tmp_path)) == (3, {})


@pytest.mark.parametrize(
    ("frames", "kept", "lost"),
    [
        ([match(1), beat(0), beat(1)], [1], []),
        ([match(1), beat(4)], [1], [(2, 4, "lost", "A-B")]),
        (
            [match(3, "last_match"), match(6)],
            [6],
            [(4, 5, "lost", "A-B"), (None, None, "late_join", "A-B")],
        ),
        ([match(1), None, match(4, "last_match"), match(5)], [1, 4, 5], [(2, 3, "lost", "A-B")]),
        ([match(1), None], [1], [(2, None, "reconnect", "A-B")]),
    ],
)
def test_heartbeats_history_and_reconnects(tmp_path, frames, kept, lost):
    load(record(tmp_path / "in", frames), store=tmp_path, feed="f")
    assert (read_store(tmp_path)["seq"].to_pylist(), gaps(tmp_path)) == (kept, lost)
    assert failures(tmp_path) == {}


def test_binance_spot_trades_in_either_unit_of_time(tmp_path):
    trade = {"e": "trade", "s": "AB", "p": "0.1", "q": "2", "m": True}
    frames = [trade | {"t": 7, "T": START * 1000}, trade | {"t": 9, "T": START * 10**6 + 1}]
    (tmp_path / "in").write_text("".join(f"{START + 1}: {json.dumps(each)}\n" for each in frames))
    load(tmp_path / "in", store=tmp_path, feed="f")
    assert query(tmp_path, f"SELECT ts_event - {START * 10**9}, side FROM trades") == [
        (0, "sell"),
        (1000, "sell"),
    ]
    assert gaps(tmp_path) == [(8, 8, "lost", "AB"), (None, None, "late_join", "AB")]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (match(2, price="0.0000000001"), "line 3: price .*raise --price-decimals"),
        (match(2, price="NaN"), "line 3: price 'NaN' is not a number"),
        (match(2) | {"time": "noon"}, "line 3: the time 'noon'"),
        (match(2) | {"product_id": 5}, r"line 3: .*\$\.product_id"),
    ],
)
def test_a_bad_frame_names_its_line(tmp_path, frame, cause):
    with pytest.raises(InputError, match=cause):
        load(record(tmp_path / "in", [match(1), frame]), store=tmp_path, feed="f")


TARDIS = f"""exchange,symbol,timestamp,local_timestamp,id,side,price,amount
venue,A-B,{START}000001,{START}000900,x1,buy,1234.5,0.25
venue,A-B,{START}000001,{START}000900,x2,buy,1234.5,0.25
venue,A-B,{START}000001,{START}000950,x2,buy,1234.5,0.25
venue,=Zürich,{START + 40_000}000000,{START + 40_000}000900,,unknown,0.00000001,1500
"""
SAVED = {
    "windows": "\ufeff" + TARDIS.replace("\n", "\r\n"),
    "european": TARDIS.replace(",", ";").replace(".", ","),
    "titled": "Trades\n\n" + TARDIS.replace("\n", "\n,,,,,,,\n"),
    "capitals": TARDIS.replace(
        "exchange,symbol,timestamp,local_timestamp", "Exchange,SYMBOL,Timestamp,Local Timestamp"
    ).replace("buy", "BUY"),
    "thousands": TARDIS.replace("1234.5", '"1,234.50"').replace("0.00000001", "1E-08"),
}


def load_text(folder, text, **options):
    folder.mkdir(exist_ok=True)
    (folder / "in").write_text(text)
    load(folder / "in", store=folder, feed="f", **options)
    return read_store(folder)


def test_tardis_trades_are_told_apart_by_id_alone(tmp_path):
    rows = load_text(tmp_path, TARDIS).select(["trade_id", "side", "price", "size", "seq"])
    assert [tuple(row.values()) for row in rows.to_pylist()] == [
        ("x1", "buy", 1_234_500_000_000, 25_000_000, 1),
        ("x2", "buy", 1_234_500_000_000, 25_000_000, 2),
        (None, None, 10, 1500 * 10**8, 1),
    ]
    assert (len(list(tmp_path.glob("feed=f/*"))), failures(tmp_path)) == (2, {})


@pytest.mark.parametrize("form", SAVED)
def test_csv_as_people_save_it(tmp_path, form):
    assert load_text(tmp_path / "saved", SAVED[form]) == load_text(tmp_path / "clean", TARDIS)


OTHER = """Time,SIP Time,Ticker,Px,Qty,Cond
2026-03-02 09:30:00.25-05:00,2026-03-02T14:30:00.250040Z,AAA,10.01,7,@ F I
2026-03-02 09:30:00.25-05:00,,AAA,10.01,7,
"""
MAP = dict(
    zip(
        ["ts_event", "ts_consolidator", "symbol", "price", "size", "conditions"],
        OTHER.split("\n")[0].split(","),
        strict=True,
    )
)


def test_any_other_layout_by_a_column_map(tmp_path):
    one, two = load_text(tmp_path, OTHER, columns=MAP, venue="X").to_pylist()
    assert (one["ts_event"], one["ts_recv"]) == (START * 10**9 + 250_000_000, None)
    assert (one["ts_consolidator"] - one["ts_event"], two["ts_consolidator"]) == (40_000, None)
    assert (one["conditions"], two["conditions"], one["venue"]) == (["@", "F", "I"], [], "X")


def test_databento_csv_with_readable_prices_and_times(tmp_path):
    header = "ts_recv,ts_event,publisher_id,instrument_id,action,side,price,size,"
    header += "flags,ts_in_delta,sequence,symbol\n"
    row = "2026-03-02T14:30:00.000000009Z,2026-03-02T14:30:00.000000001Z,"
    row += "1,5,T,A,6000.250000000,2,130,9,77,ESH6\n"
    rows = load_text(tmp_path, header + row * 2 + row.replace(",T,", ",F,")).to_pylist()
    found = [(r["price"], r["side"], r["flags"], r["conditions"], r["source_seq"]) for r in rows]
    assert found == [(6_000_250_000_000, "sell", 4, ["databento_0x02"], 77)] * 2


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (OTHER, {}, "--column ts_event=NAME"),
        (
            OTHER.replace(",7,@", ",7.5,@"),
            {"columns": MAP},
            "line 2: size '7.5'.*raise --size-decimals",
        ),
        (OTHER.replace("10.01", "1e15"), {"columns": MAP}, "line 2: .*lower --price-decimals"),
        (OTHER.replace("2026-03-02 ", "02/03/2026 "), {"columns": MAP}, "line 2: .*year first"),
        (f"timestamp,symbol,price,size\n{START},A,1,1\n", {}, "line 2: .*--time-unit"),
        (TARDIS.replace(f"{START}000001", "1.77246E+15"), {}, "line 2: .*rounded by a spreadsheet"),
        (TARDIS.replace("unknown", "bid"), {}, "line 5: side 'bid' is not one of"),
        (TARDIS, {"date": "2020-01-01"}, "none of the events in trades is on 2020-01-01"),
        (TARDIS.split("\n")[0], {}, "there are no trades"),
    ],
    ids=range(9),
)
def test_a_doubtful_file_names_the_cause(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        load_text(tmp_path, text, **options)
