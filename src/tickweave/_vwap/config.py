"""VWAP's settings. Arguments and a [vwap] table of TOML both convert into them."""

from array import array
from collections.abc import Iterable
from functools import cache
from typing import Any

import msgspec

from .._config import check_count
from .._core import VWAP_CROSSES, row_layout
from .._daily_sessions import check_time_of_day, check_zone, session_starts

MOST_WINDOWS = 8
LONGEST_WINDOW_SECONDS = 86_400
JUMP_MARGIN_SECONDS = 1800


@cache
def condition_bits() -> dict[str, int]:
    """The conditions that our own decoders give, as the core knows them."""
    return {name: 1 << bit for bit, name in enumerate(row_layout()[1]["conditions"])} | VWAP_CROSSES


def _check_windows(given: object) -> tuple[int, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    listed = list(given) if several else [given]  # type: ignore[call-overload]
    windows = tuple(check_count("window_seconds", each, LONGEST_WINDOW_SECONDS) for each in listed)
    if not 1 <= len(windows) <= MOST_WINDOWS:
        raise ValueError(
            f"window_seconds must hold 1 to {MOST_WINDOWS} windows, not {len(windows)}"
        )
    if len(set(windows)) < len(windows):
        raise ValueError(f"window_seconds holds a window twice: {list(windows)}")
    return windows


def _check_conditions(given: object) -> tuple[str, ...]:
    """Any text may be a source's own code, unless it looks like a slip for one of our names."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"excluded_conditions must be a list of names, not {given!r}")
    names = tuple(given)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"excluded_conditions must hold text, not {name!r}")
        if name not in condition_bits():
            from difflib import get_close_matches

            if near := get_close_matches(name.lower(), condition_bits(), n=1, cutoff=0.8):
                raise ValueError(
                    f"excluded_conditions: {name!r} is unknown; did you mean {near[0]!r}?"
                )
    return names


class VwapConfig(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Checked when it is made. docs/vwap.md says what each setting means."""

    window_seconds: int | tuple[int, ...] = 300
    session_start: Any = None  # text, or TOML's own time of day
    timezone: str = "UTC"
    excluded_conditions: tuple[str, ...] = ("non_printable",)
    kept_trades: int = 1_000_000
    max_symbols: int = 1_000_000
    max_jump_seconds: int | None = None

    def __post_init__(self) -> None:
        self.window_seconds = _check_windows(self.window_seconds)
        if self.session_start is not None:
            self.session_start = check_time_of_day(self.session_start).isoformat()
        check_zone(self.timezone)
        self.excluded_conditions = _check_conditions(self.excluded_conditions)
        self.kept_trades = check_count("kept_trades", self.kept_trades, 10**9)
        self.max_symbols = check_count("max_symbols", self.max_symbols, 16_000_000)
        if self.max_jump_seconds is not None:
            self.max_jump_seconds = check_count("max_jump_seconds", self.max_jump_seconds, 10**9)

    @property
    def windows(self) -> tuple[int, ...]:
        return _check_windows(self.window_seconds)

    @property
    def jump_seconds(self) -> int:
        return self.max_jump_seconds or max(self.windows) + JUMP_MARGIN_SECONDS

    @property
    def session_starts(self) -> "array[int]":
        """Every day's, in nanoseconds."""
        return session_starts(self.session_start, self.timezone)

    def for_core(self, *, notices_late_join: bool = False) -> dict[str, Any]:
        """Whoever knows where its feed began marks a late join itself, as a gap."""
        bits = condition_bits()
        return {
            "windows": self.windows,
            "session_starts": self.session_starts,
            "excluded_conditions": sum({bits.get(name, 0) for name in self.excluded_conditions}),
            "kept_trades": self.kept_trades,
            "max_symbols": self.max_symbols,
            "max_jump_seconds": self.jump_seconds,
            "notices_late_join": notices_late_join,
        }
