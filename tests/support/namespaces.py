"""Network namespaces with no way out, in which tests may multicast."""

import os
import uuid
from contextlib import contextmanager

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


def add_veth(inside, one, other):
    run(*inside, "ip", "link", "add", one, "type", "veth", "peer", "name", other)
    for end in one, other:
        run(*inside, "ip", "link", "set", end, "up")
