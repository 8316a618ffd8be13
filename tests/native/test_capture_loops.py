"""The example loops, built against the installed package and fed the real lines with loss."""

import json
import os
import random
import shutil
import struct
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tickweave
from support.bursts import make
from support.cmake import build
from support.commands import run
from support.framings import MDP3
from support.namespaces import add_veth, namespace
from support.needs import ROOT, need, need_program
from support.pcaps import A, B, ch310_frames, pcap

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "docs/examples"
CHANNEL = ["mdp3", *(f"{address}:{port}" for address, port in (A, B))]


@pytest.fixture(scope="module")
def lines(captures):
    chance = random.Random(310)
    return [[f for f in ch310_frames(captures, line) if chance.random() > 0.05] for line in (0, 1)]


@pytest.fixture(scope="module")
def expected(lines):
    union = {struct.unpack_from("<I", frame, 42)[0] for line in lines for _, frame in line}
    assert 22_500 < len(union) < 22_627
    return {
        "used": len(union),
        "sum": sum(union),
        "unique": len(union),
        "missing": max(union) - min(union) + 1 - len(union),
        "packets": [len(line) for line in lines],
    }


@pytest.fixture
def files(lines, tmp_path):
    for name, frames in zip("ab", lines, strict=True):
        (tmp_path / name).write_bytes(pcap(frames))
    return tmp_path / "a", tmp_path / "b"


def build_example(folder, name, *modules):
    found = subprocess.run([need_program("pkg-config"), "--exists", *modules], check=False)
    packages = " and ".join(f"{module}-dev" for module in modules)
    need(found.returncode == 0, f"Debian's {packages} is not installed")
    settings = {"tickweave_DIR": tickweave.get_cmake_dir(), "CMAKE_COMPILE_WARNING_AS_ERROR": "ON"}
    return build(EXAMPLES, folder / "build", name, **settings) / name


def run_af_xdp(program, files):
    with namespace() as inside:
        for line in "ab":
            add_veth(inside, f"send-{line}", f"take-{line}")
        command = [*inside, program, "take-a", "take-b", *CHANNEL]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as loop:
            assert loop.stdout.readline() == "listening\n"
            sender = Path(__file__).with_name("send_frames.py")
            run(*inside, sys.executable, sender, f"send-a={files[0]}", f"send-b={files[1]}")
            return json.loads(loop.communicate(timeout=90)[0])


def test_af_xdp(tmp_path, files, expected):
    """A busy kernel can drop a frame before the loop sees it. Such a run is made again."""
    program = build_example(tmp_path, "af_xdp", "libxdp", "libbpf")
    for _ in range(4):
        counts = run_af_xdp(program, files)
        if sum(counts["packets"]) >= sum(expected["packets"]):
            break
    assert counts == expected


def test_dpdk(tmp_path, files, expected):
    program = build_example(tmp_path, "dpdk", "libdpdk")
    processors = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    options = ["--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", "256"]
    ports = [f"--vdev=net_pcap{port},rx_pcap={path}" for port, path in enumerate(files)]
    output = run(program, f"--lcores=(0,1)@({processors})", *options, *ports, "--", *CHANNEL)
    assert json.loads(output.splitlines()[-1]) == expected


@pytest.fixture(scope="module")
def nogil_loop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nogil")
    for name in "setup.py", "nogil_loop.pyx":
        shutil.copy(EXAMPLES / name, folder)
    run(sys.executable, "setup.py", "build_ext", "--inplace", cwd=folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return __import__("nogil_loop")


def together(work, watch):
    """Run work(0) and work(1) on threads while this one watches, and return their results."""
    results = [None, None]

    def keep(index):
        results[index] = work(index)

    threads = [threading.Thread(target=keep, args=(index,)) for index in (0, 1)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        watch()
    return results


def test_cython_drives_the_feed_that_python_made(nogil_loop, lines, expected):
    feed = make(MDP3, window=65_536)

    def receive(line):
        times, frames = zip(*lines[line], strict=True)
        rows = np.frombuffer(b"".join(f.ljust(1600, b"\0") for f in frames), "u1").reshape(-1, 1600)
        lengths = np.array(list(map(len, frames)), "u4")
        return nogil_loop.receive(feed, line, rows, lengths, np.array(times))

    used, total = map(sum, zip(*together(receive, feed.health), strict=True))
    health = feed.health().channels["0"]
    counts = {"unique": health.unique, "missing": health.missing, "used": used, "sum": total}
    assert counts | {"packets": [line.packets for line in health.lines]} == expected


def test_cython_drives_the_arbiter_that_python_made(nogil_loop):
    arbiter, ids = tickweave.Arbiter(monitor=False), np.arange(900_000, dtype="u8")

    def watch():
        assert arbiter.get_dedup_cache_stats().size <= len(ids) and not arbiter.get_health().gaps

    wins = together(lambda i: nogil_loop.ingest(arbiter, b"r%d" % i, b"ES", ids, 5), watch)
    health = arbiter.get_regional_health(0)
    assert wins == [health["r0"].first_arrivals, health["r1"].first_arrivals]
    assert sum(wins) == len(ids)
    assert not arbiter.accept("r2", "ES", 7, 100.0, "1", 5)


def test_cython_drives_the_tracker_that_python_made(nogil_loop):
    tracker, numbers = tickweave.SequenceTracker(), np.delete(np.arange(10**6, dtype="u8"), 77)
    granted = together(lambda _: nogil_loop.observe(tracker, b"c", numbers, 5), tracker.stats)
    assert (sum(granted), tracker.stats().missing) == (len(numbers), 1)
    assert tracker.gaps() == [("c", None, 77, 77, 5)]


def test_the_wrong_object_is_refused(nogil_loop):
    for wrong in tickweave.Arbiter(monitor=False), "tracker":
        with pytest.raises(TypeError, match=r"expected a tickweave\.SequenceTracker"):
            nogil_loop.observe(wrong, b"c", np.zeros(1, "u8"), 0)
