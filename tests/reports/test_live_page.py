"""The live page in a browser: on a real plant, and on a server whose status a test writes."""

import asyncio
import json
import re
import threading
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from aiohttp import web

from support.live import eventually
from support.pictures import HOSTILE
from support.publishing import Market
from tickweave._reports.live import PAGE_PATHS, page_routes
from tickweave._simulation.plant import Plant
from tickweave._simulation.staged_exchange import StagedExchange

fetch = build_opener(ProxyHandler({})).open


@pytest.fixture
def serve():
    """Serves the page, a status and a market from another thread, and returns the page's URL."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def wait(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result(10)

    def start(read_status, symbols=(), market=None, **table):
        async def status(_):
            return web.json_response(read_status())

        routes = [web.get("/status", status), *page_routes()]
        market = market or Market(*symbols)
        publisher = wait(market.publisher(routes, PAGE_PATHS, **table).__aenter__())
        stack.callback(lambda: wait(publisher.__aexit__()))
        wait(asyncio.sleep(0.05))
        return f"http://{publisher.address}/"

    try:
        with ExitStack() as stack:
            yield start
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def connection(frames, connected=True):
    counts = {"frames": frames, "trades": frames, "unreadable": 0, "reconnects": 2}
    return {"connected": connected, **counts, "last_frame_ns": None}


def region(messages, wins, lag_ns=None, status="ACTIVE"):
    lag = lag_ns and dict.fromkeys(("mean", "p50", "p90", "p99", "p999", "max"), lag_ns)
    return {
        "status": status,
        "sources": ["coinbase"] if status == "ACTIVE" else [],
        "messages": messages,
        "first_arrivals": wins,
        "replayed": 0,
        "inverted_arrivals": 0,
        "seconds_since_last_message": 12.0,
        "lag_ns": lag and {"count": messages - wins, **lag},
        "clock_domain": "ptp-east",
        "clock_accuracy_ns": 50_000,
    }


def troubled_arbiter(step):
    gap = {"source": "coinbase", "symbol": HOSTILE, "reason": "reconnect", "ts_recv": 10**18}
    quiet = ("open_gaps", "held", "late", "too_old", "capacity_evictions", "callback_failures")
    return {
        "role": "arbiter",
        "stamped_on": "nodes",
        "regions": {
            "virginia": region(1000 * step, 700 * step, 20_000),
            "ohio": region(900 * step, 300 * step, 2_000_000),
            "tokyo": region(1000 * step, 0, 80_000_000),
            HOSTILE: region(5, 0, status="SILENT"),
        },
        "connections": {"coinbase/virginia": connection(1000 * step)},
        "stream": {"trades": 1000 * step, "gaps": 1, "missing": 0, "saturated": False}
        | dict.fromkeys(quiet, 0),
        "recent_gaps": [gap | {"first": None, "last": None}],
        "unarchived": 0,
        "store": None,
    }


@pytest.fixture(scope="module", autouse=True)
def short_seconds(browser):
    source = "const wait = setTimeout; window.setTimeout = (call) => wait(call, 100);"
    browser.call("Page.enable")
    browser.call("Page.addScriptToEvaluateOnNewDocument", source=source)


def test_it_says_which_region_is_silent_late_or_losing_data(browser, serve):
    steps = iter(range(1, 10**6))
    url = serve(lambda: troubled_arbiter(next(steps)))
    browser.visit(url)
    browser.wait_to_show("#summary", "Region ohio is losing data.")
    summary = browser.text("#summary")
    assert summary.startswith(f"Region {HOSTILE} is silent. It was last heard 12 s ago.")
    assert "Region tokyo is late, by about 80 ms." in summary
    assert "virginia" not in summary
    assert browser.text(".verdict") == "virginia is the fastest region, by about 2 ms."
    assert (
        "2 ms behind, when not first 99th percentile 2 ms clock ptp-east, stated accuracy ±50 µs"
        in (browser.text(".line.c1"))
    )
    assert "the lag is within it" in browser.text(".line.c0")
    assert f"{HOSTILE} unknown reconnect" in browser.text("table")
    assert (browser.count("img, body script"), browser.errors) == (0, [])
    assert [each for each in browser.requests if not each.startswith((url, "data:"))] == []
    assert browser.fits_a_phone()


def show_regions(browser, serve, regions_at, **changes):
    """Return once the page has seen enough to call a region lossy."""
    steps = []

    def status():
        steps.append(step := len(steps) + 1)
        return troubled_arbiter(step) | {"regions": regions_at(step)} | changes

    browser.visit(serve(status))
    eventually(lambda: len(steps) > 5)


def test_a_replayed_copy_is_not_missed(browser, serve):
    def regions_at(step):
        return {
            "virginia": region(1000 * step, 500 * step, 20_000),
            "ohio": region(900 * step, 500 * step, 20_000) | {"replayed": 100 * step},
        }

    gap = {"source": "coinbase", "symbol": "X", "reason": "lost", "first": 1, "last": 1}
    show_regions(browser, serve, regions_at, recent_gaps=[gap | {"ts_recv": 10**18}])
    assert re.search(r"^ohio coinbase Live .* no miss seen \d+00 replayed", browser.text(".c1"))
    assert browser.text(".verdict") == "No region is clearly faster."
    assert "lost data, most recently at 01:46:40 UTC." in browser.text("#summary")


def test_a_region_with_only_some_sources_is_not_losing_data(browser, serve):
    def regions_at(step):
        both = {"sources": ["coinbase", "binance"]}
        return {
            "virginia": region(1000 * step, 950 * step, 2_000_000) | both,
            "ohio": region(100 * step, 50 * step, 2_000_000),
        }

    show_regions(browser, serve, regions_at)
    summary = browser.text("#summary")
    assert summary.startswith("All is well now.")
    assert "Region ohio carries only some sources. It is not connected to binance." in summary
    assert "Partial first for 50% of its own" in browser.text(".c1")
    assert browser.count(".verdict") == 0


def test_it_names_lines_by_address_and_says_when_data_was_lost(browser, serve):
    def line(wins):
        lead = {"count": wins, "mean": 40_000, "p50": 40_000, "p99": 90_000}
        return {"status": "ACTIVE", "received": 1000, "wins": wins, "missed": 0, "lead_ns": lead}

    feed = {"phase": "REALTIME", "delivered": 1000, "gaps": 1, "missing": 3, "retransmitted": 0}
    feed |= {"lines": [line(100), line(900)], "socket_drops": [0, 0]}
    channel = {"feed": feed, "trades": 0, "addresses": ["127.0.0.1:1", "127.0.0.1:2"]}
    browser.visit(serve(lambda: {"role": "loader", "channels": {"itch": channel}}))
    browser.wait_to_show("#summary", "Channel itch lost data before this page began to watch.")
    assert browser.text(".verdict") == "127.0.0.1:2 is the faster line, by about 40 µs."
    feed["gaps"], channel["addresses"] = 2, ["127.0.0.1:1"] * 2
    browser.wait_to_show("#summary .bad", "Channel itch lost data, most recently at")
    browser.wait_to_show(".key", "127.0.0.1:1 #1 127.0.0.1:1 #2")


def test_it_asks_for_the_token_and_follows_a_connection(browser, serve):
    connections = {"coinbase": connection(10)}
    status = {"role": "ingest", "region": "tokyo", "connections": connections, "unarchived": 0}
    url = serve(lambda: status | {"relay": {"messages": 10, "arbiters": 2}}, token="open-sesame")
    with fetch(url) as reply:
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    with pytest.raises(HTTPError, match="401"):
        fetch(url + "values")
    browser.visit(url)
    for prompt, token in ("needs its token", "wrong"), ("was refused", "open-sesame"):
        browser.wait_to_show("#summary", prompt)
        assert browser.text("#cards") == ""
        browser.type("#token", token)
        browser.evaluate("document.querySelector('button').click()")
    browser.wait_to_show("#summary", "All is well now.")
    connections["coinbase"] = connection(10, connected=False)
    browser.wait_to_show("#summary", "Connection coinbase is down.")
    assert [each for each in browser.requests if "sesame" in each] == browser.errors == []


def test_values_are_bounded_filtered_and_text(browser, serve):
    symbols = [*(f"XES{number}" for number in range(5000)), "ES", HOSTILE]
    publishing = {"changes": 0, "symbols": len(symbols), "read_failures": 0}
    url = serve(lambda: {"role": "processor", "publishing": publishing}, symbols)
    with fetch(url + "values?symbol=es") as reply:
        answer = json.load(reply)
    assert (answer["symbols"], answer["more"], len(answer["values"])) == (5002, True, 50)
    assert answer["values"][0]["symbol"] == "ES"
    browser.visit(url)
    browser.wait_to_show("#values-note", "50 of 5,002 symbols")
    browser.type("#filter", "<IMG")
    browser.wait_to_show("#values", f"{HOSTILE} 2,926.3300 2,926.3300 1")
    assert (browser.count("#values tr"), browser.count("img"), browser.errors) == (2, 0, [])
    assert browser.fits_a_phone()


def test_a_symbol_that_lacks_its_display_factor_shows_no_price(browser, serve):
    market, publishing = Market(), {"changes": 0, "symbols": 1, "read_failures": 0}
    market.set("42", 7, display_factor=None, unscaled=True)
    browser.visit(serve(lambda: {"role": "processor", "publishing": publishing}, market=market))
    browser.wait_to_show("#values", "unscaled - - 7")
    assert "292" not in browser.text("#values")


def test_a_real_plant_until_its_processor_dies(browser, tmp_path):
    exchange = StagedExchange("nasdaq", "moldudp64", 30_000, 1000)
    with Plant(tmp_path, [exchange], loss=0.0, seed=1) as plant:
        plant.tables["primary"]["server"]["token"] = "open-sesame"
        plant.bring_up("loader", "primary")
        plant.open_exchanges(loss=0.1)
        browser.visit(f"http://{plant.servers['loader']}/")
        line = exchange.addresses[1]
        browser.wait_to_show("#summary", f"Line {line} of channel nasdaq is losing data.")
        assert browser.errors == []
        browser.visit(f"http://{plant.servers['primary']}/")
        browser.wait_to_show("#summary", "needs its token")
        browser.type("#token", "open-sesame")
        browser.evaluate("document.querySelector('button').click()")
        browser.wait_to_show("#values", "NASDAQ:SIM1")
        browser.wait_to_show("#summary", "There is no standby.")
        browser.wait_to_show("#cards", "Partition nasdaq realtime")
        plant.kill("primary")
        browser.wait_to_show("#summary", "The process cannot be reached.")
        assert (browser.count("#figures.outdated"), browser.errors) == (1, [])
