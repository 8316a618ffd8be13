"""Redundant copies of a market data feed go in; one exact, ordered, audited stream comes out."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._arbiter import Arbiter
    from ._audit.arbitrate import arbitrate
    from ._audit.report import Report
    from ._core import SequenceTracker, Verdict
    from ._enums import AlarmKind, Outcome, RegionStatus, SequenceStatus
    from ._errors import InputError
    from ._results import (
        Alarm,
        CacheStats,
        Claim,
        Durations,
        Gap,
        Health,
        RegionHealth,
        TrackerStats,
        WinStatistics,
    )

__version__ = "0.1.0"

__all__ = [
    "Alarm",
    "AlarmKind",
    "Arbiter",
    "CacheStats",
    "Claim",
    "Durations",
    "Gap",
    "Health",
    "InputError",
    "Outcome",
    "RegionHealth",
    "RegionStatus",
    "Report",
    "SequenceStatus",
    "SequenceTracker",
    "TrackerStats",
    "Verdict",
    "WinStatistics",
    "arbitrate",
]

# Searched in order, lightest first, so that a name loads nothing heavier than it needs.
_HOMES = ("_enums", "_errors", "_results", "_core", "_arbiter", "_audit.report", "_audit.arbitrate")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home in _HOMES if name in __all__ else ():
            members = vars(import_module(f"{__name__}.{home}"))
            if name in members:
                return globals().setdefault(name, members[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
