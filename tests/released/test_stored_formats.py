"""What each release stored opens whole. write_samples.py says how the samples were made."""

import http.server
import json
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

import tickweave
from released import reading
from support.live import free_addresses

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json.gz"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def samples(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "samples"))


@pytest.fixture
def expected(samples):
    return reading.load_expected(samples)


def assert_same_rows(found, expected, *, ignoring=()):
    """A later release may add columns."""
    found = json.loads(json.dumps(found, default=str))
    assert len(found) == len(expected)
    for row, old in zip(found, expected, strict=True):
        names = old.keys() - set(ignoring)
        assert {name: row[name] for name in names} == {name: old[name] for name in names}


def test_there_are_samples_of_the_first_release():
    assert "3d904c3" in [folder.name for folder in RELEASES]


def test_a_store_gives_the_same_tables(samples, expected):
    assert expected["store"]["trades"] and expected["store"]["gaps"]
    for name, rows in reading.tables(samples / "store").items():
        assert_same_rows(rows, expected["store"][name])


def test_a_store_gives_the_same_vwap_and_is_no_surer_of_it(samples, expected):
    figures = reading.vwap(samples / "store")
    assert_same_rows(figures, expected["vwap"], ignoring=["complete"])
    for figure, old in zip(figures, expected["vwap"], strict=True):
        assert old["complete"] or not figure["complete"]


def test_a_store_verifies_and_its_views_work_where_it_now_lies(samples, expected):
    reports = tickweave.verify(samples / "store")
    assert {report.status for report in reports if report.check in ("manifest", "keys")} == {
        "passed"
    }
    database = duckdb.connect()
    database.execute((samples / "store/views.sql").read_text())
    for name in ("trades", "gaps"):
        [(count,)] = database.execute(f"SELECT count(*) FROM {name}").fetchall()
        assert count == len(expected["store"][name])


@pytest.mark.parametrize(
    ("feed", "name"), [("itch", "itch.pcap"), ("cme", "cme.pcap"), ("vendor", "vendor.csv")]
)
def test_a_stored_day_can_be_loaded_again_beside_the_others(samples, expected, feed, name):
    tickweave.load([samples / name], store=samples / "store", feed=feed, replace=True)
    trades = reading.tables(samples / "store")["trades"]
    assert_same_rows(trades, expected["store"]["trades"], ignoring=["ts_proc"])


def test_a_packet_archive_replays_its_records(samples, expected):
    assert {"trades", "book", "gaps"} <= {record["table"] for record in expected["archive"]}
    found = reading.replayed(samples / "archive")
    for record in found:
        if "flags" in record:  # a later release may add flags
            record["flags"] &= ~int(tickweave.RowFlag.LAST_IN_EVENT)
    assert_same_rows(
        found, expected["archive"], ignoring=["ts_proc", "ts_event_start", "ts_event_end"]
    )


def test_a_relays_archive_replays_its_records(samples, expected):
    assert {"trades", "quotes", "reference", "gaps"} <= {row["table"] for row in expected["relay"]}
    found = reading.replayed(samples / "relay")
    assert_same_rows(found, expected["relay"], ignoring=["ts_proc"])


def test_an_instrument_cache_gives_its_definitions(samples, expected):
    assert len(expected["cache"]) == 3
    found = reading.cached_instruments(samples / "instruments.cache", *free_addresses(1))
    assert_same_rows(found, expected["cache"])


@pytest.mark.parametrize("name", ["frames", "journal"])
def test_frame_archives_and_journals_load_their_trades_and_gaps(samples, expected, name):
    found = reading.loaded(samples / name, samples / "loaded")
    assert len(expected[name]["trades"]) == 5
    assert_same_rows(found["trades"], expected[name]["trades"])
    lost = [
        [gap for gap in each["gaps"] if gap["reason"] == "lost"] for each in (found, expected[name])
    ]
    assert lost[1]
    assert_same_rows(*lost)


@contextmanager
def released_peer(samples):
    """Answer as the released processor did when its snapshot was taken."""

    class Peer(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name = "processor.json" if self.path == "/status" else "processor.snapshot"
            body = (samples / name).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Peer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_processor_starts_from_the_snapshot_of_a_released_peer(samples, expected):
    line, port = (address.rpartition(":")[2] for address in free_addresses(2))
    with released_peer(samples) as url:
        settings = samples / "processor.toml"
        settings.write_text(
            reading.processor_settings(line, port) + f'[processor]\npeer = "{url}"\n'
        )
        with subprocess.Popen([sys.executable, "-m", "tickweave", "run", settings]) as processor:
            try:
                found = reading.published(port)
            finally:
                processor.terminate()
    assert all(figure["volume"] for figure in expected["snapshot"])
    assert_same_rows(found, expected["snapshot"])
