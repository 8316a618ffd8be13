"""A Report as plain text, the same on a terminal and in a file."""

from collections.abc import Iterator

from msgspec.structs import asdict

from .._printable import printable
from .._reports.results import ChannelReport, GapReport, LineReport, Report
from .._reports.wording import count, moment

MOST_GAPS_SHOWN = 10

_HEADINGS = ("line", "packets", "wins", "share", "missed", "mean lead ns", "p50", "p99", "max")


def format_time(time_ns: int) -> str:
    return f"{moment(time_ns, dated=True, digits=9)} UTC"


def _line_cells(line: LineReport, unique: int) -> tuple[str, ...]:
    lead = line.lead_ns
    leads = (
        (f"{lead.mean:.2f}", str(lead.p50), str(lead.p99), str(lead.max)) if lead else ("-",) * 4
    )
    share = f"{line.wins / unique:.1%}" if unique else "-"
    counts = f"{line.packets:,}", f"{line.wins:,}", share, f"{line.missed:,}"
    return printable(line.name), *counts, *leads


def format_table(rows: list[tuple[str, ...]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        cells = (figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=True))
        yield "  ".join(["", name.ljust(widths[0]), *cells])


def _gap(gap: GapReport, kind: str = "gap") -> str:
    names = {key: getattr(gap, key) for key in ("stream", "channel", "session", "symbol")}
    where = ", ".join(f"{key} {name}" for key, name in names.items() if name is not None)
    numbers = str(gap.first) if gap.first == gap.last else f"{gap.first} to {gap.last}"
    return printable(f"  {kind}: {numbers} ({where}), seen at {format_time(gap.ts_recv)}")


def _channel(channel: ChannelReport) -> Iterator[str]:
    span = "" if channel.first is None else f", numbers {channel.first} to {channel.last}"
    sessions = count(channel.sessions, "session")
    yield printable(f"Channel {channel.name} ({channel.protocol}, {sessions}{span})")
    counts = [
        count(channel.unique, f"unique {channel.unit}"),
        count(channel.duplicates, "duplicate"),
        count(channel.conflicts, "conflict"),
        f"{channel.missing:,} missing in {count(channel.gap_count, 'gap')}",
        *([f"{channel.late:,} too late"] if channel.late else []),
        *([f"{channel.rejected:,} rejected"] if channel.rejected else []),
    ]
    yield "  " + ", ".join(counts)
    headings = ("region", "copies", *_HEADINGS[2:]) if channel.unit == "tick" else _HEADINGS
    yield from format_table(
        [headings, *(_line_cells(line, channel.unique) for line in channel.lines)]
    )
    yield from map(_gap, channel.gaps[:MOST_GAPS_SHOWN])
    if channel.gap_count > MOST_GAPS_SHOWN:
        yield f"  and {channel.gap_count - MOST_GAPS_SHOWN:,} more; --json lists them"
    yield from (_gap(each, "conflict") for each in channel.conflict_ranges[:MOST_GAPS_SHOWN])
    if channel.cut:
        yield "  cut: the input breaks off, so the end of this channel is missing"
    if channel.restarts:
        times = count(channel.restarts, "time")
        yield f"  restart: ids started again {times}, so more may be missing than the gaps show"


def render(report: Report) -> str:
    records = count(sum(source.records for source in report.inputs), "record")
    lines = [f"Read {records} from {count(len(report.inputs), 'input')}, by {report.clock} time"]
    skipped = [f"{n:,} {key.replace('_', ' ')}" for key, n in asdict(report.skipped).items() if n]
    if skipped:
        lines.append(f"Skipped: {', '.join(skipped).replace('udp', 'UDP')}")
    for channel in report.channels:
        lines += ["", *_channel(channel)]
    for name in report.unreadable[:MOST_GAPS_SHOWN]:
        lines += ["", printable(f"Unreadable: the snap length has cut the packets to {name}")]
    return "\n".join(lines)
