"""The handler's example loop, built against the installed package and played to with loss."""

import json
import struct
import subprocess
from pathlib import Path

import pytest

import tickweave
from support.cmake import build
from support.live import eventually, free_addresses, simulator
from support.needs import ROOT
from tickweave._simulation import flows

COUNT, SEED, SYMBOLS, RATE = 2000, 5, 3, 4000


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    settings = {"tickweave_DIR": tickweave.get_cmake_dir(), "CMAKE_COMPILE_WARNING_AS_ERROR": "ON"}
    folder = tmp_path_factory.mktemp("handler_loop")
    return build(ROOT / "docs/examples", folder, "handler_loop", **settings) / "handler_loop"


def volume_and_bid(messages):
    """The shares executed, and SIM1's best bid at the end."""
    orders, volume = {}, 0
    for message in messages:
        kind, reference = message[:1], int.from_bytes(message[11:19])
        if kind == b"A":
            orders[reference] = list(struct.unpack_from(">cI8sI", message, 19))
        elif kind in b"EX":
            orders[reference][1] -= (shares := int.from_bytes(message[19:23]))
            volume += shares * (kind == b"E")
        elif kind == b"U":
            side, _, stock, _ = orders.pop(reference)
            new_reference, shares, price = struct.unpack_from(">QII", message, 19)
            orders[new_reference] = [side, shares, stock, price]
        elif kind == b"D":
            del orders[reference]
    bids = [p for side, n, stock, p in orders.values() if n and side + stock == b"BSIM1    "]
    return {"volume": volume, "bid": max(bids) * 10**5}


def is_bound(port):
    sockets = Path("/proc/net/udp").read_text().splitlines()[1:]
    return any(each.split()[1].endswith(f":{int(port):04X}") for each in sockets)


def play(program, *faults):
    line, server = free_addresses(2)
    ports = [address.rpartition(":")[2] for address in (line, server)]
    options = ["--count", COUNT, "--seed", SEED, "--symbols", SYMBOLS, "--rate", RATE, *faults]
    with subprocess.Popen([program, *ports, str(COUNT)], stdout=subprocess.PIPE) as loop:
        try:
            eventually(lambda: is_bound(ports[0]))
            with simulator("--line", line, "--retransmit", server, *options):
                output = loop.communicate(timeout=90)[0]
        finally:
            loop.kill()
    assert loop.returncode == 0
    return json.loads(output)


def test_it_recovers_all_that_its_line_loses(program):
    flow = flows.generate(
        "moldudp64", seed=SEED, length=COUNT, rate=RATE, symbol_count=SYMBOLS, restarts=0
    )
    expected = volume_and_bid(message for _, message in flow.sessions[0].units)
    counts = play(program, "--loss", 0.05, "--outage", "A:0.2:0.05")
    assert counts == {"messages": COUNT, "missing": 0, **expected}


def test_it_counts_what_a_dead_server_leaves_missing(program):
    """The outage spans 50 bursts of four messages."""
    counts = play(program, "--outage", "A:0.2005:0.05", "--dead-replay")
    assert (counts["messages"], counts["missing"]) == (COUNT - 200, 200)
