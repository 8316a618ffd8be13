"""Faults across regions, with real processes in network namespaces, and TLS and a token between."""

import signal

import pytest

from support.live import eventually
from support.regions import Regions
from support.venues import heartbeat, match, matches

pytestmark = pytest.mark.slow


@pytest.fixture
def regions(tmp_path):
    with Regions(tmp_path) as made:
        yield made


def has_all(regions, count):
    return lambda: all(each["messages"] == count for each in regions.status()["regions"].values())


def test_killing_a_region_or_an_arbiter_costs_nothing_and_killing_both_regions_is_told(regions):
    regions.bring_up(arbiters=["arbiter", "second"]).venue.send("ab", matches(1, 100))
    regions.tells((1, 100), name="second")
    regions.kill("second")
    regions.kill("a")
    regions.venue.send("ab", matches(101, 200))
    regions.tells((1, 200))
    regions.wait_to_say("arbiter", "region 'a' is SILENT")
    regions.kill("b")
    regions.wait_to_say("arbiter", "region 'b' is SILENT")
    regions.tells((1, 200), ("reconnect", 201, None))
    status = regions.status()
    assert [each["status"] for each in status["regions"].values()] == ["SILENT", "SILENT"]
    assert status["stream"]["open_gaps"] == 1
    regions.venue.greetings["a"] = [match(205, type="last_match"), match(206)]
    regions.start_node("a")
    regions.tells((1, 200), ("reconnect", 201, None), ("lost", 201, 204), (205, 206))


def test_a_region_that_never_connects_is_named(regions):
    regions.bring_up("a").venue.send("a", matches(1, 50))
    regions.tells((1, 50))
    regions.wait_to_say("arbiter", "region 'b' is NEVER_SEEN")
    assert "region 'a' is SILENT" not in regions.log("arbiter")


def test_a_replay_of_a_thousand_repeats_nothing_and_moves_no_figure(regions):
    regions.bring_up(ttl_seconds=0.5).venue.send("ab", matches(1, 1500))
    regions.tells((1, 1500))
    eventually(has_all(regions, 1500))
    before = regions.status()["regions"]
    regions.venue.greetings["b"] = matches(501, 1500)
    regions.venue.drop("b")
    eventually(lambda: regions.status()["regions"]["b"]["replayed"] == 1000)
    for name, region in regions.status()["regions"].items():
        for figure in "first_arrivals", "rolling_win_percentage", "lag_ns":
            assert region[figure] == before[name][figure]
    regions.venue.send("ab", [match(1501)])
    regions.tells((1, 1501))


def test_loss_upstream_of_both_is_a_gap_and_loss_in_one_or_a_jump_in_sequence_is_none(regions):
    venue = regions.bring_up().venue
    venue.send("a", [*matches(1, 10), *matches(15, 20), match(21, sequence=10**9), heartbeat(0)])
    venue.send("b", matches(1, 18))
    regions.tells((1, 21))
    assert "no region brought" not in regions.log("arbiter")
    venue.send("ab", [*matches(25, 30), heartbeat(33)])
    regions.tells((1, 21), ("lost", 22, 24), (25, 30), ("lost", 31, 33))
    regions.wait_to_say("arbiter", "no region brought trades 22 to 24")


def test_a_burst_past_the_caches_cap_raises_the_alarm_and_repeats_nothing(regions):
    regions.bring_up(max_signatures=100).venue.send("a", matches(1, 3000))
    regions.tells((1, 3000))
    regions.venue.send("b", matches(1, 3001))
    regions.tells((1, 3001))
    regions.wait_to_say("arbiter", "raise max_signatures")
    assert regions.status()["stream"]["saturated"]


def test_a_clock_stepped_2_ms_back_is_an_inverted_arrival_beside_its_domain(regions):
    regions.bring_up(stamped_on="nodes").step_clock("b", 2_000_000)
    sent = 0

    def is_inverted():
        nonlocal sent
        regions.venue.send("ab", [match(sent := sent + 1)])
        return regions.status()["regions"]["b"]["inverted_arrivals"]

    eventually(is_inverted)
    regions.tells((1, sent))
    regions.wait_to_say("arbiter", "copies from region 'b' stamped before")
    region = regions.status()["regions"]["b"]
    assert (region["clock_domain"], region["clock_accuracy_ns"]) == ("ptp-b", 100_000)


PARSER = """
import json
from tickweave import Trade
def parse(frame):
    return [Trade("X", n, 10**18 + n, "1", "1") for n in json.loads(frame).get("ids", [])]
"""


def test_a_frame_that_lists_trades_newest_first_gives_all_in_rising_order(regions):
    (regions.folder / "own.py").write_text(PARSER)
    for name in "ab":
        regions.start_node(name, {"name": "own", "parser": "own:parse", "subscribe": ["hello"]})
    regions.bring_up("")
    eventually(lambda: all(each["sources"] for each in regions.status()["regions"].values()))
    regions.venue.send("ab", ['{"ids": [3, 2, 1]}', '{"ids": [6, 5, 4]}'])
    regions.tells((1, 6))


def test_an_arbiter_that_is_cut_off_takes_up_where_it_was(regions):
    regions.bring_up("a").venue.send("a", matches(1, 10))
    regions.tells((1, 10))
    regions.named["a"].send_signal(signal.SIGSTOP)
    regions.venue.send("a", matches(11, 20))
    regions.wait_to_say("arbiter", "missed 3 heartbeats")
    regions.named["a"].send_signal(signal.SIGCONT)
    regions.tells((1, 10), ("reconnect", 11, None), ("closed", 11, 10), (11, 20))
