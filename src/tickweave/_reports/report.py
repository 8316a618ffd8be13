"""The report of an arbitration, as one file that needs nothing else."""

from typing import Any

from .._config import DAY_NS
from . import charts, wording
from .findings import Findings, judge
from .overview import summarise
from .pages import render_page
from .results import ChannelReport, History, Report
from .series import Series, in_columns, read_series, without_wild_stamps

# With more channels than this, the pictures are coarser and the lists shorter.
FEW_CHANNELS = 16
COLUMNS, COARSE_COLUMNS = 120, 32
GAPS_LISTED, FEWER_GAPS_LISTED = 20, 3

_CLOCKS = {
    "capture": "the capture's own timestamps",
    "metamako": "the Metamako hardware timestamps",
    "exablaze": "the Exablaze hardware timestamps",
    "receipt": "the receipt times in the files",
}


def _pictures(series: Series, most_columns: int) -> dict[str, Any] | None:
    if not series.wins.any():
        return None
    columns = in_columns(series, most_columns)
    most_missed, most_missing = int(columns.missed.max()), int(columns.missing.max())
    peak = int(columns.peak.max())
    return {
        "width": len(columns),
        "column_ns": columns.width_ns,
        "times": charts.time_labels(columns),
        "shares": charts.shares(columns),
        "missed": [charts.bars(row, most_missed, 12) for row in columns.missed],
        "most_missed": columns.missed.max(axis=1).tolist(),
        "missing": charts.bars(columns.missing, most_missing, 12),
        "most_missing": most_missing,
        "peaks": charts.bars(columns.peak, peak, 1),
        "peak": peak,
        "mean_height": round(charts.HEIGHT * series.mean_per_burst / max(peak, 1), 1),
    }


def _section(findings: Findings, history: History, *, is_brief: bool) -> dict[str, Any]:
    channel, series = findings.channel, findings.series
    columns = COARSE_COLUMNS if is_brief else COLUMNS
    largest = sorted(channel.gaps, key=lambda gap: gap.first - gap.last)
    listed = largest[: FEWER_GAPS_LISTED if is_brief else GAPS_LISTED]
    return {
        "channel": channel,
        "findings": findings,
        "pictures": _pictures(series, columns),
        "leads": charts.leads(history.leads, columns),
        "gaps": sorted(listed, key=lambda gap: gap.ts_recv),
        "left_out": channel.unique - int(series.wins.sum()),
        "missing_left_out": channel.missing - int(series.missing.sum()),
    }


def _trouble(channel: ChannelReport) -> tuple[int, int]:
    return channel.missing + channel.late, sum(line.missed for line in channel.lines)


def render_report(report: Report, histories: list[History]) -> str:
    series = [without_wild_stamps(read_series(history)) for history in histories]
    first_ns = min((each.first_ns for each in series if each), default=None)
    end_ns = max((each.end_ns for each in series if each), default=0)
    dated = first_ns is not None and first_ns // DAY_NS != (end_ns - 1) // DAY_NS
    began_ns = min((each.first_ns or 0 for each in report.inputs if each.records), default=0)
    findings = [
        Findings(channel, judge(channel, history.leads), own, dated, history.unjudged)
        for channel, history, own in zip(report.channels, histories, series, strict=True)
    ]
    sections = [
        _section(own, history, is_brief=len(findings) > FEW_CHANNELS)
        for own, history in zip(findings, histories, strict=True)
    ]
    return render_page(
        "report.html",
        report=report,
        summary=summarise(findings, report.unreadable),
        sections=sorted(sections, key=lambda each: _trouble(each["channel"]), reverse=True),
        clock=_CLOCKS[report.clock],
        first_ns=None if first_ns is None else max(first_ns, began_ns),
        end_ns=end_ns,
        say=wording,
    )
