"""The error for bad files and options."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class InputError(ValueError):
    """A file or an option cannot be used. The message names the place and the cause."""


class InputTypeError(InputError, TypeError):
    """A setting has the wrong type. It is also a TypeError, as a wrong argument would raise."""


def need_extra(module: str, extra: str) -> Any:
    """Import what only some users need, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"this needs {module}; install tickweave with its [{extra}] extra"
        ) from None


@contextmanager
def os_errors_at(place: object) -> Iterator[None]:
    """Turn an OSError into an InputError that gives the place and then the system's cause."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{place}: {error.strerror or error}") from None
