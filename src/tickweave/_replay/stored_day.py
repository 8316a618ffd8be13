"""Reads one partition of a store as rows, in the order of its feed."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._core import NOTE_STALE, VIEW_OF_ORDERS
from .._enums import RowFlag
from .._errors import InputError
from .._files.starts import Starts
from .._store.manifest import Manifest
from .._store.reading import read_gaps, refuse_if_replaced
from .._store.table_files import naming_errors, open_table
from .._tables.gaps import GapRow, read_gap_rows
from .._tables.groups import distinct_rows
from .._tables.repeats import is_among
from .._tables.row_fields import KINDS, NAMES, message_type
from .._tables.schemas import MESSAGE_TABLES, coded_columns
from .._venues import NO_VENUE, ROWS, venue_of
from .blocks import BookKind, FileChannel
from .ordering import (
    BYTES,
    NO_ROWS,
    NULL,
    Preview,
    Rows,
    TableReader,
    insert_marks,
    join,
    merge_tables,
    pick,
)
from .stored_channels import DayPlan, FeedChannels
from .stored_rows import Names, RowMaker, blank_rows
from .wire import NOTE

BATCH_ROWS = 16_384

_WIRE_KEY = ["channel", "session"]
_VENDOR_KEY = [*_WIRE_KEY, "venue", "price_decimals", "size_decimals"]
_BOOK, _QUOTE = KINDS.index("book"), KINDS.index("quotes")

UNRECORDED_DEPTH = 255  # TW_UNRECORDED_DEPTH


def books_of(day: Manifest) -> BookKind | None:
    """Return the kind of a venue's books, or None for a vendor's rows."""
    venue = venue_of(day.protocol)
    return None if venue is NO_VENUE else BookKind(ROWS[venue.protocol]["books"])


def _last_rows_of_events(rows: Rows) -> NDArray[Any]:
    """Return the place of each symbol's last book row in the packet that ends an event.

    Two events of one message each, with the same packet and time, cannot be told apart.
    """
    ends = rows["flags"] & RowFlag.END_OF_EVENT != 0
    differs = {
        name: np.diff(rows[name]) != 0 for name in ("channel", "seq", "ts_event", "message_type")
    }
    is_new_message = differs["ts_event"] | differs["message_type"] | ~ends[1:]
    is_break = differs["channel"] | differs["seq"] | (ends[:-1] & is_new_message)
    events = np.cumsum(np.append(False, is_break))
    has_ended = ends[np.append(is_break, True)][events]
    places = np.flatnonzero(has_ended & (rows["kind"] == _BOOK) & (rows["instrument_id"] != 0))[
        ::-1
    ]
    keys = events[places] << 32 | rows["instrument_id"][places]
    return places[np.unique(keys, return_index=True)[1]]


def _flag_last_in_event(rows: Rows, books: BookKind) -> None:
    """The first release did not store this flag. A clear for a whole channel never has it."""
    is_book = (rows["kind"] == _BOOK) & (rows["action"] != NAMES["action"].index("clear"))
    if books == BookKind.BY_LEVEL:
        chosen = _last_rows_of_events(rows)
    elif books == BookKind.BY_ORDER:
        chosen = is_book
    else:
        chosen = (rows["kind"] == _QUOTE) | is_book & (rows["flags"] & RowFlag.END_OF_EVENT != 0)
    rows["flags"][chosen] |= np.uint16(RowFlag.LAST_IN_EVENT)


def _notes_of_stale_orders(extents: NDArray[Any], channels: NDArray[Any]) -> Rows:
    notes = blank_rows("gap", len(extents))
    notes["kind"], notes["event"], notes["level"] = NOTE, NOTE_STALE, VIEW_OF_ORDERS
    notes["session"], notes["channel"] = extents, channels
    return notes


def _doubt_orders_after_clears(rows: Rows) -> Rows:
    clears = np.flatnonzero(
        (rows["kind"] == _BOOK) & (rows["action"] == NAMES["action"].index("clear"))
    )
    notes = _notes_of_stale_orders(rows["session"][clears], rows["channel"][clears])
    return np.insert(rows.view(BYTES), clears + 1, notes.view(BYTES)).view(rows.dtype)


class StoredDay:
    """`symbols` are the only ones that are needed, if it is not None.

    `on_read` is told how many more of the files' bytes have been read.
    """

    def __init__(
        self,
        partition: Path,
        day: Manifest,
        names: Names,
        symbols: frozenset[str] | None,
        on_read: Callable[[int], object],
    ) -> None:
        self._partition, self._day, self._names, self._on_read = partition, day, names, on_read
        self._books = books_of(day)
        self._key = _VENDOR_KEY if self._books is None else _WIRE_KEY
        # Where books are by level, another instrument's row may be the one that ends an event.
        is_filtered = symbols is not None and self._books not in (None, BookKind.BY_LEVEL)
        self._symbols = sorted(symbols or ()) if is_filtered else None
        self._files: dict[str, Any] = {}
        # The first number and the index of each extent, by the values of its key columns.
        self._extents: dict[tuple[Any, ...], list[tuple[int, int]]] = defaultdict(list)
        self._channels = np.zeros(0, np.uint16)  # of each extent

    def _batches(self, table: str, columns: list[str]) -> Iterator[Any]:
        """One row group is read at a time, since pyarrow keeps all those that it is asked for."""
        if (file := self._files.get(table)) is None:
            return
        with naming_errors(self._partition, table):
            for group in range(file.num_row_groups):
                yield from file.iter_batches(BATCH_ROWS, [group], columns, use_threads=False)

    def _messages(self, table: str, columns: list[str]) -> Iterator[Any]:
        """The directory's own rows came in no message."""
        for batch in self._batches(table, list(dict.fromkeys([*self._key, "seq", *columns]))):
            if len(
                batch := batch.filter(batch["seq"].is_valid()) if batch["seq"].null_count else batch
            ):
                yield batch

    def _extents_of(self, batch: Any) -> NDArray[np.uint32]:
        """A session that was left and taken up again has several extents."""
        keys, _, which = distinct_rows(batch, self._key)
        for key in set(keys) - self._extents.keys():
            raise InputError(f"{self._partition}: its manifest lacks {key[0]} session {key[1]}")
        extents: NDArray[np.uint32] = np.array([self._extents[k][0][1] for k in keys], "u4")[which]
        for at, key in enumerate(keys):
            for first, extent in self._extents[key][1:]:
                extents[(which == at) & (np.asarray(batch["seq"]) >= first)] = extent
        return extents

    def _previews(self, table: str) -> Iterator[Preview]:
        times = "ts_proc" if self._day.clock else "ts_event"
        for batch in self._messages(table, [times]):
            firsts = batch.take(distinct_rows(batch, self._key)[1])
            places = zip(self._extents_of(firsts).tolist(), firsts["seq"].to_pylist(), strict=True)
            by_channel: dict[int, tuple[int, int]] = {}
            for extent, seq in places:
                by_channel.setdefault(int(self._channels[extent]), (extent, seq))
            time_ns = pc.min(batch[times]).as_py()
            yield Preview(by_channel, NULL if time_ns is None else max(time_ns, 0))

    def _depths(self) -> NDArray[np.uint8]:
        """Return the depth and the implied depth of each row of the reference table."""
        runs = np.array(self._day.book_depths or [], np.int64).reshape(-1, 3)
        if self._day.book_depths is None:
            return np.full((self._day.tables["reference"].rows, 2), UNRECORDED_DEPTH, np.uint8)
        if runs[:, 0].sum() != self._day.tables["reference"].rows:
            raise InputError(f"{self._partition}: its manifest's book_depths do not fit its rows")
        return runs[:, 1:].astype(np.uint8).repeat(runs[:, 0], axis=0)

    def _rows(self, table: str) -> Iterator[Rows]:
        maker, entry = RowMaker(table, self._day.protocol, self._names), self._day.tables[table]
        has_depths = table == "reference" and self._books == BookKind.BY_LEVEL
        depths, count = self._depths() if has_depths else None, 0
        for whole in self._messages(table, list(maker.columns)):
            batch = whole
            if self._symbols is not None:
                symbols = whole["symbol"]
                batch = whole.filter(pc.or_(is_among(symbols, self._symbols), symbols.is_null()))
            try:
                rows = maker.make(batch)
            except ValueError as error:
                raise InputError(f"{self._partition}: cannot read {table}: {error}") from None
            rows["session"] = extents = self._extents_of(batch)
            rows["channel"] = self._channels[extents]
            if depths is not None:  # the directory's own rows come after all the messages
                rows["event"], rows["side"] = depths[count : count + len(rows)].T
            read = entry.size * count // entry.rows
            count += len(whole)
            self._on_read(entry.size * count // entry.rows - read)
            yield rows

    def _carried_definitions(self, plan: DayPlan) -> Rows:
        """Return a definition for each book that needs one before its channel brings any.

        It may have come on an earlier date, from --definitions, or on another channel.
        """
        maker = RowMaker("reference", self._day.protocol, self._names)
        batches = list(self._batches("reference", ["channel", *maker.columns]))
        rows = join(map(maker.make, batches))
        rows["event"], rows["side"] = self._depths().T
        channels = [name for batch in batches for name in batch["channel"].to_pylist()]
        earliest = {}
        for at, instrument in enumerate(rows["instrument_id"].tolist()):
            if instrument and (instrument not in earliest or channels[at] is None):
                earliest[instrument] = at
        seen, chosen = set(), []
        columns = ["channel", "instrument_id", "flags"]
        for batch in self._batches("book", columns) if earliest else ():
            keys, firsts, _ = distinct_rows(batch, ["channel", "instrument_id"])
            for key, flags in zip(keys, np.asarray(batch["flags"])[firsts].tolist(), strict=True):
                if key not in seen and key[1] in earliest:
                    seen.add(key)
                    at = earliest[key[1]]
                    if not flags & RowFlag.UNDEFINED or channels[at] not in (None, key[0]):
                        chosen.append((at, plan.named[key[0]][1]))
        places, extents = np.array(chosen, int).reshape(-1, 2).T
        rows = pick(rows, places)
        rows["session"], rows["channel"] = extents, self._channels[extents]
        rows["flags"], rows["action"] = RowFlag.CARRIED, NAMES["action"].index("new")
        rows["seq"] = rows["seq_index"] = rows["rpt_seq"] = 0
        rows["ts_event"] = rows["ts_recv"] = rows["ts_proc"] = NULL
        return rows

    def _survey_vendor(self) -> tuple[list[tuple[FileChannel, str, int]], set[str]]:
        """Return each extent's channel, session and highest number, and the tables with rows."""
        highest: dict[tuple[Any, ...], int] = {}
        books: dict[tuple[Any, ...], BookKind] = defaultdict(lambda: BookKind.NONE)
        tables = set()
        for table in MESSAGE_TABLES:
            for batch in self._messages(table, ["level", "order_id"] * (table == "book")):
                keys, _, which = distinct_rows(batch, self._key)
                kinds = np.full(len(batch), BookKind.BY_PRICE * (table in ("book", "quotes")))
                if table == "book":
                    kinds[np.asarray(batch["order_id"].is_valid())] = BookKind.BY_ORDER
                    kinds[np.asarray(batch["level"].is_valid())] = BookKind.BY_LEVEL
                most = np.zeros((2, len(keys)), np.int64)
                np.maximum.at(most[0], which, np.asarray(batch["seq"]))
                np.maximum.at(most[1], which, kinds)
                for key, (seq, kind) in zip(keys, most.T.tolist(), strict=True):
                    highest[key] = max(highest.get(key, 0), seq)
                    books[key[:1] + key[2:]] = max(books[key[:1] + key[2:]], BookKind(kind))
                tables.add(table)
        heard = []
        for at, (key, seq) in enumerate(highest.items()):
            name, label, venue, *scales = key
            kind = books[key[:1] + key[2:]]
            heard.append((FileChannel(name, self._day.protocol, venue, kind, *scales), label, seq))
            self._extents[key].append((0, at))
        return heard, tables

    def _merge(self, marks: Rows) -> Iterator[Rows]:
        tables = [TableReader(self._rows(each), self._previews(each)) for each in self._files]
        return merge_tables(tables, self._channels.tolist(), marks)

    def _read_wire(self, plan: DayPlan, books: BookKind) -> Iterator[Rows]:
        """If messages that restate orders were skipped, nothing says when or on which channel.

        So the orders are stale throughout that date.
        """
        for at, (_, _, stored) in enumerate(plan.extents):
            if stored:
                self._extents[stored.channel, stored.session].append((stored.first, at))
        carried = NO_ROWS
        if books == BookKind.BY_LEVEL and self._files.keys() >= {"book", "reference"}:
            carried = self._carried_definitions(plan)
        code = ROWS[venue_of(self._day.protocol).protocol]["restates_orders"]
        lacks_orders = code and message_type(code) in self._day.skipped_messages
        doubted = np.flatnonzero([lacks_orders and bool(each.stored) for each in plan.extents])
        notes = _notes_of_stale_orders(doubted, self._channels[doubted])
        for rows in filter(len, self._merge(join([carried, plan.numbered_marks(), notes]))):
            if self._day.format_version == 1:
                _flag_last_in_event(rows, books)
            yield _doubt_orders_after_clears(rows) if lacks_orders else rows

    def read(self, feed: FeedChannels, starts: Starts, late: list[GapRow]) -> Iterator[Rows]:
        """`starts` and `late` are what the feed's other dates show of this one."""
        with ExitStack() as stack:
            for table in (each for each in MESSAGE_TABLES if self._day.tables[each].rows):
                with naming_errors(self._partition, table):
                    file = open_table(self._partition, table, read_dictionary=coded_columns(table))
                self._files[table] = stack.enter_context(file)
            stored = read_gaps(self._partition, self._day, starts, late)
            gaps = list(zip(stored["session"].to_pylist(), read_gap_rows(stored), strict=True))
            refuse_if_replaced(self._partition, self._day)
            if self._books is None:
                heard, tables = self._survey_vendor()
                plan = feed.plan_vendor(self._day, heard, gaps)
            else:
                plan = feed.plan_wire(self._day, starts, gaps)
            self._channels = np.array([each.channel for each in plan.extents], np.uint16)
            if self._books is None:
                ordered = self._rows(tables.pop()) if len(tables) == 1 else self._merge(NO_ROWS)
                chunks = insert_marks(ordered, plan.numbered_marks(), *plan.timed_marks())
            else:
                chunks = self._read_wire(plan, self._books)
            sessions = np.array([each.session for each in plan.extents], np.uint32)
            for rows in filter(len, chunks):
                rows["session"] = sessions[rows["session"]]
                yield rows
