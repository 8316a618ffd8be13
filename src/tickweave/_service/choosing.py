"""Makes the role that a file names."""

from pathlib import Path

from .._config import errors_at
from .._errors import InputError
from .arbiter import RegionArbiter
from .ingest import Ingest
from .loader import Loader
from .processor import Processor
from .role import Role, RoleFile

ROLES: dict[str, type[Role]] = {
    each.name: each for each in (Loader, Processor, Ingest, RegionArbiter)
}


def read_role(path: Path) -> Role:
    file = RoleFile(path)
    with errors_at(path):
        kind = ROLES.get(str(file.role).lower())
        if kind is None:
            raise InputError(
                f"role, above the first table, must be one of {', '.join(ROLES)}, not {file.role!r}"
            )
        return kind(file)
