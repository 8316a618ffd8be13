"""What is drawn adds up to the report, and puts each fault where it happened."""

import random
from collections import Counter

import numpy as np
import pytest

from support.feeds import carry, make_feed, restart_case
from support.framings import MOLD
from support.pcaps import START_NS, A, B, C, ch310_frames, write_lines
from support.pictures import MS, faulty_pair, packet, write_ticks
from tickweave import arbitrate
from tickweave._core import Timeline
from tickweave._reports import report as page
from tickweave._reports.results import History
from tickweave._reports.series import in_columns, read_series, without_wild_stamps


@pytest.fixture
def drawn(tmp_path, monkeypatch):
    """Arbitrates, checks every total, and returns the one channel and its series."""

    def draw(inputs, **options):
        histories, render = [], page.render_report
        monkeypatch.setattr(
            page, "render_report", lambda *given: histories.extend(given[1]) or render(*given)
        )
        report = arbitrate(inputs, html=tmp_path / "report.html", **options)
        (channel,), (history,) = report.channels, histories
        series = read_series(history)
        for each in series, in_columns(series, 120):
            assert each.wins.sum(axis=1).tolist() == [line.wins for line in channel.lines]
            assert each.missed.sum(axis=1).tolist() == [line.missed for line in channel.lines]
            assert each.missing.sum() == channel.missing
            assert each.wins.min() >= 0 <= each.missed.min()
            assert each.peak.max() == series.peak.max()
        assert [sum(count for _, count in buckets) for buckets in history.leads] == [
            line.lead_ns.count if line.lead_ns else 0 for line in channel.lines
        ]
        assert report == arbitrate(inputs, **options)
        return channel, series

    return draw


def span_ms(series, counts):
    where = series.start_ns[counts > 0] - START_NS
    return where[0] / MS, (where[-1] + series.width_ns) / MS


@pytest.mark.parametrize("clock", ["capture", "metamako"])
def test_the_real_pair(drawn, captures, clock):
    _, series = drawn(sorted(captures.glob("cme/ch310-*.pcap.xz")), clock=clock)
    assert series.wins.sum() == 22_627
    assert len(without_wild_stamps(series)) == len(series)
    if clock == "capture":
        stamps = ([time_ns for time_ns, _ in ch310_frames(captures, line)] for line in (0, 1))
        each_ms = Counter(min(pair) // MS for pair in zip(*stamps, strict=True))
        assert series.peak.max() == max(each_ms.values())


def test_an_outage_a_gap_and_a_burst_are_where_they_happened(drawn, tmp_path):
    channel, series = drawn(faulty_pair(tmp_path))
    assert ([line.missed for line in channel.lines], channel.missing) == ([500, 0], 25)
    within = series.width_ns / MS
    assert within < 10
    assert span_ms(series, series.missed[0]) == pytest.approx((1000, 2000), abs=within)
    assert span_ms(series, series.wins[1]) == pytest.approx((1000, 2000), abs=within)
    assert span_ms(series, series.missing) == pytest.approx((5050, 5050), abs=within)
    busiest = series.peak.argmax()
    assert (series.peak[busiest], series.peak_ns[busiest]) == (200, START_NS + 4001 * MS)


@pytest.mark.parametrize("seed", range(3))
def test_restarts_and_numbers_that_come_too_late(drawn, tmp_path, seed):
    _, lines = restart_case(MOLD, True, seed)
    paths = write_lines(tmp_path, {A: lines[0][0], B: lines[1][0]})
    assert drawn(paths, hold_packets=5)[0].sessions > 1


def test_a_line_so_late_that_the_first_copies_are_forgotten(drawn, tmp_path):
    line = [(at * 1000, MOLD.pack(1 + 400 * at, [b"d"] * 400)) for at in range(2800)]
    late = [(at + 2700 * 1000, data) for at, data in line if at != 50_000]
    pairs = [[f"{address}:{port}" for address, port in (A, B)]]
    channel, _ = drawn(write_lines(tmp_path, {A: line, B: late}), pairs=pairs, protocol="moldudp64")
    assert channel.lines[1].missed == 400
    assert channel.lines[0].lead_ns.count < channel.duplicates


def test_three_lossy_lines(drawn, tmp_path):
    feed, chance = make_feed([3000]), random.Random(5)
    lines = {to: carry(MOLD, feed, chance, loss=0.3, jitter_ns=50_000)[0] for to in (A, B, C)}
    assert drawn(write_lines(tmp_path, lines), pairs=[[f"{a}:{p}" for a, p in lines]])[0].missing


@pytest.mark.parametrize("wild_ns", [[-(10**18)], [10**18], [-(10**18), 10**15, 10**18]])
def test_wild_stamps_do_not_flatten_the_picture(drawn, tmp_path, wild_ns):
    line = [(number * MS, packet(number)) for number in range(1, 2001)]
    rival = [(at + 1000, data) for at, data in line]
    for index, time_ns in enumerate(wild_ns, start=1):
        line[300 * index] = time_ns, line[300 * index][1]
    kept = without_wild_stamps(drawn(write_lines(tmp_path, {A: line, B: rival}))[1])
    assert kept.end_ns - kept.first_ns == pytest.approx(2000 * MS, rel=0.01)
    assert kept.wins.sum() >= 2000 - len(wild_ns)
    assert len(kept) > 400


def test_ticks_with_an_outage_a_replay_and_a_gap(drawn, tmp_path):
    ids = [number for number in range(2000) if not 1500 <= number < 1510]
    rows = [("tokyo", "X", n, n * MS) for n in ids if not 500 <= n < 700]
    rows += [("dublin", "X", n, (n + 30) * MS) for n in ids]
    rows += [("dublin", "X", n, 2100 * MS) for n in range(100)]
    channel, series = drawn(write_ticks(tmp_path / "ticks.csv", rows))
    assert [(line.name, line.missed) for line in channel.lines] == [("dublin", 0), ("tokyo", 200)]
    assert span_ms(series, series.missed[1]) == pytest.approx((530, 730), abs=5)
    assert span_ms(series, series.missing) == pytest.approx((1510, 1510), abs=5)


def test_bins_stay_few_and_exact_in_any_order():
    chance, timeline = np.random.default_rng(1), Timeline()
    times, lines = chance.integers(0, 10**15, 50_000), chance.integers(0, 32, 50_000)
    timeline.add_copies(np.column_stack([times, lines, np.ones_like(times)]))
    series = read_series(History(timeline.read(), [[]] * 32))
    assert 512 <= len(series) <= 1024
    expected = np.zeros_like(series.wins)
    np.add.at(expected, (lines, np.searchsorted(series.start_ns, times, "right") - 1), 1)
    assert (series.wins == expected).all()
