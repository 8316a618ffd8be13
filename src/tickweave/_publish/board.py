"""The latest value of every symbol, and what each reader is owed. There is no I/O here.

A reader is owed symbols, never values. So however long it stalls it costs one set of names, and
what it then takes is current.

A symbol that has ended keeps its last value, marked stale, until its readers have had that.
"""

from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakSet

from .._errors import InputError
from .patterns import compile_pattern, sort_names

_BY_NAME = 1
_SYMBOLS_IN_A_STEP = 256


@dataclass(slots=True)
class _Pattern:
    text: str
    bit: int
    symbols_tried: int = 0


class Board:
    def __init__(self) -> None:
        self.values: dict[str, bytes] = {}
        self.symbols: list[str] = []  # in order of arrival, so that a pattern can keep its place
        self.numbers: dict[str, int] = {}  # each symbol's index in `symbols`
        self.posted: list[bytes | None] = []  # by number, the values of the last post
        self.readers: WeakSet[Interest] = WeakSet()
        self._ended: dict[str, bytes] = {}  # each one's last value
        self._ended_earlier: dict[str, bytes] = {}  # before the last `drop_ended`

    def post(self, changes: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
        """Returns the changes, which every reader must then be told of. An empty value says that
        its symbol has ended."""
        changed, numbers = dict(changes), self.numbers
        if not all(changed.values()):
            self._mark_ended(changed)
        self.values |= changed
        posted: list[bytes | None] = [None] * len(self.values)
        for symbol, value in changed.items():
            if (number := numbers.get(symbol)) is None:
                number = numbers[symbol] = len(numbers)
                self.symbols.append(symbol)
            posted[number] = value
        self.posted = posted
        return changed

    def _mark_ended(self, changed: dict[str, bytes]) -> None:
        for symbol in [symbol for symbol, value in changed.items() if not value]:
            if (last := self.values.get(symbol)) is None:
                del changed[symbol]
                continue
            changed[symbol] = self._ended[symbol] = last.replace(b'"stale":false', b'"stale":true')
            self._ended_earlier.pop(symbol, None)

    def drop_ended(self) -> set[str]:
        """Drop and return the symbols that had ended by the last call, and have not come back.

        One that a reader is still owed waits for the next call.
        """
        due, self._ended_earlier, self._ended = self._ended_earlier, self._ended, {}
        dropped = {symbol for symbol, last in due.items() if self.values[symbol] is last}
        for reader in self.readers:
            owed = dropped & reader.owed
            self._ended_earlier |= {symbol: due[symbol] for symbol in owed}
            dropped -= owed
        if dropped:
            numbers = sorted(self.numbers[symbol] for symbol in dropped)
            for reader in self.readers:
                reader.forget(dropped, numbers)
            for symbol in dropped:
                del self.values[symbol]
            self.symbols = [symbol for symbol in self.symbols if symbol not in dropped]
            self.numbers = {symbol: number for number, symbol in enumerate(self.symbols)}
            self.posted = [None] * len(self.symbols)
        return dropped


class Interest:
    """One reader's subscriptions.

    Patterns are matched in steps of bounded cost, so that its caller can let others run between.
    """

    def __init__(self, board: Board, max_subscriptions: int, max_patterns: int) -> None:
        self.owed: set[str] = set()
        self.covered: dict[str, int] = {}  # a bit for each subscription that covers the symbol
        self._board = board
        self._max_subscriptions, self._max_patterns = max_subscriptions, max_patterns
        self._named: set[str] = set()
        self._patterns: dict[str, _Pattern] = {}
        self._unfinished: deque[_Pattern] = deque()
        self._symbols_seen = 0
        self._numbers = array("I")
        self._numbered_among: int | None = None  # the board's size when `_numbers` was right
        board.readers.add(self)

    @property
    def has_patterns(self) -> bool:
        return bool(self._patterns)

    def subscribe(self, names: list[str]) -> None:
        """Add all the names, or raise InputError and add none. A repeated name changes nothing."""
        symbols, patterns = sort_names(names)
        symbols -= self._named
        patterns -= self._patterns.keys()
        pattern_count = len(self._patterns) + len(patterns)
        count = len(self._named) + len(symbols) + pattern_count
        if pattern_count > self._max_patterns:
            raise InputError(
                f"max_patterns is {self._max_patterns:,}, and this would make {pattern_count:,}"
            )
        if count > self._max_subscriptions:
            raise InputError(
                f"max_subscriptions is {self._max_subscriptions:,}, and this would make {count:,}"
            )
        self._named |= symbols
        self._cover(symbols, _BY_NAME)
        taken = _BY_NAME + sum(pattern.bit for pattern in self._patterns.values())
        for text in patterns:
            lowest_free_bit = ~taken & (taken + 1)
            self._patterns[text] = _Pattern(text, lowest_free_bit)
            self._unfinished.append(self._patterns[text])
            taken |= lowest_free_bit

    def unsubscribe(self, names: list[str]) -> None:
        """A symbol stays while another subscription covers it."""
        symbols, patterns = sort_names(names)
        self._uncover(symbols & self._named, _BY_NAME)
        self._named -= symbols
        if bits := sum(self._patterns.pop(text).bit for text in patterns & self._patterns.keys()):
            self._unfinished = deque(each for each in self._unfinished if not each.bit & bits)
            self._uncover(list(self.covered), bits)

    def match_some(self) -> bool:
        """Try one pattern on a few symbols that it has not met. False if there were none."""
        symbols = self._board.symbols
        if not self._unfinished and self._symbols_seen < len(symbols):
            self._symbols_seen = len(symbols)
            self._unfinished += self._patterns.values()
        if not self._unfinished:
            return False
        pattern = self._unfinished[0]
        step = symbols[pattern.symbols_tried : pattern.symbols_tried + _SYMBOLS_IN_A_STEP]
        self._cover(filter(compile_pattern(pattern.text).fullmatch, step), pattern.bit)
        pattern.symbols_tried += len(step)
        if pattern.symbols_tried == len(symbols):
            self._unfinished.popleft()
        return True

    def forget(self, symbols: set[str], numbers: list[int]) -> None:
        """The board drops these symbols, whose numbers are given in order."""
        self._uncover(self.covered.keys() & symbols, ~_BY_NAME)
        self._symbols_seen -= bisect_left(numbers, self._symbols_seen)
        for pattern in self._patterns.values():
            pattern.symbols_tried -= bisect_left(numbers, pattern.symbols_tried)

    def owe(self, changed: dict[str, bytes]) -> None:
        self.owed |= changed.keys() & self.covered.keys()

    def pick(self) -> list[bytes]:
        """Return this reader's values of the last post. The reader must be owed nothing else.

        Symbols are found by number, since looking up a thousand readers' names misses the cache.
        """
        board = self._board
        if self._numbered_among != len(board.posted):
            self._numbered_among = len(board.posted)
            self._numbers = array(
                "I", [board.numbers[each] for each in self.covered if each in board.numbers]
            )
        return list(filter(None, map(board.posted.__getitem__, self._numbers)))

    def take(self, symbols: list[str]) -> list[bytes]:
        """The current values of those that are still owed."""
        values, owed = self._board.values, self.owed
        taken = [values[symbol] for symbol in symbols if symbol in owed]
        owed.difference_update(symbols)
        return taken

    def _cover(self, symbols: Iterable[str], bit: int) -> None:
        self._numbered_among = None
        for symbol in symbols:
            bits = self.covered.get(symbol, 0)
            self.covered[symbol] = bits | bit
            if not bits and symbol in self._board.values:
                self.owed.add(symbol)

    def _uncover(self, symbols: Iterable[str], bits: int) -> None:
        self._numbered_among = None
        for symbol in symbols:
            self.covered[symbol] &= ~bits
            if not self.covered[symbol]:
                del self.covered[symbol]
                self.owed.discard(symbol)
