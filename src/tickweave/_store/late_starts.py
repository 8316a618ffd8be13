"""Finds the late starts of a stored day.

The answer depends on the date before, which another load may bring. So it is worked out again when
the store is read, and does not depend on the order of the loads.
"""

import datetime as dt
from contextlib import suppress
from pathlib import Path

from .._errors import InputError
from .._files.late_starts import Starts, find_starts
from .._files.summary import SessionExtent
from .manifest import Manifest, read_manifest

_LONGEST_BREAK_DAYS = 7


def _read_sessions_before(partition: Path, manifest: Manifest) -> list[SessionExtent]:
    """Return the sessions of the feed's previous trade date, if it is stored."""
    for days in range(1, _LONGEST_BREAK_DAYS + 1):
        with suppress(InputError):
            date = manifest.date - dt.timedelta(days)
            return read_manifest(partition.with_name(f"date={date}")).sessions
    return []


def read_starts(partition: Path, manifest: Manifest) -> Starts:
    may_carry_on = any(each.first > 1 for each in manifest.sessions)
    return find_starts(
        manifest.sessions,
        _read_sessions_before(partition, manifest) if may_carry_on else [],
        manifest.covers_ns,
        manifest.trade_calendar.opening_ns(manifest.date),
    )
