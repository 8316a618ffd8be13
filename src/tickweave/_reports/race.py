"""Which of a channel's lines is faster, if the stamps can tell."""

import math
from dataclasses import dataclass
from itertools import accumulate

from .results import ChannelReport

# A line is called faster only if it leads the next by this share of the races, and by this many
# standard deviations of a fair coin.
CLEAR_SHARE = 0.1
CLEAR_DEVIATIONS = 2


@dataclass(frozen=True, slots=True)
class Race:
    """Of the numbers that several lines brought. Unlike the report's wins, a tie is no one's."""

    count: int
    ties: int
    wins: list[int]
    median_lead_ns: list[int]
    ranking: list[int]

    @property
    def winner(self) -> int | None:
        if len(self.ranking) < 2:
            return None
        best, second = (self.wins[line] for line in self.ranking[:2])
        needed = max(CLEAR_SHARE * self.count, CLEAR_DEVIATIONS * math.sqrt(best + second))
        return self.ranking[0] if best - second > needed else None


def _median(buckets: list[tuple[int, int]]) -> int:
    so_far = list(accumulate(count for _, count in buckets))
    pairs = zip(buckets, so_far, strict=True)
    return next((upper_ns for (upper_ns, _), below in pairs if 2 * below >= so_far[-1]), 0)


def judge(channel: ChannelReport, leads: list[list[tuple[int, int]]]) -> Race:
    outright = [[bucket for bucket in buckets if bucket[0]] for buckets in leads]
    wins = [sum(count for _, count in buckets) for buckets in outright]
    total = sum(count for buckets in leads for _, count in buckets)
    # With no ties the report's own median applies, and it is the more exact.
    medians = [
        line.lead_ns.p50 if line.lead_ns and line.lead_ns.count == won else _median(buckets)
        for line, won, buckets in zip(channel.lines, wins, outright, strict=True)
    ]
    ranking = sorted(range(len(wins)), key=lambda line: -wins[line])
    return Race(total, total - sum(wins), wins, medians, ranking)
