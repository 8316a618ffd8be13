"""What a Subscriber has asked for."""

from collections.abc import Iterable

from .patterns import compile_pattern, only_symbol


class Wishes:
    """Never changed once made, so threads may share it. Raises InputError for a bad name."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = frozenset(names)
        meanings = {name: only_symbol(name) for name in self.names}
        self.symbols = frozenset(symbol for symbol in meanings.values() if symbol is not None)
        self.patterns = [compile_pattern(name) for name in meanings if meanings[name] is None]

    def covers(self, symbol: str) -> bool:
        return symbol in self.symbols or any(each.fullmatch(symbol) for each in self.patterns)
