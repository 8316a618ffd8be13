"""Runs tickweave's own commands as processes, for the demo, the drills and the benchmarks."""

import itertools
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

PATIENCE_SECONDS = 60.0


# These are below the ephemeral ports, so no client can take one before its server does.
_PORTS = range(10_000, 32_000)
_places = itertools.count(secrets.randbelow(len(_PORTS)))


def _is_free(port: int) -> bool:
    try:
        for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
            with socket.socket(type=kind) as probe:
                probe.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


def free_ports(count: int) -> list[int]:
    """Free for both TCP and UDP. Each call carries on from the last, so two do not overlap."""
    candidates = (_PORTS[next(_places) % len(_PORTS)] for _ in _PORTS)
    ports = list(itertools.islice(filter(_is_free, candidates), count))
    if len(ports) < count:
        raise OSError(f"{count} ports are needed on 127.0.0.1, and {len(ports)} are free")
    return ports


def on_loopback(*ports: int) -> list[str]:
    return [f"127.0.0.1:{port}" for port in ports]


def wait_for(what: str, condition: Callable[[], T | None]) -> T:
    until = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > until:
            raise TimeoutError(f"waited {PATIENCE_SECONDS:.0f} seconds for {what}")
        time.sleep(0.02)
    return result


def to_toml(role: str, tables: Mapping[str, Any]) -> str:
    return msgspec.toml.encode({"role": role, **tables}).decode()


class Processes(ExitStack):
    """Each has a name, and its log in `folder`. Those still alive are killed on leaving."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.named = folder, dict[str, subprocess.Popen[bytes]]()

    def start(self, name: str, *arguments: object, under: Sequence[str] = ()) -> None:
        command = [*under, sys.executable, "-m", "tickweave", *map(str, arguments)]
        with (self.folder / f"{name}.log").open("wb") as log:
            process = self.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.callback(process.kill)
        self.named[name] = process

    def run(
        self, name: str, role: str, tables: Mapping[str, Any], under: Sequence[str] = ()
    ) -> None:
        path = self.folder / f"{name}.toml"
        path.write_text(to_toml(role, tables))
        self.start(name, "run", path, under=under)

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def wait_to_say(self, name: str, words: str) -> None:
        def has_said() -> bool:
            has_ended, log = self.named[name].poll() is not None, self.log(name)
            if has_ended and words not in log:
                raise ChildProcessError(f"{name} ended, saying: {log[-2000:]}")
            return words in log

        wait_for(f"{name} to say {words!r}", has_said)

    def kill(self, name: str) -> None:
        self.named[name].kill()
        self.named[name].wait()
