"""The [[source]] and [[region]] tables. docs/regions.md describes each."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import msgspec

from .._config import MAX_REGIONS, check_count, choose, errors_at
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
from .._venues.websocket import WEBSOCKET_VENUES
from .frames import Subscription


def find_function(key: str, given: object) -> Callable[..., Any]:
    """Return the given function, or the one that the text "module:name" names."""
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
        if self.ca is not None:
            trusting_context(self.ca)

    def _check_venue(self) -> None:
        if self.venue and self.parser is None:
            self.venue = choose("venue", self.venue, tuple(WEBSOCKET_VENUES))
        if self.venue not in (WEBSOCKET_VENUES if self.parser is None else (None,)):
            raise ValueError(f"give either a parser, or a venue: {' or '.join(WEBSOCKET_VENUES)}")
        if not self.venue:
            if self.symbols or self.stream:
                raise ValueError("with a parser, name the symbols and stream in subscribe's frames")
            return
        venue = WEBSOCKET_VENUES[self.venue]
        self.stream = stream = self.stream or venue.streams[0]
        if stream not in venue.streams:
            raise ValueError(f"stream must be {' or '.join(venue.streams)}, not {stream!r}")
        if not self.symbols:
            raise ValueError("symbols must name at least one")
        for url in filter(None, [self.url, *self.regions.values()]):
            if venue.check_url:
                venue.check_url(url, stream)

    def subscribed_symbols(self, url: str) -> list[str] | None:
        """Return the only symbols that the venue should send, or None if it may send others."""
        venue = WEBSOCKET_VENUES.get(self.venue or "")
        if not venue or self.subscribe or (venue.url_subscribes and venue.url_subscribes(url)):
            return None
        return sorted({*self.symbols, *map(str.upper, self.symbols)})

    def subscription(self) -> Subscription:
        if self.venue and self.stream:
            venue = WEBSOCKET_VENUES[self.venue]
            request = msgspec.json.encode(venue.subscription(self.symbols, self.stream)).decode()
            parse, requests = venue.parser_of(self.stream), [request]
            idle_seconds, ping_seconds = venue.idle_seconds, venue.ping_seconds
        else:
            parse, requests, idle_seconds, ping_seconds = self.parser, [], 10.0, 2.0
        return Subscription(
            parse,
            [*requests, *self.subscribe],
            self.idle_seconds or idle_seconds,
            self.keep_alive_seconds or ping_seconds or (2.0 if self.keep_alive else None),
            self.keep_alive,
            self.ca,
            self.venue or "",
            self.stream or "",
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
