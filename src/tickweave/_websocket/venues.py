"""Each venue's frames, subscription and keep-alive."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec

from .._core import datetime_to_ns
from .._merge.messages import LastTrade, Parser, Trade, VenueError

_Time = Annotated[datetime, msgspec.Meta(tz=True)]

# No time in milliseconds is this large, and no recent one in microseconds is smaller.
LEAST_MICROSECONDS = 10**13
AGGRESSOR_OF_MAKER = {"buy": "sell", "sell": "buy"}


class Venue(NamedTuple):
    """After `keep_alive_seconds` it sends `keep_alive`, or with none a ping if it has been idle."""

    parse: Parser
    requests: Sequence[str]
    idle_seconds: float
    keep_alive_seconds: float | None = None
    keep_alive: str | None = None
    ca: str | None = None
    scanner: str | None = None  # names a short way in C, which must agree with `parse`


class _Match(msgspec.Struct, gc=False, tag="match"):
    trade_id: int
    product_id: str
    price: str
    size: str
    time: _Time
    side: str = ""
    is_history: ClassVar[bool] = False


class _LastMatch(_Match, tag="last_match"):
    is_history: ClassVar[bool] = True


class _Heartbeat(msgspec.Struct, gc=False, tag="heartbeat"):
    product_id: str
    last_trade_id: int = 0
    time: _Time | None = None


class _Other(msgspec.Struct):
    type: Any = None
    message: Any = ""
    reason: Any = ""


_read_coinbase = msgspec.json.Decoder(_Match | _LastMatch | _Heartbeat).decode
_read_other = msgspec.json.Decoder(_Other).decode


def _to_ns(time: datetime) -> int:
    """An impossible time becomes 0, so that the stream refuses this trade and not the frame."""
    try:
        return datetime_to_ns(time)
    except ValueError:
        return 0


def parse_coinbase(frame: str | bytes) -> Sequence[Trade | LastTrade]:
    """`sequence` counts every kind of event, so it shows no loss here. An id of 0 says nothing."""
    try:
        data = _read_coinbase(frame)
    except msgspec.ValidationError:
        other = _read_other(frame)
        if other.type == "error":
            raise VenueError(f"{other.message} {other.reason}".strip()) from None
        if other.type in ("match", "last_match", "heartbeat"):
            raise
        return ()
    if type(data) is _Heartbeat:
        ts_event = _to_ns(data.time) if data.time else None
        return (LastTrade(data.product_id, data.last_trade_id or None, ts_event),)
    time_ns, side = _to_ns(data.time), AGGRESSOR_OF_MAKER.get(data.side)
    return (
        Trade(
            data.product_id, data.trade_id, time_ns, data.price, data.size, side, data.is_history
        ),
    )


class _BinanceTrade(msgspec.Struct, gc=False, kw_only=True):
    s: str
    p: str
    q: str
    T: int
    m: bool
    X: str = "MARKET"


class _Single(_BinanceTrade, tag_field="e", tag="trade"):
    id: int = msgspec.field(name="t")


class _Aggregate(_BinanceTrade, tag_field="e", tag="aggTrade"):
    id: int = msgspec.field(name="a")


class _Envelope(msgspec.Struct):
    """Of a combined stream, or any frame that is no trade."""

    data: msgspec.Raw = msgspec.Raw()
    e: Any = None
    error: Any = None
    msg: Any = None


_read_envelope = msgspec.json.Decoder(_Envelope).decode


def binance_condition(execution_type: str) -> str | None:
    """Return the condition of a futures trade, from its field `X`."""
    return None if execution_type == "MARKET" else execution_type.lower()


def binance_parser(stream: str, *, is_combined: bool) -> Parser:
    """It takes one of the two streams of trades, since both together would double the volume."""
    read = msgspec.json.Decoder(_Single if stream == "trade" else _Aggregate).decode

    def parse(frame: Any) -> Sequence[Trade]:
        inner = (is_combined and _read_envelope(frame).data) or frame
        try:
            data: Any = read(inner)
        except msgspec.ValidationError:
            other = _read_envelope(inner)
            if other.e == "serverShutdown" or other.error or other.msg:
                raise VenueError(other.e or other.error or other.msg) from None
            if other.e == stream:
                raise
            return parse(other.data) if other.data and inner is frame else ()
        ts_event = data.T * (1000 if data.T >= LEAST_MICROSECONDS else 1_000_000)
        side, condition = "sell" if data.m else "buy", binance_condition(data.X)
        return (Trade(data.s, data.id, ts_event, data.p, data.q, side, condition=condition),)

    return parse


def _text(request: object) -> str:
    return msgspec.json.encode(request).decode()


def coinbase(symbols: Sequence[str]) -> Venue:
    """Its heartbeats come each second, however quiet a product is."""
    request = {"type": "subscribe", "product_ids": symbols, "channels": ["matches", "heartbeat"]}
    return Venue(parse_coinbase, [_text(request)], idle_seconds=5.0, scanner="coinbase match")


def binance(symbols: Sequence[str], stream: str, *, is_combined: bool) -> Venue:
    """It pings only every 20 seconds, so a quiet connection is pinged, well under its limit."""
    names = [f"{symbol.lower()}@{stream}" for symbol in symbols]
    requests = [_text({"method": "SUBSCRIBE", "params": names, "id": 1})] * bool(names)
    return Venue(
        binance_parser(stream, is_combined=is_combined),
        requests,
        10.0,
        2.0,
        scanner=f"binance {stream}",
    )
