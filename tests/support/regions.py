"""Ingest nodes and arbiters as real processes, each region in a network namespace of its own."""

import json
import ssl
import sys
from collections import defaultdict
from contextlib import closing
from http.client import HTTPSConnection
from itertools import takewhile
from pathlib import Path

import msgspec

from tickweave import Trade, TradeGap
from tickweave._simulation.processes import Processes

from .live import eventually
from .namespaces import entered, join, namespace
from .publishing import make_certificate
from .venues import Venue, story

NETWORKS = {"a": "192.0.2", "b": "198.51.100"}
TOKEN = "a-test-token"
SINK = """
import os, msgspec
file = open(os.environ["SINK"], "ab", buffering=0)
def write(item):
    file.write(msgspec.json.encode(item) + b"\\n")
"""
# Runs the command after it, on a clock that is behind by as many nanoseconds as a file says.
STEPPED_CLOCK = """
import mmap, runpy, sys, time
file = open(sys.argv[1], "r+b")
step, real = mmap.mmap(file.fileno(), 8), time.time_ns
time.time_ns = lambda: real() - int.from_bytes(step[:8])
sys.argv = sys.argv[4:]
runpy.run_module("tickweave", run_name="__main__")
"""

read_item = msgspec.json.Decoder(Trade | TradeGap).decode


class Regions(Processes):
    """The arbiters, the venue and this thread share a namespace, with a veth to each region."""

    def __init__(self, folder, symbols=("BTC-USD",)):
        super().__init__(folder)
        home, self._symbols, self._ports = self.enter_context(namespace()), list(symbols), {}
        self._inside = {name: self.enter_context(namespace()) for name in NETWORKS}
        for name, network in NETWORKS.items():
            join(home, self._inside[name], name, network)
        self.enter_context(entered(home))
        self.venue = self.enter_context(Venue("0.0.0.0", beat_seconds=0.1))
        self.venue.beating_symbol = self._symbols[0]
        hosts = ["127.0.0.1", *(f"{network}.2" for network in NETWORKS.values())]
        self._server = make_certificate(folder, hosts) | {"token": TOKEN}
        (folder / "sink.py").write_text(SINK)

    def start_node(self, name, source=None, **settings):
        (step := self.folder / f"{name}.step").write_bytes(bytes(8))
        url = self.venue.url(name, f"{NETWORKS[name]}.1")
        tables = {
            "ingest": {
                "region": name,
                "clock_domain": f"ptp-{name}",
                "clock_accuracy_seconds": 1e-4,
            }
            | settings,
            "source": [(source or {"venue": "coinbase", "symbols": self._symbols}) | {"url": url}],
            "server": self._server | {"listen": f"{NETWORKS[name]}.2:8765"},
        }
        self.run(
            name,
            "ingest",
            tables,
            [*self._inside[name], sys.executable, "-c", STEPPED_CLOCK, str(step)],
        )

    def step_clock(self, name, back_ns):
        with (self.folder / f"{name}.step").open("r+b") as file:
            file.write(back_ns.to_bytes(8))

    def start_arbiter(self, name="arbiter", **settings):
        self._ports[name] = 9000 + len(self._ports)
        usual = {
            "callback": "sink:write",
            "silence_threshold_seconds": 1,
            "alarm_interval_seconds": 0.1,
            "hole_wait_seconds": 1,
        }
        tables = {
            "arbiter": usual | settings,
            "region": [
                {"name": n, "url": f"wss://{network}.2:8765"} for n, network in NETWORKS.items()
            ],
            "server": self._server | {"listen": f"127.0.0.1:{self._ports[name]}"},
        }
        self.run(name, "arbiter", tables, ["env", f"SINK={self.folder / name}.jsonl"])

    def bring_up(self, nodes="ab", arbiters=("arbiter",), **settings):
        for name in nodes:
            self.start_node(name)
        for name in arbiters:
            self.start_arbiter(name, **settings)
        for name in arbiters:
            self.wait_to_say(name, "is running")
            eventually(
                lambda name=name: all(self.status(name)["regions"][n]["sources"] for n in nodes)
            )
        return self

    def status(self, name="arbiter"):
        context = ssl.create_default_context(cafile=self._server["ca"])
        with closing(HTTPSConnection("127.0.0.1", self._ports[name], context=context)) as server:
            server.request("GET", "/status", headers={"Authorization": f"Bearer {TOKEN}"})
            return json.load(server.getresponse())

    def items(self, name="arbiter"):
        with Path(self.folder, f"{name}.jsonl").open("rb") as lines:
            yield from map(read_item, takewhile(lambda line: line.endswith(b"\n"), lines))

    def tells(self, *expected, name="arbiter"):
        """Wait until its stream has reached the end of what is expected, and is just that."""
        eventually(
            lambda: [each[-1] for each in story(self.items(name))][-1:] == [expected[-1][-1]]
        )
        assert story(self.items(name)) == list(expected)


def account_for(items):
    """For each symbol, the ids that came and those that a gap covers. Each is in one, once."""
    due, came, lost = {}, defaultdict(int), defaultdict(set)
    for item in items:
        symbol = item.symbol
        if isinstance(item, TradeGap):
            assert item.reason != "restart" and item.first == due.setdefault(symbol, item.first), (
                item
            )
            if item.reason == "lost":
                lost[symbol].update(range(item.first, item.last + 1))
                due[symbol] = item.last + 1
            continue
        came[symbol] += 1
        if item.is_late:
            lost[symbol].remove(item.trade_id)
        else:
            assert item.trade_id == due.get(symbol, item.trade_id), (item, due[symbol])
            due[symbol] = item.trade_id + 1
    return came, lost
