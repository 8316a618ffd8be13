"""Calls the user: the listener with events, and any callback with records."""

import difflib
import inspect
import logging
import select
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._core import Record, RecordCallbacks, Records
from .._enums import IssueKind, RecoveryResult
from .._errors import InputError
from .._repeats import is_worth_saying
from .cache import write_cache
from .core import EVENT_NAMES, Core
from .results import Event

logger = logging.getLogger("tickweave.handler")

BATCH_RECORDS = 4096
IDLE_MILLISECONDS = 250


def _check_function(name: str, value: Any) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {value!r}")
    if any(map(inspect.iscoroutinefunction, (value, type(value).__call__))):
        raise TypeError(f"{name} is never awaited, so it cannot be async; use `async for`")


def _check_listener(listener: object) -> None:
    """A listener may have other methods that start with on_, unless they look misspelt."""
    names = [name for name in dir(listener) if name.startswith("on_")]
    for name in names:
        if name in EVENT_NAMES:
            _check_function(name, getattr(listener, name))
        elif near := difflib.get_close_matches(name, EVENT_NAMES - set(names), 1, 0.85):
            raise TypeError(f"the listener has {name}, which is no event; did you mean {near[0]}?")
    if EVENT_NAMES.isdisjoint(names) and not callable(listener):
        raise TypeError(f"listener must be a function, or have an event's method, not {listener!r}")
    if callable(listener):
        _check_function("listener", listener)


def _log(event: Event) -> None:
    is_bad = event.kind or event.result not in (None, RecoveryResult.SUCCEEDED)
    level = logging.WARNING if is_bad else logging.INFO
    if logger.isEnabledFor(level):
        words = (event.channel, event.name, event.kind or event.result, event.detail)
        fields = {"channel": event.channel, "event": event.name, "issue": event.kind}
        fields["result"] = event.result
        numbers = {"attempt": event.attempt, "first": event.first, "last": event.last}
        logger.log(level, "%s", ": ".join(filter(None, words)), extra=fields | numbers)


class Callbacks:
    def __init__(
        self,
        listener: object = None,
        on_records: Callable[[Records], object] | None = None,
        on_record: Callable[[Record], object] | None = None,
    ) -> None:
        for name, value in ("on_records", on_records), ("on_record", on_record):
            if value is not None:
                _check_function(name, value)
        if listener is not None:
            _check_listener(listener)
        self.listener, self.on_records, self.on_record = listener, on_records, on_record
        self.takes_records = on_records is not None or on_record is not None
        self.has_any = self.takes_records or listener is not None


class Dispatcher:
    """`on_started` and `on_stopped` are the whole handler's, so each comes once.

    One thread at a time calls back: the handler's own, or the one that called `Handler.run`.
    """

    def __init__(self, core: Core, callbacks: Callbacks) -> None:
        self.failures, self.has_ended = 0, threading.Event()
        self.chores: list[Callable[[], None]] = []  # run at each turn
        # By channel and kind, and by channel, event and result. Any thread may look a key up.
        self.issues: Counter[tuple[str | None, IssueKind]] = Counter()
        self.recoveries: Counter[tuple[str | None, str, RecoveryResult]] = Counter()
        self._core, self._callbacks = core, callbacks
        self.delivery = self._make_delivery(callbacks.on_records, callbacks.on_record)
        self.raises_failures = self.has_raised = False
        self._takes_records = callbacks.takes_records
        self._events: deque[dict[str, Any]] = deque()  # taken from the reactor, and not yet told
        self._own_issues: deque[Event] = deque()
        self._started = False
        self._stopped: Event | None = None

    def _make_delivery(self, on_records: Any, on_record: Any) -> RecordCallbacks:
        queue = self._core.queue
        return RecordCallbacks(queue, on_records, on_record, self._report_failure, BATCH_RECORDS)

    def pause(self) -> None:
        """Make `run` return after the callback in hand. Any thread may call this."""
        self.delivery.is_paused = True
        self._core.event_signal.set()

    def move_to_caller(self) -> None:
        """From now on what a callback raises is passed on, and records with no callback go."""
        if not self._takes_records:
            self.delivery, self._takes_records = self._make_delivery(len, None), True
        self.delivery.is_paused, self.raises_failures = False, True

    def raise_issue(self, kind: IssueKind, detail: str, channel: str | None = None) -> None:
        """Queue an issue for the listener. Any thread may call this."""
        self._own_issues.append(
            Event(
                name="on_issue", channel=channel, time_ns=time.time_ns(), kind=kind, detail=detail
            )
        )
        self._core.event_signal.set()

    def _report_failure(self, name: str, error: BaseException, value: object) -> None:
        """Callers catch every exception, since even SystemExit must not end our own thread."""
        self.failures += 1
        if self.raises_failures:
            self.has_raised = True
            raise error
        if not is_worth_saying(self.failures):
            return
        logger.error("the %s callback failed", name, exc_info=error)
        if getattr(value, "kind", None) != IssueKind.CALLBACK_FAILURE:
            self.raise_issue(IssueKind.CALLBACK_FAILURE, f"{name} raised {error!r}")

    def _call(self, name: str, function: Callable[[Any], object], value: Any) -> None:
        try:
            function(value)
        except BaseException as error:
            self._report_failure(name, error, value)

    def _tell(self, event: Event) -> None:
        if event.kind:
            self.issues[event.channel, event.kind] += 1
        if event.result:
            self.recoveries[event.channel, event.name, event.result] += 1
        _log(event)
        listener = self._callbacks.listener
        method = getattr(listener, event.name, listener if callable(listener) else None)
        if method is not None:
            self._call(event.name, method, event)

    def _save_cache(self, index: int, data: bytes) -> None:
        channel = self._core.channels[index]
        path = Path(channel.instrument_cache or "")
        try:
            write_cache(path, data)
        except InputError as error:
            self.raise_issue(IssueKind.DISK_FAILURE, str(error), channel.name)

    def _handle(self, raw: dict[str, Any]) -> None:
        if raw["saved"] is not None:
            return self._save_cache(raw["channel"], raw["saved"])
        event = self._core.to_event(raw)
        if event.name == "on_stopped":
            self._stopped = Event(name=event.name, channel=None, time_ns=event.time_ns)
        elif event.name != "on_started":
            self._tell(event)
        elif not self._started:
            self._started = True
            self._tell(Event(name=event.name, channel=None, time_ns=event.time_ns))
        return None

    def turn(self, most_rows: int = 2**63) -> bool:
        """Give what is waiting, up to so many rows. Return whether that was all.

        Rows are counted first, so that none goes ahead of an event that came before it.
        """
        reactor, delivery, events = self._core.reactor, self.delivery, self._events
        published, limit = reactor.rows_published(), self._core.queue.rows_taken + most_rows
        events += reactor.take_events()
        while events:
            delivery.deliver(min(events[0]["rows_before"], limit))
            if delivery.is_paused or events[0]["rows_before"] > limit:
                return False
            self._handle(events.popleft())
        delivery.deliver(min(published, limit))
        for chore in self.chores:
            chore()
        while self._own_issues and not delivery.is_paused:
            self._tell(self._own_issues.popleft())
        return published <= limit

    def step(self, most_rows: int) -> float | None:
        """Take one turn for an event loop, which watches the two signals.

        Return the seconds until the next turn, or None if all but `finish` has been done.
        """
        self._core.event_signal.clear()
        self._core.row_signal.clear()
        has_ended = self.has_ended.is_set()
        if not self.turn(most_rows) and not self._core.queue.is_closed:
            return 0.0
        if has_ended:
            return None
        return IDLE_MILLISECONDS / 1000 if self._core.queue.may_sleep() else 0.0

    def serve(self) -> None:
        """Take turns until the run has ended, or until `pause`."""
        core, takes_records = self._core, self._takes_records
        poller = select.poll()
        for signal in [core.event_signal] + [core.row_signal] * takes_records:
            poller.register(signal.reader, select.POLLIN)
        self.turn()
        while not (self.has_ended.is_set() or self.delivery.is_paused):
            may_sleep = not takes_records or core.queue.may_sleep()
            signalled = dict(poller.poll(IDLE_MILLISECONDS)) if may_sleep else {}
            if core.event_signal.reader in signalled:
                core.event_signal.clear()
            self.turn()
            # This system call can wait until after the callbacks, since may_sleep looks for rows.
            if core.row_signal.reader in signalled:
                core.row_signal.clear()

    def finish(self) -> None:
        """Give what is left, and then `on_stopped`. It may be called again after an exception."""
        self.turn()
        if self._stopped and not self.delivery.is_paused:
            stopped, self._stopped = self._stopped, None
            self._tell(stopped)

    def run(self) -> None:
        self.serve()
        self.finish()
