"""What a Subscriber has asked for."""

from collections.abc import Iterable

from .patterns import compile_pattern, sort_names


class Subscriptions:
    """Never changed once made, so threads may share it. Raises InputError for a bad name."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = frozenset(names)
        self.symbols, patterns = sort_names(self.names)
        self.patterns = list(map(compile_pattern, patterns))

    def covers(self, symbol: str) -> bool:
        return symbol in self.symbols or any(each.fullmatch(symbol) for each in self.patterns)
