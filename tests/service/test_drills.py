"""Whole plants of real processes: on loopback, and with multicast between network namespaces."""

import json
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.audience import Audience, lossless
from support.commands import run
from support.live import eventually
from support.namespaces import join, namespace
from support.needs import ROOT, need_program
from support.statuses import status_of
from tickweave._simulation.plant import Plant
from tickweave._simulation.staged_exchange import StagedExchange

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent


@pytest.mark.parametrize("fault", ["none", "killed", "late"])
def test_two_exchanges_reach_subscribers_exactly_over_lossy_multicast(tmp_path, fault):
    run(need_program("clang"), "-O2", "-target", "bpf", "-c", HERE / "lose.c", "-o", tmp_path / "o")
    with namespace() as loading, namespace() as processing:
        for path, network in ("a", "192.0.2"), ("b", "198.51.100"):
            join(loading, processing, path, network)
            for inside in loading, processing:
                run(
                    *inside,
                    "ip",
                    "link",
                    "set",
                    "dev",
                    path,
                    "xdpgeneric",
                    "obj",
                    tmp_path / "o",
                    "sec",
                    "xdp",
                )
        script = *processing, sys.executable, HERE / "across_namespaces.py", tmp_path, fault
        found = json.loads(
            run(*script, *loading, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")})
        )
    print(found)
    assert all(0.02 < share < 0.09 for share in found["loss"])
    assert found["began_from"] == ["peer", "peer"]
    assert (found["missing"], found["ever_incomplete"]) == (0, False)


@pytest.fixture
def staged(tmp_path):
    with ExitStack() as stack:

        def make(count=12_000, **settings):
            exchanges = [StagedExchange("iex", "iex-tp", count, 8000)]
            plant = stack.enter_context(Plant(tmp_path, exchanges, 0.05, seed=1))
            plant.tables["loader"]["loader"] = settings
            return plant, stack.enter_context(Audience(plant.urls, lossless(exchanges)))

        yield make


def partition(plant, name):
    return status_of(plant, name)["partitions"]["iex"]


def test_with_no_peer_a_late_processor_replays_the_store(staged):
    plant, audience = staged(4000)
    plant.bring_up("loader")
    plant.open_exchanges(0.05)
    eventually(lambda: partition(plant, "loader")["messages"] > 500)
    plant.bring_up("standby")
    audience.watch_to_the_end()
    assert partition(plant, "standby")["began_from"] == "lines" and not audience.ever_incomplete


def test_past_the_store_a_lone_processor_is_incomplete_until_a_peer_has_better(staged):
    plant, audience = staged(24_000, kept_messages=4096)
    plant.bring_up("loader", "primary")
    plant.open_exchanges(0.0)
    audience.watch_to_the_end()
    plant.named["primary"].send_signal(signal.SIGSTOP)
    plant.bring_up("standby")
    with Audience(plant.urls[1], audience.expected) as own:
        eventually(lambda: own.read() and partition(plant, "standby")["missing"])
        assert not any(update.since_open.complete for update in own.latest.values())
        plant.named["primary"].send_signal(signal.SIGCONT)
        own.watch_to_the_end()
    eventually(lambda: partition(plant, "standby")["peer"]["state"] == "same")
    assert (partition(plant, "standby")["reloads"], partition(plant, "primary")["reloads"]) == (
        1,
        0,
    )


def test_a_dead_loader_makes_values_stale_and_its_restart_is_a_reported_gap(staged):
    plant, audience = staged(24_000)
    plant.bring_up("loader", "primary")
    plant.open_exchanges(0.0)
    audience.watch_until(0.2)
    plant.kill("loader")
    eventually(lambda: all(update.stale for update in audience.read().values()))
    assert not audience.ever_incomplete
    plant.bring_up("loader")
    plant.wait_to_say("primary", "the loader restarted after")
    eventually(lambda: status_of(plant, "loader")["channels"]["iex"]["feed"]["delivered"] == 24_000)
    eventually(lambda: audience.share_seen() > 0.99)
    eventually(lambda: not any(u.stale or u.since_open.complete for u in audience.read().values()))
    status = partition(plant, "primary")
    assert status["restarts"] == 1 and status["repeated"] > 0 and audience.share_seen() <= 1


def test_a_processor_with_other_settings_than_its_peer_does_not_start(staged):
    plant, _ = staged(100)
    plant.tables["standby"]["vwap"] = {"window_seconds": 60}
    plant.bring_up("primary")
    with pytest.raises(
        ChildProcessError, match=r"window_seconds is \[60\] but its peer's is \[300\]"
    ):
        plant.bring_up("standby")
