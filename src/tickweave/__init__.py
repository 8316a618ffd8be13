"""Redundant copies of a market data feed go in; one exact, ordered, audited stream comes out."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Each public name's module. It is imported at first use, so a name loads only what it needs.
_HOMES = {
    "Arbiter": "_arbiter.arbiter",
    "arbitrate": "_files.audit.arbitrate",
    "Report": "_reports.results",
    "SequenceTracker": "_core",
    "Verdict": "_core",
    "read_batches": "_files.reading",
    "AlarmKind": "_enums",
    "IssueKind": "_enums",
    "Outcome": "_enums",
    "PacketStatus": "_enums",
    "Phase": "_enums",
    "RecoveryResult": "_enums",
    "RegionStatus": "_enums",
    "RowFlag": "_enums",
    "SequenceStatus": "_enums",
    "InputError": "_errors",
    "Feed": "_feed",
    "Handler": "_handler.handler",
    "NULL": "_handler.records",
    "Record": "_handler.records",
    "Records": "_handler.records",
    "Book": "_handler.results",
    "Event": "_handler.results",
    "HandlerChannelHealth": "_handler.results",
    "HandlerHealth": "_handler.results",
    "Level": "_handler.results",
    "Order": "_handler.results",
    "get_cmake_dir": "_locations",
    "get_include": "_locations",
    "get_library": "_locations",
    "Subscriber": "_publish.subscriber",
    "VwapUpdate": "_publish.update",
    "Alarm": "_results",
    "CacheStats": "_results",
    "ChannelHealth": "_results",
    "Claim": "_results",
    "Delivery": "_results",
    "Durations": "_results",
    "FeedHealth": "_results",
    "Gap": "_results",
    "Health": "_results",
    "LineHealth": "_results",
    "RegionHealth": "_results",
    "TrackerStats": "_results",
    "WinStatistics": "_results",
    "DayReport": "_store.backfill",
    "backfill": "_store.backfill",
    "LoadReport": "_store.load",
    "load": "_store.load",
    "read_store": "_store.reading",
    "Batch": "_tables.schemas",
    "LastTrade": "_venues.messages",
    "Trade": "_venues.messages",
    "TradeGap": "_venues.messages",
    "TradeStream": "_websocket.stream",
    "CheckReport": "_store.verify.findings",
    "verify": "_store.verify.verify",
    "VwapFigure": "_vwap.results",
    "VwapFigures": "_vwap.results",
    "VwapStats": "_vwap.results",
    "Vwap": "_vwap.vwap",
}

if TYPE_CHECKING:
    from ._arbiter.arbiter import Arbiter as Arbiter
    from ._core import SequenceTracker as SequenceTracker
    from ._core import Verdict as Verdict
    from ._enums import AlarmKind as AlarmKind
    from ._enums import IssueKind as IssueKind
    from ._enums import Outcome as Outcome
    from ._enums import PacketStatus as PacketStatus
    from ._enums import Phase as Phase
    from ._enums import RecoveryResult as RecoveryResult
    from ._enums import RegionStatus as RegionStatus
    from ._enums import RowFlag as RowFlag
    from ._enums import SequenceStatus as SequenceStatus
    from ._errors import InputError as InputError
    from ._feed import Feed as Feed
    from ._files.audit.arbitrate import arbitrate as arbitrate
    from ._files.reading import read_batches as read_batches
    from ._handler.handler import Handler as Handler
    from ._handler.records import NULL as NULL
    from ._handler.records import Record as Record
    from ._handler.records import Records as Records
    from ._handler.results import Book as Book
    from ._handler.results import Event as Event
    from ._handler.results import HandlerChannelHealth as HandlerChannelHealth
    from ._handler.results import HandlerHealth as HandlerHealth
    from ._handler.results import Level as Level
    from ._handler.results import Order as Order
    from ._locations import get_cmake_dir as get_cmake_dir
    from ._locations import get_include as get_include
    from ._locations import get_library as get_library
    from ._publish.subscriber import Subscriber as Subscriber
    from ._publish.update import VwapUpdate as VwapUpdate
    from ._reports.results import Report as Report
    from ._results import Alarm as Alarm
    from ._results import CacheStats as CacheStats
    from ._results import ChannelHealth as ChannelHealth
    from ._results import Claim as Claim
    from ._results import Delivery as Delivery
    from ._results import Durations as Durations
    from ._results import FeedHealth as FeedHealth
    from ._results import Gap as Gap
    from ._results import Health as Health
    from ._results import LineHealth as LineHealth
    from ._results import RegionHealth as RegionHealth
    from ._results import TrackerStats as TrackerStats
    from ._results import WinStatistics as WinStatistics
    from ._store.backfill import DayReport as DayReport
    from ._store.backfill import backfill as backfill
    from ._store.load import LoadReport as LoadReport
    from ._store.load import load as load
    from ._store.reading import read_store as read_store
    from ._store.verify.findings import CheckReport as CheckReport
    from ._store.verify.verify import verify as verify
    from ._tables.schemas import Batch as Batch
    from ._venues.messages import LastTrade as LastTrade
    from ._venues.messages import Trade as Trade
    from ._venues.messages import TradeGap as TradeGap
    from ._vwap.results import VwapFigure as VwapFigure
    from ._vwap.results import VwapFigures as VwapFigures
    from ._vwap.results import VwapStats as VwapStats
    from ._vwap.vwap import Vwap as Vwap
    from ._websocket.stream import TradeStream as TradeStream
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = import_module(f"{__name__}.{_HOMES[name]}")
        return globals().setdefault(name, getattr(home, name))

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
