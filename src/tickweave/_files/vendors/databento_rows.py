"""Emits the book, quotes and status rows of Databento's merged records, and numbers all the rows.

Each record that makes any row takes the next `seq` of its channel and date. Its book rows come
first, then its quote, and last its trade, since a record's levels are those before its trade.
"""

import datetime as dt
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._enums import RowFlag
from ..._errors import InputError
from ..._tables.gaps import GapRow
from ..._tables.row_fields import NAMES, message_type
from ..._tables.schemas import BATCH_ROWS, Batch, make_rows
from ..directory import Directory
from ..options import Options
from ..summary import Emit, SessionExtent, Summary
from . import databento_changes as changes
from .databento_doubts import Doubts, Judged, Loss
from .databento_merge import Merge
from .databento_records import (
    F_BAD_TS_RECV,
    F_LAST,
    F_SNAPSHOT,
    FILL,
    NO_PRICE,
    NO_SIZE,
    NO_TIME,
    NONE,
    TRADE,
    Records,
    View,
    scale_prices,
)
from .histories import Histories
from .vendor_trades import MOST_CHANNELS, SESSION, split_by_date, with_columns

_LETTERS = pa.array(map(message_type, range(256)), pa.string())
_NO_CONDITIONS = pa.scalar([], pa.list_(pa.string()))
_QUOTED_VIEWS = View.AT_TRADES, View.SAMPLED, View.TOP


class _Made(NamedTuple):
    """A block whose rows wait for the next block, which may end an event that this one began.

    The arrays have a value for each of its records.
    """

    block: Any
    first_count: int  # how many records came before it
    dates: list[tuple[dt.date, Any]]
    changes: changes.Changes
    book_rows: Any
    has_quote: Any
    has_status: Any
    seq: Any
    loss_seq: Any  # that of the latest loss on its channel
    flags: Any
    ends_event: Any


def _named(names: Any, codes: Any) -> Any:
    return pa.array(names, pa.string()).take(pa.array(codes, mask=codes == changes.NO_CODE))


class RowMaker:
    def __init__(
        self, records: Records, options: Options, summary: Summary, emit: Emit, directory: Directory
    ) -> None:
        if len(records.venues) > MOST_CHANNELS:
            raise InputError(f"a load takes at most {MOST_CHANNELS:,} channels")
        self._records, self._options, self._summary = records, options, summary
        self._emit, self._directory = emit, directory
        self._merge, self._count = Merge(records, summary), 0
        self._channel_names = list(records.venues)
        codes, books = {name: at for at, name in enumerate(records.venues)}, records.books
        self._channels = np.array([codes[book.channel] for book in books])
        self._symbols = pa.array([book.symbol for book in books], pa.string())
        self._is_top_only = np.array([book.channel in records.top_only for book in books])
        self._has_counts = np.array([book.channel in records.with_counts for book in books])
        shape = len(books), 2, self._merge.depth
        self._levels = np.full(shape, NO_PRICE), np.zeros(shape, np.uint64)
        self._open_events = np.full(len(books), -1)
        self._loss_seqs = np.zeros(len(codes), np.int64)
        self.gaps: list[GapRow] = []  # of the losses that no trade shows
        self._statuses: set[tuple[Any, ...]] = set()
        self._extents: dict[tuple[dt.date, int], SessionExtent] = {}

    def _gap_ends_ns(self, trades: Any, gaps: list[GapRow]) -> Any:
        """A gap row makes books stale, so levels are restated after each that is already known."""
        ends = [gap.ts_event_end for gap in gaps if gap.ts_event_end]
        ends += [ns - 1 for file in self._records.files for ns in file.span or ()]
        if "doubt" in trades.column_names:
            ends += trades["ts_event"].filter(trades["doubt"].is_valid()).to_pylist()
        return np.sort(np.array(ends, np.int64))

    def _are_new_statuses(self, block: Any) -> Any:
        """Files may be copies of each other. Statuses are few, so each one is remembered."""
        is_new = block["view"] == View.STATUS
        places = np.flatnonzero(is_new)
        keys = block[["book", "ts_event", "ts_recv", "size", "price"]][places].tolist()
        for place, key in zip(places.tolist(), keys, strict=True):
            is_new[place] = key not in self._statuses
            self._statuses.add(key)
        self._summary.duplicates += len(places) - int(is_new.sum())
        return is_new

    def _find_changes(self, records: Any, histories: Histories, judged: Judged) -> changes.Changes:
        is_order, books = records["view"] == View.ORDERS, records["book"]
        places = np.flatnonzero(is_order & changes.changes_orders(records))
        parts = [changes.order_changes(records, places, self._is_top_only[books])]
        # A quote has no counts of orders, so levels are given beside it if the source has them.
        has_levels = ~is_order & (self._has_counts[books] | (records["view"] == View.LEVELS))
        if has_levels.any():
            now = changes.read_levels(records)
            before = list(map(histories.previous, now, self._levels))
            for view in np.unique(records["view"][has_levels]):
                places = np.flatnonzero(has_levels & (records["view"] == view))
                own = places, slice(None), slice(None if view == View.LEVELS else 1)
                pairs = (now[0][own], now[1][own]), (before[0][own], before[1][own])
                parts.append(changes.level_changes(places, *pairs, judged.is_restated[places]))
        return changes.join(parts)

    def _number(self, block: Any, dates: list[tuple[dt.date, Any]], has_rows: Any) -> Any:
        """A record that makes no row gets the number of the next one that does."""
        seq, books = np.zeros(len(block), np.int64), block["book"]
        for date, on_date in dates:
            channels = self._channels[books[on_date]]
            for channel in np.unique(channels).tolist():
                places = on_date[channels == channel]
                extent, counted = self._extents.get((date, channel)), has_rows[places]
                seq[places] = np.cumsum(counted) - counted + 1 + (extent.last if extent else 0)
                if counted.any():
                    self._extend(date, channel, block["ts_event"][places[counted]])
            if len(own := on_date[has_rows[on_date]]):
                seen = self._records.books_of(books[own])
                self._directory.seen[date].update(book.symbol for book in seen)
        return seq

    def _extend(self, date: dt.date, channel: int, times_ns: Any) -> None:
        first_ns, last_ns = int(times_ns.min()), int(times_ns.max())
        if (extent := self._extents.get((date, channel))) is None:
            extent = self._extents[date, channel] = SessionExtent(
                channel=self._channel_names[channel],
                session=SESSION,
                first=1,
                last=0,
                received=0,
                missing=0,
                without_rows=0,
                first_ts_event=first_ns,
                last_ts_event=last_ns,
            )
            self._summary.days[date].sessions.append(extent)
        extent.last = extent.received = extent.last + len(times_ns)
        extent.first_ts_event = min(extent.first_ts_event or first_ns, first_ns)
        extent.last_ts_event = max(extent.last_ts_event or last_ns, last_ns)

    def _count_messages(self, made: _Made) -> None:
        """Trades are counted with the other trades. A fill only repeats one side of a trade."""
        block = made.block
        is_order = block["view"] == View.ORDERS
        is_skipped = is_order & np.isin(block["action"], (FILL, NONE))
        is_counted = (block["view"] > View.STATUS) & (block["action"] != TRADE) & ~is_skipped

        def count(actions: Any) -> dict[str, int]:
            return {message_type(a): int(n) for a, n in enumerate(np.bincount(actions)) if n}

        self._records.skipped.update(count(block["action"][is_skipped]))
        for date, places in made.dates:
            counts = count(block["action"][places[is_counted[places]]])
            if statuses := int(made.has_status[places].sum()):
                counts["status"] = statuses
            if date in self._directory.seen:
                self._summary.days[date].messages.update(counts)

    def _end_events(self, made: _Made, earlier: _Made | None, is_book: Any) -> None:
        """F_LAST on a record that makes no row of a book passes to that book's previous row."""
        block, has_rows = made.block, (made.book_rows > 0) | made.has_quote
        is_last = is_book & (block["flags"] & F_LAST != 0)
        is_last |= made.has_quote & ((block["view"] != View.TOP) | (block["action"] == TRADE))
        made.ends_event[:] = is_last
        places = np.flatnonzero(has_rows | is_last)
        histories = Histories(block["book"][places])
        ended = histories.previous(places + made.first_count, self._open_events)[~has_rows[places]]
        for each in filter(None, (made, earlier)):
            own = ended - each.first_count
            each.ends_event[own[(own >= 0) & (own < len(each.block))]] = True

    def _note_losses(self, block: Any, seq: Any, losses: list[Loss]) -> Any:
        """Return, for each record, the number at which its channel's latest loss came to light."""
        is_loss = np.zeros(len(block), bool)
        for at, start_ns, is_shown_by_trades in losses:
            is_loss[at], channel = True, self._records.books[block["book"][at]].channel
            times = None, start_ns, int(block["ts_event"][at]), self._records.venues[channel]
            if not is_shown_by_trades:
                self.gaps.append(GapRow(channel, int(seq[at]), None, "upstream", None, *times))
        return Histories(self._channels[block["book"]]).latest(is_loss, seq, self._loss_seqs)

    def _make(self, block: Any, is_trade: Any, earlier: _Made | None) -> _Made:
        calendar, options = self._summary.trade_calendar, self._options
        dates = list(split_by_date(block["ts_event"], calendar, options.date))
        openings_ns = np.zeros(len(block), np.int64)
        for date, on_date in dates:
            openings_ns[on_date] = calendar.opening_ns(date)
            if options.only_date not in (None, date):  # so that no book rests on rows left out
                block["view"][on_date] = View.NOTHING
        is_book = block["view"] > View.STATUS
        places = np.flatnonzero(is_book)
        records = block if is_book.all() else block.take(places)
        histories, is_order = Histories(records["book"]), records["view"] == View.ORDERS
        is_unusable = is_order & changes.are_unusable_orders(
            records, self._is_top_only[records["book"]]
        )
        is_unusable |= changes.have_unusable_levels(records)
        judged, losses = self._doubts.judge(
            block, is_trade, places, histories, openings_ns, is_unusable
        )
        found = self._find_changes(records, histories, judged)
        found = found._replace(record=places[found.record])
        flags = np.where(block["flags"] & F_SNAPSHOT, RowFlag.SNAPSHOT, 0)
        flags[places] |= np.where(judged.is_stale, RowFlag.STALE, 0)
        book_rows = np.bincount(found.record, minlength=len(block))
        has_quote, has_status = np.isin(block["view"], _QUOTED_VIEWS), self._are_new_statuses(block)
        seq = self._number(block, dates, (book_rows > 0) | has_quote | has_status | is_trade)
        loss_seq = self._note_losses(block, seq, losses)
        rows = book_rows, has_quote, has_status, seq, loss_seq, flags, np.zeros(len(block), bool)
        made = _Made(block, self._count, dates, found, *rows)
        self._count += len(block)
        self._end_events(made, earlier, is_book)
        self._count_messages(made)
        return made

    def _prices(self, prices: Any) -> Any:
        place = f"{self._records.files[0].source.name}: the price"
        return scale_prices(prices, self._options.price_decimals, place)

    def _sizes(self, sizes: Any, is_null: Any = False) -> Any:
        factor, is_null = 10**self._summary.size_decimals, is_null | (sizes == NO_SIZE)
        if (sizes[~is_null] > NO_PRICE // factor).any():
            name = self._records.files[0].source.name
            raise InputError(f"{name}: a size is too large for its decimals; lower --size-decimals")
        return pa.array(sizes.astype(np.int64) * factor, mask=is_null)

    def _emit_table(self, table: str, made: _Made, places: Any, own: dict[str, Any]) -> None:
        """`places` has the record of each row. An unsure receive time is stored as null."""
        block, books = made.block, made.block["book"][places]
        receipts, channels = block["ts_recv"][places], self._channels[books]
        is_unsure = (receipts == NO_TIME) | (block["flags"][places] & F_BAD_TS_RECV != 0)
        columns = {
            "ts_event": block["ts_event"][places],
            "ts_recv": pa.array(receipts, mask=is_unsure),
            "ts_proc": pa.array(receipts, mask=receipts == NO_TIME),
            "channel": _named(self._channel_names, channels),
            "venue": _named(self._records.venues.values(), channels),
            "symbol": self._symbols.take(books),
            "instrument_id": block["instrument_id"][places],
            "message_type": _LETTERS.take(block["action"][places]),
            "seq": made.seq[places],
            "session": SESSION,
            "price_decimals": self._options.price_decimals,
            "size_decimals": self._summary.size_decimals,
        }
        rows = make_rows(table, len(places), columns | own)
        for date, on_date in made.dates:
            is_own = np.zeros(len(block), bool)
            is_own[on_date] = True
            part = rows.filter(is_own[places]) if made.dates[1:] else rows
            for start in range(0, len(part), BATCH_ROWS):
                self._emit(Batch(table, date, part.slice(start, BATCH_ROWS)))

    def _emit_book(self, made: _Made) -> None:
        found, places = made.changes, made.changes.record
        indexes = np.arange(len(places)) - (np.cumsum(made.book_rows) - made.book_rows)[places]
        is_last = (made.ends_event & ~made.has_quote)[places]
        is_last &= indexes + 1 == made.book_rows[places]
        columns = {
            "seq_index": indexes,
            "flags": made.flags[places] | np.where(is_last, RowFlag.LAST_IN_EVENT, 0),
            "action": _named(NAMES["action"], found.action),
            "side": _named(NAMES["side"], found.side),
            "price": self._prices(found.price),
            "size": self._sizes(found.size),
            "level": pa.array(found.level, mask=found.level == 0),
            "order_count": pa.array(found.count, mask=(found.count == 0) | (found.count >= 2**31)),
            "order_id": pa.array(found.order_id, mask=found.order_id == 0),
        }
        self._emit_table("book", made, places, columns)

    def _emit_quotes(self, made: _Made) -> None:
        places = np.flatnonzero(made.has_quote)
        is_last = made.ends_event[places]
        columns = {
            "seq_index": made.book_rows[places],
            "flags": made.flags[places] | np.where(is_last, RowFlag.LAST_IN_EVENT, 0),
            "conditions": pa.repeat(_NO_CONDITIONS, len(places)),
        }
        for at, side in enumerate(("bid", "ask")):
            prices = made.block["prices"][places, at, 0]
            columns[f"{side}_price"] = self._prices(prices)
            columns[f"{side}_size"] = self._sizes(
                made.block["sizes"][places, at, 0], prices == NO_PRICE
            )
        self._emit_table("quotes", made, places, columns)

    def _emit_statuses(self, made: _Made) -> None:
        places = np.flatnonzero(made.has_status)
        columns = {"seq_index": 0, "flags": 0, "event": "trading_status", "message_type": "status"}
        codes = {"code": made.block["size"][places], "reason": made.block["price"][places]}
        self._emit_table(
            "status", made, places, columns | {n: pa.array(c) for n, c in codes.items()}
        )

    def _emit_rows(self, made: _Made) -> None:
        if made.book_rows.any():
            self._emit_book(made)
        if made.has_quote.any():
            self._emit_quotes(made)
        if made.has_status.any():
            self._emit_statuses(made)

    def run(self, trades: Any, gaps: list[GapRow]) -> Any:
        """Emit all but the trades. Return the trades in their records' order, with their keys."""
        summary, ends_ns = self._summary, self._gap_ends_ns(trades, gaps)
        self._doubts = Doubts(
            self._records, self._channels, self._merge.since_ns, summary.trade_calendar, ends_ns
        )
        by_number = np.argsort(numbers := trades["number"].to_numpy())
        numbers, earlier, keys = np.append(numbers[by_number], NO_PRICE), None, []
        for block in self._merge.blocks():
            is_trade = block["action"] == TRADE
            at = np.searchsorted(numbers, own := block["number"][is_trade])
            is_trade[is_trade] = is_kept = numbers[at] == own
            made = self._make(block, is_trade, earlier)
            indexes = (made.book_rows + made.has_quote)[is_trade]
            keys.append(
                (by_number[at[is_kept]], made.seq[is_trade], indexes, made.loss_seq[is_trade])
            )
            if earlier:
                self._emit_rows(earlier)
            earlier = made
        if earlier:
            self._emit_rows(earlier)
        for file in (each for each in self._records.files if each.mistimed):
            text = "book records whose two times are over an hour apart, so that only one is kept"
            summary.warnings.append(f"{file.source.name}: {text}: {file.mistimed:,}")
        order, seq, indexes, loss_seq = map(np.concatenate, zip(*keys, strict=True))
        return with_columns(trades.take(order), seq=seq, seq_index=indexes, loss_seq=loss_seq)
