"""VWAP's settings. Arguments and a [vwap] table of TOML both convert into them."""

from array import array
from functools import cache
from typing import Annotated, Any

from msgspec import Meta

from .._config.tables import ONE_OR_MORE, Table, within
from .._core import VWAP_CROSSES, row_layout
from .._daily_sessions import check_time_of_day, check_zone, session_starts

JUMP_MARGIN_SECONDS = 1800


@cache
def condition_bits() -> dict[str, int]:
    """The conditions that our own decoders give, as the core knows them."""
    return {name: 1 << bit for bit, name in enumerate(row_layout()[1]["conditions"])} | VWAP_CROSSES


def _check_condition(name: str) -> None:
    """Any text may be a source's own code, unless it looks like a slip for one of our names."""
    if name not in condition_bits():
        from difflib import get_close_matches

        if near := get_close_matches(name.lower(), condition_bits(), n=1, cutoff=0.8):
            raise ValueError(f"excluded_conditions: {name!r} is unknown; did you mean {near[0]!r}?")


_Window = Annotated[int, within(1, 86_400)]
_Windows = Annotated[tuple[_Window, ...], ONE_OR_MORE, Meta(min_length=1, max_length=8)]


class VwapConfig(Table):
    """docs/vwap.md says what each setting means."""

    window_seconds: _Windows = (300,)
    session_start: Any = None  # text, or TOML's own time of day
    timezone: str = "UTC"
    excluded_conditions: tuple[str, ...] = ("non_printable",)
    kept_trades: Annotated[int, within(1, 10**9)] = 1_000_000
    max_symbols: Annotated[int, within(1, 16_000_000)] = 1_000_000
    max_jump_seconds: Annotated[int, within(1, 10**9)] | None = None

    def __post_init__(self) -> None:
        if len(set(self.window_seconds)) < len(self.window_seconds):
            raise ValueError(f"window_seconds holds a window twice: {list(self.window_seconds)}")
        if self.session_start is not None:
            self.session_start = check_time_of_day(self.session_start).isoformat()
        check_zone(self.timezone)
        for name in self.excluded_conditions:
            _check_condition(name)

    @property
    def jump_seconds(self) -> int:
        return self.max_jump_seconds or max(self.window_seconds) + JUMP_MARGIN_SECONDS

    @property
    def session_starts(self) -> "array[int]":
        """The start of every day's session, in nanoseconds."""
        return session_starts(self.session_start, self.timezone)

    def for_core(self, *, notices_late_join: bool = False) -> dict[str, Any]:
        """Whoever knows where its feed began marks a late join itself, as a gap."""
        bits = condition_bits()
        return {
            "windows": self.window_seconds,
            "session_starts": self.session_starts,
            "excluded_conditions": sum({bits.get(name, 0) for name in self.excluded_conditions}),
            "kept_trades": self.kept_trades,
            "max_symbols": self.max_symbols,
            "max_jump_seconds": self.jump_seconds,
            "notices_late_join": notices_late_join,
        }
