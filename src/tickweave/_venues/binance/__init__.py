"""Binance's `trade` and `aggTrade` streams, for spot and futures, alone or combined."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from ..messages import Trade
from ..websocket_venue import (
    Message,
    WebSocketVenue,
    amount_text,
    decoder_of,
    kind_of,
    possible_time,
)

# No time in milliseconds is this large, and no recent one in microseconds is smaller.
_LEAST_MICROSECONDS = 10**13


class _Frame(msgspec.Struct, gc=False):
    """The members of any frame. A combined stream wraps each frame in `data`.

    `m` says that the buyer was the maker. Only futures have `X`, the execution type. Futures skip
    ids between one aggregate's `l` and the next one's `f`, but they never skip an `a`.
    """

    data: "_Frame | list[msgspec.Raw] | str | float | bool | None" = None
    e: Any = None
    s: Any = None
    t: Any = None
    a: msgspec.Raw = msgspec.Raw(b"null")  # in a frame of depth it is a long list, left unread
    p: Any = None
    q: Any = None
    T: Any = None
    m: Any = None
    X: Any = "MARKET"
    error: Any = None
    msg: Any = None


_STREAMS = "trade", "aggTrade"
_read_frame, _read_id = decoder_of(_Frame | list[msgspec.Raw]), decoder_of(int)


def _parse(text: str | bytes) -> Message:
    frame = _read_frame(text)
    if type(frame) is _Frame and frame.e is None and frame.data is not None:
        frame = frame.data
    if type(frame) is not _Frame:
        return Message("other")
    if (kind := frame.e) not in _STREAMS:
        refusal = kind if kind == "serverShutdown" else frame.error or frame.msg or None
        return Message(kind_of(kind), refusal=refusal)
    trade_id, time = frame.t if kind == "trade" else _read_id(frame.a), frame.T
    if not (
        type(trade_id) is type(time) is int
        and type(frame.s) is type(frame.X) is str
        and type(frame.m) is bool
    ):
        raise ValueError("a trade must have an integer id and `T`, text `s`, and boolean `m`")
    ts_event = possible_time(time * (10**3 if time >= _LEAST_MICROSECONDS else 10**6))
    side = "sell" if frame.m else "buy"
    trade = Trade(frame.s, trade_id, ts_event, amount_text(frame.p), amount_text(frame.q), side)
    if frame.X != "MARKET":
        trade.condition = frame.X.lower()[:40]
    return Message(kind, kind, trade)


def _subscription(symbols: Sequence[str], stream: str) -> object:
    names = [f"{symbol.lower()}@{stream}" for symbol in symbols]
    return {"method": "SUBSCRIBE", "params": names, "id": 1}


def _check_url(url: str, stream: str) -> None:
    """At any other path, the futures accept this subscription and then send nothing."""
    parts = urlsplit(url)
    is_futures = parts.hostname == "fstream.binance.com" and stream == "aggTrade"
    if is_futures and not parts.path.startswith("/market/"):
        raise ValueError(
            "Binance's futures send aggTrade only at wss://fstream.binance.com/market/ws"
        )


VENUE = WebSocketVenue(
    name="binance",
    parse=_parse,
    streams=_STREAMS,
    signs=re.compile(rb'binance|"e": ?"(?:aggT|t)rade"'),
    subscription=_subscription,
    idle_seconds=10.0,
    ping_seconds=2.0,  # its own pings come only every 20 seconds
    check_url=_check_url,
    url_subscribes=lambda url: "@" in unquote(url),
)
