"""Real processes: what they export, what their probes say, and how they end."""

import json
import os
import re
import signal

import pytest

from support import itch
from support.framings import MOLD
from support.live import eventually, free_addresses, send
from support.needs import ROOT
from support.scraping import get, scrape
from tickweave._monitor.catalog import CATALOG
from tickweave._simulation.processes import Processes, to_toml

TOKEN = "a-token-of-some-length"
NAME = 'a "quoted" \\ name, é'
RULES = (ROOT / "docs/examples/alerts.yml").read_text()


def hidden_trade(number):
    return itch.message("P", 1, number * 1000, 0, "B", 1, "S0".ljust(8), 10_000, number)


class Roles(Processes):
    """A loader and two processors; and apart from them, a loader whose feed's thread is stuck."""

    def __init__(self, folder):
        super().__init__(folder)
        addresses = iter(free_addresses(16))
        self.servers = {name: next(addresses) for name in ("stuck", "loader", "one", "two")}
        self.lines = [next(addresses), next(addresses)]
        paths = {name: next(addresses) for name in ("one", "two")}
        shared = {"name": "p", "retransmit": [next(addresses)]}
        channel = {"name": NAME, "protocol": "moldudp64", "lines": self.lines}
        channel |= {"retransmit": [next(addresses)], "attempts": 1, "reply_timeout_seconds": 0.02}
        channel |= {"silence_threshold_seconds": 600}
        os.mkfifo(folder / "cache")  # which blocks whoever opens it
        stuck = {"protocol": "mdp3", "lines": [next(addresses)], "instrument_cache": "cache"}
        aside = {"name": "p", "lines": [next(addresses)], "retransmit": [next(addresses)]}
        self.tables = {
            "stuck": {"channel": [stuck], "partition": [aside]},
            "loader": {"channel": [channel], "partition": [shared | {"lines": [*paths.values()]}]},
        }
        for name, peer in ("one", "two"), ("two", "one"):
            self.tables[name] = {
                "partition": [shared | {"lines": [paths[name]]}],
                "processor": {"peer": f"http://{self.servers[peer]}"},
            }

    def bring_up(self):
        for name, tables in self.tables.items():
            role = "loader" if "channel" in tables else "processor"
            server = {"server": {"listen": self.servers[name], "token": TOKEN}}
            (path := self.folder / f"{name}.toml").write_text(to_toml(role, tables | server))
            self.start(name, "run", path, "--log-format", "json")
        for name in self.tables:
            self.wait_to_say(name, "is running")

    def scrape(self, name):
        return scrape(self.servers[name], TOKEN)

    def probe(self, name, path):
        return get(self.servers[name], path)

    def entries(self, name):
        return [json.loads(line) for line in self.log(name).splitlines()]


@pytest.fixture(scope="module")
def roles(tmp_path_factory):
    with Roles(tmp_path_factory.mktemp("roles")) as roles:
        roles.bring_up()
        roles.unfed = {name: roles.probe(name, "/readyz") for name in ("loader", "one")}
        opening = [itch.directory(1, "S0".ljust(8)), *map(hidden_trade, range(2, 11))]
        for line in roles.lines:
            send(line, MOLD.pack(1, opening))
        for name in "loader", "one", "two":
            eventually(lambda name=name: roles.probe(name, "/readyz") == (200, "ok\n"))
        send(roles.lines[0], *(MOLD.pack(number, [hidden_trade(number)]) for number in (14, 15)))
        eventually(lambda: roles.scrape("one").value("partition_trades_total") == 11)
        eventually(lambda: roles.scrape("loader").value("channel_missing_total"))
        eventually(lambda: roles.scrape("one").values("partition_peer_agreement"))
        yield roles


def test_a_role_is_ready_only_while_its_data_is_whole(roles):
    assert roles.unfed == {
        "loader": (503, "a channel is not current\n"),
        "one": (503, "a partition is stale\n"),
    }
    assert roles.probe("loader", "/readyz") == (503, "a channel is not current\n")
    assert roles.probe("loader", "/livez") == (200, "ok\n")


def test_only_the_probes_are_open(roles):
    for name in "loader", "one":
        assert [roles.probe(name, p)[0] for p in ("/metrics", "/status", "/livez")] == [
            401,
            401,
            200,
        ]


def test_a_loader_accounts_for_each_line_and_for_the_gap(roles):
    found = roles.scrape("loader")
    assert found.value("channel_delivered_total", channel=NAME) == 12
    assert found.value("channel_missing_total") == 3
    assert found.values("line_received_total") == [12, 10]
    assert found.value("line_missed", line="1", address=roles.lines[1]) == 2
    assert found.value("channel_phase", state="REALTIME") == sum(found.values("channel_phase")) == 1
    assert found.value("channel_issues_total", kind="SEQUENCE_ERROR") == 1
    assert found.value("channel_recoveries_total", kind="retransmission", result="FAILED") == 1
    assert found.value("channel_recoveries_total", kind="market", result="FAILED") == 0
    assert found.value("loader_trades_total") == 11
    assert (found.value("live"), found.value("ready")) == (1, 0)


def test_a_processor_shows_its_partition_and_its_peer(roles):
    found = roles.scrape("one")
    assert found.value("partition_upstream_gaps_total", partition="p") == 1
    assert found.value("partition_peer_agreement", state="same") == 1
    assert found.value("peer_unreachable") == 0
    assert 0 < found.value("partition_delay_seconds", quantile="0.5") < 60
    assert found.value("publish_symbols") == found.value("info", role="processor") == 1


def test_scrapes_pass_promtool(roles):
    for name in "loader", "one":
        roles.scrape(name).lint()


def test_every_metric_of_the_plant_is_exported(roles):
    exported = roles.scrape("loader").names | roles.scrape("one").names
    named = {f"tickweave_{e.name}" for e in CATALOG} | set(re.findall(r"tickweave_\w+", RULES))
    elsewhere = re.compile(r"tickweave_(source|ingest|region|stream|store|publish_nats)_")
    assert {name for name in named - exported if not elsewhere.match(name)} == set()


def test_an_issue_is_logged_with_its_fields(roles):
    [entry] = [each for each in roles.entries("loader") if each.get("issue") == "SEQUENCE_ERROR"]
    wanted = {"level": "WARNING", "logger": "tickweave.handler", "role": "loader", "channel": NAME}
    assert entry.items() >= (wanted | {"event": "on_issue", "first": 11, "last": 13}).items()


def test_liveness_fails_while_a_feeds_thread_is_stuck(roles):
    cause = "a feed's thread is stuck or has ended\n"
    eventually(lambda: roles.probe("stuck", "/livez") == (503, cause))
    assert roles.scrape("stuck").value("live") == 0
    (roles.folder / "cache").write_bytes(b"")
    eventually(lambda: roles.probe("stuck", "/livez") == (200, "ok\n"))


def test_sigterm_ends_each_role_cleanly_and_its_peer_notices(tmp_path):
    with Roles(tmp_path) as roles:
        del roles.tables["stuck"]
        roles.tables["loader"]["handler"] = {"archive": "archive"}
        roles.bring_up()
        for name in "two", "one", "loader":
            if name == "one":
                eventually(lambda: roles.scrape("one").value("peer_unreachable") == 1)
            roles.named[name].send_signal(signal.SIGTERM)
            assert roles.named[name].wait(30) == 0
            assert roles.entries(name)[-1]["message"].endswith("has stopped")
            assert {each["level"] for each in roles.entries(name)} <= {"INFO", "WARNING"}
    assert [path.stat().st_size > 0 for path in tmp_path.glob("archive/*/*.pcapng")] == [True]
