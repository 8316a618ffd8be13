"""Every pair of a source and a sink that the referee tries. A new source or sink joins here."""

from .live.scenarios import SCENARIOS as LIVE
from .sinks import (
    books_and_bars,
    captures,
    dbn_files,
    feed,
    handler,
    replay,
    ticks,
    vendor_files,
    vwap,
)

ON_A_FAKE_CLOCK = [
    each
    for sink in (
        feed,
        handler,
        captures,
        books_and_bars,
        replay,
        dbn_files,
        vendor_files,
        ticks,
        vwap,
    )
    for each in sink.scenarios()
]
SCENARIOS = {scenario.name: scenario for scenario in (*ON_A_FAKE_CLOCK, *LIVE)}
