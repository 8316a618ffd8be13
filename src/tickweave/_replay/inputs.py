"""Reads whatever `load` reads, or a store, as blocks of rows in the order of their feed."""

import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

from .._config import END_OF_TIME, File
from .._errors import InputError
from .._files import wire
from .._files.options import Options
from .._files.reading import recognise_kind, run_ahead
from .._files.summary import Hindsight
from .._io.inputs import Progress, as_paths, open_inputs
from .._tables.selection import Selection
from .._venues import venue_of
from .blocks import RowBlock
from .stored import is_store, read_store_blocks, read_vendor_blocks
from .wire import BlockCollector, BlockWriter

# Events are not quite in order of time, and a conflict comes after its rows. So reading goes on
# until so many blocks in a row are all this long after the end.
BLOCKS_PAST_THE_END, PAST_THE_END_NS = 16, 60 * 10**9


def _read_files(
    paths: list[File],
    options: Options,
    give: Callable[[RowBlock], object],
    progress: Progress,
) -> list[str] | None:
    """Return the warnings, or None, having given nothing, if the files are a vendor's."""
    writer = BlockWriter(give)
    collector = partial(BlockCollector, writer)
    with ExitStack() as stack:
        sources = open_inputs(paths, progress, stack)
        kind = recognise_kind(sources, options)
        if kind == "capture":
            summary = wire.read_captures(sources, options, writer.add_gaps, Hindsight(), collector)
        elif file := venue_of(kind).file:
            summary = wire.read_binary_files(sources, file, options, writer.add_gaps, collector)
        elif pipe := next((each for each in sources if not each.is_file), None):
            raise InputError(f"{pipe.name}: {kind} input is read twice, so it must be a file")
        else:
            return None
    writer.finish()
    return summary.warnings


def _from_files(
    paths: list[File], selection: Selection, options: Options, progress: Progress | None
) -> Generator[RowBlock, None, None]:
    items = run_ahead(partial(_read_files, paths, options), progress)
    with closing(items):
        for item in items:
            if isinstance(item, RowBlock):
                yield item
            elif item is None:
                yield from read_vendor_blocks(paths, selection, options, progress)
            else:
                for text in item:
                    warnings.warn(text, stacklevel=2)


def _from_inputs(
    paths: list[File], selection: Selection, options: Options, progress: Progress | None
) -> Generator[RowBlock, None, None]:
    store = next(filter(is_store, paths), None)
    if store is not None and len(paths) > 1:
        raise InputError(f"{os.fspath(store)}: a store must be the only input")
    if store is not None:
        for name in sorted(options.changed().keys() - {"date", "only_date"}):
            raise InputError(f"{name} does not apply to a store, whose rows are decoded already")
        yield from read_store_blocks(
            store, selection, progress, date=options.date or options.only_date
        )
    elif options.only_date:
        raise InputError("only_date would hide what books need from before; give start and end")
    else:
        yield from _from_files(paths, selection, options, progress)


def _until_the_end(blocks: Iterator[RowBlock], selection: Selection) -> Iterator[RowBlock]:
    """It reads on if the rest is needed for a message about the selection."""
    has_events, blocks_past = False, 0
    for block in blocks:
        times = block.rows["ts_event"].astype(np.int64)
        has_events |= bool(np.any((times >= selection.start_ns) & (times < selection.end_ns)))
        is_past = bool(np.all(times >= min(selection.end_ns + PAST_THE_END_NS, END_OF_TIME)))
        blocks_past = blocks_past + 1 if is_past else 0
        yield block
        is_done = has_events and blocks_past >= BLOCKS_PAST_THE_END
        if is_done and (selection.symbols or frozenset()).issubset(block.symbols):
            return


def read_blocks(
    inputs: File | Iterable[File],
    selection: Selection,
    options: Options,
    progress: Progress | None = None,
) -> Generator[RowBlock, None, None]:
    """The blocks may hold rows outside the selection, which books need. Close it when done.

    What `load` would report as a warning is a UserWarning at the end.
    """
    with closing(_from_inputs(as_paths(inputs), selection, options, progress)) as blocks:
        yield from blocks if selection.end_ns == END_OF_TIME else _until_the_end(blocks, selection)
