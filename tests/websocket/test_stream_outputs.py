"""An arbiter's stream in the store and in the VWAP plant."""

import itertools
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support.live import eventually, free_addresses
from support.statuses import read_status
from support.venues import Venue, heartbeat, match, matches
from tickweave import Subscriber, load, read_store
from tickweave._simulation.processes import Processes

HERE = Path(__file__).parent


@pytest.fixture
def venue():
    with Venue(beat_seconds=0.2) as made:
        yield made


def source(venue, region):
    symbols = ["BTC-USD", "ETH-USD"]
    return [{"venue": "coinbase", "symbols": symbols, "regions": {region: venue.url(region)}}]


def stored(store, table, *columns):
    return [tuple(row.values()) for row in read_store(store, table).select(columns).to_pylist()]


def test_the_store_has_the_stream_and_its_gaps_across_a_restart(tmp_path, venue):
    [server], store = free_addresses(1), tmp_path / "store"
    tables = {
        "source": source(venue, "a"),
        "store": {"path": "store", "journal": "journal", "every_seconds": 0.3},
        "server": {"listen": server},
    }
    with Processes(tmp_path) as processes:
        for run, frames in enumerate([[*matches(1, 5), *matches(8, 9)], matches(13, 14)], 1):
            processes.run("arbiter", "arbiter", tables)
            venue.wait_for("a", connections=run)
            venue.send("a", frames)
            eventually(
                lambda f=frames: (s := read_status(server)) and s["stream"]["trades"] == len(f)
            )
            if run == 1:
                eventually(lambda: read_status(server)["store"]["loads"])
                venue.send("a", [match(6)])
                eventually(lambda: read_status(server)["stream"]["late"])
            processes.named["arbiter"].terminate()
            assert processes.named["arbiter"].wait() == 0 and "ERROR" not in processes.log(
                "arbiter"
            )
    ids = [*range(1, 7), 8, 9, 13, 14]
    assert sorted(stored(store, "trades", "seq", "size")) == [(n, n * 10**8) for n in ids]
    assert stored(store, "gaps", "gap_start", "gap_end") == [(7, 7), (10, 12), (15, None)]


def test_a_journal_and_an_archive_of_the_first_format_load(tmp_path):
    load(sorted(HERE.glob("journal-v1/*")), store=tmp_path, feed="journal")
    trades = stored(tmp_path, "trades", "channel", "trade_id", "price")
    assert [each[:2] for each in trades] == [
        *[("N", "1"), ("T", "x"), ("N", "4"), ("T", "y")],
        *[("N/2", "1"), ("T", "z")],
    ]
    assert {each[2] for each in trades} == {1_500_000_000}
    gaps = stored(tmp_path, "gaps", "channel", "gap_start", "gap_end")
    assert sorted(gaps, key=str) == [("N", 2, 3), ("N", 5, None), ("T", 2, None), ("T", 3, None)]
    report = load(HERE / "frames-v1.txt", store=tmp_path, feed="frames")
    assert report.partitions[0].rows["trades"] == 2


@pytest.mark.slow
def test_vwap_follows_either_of_two_arbiters_and_says_which_symbol_is_in_doubt(tmp_path, venue):
    addresses, latest = iter(free_addresses(6)), {}

    def shows(symbol, volume, stale=False):
        latest.update((each.symbol, each) for each in subscriber.poll())
        update = latest.get(f"coinbase:{symbol}")
        return update and (update.since_open.volume, update.stale) == (volume * 10**8, stale)

    with Processes(tmp_path) as processes:
        urls = []
        for region in "ab":
            partition = [
                {"name": "crypto", "lines": [next(addresses)], "retransmit": [next(addresses)]}
            ]
            urls.append(f"ws://{(server := next(addresses))}")
            processes.run(
                f"p{region}", "processor", {"partition": partition, "server": {"listen": server}}
            )
            processes.run(
                region, "arbiter", {"source": source(venue, region), "partition": partition}
            )
        venue.wait_for("a", "b")
        with Subscriber(urls, "coinbase:*") as subscriber:
            venue.send("ab", [*matches(1, 4), match(1, "ETH-USD")])
            eventually(lambda: len(subscriber.connected) == 2 and shows("BTC-USD", 10))
            assert (
                latest["coinbase:BTC-USD"].price,
                latest["coinbase:BTC-USD"].since_open.complete,
            ) == (100.25, False)
            followed = max("ab", key=lambda n: processes.named[n].pid)
            processes.kill(followed)
            other = "ab".replace(followed, "")
            venue.send(other, [match(5, at=60_000)])
            eventually(lambda: shows("BTC-USD", 15))
            venue.greetings[other] = [heartbeat(5)]
            venue.drop(other)
            eventually(
                lambda: (
                    venue.connections[other] == 2
                    and shows("BTC-USD", 15)
                    and shows("ETH-USD", 1, stale=True)
                )
            )


def test_each_kind_of_doubt_reaches_a_vwap_subscriber_and_the_store(tmp_path):
    symbols, latest = ["GOOD", "LOST", "TWO", "ZERO"], {}
    line, retransmit, server = free_addresses(3)
    partition = [{"name": "crypto", "lines": [line], "retransmit": [retransmit]}]

    def trade(number, symbol, **others):
        return match(number, symbol, time=datetime.now(UTC).isoformat(), **others)

    def figures(read):
        latest.update((each.symbol.removeprefix("coinbase:"), each) for each in subscriber.poll())
        return [read(latest[each]) for each in symbols if each in latest]

    def trade_until(is_done):
        def step():
            number = next(numbers)
            venue.send("ab", [trade(number, symbol) for symbol in symbols])
            return is_done()

        eventually(step)

    with Venue() as venue, Processes(tmp_path) as processes:
        source = {"venue": "coinbase", "symbols": symbols, "idle_seconds": 60}
        tables = {
            "source": [source | {"regions": {name: venue.url(name) for name in "ab"}}],
            "arbiter": {"silence_threshold_seconds": 1},
            "store": {"path": "store", "journal": "journal"},
        }
        vwap = {"vwap": {"window_seconds": [2]}, "server": {"listen": server}}
        processes.run("processor", "processor", {"partition": partition} | vwap)
        processes.run("arbiter", "arbiter", {"partition": partition} | tables)
        venue.wait_for("a", "b")
        numbers = itertools.count(1)
        with Subscriber([f"ws://{server}"], "*") as subscriber:
            trade_until(lambda: figures(lambda each: each.rolling[2].complete) == [True] * 4)
            number = next(numbers)
            venue.send("ab", [trade(number, "GOOD"), trade(number, "ZERO", size="0")])
            venue.send("a", [trade(number, "TWO", price="1")])
            venue.send("b", [trade(number, "TWO", price="2")])
            in_doubt = [True, False, False, False]
            trade_until(lambda: figures(lambda each: each.rolling[2].complete) == in_doubt)
            eventually(lambda: figures(lambda each: each.stale) == [True] * 4)
            trade_until(lambda: figures(lambda each: each.stale) == [False] * 4)
        processes.named["arbiter"].terminate()
        assert processes.named["arbiter"].wait() == 0
    gaps = stored(tmp_path / "store", "gaps", "channel", "reason", "gap_start", "gap_end")
    assert sorted(each[:3] for each in gaps if each[1] != "cut") == [
        ("LOST", "lost", number),
        ("TWO", "conflict", number),
        ("ZERO", "unreadable", number),
    ]
