"""The error for bad files and options."""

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
