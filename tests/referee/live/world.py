"""Real processes of the product, each with a clock and a disk that the referee can upset."""

import contextlib
import functools
import itertools
import json
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import tomli_w

from ..scenario import Violation, require

TICKWEAVE = str(Path(sys.executable).with_name("tickweave"))
TESTS = Path(__file__).parents[2]
# These ports are below those that the kernel hands out, so no client's socket can take one.
PORTS = itertools.cycle(range(20_000, 30_000))
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def new_address():
    """Each referee has a loopback address of its own, so that several can run at once."""
    return socket.inet_ntoa(struct.pack(">I", 127 << 24 | 1 << 22 | os.getpid())), next(PORTS)


def as_text(address):
    return f"{address[0]}:{address[1]}"


def with_addresses_as_text(value):
    if isinstance(value, dict):
        return {key: with_addresses_as_text(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(with_addresses_as_text, value))
    return as_text(value) if isinstance(value, tuple) else value


@functools.cache
def clock_library():
    """Return the compiled library's folder, which is removed when the referee exits."""
    folder = tempfile.TemporaryDirectory(prefix="referee-")
    source = Path(__file__).with_name("stepped_clock.c")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", "clock.so", source], cwd=folder.name, check=True
    )
    return folder


class Process:
    """One process, which can be started again. `output` holds each JSON line that it printed."""

    def __init__(self, world, name, command, server=None):
        self.name, self.server = name, server
        self.output, self.log = [], []
        self.is_frozen = self.has_answered = False
        self._world, self._command = world, command
        self._popen, self._readers = None, []
        self._clock_file = world.folder / f"{name}.clock"
        self._clock_file.write_bytes(struct.pack("q", world.clock_offset_ns))

    @property
    def is_running(self):
        return self._popen is not None

    def start(self):
        # A process that starts with a wrong clock cannot tell that from a feed that is late.
        self.step_clock(0)
        preloads = [os.environ.get("LD_PRELOAD", ""), f"{clock_library().name}/clock.so"]
        environment = os.environ | {
            "LD_PRELOAD": " ".join(preloads),
            "REFEREE_CLOCK_FILE": str(self._clock_file),
            "PYTHONPATH": os.pathsep.join([str(TESTS), *filter(None, sys.path)]),
            "OPENBLAS_NUM_THREADS": "1",
        }
        if self._world.may_fill_disk:  # Python would leave files of bytecode that are cut short.
            environment["PYTHONDONTWRITEBYTECODE"] = "1"
        self.has_answered = False
        self._popen = subprocess.Popen(
            # No process outlives a referee that is itself killed.
            ["setpriv", "--pdeathsig", "KILL", *self._command],
            cwd=self._world.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        self._readers = [threading.Thread(target=read) for read in (self._read, self._read_log)]
        for reader in self._readers:
            reader.start()
        return self

    def _read(self):
        with self._popen.stdout as pipe:
            for line in pipe:
                if line.startswith("{") and line.endswith("}\n"):
                    self.output.append(json.loads(line))

    def _read_log(self):
        with self._popen.stderr as pipe:
            self.log.extend(pipe)

    def send_signal(self, number):
        self._popen.send_signal(number)

    def freeze(self):
        self.is_frozen = True
        self.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.is_frozen = False
        self.send_signal(signal.SIGCONT)

    def kill(self):
        if self.is_running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._popen.pid, signal.SIGKILL)
            self.wait()

    def has_exited(self):
        return self._popen.poll() is not None

    def wait(self):
        """Return the exit status."""
        try:
            status = self._popen.wait(4 * self._world.pace.deadline_seconds)
        except subprocess.TimeoutExpired:
            raise Violation(5, f"the {self.name} does not exit") from None
        for reader in self._readers:
            reader.join()
        self._popen, self.is_frozen = None, False
        return status

    def stop(self, may_fail=False):
        self.send_signal(signal.SIGTERM)
        status = self.wait()
        is_clean = status == 0 or (may_fail and status > 0)
        require(is_clean, 5, f"the {self.name} ended with {status} on SIGTERM: {self.last_words()}")

    def last_words(self):
        return "".join(self.log[-5:])

    def step_clock(self, step_ns):
        with self._clock_file.open("r+b", buffering=0) as file:
            file.write(struct.pack("q", self._world.clock_offset_ns + step_ns))

    def limit_files(self, size_bytes=resource.RLIM_INFINITY):
        """Make each write past this size of file fail, as on a full disk. No size lifts it."""
        limits = size_bytes, resource.RLIM_INFINITY
        resource.prlimit(self._popen.pid, resource.RLIMIT_FSIZE, limits)

    def get(self, path):
        """Return the body of a page, or None if the server refuses or does not answer."""
        url = f"http://{as_text(self.server)}{path}"
        try:
            with DIRECT.open(url, timeout=self._world.pace.deadline_seconds) as reply:
                self.has_answered = True
                return reply.read()
        except urllib.error.HTTPError as refusal:
            refusal.close()
        except OSError:
            pass
        return None

    def is_up(self):
        self.check_alive()
        return self.get("/livez") is not None

    def status(self):
        page = self.get("/status")
        require(page, 5, f"the {self.name} gives no status: {self.last_words()}")
        return json.loads(page)

    def has_traceback(self):
        return any("Traceback" in line for line in self.log)

    def check_alive(self):
        require(
            not self.has_traceback(), 6, f"the {self.name} logs a traceback: {self.last_words()}"
        )
        if self.is_running and self.has_exited():
            status = self.wait()
            raise Violation(5, f"the {self.name} exited with {status}: {self.last_words()}")


class World(contextlib.ExitStack):
    """A folder and its processes. Their clocks all begin at `start_ns`, whatever today's date."""

    def __init__(self, pace, schedule, start_ns):
        super().__init__()
        clock_library()
        self.pace, self.processes = pace, []
        self.clock_offset_ns = start_ns - time.time_ns()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="referee-")))
        self.may_fill_disk = bool(schedule.of_kind("full_disk"))
        self._rounds = 0

    def now(self):
        return time.time_ns() + self.clock_offset_ns

    def process(self, name, command, server=None):
        self.processes.append(process := Process(self, name, command, server))
        self.callback(process.kill)
        return process

    def write_toml(self, name, tables):
        path = self.folder / f"{name}.toml"
        path.write_text(tomli_w.dumps(with_addresses_as_text(tables)))
        return str(path)

    def role(self, name, server=None, **tables):
        """Return a process of `tickweave run`, not yet started."""
        server = server or new_address()
        path = self.write_toml(name, tables | {"server": {"listen": server}})
        return self.process(name, [TICKWEAVE, "run", path], server)

    def udp_socket(self, address=None):
        result = self.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        result.bind(address or new_address())
        result.setblocking(False)
        return result

    def wait_until_up(self, *processes, step=None):
        # Starting takes far more processor time than anything else does, so it has a longer wait.
        for process in processes:
            self.pace.until(process.is_up, 5, f"the {process.name} never came up", step, waits=10)

    def check_processes(self):
        """Wait for one process's answer now and then, so that its stalls lengthen the round."""
        self._rounds += 1
        for process in self.processes:
            process.check_alive()
        awake = [p for p in self.processes if p.is_running and p.has_answered and not p.is_frozen]
        if awake and self._rounds % 4 == 0:
            awake[self._rounds // 4 % len(awake)].get("/livez")


def datagrams(udp_socket):
    """Yield each (data, sender) that is waiting."""
    with contextlib.suppress(BlockingIOError):
        while True:
            yield udp_socket.recvfrom(65_536)
