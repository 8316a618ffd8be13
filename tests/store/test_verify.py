"""Each check fails on the fault that it is for, and names the rows."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import itch
from support.commands import tickweave
from support.stores import failures, write_capture
from tickweave import InputError, load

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
