"""The table of WebSocket venues."""

from . import binance, coinbase

WEBSOCKET_VENUES = {venue.name: venue for venue in (coinbase.VENUE, binance.VENUE)}
