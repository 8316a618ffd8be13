"""Handlers and simulators on loopback."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from tickweave._simulation.processes import free_ports, on_loopback


def free_addresses(count):
    return on_loopback(*free_ports(count))


def send(address, *packets):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for packet in packets:
            sender.sendto(packet, ("127.0.0.1", int(address.rpartition(":")[2])))


def eventually(condition, seconds=60):
    until = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < until, "it did not happen"
        time.sleep(0.005)
    return result


@contextmanager
def simulator(*arguments):
    """It is playing on entry, and is ended on leaving."""
    command = [
        sys.executable,
        "-m",
        "tickweave",
        "simulate",
        "--linger",
        "120",
        *map(str, arguments),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("playing: "), line + process.stderr.read()
            yield process
        finally:
            process.kill()


def origin_options(protocol):
    counts = {"line": 2, "retransmit": 1} | {
        "mdp3": dict.fromkeys(["snapshots", "order-snapshots", "definitions"], 2),
        "moldudp64": {"snapshots": 1},
    }.get(protocol, {})
    addresses = iter(free_addresses(sum(counts.values())))
    return [
        word
        for name, count in counts.items()
        for _ in range(count)
        for word in (f"--{name}", next(addresses))
    ]
