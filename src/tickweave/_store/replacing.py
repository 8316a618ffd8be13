"""Says why a new partition would hold less than the one that it replaces."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._decode.summary import SessionExtent
from .._errors import InputError
from .._tables.schemas import MESSAGE_TABLES
from .holdings import Holder, count_lost_rows
from .manifest import Manifest
from .reading import read_table


def _by_channel(manifest: Manifest) -> dict[str, list[SessionExtent]]:
    channels = defaultdict(list)
    for extent in manifest.sessions:
        channels[extent.channel].append(extent)
    return channels


def _times(extents: list[SessionExtent]) -> list[int]:
    return [
        t for each in extents for t in (each.first_ts_event, each.last_ts_event) if t is not None
    ]


def _missing_within(gaps: list[dict[str, Any]], extent: SessionExtent) -> int:
    """How many of an old session's numbers lie in these gaps of the same session."""
    return sum(
        max(min(gap["gap_end"], extent.last) - max(gap["gap_start"], extent.first) + 1, 0)
        for gap in gaps
    )


def _lost_rows(old: Holder, new: Holder) -> Iterator[str]:
    for table in MESSAGE_TABLES:
        entry = old.manifest.tables[table]
        if entry.rows and entry.sha256 != new.manifest.tables[table].sha256:
            try:
                lost = count_lost_rows(table, old, new)
            except InputError:
                yield f"its {table} table is damaged, and came from other inputs or options"
                continue
            if lost:
                yield f"{lost:,} of its {entry.rows:,} {table} rows are not in this load"


def losses(old: Manifest, new: Manifest, target: Path, staged: Path) -> Iterator[str]:
    """A new release may read the same inputs into other values, but must not lose a row."""
    if (old.input_hash, old.options) == (new.input_hash, new.options):
        for table in MESSAGE_TABLES:
            if (now := new.tables[table].rows) < (before := old.tables[table].rows):
                yield f"it has {before:,} {table} rows, and this load {now:,}"
        return
    yield from _lost_numbers(old, new, staged)
    if old.clock and not new.clock:
        yield "it has receive times, and this load has none"
    yield from _lost_rows(Holder(target, old), Holder(staged, new))


def _lost_numbers(old: Manifest, new: Manifest, staged: Path) -> Iterator[str]:
    """Sessions with no id are numbered by their place in the input, so channels are compared."""
    channels, gaps = _by_channel(new), defaultdict(list)
    columns = ["channel", "session", "gap_start", "gap_end", "reason"]
    for gap in read_table(staged, "gaps", columns).drop_null().to_pylist():
        if gap["reason"] not in ("conflict", "unreadable"):
            gaps[gap["channel"], gap["session"]].append(gap)
    # A channel is named after its lowest line, so one more line may rename it.
    renamed = {
        line + "".join(name.partition("/")[1:]): name
        for name, lines in new.lines.items()
        for line in lines
    }
    for old_name, before in _by_channel(old).items():
        name = old_name if old_name in channels else renamed.get(old_name, old_name)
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
        elif any(_missing_within(gaps[name, each.session], each) > each.missing for each in before):
            yield f"it has numbers of channel {name} that are gaps in this load"
