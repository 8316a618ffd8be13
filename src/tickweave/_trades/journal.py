"""A merged stream as lines of JSON, in a folder for each source and day, for `load` to read."""

import time
from collections import defaultdict
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import msgspec

from .messages import Trade, TradeGap
from .scribe import Piece, Scribe

HEADER = b"# tickweave journal "
VERSION = 1
DAY_NS = 86_400 * 10**9

_encode = msgspec.json.Encoder().encode


def _has_a_trade(path: Path) -> bool:
    with path.open("rb") as lines:
        return any(line.startswith(b'{"type":"trade"') for line in lines)


class Journal:
    """A file's header names the run that wrote it, and the names of files sort in order of time."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.scribe = folder, Scribe("journal")
        self._run, self._part = f"{time.time_ns():019}", 0
        self._pending: defaultdict[tuple[str, int], list[bytes]] = defaultdict(list)
        self._touched: set[Path] = set()
        self._sessions: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._newest_day: dict[str, int] = {}

    def take(self, item: Trade | TradeGap) -> None:
        """It is encoded at once, since the user's callback may change it. A gap goes in both the
        day on which it starts and that on which it ends."""
        if isinstance(item, Trade):
            self._newest_day[item.source] = day = item.ts_event // DAY_NS
            self._sessions[item.source][item.symbol] = item.session
            self._pending[item.source, day].append(_encode(item))
            return
        times = item.ts_event_start, item.ts_event_end or item.ts_recv
        for day in {each // DAY_NS for each in times if each}:
            self._pending[item.source, day].append(_encode(item))

    def end(self) -> None:
        """What comes after a run is a gap of unknown size, until the next run's ids close it."""
        unknown: dict[str, Any] = dict.fromkeys(("first", "last", "ts_event_start", "ts_event_end"))
        for source, day in self._newest_day.items():
            for symbol, session in self._sessions[source].items():
                gap = TradeGap(
                    source=source,
                    symbol=symbol,
                    session=session,
                    reason="reconnect",
                    ts_recv=time.time_ns(),
                    **unknown,
                )
                self._pending[source, day].append(_encode(gap))

    def flush(self) -> None:
        header = b"%s%d %s\n" % (HEADER, VERSION, self._run.encode())
        for (source, day), lines in self._pending.items():
            folder = self._folder / source / time.strftime("%Y-%m-%d", time.gmtime(day * 86_400))
            self._touched.add(folder)
            path = folder / f"{self._run}.{self._part:06}.jsonl"
            self.scribe.append(Piece(path, header, b"\n".join([*lines, b""]), len(lines)))
        self._pending.clear()

    def turn_over(self) -> tuple[set[Path], Future[None]]:
        """The days written to since the last call, whose files are whole once it is done."""
        self.flush()
        self._part += 1
        touched, self._touched = self._touched, set()
        return touched, self.scribe.close_files()

    def files_to_load(self, day: Path) -> list[Path]:
        """Those that are whole, if any has a trade. A full disk may have left one empty."""
        unfinished = f"{self._run}.{self._part:06}.jsonl"
        files = sorted(p for p in day.glob("*.jsonl") if p.name != unfinished and p.stat().st_size)
        return files if any(map(_has_a_trade, files)) else []

    def latest_days(self) -> set[Path]:
        """Each source's last two, which an earlier run may not have loaded."""
        sources = (each for each in self._folder.iterdir() if each.is_dir())
        return {day for source in sources for day in sorted(source.glob("????-??-??"))[-2:]}
