"""The core's events, under the names that a listener knows them by."""

from typing import Any

from .._enums import IssueKind, Phase, RecoveryResult
from .results import Event

# In the order of tw_happening.
_STARTED, _STOPPED, _BEGINS, _ENDS, _ISSUE = range(5)
_PLAIN_NAMES = {_STARTED: "on_started", _STOPPED: "on_stopped", _ISSUE: "on_issue"}
_PHASE_NAMES = {
    Phase.INSTRUMENT_RECOVERY: "instrument_recovery",
    Phase.MARKET_RECOVERY: "market_recovery",
    Phase.RETRANSMISSION: "tcp_recovery",
    Phase.REALTIME: "realtime_processing",
}
_PREFIXES = {_BEGINS: "on_", _ENDS: "on_end_of_"}

EVENT_NAMES = {*_PLAIN_NAMES.values()} | {
    prefix + name for prefix in _PREFIXES.values() for name in _PHASE_NAMES.values()
}


def read_event(raw: dict[str, Any], channel: str) -> Event:
    happening, phase = raw["happening"], tuple(Phase)[raw["phase"]]
    is_of_phase = happening in _PREFIXES
    is_recovery = is_of_phase and phase != Phase.REALTIME
    return Event(
        name=_PREFIXES[happening] + _PHASE_NAMES[phase] if is_of_phase else _PLAIN_NAMES[happening],
        channel=channel,
        time_ns=raw["time_ns"],
        result=tuple(RecoveryResult)[raw["result"]] if is_recovery and happening == _ENDS else None,
        kind=tuple(IssueKind)[raw["issue"]] if happening == _ISSUE else None,
        attempt=raw["attempt"] if is_recovery else None,
        first=raw["first"] or None,
        last=raw["last"] or None,
        detail=raw["detail"],
    )
