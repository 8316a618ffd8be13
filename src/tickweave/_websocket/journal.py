"""A merged stream as lines of JSON, in a folder for each source and day, for `load` to read."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import msgspec

from .._io.appender import Appender, Piece
from .._merge.journal_format import HEADER, VERSION, Record, Unwritten, decode_record, encode_record
from .._venues.messages import Trade, TradeGap
from .journal_source import SourceDays

LOADED = ".loaded"  # in a day's folder: the names of the files that the store has
_DAYS = "????-??-??"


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
