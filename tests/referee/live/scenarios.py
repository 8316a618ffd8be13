"""The pairs of a source and a sink that are tried with real processes and sockets."""

from functools import partial

from ..scenario import Scenario
from ..venues import DECODED_VENUES
from . import arbiter, handler, loading, plant, recordings, regions, trade_stream
from .pace import patiently
from .websocket_venues import VENUES


def live(source, sink, faults, play, **options):
    return Scenario(source, sink, faults, patiently(play), is_live=True, **options)


def websocket_scenarios(venue):
    kinds = regions.kinds_for(venue)
    yield live(venue.name, "trade_stream", kinds, partial(trade_stream.play, venue), weight=2)
    for sink, faults, play in (
        ("arbiter-store", arbiter.STORE_FAULTS, arbiter.play_into_store),
        ("arbiter-subscriber", arbiter.WORLD_FAULTS, arbiter.play_into_plant),
    ):
        # The other scenario tries the regions' faults more cheaply, so the world's have more share.
        yield live(venue.name, sink, kinds + faults * 2, partial(play, venue))


def exchange_scenarios(venue):
    options = {"lengths": (12, 24)}
    for sink, module in (
        ("subscriber", plant),
        ("handler-process", handler),
        ("load-process", loading),
    ):
        yield live(venue.protocol, sink, module.FAULTS, partial(module.play, venue), **options)


SCENARIOS = (
    *(scenario for venue in VENUES for scenario in websocket_scenarios(venue)),
    *(scenario for venue in DECODED_VENUES for scenario in exchange_scenarios(venue)),
    *recordings.scenarios(),
)
