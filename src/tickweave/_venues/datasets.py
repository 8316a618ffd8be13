"""Which venue and calendar each of Databento's datasets has. Its name starts with a venue's MIC."""

from . import venues
from .calendar import US_EQUITIES, UTC, Calendar

# The dataset of each publisher from 1 up. A CSV file names only the publisher.
PUBLISHERS = (
    *("GLBX.MDP3", "XNAS.ITCH", "XBOS.ITCH", "XPSX.ITCH", "BATS.PITCH", "BATY.PITCH"),
    *("EDGA.PITCH", "EDGX.PITCH", "XNYS.PILLAR", "XCIS.PILLAR", "XASE.PILLAR", "XCHI.PILLAR"),
)

# The US venues that have no folder here.
_OTHER_US_EQUITIES = (
    *("XBOS", "XPSX", "XNYS", "XASE", "XCHI", "XCIS", "ARCX", "BATS"),
    *("BATY", "EDGA", "EDGX", "MEMX", "EPRL", "DBEQ", "EQUS", "OPRA"),
)


def calendar_of(dataset: str) -> Calendar:
    mic = dataset.partition(".")[0]
    other = US_EQUITIES if mic in _OTHER_US_EQUITIES else UTC
    return next((venue.calendar for venue in venues() if venue.mic == mic), other)
