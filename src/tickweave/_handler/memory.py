"""Fits a handler's default limits to the address space that the process is allowed."""

from msgspec.structs import replace

from .._config.address_space import share_that_fits
from .config import Channel

# The core's defaults for the limits that take address space, and about what each unit takes.
_LIMITS = {
    "queue_packets": (1_000_000, 320),
    "queue_bytes": (1 << 30, 2),
    "max_orders": (20_000_000, 192),
    "max_symbols": (1_000_000, 3000),
}
_DEFAULT_BYTES = sum(count * size for count, size in _LIMITS.values())


def fit_to_address_space(channels: list[Channel]) -> list[Channel]:
    """Under `ulimit -v`, lower the limits that were not given."""
    share = share_that_fits(_DEFAULT_BYTES * len(channels))
    if share == 1:
        return channels
    lowered = {name: int(count * share) for name, (count, _) in _LIMITS.items()}
    return [
        replace(each, **{name: getattr(each, name) or count for name, count in lowered.items()})
        for each in channels
    ]
