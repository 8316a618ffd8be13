"""Reduces books and trades to the columns of a picture, whose size does not grow with the input."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._config import END_OF_TIME, File
from .._errors import InputError
from .._files.options import Options
from .._io.inputs import STANDARD_INPUT, Progress
from .._reports.book_page import BookPicture, render_books
from .._tables.gaps import describe_gaps
from .._tables.groups import by_groups
from .._tables.selection import START_OF_TIME, Selection
from .bars import BarReading
from .books import BookReading, Sampling
from .depth_batches import SIDES, level_name
from .readers import NothingFoundError

MOST_COLUMNS, MOST_BOOKS, MOST_DEPTH = 720, 12, 50

# Each divides an hour, so the bars of a trade date fall into the same columns as the books do.
_HOUR_NS = 3600 * 10**9
_STEPS_NS = (
    *(step * 10**power for power in range(3, 9) for step in (1, 2, 4, 5)),
    *(seconds * 10**9 for seconds in (1, 2, 3, 4, 5, 6, 10, 15, 20, 30, 40, 60, 90)),
    *(minutes * 60 * 10**9 for minutes in (2, 3, 5, 10, 15, 20, 30)),
)

Book = tuple[str, str | None]


def _floats(column: Any) -> NDArray[np.float64]:
    return np.asarray(column.to_numpy(zero_copy_only=False), np.float64)


def _times(rows: Any) -> NDArray[np.int64]:
    return np.asarray(rows["ts_event"].cast("int64"), np.int64)


def _by_book(rows: Any) -> Iterator[tuple[Any, NDArray[np.int64]]]:
    return by_groups(pa.table(rows.select(["symbol", "venue"])), ["symbol", "venue"])


class _Columns:
    """One book as it stood at the end of each column, and what was traded in each."""

    def __init__(self, count: int, depth: int) -> None:
        self.levels = np.full((count, 2, 2, depth), np.nan)  # by side, then prices and sizes
        self.has_row, self.was_stale, self.ends_stale, self.lacks_trades = np.zeros(
            (4, count), bool
        )
        self.trades: dict[int, list[float]] = {}
        self.is_unscaled = False

    def add_books(self, rows: Any, places: NDArray[np.int64], columns: NDArray[np.int64]) -> None:
        is_stale = np.array(rows["stale"], bool)[places]
        self.was_stale[columns[is_stale]] = True
        is_last = np.append(columns[1:] != columns[:-1], True)
        last, own = rows.take(places[is_last]), columns[is_last]
        self.has_row[own], self.ends_stale[own] = True, is_stale[is_last]
        self.is_unscaled |= last["is_unscaled"].true_count > 0
        for side, field, level in np.ndindex(self.levels.shape[1:]):
            name = level_name(SIDES[side], ("px", "sz")[field], level)
            self.levels[own, side, field, level] = _floats(last[name])

    def add_bars(self, bars: Any, columns: NDArray[np.int64]) -> None:
        self.lacks_trades[columns[~np.array(bars["complete"], bool)]] = True
        names = "vwap", "volume", "net_bought", "low", "high", "trades"
        values = np.column_stack([columns, *(_floats(bars[name]) for name in names)])
        for column, *new in values[values[:, -1] > 0].tolist():
            old = self.trades.setdefault(int(column), new)
            if old is not new:  # a column of several hours
                old[0] = (old[0] * old[1] + new[0] * new[1]) / (old[1] + new[1])
                old[3:5] = min(old[3], new[3]), max(old[4], new[4])
                for summed in 1, 2, 5:
                    old[summed] += new[summed]

    def finish(self, book: Book) -> BookPicture:
        """A column with no row of its own shows the book before it."""
        latest = np.maximum.accumulate(np.where(self.has_row, np.arange(len(self.has_row)), 0))
        is_stale = self.was_stale | np.append(False, self.ends_stale[latest][:-1])
        return BookPicture(
            *book,
            is_unscaled=self.is_unscaled,
            books={int(at): self.levels[at] for at in np.flatnonzero(self.has_row)},
            trades=self.trades,
            stale=np.flatnonzero(is_stale).tolist(),
            lacks_trades=np.flatnonzero(self.lacks_trades).tolist(),
        )


class Picture:
    """Reads the input three times: to find the busiest books, for their depth, and for trades."""

    def __init__(
        self, paths: list[File], options: Options, sampling: Sampling, progress: Progress | None
    ) -> None:
        for path in paths:
            if path == STANDARD_INPUT or Path(path).is_fifo():
                raise InputError(f"--html reads its input more than once, so {path} must be a file")
        if sampling.depth > MOST_DEPTH:
            raise InputError(f"--html draws up to {MOST_DEPTH} levels, not {sampling.depth}")
        self._paths, self._options, self._sampling = paths, options, sampling
        self._progress = progress
        self.gap_reasons: dict[str, int] = {}
        self.has_stale_rows = False

    def _show_progress(self, readings: int, done: int, total: int | None) -> None:
        if self._progress:
            self._progress(done + readings * (total or 0), total and 3 * total)

    def _survey(self) -> tuple[Counter[Book], int, int]:
        """Return how often each book's top changed, and the first and last times to be drawn."""
        counts, first_ns, selection = Counter[Book](), END_OF_TIME, self._sampling.selection
        reading = BookReading(self._paths, self._options, self._sampling._replace(depth=1))
        for rows in reading.read("float", partial(self._show_progress, 0)):
            counts.update({key: len(places) for key, places in _by_book(rows)})
            first_ns = min(first_ns, int(_times(rows).min()))
        self.gap_reasons, events_ns = reading.gap_reasons, reading.events_ns or (first_ns, first_ns)
        if selection.start_ns >= events_ns[0]:
            first_ns = selection.start_ns
        return counts, first_ns, max(min(events_ns[1], selection.end_ns - 1), first_ns)

    def draw(self) -> str:
        counts, first_ns, last_ns = self._survey()
        least_ns = (last_ns - first_ns) // (MOST_COLUMNS - 2) + 1
        step_ns = next((ns for ns in _STEPS_NS if ns >= least_ns), least_ns + -least_ns % _HOUR_NS)
        first_ns -= first_ns % step_ns
        count, (depth, selection, *_) = (last_ns - first_ns) // step_ns + 1, self._sampling
        chosen = {book: _Columns(count, depth) for book, _ in counts.most_common(MOST_BOOKS)}
        selection = selection._replace(symbols=frozenset(symbol for symbol, _ in chosen))

        # The rows before the start give each book as the picture begins.
        sampling = Sampling(depth, selection._replace(start_ns=START_OF_TIME))
        reading = BookReading(self._paths, self._options, sampling)
        for rows in reading.read("float", partial(self._show_progress, 1)):
            times = _times(rows)
            is_early = times < selection.start_ns
            columns = np.clip((times - first_ns) // step_ns, 0, count - 1)
            for book, places in _by_book(rows):
                if book in chosen:
                    kept = places[max(int(is_early[places].sum()) - 1, 0) :]
                    chosen[book].add_books(rows, kept, columns[kept])
        for bars in self._read_bars(selection, min(step_ns, _HOUR_NS)):
            columns = (_times(bars) - first_ns) // step_ns
            for (symbol, venue), places in _by_book(bars):
                inside = places[(columns[places] >= 0) & (columns[places] < count)]
                for book, own in chosen.items():
                    if book[0] == symbol and venue in (book[1], None):
                        own.add_bars(bars.take(inside), columns[inside])
        pictures = [own.finish(book) for book, own in chosen.items()]
        self.has_stale_rows = any(each.stale for each in pictures)
        names = [Path(path).name for path in self._paths]
        gaps = describe_gaps(self.gap_reasons) if self.gap_reasons else None
        columns_ns = range(first_ns, first_ns + count * step_ns, step_ns)
        return render_books(pictures, columns_ns, len(counts), names, gaps)

    def _read_bars(self, selection: Selection, interval_ns: int) -> Iterator[Any]:
        """The range is widened to whole columns, so that it cuts no bar."""
        start_ns, end_ns = selection.start_ns, selection.end_ns
        selection = selection._replace(
            start_ns=max(start_ns - start_ns % interval_ns, START_OF_TIME),
            end_ns=min(end_ns + -end_ns % interval_ns, END_OF_TIME),
        )
        with suppress(NothingFoundError):
            reading = BarReading(
                self._paths, self._options, selection, interval_ns, with_sides=True
            )
            yield from reading.read("float", partial(self._show_progress, 2))
