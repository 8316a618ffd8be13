"""Reads captures, through the same audit as `arbitrate`, and venues' files into the decoder."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from .._core import DecodingError
from .._errors import InputError
from .._io.inputs import Input
from .._reports.results import Report
from .._tables.gaps import gap_batch, whole_day
from .._venues import venue_of
from .._venues.calendar import date_in_name
from .._venues.venue import FileFormat
from .audit.arbitrate import explain_no_feed
from .audit.captures import Decoded, arbitrate_captures
from .audit.declarations import Declarations, lowest_line
from .collector import Collector
from .options import Options
from .second_thread import SecondThread
from .summary import Emit, Hindsight, Summary

PIECE_SIZE = 1 << 20
MOST_KEPT = 2 + 65_535  # a piece may end inside a message, whose start is kept for the next
MOST_NAMED = 1024  # more unreadable destinations than this share one gap row


def _about_messages(summary: Summary) -> Iterator[str]:
    for date, day in summary.days.items():
        cause = day.fault or "a message has the wrong length, or an impossible time or value"
        for counts, text in (
            (day.unknown, "of types that are not decoded"),
            (day.malformed, f"that cannot be read (the last because {cause})"),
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
    with Input(path) as source:
        collector.is_muted = True
        _audit([source], options, declared, collector)
        collector.unmute()
    if not collector.venue.defines_instruments or not collector.has_definitions():
        raise InputError(f"--definitions: {path} holds no instrument definitions")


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
    if (cause := venue_of(summary.protocol).foreign_feed_error) and skipped and not has_messages:
        raise InputError(f"{sources[0].name}: {cause}; {skipped[0]}")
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
    sources: list[Input],
    options: Options,
    emit: Emit,
    hindsight: Hindsight,
    make_collector: Callable[..., Collector] = Collector,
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
    named, renames = dict[int, str](), hindsight.renames

    def name_channel(index: int, where: Any) -> tuple[str, str]:
        protocol, stream, lines = where
        name = named.setdefault(index, declared.channel_name(lowest_line(lines), stream))
        return protocol, renames.get(name, name)

    with closing(make_collector(options, emit, name_channel, hindsight.stated_days)) as collector:
        if "definitions" in options.files():
            _read_definitions(options.files()["definitions"], options, declared, collector)
            named.clear()
        report, channels = _audit(sources, options, declared, collector)
        summary = collector.finish()
    _add_report(summary, report, channels, sources)
    names = report.unreadable if len(report.unreadable) <= MOST_NAMED else [None]
    hidden = [whole_day("unreadable", name) for name in names]
    for date in summary.days if hidden else ():
        emit(gap_batch(date, hidden))
    for date in sorted(summary.misdated & summary.days.keys()):
        emit(gap_batch(date, [whole_day("conflict")]))
    if summary.misdated:
        summary.warnings.append(
            "the feed stated its trade date late, so the packets before that are under another date"
        )
    summary.clock = options.clock
    summary.renames = _late_renames(summary.lines, set(named.values()) - renames.keys())
    return summary


def _pieces(source: Input, thread: SecondThread) -> Iterator[memoryview]:
    """Yield the input in pieces. Each has MOST_KEPT free bytes before it, and lasts until the next.

    A file's next piece is read meanwhile. A pipe's is not, since that read could not be stopped.
    """
    piece, spare = (memoryview(bytearray(MOST_KEPT + PIECE_SIZE)) for _ in range(2))
    size = source.readinto(piece[MOST_KEPT:])
    while size:
        read_next = partial(source.readinto, spare[MOST_KEPT:])
        if source.is_file:
            thread.start(read_next)
        yield piece[: MOST_KEPT + size]
        piece, spare, size = spare, piece, thread.wait() if source.is_file else read_next()


def _read_binary_file(
    source: Input, collector: Collector, protocol: str, session: str, time_ns: int
) -> Iterator[str]:
    has_lengths = any(source.head()[:2])  # otherwise a 0 at the end does not mark it
    kept, offset, seq = b"", 0, 1
    for piece in _pieces(source, collector.thread):
        data = piece[MOST_KEPT - len(kept) :]
        data[: len(kept)] = kept
        used, seq, cause = collector.decoder.read_binary_file(protocol, data, session, time_ns, seq)
        offset += used
        if cause:
            raise InputError(f"{source.name}: offset {offset}: message {seq}: {cause}")
        kept = bytes(data[used:])
    is_marked = kept == b"\0\0" and has_lengths and not source.was_cut
    is_cut = bool(kept or source.was_cut) and not is_marked
    collector.decoder.finish([0] if is_cut else [], [0] if is_marked else [])
    if is_cut:
        yield f"{source.name}: offset {offset}: the file is cut short; all before it is kept"


def read_binary_files(
    sources: list[Input],
    file: FileFormat,
    options: Options,
    emit: Emit,
    make_collector: Callable[..., Collector] = Collector,
) -> Summary:
    """Such a file has no date in it, and no numbers by which copies could be merged."""
    options.allow_only(f"{file.title} files")
    venue = venue_of(file.protocol)
    dated: dict[dt.date, Input] = {}
    for source in sources:
        date = options.date or date_in_name(source.path)
        if date is None:
            raise InputError(
                f"{source.name}: this {file.title} file does not say its date; give --date"
            )
        if dated.setdefault(date, source) is not source:
            raise InputError(
                f"{dated[date].name} and {source.name} are both {file.title} files of {date}"
            )
    warnings: list[str] = []
    with closing(
        make_collector(options, emit, lambda *_: (file.protocol, file.protocol), {})
    ) as collector:
        for date, source in sorted(dated.items()):
            if (named := date_in_name(source.path)) not in (None, date):
                warnings.append(f"{source.name}: its name says {named}, but --date is {date}")
            start_ns = venue.calendar.midnight_ns(date)
            warnings += _read_binary_file(
                source, collector, venue.protocol, date.isoformat(), start_ns
            )
        summary = collector.finish()
    if not any(day.messages for day in summary.days.values()):
        raise InputError(f"{sources[0].name}: offset 0: it holds no {file.title} messages")
    summary.warnings = [*warnings, *_about_messages(summary)]
    return summary
