"""A scenario joins one source to one sink, and says which rule of trust a run broke."""

import enum
from collections.abc import Callable
from typing import NamedTuple


class Rule(enum.IntEnum):
    RIGHT_OR_FLAGGED = 1
    ONE_GOOD_COPY_IS_ENOUGH = 2
    ONLY_PROGRESS_IS_LIFE = 3
    DOUBT_TRAVELS = 4
    DOUBT_ENDS = 5
    UNKNOWN_IS_NOT_A_PASS = 6


class Violation(Exception):
    def __init__(self, rule, message):
        super().__init__(rule, message)
        self.rule, self.message = Rule(rule), message

    def __str__(self):
        return (
            f"rule {self.rule.value} ({self.rule.name.lower().replace('_', ' ')}): {self.message}"
        )


def require(holds, rule, message):
    if not holds:
        raise Violation(rule, message)


class Scenario(NamedTuple):
    source: str
    sink: str
    faults: tuple[str, ...]
    run: Callable  # takes a Schedule, and raises Violation
    is_live: bool = False  # it uses real processes, sockets and time
    weight: float = 1  # its share of the schedules of its half
    lengths: tuple[int, int] = (8, 60)

    @property
    def name(self):
        return f"{self.source}/{self.sink}"
