"""The [[source]] and [[region]] tables. docs/regions.md describes each."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from .._config import MAX_REGIONS, check_count, errors_at
from .._config.tables import (
    Name,
    PathText,
    Seconds,
    Table,
    Texts,
    convert,
    convert_value,
    from_tables,
)
from .._errors import InputError
from .._merge.settings import MOST_SOURCES, StreamSettings
from .._net.addresses import split_url
from .._net.tls import trusting_context
from . import venues


def find_function(key: str, given: object) -> Callable[..., Any]:
    """Itself, or the one that "module:name" names."""
    try:
        found = pkgutil.resolve_name(given) if isinstance(given, str) else given
    except Exception as error:
        raise ValueError(f"{key}: cannot find {given!r}, as MODULE:NAME: {error!r}") from None
    if not callable(found) or inspect.iscoroutinefunction(found):
        raise TypeError(f"{key} must be a function that is not async, not {given!r}")
    return found  # type: ignore[no-any-return]


def _check_url(url: object) -> str:
    if split_url(str(url), ("ws", "wss")).username is not None:
        raise ValueError("a WebSocket's URL cannot have a user name or a password")
    return str(url)


class Source(Table):
    """An ingest node gives `url`, and an arbiter gives `regions`, a URL for each."""

    name: Name = ""
    venue: str | None = None
    symbols: Texts = []
    stream: str | None = None
    url: Any = None  # text, or an object that prints as a URL
    regions: dict[str, Any] = {}
    parser: Any = None
    subscribe: Texts = []
    keep_alive: str | None = None
    keep_alive_seconds: Seconds | None = None
    idle_seconds: Seconds | None = None
    ca: PathText | None = None

    def __post_init__(self) -> None:
        self.venue = self.venue and self.venue.lower()
        self.url = None if self.url is None else _check_url(self.url)
        self.regions = {
            convert_value(f"region {name!r}", name, Name): _check_url(url)
            for name, url in self.regions.items()
        }
        self.parser = self.parser and find_function("parser", self.parser)
        self._check_venue()
        for url in filter(None, [self.url, *self.regions.values()]):
            self._check_route(url)
        if self.ca is not None:
            trusting_context(self.ca)

    def _check_venue(self) -> None:
        if self.venue not in (("coinbase", "binance") if self.parser is None else (None,)):
            raise ValueError("give either a parser, or a venue: coinbase or binance")
        if self.stream not in ((None, "trade", "aggTrade") if self.venue == "binance" else (None,)):
            raise ValueError(f"stream is Binance's, and is trade or aggTrade, not {self.stream!r}")
        if self.venue and not self.symbols:
            raise ValueError("symbols must name at least one")
        if self.parser and self.symbols:
            raise ValueError("with a parser, name the symbols in the frames of subscribe")

    def _check_route(self, url: str) -> None:
        """At any other path, Binance's futures accept this subscription and then send nothing."""
        parts = split_url(url, ("ws", "wss"))
        is_futures = parts.hostname == "fstream.binance.com" and self.stream == "aggTrade"
        if is_futures and not parts.path.startswith("/market/"):
            raise ValueError(
                "Binance's futures send aggTrade only at wss://fstream.binance.com/market/ws"
            )

    def subscribed_symbols(self, url: str) -> list[str] | None:
        """Return the only symbols that the venue should send, or None if it may send others."""
        if self.parser or self.subscribe or "@" in unquote(url):
            return None
        return sorted({*self.symbols, *map(str.upper, self.symbols)})

    def make_venue(self, url: str) -> venues.Venue:
        if self.venue == "coinbase":
            venue = venues.coinbase(self.symbols)
        elif self.venue == "binance":
            is_combined = split_url(url, ("ws", "wss")).path.endswith("/stream")
            venue = venues.binance(self.symbols, self.stream or "trade", is_combined=is_combined)
        else:
            venue = venues.Venue(self.parser, (), 10.0, 2.0)
        return venue._replace(
            requests=[*venue.requests, *self.subscribe],
            idle_seconds=self.idle_seconds or venue.idle_seconds,
            keep_alive_seconds=self.keep_alive_seconds
            or venue.keep_alive_seconds
            or (self.keep_alive and 2.0)
            or None,
            keep_alive=self.keep_alive,
            ca=self.ca,
        )


class Region(Table):
    """A region whose copies come from an ingest node."""

    name: Name
    url: Any

    def __post_init__(self) -> None:
        self.url = _check_url(self.url)


def read_sources(tables: Iterable[Mapping[str, Any]]) -> list[Source]:
    """A source with no name takes its venue's."""
    read = partial(convert, Source)
    return from_tables(
        "source", tables, read, MOST_SOURCES, lambda table, _: str(table.get("venue", "")).lower()
    )


class StreamConfig(NamedTuple):
    """`token` and `ca` are for the nodes."""

    sources: list[Source]
    regions: list[Region]
    settings: StreamSettings
    token: str | None
    ca: str | None

    @property
    def region_names(self) -> list[str]:
        direct = (name for source in self.sources for name in source.regions)
        return list(dict.fromkeys([*direct, *(each.name for each in self.regions)]))


def read_stream(
    sources: Iterable[Mapping[str, Any]],
    regions: Iterable[Mapping[str, Any]],
    settings: StreamSettings,
    token: str | None,
    ca: str | None,
) -> StreamConfig:
    nodes = from_tables("region", regions, partial(convert, Region), MOST_SOURCES)
    config = StreamConfig(read_sources(sources), nodes, settings, token, ca)
    for source in config.sources:
        with errors_at(f"source {source.name!r}"):
            if source.url or not source.regions:
                raise ValueError(
                    'give regions, as in {a = "wss://...", b = "wss://..."}, and no url'
                )
            for name in source.regions.keys() & {each.name for each in config.regions}:
                raise ValueError(f"region {name!r} is an ingest node's")
    if not config.region_names:
        raise InputError("it needs a source, or a region's ingest node")
    check_count("the number of regions", len(config.region_names), MAX_REGIONS)
    return config
