"""Says, with a place and a remedy, everything in an audit that was skipped or is in doubt."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any

from ..._core import PROTOCOLS
from ..._io.inputs import Input

# In the order of tw_skip. Traffic that is not UDP is normal, and only counted.
SKIP_REASONS = {
    "not_udp": None,
    "fragment": "IP fragments of datagrams that never became whole",
    "cut_short": "frames cut short by the capture's snap length",
    "bad_header": "frames whose IP or UDP length is impossible",
    "unknown_link": "frames of a link type that is not supported",
}

_READER_TALLIES = {
    "untimed": "records with no possible time of their own, given that of the record before",
    "wild_stamps": "packets stamped over a second from both neighbours, given a neighbour's time",
    "beyond_horizon": "packets further out of time order than the reorder horizon",
}

_NOTICES = {
    "conflict": ("conflicts", "numbers that came again with different bytes; the first was kept"),
    "late": (
        "late",
        "numbers that came after the output had moved past them, and are not in it; "
        "raise --hold-seconds or --hold-packets",
    ),
    "rejected": (
        "rejected",
        "numbers left out as corrupt, since their UDP checksum is wrong, or the packets around "
        "them disagree with their sequence number or session",
    ),
}

MOST_OF_ONE_KIND = 20

Findings = dict[str, Any]  # what _core.run_audit returns, or a part of it


def _at(name: str, tally: Findings, text: str) -> Iterator[str]:
    if tally["count"]:
        yield f"{name}: {text}: {tally['count']:,}, the first at offset {tally['first_offset']}"


def _about_input(source: Input, counters: Findings) -> Iterator[str]:
    if counters["damage"]:
        yield (
            f"{source.name}: offset {counters['cut']['first_offset']}: {counters['damage']}; "
            "all before it is kept, and nothing after it can be read"
        )
    elif counters["cut"]["count"]:
        yield (
            f"{source.name}: offset {counters['cut']['first_offset']}: the last record is cut "
            "short, or its length is damaged; all before it is kept"
        )
    elif source.was_cut:
        yield f"{source.name}: the compressed stream is cut short; all before the cut is kept"
    if counters["dropped"]:
        yield (
            f"{source.name}: the capturing host dropped at least {counters['dropped']:,} packets "
            "itself, so its lines may have lost less than they seem to"
        )
    if counters["frames"] == 0:
        yield f"{source.name} holds no packets"
    for tally, text in zip(counters["skipped"][1:], SKIP_REASONS.values(), strict=True):
        yield from _at(source.name, tally, f"skipped {text}") if text else ()
    for key, text in _READER_TALLIES.items():
        yield from _at(source.name, counters[key], text)


def _about_flow(flow: Findings) -> Iterator[str]:
    if len(flow["protocols"]) > 1:
        either = " and ".join(flow["protocols"])
        yield f"{flow['name']} is skipped, since it fits both {either}; give --protocol"
    text = f"skipped malformed packets to {flow['name']} ({flow['first_fault']})"
    yield from _at(flow["file"], flow["malformed"], text)


def _about_channel(channel: Findings, sources: list[Input]) -> Iterator[str]:
    for kind, (counter, text) in _NOTICES.items():
        notice = channel["notices"][kind]
        if channel[counter]:
            yield (
                f"{channel['name']}: {text}: {channel[counter]:,}, the first being number "
                f"{notice['first_number']} in {sources[notice['first_input']].name} "
                f"at offset {notice['tally']['first_offset']}"
            )
    if channel["uncompared"]:
        yield (
            f"{channel['name']}: {channel['uncompared']:,} duplicates came too long after their "
            "first copy to be timed or compared with it; do the inputs' clocks agree?"
        )
    listed = sum(last - first + 1 for _, first, last, _ in channel["conflict_ranges"])
    if listed < channel["unsettled"]:
        yield f"{channel['name']}: {listed:,} of {channel['unsettled']:,} conflicts listed"
    if len(channel["gaps"]) < channel["gap_count"]:
        yield f"{channel['name']}: {len(channel['gaps']):,} of {channel['gap_count']:,} gaps listed"


def _could_be_one(index: int, one: Findings, other: Findings) -> bool:
    """Return whether two lone lines span much the same numbers, and never differ on one."""
    if (one["protocol"], one["stream"]) != (other["protocol"], other["stream"]):
        return False
    shared = min(one["last"], other["last"]) - max(one["first"], other["first"])
    spanned = max(one["last"], other["last"]) - min(one["first"], other["first"])
    return 2 * shared + 4 >= spanned and not other["told_apart"] >> index & 1


def _about_pairing(channels: list[Findings]) -> Iterator[str]:
    lone = [
        (index, channel)
        for index, channel in enumerate(channels)
        if len(channel["lines"]) == 1 and channel["unique"] and not channel["is_declared"]
    ]
    for (index, one), (_, other) in combinations(lone, 2):
        if _could_be_one(index, one, other):
            lines = ",".join(channel["name"].partition("/")[0] for channel in (one, other))
            yield (
                f"{one['name']} and {other['name']} may be lines of one channel, but had no "
                f"packet in common to prove it; if so, give --pair {lines} or --channel-config"
            )


def _about_strangers(findings: Findings) -> Iterator[str]:
    count = findings["strays"] + sum(f["skipped"] for f in findings["flows"] if not f["protocols"])
    if count:
        yield (
            f"skipped UDP packets that fit no protocol tried: {count:,}; "
            f"if they are a feed, give --protocol ({', '.join(PROTOCOLS)})"
        )


def _at_most(warnings: Iterator[str]) -> Iterator[str]:
    yield from islice(warnings, MOST_OF_ONE_KIND)
    if rest := sum(1 for _ in warnings):
        yield f"and {rest:,} more like that"


def find_warnings(findings: Findings, sources: list[Input]) -> Iterator[str]:
    for source, counters in zip(sources, findings["inputs"], strict=True):
        yield from _about_input(source, counters)
    yield from _at_most(text for flow in findings["flows"] for text in _about_flow(flow))
    for channel in findings["channels"]:
        yield from _about_channel(channel, sources)
    yield from _at_most(_about_pairing(findings["channels"]))
    yield from _about_strangers(findings)
