"""Matches patterns in the background, so that one subscriber's cannot hold up another's values."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Iterable

from .board import Interest

_TURN_SECONDS = 0.001


class Matcher:
    """Gives each waiting reader a step in rotation, and lets the loop run each millisecond."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[Interest, None] = OrderedDict()
        self._has_work = asyncio.Event()

    def add(self, interests: Iterable[Interest]) -> None:
        """The first turn is taken at once, and is usually enough."""
        self._waiting.update(dict.fromkeys(each for each in interests if each.has_patterns))
        self._take_turn()
        if self._waiting:
            self._has_work.set()

    def discard(self, interest: Interest) -> None:
        self._waiting.pop(interest, None)

    async def run(self) -> None:
        while await self._has_work.wait():
            self._take_turn()
            if not self._waiting:
                self._has_work.clear()
            await asyncio.sleep(0)

    def _take_turn(self) -> None:
        end = time.monotonic() + _TURN_SECONDS
        while self._waiting and time.monotonic() < end:
            interest, _ = self._waiting.popitem(last=False)
            if interest.match_some():
                self._waiting[interest] = None
