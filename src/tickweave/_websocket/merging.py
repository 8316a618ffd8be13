"""A running stream: its connections, its links to nodes, and the merger that they feed."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from .._merge.freshness import StatusLog, region_delay_ns, region_status, seconds_since_progress
from .._merge.inlet import RegionInlet
from .._merge.merger import TICKS_IN_A_WAIT, Callback, Merger
from .._net.tasks import every, running
from .._net.tls import trusting_context
from .config import Source, StreamConfig
from .connection import Connection
from .frame_archive import Archives
from .node_link import NodeLink

_REGION_FIGURES = (
    *("messages", "first_arrivals", "duplicates", "inverted_arrivals"),
    *("win_percentage", "rolling_win_percentage"),
)
REVIEW_SECONDS = 0.1


class Merging:
    """It runs once, on one event loop, which alone may call it."""

    def __init__(self, config: StreamConfig, callback: Callback) -> None:
        self._config, self._tls = config, trusting_context(config.ca)
        self._merger = Merger(config.settings, config.region_names, callback, time.time_ns)
        self._archives = Archives(config.settings.archive)
        self._connections: dict[str, Connection] = {}
        self._links = {r.name: NodeLink(r, self._merger, config.token) for r in config.regions}
        self.tasks: list[asyncio.Task[None]] = []

    def fresh_sources(self) -> set[str]:
        """Return the sources of which some region brings new data on time."""
        self._review()
        return self._merger.fresh_sources()

    @property
    def breaks(self) -> int:
        return sum(each.breaks for each in self._links.values())

    def _review(self) -> None:
        self._merger.steps.note(time.time_ns(), time.monotonic_ns())
        self._merger.review()

    async def _keep_reviewing(self) -> None:
        merger, settings = self._merger, self._config.settings
        log = StatusLog(settings, merger.steady())
        while True:
            self._review()
            connected = {name for symbols in merger.sources.values() for name in symbols.regions}
            for region, pulses in merger.pulses_of.items():
                log.review(region, pulses, region in connected, merger.steady())
            await asyncio.sleep(min(REVIEW_SECONDS, settings.silence_threshold_seconds / 4))

    def halt(self) -> None:
        """Take no more frames. Any thread or signal handler may call this.

        Behind a slow callback, the loop could take minutes to hear of a request to stop.
        """
        for connection in list(self._connections.values()):
            connection.halt()
        for link in self._links.values():
            link.is_halted = True

    def _add_connection(self, source: Source, region: str) -> None:
        name, url = f"{source.name}/{region}", source.regions[region]
        inlet = RegionInlet(self._merger, source.name, region)
        inlet.expect_only(source.subscribed_symbols(url))
        archive = self._archives.add(source.name, region, source.venue)
        self._connections[name] = Connection(name, url, source.subscription(), inlet, archive)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Leaving reports every hole, and delivers what waits behind it."""
        merger = self._merger
        async with self._archives.opened():
            for source in self._config.sources:
                for region in source.regions:
                    self._add_connection(source, region)
            works = [each.run() for each in self._connections.values()]
            works += [each.run(self._tls) for each in self._links.values()]
            works += [
                every(merger.settings.hole_wait_seconds / TICKS_IN_A_WAIT, merger.tick),
                every(merger.alarms.poll_seconds, lambda: merger.alarms.poll(merger.arbiter)),
                self._keep_reviewing(),
            ]
            try:
                async with running(*works) as self.tasks:
                    yield
            finally:
                merger.give_up()

    def _clock_of(self, region: str) -> dict[str, Any]:
        link = self._links.get(region) if self._config.settings.stamped_on == "nodes" else None
        if link is None:
            return {"clock_domain": "arbiter", "clock_accuracy_ns": None}
        return {
            key: getattr(link.hello, key, None) for key in ("clock_domain", "clock_accuracy_ns")
        }

    def status(self) -> dict[str, Any]:
        merger, fresh, now_ns = self._merger, self.fresh_sources(), self._merger.steady()
        health, wins = merger.arbiter.get_health(), merger.arbiter.get_regional_win_statistics()
        regions = {
            name: {
                "status": region_status(merger.pulses_of[name], now_ns),
                **{key: getattr(region, key) for key in _REGION_FIGURES},
                "seconds_since_last_message": seconds_since_progress(
                    merger.pulses_of[name], now_ns
                ),
                "delay_ns": region_delay_ns(merger.pulses_of[name]),
                "sources": [s for s, symbols in merger.sources.items() if name in symbols.regions],
                "replayed": merger.replayed[name],
                "unreadable": self._links[name].unreadable if name in self._links else 0,
                "lag_ns": wins[name].lag_ns,
                **self._clock_of(name),
            }
            for name, region in health.regions.items()
        }
        return {
            "stamped_on": self._config.settings.stamped_on,
            "regions": regions,
            "connections": {name: each.status() for name, each in self._connections.items()},
            "stream": {
                "trades": merger.trades,
                **merger.counts,
                "open_gaps": len(merger.open),
                "held": merger.held,
                "capacity_evictions": health.capacity_evictions,
                "saturated": health.saturated,
            },
            "stale_sources": [each for each in merger.sources if each not in fresh],
            "recent_gaps": list(merger.recent_gaps),
            "unarchived": self._archives.unarchived,
        }
