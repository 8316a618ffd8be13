"""Holds back a flood of one warning, and says afterwards how many there were."""

import copy
import logging
import re
from collections.abc import Hashable
from dataclasses import dataclass

WINDOW_SECONDS = 10.0
LINES_IN_A_WINDOW = 10
MOST_KINDS = 1024

_PLACES = ("region", "source", "channel", "partition")
_KINDS = ("alarm", "issue", "result")
_NUMBER = re.compile(r"\d[\d,.]*")


def _kind_of(record: logging.LogRecord) -> Hashable:
    """Records are alike by their kind and place, or else by their text without its numbers."""
    kinds = [str(vars(record)[key]) for key in _KINDS if vars(record).get(key)]
    places = [str(vars(record).get(key)) for key in _PLACES]
    return record.name, record.levelno, *places, *(kinds or [_NUMBER.sub("", record.getMessage())])


@dataclass(slots=True)
class _Window:
    ends_at: float
    count: int = 0
    last_held: logging.LogRecord | None = None


class Repeats:
    """Holds back repeated warnings. It reads no clock, and one thread at a time may call it."""

    def __init__(self) -> None:
        self.suppressed = 0
        self._windows: dict[Hashable, _Window] = {}  # in the order that they end

    def admits(self, record: logging.LogRecord, now: float) -> bool:
        if record.levelno not in (logging.WARNING, logging.ERROR):
            return True
        kind = _kind_of(record)
        if kind not in self._windows and len(self._windows) >= MOST_KINDS:
            kind = None  # all the rest share a window
        window = self._windows.setdefault(kind, _Window(now + WINDOW_SECONDS))
        window.count += 1
        if window.count <= LINES_IN_A_WINDOW:
            return True
        window.last_held = record
        self.suppressed += 1
        return False

    def close_windows(self, now: float) -> list[logging.LogRecord]:
        """Return the last record that each ended window held back, with how many it held back."""
        summaries = []
        while self._windows and next(iter(self._windows.values())).ends_at <= now:
            window = self._windows.pop(next(iter(self._windows)))
            if window.last_held:
                summaries.append(copy.copy(window.last_held))
                summaries[-1].suppressed = window.count - LINES_IN_A_WINDOW
        return summaries
