"""Every output of a store agrees on whether a day is in doubt."""

import json
import random

import pyarrow.parquet as pq
import pytest

from support import itch
from support.stores import query, write_capture
from tickweave import read_batches, read_store
from tickweave._cli import _run
from tickweave._files import spool

NOON, DAY = 1_772_452_800, 86_400  # on Monday 2026-03-02


def record(folder, day, ids):
    frame = {"e": "trade", "s": "O'K", "p": "1", "q": "2", "m": True}
    times = {number: NOON + day * DAY + number for number in ids}
    lines = [f"{at}: {json.dumps(frame | {'t': n, 'T': at * 1000})}\n" for n, at in times.items()]
    (path := folder / f"{day}.txt").write_text("".join(lines))
    return path


def agreed_gaps(store, path):
    """Load the file, and return the store's gap rows once every reader agrees with them."""
    status = _run(["load", str(path), f"--store={store}", "--feed=f", "--fail-on-gap"])
    table = read_store(store, "gaps")
    rows = table.to_pylist()
    in_view = query(store, f"SELECT {', '.join(table.column_names)} FROM gaps")
    assert sorted(in_view, key=str) == sorted((tuple(row.values()) for row in rows), key=str)
    yielded = [b for b in read_batches(path) if b.table == "gaps"]
    own = [row for batch in yielded for row in batch.rows.to_pylist()]
    files = {store / f"feed=f/date={batch.date}/gaps.parquet" for batch in yielded}
    stored = [row for file in files for row in pq.ParquetFile(file).read().to_pylist()]
    assert sorted(own, key=str) == sorted(stored, key=str)
    if len(list(store.glob("feed=f/date=*"))) == 1:
        in_store = table.drop_columns(["feed", "date"]).to_pylist()
        assert sorted(own, key=str) == sorted(in_store, key=str)
    for date in (each.name[5:] for each in store.glob("feed=f/date=*")):
        is_in_doubt = any(str(row["date"]) == date for row in rows)
        for command in "verify", "vwap":
            assert _run([command, str(store), "--date", date, "--fail-on-gap"]) == is_in_doubt
    return status, rows


def test_a_recording_that_begins_late_has_a_row_until_the_day_before_is_loaded(tmp_path):
    status, [row] = agreed_gaps(tmp_path, record(tmp_path, 1, [3, 4]))
    assert (status, row["reason"], row["symbols"]) == (1, "late_join", ["O'K"])
    assert (row["ts_event_start"], row["ts_event_end"]) == (None, (NOON + DAY + 3) * 10**9 - 1)
    assert agreed_gaps(tmp_path, record(tmp_path, 0, [1, 2])) == (0, [])
    assert agreed_gaps(tmp_path, tmp_path / "1.txt") == (0, [])


def test_a_captures_own_row_is_not_repeated_and_goes_when_the_day_before_is_loaded(tmp_path):
    line = itch.line(itch.busy_day(300), random.Random(1))
    later = write_capture(tmp_path / "later", line[len(line) // 2 :])
    _, rows = agreed_gaps(tmp_path, later)
    assert [(row["reason"], row["gap_start"]) for row in rows] == [("late_join", 1), ("cut", 301)]
    earlier = [(time_ns - DAY * 10**9, packet) for time_ns, packet in line[: len(line) // 2]]
    _, rows = agreed_gaps(tmp_path, write_capture(tmp_path / "earlier", earlier))
    assert [(row["date"].day, row["reason"]) for row in rows] == [(2, "cut")]


@pytest.mark.parametrize("kept", [1, 2])
@pytest.mark.parametrize("bytes_in_memory", [0, 10**7])
def test_a_cancel_of_an_unknown_id_is_in_doubt_everywhere(
    tmp_path, capsys, monkeypatch, kept, bytes_in_memory
):
    monkeypatch.setattr(spool, "MOST_BYTES_IN_MEMORY", bytes_in_memory)
    rows = [
        f"2026-03-03 14:30:0{n},A,1,5,{n},{a}" for n, a in enumerate(["new", "new", "cancel"], 1)
    ]
    (tmp_path / "in").write_text("\n".join(["timestamp,symbol,price,size,id,action", *rows, ""]))
    status, [row] = agreed_gaps(tmp_path, tmp_path / "in")
    assert (status, row["reason"], row["symbols"]) == (1, "conflict", ["A"])
    _run(["vwap", str(tmp_path), f"--kept-trades={kept}"])
    assert ("--kept-trades" in capsys.readouterr().err) == (kept == 1)


@pytest.mark.parametrize(
    "name",
    [
        "crypto/coinbase-exchange-20210417.txt",
        "crypto/binance-futures-20210722.txt",
        "dbn/es-trades-20240701.dbn.zst",
    ],
)
def test_real_recordings_that_begin_late(captures, tmp_path, name):
    status, rows = agreed_gaps(tmp_path, captures / name)
    assert (status, {row["reason"] for row in rows}) == (1, {"late_join"})
    if name.startswith("crypto"):
        symbols = set(read_store(tmp_path)["symbol"].to_pylist())
        assert {symbol for row in rows for symbol in row["symbols"]} == symbols
