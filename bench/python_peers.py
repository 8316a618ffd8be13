"""What a Python feed handler would write instead, as leanly as it can be written.

None keeps telemetry or looks for gaps. Each function returns the loop to be timed, which takes
rows and returns the number of first arrivals. The peers' logic is written out in the loop, so they
do not even pay for a call.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import md5
from typing import Any

import cachebox
import lru

Rows = list[tuple[Any, ...]]
Loop = Callable[[Rows], int]


def dict_and_deque(size: int, ttl_ns: int) -> Loop:
    seen: dict[tuple[Any, ...], int] = dict.fromkeys(((index,) for index in range(size)), 0)
    order = deque(seen)

    def loop(rows: Rows) -> int:
        get, append, popleft, known, emitted = seen.get, order.append, order.popleft, seen, 0
        for _region, symbol, number, price, volume, now in rows:
            key = (symbol, number, price, volume)
            first = get(key)
            if first is None or now - first >= ttl_ns:
                known[key] = now
                append(key)
                del known[popleft()]
                emitted += 1
        return emitted

    return loop


def _bounded_mapping(cache: Any, ttl_ns: int) -> Loop:
    def loop(rows: Rows) -> int:
        get, known, emitted = cache.get, cache, 0
        for _region, symbol, number, price, volume, now in rows:
            key = (symbol, number, price, volume)
            first = get(key)
            if first is None or now - first >= ttl_ns:
                known[key] = now
                emitted += 1
        return emitted

    return loop


def cachebox_fifo(size: int, ttl_ns: int) -> Loop:
    return _bounded_mapping(cachebox.FIFOCache(size, capacity=size), ttl_ns)


def lru_dict(size: int, ttl_ns: int) -> Loop:
    return _bounded_mapping(lru.LRU(size), ttl_ns)


@dataclass(slots=True)
class Result:
    is_duplicate: bool
    first_region: str
    latency_ms: float | None


def plain_python(size: int, ttl_ns: int) -> Loop:
    """An MD5 text signature, an OrderedDict, a lock and a result object."""
    seen: OrderedDict[str, tuple[str, int]] = OrderedDict()
    lock = threading.Lock()

    def ingest(
        region: str, symbol: str, number: int, price: float, volume: int, now: int
    ) -> Result:
        key = md5(f"{symbol}:{number}:{price}:{volume}".encode()).hexdigest()
        with lock:
            first = seen.get(key)
            if first is not None and now - first[1] < ttl_ns:
                return Result(True, first[0], (now - first[1]) / 1e6)
            seen[key] = (region, now)
            if len(seen) > size:
                seen.popitem(False)
            return Result(False, region, None)

    return verdict_loop(ingest)


def verdict_loop(ingest: Callable[..., Any]) -> Loop:
    def loop(rows: Rows) -> int:
        call, emitted = ingest, 0
        for region, symbol, number, price, volume, now in rows:
            if not call(region, symbol, number, price, volume, now).is_duplicate:
                emitted += 1
        return emitted

    return loop
