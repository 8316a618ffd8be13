"""Network namespaces with no way out, in which tests may multicast."""

import ctypes
import os
import uuid
from contextlib import contextmanager
from pathlib import Path

from .commands import run
from .needs import need, need_program


@contextmanager
def namespace():
    """Yield the words that run a command inside a new one."""
    ip, name = need_program("ip", "iproute2"), f"tickweave-{uuid.uuid4().hex[:8]}"
    need(os.geteuid() == 0, "making a network namespace needs root")
    run(ip, "netns", "add", name)
    try:
        yield [ip, "netns", "exec", name]
    finally:
        run(ip, "netns", "delete", name)


@contextmanager
def entered(inside):
    """This thread is in the namespace, and so is every thread and process that it starts."""
    setns = ctypes.CDLL(None).setns
    with (
        Path("/proc/thread-self/ns/net").open() as home,
        Path("/run/netns", inside[-1]).open() as there,
    ):
        assert setns(there.fileno(), 0) == 0
        try:
            yield
        finally:
            assert setns(home.fileno(), 0) == 0


def join(one, other, device, network):
    """With a veth pair, on which they are hosts 1 and 2."""
    pair = "name", device, "type", "veth", "peer", "name", device, "netns", other[-1]
    run(*one, "ip", "link", "add", *pair)
    for host, inside in enumerate([one, other], 1):
        run(*inside, "ip", "address", "add", f"{network}.{host}/24", "dev", device)
        for each in device, "lo":
            run(*inside, "ip", "link", "set", "dev", each, "up")


def add_veth(inside, one, other):
    run(*inside, "ip", "link", "add", one, "type", "veth", "peer", "name", other)
    for end in one, other:
        run(*inside, "ip", "link", "set", end, "up")
