"""The work of `tickweave vwap`."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from .._io.output import replacing
from .._venues import calendars
from .config import VwapConfig
from .days import Day
from .replay import Replay
from .report import VwapReport, find_warnings, report_day
from .series import SeriesWriter


def compute(
    days: Iterable[Day],
    config: VwapConfig,
    *,
    has_timezone: bool,
    combines_venues: bool,
    out: Path | None,
    overwrite: bool,
    interval_seconds: int,
) -> VwapReport:
    """Each feed's trade date starts afresh. Without a time zone, its calendar gives one.

    A US symbol is one security on every venue, so those venues are always combined.
    """
    report = VwapReport(window_seconds=config.windows, days=[], warnings=[])
    with ExitStack() as stack:
        if out:
            file = stack.enter_context(replacing(out, overwrite=overwrite))
            series = stack.enter_context(closing(SeriesWriter(file, config.windows)))
        for day in days:
            calendar = calendars()[day.calendar]
            zone = config.timezone if has_timezone else calendar.zone
            replay = Replay(
                day,
                msgspec.structs.replace(config, timezone=zone),
                combines_venues=combines_venues or calendar.lists_shares,
            )
            if out:
                series.write_day(replay, interval_seconds * 10**9)
            else:
                list(replay.run(None))
            report.days.append(report_day(replay))
            report.warnings.extend(find_warnings(replay))
    return report
