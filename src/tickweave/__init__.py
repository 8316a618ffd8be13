"""Redundant copies of a market data feed go in; one exact, ordered, audited stream comes out."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._arbiter import Arbiter
    from ._audit.arbitrate import arbitrate
    from ._audit.report import Report
    from ._core import SequenceTracker, Verdict
    from ._decode.reading import read_batches
    from ._enums import (
        AlarmKind,
        IssueKind,
        Outcome,
        PacketStatus,
        Phase,
        RecoveryResult,
        RegionStatus,
        RowFlag,
        SequenceStatus,
    )
    from ._errors import InputError
    from ._feed import Feed
    from ._live.handler import Handler
    from ._live.records import NULL, Record, Records
    from ._live.results import Book, Event, HandlerChannelHealth, HandlerHealth, Level, Order
    from ._locations import get_cmake_dir, get_include, get_library
    from ._publish.subscriber import Subscriber
    from ._publish.update import VwapUpdate
    from ._results import (
        Alarm,
        CacheStats,
        ChannelHealth,
        Claim,
        Delivery,
        Durations,
        FeedHealth,
        Gap,
        Health,
        LineHealth,
        RegionHealth,
        TrackerStats,
        WinStatistics,
    )
    from ._store.backfill import DayReport, backfill
    from ._store.load import LoadReport, load
    from ._store.reading import read_store
    from ._tables.schemas import Batch
    from ._trades.messages import LastTrade, Trade, TradeGap
    from ._trades.stream import TradeStream
    from ._verify.findings import CheckReport
    from ._verify.verify import verify
    from ._vwap.figure import VwapFigure
    from ._vwap.results import VwapFigures, VwapStats
    from ._vwap.vwap import Vwap

__version__ = "0.1.0"

__all__ = [
    "NULL",
    "Alarm",
    "AlarmKind",
    "Arbiter",
    "Batch",
    "Book",
    "CacheStats",
    "ChannelHealth",
    "CheckReport",
    "Claim",
    "DayReport",
    "Delivery",
    "Durations",
    "Event",
    "Feed",
    "FeedHealth",
    "Gap",
    "Handler",
    "HandlerChannelHealth",
    "HandlerHealth",
    "Health",
    "InputError",
    "IssueKind",
    "LastTrade",
    "Level",
    "LineHealth",
    "LoadReport",
    "Order",
    "Outcome",
    "PacketStatus",
    "Phase",
    "Record",
    "Records",
    "RecoveryResult",
    "RegionHealth",
    "RegionStatus",
    "Report",
    "RowFlag",
    "SequenceStatus",
    "SequenceTracker",
    "Subscriber",
    "TrackerStats",
    "Trade",
    "TradeGap",
    "TradeStream",
    "Verdict",
    "Vwap",
    "VwapFigure",
    "VwapFigures",
    "VwapStats",
    "VwapUpdate",
    "WinStatistics",
    "arbitrate",
    "backfill",
    "get_cmake_dir",
    "get_include",
    "get_library",
    "load",
    "read_batches",
    "read_store",
    "verify",
]

# Searched in order, lightest first, so that a name loads nothing heavier than it needs.
_HOMES = (
    "_enums",
    "_errors",
    "_locations",
    "_results",
    "_core",
    "_arbiter",
    "_vwap.vwap",
    "_feed",
    "_publish.subscriber",
    "_trades.messages",
    "_live.results",
    "_live.records",
    "_live.handler",
    "_audit.report",
    "_audit.arbitrate",
    "_decode.reading",
    "_tables.schemas",
    "_store.load",
    "_store.backfill",
    "_store.reading",
    "_verify.verify",
)

_OWN_HOMES = {"TradeStream": ("_trades.stream",)}  # no other name needs what it loads

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home in _OWN_HOMES.get(name, _HOMES) if name in __all__ else ():
            members = vars(import_module(f"{__name__}.{home}"))
            if name in members:
                return globals().setdefault(name, members[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
