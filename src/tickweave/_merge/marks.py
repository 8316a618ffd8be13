"""Ids that are known to exist though no usable trade has brought them. They expose a lost tail."""

from dataclasses import dataclass

from .copies import MARGIN_NS
from .wild_ids import FAR_JUMP


@dataclass(slots=True)
class Mark:
    tick: int
    region: int
    ts_event: int | None
    is_repeated: bool = False


class Marks:
    """A heartbeat makes a mark, and so does a trade that was refused."""

    __slots__ = ("_doubted", "_latest", "unreadable", "waiting")

    def __init__(self) -> None:
        self.waiting: dict[int, Mark] = {}
        self.unreadable: set[int] = set()  # the ids of refused trades, among those that wait
        self._latest: dict[int, tuple[int, int]] = {}  # each region's last heartbeat: id and time
        self._doubted: int | None = None  # the last id that was not believed

    def note_heartbeat(self, number: int, mark: Mark) -> None:
        if mark.ts_event:
            self._latest[mark.region] = number, mark.ts_event

    def add(self, number: int, mark: Mark) -> None:
        first = self.waiting.setdefault(number, mark)
        first.is_repeated |= first is not mark or number == self._doubted

    def drop_below(self, number: int) -> None:
        if self.waiting:
            self.waiting = {each: mark for each, mark in self.waiting.items() if each >= number}
        if self.unreadable:
            self.unreadable = {each for each in self.unreadable if each >= number}

    def due(self, tick: int, highest: int, newest_ns: int) -> list[int]:
        """Return the marks that have waited since this tick and are believed. Drop the others."""
        believed = []
        for number in sorted(each for each, mark in self.waiting.items() if mark.tick <= tick):
            if self._is_believed(number, highest, newest_ns):
                believed.append(number)
                highest = max(highest, number)
            else:
                del self.waiting[number]
                self._doubted = number
        return believed

    def _is_believed(self, number: int, highest: int, newest_ns: int) -> bool:
        """A later trade or another region's heartbeat can contradict a single heartbeat."""
        mark = self.waiting[number]
        if number <= highest:
            return True
        is_far = number - highest > FAR_JUMP
        if mark.ts_event is None:
            return mark.is_repeated or not is_far
        is_overtaken = newest_ns > mark.ts_event
        is_disputed = any(
            region != mark.region and other < number and time_ns > mark.ts_event - MARGIN_NS
            for region, (other, time_ns) in self._latest.items()
        )
        if mark.is_repeated:
            return not (is_far and (is_overtaken or is_disputed))
        return not (is_far or is_overtaken or is_disputed)
