"""A schedule is everything that decides one run, and it can be written as one word."""

import random
from typing import NamedTuple

# These leave every copy that does arrive intact, so they may strike both lines at once.
HONEST_FAULTS = ("loss", "repeat", "reorder", "lag", "silence")
# If these struck both lines, nothing could tell which copy to believe.
DECEPTIVE_FAULTS = (
    "flip",
    "cut",
    "old_session",
    "foreign",
    "wild_time",
    "wild_id",
    "replay",
    "clock_step",
)
LINE_FAULTS = HONEST_FAULTS + DECEPTIVE_FAULTS
# Any other kind of fault happens in the world, and not on one line.

BOTH = "ab"


class Fault(NamedTuple):
    kind: str
    where: str  # the lines or regions that it strikes: "a", "b" or "ab"
    at: int  # the index of the message at which it begins
    size: int  # how many packets it lasts, from 1
    detail: int  # the seed of its other choices, such as which bit flips

    def __str__(self):
        return ":".join(map(str, self))

    def random(self):
        return random.Random(self.detail)


class Schedule(NamedTuple):
    scenario: str
    seed: int  # of the market. A shorter market of the same seed is a prefix of a longer one.
    length: int
    faults: tuple[Fault, ...] = ()

    def __str__(self):
        return ",".join(map(str, (self.scenario, self.seed, self.length, *self.faults)))

    @classmethod
    def parse(cls, text):
        scenario, seed, length, *words = text.split(",")
        parts = (word.split(":") for word in words)
        faults = (Fault(kind, where, *map(int, numbers)) for kind, where, *numbers in parts)
        return cls(scenario, int(seed), int(length), tuple(faults))

    def of_kind(self, *kinds):
        return [fault for fault in self.faults if fault.kind in kinds]

    def on_line(self, line):
        """Return the faults that strike line "a" or "b"."""
        return [fault for fault in self.of_kind(*LINE_FAULTS) if line in fault.where]

    def whole_lines(self):
        return [line for line in BOTH if not self.on_line(line)]


def choose_schedule(seed, scenarios):
    """Choose a scenario and its faults from one seed."""
    rng = random.Random(seed)
    [scenario] = rng.choices(scenarios, [each.weight for each in scenarios])
    length, damaged = rng.randint(*scenario.lengths), rng.choice(BOTH)
    may_strike_both = rng.random() < 0.5
    faults = []
    for kind in rng.choices(scenario.faults, k=rng.choice((1, 1, 2, 2, 3, 4))):
        strikes_both = kind in HONEST_FAULTS and may_strike_both and rng.random() < 0.8
        where = damaged if kind in LINE_FAULTS and not strikes_both else BOTH
        # Beliefs are formed at the start, so faults there deserve more than their share.
        at = rng.randrange(3 if rng.random() < 0.2 else length)
        faults.append(Fault(kind, where, at, rng.choice((1, 1, 1, 2, 3, 8)), rng.randrange(10_000)))
    return Schedule(scenario.name, rng.randrange(1_000_000), length, tuple(faults))
