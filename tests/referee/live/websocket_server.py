"""A WebSocket server on loopback, with a path for each region, driven from the caller's thread."""

import asyncio
import contextlib
import struct
import threading

from aiohttp import WSMsgType, web

TEXT, BINARY, PING = 1, 2, 9


class Binary(bytes):
    """A payload that is sent as a binary frame, and not as text."""


def on_the_wire(payload, opcode=TEXT):
    """Return one frame as a server sends it, by RFC 6455 section 5.2."""
    size = len(payload)
    length = bytes([size]) if size < 126 else struct.pack(">BH", 126, size)
    return bytes([0x80 | opcode]) + length + payload


def as_a_client_sends(payload):
    """A client must mask a frame, and a mask of zeros leaves a short payload as it is."""
    return bytes([0x80 | TEXT, 0x80 | len(payload), 0, 0, 0, 0]) + payload


class Connection:
    """One client's connection. Frames are written as raw bytes, so that they can be damaged."""

    def __init__(self, loop, transport):
        self._loop, self._transport = loop, transport
        self.is_open = True
        self.has_subscribed = False
        self.answered = threading.Event()

    def send(self, payloads):
        opcodes = {bytes: TEXT, Binary: BINARY}
        self._write(b"".join(on_the_wire(payload, opcodes[type(payload)]) for payload in payloads))

    def _write(self, data):
        self._loop.call_soon_threadsafe(self._write_if_open, data)

    def _write_if_open(self, data):
        if not self._transport.is_closing():
            self._transport.write(data)

    def wait_until_read(self, timeout):
        """Return True once the client has read all that was sent, or has gone.

        A client reads frames in order, so its pong shows that it has read those before the ping.
        """
        self.answered.clear()
        self._write(on_the_wire(b"referee", PING))
        return not self.is_open or self.answered.wait(timeout)

    def close(self, is_mid_frame=False):
        if is_mid_frame:
            self._write(on_the_wire(b'{"type":"match","trade_id":1}')[:20])
        self.is_open = False
        self._loop.call_soon_threadsafe(self._transport.close)


class WebSocketServer:
    def __init__(self):
        self._connections = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_):
        for connection in list(self._connections.values()):
            connection.close()
        self._call(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def url(self, region):
        return f"ws://127.0.0.1:{self._runner.addresses[0][1]}/{region}"

    def connection(self, region):
        """Return the region's connection, or None until a client has subscribed on an open one."""
        found = self._connections.get(region)
        return found if found and found.is_open and found.has_subscribed else None

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        application = web.Application()
        application.router.add_get("/{region}", self._serve)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()

    async def _serve(self, request):
        socket = web.WebSocketResponse(autoping=False, compress=False)
        with contextlib.suppress(ConnectionError):
            await socket.prepare(request)
            connection = Connection(self._loop, request.transport)
            self._connections[request.match_info["region"]] = connection
            try:
                async for message in socket:
                    if message.type is WSMsgType.PING:
                        await socket.pong(message.data)
                    elif message.type is WSMsgType.PONG:
                        connection.answered.set()
                    else:
                        connection.has_subscribed = True
            finally:
                connection.is_open = False
                connection.answered.set()
        return socket
