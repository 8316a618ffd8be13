"""The live WebSocket path beside clients that only receive and parse the same frames.

Each is timed from its first frame of the main run to its last. Before that come a trade of each
symbol and a pause, in which a stream settles where each symbol starts.
"""

import asyncio
import json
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

from tickweave import TradeStream
from tickweave._net.tasks import running
from tickweave._trades.config import Source
from tickweave._trades.connection import Connection
from tickweave._trades.forwarder import Forwarder, ForwardingInlet
from tickweave._trades.frame_archive import Archives
from tickweave._trades.relay_wire import HEADER, VERSION, Hello, decode, split_messages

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


async def _with_aiohttp(case: Case, parse: Callable[[str], object]) -> float:
    async with aiohttp.ClientSession() as session, session.ws_connect(case.url) as websocket:
        await websocket.send_str("subscribe")
        receive = websocket.receive
        for _ in range(len(SYMBOLS) + 1):
            await receive()
        start = time.perf_counter()
        for _ in range(case.frames - 1):
            parse((await receive()).data)
        return time.perf_counter() - start


async def _with_picows(case: Case, parse: Callable[[bytes], object]) -> float:
    times, left, first = [], len(SYMBOLS) + case.frames, case.frames - 1

    class Listener(WSListener):
        def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
            nonlocal left
            parse(frame.get_payload_as_bytes())
            left -= 1
            if left == first:
                times.append(time.perf_counter())
            elif not left:
                times.append(time.perf_counter())
                transport.disconnect()

    transport, _ = await ws_connect(Listener, case.url)
    transport.send(WSMsgType.TEXT, b"subscribe")
    await transport.wait_disconnected()
    return times[1] - times[0]


def _stream(case: Case, *, archives: bool, regions: str = "a") -> float:
    """Its callback keeps only the latest trade. The time is for each region's share."""
    latest, begun = deque[Any](maxlen=1), list[Any]()

    def begin(trade: Any) -> None:
        begun.append(trade)
        if len(begun) > len(SYMBOLS):
            merger.callback = latest.append

    source = {"venue": case.venue, "symbols": SYMBOLS, "regions": dict.fromkeys(regions, case.url)}
    with tempfile.TemporaryDirectory() as folder:
        settings = {"archive": folder if archives else None, "hole_wait_seconds": PAUSE_SECONDS / 4}
        stream = TradeStream(begin, [source], **settings)
        merger, connections = stream._merging._merger, stream._merging._connections.values()
        with stream:
            while any(each.status()["frames"] < len(SYMBOLS) + case.frames for each in connections):
                time.sleep(0.1)
        status = stream.status()
    assert (status["stream"]["trades"], status["unarchived"]) == (len(SYMBOLS) + case.frames, 0)
    end_ns = max(each["last_frame_ns"] for each in status["connections"].values())
    return float(end_ns - begun[-1].ts_recv) / 1e9 / len(regions)


async def _forward(case: Case) -> float:
    """An ingest node, as far as its store of numbered messages."""
    total, source = len(SYMBOLS) + case.frames, Source(venue=case.venue, symbols=SYMBOLS)
    forwarder = Forwarder(Hello(protocol=VERSION, region="a"), "0" * 10, total)
    with tempfile.TemporaryDirectory() as folder:
        async with (archives := Archives(folder)).opened():
            inlet, archive = ForwardingInlet(forwarder, "venue"), archives.add("venue", "a", None)
            connection = Connection("a", case.url, source.make_venue(case.url), inlet, archive)
            async with running(connection.run()):
                while forwarder.status()["messages"] < total:
                    await asyncio.sleep(0.1)
    packets = [forwarder._sender.pack(number, 1) for number in (len(SYMBOLS) + 1, total)]
    assert [HEADER.unpack_from(each)[1] for each in packets] == [len(SYMBOLS) + 1, total]
    first, last = (decode(next(split_messages(each))) for each in packets)
    return (last.ts_recv - first.ts_recv) / 1e9


def _race(results: Results, case: Case, kind: type) -> None:
    typed = msgspec.json.Decoder(kind).decode
    ours: dict[str, Callable[[], float]] = {
        "TradeStream": lambda: _stream(case, archives=False),
        "TradeStream, archiving": lambda: _stream(case, archives=True),
        "TradeStream, archiving two regions": lambda: _stream(case, archives=True, regions="ab"),
        "ingest node, archiving": lambda: asyncio.run(_forward(case)),
    }
    peers: dict[str, Callable[[], float]] = {
        FASTEST: lambda: asyncio.run(_with_picows(case, typed)),
        OTHERS[0]: lambda: asyncio.run(_with_aiohttp(case, typed)),
        OTHERS[1]: lambda: asyncio.run(_with_aiohttp(case, json.loads)),
    }
    contenders = {
        name: lambda _, work=work: work() / (case.frames - 1)
        for name, work in (ours | peers).items()
    }
    samples = results.race(f"websocket {case.venue}", contenders, range(results.rounds + 1))
    for name in ours:
        results.compare("live WebSocket path", case.venue, samples, name, peers, speedup=0.7)
    for peer in OTHERS:
        results.compare(
            "live WebSocket path", case.venue, samples, "TradeStream, archiving", [peer]
        )


def _play(opening: bytes, frames: bytes, client: socket.socket) -> None:
    client.sendall(opening)
    time.sleep(PAUSE_SECONDS)
    client.sendall(frames)


def run(results: Results, count: int) -> None:
    venues = ("coinbase", coinbase_match, Match), ("binance", binance_trade, BinanceTrade)
    for venue, make, kind in venues:
        frames = [on_the_wire(make(number)) for number in range(len(SYMBOLS) + count)]
        parts = b"".join(frames[: len(SYMBOLS)]), b"".join(frames[len(SYMBOLS) :])
        with playing(partial(_play, *parts)) as url:
            _race(results, Case(venue, url, count), kind)
