"""A venue's WebSocket server that says what a test tells it to, and frames for it to say."""

import asyncio
import json
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import picows
from aiohttp import WSMsgType, web

from .live import eventually

START = datetime(2026, 3, 2, 14, 30, tzinfo=UTC)
START_NS = 1_772_461_800 * 10**9


def time_text(milliseconds):
    return (START + timedelta(milliseconds=milliseconds)).isoformat().replace("+00:00", "Z")


def match(trade_id, symbol="BTC-USD", at=None, **others):
    """Coinbase's. Unless told otherwise, a trade's time in milliseconds and its size are its id."""
    frame = {"type": "match", "trade_id": trade_id, "sequence": trade_id * 7, "side": "sell"}
    frame |= {"product_id": symbol, "price": "100.25", "size": str(trade_id)}
    return json.dumps(frame | {"time": time_text(trade_id if at is None else at)} | others)


def matches(first, last, **options):
    return [match(trade_id, **options) for trade_id in range(first, last + 1)]


def heartbeat(last_trade_id, symbol="BTC-USD"):
    """Coinbase's. Its time is the present, however old the trades are."""
    frame = {"type": "heartbeat", "product_id": symbol, "last_trade_id": last_trade_id}
    return json.dumps(frame | {"time": datetime.now(UTC).isoformat()})


def on_the_wire(first_byte, payload):
    return bytes([first_byte, 126 if len(payload) > 125 else len(payload)]) + (
        len(payload).to_bytes(2) * (len(payload) > 125) + payload
    )


def text_frame(payload):
    """As the WebSocket library hands it over."""
    return SimpleNamespace(
        msg_type=picows.WSMsgType.TEXT, fin=True, get_payload_as_bytes=lambda: payload
    )


def _samples():
    fields = {"E": 1, "s": "BTCUSDT", "p": "1.50", "q": "2", "T": START_NS // 10**6, "m": True}
    single, aggregate = {"e": "trade", "t": 7} | fields, {"e": "aggTrade", "a": 30, "f": 1} | fields
    frames = {
        "coinbase": [json.loads(match(n, side=side)) for n, side in [(0, "buy"), (1234, "sell")]],
        "trade": [single, single | {"T": START_NS // 1000, "m": False}],
        "aggTrade": [aggregate, {"stream": "btcusdt@aggTrade", "data": aggregate}],
    }
    return {
        name: [json.dumps(each, separators=(",", ":")).encode() for each in listed]
        for name, listed in frames.items()
    }


SAMPLE_FRAMES = _samples()


class Venue:
    """Each path is a region. It acknowledges each request, and may say more at each connection."""

    def __init__(self, host="127.0.0.1", beat_seconds=None, tls=None):
        self._tls, self.beating_symbol = tls, "BTC-USD"
        self._host, self._beat_seconds, self._sockets = host, beat_seconds, {}
        self.requests, self.pongs = defaultdict(list), defaultdict(list)
        self.connections, self.pings, self.greetings = Counter(), Counter(), defaultdict(list)
        self.refused, self.mute, self._transports = set(), set(), {}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._do(self._start())
        return self

    def __exit__(self, *_):
        self._do(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    async def _start(self):
        app = web.Application()
        app.add_routes([web.get("/{region}", self._serve)])
        self._runner = web.AppRunner(app, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, self._host, 0, ssl_context=self._tls).start()
        self.port = self._runner.addresses[0][1]

    def url(self, region, host=None):
        return f"{'wss' if self._tls else 'ws'}://{host or self._host}:{self.port}/{region}"

    async def _beat(self, region, websocket):
        while self._beat_seconds:
            await asyncio.sleep(self._beat_seconds)
            if region not in self.mute:
                await self._send(websocket, [heartbeat(0, self.beating_symbol)])

    async def _serve(self, request):
        region = request.match_info["region"]
        if region in self.refused:
            raise web.HTTPServiceUnavailable
        websocket = web.WebSocketResponse(autoping=False, timeout=0.1)
        await websocket.prepare(request)
        self._transports[region] = request.transport
        beating = asyncio.create_task(self._beat(region, websocket))
        try:
            async for message in websocket:
                await self._hear(region, websocket, message)
        finally:
            beating.cancel()
            if self._sockets.get(region) is websocket:
                del self._sockets[region]
        return websocket

    async def _hear(self, region, websocket, message):
        if message.type is WSMsgType.PONG:
            self.pongs[region].append(bytes(message.data))
        elif message.type is WSMsgType.PING:
            self.pings[region] += 1
            if region not in self.mute:
                await websocket.pong(message.data)
        else:
            self.requests[region].append(message.data)
            if self._sockets.get(region) is not websocket:
                self._sockets[region] = websocket
                frames = [each() if callable(each) else each for each in self.greetings[region]]
                await self._send(websocket, ['{"type": "subscriptions"}', *frames])
                self.connections[region] += 1

    async def _send(self, websocket, frames):
        with suppress(ConnectionError):
            for frame in frames if websocket is not None else ():
                await (websocket.send_bytes if isinstance(frame, bytes) else websocket.send_str)(
                    frame
                )

    def wait_for(self, *regions, connections=1):
        eventually(lambda: all(self.connections[each] >= connections for each in regions))

    def send(self, regions, frames):
        """Each region's name is one letter. One that is not connected misses the frames."""
        for region in regions:
            self._do(self._send(self._sockets.get(region), frames))

    def write(self, region, data):
        """Bytes as they are, for frames that a server library would not make."""
        self._loop.call_soon_threadsafe(self._transports[region].write, data)

    def ping(self, region, data):
        self._do(self._sockets[region].ping(data))

    def drop(self, regions):
        for region in regions:
            if (websocket := self._sockets.pop(region, None)) is not None:
                self._do(websocket.close())


def story(items):
    """Runs of trades and each gap, in order: [(1, 5), ("lost", 6, 7), (8, 8)]."""
    told = []
    for item in items:
        if hasattr(item, "reason"):
            told.append((item.reason, item.first, item.last))
        elif item.is_late:
            told.append(("late", item.trade_id))
        elif told and isinstance(told[-1][0], int) and told[-1][1] + 1 == item.trade_id:
            told[-1] = told[-1][0], item.trade_id
        else:
            told.append((item.trade_id, item.trade_id))
    return told
