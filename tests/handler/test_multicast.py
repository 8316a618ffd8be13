"""Real sockets and real multicast, across a veth pair in a network namespace."""

import json
import os
import sys
from pathlib import Path

import pytest

from support.commands import run
from support.namespaces import add_veth, namespace
from support.needs import ROOT

pytestmark = pytest.mark.slow


def drill(*arguments):
    with namespace() as inside:
        add_veth(inside, "send", "take")
        run(*inside, "ip", "link", "set", "lo", "up")
        for address, end in (
            ("192.0.2.1/24", "send"),
            ("192.0.2.3/24", "send"),
            ("192.0.2.2/24", "take"),
        ):
            run(*inside, "ip", "address", "add", address, "dev", end)
        run(*inside, "ip", "address", "add", "2001:db8::1/64", "dev", "send", "nodad")
        # Both ends are on one host, so the kernel must accept packets from its own addresses.
        run(
            *inside,
            "sh",
            "-c",
            "cd /proc/sys/net/ipv4/conf; echo 1 >all/accept_local; echo 0 | tee */rp_filter",
        )
        script, environment = (
            Path(__file__).with_name("in_namespace.py"),
            os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        )
        return json.loads(run(*inside, sys.executable, script, *arguments, env=environment))


@pytest.mark.parametrize(
    ("start_after", "faults", "is_whole", "expected"),
    [
        (1, ["--loss", 0.05], True, "tcp SUCCEEDED"),
        (1, ["--outage", "A:1:100"], True, "market SUCCEEDED"),
        (1, ["--outage", "AB:1:0.5"], True, "tcp SUCCEEDED"),
        (0, [], False, "market SUCCEEDED"),
        (1, ["--outage", "AB:1:0.1", "--dead-replay"], False, "tcp FAILED"),
    ],
    ids=["5% loss", "one line cut", "both cut", "a late join", "a dead replay server"],
)
def test_the_real_channel(captures, start_after, faults, is_whole, expected):
    """The drill itself checks every number, every trade and every book against a lossless run."""
    found = drill("play_capture", captures / "cme/ch310-20190829-A.pcap.xz", start_after, *faults)
    print(found)
    assert found[expected] and found["instrument SUCCEEDED"] == 1
    assert (found["lost"] == 0) == is_whole and (found["trades"] == 848) >= is_whole


def test_groups_that_share_a_port_do_not_mix():
    assert drill("keep_groups_apart") == {"any": 1, "one": 2, "six": 1}


def test_one_ipv6_group_on_two_interfaces_is_two_lines():
    assert drill("keep_interfaces_apart") == [1, 0]


def test_the_simulator_replies_from_the_address_that_was_asked():
    assert drill("ask_a_server_on_every_address") == 1


def test_a_capped_receive_buffer_is_a_warning():
    [warning] = drill("ask_for_too_much")
    assert "sysctl -w net.core.rmem_max=1073741823" in warning
