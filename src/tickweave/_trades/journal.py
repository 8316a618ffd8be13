"""A merged stream as lines of JSON, in a folder for each source and day, for `load` to read."""

import time
from collections import defaultdict
from concurrent.futures import Future
from pathlib import Path

import msgspec

from .messages import Trade, TradeGap
from .scribe import Piece, Scribe

HEADER = b"# tickweave journal "
VERSION = 1
DAY_NS = 86_400 * 10**9

_encode_lines = msgspec.json.Encoder().encode_lines


class Journal:
    """A file's header names the run that wrote it, and the names of files sort in order of time."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.scribe = folder, Scribe("journal")
        self._run, self._part = f"{time.time_ns():019}", 0
        self._pending: defaultdict[tuple[str, int], list[Trade | TradeGap]] = defaultdict(list)
        self._touched: set[Path] = set()

    def take(self, item: Trade | TradeGap) -> None:
        time_ns = item.ts_event if isinstance(item, Trade) else item.ts_event_end or item.ts_recv
        self._pending[item.source, time_ns // DAY_NS].append(item)

    def flush(self) -> None:
        header = b"%s%d %s\n" % (HEADER, VERSION, self._run.encode())
        for (source, day), items in self._pending.items():
            folder = self._folder / source / time.strftime("%Y-%m-%d", time.gmtime(day * 86_400))
            self._touched.add(folder)
            path = folder / f"{self._run}.{self._part:06}.jsonl"
            self.scribe.append(Piece(path, header, _encode_lines(items), len(items)))
        self._pending.clear()

    def turn_over(self) -> tuple[set[Path], Future[None]]:
        """The days written to since the last call, whose files are whole once it is done."""
        self.flush()
        self._part += 1
        touched, self._touched = self._touched, set()
        return touched, self.scribe.close_files()

    def whole_files(self, day: Path) -> list[Path]:
        return sorted(
            p for p in day.glob("*.jsonl") if p.name != f"{self._run}.{self._part:06}.jsonl"
        )

    def latest_days(self) -> set[Path]:
        """Each source's last two, which an earlier run may not have loaded."""
        sources = (each for each in self._folder.iterdir() if each.is_dir())
        return {day for source in sources for day in sorted(source.glob("????-??-??"))[-2:]}
