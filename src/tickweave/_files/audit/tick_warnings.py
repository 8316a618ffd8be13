"""Says, with a remedy, everything in an audit of tick files that is in doubt."""

import unicodedata
from collections.abc import Iterator

from ..._io.tick_files import TickFile
from ..._reports.results import ChannelReport, InputReport
from ..._results import Health


def about_files(
    files: list[TickFile], inputs: list[InputReport], *, has_output: bool
) -> Iterator[str]:
    for file, read in zip(files, inputs, strict=True):
        if file.left_out_last_row:
            yield (
                f"{read.name}: its last row has no line end, so it may be cut short and is left "
                "out; if it is whole, end the file with a newline"
            )
        elif file.source.was_cut:
            yield f"{read.name}: it is cut short; all before the cut is kept"
        if read.records == 0:
            yield f"{read.name} holds no ticks"
        if lacking := [name for name in ("price", "volume") if name not in file.found]:
            yield (
                f"{read.name} has no {' or '.join(lacking)} column, so ticks are compared "
                f"without; if it has another name, give --column {lacking[0]}=NAME"
            )
        if has_output and file.unread:
            listed = ", ".join(map(repr, file.unread[:30]))
            yield f"{read.name}: --out holds only the Arbiter's columns, and leaves out {listed}"


def about_regions(health: Health) -> Iterator[str]:
    first_spellings: dict[str, str] = {}
    for name in health.regions:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (first := first_spellings.setdefault(plain, name)) != name:
            yield f"{first!r} and {name!r} are two regions, since names are compared as given"


def about_counts(health: Health, channel: ChannelReport, retracted: int) -> Iterator[str]:
    inverted = sum(region.inverted_arrivals for region in health.regions.values())
    counted = {
        "ticks emitted again, over ttl_seconds after their twin; raise it in --config": (
            health.expired_repeats
        ),
        "signatures evicted inside the TTL, whose copies may repeat; raise max_signatures in "
        "--config": health.capacity_evictions,
        "ticks with another price or volume under an id already used": channel.conflicts,
        "times that ids started again, after which a gap can go unseen; add a session column": (
            channel.restarts
        ),
        "copies further out of time order than the reorder horizon, whose wins went to another "
        "region; sort the file by receipt time": inverted,
        "lone ids far beyond the rest, taken as corrupt and not as the end of a gap": retracted,
    }
    yield from (f"{text}: {count:,}" for text, count in counted.items() if count)
