"""Each check fails on the fault that it is for, and names the rows."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import itch
from support.commands import tickweave
from support.stores import failures, statuses, vwap_days, write_capture
from tickweave import InputError, load, read_store
from tickweave._cli import _run

ROW = "233.252.0.1:31001 session 1 seq"


@pytest.fixture
def store(tmp_path):
    (tmp_path / "raw").mkdir()
    line = itch.line(itch.GOLDEN_DAY, random.Random(1), lost={4, 5})
    load(write_capture(tmp_path / "raw/day.pcap", line), store=tmp_path / "store", feed="f")
    return tmp_path / "store"


def tamper(store, table, change):
    path = next(store.rglob(f"{table}.parquet"))
    rows = pq.ParquetFile(path).read()
    pq.write_table(pa.Table.from_pylist(change(rows.to_pylist()), rows.schema), path)


def second_with(**fields):
    return lambda rows: [
        rows[0],
        rows[1] | {n: f(rows[1][n]) for n, f in fields.items()},
        *rows[2:],
    ]


@pytest.mark.parametrize(
    ("table", "change", "check", "text"),
    [
        ("gaps", lambda rows: [], "gaps", "the first are 4, 5"),
        ("gaps", lambda rows: rows * 2, "gaps", "overlap"),
        (
            "gaps",
            lambda rows: [rows[0] | {"gap_end": 9}],
            "gaps",
            f"book, {ROW} 9.0: it lies in a gap",
        ),
        ("trades", lambda rows: rows[:3] + rows[4:], "gaps", "the first are 15"),
        (
            "trades",
            lambda rows: [*rows, rows[0]],
            "keys",
            f"trades, {ROW} 11.0: 2 rows have this key",
        ),
        ("trades", second_with(ts_event=lambda t: t - 10**14), "session", f"{ROW} 13.0"),
        ("book", second_with(ts_event=lambda t: t - 5), "order", f"book, {ROW} 10.0"),
        (
            "trades",
            second_with(ts_recv=lambda t: t - 10**9),
            "receipts",
            f"{ROW} 13.0: it was received 999",
        ),
        ("trades", second_with(symbol=lambda _: "{X}"), "symbols", f"{ROW} 13.0: symbol '{{X}}'"),
    ],
)
def test_a_changed_table(store, table, change, check, text):
    assert failures(store) == {}
    tamper(store, table, change)
    found = failures(store)
    assert found["manifest"] == [f"{table}.parquet does not have the hash in the manifest"]
    assert text in "\n".join(found[check])


def test_the_tolerance_is_a_setting(store):
    tamper(store, "trades", second_with(ts_recv=lambda t: t - 5_000_000))
    assert "receipts" not in failures(store) and "receipts" in failures(
        store, tolerance_seconds=0.001
    )


@pytest.mark.parametrize("name", ["manifest.json", "book.parquet"])
def test_a_damaged_file_fails_and_does_not_crash(store, name):
    next(store.rglob(name)).write_bytes(b"\xffdamage")
    assert "manifest" in failures(store)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("symbol,volume,last\nWEAV,1195,20.10\nELSE,5,1\n", []),
        (
            "Figures\nDate;Ticker;Volume;Close\n2026-03-02;WEAV;1195;20,1\n20260303;WEAV;1;\n",
            [],
        ),
        ("symbol,volume\nWEAV,1225\n", ["WEAV: the volume is 1195, and officially 1225"]),
        (
            "symbol,volume,last\nWEAV,1195,20.16\n",
            ["WEAV: the last price is 20.1, and officially 20.16"],
        ),
        ("symbol,volume\nELSE,5\n", ["the official file has nothing on this day's symbols"]),
    ],
)
def test_an_official_file(store, tmp_path, text, found):
    (tmp_path / "official.csv").write_text(text)
    assert failures(store, official=tmp_path / "official.csv").get("official", []) == found


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"symbol,volume\nWEAV,n/a\n", "line 2: volume 'n/a'"),
        (b"symbol,volume\n", "no figures"),
        (b"DBN\x02\xff\0\0\0GLBX", "cut short"),
    ],
)
def test_a_bad_official_file_is_bad_input(store, tmp_path, data, cause):
    (tmp_path / "official").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        failures(store, official=tmp_path / "official")


def test_a_reload(store, tmp_path):
    assert failures(store, reload=tmp_path / "raw") == {}
    path = next(store.rglob("manifest.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"options": {"venue": "X"}}))
    assert (
        "trades.parquet comes out with another hash"
        in failures(store, reload=tmp_path / "raw")["reload"]
    )
    assert "day.pcap is not in" in failures(store, reload=store)["reload"][0]


def test_exit_statuses(store, tmp_path):
    assert tickweave("verify", store)[0] == 0
    tamper(store, "trades", lambda rows: rows * 2)
    status, output, _ = tickweave("verify", store, "--json")
    assert (status, json.loads(output)["passed"]) == (1, False)
    assert tickweave("verify", tmp_path / "raw")[0] == 2


def test_a_symbol_in_a_note_cannot_steer_the_terminal(store, tmp_path):
    (tmp_path / "official.csv").write_text("symbol,volume\nWEAV,1\nX\x1b[2J,5\n")
    _, printed, _ = tickweave("verify", store, "--official", tmp_path / "official.csv")
    assert "not in this partition: X\\x1b[2J" in printed


def test_what_was_lost_or_not_checked_does_not_pass(store, tmp_path, capfd):
    found = statuses(store)
    assert [found[name] for name in ("manifest", "gaps", "official", "reload")] == [
        "passed",
        "incomplete",
        "not checked",
        "not checked",
    ]
    assert _run(["verify", str(store), "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["passed"] is False
    assert _run(["verify", str(store), "--fail-on-gap"]) == 1
    assert "2 numbers are missing" in capfd.readouterr().out


def test_a_symbol_that_the_official_file_lacks_is_not_checked(tmp_path):
    rows = "".join(f"2026-03-02 14:30,{symbol},1,5\n" for symbol in "AB")
    (tmp_path / "in").write_text(f"ts_event,symbol,price,size\n{rows}")
    load(tmp_path / "in", store=tmp_path, feed="f")
    for figures, status in ("A,5\n", "not checked"), ("A,5\nB,5\n", "passed"), ("A,4\n", "failed"):
        (tmp_path / "official").write_text(f"symbol,volume\n{figures}")
        assert statuses(tmp_path, official=tmp_path / "official")["official"] == status
    assert statuses(tmp_path)["symbols"] == "not checked"


@pytest.mark.parametrize("reason", ["conflict", "unreadable"])
def test_numbers_in_doubt_may_have_rows(store, reason):
    tamper(
        store,
        "gaps",
        lambda rows: [*rows, rows[0] | {"gap_start": 9, "gap_end": 13, "reason": reason}],
    )
    path = next(store.rglob("manifest.json"))
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest | {"gaps": manifest["gaps"] + 1}))
    assert statuses(store)["gaps"] == "incomplete"


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: '{"x":' + "[" * 100_000 + "]" * 100_000 + "}",
        lambda manifest: json.dumps(manifest | {"price_scale": 0}),
        lambda manifest: json.dumps(manifest | {"calendar": "mars"}),
        lambda manifest: json.dumps(manifest | {"tables": {}}),
    ],
)
def test_a_bad_manifest_fails_its_check_and_stops_no_other_feed(store, tmp_path, change):
    path = next(store.rglob("manifest.json"))
    path.write_text(change(json.loads(path.read_text())))
    load(tmp_path / "raw/day.pcap", store=store, feed="g")
    assert (list(failures(store)), failures(store, feed="g")) == (["manifest"], {})
    with pytest.raises(InputError, match=r"manifest\.json: "):
        _run(["vwap", str(store)])


def test_a_flipped_bit_in_a_table_is_never_read_as_a_value(store):
    path = next(store.rglob("trades.parquet"))
    chunk = pq.read_metadata(path).row_group(0).column(0)
    data = bytearray(path.read_bytes())
    data[chunk.data_page_offset + chunk.total_compressed_size - 3] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="checksum"):
        read_store(store, "net_trades")


def test_a_recording_is_late_unless_the_day_before_leads_into_it(tmp_path):
    def load_day(day, ids):
        at = 1_772_461_800 + day * 86_400
        frames = (
            {"e": "trade", "s": "A", "t": n, "p": "1", "q": "1", "T": at * 1000 + n, "m": True}
            for n in ids
        )
        (tmp_path / "in").write_text("".join(f"{at}.5: {json.dumps(each)}\n" for each in frames))
        load(tmp_path / "in", store=tmp_path, feed="f")
        [vwap] = vwap_days(tmp_path, "--date=2026-03-03")
        return statuses(tmp_path, date="2026-03-03")["gaps"], vwap["complete"]

    assert load_day(1, [4, 5, 6]) == ("incomplete", False)
    assert load_day(0, [1, 2, 3]) == ("passed", True)


def test_a_users_file_fails_only_if_it_is_named_like_a_table(store):
    partition = next(store.rglob("manifest.json")).parent
    (partition / "old").mkdir()
    for name in "notes.txt", "bars.parquet", "trades.csv", "old/notes.txt":
        (partition / name).write_text("mine")
    assert failures(store) == {}
    for name in "old/trades.parquet", "trades (1).parquet":
        (partition / name).write_text("mine")
    found = [text.partition(" is ")[0] for text in failures(store)["manifest"]]
    assert found == ["old/trades.parquet", "trades (1).parquet"]
