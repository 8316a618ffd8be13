"""Every count and sum that was computed without tickweave, read back with DuckDB."""

import json
from collections import Counter
from decimal import Decimal

import databento_dbn
import pytest
from xopen import xopen

from support import itch
from support.framings import MOLD
from support.needs import CAPTURES
from support.pcaps import payloads
from support.stores import failures, query
from tickweave import arbitrate, load, read_store

FOLDERS = "cme", "iex", "itch", "moldudp64", "csv", "dbn", "crypto"
EXPECTED = [
    path
    for folder in FOLDERS
    for path in sorted((CAPTURES / folder).glob("*.expected.json"))
    if not path.name.startswith(("bequant", "es-ohlcv"))  # they hold no trades
]
COUNTED = "action = 'new' AND flags & 2 = 0 AND size > 0 AND 'non_printable' NOT IN conditions"


def load_expected(path, tmp_path):
    expected = json.loads(path.read_text())
    inputs = [CAPTURES / name for name in expected.get("files", ())] or [
        path.with_name(path.name.removesuffix(".expected.json"))
    ]
    if path.name.startswith("rewrapped"):  # their numbers are all 0, so take out the messages
        messages = [body for payload in payloads(inputs[0]) for body in MOLD.unpack(payload)[1]]
        inputs = [tmp_path / "20230822.itch"]
        inputs[0].write_bytes(itch.binary_file(messages))
    load(inputs, store=tmp_path / "store", feed="f")
    return expected, tmp_path / "store"


@pytest.mark.parametrize("path", EXPECTED or [None], ids=lambda path: path and path.name[:-14])
def test_counts_and_sums(captures, tmp_path, path):
    expected, store = load_expected(path, tmp_path)
    trades, key = (
        expected["trades"],
        "instrument_id" if path.parent.name in ("cme", "dbn") else "symbol",
    )
    decimals = trades["price_decimals"]
    decimals = (decimals or [9])[0] if isinstance(decimals, list) else decimals or 9
    found = query(
        store,
        f"SELECT {key}::TEXT, count(*), sum(size), sum(price::HUGEINT * size) "
        f"FROM raw WHERE {COUNTED} GROUP BY 1",
    )
    assert {symbol: sums for symbol, *sums in found} == {
        symbol: [each["trades"], each["volume"], each["sum_price_size"] * 10 ** (9 - decimals)]
        for symbol, each in trades["per_symbol"].items()
    }
    counts = Counter()
    for manifest in map(json.loads, (each.read_text() for each in store.rglob("manifest.json"))):
        counts.update(manifest["messages"])
        counts.update(manifest["skipped_messages"])
        assert manifest["malformed_messages"] == {}
    wanted = (
        expected.get("message_counts")
        or expected.get("template_counts_after_arbitration")
        or expected.get("actions")
    )
    assert counts == (wanted or {"trade": trades["total"]["trades"]})
    if path.parent.name in ("iex", "itch", "moldudp64"):
        tables = " UNION ".join(
            f"SELECT message_type, seq FROM {t} WHERE seq NOT NULL"
            for t in ("trades", "quotes", "book", "status", "reference")
        )
        assert (
            dict(query(store, f"SELECT message_type, count(*) FROM ({tables}) GROUP BY 1"))
            == wanted
        )
    missing = [
        r for each in expected.get("destinations", {}).values() for r in each["missing_ranges"]
    ]
    if path.parent.name != "cme":
        lost = "SELECT gap_start, gap_end FROM gaps WHERE reason = 'lost' ORDER BY 1"
        assert list(map(list, query(store, lost))) == missing
    assert query(store, "SELECT * FROM gaps WHERE reason IN ('unreadable', 'conflict')") == []
    assert failures(store) == {}


def test_iex_breaks_and_sale_conditions(captures, tmp_path):
    expected, store = load_expected(
        captures / "iex/tops16-20170710.pcapng.gz.expected.json", tmp_path
    )
    trades, breaks = expected["trades"]["total"], expected["trade_breaks"]["total"]
    net = query(store, "SELECT count(*), sum(size), sum(price * size) * 10000 FROM net_trades")
    assert net == [
        tuple(trades[key] - breaks[key] for key in ("trades", "volume", "sum_price_size"))
    ]
    bits = {
        "single_price_cross": 8,
        "trade_through_exempt": 16,
        "odd_lot": 32,
        "extended_hours": 64,
        "intermarket_sweep": 128,
    }
    found = query(store, "SELECT conditions, count(*) FROM raw WHERE action = 'new' GROUP BY 1")
    assert {hex(sum(map(bits.get, names))): n for names, n in found} == expected["trades"][
        "sale_condition_flags"
    ]


def test_a_channel_has_the_name_that_arbitrate_gives_it(captures, tmp_path):
    path = captures / "cme/multichannel-20180912-AB-v9.pcap"
    load(path, store=tmp_path, feed="f")
    manifest = json.loads(next(tmp_path.rglob("manifest.json")).read_text())
    assert {each["channel"] for each in manifest["sessions"]} == {
        each.name for each in arbitrate(path).channels
    }


def test_a_real_definition_has_its_display_factor(captures, tmp_path):
    load(captures / "cme/v5-MdInstrumentDefinitionSpread.pcap", store=tmp_path, feed="f")
    definitions = query(
        tmp_path, "SELECT DISTINCT symbol[:2], display_factor, currency FROM reference"
    )
    assert definitions == [("ES", 0.01, "USD")]
    assert (Decimal("0.25"),) in query(tmp_path, "SELECT tick_size FROM reference")


@pytest.mark.parametrize("removed", [None, 0, 60, 119])
def test_dbn_trades_reconcile_with_the_bars_until_one_is_removed(captures, tmp_path, removed):
    decoder = databento_dbn.DBNDecoder()
    with xopen(captures / "dbn/es-trades-20240701.dbn.zst", "rb") as file:
        decoder.write(file.read())
    metadata, *trades = decoder.decode()
    kept = [bytes(each) for at, each in enumerate(trades) if at != removed]
    (tmp_path / "in").write_bytes(metadata.encode() + b"".join(kept))
    load(tmp_path / "in", store=tmp_path, feed="f")
    found = failures(tmp_path, official=captures / "dbn/es-ohlcv1m-20240701.dbn.zst")
    assert list(found) == ["official"] * (removed is not None)
    assert removed is None or "instrument 118 at 2024-07-0" in found["official"][0]
    assert set(read_store(tmp_path)["symbol"].to_pylist()) == {"ESU4"}


def test_two_copies_of_a_dbn_file_give_its_trades_once(captures, tmp_path):
    path = captures / "dbn/es-trades-20240701.dbn.zst"
    (tmp_path / "copy").write_bytes(path.read_bytes())
    report = load([path, tmp_path / "copy"], store=tmp_path, feed="f")
    assert (report.partitions[0].rows["trades"], report.duplicates) == (120, 120)
