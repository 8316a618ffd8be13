"""The live WebSocket path beside clients that only receive and parse the same frames.

Each is timed from when the server begins its main run to the receipt of the last frame. Before that
come a trade of each symbol and a pause, in which a stream settles where each symbol starts.
"""

import asyncio
import ctypes
import json
import multiprocessing
import socket
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import aiohttp
import msgspec
from picows import WSFrame, WSListener, WSMsgType, WSTransport, ws_connect

from tickweave import Trade, TradeStream
from tickweave._net.tasks import running
from tickweave._service.ingest import IngestSettings
from tickweave._websocket.config import Source
from tickweave._websocket.connection import Connection
from tickweave._websocket.forwarder import Forwarder, ForwardingInlet
from tickweave._websocket.frame_archive import Archives

from .harness import Results
from .venue import SYMBOLS, binance_trade, coinbase_match, on_the_wire, playing

PAUSE_SECONDS = 0.05
FASTEST, OTHERS = "picows and msgspec", ("aiohttp and msgspec", "aiohttp and json.loads")


class Match(msgspec.Struct, gc=False):
    type: str
    trade_id: int
    product_id: str
    price: str
    size: str
    side: str
    time: str


class BinanceTrade(msgspec.Struct, gc=False):
    e: str
    s: str
    t: int
    p: str
    q: str
    T: int
    m: bool


class Case(NamedTuple):
    venue: str
    url: str
    frames: int
    start_ns: ctypes.c_int64  # which the server sets, unless it is set


async def _with_aiohttp(case: Case, parse: Callable[[str], object]) -> int:
    """Like each contender, it returns the time at which it finished."""
    async with aiohttp.ClientSession() as session, session.ws_connect(case.url) as websocket:
        await websocket.send_str("subscribe")
        receive = websocket.receive
        for _ in range(case.frames):
            parse((await receive()).data)
        return time.time_ns()


async def _with_picows(case: Case, parse: Callable[[bytes], object]) -> int:
    left, end_ns = case.frames, 0

    class Listener(WSListener):
        def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
            nonlocal left, end_ns
            parse(frame.get_payload_as_bytes())
            left -= 1
            if not left:
                end_ns = time.time_ns()
                transport.disconnect()

    transport, _ = await ws_connect(Listener, case.url)
    transport.send(WSMsgType.TEXT, b"subscribe")
    await transport.wait_disconnected()
    return end_ns


def _stream(case: Case, *, archives: bool, regions: str = "a", parser: Any = None) -> int:
    """Its callback keeps only the latest trade. The time is that of one region's share."""
    known = {"venue": case.venue, "symbols": SYMBOLS}
    source = {"name": "own", "parser": parser, "subscribe": ["subscribe"]} if parser else known
    source |= {"regions": dict.fromkeys(regions, case.url)}
    with tempfile.TemporaryDirectory() as folder:
        settings = {"archive": folder if archives else None, "hole_wait_seconds": PAUSE_SECONDS / 4}
        with TradeStream(deque[Any](maxlen=1).append, [source], **settings) as stream:
            connections = stream._merging._connections.values()
            while any(each.status()["frames"] < case.frames for each in connections):
                time.sleep(0.1)
    status, start_ns = stream.status(), case.start_ns.value
    assert (status["stream"]["trades"], status["unarchived"]) == (case.frames, 0), status
    end_ns: int = max(each["last_frame_ns"] for each in status["connections"].values())
    return start_ns + (end_ns - start_ns) // len(regions)


async def _forward(case: Case) -> int:
    """An ingest node, as far as its store of numbered messages."""
    venue = Source(venue=case.venue, symbols=SYMBOLS).subscription()
    settings = IngestSettings(region="a")
    forwarder = Forwarder(settings.hello(), "0" * 10, settings.kept_messages)
    with tempfile.TemporaryDirectory() as folder:
        async with (archives := Archives(folder)).opened():
            inlet, archive = ForwardingInlet(forwarder, "venue"), archives.add("venue", "a", None)
            connection = Connection("a", case.url, venue, inlet, archive)
            async with running(connection.run()):
                while forwarder.sender.last < case.frames:
                    await asyncio.sleep(0.1)
    return int(connection.status()["last_frame_ns"])


def _seconds_a_frame(case: Case, work: Callable[[], int], _: object) -> float:
    case.start_ns.value = 0
    return (work() - case.start_ns.value) / 1e9 / (case.frames - len(SYMBOLS))


def _race(results: Results, case: Case, kind: type) -> None:
    typed = msgspec.json.Decoder(kind).decode
    ours: dict[str, Callable[[], int]] = {
        "TradeStream": lambda: _stream(case, archives=False),
        "TradeStream, archiving": lambda: _stream(case, archives=True),
        "TradeStream, archiving two regions": lambda: _stream(case, archives=True, regions="ab"),
        "ingest node, archiving": lambda: asyncio.run(_forward(case)),
    }
    peers: dict[str, Callable[[], int]] = {
        FASTEST: lambda: asyncio.run(_with_picows(case, typed)),
        OTHERS[0]: lambda: asyncio.run(_with_aiohttp(case, typed)),
        OTHERS[1]: lambda: asyncio.run(_with_aiohttp(case, json.loads)),
    }
    contenders = {
        name: partial(_seconds_a_frame, case, work) for name, work in (ours | peers).items()
    }
    samples = results.race(f"websocket {case.venue}", contenders, range(results.rounds + 1))
    for name in ours:
        results.compare("live WebSocket path", case.venue, samples, name, peers, speedup=0.7)
    for peer in OTHERS:
        results.compare(
            "live WebSocket path", case.venue, samples, "TradeStream, archiving", [peer]
        )


def _race_own_parser(results: Results, case: Case) -> None:
    """Both sides call the same parser."""
    decode = msgspec.json.Decoder(BinanceTrade).decode

    def parse(frame: str | bytes) -> list[Trade]:
        read = decode(frame)
        return [Trade(read.s, read.t, read.T * 10**6, read.p, read.q, "sell" if read.m else "buy")]

    ours = "TradeStream, archiving"
    works = {
        ours: lambda: _stream(case, archives=True, parser=parse),
        FASTEST: lambda: asyncio.run(_with_picows(case, parse)),
    }
    contenders = {name: partial(_seconds_a_frame, case, work) for name, work in works.items()}
    samples = results.race("websocket, own parser", contenders, range(results.rounds + 1))
    results.compare("live WebSocket path", "a user's parser", samples, ours, [FASTEST], speedup=0.7)


def _play(opening: bytes, frames: bytes, start_ns: ctypes.c_int64, client: socket.socket) -> None:
    client.sendall(opening)
    time.sleep(PAUSE_SECONDS)
    start_ns.value = start_ns.value or time.time_ns()
    client.sendall(frames)


def run(results: Results, count: int) -> None:
    venues = ("coinbase", coinbase_match, Match), ("binance", binance_trade, BinanceTrade)
    for venue, make, kind in venues:
        frames = [on_the_wire(make(number)) for number in range(len(SYMBOLS) + count)]
        parts = b"".join(frames[: len(SYMBOLS)]), b"".join(frames[len(SYMBOLS) :])
        start_ns = multiprocessing.RawValue(ctypes.c_int64)
        with playing(partial(_play, *parts, start_ns)) as url:
            _race(results, case := Case(venue, url, len(frames), start_ns), kind)
            if venue == "binance":
                _race_own_parser(results, case)
