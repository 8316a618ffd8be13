"""One channel in plain sentences: which line is better, by how much, and when data was lost."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .._core import BURST_NS
from .results import ChannelReport
from .series import Series
from .wording import count, duration, figure, moment, period, share

# A line is called faster only if it leads the next by this share of the races, and by this many
# standard deviations of a fair coin.
CLEAR_SHARE = 0.1
CLEAR_DEVIATIONS = 2
MOST_LINES_TOLD = 3
FEW_RACES = 30


@dataclass(frozen=True, slots=True)
class Race:
    """Counts the numbers that several lines brought. Unlike in the report, no line wins a tie."""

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


class Finding(NamedTuple):
    """`tone` is good, warn, bad or plain."""

    tone: str
    headline: str
    detail: str


@dataclass(frozen=True, slots=True)
class Findings:
    channel: ChannelReport
    race: Race
    series: Series
    dated: bool
    unjudged: int

    @property
    def noun(self) -> str:
        return "region" if self.channel.unit == "tick" else "line"

    def _units(self, number: int) -> str:
        return count(number, self.channel.unit)

    def _record(self, line: int) -> str:
        race, name = self.race, self.channel.lines[line].name
        if not race.wins[line]:
            return f"{name} was never first."
        return (
            f"{name} was first for {share(race.wins[line], race.count)}, "
            f"typically by {duration(race.median_lead_ns[line])}."
        )

    def speed(self) -> Finding:
        race, lines, noun = self.race, self.channel.lines, self.noun
        if not self.channel.unique:
            return Finding("plain", "No data came.", f"No {noun} brought a {self.channel.unit}.")
        if len(lines) == 1:
            detail = f"Only {lines[0].name} was found, so it has no rival and no backup."
            return Finding("plain", f"There is one {noun}, and nothing to compare.", detail)
        if not race.count:
            detail = f"No {self.channel.unit} was seen to come on more than one of them."
            return Finding("warn", f"The {noun}s cannot be compared.", detail)
        told = [f"{self._units(race.count)} came on more than one {noun}."]
        if race.ties < race.count:
            told += map(self._record, race.ranking[:MOST_LINES_TOLD])
        if race.ties:
            told.append(f"For {share(race.ties, race.count)}, the stamps were equal.")
        if race.winner is not None:
            lead = duration(race.median_lead_ns[race.winner])
            rank = "fastest" if len(lines) > 2 else "faster"
            headline = f"{lines[race.winner].name} is the {rank} {noun}, typically by {lead}."
        elif 2 * race.ties > race.count:
            headline = f"It is a tie: this clock cannot tell the {noun}s apart."
        elif race.count < FEW_RACES:
            headline = f"There is too little data to say which {noun} is faster."
        else:
            headline = f"No {noun} is clearly faster."
        return Finding("plain", headline, " ".join(told))

    def _unknown_loss(self) -> Finding:
        why = "an id that is no number, or a stream that is declared not consecutive"
        detail = f"Gaps cannot be seen among {self._units(self.unjudged)} with {why}."
        if self.unjudged == self.channel.unique:
            return Finding("plain", "Whether data was lost cannot be told.", detail)
        return Finding("plain", "No data was lost where that can be told.", detail)

    def loss(self) -> Finding:
        channel, noun = self.channel, self.noun
        if not channel.missing:
            if channel.late:
                detail = "They are not in the merged stream. Raise the hold limits to keep them."
                return Finding("bad", f"{self._units(channel.late)} came too late.", detail)
            if channel.cut:
                detail = f"No {noun} shows how much followed number {channel.last}."
                return Finding("bad", "The input breaks off, so its end is missing.", detail)
            if channel.restarts:
                detail = "One numbering can hide a gap in another. Add a session column."
                return Finding("bad", "The ids start again, so data may be missing.", detail)
            if channel.conflict_ranges:
                number = channel.conflict_ranges[0].first
                detail = (
                    f"Copies differ, first at number {number}, and nothing shows which is true."
                )
                return Finding("bad", "Nothing is missing, but some data may be wrong.", detail)
            if not channel.unique:
                return Finding("plain", "Nothing is known to be lost.", "")
            if self.unjudged:
                return self._unknown_loss()
            detail = f"No gap shows in the numbering of {self._units(channel.unique)}."
            return Finding("good", "No data was lost.", detail)
        gaps = channel.gaps
        told = [f"No {noun} brought the data in time: {count(channel.gap_count, 'gap')}."]
        when = ""
        if len(gaps) == channel.gap_count:
            times = [gap.ts_recv for gap in gaps]
            when = " " + period(min(times), max(times), dated=self.dated)
        if len(gaps) > 1:
            worst = max(gaps, key=lambda gap: gap.last - gap.first)
            told.append(
                f"The largest{'' if when else ' listed'}, of "
                f"{self._units(worst.last - worst.first + 1)}, came to light at "
                f"{moment(worst.ts_recv, dated=self.dated)}."
            )
        elif gaps:
            told.append("The time is when it came to light.")
        if channel.late:
            told.append(f"{self._units(channel.late)} came after the stream had moved on.")
        verb = "was" if channel.missing == 1 else "were"
        return Finding("bad", f"{self._units(channel.missing)} {verb} lost{when}.", " ".join(told))

    def _period(self, part: Series) -> str:
        return period(part.first_ns, part.end_ns - 1, dated=self.dated)

    def _worst_outage(self, line: int) -> Series | None:
        """The run of bins with the most misses, among those where the line missed half or more."""
        missed = self.series.missed[line]
        is_down = (2 * missed >= self.series.unique).astype(int)
        edges = np.flatnonzero(np.diff(is_down, prepend=0, append=0)).reshape(-1, 2)
        runs = [slice(first, end) for first, end in edges.tolist()]
        worst = max(runs, key=lambda run: int(missed[run].sum()), default=None)
        return None if worst is None else self.series[worst]

    def _misses(self, index: int) -> str:
        line, where = self.channel.lines[index], np.flatnonzero(self.series.missed[index])
        told = f"{line.name} missed {line.missed:,} ({share(line.missed, self.channel.unique)})"
        if not len(where):
            return f"{told}."
        stretch = self.series[where[0] : where[-1] + 1]
        told += " " + self._period(stretch)
        outage = self._worst_outage(index)
        down = int(outage.missed[index].sum()) if outage else 0
        if outage and down > 1 and line.missed <= 5 * down and 2 * len(outage) < len(stretch):
            told += f", {down:,} of them {self._period(outage)}"
        heard = np.flatnonzero(self.series.unique - self.series.missed[index])
        if len(heard) and not ((heard[0] < where) & (where < heard[-1])).any():
            told += ", all at the start or the end, as when one recording is shorter"
        return f"{told}."

    def completeness(self) -> Finding | None:
        lines, noun = self.channel.lines, self.noun
        if len(lines) < 2 or not self.channel.unique:
            return None
        worst_first = sorted(range(len(lines)), key=lambda line: -lines[line].missed)
        lossy = [line for line in worst_first if lines[line].missed]
        if not lossy:
            return Finding("good", f"No {noun} missed anything that another brought.", "")
        best, second = lines[worst_first[-1]], lines[worst_first[-2]]
        told = [*map(self._misses, lossy[:MOST_LINES_TOLD])]
        if len(lossy) > MOST_LINES_TOLD:
            told.append(f"{count(len(lossy) - MOST_LINES_TOLD, f'other {noun}')} missed some too.")
        if not best.missed:
            headline = f"{lines[lossy[0]].name} missed data, and {best.name} covered for it."
        elif second.missed - best.missed > 2 * (second.missed + best.missed) ** 0.5:
            headline = f"Every {noun} missed data; {best.name} missed the least."
        else:
            headline = f"Every {noun} missed data, and none clearly the least."
        return Finding("warn", headline, " ".join([*told, f"Another {noun} supplied it."]))

    def burst(self) -> str:
        series = self.series
        at, mean = int(series.peak.argmax()), series.mean_per_burst
        peak = int(series.peak[at])
        return (
            f"The busiest {duration(BURST_NS)}, at "
            f"{moment(int(series.peak_ns[at]), dated=self.dated)}, held {self._units(peak)}: "
            f"a rate of {peak * 10**9 // BURST_NS:,} a second, which is {figure(peak / mean)} "
            f"times the mean of {figure(mean * 10**9 / BURST_NS)} a second."
        )

    def all(self) -> list[Finding]:
        return [each for each in (self.speed(), self.loss(), self.completeness()) if each]
