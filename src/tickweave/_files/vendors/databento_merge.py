"""Merges the records of several files by their receive times, so that each book has one source.

A channel takes its books from the schema that shows most. Where files overlap, a book is taken from
the file that has it first, for as long as that file has it, and then from the next.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._config import END_OF_TIME
from ..summary import Summary
from .databento_records import MOST_DEPTH, TRADE, RecordFile, Records, View, with_depth

# Blocks are joined until they have this many records, since each makes a row group in a store.
BLOCK_RECORDS = 65_536


class _Turn(NamedTuple):
    """A file gives a book's records after `after_ns`.

    `follows_on` says that the book's earlier records leave no hole before these. If the files
    overlap, that holds only if this file also has a record at `after_ns`, which shows that both
    files keep the same clock.
    """

    book: int
    after_ns: int
    follows_on: bool
    overlaps: bool


def _covered_since(files: list[RecordFile]) -> Any:
    """Return, for each file, the time from which it and the files before it leave no hole."""
    since_ns, reached = np.full(len(files), END_OF_TIME), dict[object, tuple[int, int]]()
    for (start_ns, end_ns), index in sorted((f.span, f.index) for f in files if f.span):
        file = files[index]
        first_ns, last_ns = reached.get(file.request, (start_ns, start_ns))
        since_ns[index] = first_ns = first_ns if last_ns >= start_ns else start_ns
        end_ns = start_ns if file.source.was_cut else end_ns
        reached[file.request] = first_ns, max(last_ns, end_ns)
    return since_ns


class Merge:
    """Records that another file or schema supplies get the view NOTHING. Only trades then stay."""

    def __init__(self, records: Records, summary: Summary) -> None:
        self._records, self._summary = records, summary
        self.since_ns = _covered_since(records.files)
        best = records.fullest_views()
        self._views = np.array([best.get(book.channel, 0) for book in records.books], np.uint8)
        self.depth = max({View.LEVELS: MOST_DEPTH, View.ORDERS: 0}.get(v, 1) for v in best.values())
        for channel, views in records.views.items():
            if sum(view > View.STATUS for view in views) > 1:
                text = "the inputs have several schemas of books; only the fullest gives its books"
                summary.warnings.append(f"{channel}: {text}")
        self._turns = self._take_turns([file for file in records.files if file.has_books])

    def _is_chosen(self, block: Any) -> Any:
        return (block["view"] > View.STATUS) & (block["view"] == self._views[block["book"]])

    def _spans(self, file: RecordFile) -> Iterator[tuple[int, int, int]]:
        """Yield each book of the file, with the times of its first and last records."""
        first_ns, last_ns = np.full(len(self._views), END_OF_TIME), np.zeros(len(self._views), "i8")
        for block in file.blocks():
            is_chosen = self._is_chosen(block)
            books, times = block["book"][is_chosen], block["order_ns"][is_chosen]
            np.minimum.at(first_ns, books, times)
            np.maximum.at(last_ns, books, times)
        books = np.flatnonzero(last_ns)
        return zip(books.tolist(), first_ns[books].tolist(), last_ns[books].tolist(), strict=True)

    def _take_turns(self, files: list[RecordFile]) -> dict[int, list[_Turn]]:
        """A file has a turn for each book that another file has first."""
        turns, owners = defaultdict(list), dict[int, tuple[int, bool]]()
        spans = sorted(
            (book, first_ns, -last_ns, file.source.was_cut or file.is_limited, file.index)
            for file in (files if len(files) > 1 else ())
            for book, first_ns, last_ns in self._spans(file)
        )
        for book, first_ns, negated_ns, may_break_off, index in spans:
            after_ns, broke_off = owners.get(book, (0, False))
            if after_ns:
                has_no_hole = self.since_ns[index] <= after_ns and first_ns != after_ns
                follows_on = bool(has_no_hole and not broke_off)
                turns[index].append(_Turn(book, after_ns, follows_on, first_ns < after_ns))
            if -negated_ns > after_ns:
                owners[book] = -negated_ns, may_break_off
        return turns

    def _count_unused(self, block: Any, is_copy: Any, is_other_view: Any) -> None:
        is_trade = block["action"] == TRADE
        self._summary.duplicates += int((is_copy & ~is_trade).sum())
        actions, counts = np.unique(block["action"][is_other_view & ~is_trade], return_counts=True)
        self._records.skipped.update(dict(zip(map(chr, actions), counts.tolist(), strict=True)))

    def _read(self, file: RecordFile) -> Iterator[Any]:
        turns = np.array([*self._turns.get(file.index, ()), (len(self._views), 0, 0, 0)], np.int64)
        books, after_ns, follows_on, overlaps = turns.T
        for block in file.blocks():
            is_chosen = self._is_chosen(block)
            at = np.searchsorted(books, block["book"])
            at[books[at] != block["book"]] = -1
            overlaps[at[is_chosen & (block["order_ns"] == after_ns[at])]] = False
            block["follows_on"] = follows_on[at] & ~overlaps[at]
            is_copy = is_chosen & (block["order_ns"] <= after_ns[at])
            is_other_view = (block["view"] > View.STATUS) & ~is_chosen
            if is_copy.any() or is_other_view.any():
                self._count_unused(block, is_copy, is_other_view)
                block["view"][is_copy | is_other_view] = View.NOTHING
                block = block.compress((block["view"] != View.NOTHING) | (block["action"] == TRADE))
            if len(block):
                yield with_depth(block, self.depth)

    def _interleave(self) -> Iterator[Any]:
        """A file is read, a block at a time, only once the merge has reached its start."""
        waiting = sorted(
            (-int(block["order_ns"][0]), -file.index)
            for file in self._records.files
            if (block := next(file.blocks(), None)) is not None
        )
        held: dict[Iterator[Any], Any] = {}
        while waiting or held:
            until_ns = min((int(each["order_ns"][-1]) for each in held.values()), default=None)
            if waiting and (until_ns is None or -waiting[-1][0] <= until_ns):
                reader = self._read(self._records.files[-waiting.pop()[1]])
                if (block := next(reader, None)) is not None:
                    held[reader] = block
                continue
            parts = []
            for reader, block in list(held.items()):
                count = np.searchsorted(block["order_ns"], until_ns or 0, "right")
                parts.append(block[:count])
                held[reader] = block[count:] if count < len(block) else next(reader, None)
                if held[reader] is None:
                    del held[reader]
            merged = _join(parts)
            yield merged.take(merged["order_ns"].argsort(kind="stable")) if parts[1:] else merged

    def blocks(self) -> Iterator[Any]:
        parts, count = [], 0
        for block in self._interleave():
            parts.append(block)
            if (count := count + len(block)) >= BLOCK_RECORDS:
                yield _join(parts)
                parts, count = [], 0
        if parts:
            yield _join(parts)


def _join(blocks: list[Any]) -> Any:
    """NumPy copies plain bytes many times faster than it copies records field by field."""
    kind = blocks[0].dtype
    return np.concatenate([each.view(f"V{kind.itemsize}") for each in blocks]).view(kind)
