"""An ingest node and an arbiter, as real processes behind a venue on loopback."""

import asyncio
import json
import re
import signal
from datetime import UTC, datetime
from functools import cache

from aiohttp import web

from support import venues
from support.live import eventually, free_addresses
from support.scraping import get, scrape
from tickweave._monitor.catalog import CATALOG
from tickweave._net.config import ServerConfig
from tickweave._net.server import Server
from tickweave._simulation.processes import Processes

SOURCE = {"venue": "coinbase", "symbols": ["BTC-USD"]}


@cache  # each region gets the same frame
def match(trade_id):
    trade = {"type": "match", "trade_id": trade_id, "product_id": "BTC-USD", "side": "buy"}
    return json.dumps(trade | {"price": "1", "size": "1", "time": datetime.now(UTC).isoformat()})


def while_a_venue_plays(address, work):
    """It sends a heartbeat at once, and its trades when `work` calls the function it is given."""

    async def serve():
        is_open, loop = asyncio.Event(), asyncio.get_running_loop()

        async def play(request):
            websocket = web.WebSocketResponse()
            await websocket.prepare(request)
            await websocket.send_json({"type": "heartbeat", "product_id": "BTC-USD"})
            await is_open.wait()
            for trade_id in 1, 2, 5:
                await websocket.send_str(match(trade_id))
            async for _ in websocket:
                pass
            return websocket

        async with Server(ServerConfig(listen=address), [web.get("/", play)]):
            return await asyncio.to_thread(work, lambda: loop.call_soon_threadsafe(is_open.set))

    return asyncio.run(serve())


def test_they_become_ready_export_every_metric_and_stop_cleanly(tmp_path):
    venue, node, arbiter = free_addresses(3)
    clock = {"clock_domain": "ptp", "clock_accuracy_seconds": 0.001}
    node_tables = {
        "ingest": {"region": "far"} | clock,
        "source": [SOURCE | {"url": f"ws://{venue}/"}],
        "server": {"listen": node},
    }
    arbiter_tables = {
        "arbiter": {"hole_wait_seconds": 0.05},
        "source": [SOURCE | {"regions": dict.fromkeys(("a", "b"), f"ws://{venue}/")}],
        "region": [{"name": "far", "url": f"ws://{node}"}],
        "store": {"path": "store", "journal": "journal"},
        "server": {"listen": arbiter},
    }

    def watch(open_trading):
        eventually(lambda: get(node, "/readyz")[0] == get(arbiter, "/readyz")[0] == 200)
        eventually(lambda: all(scrape(arbiter).values("region_status", state="ACTIVE")))
        open_trading()
        eventually(lambda: min(scrape(arbiter).values("region_messages_total")) == 3)
        eventually(lambda: scrape(arbiter).value("stream_trades_total") == 3)
        return scrape(node), scrape(arbiter)

    with Processes(tmp_path) as processes:
        processes.run("node", "ingest", node_tables)
        processes.wait_to_say("node", "is running")
        processes.run("arbiter", "arbiter", arbiter_tables)
        processes.wait_to_say("arbiter", "is running")
        eventually(lambda: scrape(node).value("ingest_arbiters") == 1)
        assert get(node, "/readyz") == (503, "a source is not connected\n")
        assert get(arbiter, "/readyz") == (503, "no region is active\n")
        forwarded, merged = while_a_venue_plays(venue, watch)
        for name, process in processes.named.items():
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0 and processes.log(name).endswith("has stopped\n")

    assert forwarded.value("source_trades_total", source="coinbase", region="far") == 3
    assert merged.value("source_connected", source="coinbase", region="a") == 1
    assert merged.values("region_status", state="ACTIVE") == [1, 1, 1]
    assert (merged.value("stream_gaps_total"), merged.value("stream_missing_total")) == (1, 2)
    theirs = {e.name for e in CATALOG if re.match("(source|ingest|region|stream|store)_", e.name)}
    exported = {name.removeprefix("tickweave_") for name in forwarded.names | merged.names}
    assert theirs - exported == {"region_clock_accuracy_seconds"}  # the arbiter stamps them here
    forwarded.lint()
    merged.lint()


SLOW = """
import os, signal, sys
def take(trade):
    print("took", trade.trade_id, file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGTERM)
"""


def test_sigterm_does_not_wait_for_the_frames_behind_a_callback(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    frames = [each.encode() for each in (venues.heartbeat(7), *venues.matches(8, 200))]
    with venues.Venue() as venue, Processes(tmp_path) as processes:
        source = SOURCE | {"regions": {"a": venue.url("a")}}
        processes.run("it", "arbiter", {"arbiter": {"callback": "slow:take"}, "source": [source]})
        venue.wait_for("a")
        venue.write("a", b"".join(venues.on_the_wire(0x81, each) for each in frames))
        assert processes.named["it"].wait(60) == 0
        assert re.findall(r"took (\d+)", processes.log("it")) == ["8"]
