"""A merged stream as lines of JSON, in a folder for each source and day, for `load` to read."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from .._config import DAY_NS
from .._io.appender import Appender, Piece
from .._merge.journal_format import (
    HEADER,
    VERSION,
    DayEnd,
    Elsewhere,
    Record,
    Tail,
    Unwritten,
    decode_record,
    encode_record,
)
from .._merge.source_state import LONGEST_QUIET_NS, MOST_LOST_RANGES
from .._venues.messages import ENDS_OF_A_RECONNECT, Trade, TradeGap

LOADED = ".loaded"  # in a day's folder: the names of the files that the store has
_DAYS = "????-??-??"


def _is_behind(late: Trade, tail: Tail | None) -> bool:
    if tail is None or isinstance(tail.trade_id, str) or isinstance(late.trade_id, str):
        return False
    return (late.session, late.trade_id) < (tail.session, tail.trade_id)


def _next_id(tail: Tail) -> int | None:
    return tail.trade_id + 1 if isinstance(tail.trade_id, int) else None


class SourceDays:
    """Decides which days' journals get each of one source's trades and gaps. It has no I/O.

    Each day is loaded from its own folder alone. So a gap goes to the days at both its ends, and so
    does whatever later fills it or shows its size, even if that comes in another run. `lines` holds
    what is yet to be written, by day since 1970.
    """

    def __init__(self, name: str) -> None:
        self.lines: defaultdict[int, list[bytes]] = defaultdict(list)
        self.tails: dict[str, Tail] = {}
        self._name = name
        self._unended_days: set[int] = set()  # those with trades and no DayEnd after them
        self._unheard: set[str] = set()  # symbols of an earlier run that this one has not had yet
        self._open_days: defaultdict[str, set[int]] = defaultdict(set)  # with a gap of unknown size
        self._lost: dict[str, deque[tuple[TradeGap, set[int]]]] = {}  # each gap with its days

    def resume(self, records: Iterable[Record], now_ns: int) -> None:
        """Carry on from an earlier run's last records. If it crashed, it left no gap of its own."""
        for record in records:
            if isinstance(record, Tail):
                self.tails.setdefault(record.symbol, record)
            elif isinstance(record, Trade) and not (
                record.is_late and _is_behind(record, self.tails.get(record.symbol))
            ):
                fields = record.session, record.trade_id, record.ts_event, record.ts_recv
                self.tails[record.symbol] = Tail(record.symbol, *fields)
                self._unended_days.add(record.ts_event // DAY_NS)
        self.forget_quiet()
        if self.tails:
            self._unended_days.add(max(tail.ts_event for tail in self.tails.values()) // DAY_NS)
        self._unheard = set(self.tails)
        self.break_off(now_ns)

    def forget_quiet(self) -> None:
        latest_ns = max((tail.ts_recv for tail in self.tails.values()), default=0)
        for symbol, tail in list(self.tails.items()):
            if tail.ts_recv < latest_ns - LONGEST_QUIET_NS:
                del self.tails[symbol]
                self._unheard.discard(symbol)
                self._open_days.pop(symbol, None)
                self._lost.pop(symbol, None)

    def end_past_days(self) -> None:
        """A day has ended once a trade of a later day has also been received on a later day."""
        times_ns = (min(tail.ts_event, tail.ts_recv) for tail in self.tails.values())
        today = max(times_ns, default=0) // DAY_NS
        for day in [each for each in self._unended_days if each < today]:
            self._unended_days.remove(day)
            self.lines[day].append(encode_record(DayEnd((day + 1) * DAY_NS)))

    def break_off(self, now_ns: int) -> None:
        """What follows a run is a gap of unknown size, today and on the day of its last trade."""
        if self.tails:
            latest = max(self.tails.values(), key=lambda tail: tail.ts_recv)
            for tail in self.tails.values():
                gap = self._gap_after(tail, "reconnect", None, now_ns, None)
                self._file_gap(gap, latest.ts_event, now_ns)

    def take_trade(self, trade: Trade) -> None:
        symbol, trade_id, ts_event = trade.symbol, trade.trade_id, trade.ts_event
        if symbol in self._unheard:
            self._join_runs(trade, trade_id, ts_event)
        self.lines[day := ts_event // DAY_NS].append(encode_record(trade))
        self._unended_days.add(day)
        if trade.is_late and isinstance(trade_id, int):
            self._tell_other_days(trade, trade_id, day)
            if _is_behind(trade, self.tails.get(symbol)):
                return
        self.tails[symbol] = Tail(symbol, trade.session, trade_id, ts_event, trade.ts_recv)

    def take_gap(self, gap: TradeGap) -> None:
        end_ns = gap.ts_event_end or gap.ts_recv
        if gap.symbol in self._unheard and gap.reason != "conflict":
            self._join_runs(gap, gap.first, end_ns)
        self._file_gap(gap, gap.ts_event_start or end_ns, end_ns)

    def _gap_after(
        self, tail: Tail, reason: Any, last: int | None, ts_recv: int, end_ns: int | None
    ) -> TradeGap:
        return TradeGap(
            source=self._name,
            symbol=tail.symbol,
            session=tail.session,
            first=_next_id(tail),
            last=last,
            reason=reason,
            ts_recv=ts_recv,
            ts_event_start=tail.ts_event,
            ts_event_end=end_ns,
        )

    def _join_runs(self, item: Trade | TradeGap, first_id: int | str | None, time_ns: int) -> None:
        """A run's first id shows what was missed since the last run, if the numbering goes on."""
        self._unheard.remove(item.symbol)
        tail, reason, last = self.tails[item.symbol], "lost", None
        due = _next_id(tail)
        if due is not None and isinstance(first_id, int) and item.session <= tail.session:
            if first_id > due:
                last = first_id - 1
            elif first_id == due or time_ns <= tail.ts_event:  # the latter is a replay
                reason, last = "closed", due - 1
        self._file_gap(self._gap_after(tail, reason, last, item.ts_recv, time_ns), time_ns)

    def _file_gap(self, gap: TradeGap, *times_ns: int) -> None:
        days = {each // DAY_NS for each in times_ns}
        if gap.reason == "reconnect":
            self._open_days[gap.symbol] |= days
        elif gap.reason in ENDS_OF_A_RECONNECT:
            days |= self._open_days.pop(gap.symbol, set())
        if gap.reason in ("lost", "unreadable"):
            self._lost.setdefault(gap.symbol, deque(maxlen=MOST_LOST_RANGES)).append((gap, days))
        for day in days:
            self.lines[day].append(encode_record(gap))

    def _tell_other_days(self, trade: Trade, trade_id: int, own_day: int) -> None:
        for gap, days in self._lost.get(trade.symbol, ()):
            if gap.first is None or gap.last is None or gap.session != trade.session:
                continue
            if gap.first <= trade_id <= gap.last:
                note = Elsewhere(trade.symbol, trade.session, trade_id, trade.ts_event)
                for day in days - {own_day}:
                    self.lines[day].append(encode_record(note))


def _files(folder: Path, pattern: str) -> list[Path]:
    """A full disk may have left one empty."""
    return sorted(path for path in folder.glob(pattern) if path.stat().st_size)


def _records(files: list[Path]) -> Iterator[Record]:
    """A line that cannot be read is for `load` to report."""
    for path in files:
        with path.open("rb") as lines:
            for line in lines:
                try:
                    record = decode_record(line)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    continue
                yield record


def _listing(files: list[Path]) -> bytes:
    return "".join(f"{path.name}\n" for path in files).encode(errors="replace")


class Journal:
    """A file is named for its run and its part of that run, so names sort in order of time."""

    def __init__(self, folder: Path) -> None:
        now_ns, runs = time.time_ns(), folder.glob(f"*/{_DAYS}/{'[0-9]' * 19}.*.jsonl")
        # The clock may have been set back since the last run.
        self._run = max([now_ns, *(int(path.name[:19]) + 1 for path in runs)])
        self._folder, self._part = folder, 0
        self._heading = b"%s%d %019d" % (HEADER, VERSION, self._run)
        self._sources: dict[str, SourceDays] = {}
        for source in folder.glob("*/"):
            if files := _files(source, f"{_DAYS}/[0-9]*.jsonl"):
                last_name = max(path.name for path in files)
                last_part = _records([path for path in files if path.name == last_name])
                self._open_source(source.name).resume(last_part, now_ns)
        self._start_part()
        self.appender = Appender("journal", encode_record(Unwritten()) + b"\n")

    def _open_source(self, name: str) -> SourceDays:
        self._sources[name] = SourceDays(name)
        return self._sources[name]

    def _start_part(self) -> None:
        self._file_name = f"{self._run:019}.{self._part:06}.jsonl"
        self._part += 1
        self._openings = {
            name: b"\n".join([self._heading, *map(encode_record, source.tails.values()), b""])
            for name, source in self._sources.items()
        }

    def take(self, item: Trade | TradeGap) -> None:
        """It is encoded at once, since the user's callback may change it."""
        source = self._sources.get(item.source) or self._open_source(item.source)
        if isinstance(item, Trade):
            source.take_trade(item)
        else:
            source.take_gap(item)

    def end(self) -> None:
        for source in self._sources.values():
            source.break_off(time.time_ns())

    def flush(self) -> None:
        for name, source in self._sources.items():
            for day, lines in source.lines.items():
                date = time.strftime("%Y-%m-%d", time.gmtime(day * 86_400))
                path = self._folder / name / date / self._file_name
                opening = self._openings.get(name) or self._heading + b"\n"
                self.appender.append(Piece(path, opening, b"\n".join([*lines, b""]), len(lines)))
            source.lines.clear()

    def turn_over(self) -> Future[None]:
        """Start new files. The old ones are whole once the future is done."""
        for source in self._sources.values():
            source.end_past_days()
            source.forget_quiet()
        self.flush()
        self._start_part()
        return self.appender.close_files()

    def days_to_load(self) -> dict[Path, list[Path]]:
        """The whole files of each day that has a trade, unless the store has them all."""
        days = {}
        for day in sorted(self._folder.glob(f"*/{_DAYS}/")):
            files = [path for path in _files(day, "*.jsonl") if path.name != self._file_name]
            with suppress(FileNotFoundError):
                if (day / LOADED).read_bytes() == _listing(files):
                    continue
            if any(isinstance(record, Trade) for record in _records(files)):
                days[day] = files
        return days

    @staticmethod
    def note_loaded(day: Path, files: list[Path]) -> None:
        """If it cannot be noted, the day is only loaded again."""
        with suppress(OSError):
            (day / LOADED).write_bytes(_listing(files))
