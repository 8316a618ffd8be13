"""The ports that the demo and the drills are given."""

import socket

from tickweave._simulation.processes import free_ports


def test_none_is_given_twice_or_lies_among_those_that_the_kernel_hands_out():
    given = free_ports(2)
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        ephemeral = taken.getsockname()[1]
    assert len({*given, *free_ports(2)}) == 4 and max(given) < ephemeral
