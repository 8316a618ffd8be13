"""Fits a handler's default limits to the address space that the process is allowed."""

import resource
from pathlib import Path

from msgspec.structs import replace

from .config import Channel

# The core's defaults for the limits that take address space, and about what each unit takes.
_LIMITS = {
    "queue_packets": (1_000_000, 320),
    "queue_bytes": (1 << 30, 2),
    "max_orders": (20_000_000, 144),
    "max_symbols": (1_000_000, 1500),
}
_DEFAULT_BYTES = sum(count * size for count, size in _LIMITS.values())

# Below this share of the defaults a real feed would not fit, so it is better to refuse to start.
_LEAST_SHARE = 1 / 256


def fit_to_address_space(channels: list[Channel]) -> list[Channel]:
    """Under `ulimit -v`, lower the limits that were not given until they take half of what is left.

    Memory is reserved for each limit at the start, although it is touched only as it is used.
    """
    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    if allowed == resource.RLIM_INFINITY:
        return channels
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    share = max((allowed - used) / 2 / (_DEFAULT_BYTES * len(channels)), _LEAST_SHARE)
    if share >= 1:
        return channels
    lowered = {name: int(count * share) for name, (count, _) in _LIMITS.items()}
    return [
        replace(each, **{name: getattr(each, name) or count for name, count in lowered.items()})
        for each in channels
    ]
