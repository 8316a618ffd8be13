"""Recognises the inputs, and streams their rows from a thread of its own."""

import datetime as dt
import queue
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from .._config import File
from .._config.arguments import checked
from .._errors import InputError
from .._io.inputs import Input, Progress, as_paths, open_inputs
from .._merge.journal_format import HEADER as JOURNAL_HEADER
from .._tables.doubts import find_doubts
from .._tables.gaps import GapRow, gap_batch, read_gap_rows
from .._tables.repeats import is_among
from .._tables.schemas import Batch
from .._venues import DECODED_PROTOCOLS, venue_of, venues
from .._venues.websocket import WEBSOCKET_VENUES
from . import wire
from .options import Options
from .recordings import frame_lines, frames, journals
from .spool import TradeSpool
from .starts import EDGE_REASONS, starts_by_date
from .summary import Emit, Hindsight, Summary
from .vendors import databento, trade_files

BATCHES_AHEAD = 3

Item = TypeVar("Item")
Last = TypeVar("Last")


def _recognise_venue_file(head: bytes, given: str | None) -> str | None:
    """A file that the user names as a venue's need only start with a length."""
    for file in (venue.file for venue in venues() if venue.file):
        if file.recognises(head) or (given == file.protocol and head[:1] == b"\0"):
            return file.protocol
    return None


def _recognise(source: Input, given: str | None) -> str:
    """Return the input's protocol, or "capture" for a capture of any protocol."""
    head = source.head()
    source.rewind()
    if head.startswith(b"DBN"):
        found = "dbn"
    elif head.startswith(JOURNAL_HEADER):
        found = "journal"
    elif own := _recognise_venue_file(head, given):
        found = own
    elif (venue := frame_lines.recognise(head)) is not None:
        found = given if given in WEBSOCKET_VENUES else venue
        if not found:
            raise InputError(
                f"{source.name}: this recording shows no sign of a venue that can be read; if it "
                f"is of one, give --protocol {' or '.join(WEBSOCKET_VENUES)}"
            )
    else:
        found = "capture" if source.kind() == "capture" else "csv"
    if given and found != ("capture" if given in DECODED_PROTOCOLS else given):
        raise InputError(f"{source.name}: --protocol is {given}, but this looks like {found}")
    return found


def recognise_kind(sources: list[Input], options: Options) -> str:
    """Return the protocol that all the inputs share, or "capture"."""
    kinds = {_recognise(source, options.protocol): source for source in sources}
    if len(kinds) > 1:
        listed = " and ".join(f"{source.name} is {kind}" for kind, source in kinds.items())
        raise InputError(f"a load takes one kind of input, but {listed}")
    (kind,) = kinds
    return kind


def _read(sources: list[Input], options: Options, emit: Emit, hindsight: Hindsight) -> Summary:
    kind = recognise_kind(sources, options)
    if kind == "capture":
        return wire.read_captures(sources, options, emit, hindsight)
    if file := venue_of(kind).file:
        return wire.read_binary_files(sources, file, options, emit)
    if kind in WEBSOCKET_VENUES:
        return frames.read_recordings(sources, kind, options, emit)
    readers = {
        "journal": journals.read_journals,
        "dbn": databento.read_dbn,
        "csv": trade_files.read_trade_files,
    }
    return readers[kind](sources, options, emit)


def _keep_only(date: dt.date, summary: Summary) -> None:
    if date not in summary.days:
        found = ", ".join(map(str, sorted(summary.days)[:10]))
        raise InputError(f"--only-date: the inputs have nothing of {date}, only of {found}")
    summary.days = {date: summary.days[date]}


class _AbandonedError(Exception):
    """The consumer has stopped."""


def run_ahead(
    produce: Callable[[Callable[[Item], None], Progress], Last], progress: Progress | None
) -> Generator[Item | Last, None, None]:
    """Call `produce` on a thread of its own. Yield what it gives, and last what it returns.

    It is passed a function to give items to, and one to report progress to. It runs a few items
    ahead. Both functions raise once the generator has been closed.
    """
    ahead: queue.Queue[tuple[bool, Any]] = queue.Queue(BATCHES_AHEAD)
    abandoned = threading.Event()

    def check(done: int, total: int | None) -> None:
        if abandoned.is_set():
            raise _AbandonedError
        if progress:
            progress(done, total)

    def give(item: Item) -> None:
        if abandoned.is_set():
            raise _AbandonedError
        ahead.put((False, item))

    def work() -> None:
        try:
            ahead.put((True, produce(give, check)))
        except BaseException as error:
            ahead.put((True, error))

    threading.Thread(target=work, name="tickweave-decode", daemon=True).start()
    try:
        is_last = False
        while not is_last:
            is_last, item = ahead.get()
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        abandoned.set()
        while not ahead.empty():  # which leaves room for all that the thread may still put
            ahead.get()


def stream(
    paths: list[File], options: Options, progress: Progress | None, hindsight: Hindsight
) -> Generator[Batch | Summary, None, None]:
    """Yield the batches, and last the Summary. Decoding runs a few batches ahead."""
    edges: dict[dt.date, list[GapRow]] = defaultdict(list)

    def produce(give: Callable[[Batch], None], check: Progress) -> Summary:
        def emit(batch: Batch) -> None:
            if options.only_date in (None, batch.date):
                give(batch)
                if batch.table == "gaps":
                    is_edge = is_among(batch.rows["reason"], EDGE_REASONS)
                    edges[batch.date] += read_gap_rows(batch.rows.filter(is_edge))

        with ExitStack() as stack:
            summary = _read(open_inputs(paths, check, stack), options, emit, hindsight)
        if options.only_date:
            _keep_only(options.only_date, summary)
        for date, starts in starts_by_date(summary).items():
            if late := starts.rows_lacking(edges[date], summary.protocol):
                emit(gap_batch(date, late))
        return summary

    return run_ahead(produce, progress)


@checked(Options)
def read_batches(inputs: File | Iterable[File], **options: Any) -> Iterator[Batch]:
    """Yield the rows that `load` would store, as Arrow batches, without a store.

    The options are those of `load`. A table's batches come in order; gaps come last. What `load`
    would report as a warning is a UserWarning at the end.
    """
    items = stream(as_paths(inputs), Options(**options), None, Hindsight())
    with closing(items), TradeSpool() as spool:
        for item in items:
            if isinstance(item, Batch):
                if item.table == "trades":
                    spool.add(item.date, item.rows)
                yield item
            else:
                for date, doubts in sorted(find_doubts(spool.readers(item.days)).items()):
                    if doubts.gaps:
                        yield gap_batch(date, doubts.gaps)
                for text in item.warnings:
                    warnings.warn(text, stacklevel=2)
                for old, new in item.renames.items():
                    warnings.warn(f"channel {old} is {new} in a store", stacklevel=2)
