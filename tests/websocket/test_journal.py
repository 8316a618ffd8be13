"""Each day of a journal is loaded alone, and must still tell the truth about its neighbours."""

import asyncio
import errno
import os
import stat
import time
from decimal import Decimal

import pytest

from support.stores import failures, query
from tickweave import InputError, Trade, TradeGap, load, read_store
from tickweave._io import appender
from tickweave._service.store_feed import StoreFeed, StoreSettings
from tickweave._websocket.journal import Journal

DAY_NS = 86_400 * 10**9
MIDNIGHT = 1_772_496_000 * 10**9  # between 2 and 3 March 2026
BEFORE, AFTER = MIDNIGHT - 1000, MIDNIGHT + 1000


def trade(trade_id, at, symbol="X", price="1", size="1", **others):
    return Trade(symbol, trade_id, at, price, size, source="s", ts_recv=at, **others)


def gap(reason, first, last, start, end=None, ts_recv=AFTER):
    times = {"ts_recv": ts_recv, "ts_event_start": start, "ts_event_end": end}
    return TradeGap(
        source="s", symbol="X", session=0, first=first, last=last, reason=reason, **times
    )


class Arbiter:
    """One run, which crashes unless its journal is ended."""

    def __init__(self, folder):
        self.journal, self.store = Journal(folder / "journal"), folder / "store"

    def take(self, *items, **options):
        """Load them, and return the warnings."""
        for item in items:
            self.journal.take(item)
        self.journal.turn_over().result()
        warnings = []
        for day, files in self.journal.days_to_load().items():
            warnings += load(files, store=self.store, feed="s", date=day.name, **options).warnings
            self.journal.note_loaded(day, files)
        return " ".join(warnings)

    def rows(self):
        assert failures(self.store) == {}
        return read_store(self.store, "gaps").to_pylist()

    def reasons(self):
        return [(r["date"].day, r["reason"], r["gap_start"], r["gap_end"]) for r in self.rows()]

    def gaps(self):
        """All but those that say only that a day begins late, or has not ended."""
        return [
            (r["date"].day, r["channel"], r["gap_start"], r["gap_end"])
            for r in self.rows()
            if r["reason"] not in ("late_join", "cut")
        ]


@pytest.fixture
def start(tmp_path, monkeypatch):
    runs = []

    def run_from(now_ns):
        monkeypatch.setattr(time, "time_ns", lambda: now_ns + len(runs))
        runs.append(Arbiter(tmp_path))
        return runs[-1]

    yield run_from
    for run in runs:
        run.journal.appender.stop()


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize(
    ("old_id", "new", "gaps"),
    [
        (5, trade(9, AFTER), [(2, "X", 6, 8), (3, "X", 6, 8)]),
        (5, trade(6, AFTER), []),
        (5, trade(1, AFTER), [(2, "X", 6, None), (3, "X", 6, None)]),
        (5, trade(9, AFTER, session=MIDNIGHT), [(2, "X", 6, None), (3, "X", 6, None)]),
        ("a", trade("b", AFTER), [(2, "X", 2, None), (3, "X", 1, None)]),
        (5, trade(1, AFTER, "Y"), [(2, "X", 6, None), (3, "X", 6, None)]),
    ],
)
def test_what_lies_between_two_runs_across_midnight(start, is_stopped, old_id, new, gaps):
    first = start(BEFORE)
    first.journal.take(trade(old_id, BEFORE))
    if is_stopped:
        first.journal.end()
    first.journal.turn_over().result()
    second = start(AFTER)
    second.take(new)
    assert second.gaps() == gaps


def test_a_symbol_is_remembered_through_quiet_hours_and_runs_that_crash_at_once(start):
    first = start(BEFORE)
    first.take(trade(5, BEFORE), trade(1, BEFORE - 8 * DAY_NS, "OLD"))
    first.take(trade(1, AFTER, "Y"))
    start(AFTER).take()
    last = start(AFTER)
    last.take(trade(2, AFTER + 1, "Y"), trade(8, AFTER + 1))
    assert last.gaps() == [(3, "X", 6, 7)]


def test_a_reconnect_in_a_new_run_does_not_close_what_the_crash_cost(start):
    start(BEFORE).take(trade(5, BEFORE))
    run = start(AFTER)
    run.take(gap("reconnect", 9, None, None), gap("closed", 9, 8, None), trade(1, AFTER, "Y"))
    assert run.gaps() == [(2, "X", 6, 8), (3, "X", 6, 8)]


def test_late_trades_fill_a_gap_in_both_its_days(start):
    run = start(BEFORE)
    run.take(trade(1, BEFORE), gap("lost", 2, 4, BEFORE, AFTER), trade(5, AFTER))
    assert run.gaps() == [(2, "X", 2, 4), (3, "X", 2, 4)]
    run.take(trade(3, BEFORE + 2, is_late=True))
    assert run.gaps() == [(day, "X", n, n) for day in (2, 3) for n in (2, 4)]
    run.take(trade(4, AFTER - 1, is_late=True), trade(2, BEFORE + 1, is_late=True))
    assert run.gaps() == []
    rows = read_store(run.store).to_pylist()
    found = [(row["date"].day, row["seq"], row["flags"]) for row in rows]
    assert found == [(2, 1, 0), (2, 2, 0), (2, 3, 0), (3, 4, 0), (3, 5, 0)]
    start(AFTER).take(trade(6, AFTER + 1))
    assert run.gaps() == []


def test_a_reconnect_is_closed_in_every_day_that_has_it(start):
    run = start(BEFORE)
    run.take(trade(1, BEFORE), trade(1, AFTER, "Y"), gap("reconnect", 2, None, BEFORE))
    assert run.gaps() == [(2, "X", 2, None), (3, "X", 2, None)]
    run.take(gap("closed", 2, 1, BEFORE, ts_recv=AFTER + DAY_NS))
    assert run.gaps() == []


def test_a_changed_trade_and_an_empty_file_spoil_nothing(start, tmp_path):
    run, changed = start(BEFORE), trade(1, BEFORE)
    run.journal.take(changed)
    changed.price = 1.5
    (tmp_path / "journal/s/2026-03-02").mkdir(parents=True)
    (tmp_path / "journal/s/2026-03-02/9.jsonl").touch()
    run.take()
    assert (read_store(run.store)["price"].to_pylist(), run.journal.days_to_load()) == ([10**9], {})


@pytest.mark.parametrize(
    ("size", "decimals"),
    [("0.0000000015", 10), ("1E-12", 12), (".000000001", 9), ("92233720368.5477581000", 7)],
)
def test_a_day_takes_the_scale_that_its_sizes_need(start, size, decimals):
    run = start(BEFORE)
    warning = run.take(trade(1, BEFORE, size="2.5"), trade(2, BEFORE, size=size), trade(3, BEFORE))
    sizes = [each for (each,) in query(run.store, "SELECT size FROM trades ORDER BY seq")]
    assert (sizes, run.gaps()) == ([Decimal("2.5"), Decimal(size), 1], [])
    assert f"line 3: size '{size}' does not fit --size-decimals" in warning
    assert f"have {decimals} decimals" in warning


@pytest.mark.parametrize("size", ["9223372.036854775808", "5e11", "NaN", "1e9999999", "x", "1e-19"])
def test_a_size_that_fits_no_scale_with_the_others_is_a_gap(start, size):
    run = start(BEFORE)
    run.take(trade(1, BEFORE, size="1e-12"))
    assert "no one scale holds size" in run.take(trade(2, BEFORE, size=size))
    assert (read_store(run.store)["size"].to_pylist(), run.gaps()) == ([1], [(2, "X", 2, 2)])


def test_a_price_that_is_too_fine_is_a_gap_until_its_option_is_changed(start, tmp_path):
    run = start(BEFORE)
    with pytest.raises(InputError, match=r"line 2: .*--price-decimals 10"):
        run.take(trade("a", BEFORE, price="0.0000000001"))
    assert "--price-decimals 10" in run.take(trade("b", BEFORE))
    assert (run.gaps(), read_store(run.store)["flags"].to_pylist()) == ([(2, "X", 1, 1)], [1])
    load(tmp_path.glob("journal/s/*/*.jsonl"), store=run.store, feed="s", price_decimals=10)
    assert (run.gaps(), read_store(run.store)["price"].to_pylist()) == ([], [1, 10**10])


def test_a_day_that_was_never_loaded_is_owed_however_old_and_its_warning_is_logged(
    start, tmp_path, caplog
):
    run = start(BEFORE)
    run.journal.take(trade(1, BEFORE - 3 * DAY_NS, size="1e-9"))
    run.journal.turn_over().result()
    for day in range(3):
        run.journal.take(trade(2 + day, BEFORE + (day - 2) * DAY_NS))
    run.journal.turn_over().result()
    for day, files in list(run.journal.days_to_load().items())[1:]:
        run.journal.note_loaded(day, files)

    async def open_and_stop():
        async with StoreFeed(StoreSettings(path="store", journal="journal"), tmp_path, 8).opened():
            pass

    asyncio.run(open_and_stop())
    assert read_store(run.store, date="2026-02-27")["size"].to_pylist() == [1]
    assert "does not fit [arbiter] size_decimals" in caplog.text


def test_runs_keep_their_order_when_the_clock_is_set_back(start):
    start(BEFORE).take(trade(1, BEFORE - 9))
    start(BEFORE - 10**12).take(trade(2, BEFORE - 8))
    run = start(BEFORE)
    run.take(trade(3, BEFORE - 7))
    assert run.reasons() == [(2, "cut", 4, None)]


def test_a_day_is_cut_until_the_stream_has_passed_its_end(start):
    run = start(BEFORE)
    run.take(trade(1, BEFORE))
    assert run.reasons() == [(2, "cut", 2, None)]
    run.take(trade(2, AFTER))
    assert run.reasons() == [(3, "cut", 3, None)]


def test_a_journal_that_is_cut_in_a_line_has_no_shorter_value(start, tmp_path):
    run = start(BEFORE)
    run.take(trade(1, BEFORE), trade(2, BEFORE, size="125"), trade(3, AFTER))
    [path] = tmp_path.glob("journal/s/2026-03-02/*.jsonl")
    text = path.read_text()
    for length in range(text.index('"trade_id":2'), len(text) - 2, 9):
        path.write_text(text[:length])
        load(path, store=(store := tmp_path / f"{length}"), feed="s")
        sizes, [gap] = read_store(store)["size"].to_pylist(), read_store(store, "gaps").to_pylist()
        assert sizes in ([10**8], [10**8, 125 * 10**8])
        assert (gap["reason"], gap["gap_start"]) == ("cut", len(sizes) + 1)


def test_records_that_could_not_be_written_are_a_gap_though_the_day_then_ends_well(
    start, monkeypatch
):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run = start(BEFORE)
    run.take(trade("a", BEFORE))
    with monkeypatch.context() as full:
        full.setattr(run.journal.appender, "_open", fail)
        run.take(trade("b", BEFORE + 1))
        assert run.reasons() == [(2, "cut", 2, None)]
    run.take(trade("c", AFTER))
    assert run.reasons() == [(2, "unwritten", None, None), (3, "cut", 2, None)]


def test_records_whose_last_sync_fails_are_marked_as_unwritten(start, tmp_path, monkeypatch):
    sync = os.fsync

    def fail_on_files(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EIO, "Input/output error")
        sync(descriptor)

    monkeypatch.setattr(appender, "SYNC_SECONDS", 3600)
    run = start(BEFORE)
    run.journal.turn_over().result()  # the writer's first timed sync is now past
    with monkeypatch.context() as failing:
        failing.setattr(os, "fsync", fail_on_files)
        run.journal.take(trade("a", BEFORE))
        run.journal.turn_over().result()
    [path] = (tmp_path / "journal").rglob("*.jsonl")
    assert run.journal.appender.unwritten and b"unwritten" in path.read_bytes().splitlines()[-1]


def test_files_and_their_folders_are_synced_before_they_are_loaded(start, tmp_path, monkeypatch):
    synced, run = set(), start(BEFORE)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    run.journal.take(trade(1, BEFORE))
    run.journal.turn_over().result()
    assert synced >= {path.stat().st_ino for path in (tmp_path / "journal").rglob("*")} != set()


def test_conflicts_refusals_and_conditions_reach_the_store(start):
    run = start(BEFORE)
    run.take(
        *(trade(1, BEFORE), gap("conflict", 1, 1, BEFORE, BEFORE + 5, BEFORE)),
        *(gap("unreadable", 2, 2, BEFORE, None, BEFORE), gap("closed", 3, 3, BEFORE, None, BEFORE)),
        *(trade(4, BEFORE, condition="insurance_fund"), trade(5, BEFORE, size="0")),
    )
    assert sorted(each[1:] for each in run.reasons()) == [
        *[("conflict", 1, 1), ("cut", 6, None)],
        *[("unreadable", 2, 2), ("unreadable", 5, 5)],
    ]
    conditions = read_store(run.store)["conditions"].to_pylist()
    assert conditions == [[], ["insurance_fund", "non_printable"]]
