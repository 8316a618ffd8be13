"""Whether each region brings data that is new and on time. Nothing else counts as life.

Progress is a trade that the region had not brought before, or a venue's heartbeat. All waiting is
timed by a clock that cannot step.
"""

import logging
from collections.abc import Iterable

from .._config import to_ns
from .._enums import AlarmKind, RegionStatus
from .settings import StreamSettings

logger = logging.getLogger("tickweave")

LEAST_STEP_NS = 10**8


class WallSteps:
    """Measures how far the wall clock has been stepped since the stream began."""

    def __init__(self) -> None:
        self.total_ns = 0
        self._offset_ns: int | None = None

    def note(self, wall_ns: int, steady_ns: int) -> None:
        offset_ns, before_ns = wall_ns - steady_ns, self._offset_ns
        self._offset_ns = offset_ns
        if before_ns is not None and abs(offset_ns - before_ns) > LEAST_STEP_NS:
            self.total_ns += offset_ns - before_ns

    def correct(self, delay_ns: int) -> int:
        """The step may have broken the clock or mended it, so take the likelier of the delays."""
        return min(delay_ns, delay_ns - self.total_ns, key=abs)


class Pulse:
    """The progress of one region's connection to one source."""

    def __init__(self, settings: StreamSettings) -> None:
        self._silence_ns = to_ns(settings.silence_threshold_seconds)
        self._most_delay_ns = to_ns(settings.max_delay_seconds)
        self.progress_ns: int | None = None  # when it last made any
        self.on_time_ns: int | None = None  # when it last made any that was not delayed
        self.delay_ns: int | None = None  # from the event to its receipt, in that progress

    @property
    def is_delayed(self) -> bool:
        return (self.delay_ns or 0) > self._most_delay_ns

    def note(self, delay_ns: int | None, now_ns: int) -> None:
        """A heartbeat that has no time leaves the delay as it was."""
        self.progress_ns = now_ns
        self.delay_ns = self.delay_ns if delay_ns is None else delay_ns
        if not self.is_delayed:
            self.on_time_ns = now_ns

    def is_fresh(self, now_ns: int) -> bool:
        return self.on_time_ns is not None and now_ns - self.on_time_ns <= self._silence_ns


def region_status(pulses: Iterable[Pulse], now_ns: int) -> RegionStatus:
    heard = [each for each in pulses if each.progress_ns is not None]
    if any(each.is_fresh(now_ns) for each in heard):
        return RegionStatus.ACTIVE
    return RegionStatus.SILENT if heard else RegionStatus.NEVER_SEEN


def region_delay_ns(pulses: Iterable[Pulse]) -> int | None:
    return max((each.delay_ns for each in pulses if each.delay_ns is not None), default=None)


def seconds_since_progress(pulses: Iterable[Pulse], now_ns: int) -> float | None:
    times_ns = [each.progress_ns for each in pulses if each.progress_ns is not None]
    return (now_ns - max(times_ns)) / 1e9 if times_ns else None


class StatusLog:
    """Logs each change in a region's status. Only leaving ACTIVE is limited in rate."""

    def __init__(self, settings: StreamSettings, now_ns: int) -> None:
        self._interval_ns = to_ns(settings.alarm_interval_seconds)
        self._patient_until_ns = now_ns + to_ns(settings.silence_threshold_seconds)
        self._said: dict[str, RegionStatus] = {}
        self._quiet_until_ns: dict[str, int] = {}

    def review(self, region: str, pulses: list[Pulse], is_connected: bool, now_ns: int) -> None:
        status, cause = region_status(pulses, now_ns), ""
        if status is self._said.get(region, RegionStatus.ACTIVE):
            return
        if status is not RegionStatus.ACTIVE:
            if now_ns < self._quiet_until_ns.get(region, self._patient_until_ns):
                return
            self._quiet_until_ns[region] = now_ns + self._interval_ns
            if any(each.is_delayed for each in pulses):
                cause = f": its trades come {(region_delay_ns(pulses) or 0) / 1e9:,.0f} s late"
            elif is_connected:
                cause = ": it is connected, but brings no new trade or heartbeat"
        self._said[region] = status
        level = logging.INFO if status is RegionStatus.ACTIVE else logging.WARNING
        extra = {"alarm": AlarmKind.REGION_STATUS, "region": region}
        logger.log(level, "region %r is %s%s", region, status, cause, extra=extra)
