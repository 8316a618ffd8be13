"""Reads captures, through the same audit as `arbitrate`, and ITCH files, into the C decoder."""

import datetime as dt
from collections.abc import Iterator, Mapping
from contextlib import closing

from .._channel_config import Endpoint
from .._core import DecodingError, itch_length
from .._errors import InputError
from .._io.inputs import Input
from .._reports.results import Report
from .._tables.calendars import CALENDARS, date_in_name
from .._tables.gaps import GapRow, gap_batch
from .audit.arbitrate import explain_no_feed
from .audit.captures import Decoded, arbitrate_captures
from .audit.declarations import Declarations
from .collector import Collector
from .options import Options
from .summary import Emit, Summary

PIECE_SIZE = 1 << 19
MOST_NAMED = 1024  # more unreadable destinations than this share one gap row


def is_binary_file(head: bytes) -> bool:
    """Whether it starts with a length, and an ITCH message of that length.

    Some tools write 0 for every length. Then the next message must start in the same way.
    """
    if len(head) < 3 or head[0] != 0 or not (length := itch_length(head[2])):
        return False
    return head[1] == length or (head[1] == 0 and not any(head[2 + length : 4 + length]))


def _about_messages(summary: Summary) -> Iterator[str]:
    for date, day in summary.days.items():
        for counts, text in (
            (day.unknown, "of types that are not decoded"),
            (day.malformed, "that have the wrong length or an impossible value"),
        ):
            if counts:
                listed = ", ".join(
                    f"{n:,} of message type {name}" for name, n in counts.most_common(10)
                )
                yield f"{date}: skipped messages {text}: {listed}"


def _audit(
    sources: list[Input], options: Options, declared: Declarations, collector: Collector
) -> tuple[Report, list[Decoded]]:
    channels: list[Decoded] = []
    try:
        report = arbitrate_captures(
            sources,
            protocol=options.protocol,
            clock="capture" if collector.is_muted else options.clock,
            declarations=declared,
            hold_seconds=options.hold_seconds,
            hold_packets=options.hold_packets,
            output=None,
            as_pcapng=False,
            decoder=collector.decoder,
            decoded=channels,
        )
        collector.decoder.finish([index for index, each in enumerate(channels) if each.cut])
    except DecodingError as error:
        raise InputError(f"{sources[0].name}: number {error.args[1]}: {error.args[0]}") from None
    return report, channels


def _read_definitions(
    path: str, options: Options, declared: Declarations, collector: Collector
) -> None:
    with Input(path, lambda _: None) as source:
        collector.is_muted = True
        _audit([source], options, declared, collector)
        collector.is_muted = False
    if collector.summary.protocol != "mdp3" or not collector.has_definitions():
        raise InputError(f"--definitions: {path} holds no CME instrument definitions")


def _add_report(
    summary: Summary, report: Report, channels: list[Decoded], sources: list[Input]
) -> None:
    others = {each.name: each.feed for each in channels if not each.is_decoded}
    if not summary.days and others:
        raise InputError(f"{sources[0].name}: there is no decoder for {min(others.values())}")
    if not summary.days:
        raise InputError(explain_no_feed(report))
    skipped = list(_about_messages(summary))
    has_messages = any(day.messages for day in summary.days.values())
    if summary.protocol == "moldudp64" and skipped and not has_messages:
        cause = f"this MoldUDP64 feed is not Nasdaq ITCH 5.0; {skipped[0]}"
        raise InputError(f"{sources[0].name}: {cause}")
    summary.lines = {
        channel.name: sorted({line.name.partition(" ")[0] for line in channel.lines})
        for channel in report.channels
    }
    summary.duplicates = sum(each.duplicates for each in report.channels if each.name not in others)
    summary.warnings = [*report.warnings, *skipped]
    summary.warnings += [
        f"{name} is left out: there is no decoder for {feed}" for name, feed in others.items()
    ]


def _late_renames(lines: dict[str, list[str]], used: set[str]) -> dict[str, str]:
    """A channel is named after its lowest line, which may have come only after its first rows."""
    return {
        old: name
        for name, destinations in lines.items()
        for old in used - lines.keys()
        if old.partition("/")[0] in destinations
    }


def read_captures(
    sources: list[Input], options: Options, emit: Emit, renames: Mapping[str, str]
) -> Summary:
    options.allow_only(
        "captures",
        "clock",
        "pairs",
        "channel_config",
        "definitions",
        "hold_seconds",
        "hold_packets",
    )
    declared = Declarations(options.pairs, options.channel_config)
    named: dict[int, str] = {}

    def name_channel(index: int, lowest: Endpoint, stream: str) -> str:
        name = named.setdefault(index, declared.channel_name(lowest, stream))
        return renames.get(name, name)

    with closing(Collector(options, emit, name_channel)) as collector:
        if "definitions" in options.files():
            _read_definitions(options.files()["definitions"], options, declared, collector)
            named.clear()
        report, channels = _audit(sources, options, declared, collector)
        summary = collector.finish()
    _add_report(summary, report, channels, sources)
    names = report.unreadable if len(report.unreadable) <= MOST_NAMED else [None]
    hidden = [GapRow(name, None, None, "unreadable", None, None, None, None) for name in names]
    for date in summary.days if hidden else ():
        emit(gap_batch(date, hidden))
    summary.clock = options.clock
    summary.renames = _late_renames(summary.lines, set(named.values()) - renames.keys())
    return summary


def _read_binary_file(
    source: Input, collector: Collector, session: str, time_ns: int
) -> Iterator[str]:
    has_lengths = any(source.head()[:2])  # otherwise a 0 at the end does not mark it
    piece, kept, offset, seq = memoryview(bytearray(PIECE_SIZE)), 0, 0, 1
    while size := source.readinto(piece[kept:]):
        used, seq, cause = collector.decoder.read_binary_file(
            piece[: kept + size], session, time_ns, seq
        )
        offset += used
        if cause:
            raise InputError(f"{source.name}: offset {offset}: message {seq}: {cause}")
        kept += size - used
        piece[:kept] = bytes(piece[used : used + kept])
    is_marked = bytes(piece[:kept]) == b"\0\0" and has_lengths and not source.was_cut
    is_cut = bool(kept or source.was_cut) and not is_marked
    collector.decoder.finish([0] if is_cut else [], [0] if is_marked else [])
    if is_cut:
        yield f"{source.name}: offset {offset}: the file is cut short; all before it is kept"


def read_binary_files(sources: list[Input], options: Options, emit: Emit) -> Summary:
    """Such a file has no date in it, and no numbers by which copies could be merged."""
    options.allow_only("ITCH files")
    dated: dict[dt.date, Input] = {}
    for source in sources:
        date = options.date or date_in_name(source.path)
        if date is None:
            raise InputError(f"{source.name}: an ITCH file does not say its date; give --date")
        if dated.setdefault(date, source) is not source:
            raise InputError(f"{dated[date].name} and {source.name} are both ITCH files of {date}")
    warnings: list[str] = []
    with closing(Collector(options, emit, None)) as collector:
        for date, source in sorted(dated.items()):
            if (named := date_in_name(source.path)) not in (None, date):
                warnings.append(f"{source.name}: its name says {named}, but --date is {date}")
            start_ns = CALENDARS["us-equities"].midnight_ns(date)
            warnings += _read_binary_file(source, collector, date.isoformat(), start_ns)
        summary = collector.finish()
    if not any(day.messages for day in summary.days.values()):
        raise InputError(f"{sources[0].name}: offset 0: it holds no ITCH messages")
    summary.warnings = [*warnings, *_about_messages(summary)]
    return summary
