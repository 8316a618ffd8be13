"""Says why a new partition would hold less than the one that it replaces."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from .._decode.summary import SessionExtent
from .manifest import Manifest


def _by_channel(manifest: Manifest) -> dict[str, list[SessionExtent]]:
    channels = defaultdict(list)
    for extent in manifest.sessions:
        channels[extent.channel].append(extent)
    return channels


def _times(extents: list[SessionExtent]) -> list[int]:
    return [
        t for each in extents for t in (each.first_ts_event, each.last_ts_event) if t is not None
    ]


def _missing_within(folder: Path, extent: SessionExtent) -> int:
    """How many of an old session's numbers lie in the new partition's gaps."""
    with (folder / "gaps.parquet").open("rb") as file:
        own = [("channel", "=", extent.channel), ("session", "=", extent.session)]
        gaps = pq.read_table(file, columns=["gap_start", "gap_end"], filters=own).drop_null()
    ranges = zip(gaps["gap_start"].to_pylist(), gaps["gap_end"].to_pylist(), strict=True)
    return sum(
        max(min(last, extent.last) - max(first, extent.first) + 1, 0) for first, last in ranges
    )


def losses(old: Manifest, new: Manifest, staged: Path) -> Iterator[str]:
    """Sessions with no id are numbered by their place in the input, so channels are compared."""
    channels = _by_channel(new)
    for name, before in _by_channel(old).items():
        if name not in channels:
            yield f"it has channel {name}, and this load has {', '.join(sorted(channels)[:5])}"
            continue
        received, now = (sum(each.received for each in side) for side in (before, channels[name]))
        old_times, new_times = _times(before), _times(channels[name])
        if now < received:
            yield f"it has {received:,} numbers of channel {name}, and this load {now:,}"
        elif old_times and not (
            new_times and min(new_times) <= min(old_times) and max(new_times) >= max(old_times)
        ):
            yield f"it starts earlier or ends later on channel {name} than this load"
        elif any(each.missing for each in channels[name]) and any(
            _missing_within(staged, each) > each.missing for each in before
        ):
            yield f"it has numbers of channel {name} that are gaps in this load"
