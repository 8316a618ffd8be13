"""[[partition]] tables. A loader and its processors can share them, and each uses its own keys."""

from dataclasses import dataclass
from typing import Any

from .._config import check_count, check_name, check_texts, errors_at, reject_unknown_keys
from .._errors import InputError
from .._handler.config import COUNTS, DURATIONS, Channel, Settings, read_channels
from .role_file import RoleFile

MOST_PARTITIONS = 256
LONGEST_SYMBOL = 32

_OWN_KEYS = ["symbols", "channels", "cpu", "vwap"]
_NOT_TUNED = ("max_orders", "max_symbols", "cache_age_seconds", "recovery_timeout_seconds")
_RELAY_KEYS = [
    *("name", "lines", "retransmit", "interface"),
    *(key for key in (*DURATIONS, *COUNTS) if key not in _NOT_TUNED),
]


@dataclass(frozen=True, slots=True)
class Partition:
    name: str
    relay: Channel
    symbols: list[str]
    channels: list[str]
    cpu: int | None
    vwap: dict[str, Any]


def _read_partition(name: str, table: dict[str, Any]) -> Partition:
    relay = {key: table[key] for key in _RELAY_KEYS if key in table}
    try:
        [channel] = read_channels([relay | {"name": name, "protocol": "relay"}])
    except (TypeError, ValueError) as error:
        raise ValueError(str(error).removeprefix(f"channel {name!r}: ")) from None
    symbols, vwap = check_texts("symbols", table.get("symbols", [])), table.get("vwap", {})
    for symbol in symbols:
        if not (symbol.isascii() and len(symbol) <= LONGEST_SYMBOL):
            raise ValueError(f"{symbol!r} is not a symbol of up to {LONGEST_SYMBOL} ASCII letters")
    if not isinstance(vwap, dict):
        raise TypeError(f"vwap must be a table of [vwap]'s keys, not {vwap!r}")
    channels = check_texts("channels", table.get("channels", []))
    return Partition(name, channel, symbols, channels, Settings(cpu=table.get("cpu")).cpu, vwap)


def read_partitions(file: RoleFile) -> list[Partition]:
    tables = file.tables("partition")
    check_count("the number of partitions", len(tables), MOST_PARTITIONS)
    partitions, owners = list[Partition](), dict[tuple[str, object], str]()
    for table in tables:
        name = check_name("each partition's name", table.get("name"))
        reject_unknown_keys(f"partition {name!r}", table, _RELAY_KEYS + _OWN_KEYS)
        with errors_at(f"partition {name!r}"):
            partitions.append(partition := _read_partition(name, table))
        claims: dict[tuple[str, object], str] = {
            ("name", name): name,
            **{("line", place): place.address for place in partition.relay.places["lines"]},
            **{("symbol", symbol): symbol for symbol in partition.symbols},
        }
        for claim in claims.keys() & owners.keys():
            both = f"partitions {owners[claim]!r} and {name!r}"
            raise InputError(f"{both} both have the {claim[0]} {claims[claim]}")
        owners |= dict.fromkeys(claims, name)
    return partitions
