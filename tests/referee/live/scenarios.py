"""The pairs of a source and a sink that are tried with real processes and sockets."""

from functools import partial

from ..scenario import Scenario
from . import regions, trade_stream
from .pace import patiently
from .websocket_venues import VENUES


def live(source, sink, faults, play, **options):
    return Scenario(source, sink, faults, patiently(play), is_live=True, **options)


SCENARIOS = tuple(
    live(venue.name, "trade_stream", regions.kinds_for(venue), partial(trade_stream.play, venue))
    for venue in VENUES
)
