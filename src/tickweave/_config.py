"""The configuration tree. Arguments and TOML files both convert into it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from reprlib import repr as shorten
from typing import Any, TypeVar

from ._errors import InputError

T = TypeVar("T")
File = str | os.PathLike[str]

DAY_NS = 86_400 * 10**9
MAX_SECONDS = 1e9
MAX_REGIONS = 32
MOST_SETTINGS_BYTES = 4 << 20
MOST_KEY_PARTS = 64

_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_LONG_DOTTED_KEY = rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}){{{MOST_KEY_PARTS}}}"


def check_seconds(name: str, value: object) -> float:
    """Return a positive duration as a float, or raise."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number of seconds, not {value!r}")
    if not 1e-9 <= value <= MAX_SECONDS:  # type: ignore[operator]
        raise ValueError(
            f"{name} must be from 1e-9 to {MAX_SECONDS:.0e} seconds, not {shorten(value)}"
        )
    return float(value)


def check_count(name: str, value: object, most: int) -> int:
    """Return a positive count as an int, or raise."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not 1 <= int(value) <= most:
        raise ValueError(f"{name} must be from 1 to {most:,}, not {shorten(value)}")
    return int(value)


def check_name(what: str, name: object) -> str:
    """Return a name that is safe as a folder's and in a URL, or raise."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII)):
        raise ValueError(
            f"{what} must be up to 64 letters, digits, _ . or -, not {name!r}; "
            "it starts with a letter or digit"
        )
    return name


def choose(option: str, value: str, choices: tuple[str, ...]) -> str:
    if value.lower() not in choices:
        raise InputError(f"{option} must be one of {', '.join(choices)}, not {value!r}")
    return value.lower()


def to_ns(seconds: float) -> int:
    return round(seconds * 1e9)


def _check_names(name: str, value: object, most: int, *, allow_none: bool) -> tuple[Any, ...]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list of names, not {value!r}")
    names = tuple(value)
    for item in names:
        if not isinstance(item, str) and not (allow_none and item is None):
            raise TypeError(f"{name} must hold text, not {item!r}")
        if item == "":
            raise ValueError(f"{name} holds an empty name")
    if len(set(names)) > most:
        raise ValueError(f"{name} may hold at most {most:,} names, not {len(set(names)):,}")
    return names


@dataclass(slots=True, kw_only=True)
class ArbiterConfig:
    """The checked settings of an Arbiter, whose signature gives their defaults."""

    ttl_seconds: float
    max_signatures: int
    expected_regions: Iterable[str]
    silence_threshold_seconds: float
    win_rate_window: int
    non_consecutive_streams: Iterable[str | None]
    max_symbols: int
    alarm_interval_seconds: float
    monitor: bool

    def __post_init__(self) -> None:
        for name in ("ttl_seconds", "silence_threshold_seconds", "alarm_interval_seconds"):
            setattr(self, name, check_seconds(name, getattr(self, name)))
        limits = {"max_signatures": 10**9, "max_symbols": 16_000_000, "win_rate_window": 10**6}
        for name, most in limits.items():
            setattr(self, name, check_count(name, getattr(self, name), most))
        self.expected_regions = _check_names(
            "expected_regions", self.expected_regions, MAX_REGIONS, allow_none=False
        )
        self.non_consecutive_streams = _check_names(
            "non_consecutive_streams", self.non_consecutive_streams, 1024, allow_none=True
        )
        if not isinstance(self.monitor, bool):
            raise TypeError(f"monitor must be True or False, not {self.monitor!r}")


def reject_unknown_keys(place: Path | str, table: Mapping[str, Any], known: list[str]) -> None:
    """Raise for the first key that is not known, with the nearest one that is."""
    from difflib import get_close_matches

    for key in table:
        if key not in known:
            near = get_close_matches(str(key).lower(), known, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(known)}"
            raise InputError(f"{place}: unknown key {key!r}; {hint}")


@contextmanager
def errors_at(place: object) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{place}: {error}") from None


def from_table(place: str, kind: type[T], table: Mapping[str, Any]) -> T:
    """Make `kind` from a table's keys.

    A dataclass checks its own values. A msgspec Struct's are checked against their types first.
    """
    struct_fields = getattr(kind, "__struct_fields__", None)
    reject_unknown_keys(place, table, list(struct_fields or kind.__annotations__))
    if struct_fields is None:
        with errors_at(place):
            return kind(**table)
    import msgspec

    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {error}") from None


def check_texts(name: str, value: object) -> list[str]:
    listed = [value] if isinstance(value, str) else value
    if not (
        isinstance(listed, list | tuple) and all(each and type(each) is str for each in listed)
    ):
        raise TypeError(f"{name} must be a list of text, not {value!r}")
    return list(listed)


def _check_values(value: object, key: str = "", depth: int = 0) -> None:
    """TOML's integers have 64 bits, though tomllib reads any."""
    if depth > MOST_KEY_PARTS:
        raise ValueError("its tables and lists are nested too deeply")
    if isinstance(value, dict):
        for name, item in value.items():
            _check_values(item, name, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _check_values(item, key, depth + 1)
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError(f"{shorten(key)} holds an integer that does not fit 64 bits")


def read_toml(path: Path) -> dict[str, Any]:
    """Read a settings file. Whatever is wrong with it raises InputError, quickly."""
    import tomllib

    try:
        with path.open("rb") as file:
            data = file.read(MOST_SETTINGS_BYTES + 1)
        if len(data) > MOST_SETTINGS_BYTES:
            raise ValueError(f"it is over {MOST_SETTINGS_BYTES >> 20} MiB, too large for settings")
        text = data.decode("utf-8-sig")
        if re.search(_LONG_DOTTED_KEY, text):  # tomllib takes quadratic time and memory for one
            raise RecursionError
        document = tomllib.loads(text)
        _check_values(document)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not TOML in UTF-8: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: its tables and lists are nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return document


def read_arbiter_settings(file: str | os.PathLike[str]) -> dict[str, Any]:
    """Read the [arbiter] table of a TOML file, or its top level if it has no such table."""
    path = Path(file)
    document = read_toml(path)
    known = [field.name for field in fields(ArbiterConfig)]
    if isinstance(document.get("arbiter"), dict):
        reject_unknown_keys(path, document, ["arbiter"])
        document = document["arbiter"]
    else:
        known.append("arbiter")
    reject_unknown_keys(path, document, known)
    if isinstance(streams := document.get("non_consecutive_streams"), list):  # TOML has no None
        document["non_consecutive_streams"] = [None if name == "" else name for name in streams]
    return document
