r"""What a subscriber asks for: a symbol, or a pattern with `*` and `?`. `\` escapes a character."""

import re
from collections.abc import Iterable
from functools import lru_cache

from .._errors import InputError

LONGEST = 128

_PIECE = re.compile(r"\\?.", re.DOTALL)
_SPECIAL = re.compile(r"[*?\\]")


def only_symbol(name: str) -> str | None:
    """The one symbol that `name` stands for, or None for a pattern. Raises InputError."""
    if not 1 <= len(name) <= LONGEST:
        raise InputError(
            f"a symbol or pattern must have 1 to {LONGEST} characters, "
            f"but {name[:20]!r} has {len(name):,}"
        )
    if not name.isprintable():
        raise InputError(f"{name!r} has a character that cannot be printed")
    if not _SPECIAL.search(name):
        return name
    pieces = _PIECE.findall(name)
    if pieces[-1] == "\\":
        raise InputError(f"{name!r} ends in a backslash that escapes nothing")
    return None if "*" in pieces or "?" in pieces else "".join(piece[-1] for piece in pieces)


def sort_names(names: Iterable[str]) -> tuple[set[str], set[str]]:
    """The symbols that they stand for, and the patterns. Raises InputError."""
    meanings = {name: only_symbol(name) for name in names}
    symbols = {symbol for symbol in meanings.values() if symbol is not None}
    return symbols, {name for name, symbol in meanings.items() if symbol is None}


def spell(name: str) -> str:
    """Return one spelling for all the ways to write a symbol. A bad name raises InputError."""
    symbol = only_symbol(name)
    return name if symbol is None else _SPECIAL.sub(r"\\\g<0>", symbol)


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """For `fullmatch`, which takes at most the pattern's length times the symbol's in steps.

    A run between two stars loses nothing by taking its first place, so it is never tried again.
    """
    runs = [""]
    for piece in _PIECE.findall(pattern):
        if piece == "*":
            runs.append("")
        else:
            runs[-1] += "." if piece == "?" else re.escape(piece[-1])
    middle = "".join(f"(?>.*?{run})" for run in runs[1:-1] if run)
    return re.compile(runs[0] + middle + (f".*{runs[-1]}" if runs[1:] else ""), re.DOTALL)


class Subscriptions:
    """All that a Subscriber has asked for. It never changes, so threads may share it.

    A bad name raises InputError.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.names = frozenset(names)
        self.symbols, patterns = sort_names(self.names)
        self.patterns = list(map(compile_pattern, patterns))

    def covers(self, symbol: str) -> bool:
        return symbol in self.symbols or any(each.fullmatch(symbol) for each in self.patterns)
