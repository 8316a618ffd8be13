"""What one partition's processor shows: the values that have changed, its status and a snapshot."""

from functools import cached_property
from typing import Any

from .._core import ProcessingCore
from .._handler.readings import or_none


def _place(place: dict[str, Any]) -> dict[str, Any]:
    return {"session": place["session"].decode("latin-1") or None, "seq": place["seq"]}


def _history(figures: dict[str, Any]) -> dict[str, Any]:
    restart = figures["restart"]
    times = {"ts_event_start": restart["start_ns"], "ts_event_end": or_none(restart["end_ns"])}
    checkpoints = [
        _place(each["place"])
        | {"digest": f"{each['digest']:016x}", "trades": each["trades"], "missing": each["missing"]}
        for each in figures["checkpoints"]
        if each["place"]["seq"]
    ]
    return _place(figures["place"]) | {
        "last_restart": _place(restart["last"]) | times if figures["counts"]["restarts"] else None,
        "checkpoints": checkpoints,
    }


class Processing(ProcessingCore):
    """One thread at a time may take changes. Any thread may save it or read its status."""

    @cached_property
    def _published(self) -> set[str]:
        """The symbols that have had a value, and have not been said to have ended."""
        return set()

    def changes(self, now_ns: int) -> list[tuple[str, bytes]]:
        """Return each symbol whose value has changed since the last call, with that value as JSON.

        A symbol that has been freed comes once more, with an empty value.
        """
        changes, symbols, gives_all = self._collect(now_ns)
        if gives_all:
            changes += [(symbol, b"") for symbol in self._published.difference(symbols)]
            self._published.clear()
        self._published.update(symbols)
        return changes

    def save(self) -> bytearray:
        """The state may grow between two attempts, so each one leaves room to spare."""
        snapshot = bytearray()
        while (size := self._save_into(snapshot)) > len(snapshot):
            snapshot = bytearray(size + size // 4 + 65_536)
        del snapshot[size:]
        return snapshot

    def status(self, now_ns: int, *, posted: bool = False) -> dict[str, Any]:
        """With `posted`, the status is of the feed's last tick, and the feed never waits for it."""
        figures = self._figures(posted)
        return {
            **_history(figures),
            "stale": figures["is_stale"] or self._is_behind(now_ns),
            **figures["counts"],
            "delay_ns": self._delay(),
        }

    def posted_history(self) -> dict[str, Any]:
        """Return only the place, the last restart and the checkpoints of the posted status."""
        return _history(self._figures(True))
