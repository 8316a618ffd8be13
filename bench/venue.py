"""A WebSocket server that plays a venue's frames faster than any client reads them."""

import base64
import hashlib
import json
import multiprocessing
import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

SYMBOLS = [f"S{number}-USD" for number in range(100)]
START_MS = 1_772_461_800_000

_HANDSHAKE_SALT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_ACCEPTANCE = (
    b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Accept: %s\r\n\r\n"
)


def _price(number: int) -> str:
    return f"{64_000 + number % 99}.25"


def coinbase_match(number: int) -> dict[str, Any]:
    order = f"{number:08x}-af29-4f45-8744-56dd1ef57dc0"
    return {
        "type": "match",
        "trade_id": number // len(SYMBOLS) + 50_000_000,
        "maker_order_id": order,
        "taker_order_id": order,
        "side": "sell" if number % 3 else "buy",
        "size": f"0.{number % 997 + 1:03}",
        "price": _price(number),
        "product_id": SYMBOLS[number % len(SYMBOLS)],
        "sequence": number + 20_000_000_000,
        "time": f"2026-03-02T14:30:{number // 10**6:02}.{number % 10**6:06}Z",
    }


def binance_trade(number: int) -> dict[str, Any]:
    return {
        "e": "trade",
        "E": START_MS + number // 1000,
        "s": SYMBOLS[number % len(SYMBOLS)],
        "t": number // len(SYMBOLS) + 50_000_000,
        "p": f"{_price(number)}000000",
        "q": f"0.{number % 997 + 1:03}00000",
        "T": START_MS + number // 1000,
        "m": number % 3 == 0,
        "M": True,
    }


def on_the_wire(message: dict[str, Any]) -> bytes:
    text = json.dumps(message, separators=(",", ":")).encode()
    length = bytes([len(text)]) if len(text) < 126 else b"\x7e" + len(text).to_bytes(2)
    return b"\x81" + length + text


def _answer(client: socket.socket, play: Callable[[socket.socket], None]) -> None:
    with client, suppress(OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        [key] = re.findall(rb"(?i)Sec-WebSocket-Key: (\S+)", client.recv(4096))
        client.sendall(_ACCEPTANCE % base64.b64encode(hashlib.sha1(key + _HANDSHAKE_SALT).digest()))
        client.recv(65536)  # the subscription
        play(client)
        client.recv(4096)  # the close


def _serve(listener: socket.socket, play: Callable[[socket.socket], None]) -> None:
    while True:
        threading.Thread(target=_answer, args=(listener.accept()[0], play)).start()


@contextmanager
def playing(play: Callable[[socket.socket], None]) -> Iterator[str]:
    """A process that calls `play` for each connection that subscribes. Gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.get_context("fork").Process(target=_serve, args=(listener, play))
        server.start()
        try:
            yield f"ws://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.kill()
