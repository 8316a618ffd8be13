"""Turns an arbiter's raw counters into health, win statistics and advice."""

import math

import msgspec

from .._config import to_ns
from .._core import ArbiterCore
from .._enums import RegionStatus
from .._results import Durations, Health, RegionHealth, WinStatistics
from .config import ArbiterConfig

# A setting is "near" once this share of it is in use.
NEAR_TTL = 0.5
NEAR_CAP = 0.8

# A suggested setting leaves this much room over what was measured.
TTL_MARGIN = 4
CAP_MARGIN = 2

_STATUSES = tuple(RegionStatus)


def _percentage(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0


def _round_up(value: float) -> float:
    """Round up to two significant digits."""
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{math.ceil(round(value / 10.0**exponent, 6))}e{exponent}")


def regional_health(core: ArbiterCore, now_ns: int) -> dict[str, RegionHealth]:
    readings = {name: core._region_health(id_, now_ns) for id_, name in enumerate(core._regions())}
    rolling = core._rolling_wins()
    recent, emitted = sum(rolling), sum(each["first_arrivals"] for each in readings.values())
    regions = {}
    for (name, raw), recent_wins in zip(readings.items(), rolling, strict=False):
        duplicates = raw["cross_region_duplicates"] + raw["same_region_duplicates"]
        last_ns = raw["last_receipt_ns"]
        derived = {
            "status": _STATUSES[raw["status"]],
            "messages": raw["first_arrivals"] + duplicates,
            "duplicates": duplicates,
            "win_percentage": _percentage(raw["first_arrivals"], emitted),
            "rolling_win_percentage": _percentage(recent_wins, recent),
            "seconds_since_last_message": None if last_ns is None else (now_ns - last_ns) / 1e9,
        }
        regions[name] = msgspec.convert(raw | derived, RegionHealth)
    return regions


def win_statistics(core: ArbiterCore) -> dict[str, WinStatistics]:
    statistics = {}
    for id_, (name, health) in enumerate(regional_health(core, 0).items()):
        lag = core._lag(id_)
        statistics[name] = WinStatistics(
            wins=health.first_arrivals,
            win_percentage=health.win_percentage,
            rolling_win_percentage=health.rolling_win_percentage,
            lag_ns=Durations(**lag) if lag else None,
            lag_histogram=core._lag_histogram(id_),
        )
    return statistics


def _suggest_ttl(core: ArbiterCore, config: ArbiterConfig) -> float | None:
    lags = [core._lag(id_) for id_ in range(len(core._regions()))]
    worst_ns = max((lag["p999"] for lag in lags if lag), default=0)
    expired = core._expired_lag()
    if expired and expired["count"] > 1:  # a single one may be a wild stamp
        worst_ns = max(worst_ns, expired["p50"])
    if worst_ns < NEAR_TTL * to_ns(config.ttl_seconds):
        return None
    return _round_up(TTL_MARGIN * worst_ns / 1e9)


def _suggest_cap(core: ArbiterCore, config: ArbiterConfig) -> int | None:
    sample = math.ceil(NEAR_CAP * config.max_signatures)
    took_ns, ttl_ns = core._time_to_fill(sample), to_ns(config.ttl_seconds)
    if took_ns is None or took_ns >= ttl_ns:
        return None
    # Stamps too coarse to show a rate show only that the cap was reached.
    in_one_ttl = sample * ttl_ns / took_ns if took_ns else config.max_signatures
    return min(int(_round_up(CAP_MARGIN * in_one_ttl)), 10**9)


def health(core: ArbiterCore, config: ArbiterConfig, now_ns: int) -> Health:
    figures = core._counters() | {
        "regions": regional_health(core, now_ns),
        "suggested_ttl_seconds": _suggest_ttl(core, config),
        "suggested_max_signatures": _suggest_cap(core, config),
    }
    return msgspec.convert(figures, Health)
