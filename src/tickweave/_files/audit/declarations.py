"""What the user says of captures: which destinations are one channel, and how long holes wait."""

import os
from collections.abc import Iterable, Mapping
from ipaddress import ip_address

from ..._channel_config import Endpoint, format_endpoint, parse_endpoint
from ..._config import check_count, check_seconds
from ..._errors import InputError
from ..._venues import read_channel_file

UNDECLARED = (-1, 0)
# How long, and how many, packets of a capture wait for a hole before them to be filled.
HOLD_SECONDS = 2.0
HOLD_PACKETS = 1_000_000
MOST_HELD_PACKETS = 10_000_000

Pairing = str | Iterable[str]


def check_hold(seconds: float, packets: int) -> tuple[float, int]:
    return (
        check_seconds("--hold-seconds", seconds),
        check_count("--hold-packets", packets, MOST_HELD_PACKETS),
    )


def lowest_line(destinations: Iterable[Endpoint]) -> Endpoint:
    """Multicast groups come first, so that a retransmission server does not name a channel."""
    return min(destinations, key=lambda each: (not ip_address(each[0]).is_multicast, each))


class Declarations:
    """Groups of destinations, each group one channel. Pairings override the file."""

    def __init__(
        self,
        pairs: Iterable[Pairing] | Mapping[str, Pairing],
        channel_config: str | os.PathLike[str] | None,
    ) -> None:
        self._names: list[str | None] = []
        self._places: dict[Endpoint, tuple[int, int]] = {}
        self._paired: list[Endpoint] = []
        self._config_name = channel_config and os.fspath(channel_config)
        if isinstance(pairs, Mapping):
            for name, lines in pairs.items():
                self._add_pairing(name, lines)
        else:
            for lines in [pairs] if isinstance(pairs, str) else pairs:
                self._add_pairing(None, lines)
        if channel_config is not None:
            for feed in read_channel_file(os.fspath(channel_config))[1]:
                if feed.origin != "retransmit":
                    self._add_group(feed.name, feed.endpoints)

    def _add_group(self, name: str | None, endpoints: list[Endpoint]) -> None:
        for rank, endpoint in enumerate(endpoints):
            self._places.setdefault(endpoint, (len(self._names), rank))
        self._names.append(name)

    def _add_pairing(self, name: str | None, lines: Pairing) -> None:
        if isinstance(lines, str):
            prefix, _, listed = lines.rpartition("=")
            name, lines = name or prefix.strip() or None, listed.split(",")
        endpoints = []
        for line in lines:
            try:
                endpoints.append(parse_endpoint(*line.rpartition(":")[::2]))
            except ValueError:
                example = "224.0.31.1:14310,224.0.32.1:15310"
                raise InputError(f"--pair: {line!r} is not ADDRESS:PORT, as in {example}") from None
            if endpoints[-1] in self._paired:
                raise InputError(f"--pair: {line} is named twice")
            self._paired.append(endpoints[-1])
        if name is not None and name in self._names:
            raise InputError(f"--pair: two channels are named {name!r}")
        self._add_group(name, endpoints)

    def declare(self, address: bytes, port: int) -> tuple[int, int]:
        """The destination's group and its rank in it."""
        return self._places.get((address, port), UNDECLARED)

    def channel_name(self, lowest: Endpoint, stream: str) -> str:
        """Its lowest destination names it, so the name does not depend on the order of inputs."""
        declared = self._names[self._places[lowest][0]] if lowest in self._places else None
        name = declared or format_endpoint(*lowest)
        return f"{name}/{stream}" if stream else name

    def warnings(self, seen: set[Endpoint]) -> list[str]:
        found = [
            f"--pair names {format_endpoint(*endpoint)}, which carries no feed in the input"
            for endpoint in self._paired
            if endpoint not in seen
        ]
        if self._config_name and not (seen - set(self._paired)) & self._places.keys():
            found.append(f"{self._config_name} lists none of the input's destinations")
        return found
