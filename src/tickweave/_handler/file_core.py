"""The Core of a handler whose rows come from files. Its reactor has queues and no channels."""

from collections import Counter, deque
from typing import Any

import numpy as np

from .._core import Playback, RecordTable
from .._enums import IssueKind, Phase
from .._replay.blocks import BookKind, FileChannel, RowBlock
from .._replay.playback import BlockSource, playback_arguments
from .._tables.row_fields import KINDS, NAMES
from .._tables.selection import Selection
from .config import Settings
from .core import BEGINS, ENDS, ISSUE, PHASES, STARTED, STOPPED, Core
from .records import make_file_tables, or_none
from .results import HandlerChannelHealth

Tables = tuple[tuple[RecordTable, ...], ...]

_GAP = KINDS.index("gap")

# The issue that a live handler raises for each kind of gap.
_ISSUES = {
    "lost": (IssueKind.SEQUENCE_ERROR, "{numbers} never came"),
    "restart": (IssueKind.SEQUENCE_ERROR, "a new session began, and the last was not seen to end"),
    "unreadable": (IssueKind.PROCESSING_FAILURE, "{numbers} could not be read"),
    "conflict": (
        IssueKind.SEQUENCE_ERROR,
        "{numbers} came again with other bytes, so what was delivered may be wrong",
    ),
}


class _PushedRows(BlockSource):
    """The source of the newest books, which is handed each piece of a block."""

    def __init__(self) -> None:
        super().__init__(iter(()))
        self.rows: Any = None

    def next_rows(self) -> Any:
        rows, self.rows = self.rows, None
        return rows


class _QueuedRows(BlockSource):
    """The source of the books that are in step. Its rows come by the reactor's queue."""

    def __init__(self) -> None:
        super().__init__(iter(()))
        # The tables of the rows before each number of the run. The first serves an empty batch.
        self.tables: deque[tuple[Tables, int]] = deque([((make_file_tables(self.block),), 0)])

    def find_tables(self, row: int) -> tuple[Tables, int]:
        while len(self.tables) > 1 and self.tables[0][1] <= row:
            self.tables.popleft()
        return self.tables[0]


class FileCore(Core):
    """One thread gives it blocks. Its channels appear as their first rows do."""

    def __init__(self, settings: Settings, selection: Selection) -> None:
        self._queued, self._pushed = _QueuedRows(), _PushedRows()
        super().__init__([], settings, is_live=False, selection=selection, source=self._queued)
        self.newest = Playback(self._pushed, *playback_arguments(selection), True)
        self.block = self._pushed.block
        self._has_queue, self._has_stopped = settings.queue_records > 0, False
        self._tables: Tables = ()
        self._rows_given = self._time_ns = 0
        self._counts: list[Counter[str]] = []
        self._sessions: list[set[int]] = []
        self._symbols: list[set[int]] = []
        self._announce(STARTED, 0)

    # ---- The feed's thread ----

    def _announce(
        self, happening: int, channel: int, issue: IssueKind | None = None, **fields: Any
    ) -> None:
        self.reactor.add_event(
            happening,
            PHASES.index(Phase.REALTIME),
            tuple(IssueKind).index(issue) if issue else 0,
            channel,
            self._time_ns,
            fields.get("first", 0),
            fields.get("last", 0),
            fields.get("detail", "").encode(),
        )

    def _add_reader(self, channel: FileChannel) -> None:
        """A vendor's rows may have no channel, or one channel for several venues."""
        choices = channel.name, channel.venue, f"{channel.name}/{len(self.channel_names) + 1}"
        name = next(each for each in choices if each and each not in self.book_readers)
        queue = self.queue if self._has_queue else None
        scales = channel.price_decimals, channel.size_decimals
        self.book_readers.add(name, queue, self.newest, scales=scales)
        self.channel_names.append(name)

    def open_block(self, block: RowBlock) -> None:
        """Make the block's names known. Its rows follow by `give`."""
        self.block = self._pushed.block = self._queued.block = block
        if not self._time_ns and len(block.rows):
            self._note_time(block.rows[np.argmax(block.rows["kind"] < _GAP)])
        for index in range(len(self.channel_names), len(block.channels)):
            self._counts.append(Counter())
            self._sessions.append(set())
            self._symbols.append(set())
            self._add_reader(block.channels[index])
            self._announce(BEGINS, index)
        if block.trade_ids or block.conditions or len(self._tables) < len(block.channels):
            self._tables = tuple(make_file_tables(block, each) for each in block.channels)
        if self._has_queue and len(block.rows):
            self._queued.tables.append((self._tables, self._rows_given + len(block.rows)))

    def _note_time(self, row: Any) -> None:
        times = (or_none(int(row[name].astype(np.int64))) for name in ("ts_recv", "ts_event"))
        self._time_ns = next(filter(None, times), self._time_ns)

    def _gap_issue(self, row: Any) -> tuple[IssueKind, dict[str, Any]] | None:
        reason, counts = NAMES["gap_reason"][row["event"]], self._counts[row["channel"]]
        first, last = int(row["seq"]), int(row["span.last"])
        size = last - first + 1 if last else 0
        if reason in ("lost", "late_join"):
            counts.update(gaps=1, missing=size)
        elif reason == "conflict":
            counts["conflicts"] += size
        if reason not in _ISSUES:
            return None
        kind, text = _ISSUES[reason]
        numbers = f"numbers {first} to {last}" if last else "some messages"
        if row["session"] < len(self.block.sessions):
            numbers += f" of session {self.block.sessions[row['session']]}"
        return kind, {"first": first, "last": last, "detail": text.format(numbers=numbers)}

    def _find_issues(self, rows: Any) -> list[tuple[int, IssueKind, dict[str, Any]]]:
        """Return each issue of rows that have been applied, after the place of its row."""
        issues = [
            (at, *issue)
            for at in np.flatnonzero(rows["kind"] == _GAP).tolist()
            if (issue := self._gap_issue(rows[at]))
        ]
        for number, _, kind, detail in self.newest.faults:
            seq = int(rows["seq"][at := number - self._rows_given])
            issues.append(
                (at, tuple(IssueKind)[kind], {"first": seq, "last": seq, "detail": detail})
            )
        self.newest.faults.clear()
        return sorted(issues, key=lambda issue: issue[0])

    def _note_names(self, rows: Any) -> None:
        channels = rows["channel"]
        is_one_channel = len(self._counts) == 1
        for index in [0] if is_one_channel else np.unique(channels).tolist():
            own = rows if is_one_channel else rows[channels == index]
            sessions = own["session"]
            self._sessions[index].update(
                sessions[:1].tolist(), sessions[1:][sessions[1:] != sessions[:-1]].tolist()
            )
            if not is_one_channel:
                self._symbols[index].update(np.unique(own["symbol"]).tolist())

    def give(self, rows: Any) -> None:
        """Apply the next rows of the open block, and queue them with their issues."""
        self._note_names(rows)
        self._pushed.rows = rows
        self.newest.apply_all()
        done = 0
        for at, kind, fields in self._find_issues(rows):
            self.reactor.add_rows(rows[done:at])
            self._note_time(rows[done := at])
            channel = int(rows["channel"][at])
            self._counts[channel]["processing_failures"] += kind == IssueKind.PROCESSING_FAILURE
            self._announce(ISSUE, channel, kind, **fields)
        self.reactor.add_rows(rows[done:])
        self._rows_given += len(rows)
        self._note_time(rows[-1])

    def finish(self) -> None:
        self._has_stopped = True
        for index in range(len(self.channel_names)):
            self._announce(ENDS, index, detail="the handler was stopped")
        self._announce(STOPPED, 0)

    # ---- Any thread ----

    def phase(self) -> Phase:
        return Phase.STOPPED if self._has_stopped else Phase.REALTIME

    def _book_kind_of_each(self) -> list[BookKind]:
        return [each.books for each in self.block.channels]

    def symbols(self, index: int) -> list[str]:
        """The first channel's rows are not looked at while it is the only one."""
        names = self.block.symbols[:]
        if index:
            return [names[at] for at in sorted(self._symbols[index].copy()) if at < len(names)]
        others = set[int]().union(*self._symbols[1:]) - self._symbols[0]
        return [name for at, name in enumerate(names) if at not in others]

    def health(self, index: int, now_ns: int) -> HandlerChannelHealth:
        """The lines were merged before the rows were made, so they have no figures here."""
        counts: dict[str, Any] = (
            dict.fromkeys(HandlerChannelHealth.__slots__, 0) | self._counts[index]
        )
        figures: dict[str, Any] = {
            "phase": self.phase(),
            "current": not self._has_stopped and self.newest.has_whole_books(index),
            "delayed": False,
            "sessions": sum(
                each < len(self.block.sessions) for each in self._sessions[index].copy()
            ),
            "delivered": self.newest.count_numbers(index),
            "socket_drops": (),
            "lines": (),
        }
        return HandlerChannelHealth(**counts | figures)
