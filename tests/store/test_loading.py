"""A load is idempotent, and whatever befalls it leaves the old partition or the new one, whole."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import itch
from support.commands import run, tickweave
from support.needs import ROOT, need
from support.stores import contents, failures, query, run_recipes, write_capture
from tickweave import InputError, load, read_batches, read_store

DAY = itch.busy_day(4000)
TABLES = "trades", "quotes", "book", "status", "reference", "gaps"


def capture(path, messages=DAY, *, lost=(), on_b=False):
    line = itch.line(messages, random.Random(1), lost=lost)
    return write_capture(path, *([[], line] if on_b else [line]))


@pytest.fixture
def whole(tmp_path):
    return capture(tmp_path / "whole.pcap")


@pytest.fixture
def store(tmp_path):
    """It holds the first half of the day."""
    load(capture(tmp_path / "half.pcap", DAY[:2000]), store=tmp_path / "store", feed="f")
    return tmp_path / "store"


def status_of(path, store, **options):
    return load(path, store=store, feed="f", **options).partitions[0].status


def test_loading_twice_changes_nothing_and_two_stores_get_the_same_bytes(tmp_path, whole):
    def stamps():
        files = [*(tmp_path / "one").glob("feed=*/*/*"), tmp_path / "one/views.sql"]
        return [(path.stat().st_ino, path.stat().st_mtime_ns) for path in files]

    assert status_of(whole, tmp_path / "one") == "loaded"
    before = stamps()
    assert (status_of(whole, tmp_path / "one"), stamps()) == ("unchanged", before)
    assert tickweave("load", whole, "--store", tmp_path / "two", "--feed", "f")[0] == 0
    assert contents(tmp_path / "one") == contents(tmp_path / "two") != {}
    assert status_of(whole, tmp_path / "one", allow_loss=True) == "unchanged"
    assert status_of(whole, tmp_path / "one", replace=True) == "replaced"
    assert status_of(whole, tmp_path / "one", venue="XBOS") == "replaced"


@pytest.mark.parametrize("harm", [Path.unlink, lambda p: p.write_bytes(p.read_bytes()[::-1])])
def test_a_damaged_partition_is_loaded_again(store, tmp_path, harm):
    before = contents(store)
    harm(next(store.rglob("book.parquet")))
    assert (status_of(tmp_path / "half.pcap", store), contents(store)) == ("replaced", before)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"messages": DAY[:1000]}, "it has 2,000 numbers of channel .* and this load 1,000"),
        ({"lost": range(500)}, "starts earlier or ends later"),
        ({"lost": {700}}, "are gaps in this load"),
        ({"on_b": True}, "it has channel 233.252.0.1:31001, and this load has 233.252.0.2"),
    ],
)
def test_less_of_the_day_or_another_channel_must_be_asked_for(store, tmp_path, settings, cause):
    before, path = contents(store), capture(tmp_path / "other.pcap", **settings)
    with pytest.raises(InputError, match=f"{cause}.*--allow-loss"):
        status_of(path, store, replace=True)
    assert contents(store) == before
    assert (status_of(path, store, allow_loss=True), failures(store)) == ("replaced", {})


def test_one_more_line_is_the_same_channel(tmp_path):
    line = itch.line(DAY, random.Random(1))
    status_of(write_capture(tmp_path / "b.pcap", [], line), tmp_path)
    assert status_of(write_capture(tmp_path / "ab.pcap", line, line), tmp_path) == "replaced"


@pytest.mark.parametrize("allow_loss", [False, True])
def test_a_replaced_partition_keeps_the_users_files_and_permissions(store, whole, allow_loss):
    day = next(store.glob("feed=f/*"))
    (day / "mine").mkdir(0o711)
    (day / "mine/notes.txt").write_text("checked by hand")
    (day / "link").symlink_to("nowhere")
    modes = {day: 0o750, day / "trades.parquet": 0o600, store / "views.sql": 0o640}
    for path, mode in modes.items():
        path.chmod(mode)
    assert status_of(whole, store, allow_loss=allow_loss, price_decimals=6) == "replaced"
    assert (day / "mine/notes.txt").read_text() == "checked by hand"
    assert (day / "link").readlink() == Path("nowhere")
    modes[day / "mine"] = 0o711
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes


def test_edited_views_are_left_alone_by_load_and_verify(store, whole):
    edited = (store / "views.sql").read_text() + "CREATE VIEW mine AS FROM trades;\n"
    (store / "views.sql").write_text(edited)
    assert "views.new.sql" in load(whole, store=store, feed="g", price_decimals=4).warnings[-1]
    assert (failures(store), (store / "views.sql").read_text()) == ({}, edited)
    with pytest.raises(duckdb.Error, match="a scale that these views lack"):
        query(store, "SELECT sum(price) FROM trades")
    (store / "views.new.sql").replace(store / "views.sql")
    assert query(store, "SELECT count(DISTINCT feed) FROM trades WHERE price > 0") == [(2,)]


def test_all_that_a_load_reports_is_synced_after_it_has_its_name(tmp_path, whole, monkeypatch):
    """Each sync notes what its file or folder held then, which is what a power cut would leave."""
    durable, fsync = {}, os.fsync

    def state(path):
        if path.is_file():
            return path.read_bytes()
        return {each.name: each.stat().st_ino for each in path.iterdir()}

    def note(descriptor):
        fsync(descriptor)
        durable[os.fstat(descriptor).st_ino] = state(Path(f"/proc/self/fd/{descriptor}"))

    need(Path("/proc/self/fd").exists(), "this needs Linux's /proc")
    inputs = capture(tmp_path / "half.pcap", DAY[:2000]), whole
    monkeypatch.setattr(os, "fsync", note)
    store = tmp_path / "new/store"
    for path in inputs:
        status_of(path, store)
        written = [tmp_path, store.parent, store, store / "views.sql", *store.glob("feed=*/**/")]
        for each in [*written, *store.glob("feed=*/*/*")]:
            assert durable.get(each.stat().st_ino) == state(each), each


@pytest.mark.parametrize("name", ["day.pcap", "20260302.itch"])
def test_a_cut_input_leaves_a_gap_of_unknown_size(tmp_path, whole, name):
    data = whole.read_bytes() if name == "day.pcap" else itch.binary_file(DAY)
    (tmp_path / name).write_bytes(data[:50_001])
    status_of(tmp_path / name, tmp_path)
    [(last,)] = query(
        tmp_path, "SELECT max(seq) FROM (SELECT seq FROM book UNION SELECT seq FROM trades)"
    )
    assert query(tmp_path, "SELECT gap_start, gap_end, reason FROM gaps") == [
        (last + 1, None, "cut")
    ]
    assert failures(tmp_path) == {}


def test_verify_points_a_copied_store_at_itself(store, whole, tmp_path):
    before = query(store, "SELECT count(*) FROM book")
    copy = shutil.copytree(store, tmp_path / "copy")
    status_of(whole, store)
    assert (failures(copy), query(copy, "SELECT count(*) FROM book")) == ({}, before)
    assert read_store(copy, columns="symbol") == read_store(copy, columns=["date", "symbol"])


@pytest.mark.parametrize("way", ["exchange", "renames"])
@pytest.mark.slow
def test_a_kill_at_any_step(store, whole, tmp_path, way):
    status_of(whole, tmp_path / "clean")
    old, new, states = contents(store), contents(tmp_path / "clean"), []
    run(sys.executable, Path(__file__).with_name("dying_loader.py"), whole, store, way)
    for copy in tmp_path.glob("store-*"):
        states.append([old, new, {}].index(contents(copy)))
        status_of(whole, copy)
        assert contents(copy) == new
        assert not any(path.is_dir() for path in (copy / ".staging").iterdir())
    assert len(states) > 20 and {0, 1} <= set(states)
    assert states.count(2) == (way == "renames")  # between its two renames, there is none


def test_a_full_disk(tmp_path, whole):
    need(os.geteuid() == 0, "mounting a small disk needs root")
    (disk := tmp_path / "disk").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk)
    try:
        status_of(capture(tmp_path / "half.pcap", DAY[:2000]), disk)
        before, refusals = contents(disk), 0
        for free_pages in range(0, 200, 3):
            stats = os.statvfs(disk)
            (disk / "ballast").write_bytes(bytes((stats.f_bavail - free_pages) * stats.f_frsize))
            try:
                assert status_of(whole, disk) == "replaced"
                break
            except InputError as error:
                assert "No space left" in str(error) and contents(disk) == before
                refusals += 1
            finally:
                (disk / "ballast").unlink()
        assert refusals > 3 and contents(disk) != before and failures(disk) == {}
    finally:
        run("umount", "--lazy", disk)


def test_loaders_at_once(store, whole, tmp_path):
    longer = capture(tmp_path / "most.pcap", DAY[:3000])
    command = [sys.executable, "-m", "tickweave", "load", "--store", store, "--feed", "f"]
    loaders = [subprocess.Popen([*command, path]) for path in (whole, longer, whole)]
    statuses = [loader.wait(120) for loader in loaders]
    status_of(whole, tmp_path / "clean")
    assert (statuses[::2], contents(store)) == ([0, 0], contents(tmp_path / "clean"))


def test_the_documented_recipes_never_see_staging(store, whole, monkeypatch):
    status_of(whole, store / ".staging/load-dead")
    (store / ".staging/load-dead/feed=f/date=2026-03-02").rename(
        store / ".staging/load-dead/2026-03-02"
    )
    load(whole, store=store, feed="7")
    status_of(whole, store / ".staging/load-alive")
    monkeypatch.chdir(store.parent)
    assert run_recipes()[0][0] == sum(read_store(store, "net_trades")["size"].to_pylist())
    assert query(store, "SELECT DISTINCT feed FROM trades ORDER BY 1") == [("7",), ("f",)]


@pytest.mark.parametrize("row", ["1,0,new", "1,5,cancel"])
def test_the_documented_recipes_take_a_day_with_no_volume(tmp_path, monkeypatch, row):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").write_text(f"timestamp,symbol,price,size,action\n2026-03-02 14:30,A,{row}\n")
    load("in", store="store", feed="f")
    assert run_recipes() == [(0, None)] * 4


def test_batches_hold_the_rows_that_a_store_does(store, tmp_path):
    batches = list(read_batches(tmp_path / "half.pcap"))
    for table in TABLES:
        rows = [row for batch in batches if batch.table == table for row in batch.rows.to_pylist()]
        assert rows == read_store(store, table).drop_columns(["feed", "date"]).to_pylist()
    coded = [c for batch in batches for c in batch.rows.columns if pa.types.is_dictionary(c.type)]
    assert all(len(column.dictionary) == len(column.dictionary.unique()) for column in coded)
    assert {str(batch.date) for batch in batches} == {itch.DATE}


def test_every_feed_has_one_schema_with_its_scales_and_the_manual_defines_it(store, tmp_path):
    (tmp_path / "in.csv").write_text("timestamp,symbol,price,size\n2026-03-02 14:30,A,1.5,0.5\n")
    load(tmp_path / "in.csv", store=store, feed="g", size_decimals=1, price_decimals=2)
    manual = (ROOT / "docs/tables.md").read_text()
    for table in TABLES:
        one, other = (pq.read_schema(path) for path in sorted(store.glob(f"*/*/{table}.parquet")))
        assert one == other and not any(pa.types.is_dictionary(each.type) for each in one)
        assert [name for name in one.names if f"`{name}`" not in manual] == []
    assert other.metadata == {
        b"price_scale": b"100",
        b"size_scale": b"10",
        b"format_version": b"2",
        b"handler_version": b"2",
    }
    assert query(store, "SELECT price * size FROM net_trades WHERE feed = 'g'") == [(0.75,)]


def test_names_and_paths_stay_text(tmp_path, whole):
    store = tmp_path / "symbol=all/date=2020-01-01/it's [a] store; --"
    status_of(whole, store)
    with duckdb.connect() as database:
        database.execute((store / "views.sql").read_text())
        sql = "SELECT count(DISTINCT symbol), feed, date::TEXT FROM reference GROUP BY ALL"
        assert database.execute(sql).fetchall() == [(3, "f", itch.DATE)]
    with pytest.raises(InputError, match="--feed may hold"):
        load(whole, store=store, feed="../x")


def test_a_store_from_a_later_release_is_refused_by_name(store):
    path = next(store.rglob("manifest.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))
    with pytest.raises(InputError, match="upgrade tickweave"):
        read_store(store)
