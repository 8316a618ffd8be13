"""The state that a stream's regions share, and its way out."""

import logging
from collections import Counter, deque
from collections.abc import Callable
from typing import Final, TypeVarTuple

from .._arbiter import Arbiter
from .._core import InletCore
from .._enums import AlarmKind
from .._repeats import is_worth_saying
from .config import MOST_SOURCES, StreamSettings
from .messages import GapReason, Trade, TradeGap
from .numbering import Numbering
from .sequences import Sequence
from .symbols import Symbols

logger = logging.getLogger("tickweave")

TICKS_IN_A_WAIT = 4
RECENT_GAPS = 100

Ts = TypeVarTuple("Ts")
Callback = Callable[[Trade | TradeGap], object]


class Merger:
    """Its owner calls `tick` four times in each `hole_wait_seconds`, and polls `alarms`.

    One thread at a time.
    """

    def __init__(
        self,
        settings: StreamSettings,
        regions: list[str],
        callback: Callback,
        clock: Callable[[], int],
    ) -> None:
        self.settings, self._clock = settings, clock
        self.callback: Final = callback
        self.arbiter = Arbiter(
            settings.ttl_seconds,
            settings.max_signatures,
            regions,
            settings.silence_threshold_seconds,
            non_consecutive_streams=[None],
            alarm_interval_seconds=settings.alarm_interval_seconds,
            monitor=False,
        )
        self.alarms = self.arbiter._alarms
        self.alarms.muted.add(AlarmKind.OUT_OF_ORDER)  # it sees copies before they are put in order
        self.sources: dict[str, Symbols] = {}
        self.recent_gaps: deque[TradeGap] = deque(maxlen=RECENT_GAPS)
        self.replayed: Counter[str] = Counter()
        self.counts = dict.fromkeys(("gaps", "missing", "late", "too_old", "callback_failures"), 0)
        self.inlets: list[InletCore] = []
        self._emitted = self._ticks = self.held = 0
        self.open: set[Sequence] = set()
        self._waiting: dict[Numbering, None] = {}

    def symbols_of(self, source: str) -> Symbols:
        if source not in self.sources:
            if len(self.sources) >= MOST_SOURCES:
                raise ValueError(f"there are more than {MOST_SOURCES} sources")
            self.sources[source] = Symbols(source, self.settings, self.arbiter, self)
        return self.sources[source]

    # ---- The stream ----

    @property
    def trades(self) -> int:
        return self._emitted + sum(inlet.given for inlet in self.inlets)

    def note_callback_failure(self) -> None:
        self.counts["callback_failures"] = count = self.counts["callback_failures"] + 1
        if is_worth_saying(count):
            logger.exception("the callback failed", extra={"alarm": "CALLBACK_FAILURE"})

    def _give(self, item: Trade | TradeGap) -> None:
        try:
            self.callback(item)
        except BaseException:  # even SystemExit must not end the stream
            self.note_callback_failure()

    def emit(self, trade: Trade) -> None:
        self._emitted += 1
        self.counts["late"] += trade.is_late
        self._give(trade)

    def report(
        self,
        sequence: Sequence,
        reason: GapReason,
        first: int | None = None,
        last: int | None = None,
        *,
        end_ns: int | None = None,
    ) -> None:
        gap = TradeGap(
            source=sequence.source,
            symbol=sequence.symbol,
            session=sequence.session,
            first=first,
            last=last,
            reason=reason,
            ts_recv=self._clock(),
            ts_event_start=sequence.newest_ns or None,
            ts_event_end=end_ns,
        )
        self.recent_gaps.append(gap)
        (self.open.add if sequence.is_open else self.open.discard)(sequence)
        if reason in ("lost", "restart"):
            self.counts["gaps"] += 1
            self.counts["missing"] += 0 if first is None or last is None else last - first + 1
            _log_gap(gap)
        self._give(gap)

    # ---- Holes ----

    def add(self, numbering: Numbering, trade: Trade, trade_id: int) -> None:
        self._change(numbering, numbering.add, trade, trade_id, self._ticks)

    def mark(self, numbering: Numbering, last_id: int) -> None:
        self._change(numbering, numbering.mark, last_id, self._ticks)

    def expect(self, numbering: Numbering, trade_id: int) -> None:
        self._change(numbering, numbering.expect, trade_id, self._ticks)

    def _change(self, numbering: Numbering, method: Callable[[*Ts], None], *arguments: *Ts) -> None:
        """Call one of its methods, and keep count of what then waits."""
        held_before = len(numbering.held)
        method(*arguments)
        self.held += len(numbering.held) - held_before
        if numbering.is_waiting:
            self._waiting[numbering] = None
        if self.held > self.settings.max_held:
            self.give_up()

    def _give_up(self, numberings: list[Numbering], tick: int) -> None:
        for numbering in numberings:
            self.held -= len(numbering.held)
            numbering.give_up(tick)
            self.held += len(numbering.held)
            if not numbering.is_waiting:
                del self._waiting[numbering]

    def give_up(self, source: str | None = None) -> None:
        """Report every hole, and release what waits."""
        self._give_up(
            [each for each in self._waiting if source in (None, each.source)], self._ticks
        )

    def tick(self) -> None:
        self._ticks += 1
        self._give_up(list(self._waiting), self._ticks - TICKS_IN_A_WAIT - 1)


def _log_gap(gap: TradeGap) -> None:
    if gap.reason == "restart":
        text = "its ids have started again, and trades may be missing"
    elif gap.last is None:
        text = "after a break or a bad trade, its ids cannot show what is missing"
    else:
        text = f"no region brought trades {gap.first} to {gap.last}"
    extra = {"alarm": "GAP", "source": gap.source, "symbol": gap.symbol}
    logger.warning("%s %r: %s", gap.source, gap.symbol, text, extra=extra)
