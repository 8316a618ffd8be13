"""Gives each exported symbol its instrument id, its publisher and the scale of its prices."""

from fractions import Fraction
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._errors import InputError
from .._files.vendors.databento_records import DECIMALS
from .._replay.blocks import BookKind, FileChannel, RowBlock
from .._tables.groups import group_rows
from .._tables.selection import list_symbols
from .._venues import venue_of
from .._venues.datasets import publisher_of

_KEY = ["channel", "symbol", "instrument_id", "display_factor"]


class _Key(NamedTuple):
    """What the input calls an instrument. The channel and the symbol are indexes of its names."""

    channel: int
    symbol: int
    instrument_id: int
    display_factor: float


class Catalogue(NamedTuple):
    """The arrays have a value for each code. An instrument whose id is 0 is left out."""

    dataset: str
    ids: dict[str, int]  # of each symbol
    instrument_ids: Any
    publishers: Any
    multipliers: Any  # a price times its multiplier, over its divisor, counts billionths
    divisors: Any
    size_divisors: Any
    symbols: list[str]
    unscaled: set[str]  # the symbols that are left out, since they have no display factor


def _publisher(channel: FileChannel) -> tuple[str, int]:
    return publisher_of(channel.name, venue_of(channel.protocol).mic or channel.venue)


def _check_channels(keys: list[_Key], names: RowBlock) -> str:
    """Return the dataset. Two copies of one symbol would count its trades and its orders twice."""
    publishers = {at: _publisher(names.channels[at]) for at in {key.channel for key in keys}}
    if len(datasets := sorted({dataset for dataset, _ in publishers.values()})) > 1:
        raise InputError(
            f"a DBN file holds one dataset, but the input has {list_symbols(datasets)}; "
            "export each on its own"
        )
    sources: dict[tuple[int, int], str] = {}
    for key in keys:
        channel = names.channels[key.channel]
        name = channel.name or ""
        if channel.books == BookKind.NONE:  # ids that start again go on as channel NAME/2
            name = name.partition("/")[0]
        if (other := sources.setdefault((publishers[key.channel][1], key.symbol), name)) != name:
            raise InputError(
                f"{names.symbols[key.symbol]} comes on two channels, {other} and {name}, which a "
                "DBN file cannot tell apart; export each on its own"
            )
    return datasets[0]


class Instruments:
    """Codes count up from 0, in the order in which the instruments first have a record."""

    def __init__(self) -> None:
        self._codes: dict[_Key, int] = {}

    def codes_of(self, records: Any) -> Any:
        keys, places, starts = group_rows(pa.table({name: records[name] for name in _KEY}), _KEY)
        listed = list(map(_Key, *keys.to_pydict().values()))
        for at in np.argsort(places[starts[:-1]]).tolist():
            self._codes.setdefault(listed[at], len(self._codes))
        codes = np.empty(len(records), np.int32)
        codes[places] = np.repeat([self._codes[key] for key in listed], np.diff(starts))
        return codes

    def _defined(self, names: RowBlock) -> list[_Key | None]:
        """Records from before an instrument's definition take their name and factor from it."""
        later: dict[tuple[int, int], _Key] = {}
        found: list[_Key | None] = []
        for key in reversed(self._codes):
            if key.display_factor:
                later[key.channel, key.instrument_id] = key
            needs_factor = venue_of(names.channels[key.channel].protocol).defines_instruments
            found.append(later.get((key.channel, key.instrument_id)) if needs_factor else key)
        return found[::-1]

    def catalogue(self, names: RowBlock) -> Catalogue:
        """A symbol keeps the venue's id, unless it has none or another symbol has had that one."""
        defined = self._defined(names)
        keys = [key for key in defined if key]
        unscaled = {
            names.symbols[k.symbol] for k, own in zip(self._codes, defined, strict=True) if not own
        }
        if not keys:
            raise InputError(
                "no definition gives the display factor that prices in currency units need, for "
                f"{list_symbols(unscaled)}; give --definitions"
            )
        dataset, ids, taken = _check_channels(keys, names), dict[str, int](), {0}
        for key in keys:
            if key.instrument_id not in taken and names.symbols[key.symbol] not in ids:
                ids[names.symbols[key.symbol]] = key.instrument_id
                taken.add(key.instrument_id)
        free = (each for each in count(1) if each not in taken)
        for symbol in dict.fromkeys(names.symbols[key.symbol] for key in keys):
            ids[symbol] = ids.get(symbol) or next(free)

        def describe(key: _Key | None) -> tuple[int, ...]:
            if key is None:
                return 0, 0, 1, 1, 1
            channel = names.channels[key.channel]
            scale = Fraction(f"{key.display_factor or 1:.{DECIMALS}f}") * 10**DECIMALS
            ratio = (scale / 10**channel.price_decimals).as_integer_ratio()
            number = ids[names.symbols[key.symbol]]
            return number, _publisher(channel)[1], *ratio, 10**channel.size_decimals

        columns = np.array(list(map(describe, defined)), np.int64).T
        symbols = [names.symbols[key.symbol] if key else "" for key in defined]
        return Catalogue(dataset, ids, *columns, symbols, unscaled)  # type: ignore[call-arg]
