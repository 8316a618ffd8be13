"""The symbols and the times that a reader is asked for, and what to say if there are none."""

import datetime as dt
import difflib
import re
from collections.abc import Collection, Iterable
from numbers import Integral
from typing import NamedTuple, Self

from .._config import END_OF_TIME
from .._errors import InputError, InputTypeError

Time = int | str | dt.date

START_OF_TIME = -END_OF_TIME
MOST_LISTED = 20

# As nanoseconds these are all before 1974, and as coarser units they include today.
_COARSER_TIMES = range(10**8, 10**17)

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_FRACTION = re.compile(r"[.,]\d{6}(\d{1,3})")


def read_time(name: str, value: Time) -> int:
    """Return nanoseconds since 1970, from those, an aware datetime or ISO text.

    A date alone is midnight UTC. A time of day with no zone is refused, since it may be meant as
    the exchange's.
    """
    extra_ns = getattr(value, "nanosecond", 0)  # a pandas Timestamp has them
    if (isinstance(value, Integral) and not isinstance(value, bool)) or (
        isinstance(value, str) and re.fullmatch(r"\d{10,}", value)
    ):
        if (time_ns := int(value)) in _COARSER_TIMES:
            raise InputError(
                f"{name} must be in nanoseconds, and {value} looks like a coarser unit; text such "
                "as 2024-05-08T13:30:00Z also serves"
            )
    else:
        moment: object = value
        if isinstance(value, str):
            extra_ns = int(found[1].ljust(3, "0")) if (found := _FRACTION.search(value)) else 0
            text = value.strip().upper()
            try:
                moment = dt.datetime.fromisoformat(text + "T00Z" * (len(text) <= len("YYYY-MM-DD")))
            except ValueError:
                raise InputError(
                    f"{name} must be a time such as 2024-05-08T13:30:00Z, not {value!r}"
                ) from None
        elif type(value) is dt.date:
            moment = dt.datetime.combine(value, dt.time(), dt.UTC)
        if not isinstance(moment, dt.datetime):
            raise InputTypeError(
                f"{name} must be nanoseconds, an aware datetime or ISO text, not {value!r}"
            )
        if moment.utcoffset() is None:
            raise InputError(f"{name} needs a time zone, such as Z or -05:00: {value!s}")
        time_ns = (moment - _EPOCH) // dt.timedelta(microseconds=1) * 1000 + extra_ns
    if not START_OF_TIME <= time_ns <= END_OF_TIME:
        raise InputError(f"{name} must be from the year 1678 to 2261, not {value!s}")
    return time_ns


def format_time(time_ns: int) -> str:
    seconds, fraction = divmod(time_ns, 10**9)
    moment = _EPOCH + dt.timedelta(seconds=seconds)
    return f"{moment:%Y-%m-%dT%H:%M:%S}" + f".{fraction:09}".rstrip("0").rstrip(".") + "Z"


def list_symbols(known: Collection[str], wanted: Iterable[str] = ()) -> str:
    """Name some of the known symbols, and first those that look like the wanted ones."""
    by_capitals = {name.upper(): name for name in known}
    near = [
        by_capitals[match]
        for name in list(wanted)[:3]
        for match in difflib.get_close_matches(name.upper(), by_capitals, 2)
    ]
    shown = list(dict.fromkeys([*near, *sorted(known)]))[:MOST_LISTED]
    more = f" and {len(known) - len(shown):,} more" if len(known) > len(shown) else ""
    return ", ".join(shown) + more if shown else "none"


class Selection(NamedTuple):
    """`symbols` is None for all. `start_ns` is inclusive and `end_ns` exclusive, on `ts_event`."""

    symbols: frozenset[str] | None = None
    start_ns: int = START_OF_TIME
    end_ns: int = END_OF_TIME

    @classmethod
    def of(
        cls,
        symbols: str | Iterable[str | int] | None,
        start: Time | None = None,
        end: Time | None = None,
    ) -> Self:
        """Check a caller's arguments. One text is one symbol, and a number is an instrument id."""
        if not isinstance(symbols, Iterable | None) or isinstance(symbols, bytes):
            raise InputTypeError(f"symbols must be a list of symbols, not {symbols!r}")
        listed = [symbols] if isinstance(symbols, str) else symbols
        names = None if listed is None else frozenset(map(str, listed))
        if names is not None and not names:
            raise InputError("symbols is empty; leave it out to have every symbol")
        start_ns = START_OF_TIME if start is None else read_time("start", start)
        end_ns = END_OF_TIME if end is None else read_time("end", end)
        if start_ns >= end_ns:
            raise InputError(
                f"the time range is empty: start {format_time(start_ns)} is not before "
                f"end {format_time(end_ns)}"
            )
        return cls(names, start_ns, end_ns)

    @property
    def has_times(self) -> bool:
        return (self.start_ns, self.end_ns) != (START_OF_TIME, END_OF_TIME)

    def check_symbols(self, known: Collection[str]) -> None:
        """Raise if a symbol that is asked for is not among those of the input."""
        if unknown := sorted((self.symbols or frozenset()).difference(known)):
            raise InputError(
                f"the input has no symbol {', '.join(map(repr, unknown[:MOST_LISTED]))}; "
                f"its symbols are {list_symbols(known, unknown)}"
            )

    def empty_range_error(self, first_ns: int, last_ns: int) -> InputError:
        """The error for a range with no event in it, given the input's first and last events."""
        bounds = [f"from {format_time(self.start_ns)}"] * (self.start_ns != START_OF_TIME)
        bounds += [f"before {format_time(self.end_ns)}"] * (self.end_ns != END_OF_TIME)
        return InputError(
            f"the time range is empty: there is no event {' and '.join(bounds)}; the input's "
            f"events run from {format_time(first_ns)} to {format_time(last_ns)}"
        )
