"""Which venue and calendar each of Databento's datasets has. Its name starts with a venue's MIC."""

import re

from . import venues
from .calendar import US_EQUITIES, UTC, Calendar

# The dataset of each publisher from 1 up. A CSV file names only the publisher.
PUBLISHERS = (
    *("GLBX.MDP3", "XNAS.ITCH", "XBOS.ITCH", "XPSX.ITCH", "BATS.PITCH", "BATY.PITCH"),
    *("EDGA.PITCH", "EDGX.PITCH", "XNYS.PILLAR", "XCIS.PILLAR", "XASE.PILLAR", "XCHI.PILLAR"),
    *("XCIS.BBO", "XCIS.TRADES", "MEMX.MEMOIR", "EPRL.DOM", "XNAS.NLS", "XNAS.NLS", "XNYS.TRADES"),
    *["OPRA.PILLAR"] * 18,
    *("IEXG.TOPS", *["DBEQ.BASIC"] * 4, "ARCX.PILLAR", "XNYS.BBO", "XNYS.TRADES", "XNAS.QBBO"),
    *("XNAS.NLS", *["EQUS.PLUS"] * 9, "IFEU.IMPACT", "NDEX.IMPACT", "DBEQ.BASIC", "EQUS.PLUS"),
    *("OPRA.PILLAR", *["EQUS.ALL"] * 19, *["XNAS.BASIC"] * 3, "IFEU.IMPACT", "NDEX.IMPACT"),
    *("XNAS.NLS", "XNAS.NLS", "XNAS.BASIC", "XNAS.BASIC", "EQUS.SUMMARY", "XCIS.TRADESBBO"),
    *("XNYS.TRADESBBO", "XNAS.BASIC", "EQUS.ALL", "EQUS.MINI", "XNYS.TRADES"),
    *("IFUS.IMPACT", "IFUS.IMPACT", "IFLL.IMPACT", "IFLL.IMPACT"),
    *("XEUR.EOBI", "XEER.EOBI", "XEUR.EOBI", "XEER.EOBI"),
)

# The publisher of each dataset's consolidated quotes.
_CONSOLIDATORS = {PUBLISHERS[number - 1]: number for number in (30, 59, 60, 93, 94, 95, 96)}

_LONGEST_DATASET = 15

# The US venues that have no folder here.
_OTHER_US_EQUITIES = (
    *("XBOS", "XPSX", "XNYS", "XASE", "XCHI", "XCIS", "ARCX", "BATS"),
    *("BATY", "EDGA", "EDGX", "MEMX", "EPRL", "DBEQ", "EQUS", "OPRA"),
)


def calendar_of(dataset: str) -> Calendar:
    mic = dataset.partition(".")[0]
    other = US_EQUITIES if mic in _OTHER_US_EQUITIES else UTC
    return next((venue.calendar for venue in venues() if venue.mic == mic), other)


def consolidated_channel(channel: str) -> str:
    """A channel is named DATASET:PUBLISHER."""
    dataset = channel.partition(":")[0]
    return f"{dataset}:{_CONSOLIDATORS[dataset]}" if dataset in _CONSOLIDATORS else channel


def publisher_of(channel: str | None, mic: str | None) -> tuple[str, int]:
    """Return a channel's dataset and publisher. The publisher is 0 if Databento has none."""
    if found := re.fullmatch(r"([A-Z0-9]{4}\.[A-Z0-9.]+):(\d{1,4})", channel or ""):
        return found[1], int(found[2])
    own = ((name, at) for at, name in enumerate(PUBLISHERS, 1) if name.partition(".")[0] == mic)
    return next(own, ((mic or "UNKNOWN")[:_LONGEST_DATASET], 0))
