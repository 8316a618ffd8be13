"""A stream's settings. docs/regions.md describes each."""

import datetime as dt
import os
from dataclasses import dataclass

from .._config import check_count, check_seconds
from .._daily_sessions import session_starts

MOST_SOURCES = 256


@dataclass(kw_only=True)
class StreamSettings:
    hole_wait_seconds: float = 0.25
    ttl_seconds: float = 10.0
    max_signatures: int = 1_000_000
    silence_threshold_seconds: float = 5.0
    max_delay_seconds: float = 10.0
    alarm_interval_seconds: float = 10.0
    max_symbols: int = 100_000
    max_held: int = 1_000_000
    stamped_on: str = "arbiter"
    session_start: str | dt.time | None = None
    timezone: str = "UTC"
    first_id: int = 1
    signed_prices: bool = False
    archive: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for key in self.__annotations__:
            if key.endswith("_seconds"):
                check_seconds(key, getattr(self, key))
        limits = {"max_signatures": 10**9, "max_symbols": 10**6, "max_held": 10**8}
        for key, most in limits.items():
            check_count(key, getattr(self, key), most)
        if self.stamped_on not in ("arbiter", "nodes"):
            raise ValueError(f"stamped_on must be arbiter or nodes, not {self.stamped_on!r}")
        if type(self.first_id) is not int or self.first_id < 0:
            raise ValueError(f"first_id must be an integer from 0 up, not {self.first_id!r}")
        if type(self.signed_prices) is not bool:
            raise ValueError(f"signed_prices must be true or false, not {self.signed_prices!r}")
        self.session_starts = session_starts(self.session_start, self.timezone)
        self.archive = None if self.archive is None else os.fspath(self.archive)
