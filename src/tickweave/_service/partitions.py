"""[[partition]] tables. A loader and its processors can share them, and each uses its own keys."""

from typing import Annotated, Any

from .._config.tables import ONE_OR_MORE, Name, Texts, from_tables, matching, reject_unknown_keys
from .._errors import InputError
from .._handler.config import TUNING_KEYS, Channel, Cpu, read_channel
from .role import RoleFile

MOST_PARTITIONS = 256

_Symbol = Annotated[str, matching(r"[\x00-\x7f]{1,32}", "a symbol of up to 32 ASCII letters")]
_NOT_TUNED = ("max_orders", "max_symbols", "cache_age_seconds", "recovery_timeout_seconds")
_KEYS = [
    *("name", "lines", "retransmit", "interface", "symbols", "channels", "cpu", "vwap"),
    *(key for key in TUNING_KEYS if key not in _NOT_TUNED),
]


class Partition(Channel):
    """A channel of the relay, and what is sent on it."""

    name: Name
    symbols: Annotated[list[_Symbol], ONE_OR_MORE] = []
    channels: Texts = []
    cpu: Cpu | None = None
    vwap: dict[str, Any] = {}


def _read_partition(table: dict[str, Any]) -> Partition:
    reject_unknown_keys(table, _KEYS)
    return read_channel(Partition, table, protocol="relay")


def read_partitions(file: RoleFile) -> list[Partition]:
    partitions = from_tables(
        "partition", file.tables("partition"), _read_partition, MOST_PARTITIONS
    )
    owners: dict[tuple[object, ...], str] = {}
    for partition in partitions:
        claims = [
            *(("line", each.address, each.interface, each.source) for each in partition.lines),
            *(("symbol", symbol) for symbol in partition.symbols),
        ]
        for claim in claims:
            if (owner := owners.setdefault(claim, partition.name)) != partition.name:
                both = f"partitions {owner!r} and {partition.name!r}"
                raise InputError(f"{both} both have the {claim[0]} {claim[1]}")
    return partitions
