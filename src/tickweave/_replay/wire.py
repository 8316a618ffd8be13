"""Reads captures and venues' own files as blocks of rows, through the decoder that `load` uses."""

from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

import numpy as np

from .._core import NOTE_INPUT_ENDS, Decoder
from .._files.collector import Collector, NameChannel
from .._files.options import Options
from .._files.summary import Emit, Summary
from .._tables.gaps import read_gap_rows
from .._tables.row_fields import KINDS, NAMES
from .._tables.schemas import Batch
from .._venues import ROWS
from .blocks import BLOCK_ROWS, ROW, BookKind, FileChannel, RowBlock

GAP, NOTE = KINDS.index("gap"), len(KINDS)

_NULL, _NO_INDEX = 1 << 63, 0xFFFFFFFF


class BlockWriter:
    """Gives `give` each block. The last is kept until `finish`, since its cuts are no gaps."""

    def __init__(self, give: Callable[[RowBlock], object]) -> None:
        self.last = RowBlock(np.zeros(0, ROW), [], [], [])
        self._give = give

    def add(self, rows: Any) -> None:
        if len(self.last.rows):
            self._give(self.last)
        self.last = self.last._replace(rows=rows)

    def add_gaps(self, batch: Batch) -> None:
        """Add the gaps of destinations that could not be read, each as a channel of its own."""
        channels = self.last.channels
        known = {each.name for each in channels}
        for gap in read_gap_rows(batch.rows):
            if gap.reason == "unreadable" and gap.channel not in known:
                row = np.zeros(1, ROW)
                row["kind"], row["event"] = GAP, NAMES["gap_reason"].index(gap.reason)
                row["channel"], row["session"], row["symbol"] = len(channels), _NO_INDEX, _NO_INDEX
                row["ts_event"] = row["ts_recv"] = row["span.ts_event_end"] = _NULL
                channels.append(channels[0]._replace(name=gap.channel))
                self.last = self.last._replace(
                    rows=np.concatenate([self.last.rows, row], dtype=ROW)
                )

    def finish(self) -> None:
        """A live handler that is stopped gives no gap, so an input that simply ends gives none."""
        rows = self.last.rows
        for row in rows[::-1]:
            if row["kind"] != GAP:
                break
            if row["span.silent"]:
                row["kind"], row["event"] = NOTE, NOTE_INPUT_ENDS
        self._give(self.last)


class BlockCollector(Collector):
    """Has the decoder keep the feed's order, and passes its blocks to a BlockWriter."""

    keeps_order = True

    def __init__(
        self,
        writer: BlockWriter,
        options: Options,
        emit: Emit,
        name_channel: NameChannel,
        stated_days: Mapping[date, bool],
    ) -> None:
        super().__init__(options, emit, name_channel, stated_days)
        self._writer, self._rows, self._has_definitions = writer, np.zeros(0, ROW), False

    def open_block(self) -> Any:
        self._rows = np.empty(BLOCK_ROWS, ROW)
        return self._rows

    def close_block(self, count: int, decoder: Decoder) -> None:
        rows, names, venue = self._rows[:count], self._writer.last, self.venue
        if self.is_muted:
            self._has_definitions |= KINDS.index("reference") in rows["kind"]
            return
        books, mic = BookKind(ROWS[venue.protocol]["books"]), self._options.venue or venue.mic
        names.channels.extend(
            FileChannel(name, self.summary.protocol, mic, books, self._options.price_decimals, 0)
            for name in self._batches.names_of("channel")[len(names.channels) :]
        )
        names.sessions.extend(self._batches.names_of("session")[len(names.sessions) :])
        names.symbols.extend(decoder.symbols_from(len(names.symbols)))
        self._writer.add(rows)

    def has_definitions(self) -> bool:
        return self._has_definitions

    def finish(self) -> Summary:
        return self.summary
