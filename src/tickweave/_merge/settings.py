"""A stream's settings. docs/regions.md describes each."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from .._config.tables import PathText, Seconds, Table, within
from .._daily_sessions import session_starts

MOST_SOURCES = 256


class StreamSettings(Table, dict=True):
    hole_wait_seconds: Seconds = 0.25
    ttl_seconds: Seconds = 10.0
    max_signatures: Annotated[int, within(1, 10**9)] = 1_000_000
    silence_threshold_seconds: Seconds = 5.0
    max_delay_seconds: Seconds = 10.0
    alarm_interval_seconds: Seconds = 10.0
    max_symbols: Annotated[int, within(1, 10**6)] = 100_000
    max_held: Annotated[int, within(1, 10**8)] = 1_000_000
    stamped_on: Literal["arbiter", "nodes"] = "arbiter"
    session_start: Any = None  # text, or TOML's own time of day
    timezone: str = "UTC"
    first_id: Annotated[int, Meta(ge=0)] = 1
    signed_prices: bool = False
    archive: PathText | None = None

    def __post_init__(self) -> None:
        self.session_starts = session_starts(self.session_start, self.timezone)
