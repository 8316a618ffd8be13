"""Says why a new partition would hold less than the one that it replaces."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .._decode.summary import SessionExtent
from .manifest import MANIFEST, Manifest
from .reading import open_table, read_table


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
    """How many of an old session's numbers lie in these gaps of its channel."""
    return sum(
        max(min(gap["gap_end"], extent.last) - max(gap["gap_start"], extent.first) + 1, 0)
        for gap in gaps
        if gap["session"] == extent.session
    )


def _trades_by_symbol(folder: Path) -> dict[str, int]:
    symbols = open_table(folder, "trades").read(["symbol"])["symbol"]
    return {each["values"]: each["counts"] for each in pc.value_counts(symbols).to_pylist()}


def _lost_symbols(target: Path, staged: Path) -> Iterator[str]:
    """A vendor file's numbers only count its rows, so they cannot show this."""
    now = _trades_by_symbol(staged)
    for symbol, count in _trades_by_symbol(target).items():
        if now.get(symbol, 0) < count:
            yield f"it has {count:,} trades of {symbol}, and this load {now.get(symbol, 0):,}"


def losses(old: Manifest, new: Manifest, target: Path, staged: Path) -> Iterator[str]:
    known = {MANIFEST, *(each.name for each in old.tables.values())}
    for name in sorted({each.name for each in target.iterdir()} - known):
        yield f"it holds {name}, which no load wrote"
    yield from _lost_numbers(old, new, staged)
    if old.protocol in ("csv", "dbn") and (target / "trades.parquet").exists():
        with suppress(pa.ArrowException):  # a damaged table has nothing left to lose
            yield from _lost_symbols(target, staged)


def _lost_numbers(old: Manifest, new: Manifest, staged: Path) -> Iterator[str]:
    """Sessions with no id are numbered by their place in the input, so channels are compared."""
    channels, gaps = _by_channel(new), defaultdict(list)
    columns = ["channel", "session", "gap_start", "gap_end", "reason"]
    for gap in read_table(staged, "gaps", columns).drop_null().to_pylist():
        if gap["reason"] not in ("conflict", "unreadable"):
            gaps[gap["channel"]].append(gap)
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
        elif any(_missing_within(gaps[name], each) > each.missing for each in before):
            yield f"it has numbers of channel {name} that are gaps in this load"
