"""read_books: the top levels of each book, after each event or at chosen times."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from .._config import DAY_NS, END_OF_TIME, File, check_count, choose
from .._config.arguments import checked
from .._core import MOST_SAMPLED_DEPTH, BookSampler, Playback
from .._errors import InputError
from .._files.options import Options
from .._io.inputs import Progress, as_paths
from .._replay.blocks import BookKind, RowBlock
from .._replay.inputs import read_blocks
from .._replay.playback import BlockSource, playback_arguments
from .._tables.numbers import NUMBERS
from .._tables.row_fields import NAMES
from .._tables.selection import START_OF_TIME, Selection, Time, format_time, list_symbols, read_time
from .depth_batches import DepthBatches
from .readers import Batches, as_reader, choose_units, describe_selection
from .spans import Span, read_span
from .time_order import SampledRows


class Sampling(NamedTuple):
    """Which rows are wanted. With neither `every_ns` nor `at_ns`, there is one after each event."""

    depth: int
    selection: Selection
    every_ns: int | None = None
    at_ns: int | None = None

    @classmethod
    def of(cls, depth: int, selection: Selection, every: Span | None, at: Time | None) -> Self:
        depth = check_count("depth", depth, MOST_SAMPLED_DEPTH)
        if at is None:
            return cls(depth, selection, None if every is None else read_span("every", every))
        if every is not None or selection.has_times:
            raise InputError("at names one moment, so it cannot go with every, start or end")
        at_ns = min(read_time("at", at), END_OF_TIME - 2)
        return cls(depth, selection._replace(end_ns=at_ns + 1), None, at_ns)

    @property
    def first_sample_ns(self) -> int:
        """Of rows that follow events, it is the time at which stale books get a first row."""
        start_ns = self.selection.start_ns
        if self.every_ns:
            return min(start_ns + -start_ns % self.every_ns, END_OF_TIME)
        if self.at_ns is not None:
            return self.at_ns
        return END_OF_TIME if start_ns == START_OF_TIME else start_ns


def _with_doubts(batch: Any, sampled: SampledRows) -> Any:
    is_doubted = sampled.are_in_doubt(np.asarray(batch["ts_event"].cast(pa.int64())))
    stale = pa.array(np.asarray(batch["stale"]) | is_doubted)
    return batch.set_column(batch.schema.get_field_index("stale"), "stale", stale)


class BookReading:
    """One reading of books.

    At its end, `gap_reasons` counts the gaps that may touch the selection, and `events_ns` has the
    times of the input's first and last events.
    """

    def __init__(self, paths: list[File], options: Options, sampling: Sampling) -> None:
        self._paths, self._options, self._sampling = paths, options, sampling
        self.gap_reasons: dict[str, int] = {}
        self.events_ns: tuple[int, int] | None = None

    def _check_range(self, times: tuple[int, int]) -> None:
        selection, at_ns = self._sampling.selection, self._sampling.at_ns
        if at_ns is not None and not times[0] <= at_ns <= times[1] + DAY_NS:
            raise InputError(
                f"there is no book at {format_time(at_ns)}; the input's events run from "
                f"{format_time(times[0])} to {format_time(times[1])}"
            )
        if selection.start_ns > times[1] or selection.end_ns <= times[0]:
            raise selection.empty_range_error(*times)

    def _explain_no_rows(self, names: RowBlock, times: tuple[int, ...]) -> InputError:
        selection, symbols = self._sampling.selection, list_symbols(set(names.symbols))
        if all(each.books == BookKind.NONE for each in names.channels):
            return InputError(
                f"the input has no books or quotes; it has trades, for read_bars or tickweave "
                f"bars, of {symbols}"
            )
        lacking = "book at a multiple of `every`" if self._sampling.every_ns else "book updates"
        words = describe_selection(selection, times, shows_times=bool(self._sampling.every_ns))
        words += ", though its gaps may hide some" * bool(self.gap_reasons)
        return InputError(f"the input has no {lacking}{words}; its symbols are {symbols}")

    def read(self, numbers: str, progress: Progress | None) -> Batches:
        (depth, selection, every_ns, at_ns), options = self._sampling, self._options
        numbers, batches, units = choose("numbers", numbers, NUMBERS), DepthBatches(depth), None
        follows_events, sampled = not every_ns and at_ns is None, SampledRows(at_ns)

        def decimals_of(channel: int) -> tuple[int, int]:
            own = source.block.channels[channel]
            return own.price_decimals, own.size_decimals

        def finish_batch() -> Any:
            nonlocal units
            size_decimals = max(each.size_decimals for each in source.block.channels)
            units = units or choose_units(numbers, self._paths, options, size_decimals)
            batch = batches.finish(sampler.count_rows(), source.block, units)
            batches.begin(sampler)
            return batch if follows_events else _with_doubts(batch, sampled)

        with closing(read_blocks(self._paths, selection, options, progress)) as blocks:
            source = BlockSource(blocks if follows_events else sampled.prepare(blocks))
            playback = Playback(source, *playback_arguments(selection))
            sampler = BookSampler(
                playback,
                decimals_of,
                depth,
                numbers == "float",
                follows_events,
                self._sampling.first_sample_ns,
                every_ns or 0,
            )
            batches.begin(sampler)
            while not sampler.run():
                yield finish_batch()
        selection.check_symbols(set(source.block.symbols))
        times, last_ns = playback.event_times()[0], sampler.last_time()
        if times and last_ns:
            self._check_range(times := (times[0], max(times[1], last_ns)))
        self.events_ns = times
        while not sampler.finish((last_ns or 0) if at_ns is None else at_ns):
            yield finish_batch()
        counts = zip(NAMES["gap_reason"], sampler.count_gaps(), strict=False)
        self.gap_reasons = {reason: count for reason, count in counts if count}
        if sampler.count_rows():
            yield finish_batch()
        elif not units and times and not playback.event_times()[1] and not every_ns:
            raise selection.empty_range_error(*times)
        elif not units:
            raise self._explain_no_rows(source.block, times or ())


@checked(Options)
def read_books(
    inputs: File | Iterable[File],
    *,
    depth: int = 10,
    every: Span | None = None,
    at: Time | None = None,
    symbols: Any = None,
    start: Time | None = None,
    end: Time | None = None,
    numbers: str = "float",
    progress: Progress | None = None,
    **options: Any,
) -> Any:
    """Return the top `depth` levels of each book, as a pyarrow.RecordBatchReader.

    There is a row after each event that changes those levels, or one for each `every`, or one `at`
    a moment. `inputs` is whatever `load` reads, with its options, or a store. A row that is `stale`
    may be wrong. docs/books-and-bars.md describes each column.
    """
    sampling = Sampling.of(depth, Selection.of(symbols, start, end), every, at)
    reading = BookReading(as_paths(inputs), Options(**options), sampling)
    return as_reader(reading.read(numbers, progress))
