"""Recorded WebSocket feeds, fed as their own text fields."""

import json
from collections import Counter
from decimal import Decimal

import pytest

from tickweave import Arbiter


def frames(path):
    for line in path.read_text().splitlines():
        seconds, _, frame = line.partition(": ")
        if seconds[:1].isdigit():
            yield int(Decimal(seconds) * 10**9), json.loads(frame, parse_int=str, parse_float=str)


def expected(captures, name):
    return json.loads((captures / "crypto" / f"{name}.expected.json").read_text())


def through_two_regions(arbiter, ticks):
    emitted = Counter()
    for region, lag_ns, (time_ns, tick) in ((r, d, t) for t in ticks for r, d in enumerate((0, 9))):
        verdict = arbiter.ingest(str(region), receipt_ns=time_ns + lag_ns, **tick)
        assert verdict.outcome == region
        emitted[tick["stream"]] += not verdict.is_duplicate
    health = arbiter.get_health(0)
    assert (health.gaps, health.out_of_order, health.retracted_jumps) == (0, 0, 0)
    return emitted


def test_coinbase_matches_and_tickers(captures):
    name, keys = "coinbase-exchange-20210417.txt", {"match": "trade_id", "ticker": "sequence"}
    ticks = [
        (
            time_ns,
            {
                "stream": frame["type"],
                "symbol": frame["product_id"],
                "sequence_id": frame[keys[frame["type"]]],
                "price": frame["price"],
                "volume": frame.get("size", frame.get("last_size")),
            },
        )
        for time_ns, frame in frames(captures / "crypto" / name)
        if frame["type"] in keys
    ]
    emitted = through_two_regions(Arbiter(non_consecutive_streams=["ticker"], monitor=False), ticks)
    assert emitted == {kind: expected(captures, name)["message_counts"][kind] for kind in keys}


def test_binance_depth_updates_and_trades(captures):
    name = "binance-futures-20210722.txt"
    keys = {
        "depthUpdate": {"stream": "e", "symbol": "s", "sequence_id": "u", "previous_id": "pu"},
        "aggTrade": {"stream": "e", "symbol": "s", "sequence_id": "a", "price": "p", "volume": "q"},
    }
    ticks = [
        (time_ns, {argument: data[key] for argument, key in keys[data["e"]].items()})
        for time_ns, frame in frames(captures / "crypto" / name)
        if (data := frame["data"])["e"] in keys
    ]
    emitted = through_two_regions(Arbiter(monitor=False), ticks)
    assert emitted == {kind: expected(captures, name)["message_counts"][kind] for kind in keys}


def test_bequant_on_four_connections(captures):
    wanted = expected(captures, "bequant-20210703-4way")
    copies = sorted(
        (time_ns, region, frame["params"]["symbol"], frame["params"]["sequence"])
        for region in wanted["connections"]
        for time_ns, frame in frames(captures / "crypto" / f"bequant-20210703-{region}.txt")
        if frame.get("method") == "updateOrderbook"
    )
    arbiter, leads = Arbiter(monitor=False), {}
    for time_ns, region, *key in copies:
        verdict = arbiter.ingest(region, *key, receipt_ns=time_ns)
        if verdict.is_duplicate:
            leads.setdefault(tuple(key), verdict.latency_delta_ns)
    health, arbitration = arbiter.get_health(now_ns=copies[-1][0]), wanted["arbitration"]
    for name, region in health.regions.items():
        assert region.status == "ACTIVE"
        assert region.first_arrivals == arbitration["wins"].get(name, 0)
        assert region.messages == wanted["connections"][name]["message_counts"]["updateOrderbook"]
    assert sum(region.messages for region in health.regions.values()) == arbitration["copies"]
    assert (len(leads), health.gaps) == (arbitration["copies_per_key"]["4"], 0)
    mean = sum(leads.values()) / len(leads)
    assert mean == pytest.approx(arbitration["lead_over_second_mean_ns"], abs=0.01)
