"""Partitions of format 1, alone and beside new ones."""

import json
import shutil

import pytest

from support.needs import ROOT
from support.stores import query, statuses, vwap_days
from tickweave import load, read_store

SAMPLES = ROOT / "tests/released/3d904c3"


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(SAMPLES / "store", tmp_path / "store")


def test_old_gaps_have_no_venue_and_new_ones_beside_them_do(store, tmp_path):
    def venues():
        found = set(read_store(store, "gaps")["venue"].to_pylist())
        assert {venue for (venue,) in query(store, "SELECT venue FROM gaps")} == found
        return found

    assert (statuses(store)["gaps"], venues()) == ("incomplete", {None})
    (tmp_path / "in").write_text("ts_event,symbol,price,size\n2026-03-02 14:30,A,1,\n")
    load(tmp_path / "in", store=store, feed="new", venue="X")
    assert venues() == {None, "X"}
    net = read_store(store, "net_trades", columns=["size"])["size"].drop_null().to_pylist()
    assert query(store, "SELECT sum(size) FROM net_trades") == [(sum(net),)]
    assert "failed" not in statuses(store, feed="new").values()


@pytest.mark.parametrize("edit", ["", "-- mine\n"])
def test_old_views_are_replaced_unless_they_were_edited(store, edit):
    old = (store / "views.sql").read_text() + edit
    (store / "views.sql").write_text(old)
    statuses(store)
    is_kept = (store / "views.sql").read_text() == old
    assert is_kept == (store / "views.new.sql").exists() == bool(edit)


def test_messages_that_were_only_counted_as_too_short_leave_doubt(store):
    assert vwap_days(store, "--feed=vendor")[0]["complete"]
    for path in store.glob("feed=vendor/*/manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"malformed_messages": {"P": 1}}))
    assert not vwap_days(store, "--feed=vendor")[0]["complete"]
    assert statuses(store, feed="vendor")["gaps"] == "incomplete"
