"""Reads a TOML file of settings, and refuses one that would take long to parse."""

import re
from pathlib import Path
from reprlib import repr as shorten
from typing import Any

from .._errors import InputError

MOST_SETTINGS_BYTES = 4 << 20
MOST_KEY_PARTS = 64
_PATHS = ("config_xml", "instrument_cache", "archive", "ca")

_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_LONG_DOTTED_KEY = rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}){{{MOST_KEY_PARTS}}}"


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


class SettingsFile:
    """The tables of a TOML file. The paths in them count from the file's folder."""

    def __init__(self, path: Path) -> None:
        self.document, self.folder = read_toml(path), path.parent

    def with_paths(self, table: dict[str, Any]) -> dict[str, Any]:
        return table | {k: self.folder / table[k] for k in _PATHS if isinstance(table.get(k), str)}

    def has(self, name: str) -> bool:
        return name in self.document

    def table(self, name: str) -> dict[str, Any]:
        table = self.document.get(name, {})
        if not isinstance(table, dict):
            raise InputError(f"{name} must be one table, [{name}]")
        return table

    def tables(self, name: str) -> list[dict[str, Any]]:
        tables = self.document.get(name)
        if not (tables and isinstance(tables, list) and all(type(t) is dict for t in tables)):
            raise InputError(f"it needs a [[{name}]] table for each {name}")
        return [self.with_paths(table) for table in tables]
