"""The test exchange and the demo's plant. Only this module chooses which venues they play."""

from .._venues.nasdaq.market import deletions as demo_packet

__all__ = ["DEFAULT_PROTOCOL", "DEMO_EXCHANGES", "demo_packet"]

DEFAULT_PROTOCOL = "moldudp64"
DEMO_EXCHANGES = {"nasdaq": "moldudp64", "iex": "iex-tp"}  # each one's protocol, by its name
