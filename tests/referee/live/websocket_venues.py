"""What Coinbase Exchange, Binance and a venue with text ids send, written from their documents."""

import datetime as dt
import json
import uuid
from dataclasses import dataclass
from decimal import Decimal

import tickweave

from ..market import MICROSECOND, MILLISECOND, Trade


@dataclass(frozen=True)
class TrueTrade:
    """A trade as it happened. `side` is the aggressor's, and `numbering` rises at each restart."""

    symbol: str
    numbering: int
    number: int
    ts_event: int
    price: Decimal
    size: Decimal
    side: str

    def as_integers(self, name, price_decimals=9, size_decimals=8):
        """Return it as a trade of the market's model, under the name that a sink gives it."""
        price, size = int(self.price.scaleb(price_decimals)), int(self.size.scaleb(size_decimals))
        return Trade((self.numbering, self.number), name, self.ts_event, price, size)


def encode(message):
    return json.dumps(message, separators=(",", ":")).encode()


def iso_time(ns):
    time = dt.datetime(1970, 1, 1) + dt.timedelta(microseconds=ns // 1000)
    return time.isoformat(timespec="microseconds") + "Z"


class Venue:
    """`keys` names the JSON fields of a trade in which a second copy can reveal damage."""

    is_numbered = True

    def stamp(self, now_ns):
        """Return a time just past, which neither is round nor becomes so by one flipped bit.

        A round time may be a coarser spelling of its twin's, and so is no sign of damage.
        """
        milliseconds = now_ns // MILLISECOND
        while f"{milliseconds % 1000:03}".count("0") > 1:
            milliseconds -= 1
        return milliseconds * MILLISECOND

    def trade_id(self, trade):
        return trade.number

    def heartbeat(self, trade, now_ns):
        """Return the frame that names a symbol's latest trade, if the venue has one."""


class Coinbase(Venue):
    name = "coinbase"
    keys = ("trade_id", "time", "price", "size", "side", "product_id", "type")

    def stamp(self, now_ns):
        return super().stamp(now_ns - MILLISECOND) + 123 * MICROSECOND

    def symbol(self, letter):
        return f"{letter * 3}-USD"

    def source(self, symbols):
        return {"venue": "coinbase", "symbols": symbols}

    def frame(self, trade, kind="match"):
        return encode(
            {
                "type": kind,
                "trade_id": trade.number,
                "maker_order_id": str(uuid.UUID(int=2 * trade.number)),
                "taker_order_id": str(uuid.UUID(int=2 * trade.number + 1)),
                "side": "sell" if trade.side == "buy" else "buy",  # Coinbase gives the maker's.
                "size": str(trade.size),
                "price": str(trade.price),
                "product_id": trade.symbol,
                "sequence": 7 * trade.number,
                "time": iso_time(trade.ts_event),
            }
        )

    def acknowledgement(self, symbols):
        channels = [{"name": name, "product_ids": symbols} for name in ("matches", "heartbeat")]
        return encode({"type": "subscriptions", "channels": channels})

    def greeting(self, histories):
        return [self.frame(history[-1], "last_match") for history in histories if history]

    def heartbeat(self, trade, now_ns):
        return encode(
            {
                "type": "heartbeat",
                "last_trade_id": trade.number,
                "product_id": trade.symbol,
                "sequence": 7 * trade.number + 3,
                "time": iso_time(now_ns),
            }
        )


class Binance(Venue):
    name = "binance"
    keys = ("t", "T", "p", "q", "m", "s", "e")

    def symbol(self, letter):
        return f"{letter * 3}USDT"

    def source(self, symbols):
        return {"venue": "binance", "symbols": symbols}

    def frame(self, trade):
        return encode(
            {
                "e": "trade",
                "E": trade.ts_event // MILLISECOND + 1,
                "s": trade.symbol,
                "t": trade.number,
                "p": f"{trade.price:.8f}",
                "q": f"{trade.size:.8f}",
                "T": trade.ts_event // MILLISECOND,
                "m": trade.side == "sell",  # True says that the buyer was the maker.
                "M": True,
            }
        )

    def acknowledgement(self, symbols):
        return encode({"result": None, "id": 1})

    def greeting(self, histories):
        return []


class TextIds(Venue):
    """Bybit's layout, read by a user's parser. Each new connection is sent the last few trades.

    A copy with a damaged id or symbol looks like a trade that the other region lost, and no reader
    could tell the two apart. So those two fields are never damaged.
    """

    name = "text_ids"
    keys = ("T", "p", "v", "S")
    is_numbered = False

    def symbol(self, letter):
        return f"{letter * 3}USDT"

    def source(self, symbols):
        request = {"op": "subscribe", "args": [f"publicTrade.{symbol}" for symbol in symbols]}
        parser = f"{__name__}:parse_text_ids"
        return {"name": self.name, "parser": parser, "subscribe": [json.dumps(request)]}

    def trade_id(self, trade):
        return str(
            uuid.uuid5(uuid.NAMESPACE_OID, f"{trade.symbol} {trade.numbering} {trade.number}")
        )

    def frame(self, *trades):
        rows = [
            {
                "T": trade.ts_event // MILLISECOND,
                "s": trade.symbol,
                "S": trade.side.title(),
                "v": str(trade.size),
                "p": str(trade.price),
                "i": self.trade_id(trade),
            }
            for trade in trades
        ]
        return encode({"topic": f"publicTrade.{trades[0].symbol}", "data": rows})

    def acknowledgement(self, symbols):
        return encode({"success": True, "op": "subscribe"})

    def greeting(self, histories):
        return [self.frame(*reversed(history[-3:])) for history in histories if history]


def parse_text_ids(frame):
    return [
        tickweave.Trade(
            row["s"], row["i"], row["T"] * MILLISECOND, row["p"], row["v"], row["S"].lower()
        )
        for row in json.loads(frame).get("data", [])
    ]


VENUES = (Coinbase(), Binance(), TextIds())
