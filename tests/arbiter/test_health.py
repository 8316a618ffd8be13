"""Liveness, win statistics, advice and alarms."""

import gc
import multiprocessing
import queue
import signal
import threading

import numpy as np
import pytest

from tickweave import AlarmKind, Arbiter, RegionStatus

SECOND = 10**9
HOUR = 3600 * SECOND


def statuses(arbiter, now_ns):
    return {name: each.status for name, each in arbiter.get_regional_health(now_ns=now_ns).items()}


def test_a_stopped_region_is_silent_though_its_win_rate_stands():
    arbiter = Arbiter(expected_regions=["a", "b", "c"], monitor=False)
    for number in range(10):
        arbiter.accept("a", "X", number, receipt_ns=number)
        arbiter.accept("b", "X", number, receipt_ns=number + 5)
    assert statuses(arbiter, SECOND) == {"a": "ACTIVE", "b": "ACTIVE", "c": "NEVER_SEEN"}
    arbiter.heartbeat("b", 6 * SECOND)
    a, b, c = arbiter.get_regional_health(now=7).values()
    assert (a.status, a.rolling_win_percentage, a.last_receipt_ns) == (RegionStatus.SILENT, 100, 9)
    assert a.seconds_since_last_message == pytest.approx(7)
    assert (b.status, b.messages, b.first_arrivals, b.duplicates) == ("ACTIVE", 10, 0, 10)
    assert (c.status, c.last_receipt_ns, c.seconds_since_last_message) == ("NEVER_SEEN", None, None)


@pytest.mark.parametrize("error", [HOUR, -HOUR])
@pytest.mark.parametrize("other_region_lives", [True, False])
def test_a_stamp_an_hour_wrong_keeps_no_dead_region_active(error, other_region_lives):
    arbiter, start = Arbiter(monitor=False), 2 * HOUR
    for number in range(5):
        for region in "ab":
            arbiter.accept(region, "X", number, receipt_ns=start + number)
    arbiter.accept("b", "X", 5, receipt_ns=start + error)
    assert statuses(arbiter, start + SECOND) == {"a": "ACTIVE", "b": "ACTIVE"}
    for second in range(1, 10 * other_region_lives):
        arbiter.accept("a", "X", 5 + second, receipt_ns=start + second * SECOND)
    assert statuses(arbiter, start + 10 * SECOND)["b"] == "SILENT"
    if other_region_lives:
        assert statuses(arbiter, start + HOUR)["b"] == "SILENT"
        assert arbiter.get_regional_health(0)["b"].wild_timestamps == 1


def test_rolling_share_covers_only_the_window():
    arbiter = Arbiter(win_rate_window=10)
    for number in range(40):
        arbiter.accept("a" if number < 32 else "b", "X", number)
    a, b = arbiter.get_regional_win_statistics().values()
    assert (a.wins, a.win_percentage, a.rolling_win_percentage) == (32, 80, 20)
    assert (b.wins, b.win_percentage, b.rolling_win_percentage) == (8, 20, 80)


def test_lag_has_an_exact_mean_and_percentiles_within_one_percent():
    arbiter, ids = Arbiter(monitor=False), np.arange(20_000)
    lags = np.random.default_rng(1).lognormal(12, 2, len(ids)).astype(np.int64) % SECOND
    arbiter.ingest_batch("a", "X", ids, receipt_ns=0)
    arbiter.ingest_batch("b", "X", ids, receipt_ns=lags)
    statistics = arbiter.get_regional_win_statistics()["b"]
    lag = statistics.lag_ns
    assert (lag.count, lag.mean, lag.max) == (len(ids), lags.sum() / len(ids), lags.max())
    exact = np.sort(lags)[[9_999, 17_999, 19_799, 19_979]].tolist()
    assert [lag.p50, lag.p90, lag.p99, lag.p999] == pytest.approx(exact, rel=0.01)
    bounds, counts = zip(*statistics.lag_histogram, strict=True)
    assert list(np.cumsum(counts)) == [(lags <= bound).sum() for bound in bounds]


def two_regions(lag_ns, **settings):
    arbiter, ids = Arbiter(monitor=False, **settings), np.arange(5000)
    times = np.concatenate([ids * 10**6, ids * 10**6 + lag_ns])
    order = np.argsort(times, kind="stable")
    regions = np.repeat(["a", "b"], len(ids))[order]
    arbiter.ingest_batch(regions, "X", np.tile(ids, 2)[order], receipt_ns=times[order])
    return arbiter.get_health(5)


@pytest.mark.parametrize("lag_ns", [800_000_000, 1_500_000_000])
def test_the_suggested_ttl_would_do(lag_ns):
    suggested = two_regions(lag_ns, ttl_seconds=1).suggested_ttl_seconds
    cured = two_regions(lag_ns, ttl_seconds=suggested)
    assert (cured.suggested_ttl_seconds, cured.expired_repeats) == (None, 0)


@pytest.mark.parametrize("cap", [100, 1100])
def test_the_suggested_cap_would_do(cap):
    suggested = two_regions(1000, ttl_seconds=1, max_signatures=cap).suggested_max_signatures
    cured = two_regions(1000, ttl_seconds=1, max_signatures=suggested)
    assert (cured.suggested_max_signatures, cured.saturated) == (None, False)
    assert suggested <= 2100


def test_each_kind_of_trouble_raises_its_alarm(caplog):
    alarms = []
    arbiter = Arbiter(max_signatures=2, on_alarm=alarms.append, monitor=False)
    for region, number, time_ns in [("a", 1, 10), ("b", 1, 5), ("a", 5, 10), ("a", 6, 10)]:
        arbiter.accept(region, "X", number, receipt_ns=time_ns)
    assert alarms == []
    arbiter.heartbeat("a", 60 * SECOND)
    arbiter.get_health(now=60)
    assert {(alarm.kind, alarm.region) for alarm in alarms} == {
        (AlarmKind.SATURATION, None),
        (AlarmKind.GAP, None),
        (AlarmKind.INVERTED_ARRIVAL, "b"),
        (AlarmKind.REGION_STATUS, "b"),
    }
    assert caplog.messages == [alarm.message for alarm in alarms]
    arbiter.heartbeat("b", 61 * SECOND)
    arbiter.get_health(now=61)
    assert alarms[-1].message == "region 'b' is ACTIVE"


def test_alarms_are_rate_limited_and_what_was_held_back_is_said_later(monkeypatch):
    clock, alarms = [0.0], []
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    arbiter = Arbiter(on_alarm=alarms.append, alarm_interval_seconds=10, monitor=False)
    for number in range(0, 20, 2):
        arbiter.accept("a", "X", number, receipt_ns=0)
        arbiter.get_health(0)
    clock[0] = 10
    arbiter.get_health(0)
    assert [alarm.count for alarm in alarms] == [1, 8]


def test_a_failing_callback_is_logged_and_harms_nothing(caplog):
    arbiter = Arbiter(on_alarm=lambda alarm: 1 / 0, monitor=False)
    arbiter.ingest_batch("a", "X", [1, 5])
    assert arbiter.get_health().missing == 3
    assert "ZeroDivisionError" in caplog.text


def test_the_monitor_reports_silence_unasked_and_ends_with_its_arbiter():
    alarms, others = queue.Queue(), set(threading.enumerate())
    arbiter = Arbiter(silence_threshold_seconds=0.02, on_alarm=alarms.put)
    (monitor,) = set(threading.enumerate()) - others
    arbiter.accept("a", "X", 1)
    assert alarms.get(timeout=30).message == "region 'a' is SILENT"
    del arbiter
    gc.collect()
    monitor.join(30)
    assert not monitor.is_alive()


def test_a_region_that_brings_only_replays_or_stale_copies_is_not_active():
    arbiter = Arbiter(monitor=False)
    for second in range(60):
        now = HOUR + second * SECOND
        arbiter.accept("whole", "X", second, second, receipt_ns=now)
        arbiter.accept("stuck", "X", second % 3, second % 3, receipt_ns=now)
        if second >= 30:
            arbiter.accept("delayed", "X", second - 30, second - 30, receipt_ns=now)
    assert statuses(arbiter, now) == {"whole": "ACTIVE", "stuck": "SILENT", "delayed": "SILENT"}
    arbiter.accept("delayed", "X", 59, 59, receipt_ns=now)
    assert statuses(arbiter, now)["delayed"] == "ACTIVE"


def test_an_exit_in_the_callback_does_not_end_the_monitor(caplog):
    alarms = queue.Queue()

    def stop(alarm):
        alarms.put(alarm.kind)
        raise SystemExit(1)

    arbiter = Arbiter(max_signatures=100, alarm_interval_seconds=0.01, on_alarm=stop)
    arbiter.accept("a", "X", 1)
    for number in 10, 20:
        arbiter.accept("a", "X", number)
        while alarms.get(timeout=30) != AlarmKind.GAP:
            pass
    assert "the on_alarm callback failed" in caplog.text


def test_a_child_that_is_forked_during_a_batch_judges_ticks_and_raises_alarms():
    alarms, done = queue.SimpleQueue(), threading.Event()
    arbiter = Arbiter(max_signatures=1000, alarm_interval_seconds=0.01, on_alarm=alarms.put)

    def feed():
        ids = np.arange(100_000)
        while not done.is_set():
            arbiter.ingest_batch("a", "X", ids := ids + len(ids))

    def in_child():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        arbiter.ingest_batch("a", "Z", [1, 9])
        while alarms.get().kind != AlarmKind.GAP:
            pass

    (thread := threading.Thread(target=feed)).start()
    children = [multiprocessing.get_context("fork").Process(target=in_child) for _ in range(8)]
    try:
        for child in children:
            child.start()
    finally:
        done.set()
        thread.join()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * len(children)
