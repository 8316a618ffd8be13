"""The registry of venues. Each row of the core's table names a folder here, which is imported when
it is first needed. The folder's `VENUE` describes the venue, and its module `simulation`, if it has
one, holds the simulated exchange.
"""

from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from .._core import VENUES
from .._errors import InputError
from .calendar import UTC, Calendar
from .venue import ListedFeed, Venue

if TYPE_CHECKING:
    from .simulated import SimulatedVenue

ROWS = {row["protocol"]: row for row in VENUES}
DECODED_PROTOCOLS = tuple(protocol for protocol, row in ROWS.items() if row["folder"])

# Stands for a source that is no venue's wire format, such as a vendor's file. It promises nothing.
NO_VENUE = Venue(most_lateness_ns=2 * 10**9)  # a vendor orders its rows by their receipt


@cache
def _load(protocol: str) -> Venue:
    row = ROWS[protocol]
    described: Venue = import_module(f"{__name__}.{row['folder']}").VENUE
    return replace(described, protocol=protocol, mic=row["mic"])


def venues() -> list[Venue]:
    """Return every venue whose messages are decoded, in the order of the core's table."""
    return list(map(_load, DECODED_PROTOCOLS))


def relayed_venues() -> list[Venue]:
    """Return the venue of each code in a relayed row's source. The first code is of no venue."""
    return [NO_VENUE, *(_load(each) if row["folder"] else NO_VENUE for each, row in ROWS.items())]


@cache
def venue_of(protocol: str) -> Venue:
    """Return the venue whose packets or files this protocol names, or else NO_VENUE."""
    if protocol in DECODED_PROTOCOLS:
        return _load(protocol)
    return next((v for v in venues() if v.is_file(protocol)), NO_VENUE)


@cache
def calendars() -> dict[str, Calendar]:
    return {each.name: each for each in (UTC, *(venue.calendar for venue in venues()))}


def _simulation_module(protocol: str) -> str:
    return f"{__name__}.{ROWS[protocol]['folder']}.simulation"


def simulated_protocols() -> list[str]:
    return [each for each in DECODED_PROTOCOLS if find_spec(_simulation_module(each))]


def simulation_of(protocol: str) -> "type[SimulatedVenue]":
    simulation: type[SimulatedVenue] = import_module(_simulation_module(protocol)).Simulation
    return simulation


def read_channel_file(path: str) -> tuple[Venue, list[ListedFeed]]:
    """Return the venue whose file of channels this is, and the feeds that it lists."""
    errors = []
    for venue in venues():
        try:
            if venue.read_channel_file:
                return venue, venue.read_channel_file(path)
        except InputError as error:
            errors.append(str(error))
    raise InputError("; ".join(errors))
