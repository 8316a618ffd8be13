"""Decides which of a day's trades share a figure, and gives the core a key for each figure."""

from collections import defaultdict
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .._tables.gaps import GapRow
from .._tables.groups import distinct_texts
from .days import Day

Keys = tuple[str, ...]


class Instrument(NamedTuple):
    """`venue` is set only where the symbol has a figure for each of several venues."""

    symbol: str
    venue: str | None


def _to_list(texts: Any) -> list[Any]:
    """This is several times as fast as to_pylist."""
    return list(texts.to_numpy(zero_copy_only=False))


class Instruments:
    """A key is a number as text, so the core's limits on the length of names never apply.

    One name can mean different things on two venues, as a spot pair and a perpetual do. So each
    venue has its own figure, unless `combines_venues` is set. With `lists_untraded`, the
    symbols of the day's directory that have no trade get keys too, since a gap may hide some.
    """

    def __init__(self, day: Day, *, combines_venues: bool, lists_untraded: bool = False) -> None:
        self._venue, self._combines_venues = day.venue, combines_venues
        # Trades bear an instrument's id until its definition comes.
        self._defined = {
            str(row["instrument_id"]): row["symbol"]
            for row in day.definitions
            if day.venue.defines_instruments and row["display_factor"]
        }
        names = ["symbol", "venue", "channel"]
        sources = distinct_texts(day.read_trades(names), names)
        sources = sources.filter(sources["symbol"].is_valid())
        symbols, venues, channels = (_to_list(sources[name]) for name in names)
        self.traded = set(map(self._name, symbols))
        for row in day.definitions if lists_untraded else ():
            if row["symbol"] is not None and self._name(row["symbol"]) not in self.traded:
                for column, name in zip((symbols, venues, channels), names, strict=True):
                    column.append(row[name])
        self._venues: dict[str, tuple[str | None, ...]] = {}
        for name, venue in zip(map(self._name, symbols), venues, strict=True):
            if venue not in (known := self._venues.get(name, ())):
                self._venues[name] = (*known, venue)
        self._is_any_split = any(map(self._is_split, self._venues))
        self.listed: list[Instrument] = []
        self._keys: dict[Instrument, str] = {}
        keys = list(map(self._key, symbols, venues))
        self._key_of_symbol = {} if self._is_any_split else dict(zip(symbols, keys, strict=True))
        traded_on: dict[tuple[str, str | None], dict[str, None]] = defaultdict(dict)
        for key, venue, channel in zip(keys, venues, channels, strict=True):
            traded_on["venue", venue][key] = traded_on["channel", channel][key] = None
        self._scopes = {name: tuple(keys) for name, keys in traded_on.items()}

    def _name(self, symbol: str) -> str:
        return str(self._defined.get(symbol, symbol))

    def _is_split(self, name: str) -> bool:
        return not self._combines_venues and len(self._venues.get(name, ())) > 1

    def _key(self, symbol: str, venue: str | None) -> str:
        name = self._name(symbol)
        instrument = Instrument(name, venue if self._is_split(name) else None)
        if instrument not in self._keys:
            self._keys[instrument] = str(len(self.listed))
            self.listed.append(instrument)
        return self._keys[instrument]

    def venues_of(self, instrument: Instrument) -> list[str]:
        is_split = self._is_split(instrument.symbol)
        own = [instrument.venue] if is_split else self._venues.get(instrument.symbol, ())
        return sorted(filter(None, own))

    def keys_of(self, rows: Any) -> Any:
        """Return each row's key. Every row must have a symbol."""
        symbols = rows["symbol"].dictionary_encode()
        codes, venues = symbols.indices, [None]
        if self._is_any_split:
            coded = rows["venue"].dictionary_encode()
            venues += coded.dictionary.to_pylist()
            venue_codes = pc.add(coded.indices.cast(pa.int64()), 1).fill_null(0)
            codes = pc.add(pc.multiply(codes.cast(pa.int64()), len(venues)), venue_codes)
        used = codes.dictionary_encode()
        distinct = used.dictionary.to_numpy()
        names = _to_list(symbols.dictionary.take(distinct // len(venues)))
        if self._is_any_split:
            keys = list(map(self._key, names, (venues[at] for at in distinct % len(venues))))
        else:
            keys = list(map(self._key_of_symbol.__getitem__, names))
        return pa.DictionaryArray.from_arrays(used.indices, pa.array(keys, pa.string()))

    def of_channel(self, channel: str) -> Keys | None:
        """Return the keys that may be the channel's, or None if that is all of them."""
        own, unplaced = (self._scopes.get(("channel", name), ()) for name in (channel, None))
        keys = tuple(dict.fromkeys(own + unplaced)) if unplaced else own
        return None if len(keys) == len(self.listed) else keys

    def touched_by(self, gap: GapRow) -> Keys | None:
        """Return the keys whose figures the gap touches, or None for all."""
        # The list of a loss names only those of the channel's instruments that are known
        # to have missed an update, and others may have too.
        if self._venue.numbers_updates and (gap.symbols is None or gap.reason == "lost"):
            return None if gap.channel is None else self.of_channel(gap.channel)
        is_any_venue = gap.venue is None or self._combines_venues
        if gap.symbols is None:
            keys = self._scopes.get(("venue", gap.venue))
            return None if is_any_venue or not keys or len(keys) == len(self.listed) else keys
        return tuple(
            self._key(symbol, venue)
            for symbol in gap.symbols
            for venue in self._venues.get(self._name(symbol), [gap.venue])
            if is_any_venue or venue in (gap.venue, None)
        )
