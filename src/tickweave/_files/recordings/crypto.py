"""Coinbase and Binance trades, merged from one or more recordings."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._config import DAY_NS
from ..._core import EARLIEST_TRADE_NS
from ..._errors import InputError
from ..._io.inputs import Input
from ..._merge.messages import NO_TRADE_CONDITION
from ..options import Options
from ..summary import Emit, Summary
from ..vendors import vendor_trades
from ..vendors.vendor_trades import ELSEWHERE, GapRow
from . import crypto_gaps
from .crypto_lines import Recordings
from .crypto_lines import recognise as recognise
from .crypto_merge import Numbering, merge_copies
from .crypto_versions import Copies
from .numbered_trades import (
    SIZE_DECIMALS,
    Mark,
    find_gaps,
    flag_after_gaps,
    name_unreadable,
    with_conditions,
)

MOST_MISNAMED = 100  # a channel with more trades than this is no accident


def _is_no_trade(table: Any) -> Any:
    """Binance's futures use up an id on these rows."""
    has_condition = pc.equal(table["condition"], NO_TRADE_CONDITION).fill_null(False)
    return pc.and_(has_condition, pc.equal(table["size"], 0))


def _without_impossible(copies: Any, recordings: Recordings, summary: Summary) -> Any:
    price, size, events, receipts = (
        copies[name].to_numpy() for name in ("price", "size", "ts_event", "ts_recv")
    )
    is_good = ((price > 0) & (size > 0)) | np.array(_is_no_trade(copies), bool)
    is_good &= (events >= EARLIEST_TRADE_NS) & (events - receipts < DAY_NS)
    if is_good.all():
        return copies
    bad = copies.filter(~is_good).select(["channel", "seq", "ts_recv"]).to_pydict()
    for channel, seq, ts_recv in zip(*bad.values(), strict=True):
        recordings.refused[channel].append((seq, ts_recv))
    count = len(bad["seq"])
    recordings.skipped["unreadable"] += count
    summary.warnings.append(f"copies left out for an impossible price, size or time: {count:,}")
    return copies.filter(is_good)


def _without_misnamed(copies: Any, recordings: Recordings) -> Any:
    """Leave out a channel that one recording alone has, if others have its trades as another's."""
    if len(recordings.files) == 1:
        return copies
    measures = [("file", "count_distinct"), ("seq", "count")]
    counts = copies.group_by("channel").aggregate(measures).to_pylist()
    rare = {
        row["channel"]: row["seq_count"]
        for row in counts
        if row["file_count_distinct"] == 1 and row["seq_count"] <= MOST_MISNAMED
    }
    is_rare = pc.is_in(copies["channel"], pa.array(rare, pa.string()))
    key = ["seq", "ts_event", "price", "size"]
    candidates = copies.filter(is_rare).select([*key, "channel"])
    if not len(candidates):
        return copies
    matched = candidates.join(
        copies.filter(pc.invert(is_rare)).select(key), key, join_type="left semi"
    )
    matches = Counter(matched["channel"].to_pylist())
    misnamed = [channel for channel, count in matches.items() if count == rare[channel]]
    recordings.skipped["unreadable"] += sum(rare[channel] for channel in misnamed)
    for channel in misnamed:
        del recordings.symbols[channel]
    return copies.filter(pc.invert(pc.is_in(copies["channel"], pa.array(misnamed, pa.string()))))


def _by_channel(copies: Any) -> Iterator[tuple[str, Copies]]:
    channels, sides = (
        copies[name].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        for name in ("channel", "side")
    )
    names = "file", "seq", "ts_event", "ts_recv", "price", "size"
    columns = [np.arange(len(copies)), *(copies[name].to_numpy() for name in names)]
    whole = Copies._make([*columns, sides.indices.to_numpy()])
    codes = channels.indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    for name, places in zip(channels.dictionary.to_pylist(), groups, strict=False):
        yield name, whole.take(places)


class _Merging:
    """Gathers what the channels' merges have found."""

    def __init__(self, copies: Any, recordings: Recordings, summary: Summary) -> None:
        self._copies, self._recordings, self._summary = copies, recordings, summary
        self.numberings: dict[str, list[Numbering]] = {}
        refused = 0
        for channel, own in _by_channel(copies):
            merged = merge_copies(own, crypto_gaps.usual_id(recordings.heartbeats.get(channel, [])))
            self.numberings[channel] = merged.numberings
            summary.duplicates += merged.duplicates
            refused += merged.refused
            recordings.refused[channel] += merged.expected
        conflicts = sum(len(n.conflicts) for each in self.numberings.values() for n in each)
        for count, text in (
            (refused, "copies left out, since their ids or times fit none of the others"),
            (conflicts, "ids with differing copies, each stored with a conflict in gaps"),
        ):
            summary.warnings += [f"{text}: {count:,}"] * bool(count)
        recordings.skipped["unreadable"] += refused

    def trades(self) -> Any:
        """Return one copy of each trade, in order of receipt.

        Coinbase repeats a past trade on connecting. It counts only if it fills a hole.
        """
        is_history = np.array(pc.equal(self._copies["message_type"], "last_match"), bool)
        names, rows = [], []
        for channel, numberings in self.numberings.items():
            for index, numbering in enumerate(numberings):
                is_greeting = bool(is_history[numbering.rows[0]])
                self._recordings.skipped["last_match"] += is_greeting
                names.append(crypto_gaps.name_of(channel, index))
                rows.append(numbering.rows[is_greeting:])
        codes = np.repeat(np.arange(len(names)), list(map(len, rows)))
        places = np.concatenate(rows)
        order = np.lexsort((places, self._copies["ts_recv"].to_numpy()[places]))
        trades = self._copies.take(places[order]).drop_columns("file")
        return vendor_trades.with_columns(trades, channel=pa.array(names).take(codes[order]))

    def _refused_ids(self, channel: str) -> Iterator[tuple[Mark, int]]:
        """An id beyond the ends of a numbering is believed if the ids refused lead on to it."""
        refused, numberings = self._recordings.refused[channel], self.numberings.get(channel, [])
        starts_ns = np.array([each.start_ns for each in numberings])
        for seq, ts_recv in refused:
            index = max(int(np.searchsorted(starts_ns, ts_recv, "right")) - 1, 0)
            low, high = (
                (numberings[index].first_id, numberings[index].last_id)
                if numberings
                else (refused[0][0],) * 2
            )
            if low - len(refused) <= seq <= high + len(refused):
                name = crypto_gaps.name_of(channel, index)
                yield Mark(name, self._recordings.symbols[channel], seq), ts_recv

    def gaps(self, trades: Any) -> list[GapRow]:
        recordings, cut_offs = self._recordings, {}
        marks: dict[Mark, int] = {}
        unreadable: list[Mark] = []
        others: list[GapRow] = []
        all_cut_offs = crypto_gaps.find_cut_offs(recordings.files)
        for channel, symbol in recordings.symbols.items():
            name, numberings = (channel, symbol), self.numberings.get(channel, [])
            found = list(crypto_gaps.find_marks(name, recordings.heartbeats[channel], numberings))
            for mark, ts_recv in self._refused_ids(channel):
                unreadable.append(mark)
                found += (mark, ts_recv), (mark._replace(last_id=mark.last_id - 1), ts_recv)
            for mark, ts_recv in found:
                marks[mark] = min(marks.get(mark, ts_recv), ts_recv)
            others += crypto_gaps.conflicts_and_restarts(name, numberings)
            if channel in all_cut_offs:
                last_name = crypto_gaps.name_of(channel, max(len(numberings) - 1, 0))
                cut_offs[last_name] = all_cut_offs[channel]
        return [*name_unreadable(find_gaps(trades, marks, cut_offs), unreadable), *others]


def _check_scales(copies: Any, recordings: Recordings) -> None:
    """A value that fits no scale needs another option, unless its id has a copy that does fit."""
    ids = pa.array([seq for _, seq in recordings.misfits], pa.int64())
    near = copies.filter(pc.is_in(copies["seq"], ids))
    fitting = set(zip(near["channel"].to_pylist(), near["seq"].to_pylist(), strict=True))
    for key, error in recordings.misfits.items():
        if key not in fitting:
            raise error


def _unused_ids(rows: Any) -> Iterator[GapRow]:
    for row in rows.to_pylist():
        place, times = (row["channel"], row["seq"], row["seq"]), (row["ts_event"],) * 2
        yield GapRow(*place, ELSEWHERE, [row["symbol"]], row["ts_recv"], *times)


def read_recordings(sources: list[Input], venue: str, options: Options, emit: Emit) -> Summary:
    options.allow_only("recordings", "size_decimals", "calendar")
    decimals = options.size_decimals_or(SIZE_DECIMALS)
    summary = Summary(venue, options.calendar or "utc", "recording", decimals)
    recordings = Recordings(sources, options, summary)
    tables = list(vendor_trades.up_to_limit(recordings.tables(), sources[0].name))
    if not tables and recordings.misfits:
        raise next(iter(recordings.misfits.values()))
    copies = vendor_trades.gather(tables, sources[0].name)
    _check_scales(copies, recordings)
    if not len(copies := _without_impossible(copies, recordings, summary)):
        raise InputError(f"{sources[0].name}: each trade has an impossible price, size or time")
    merging = _Merging(_without_misnamed(copies, recordings), recordings, summary)
    trades = merging.trades()
    gaps, is_no_trade = merging.gaps(trades), _is_no_trade(trades)
    gaps += _unused_ids(trades.filter(is_no_trade))
    trades = with_conditions(trades.filter(pc.invert(is_no_trade)))
    trades = vendor_trades.with_columns(
        trades, trade_id=trades["seq"].cast(pa.string()), venue=options.venue or venue
    )
    vendor_trades.emit_days(flag_after_gaps(trades, gaps), gaps, options, summary, emit)
    if not summary.days:
        raise InputError(f"{sources[0].name}: there are no trades in it")
    summary.days[min(summary.days)].unknown = +Counter(recordings.skipped)
    return summary
