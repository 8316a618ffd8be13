"""The TOML file that gives a process its role."""

import sys
from pathlib import Path
from typing import Any

from .._config import errors_at
from .._config.tables import from_table, reject_unknown_keys
from .._config.toml import read_toml
from .._errors import InputError
from .._handler.config import Settings, with_paths_from


class RoleFile:
    """Paths in it count from its folder."""

    def __init__(self, path: Path) -> None:
        self._document = read_toml(path)
        sys.path.append(str(path.parent.absolute()))  # for the callback or parser that it names
        self.folder, self.role = path.parent, self._document.get("role")

    def allow_only(self, *tables: str) -> None:
        with errors_at(f"role {self.role!r}"):
            reject_unknown_keys(self._document, ["role", *tables])

    def has(self, name: str) -> bool:
        return name in self._document

    def table(self, name: str) -> dict[str, Any]:
        table = self._document.get(name, {})
        if not isinstance(table, dict):
            raise InputError(f"{name} must be one table, [{name}]")
        return table

    def tables(self, name: str) -> list[dict[str, Any]]:
        tables = self._document.get(name)
        if not (tables and isinstance(tables, list) and all(type(t) is dict for t in tables)):
            raise InputError(f"it needs a [[{name}]] table for each {name}")
        return [with_paths_from(self.folder, table) for table in tables]

    def handler_settings(self) -> Settings:
        """A role takes its rows on the feed's own thread, so it has no queue of them."""
        table = with_paths_from(self.folder, self.table("handler"))
        return from_table("[handler]", Settings, table, queue_records=0, slow_consumer="drop")
