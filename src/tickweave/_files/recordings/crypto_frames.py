"""One recorded frame of a venue: its kind, and any trade or word of the latest trade in it.

The live parsers, in `_trades.venues`, take the least that a stream needs, as fast as they can. A
store needs more: each frame's kind, Coinbase's `sequence` and its times to the nanosecond, both of
Binance's streams at once, and amounts that were recorded as numbers. A test holds the two together.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

import msgspec

from ..._core import datetime_to_ns
from ..._websocket.venues import AGGRESSOR_OF_MAKER, LEAST_MICROSECONDS, binance_condition
from .numbered_trades import Mark, TradeRow

_Id = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 2)]
_Name = Annotated[str, msgspec.Meta(min_length=1)]


class Reading(NamedTuple):
    kind: str
    trade: TradeRow | None = None
    mark: Mark | None = None
    mark_ns: int | None = None  # the time at which the mark's id was the latest


class _Match(msgspec.Struct):
    trade_id: _Id
    product_id: _Name
    price: Decimal
    size: Decimal
    time: str
    side: str | None = None
    sequence: _Id | None = None


class _Heartbeat(msgspec.Struct):
    product_id: _Name
    last_trade_id: _Id = 0
    time: str = ""


class _BinanceTrade(msgspec.Struct, kw_only=True):
    s: _Name
    p: Decimal
    q: Decimal
    T: Annotated[int, msgspec.Meta(ge=0, le=9 * 10**15)]
    m: bool
    X: Annotated[str, msgspec.Meta(max_length=40)] = "MARKET"


class _Single(_BinanceTrade):
    t: _Id


class _Aggregate(_BinanceTrade):
    a: _Id


def _kind(frame: Any, key: str) -> str:
    return str(frame.get(key, "other"))[:40] if isinstance(frame, dict) else "other"


def _time_of(text: str) -> int | None:
    with suppress(ValueError, TypeError):
        return datetime_to_ns(datetime.fromisoformat(text))
    return None


def _read_coinbase(frame: Any) -> Reading:
    """`side` is the maker's. `sequence` counts every kind of event, so it shows no loss here."""
    kind = _kind(frame, "type")
    if kind == "heartbeat":
        beat = msgspec.convert(frame, _Heartbeat)
        mark = Mark(f"matches:{beat.product_id}", beat.product_id, beat.last_trade_id)
        return Reading(kind, None, mark if beat.last_trade_id else None, _time_of(beat.time))
    if kind not in ("match", "last_match"):
        return Reading(kind)
    match = msgspec.convert(frame, _Match)
    symbol, side = match.product_id, AGGRESSOR_OF_MAKER.get(match.side or "")
    channel, price, size = f"matches:{symbol}", str(match.price), str(match.size)
    trade = TradeRow(
        channel, match.trade_id, match.time, kind, symbol, price, size, side, match.sequence
    )
    if kind == "match":
        return Reading(kind, trade)
    return Reading(kind, trade, Mark(channel, symbol, match.trade_id), _time_of(match.time))


def _read_binance(frame: Any) -> Reading:
    """`m` says that the buyer was the maker. Futures skip `f` and `l` ids, but never `a`."""
    frame = frame.get("data", frame) if isinstance(frame, dict) else frame
    kind = _kind(frame, "e")
    if kind not in ("trade", "aggTrade"):
        return Reading(kind)
    data = (
        msgspec.convert(frame, _Single) if kind == "trade" else msgspec.convert(frame, _Aggregate)
    )
    ts_event = data.T * (10**3 if data.T >= LEAST_MICROSECONDS else 10**6)
    trade_id, side = data.t if isinstance(data, _Single) else data.a, "sell" if data.m else "buy"
    channel, price, size = f"{kind}:{data.s}", str(data.p), str(data.q)
    ts_event = min(ts_event, 2**63 - 1)
    fields = channel, trade_id, ts_event, kind, data.s, price, size, side
    return Reading(kind, TradeRow(*fields, condition=binance_condition(data.X)))


READERS: dict[str, Callable[[Any], Reading]] = {
    "coinbase": _read_coinbase,
    "binance": _read_binance,
}
