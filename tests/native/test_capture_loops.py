"""The example loops, built against the installed package and fed two lines with loss."""

import json
import os
import random
import re
import shutil
import struct
import subprocess
import sys
import threading
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pytest

import tickweave
from support.bursts import make
from support.cmake import build
from support.commands import run
from support.framings import MDP3
from support.live import eventually
from support.namespaces import add_veth, entered, namespace
from support.needs import ROOT, need, need_program
from support.orders import Orders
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


@pytest.fixture(scope="module")
def build_example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    settings = {"tickweave_DIR": tickweave.get_cmake_dir(), "CMAKE_COMPILE_WARNING_AS_ERROR": "ON"}

    def make(name, *modules):
        found = subprocess.run([need_program("pkg-config"), "--exists", *modules], check=False)
        packages = " and ".join(f"{module}-dev" for module in modules)
        need(found.returncode == 0, f"Debian's {packages} is not installed")
        return build(EXAMPLES, folder, name, Python_EXECUTABLE=sys.executable, **settings) / name

    return make


def send_frames(inside, files):
    sender = Path(__file__).with_name("send_frames.py")
    run(*inside, sys.executable, sender, f"send-a={files[0]}", f"send-b={files[1]}")


def run_af_xdp(program, files):
    with namespace() as inside:
        for line in "ab":
            add_veth(inside, f"send-{line}", f"take-{line}")
        command = [*inside, program, "take-a", "take-b", *CHANNEL]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as loop:
            assert loop.stdout.readline() == "listening\n"
            send_frames(inside, files)
            return json.loads(loop.communicate(timeout=90)[0])


def test_af_xdp(build_example, files, expected):
    """A busy kernel can drop a frame before the loop sees it. Such a run is made again."""
    program = build_example("af_xdp", "libxdp", "libbpf")
    for _ in range(4):
        counts = run_af_xdp(program, files)
        if sum(counts["packets"]) >= sum(expected["packets"]):
            break
    assert counts == expected


def dpdk_options(lcores, files):
    processors = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    options = ["--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", "256"]
    ports = [f"--vdev=net_pcap{port},rx_pcap={path}" for port, path in enumerate(files)]
    return [f"--lcores={lcores}@({processors})", *options, *ports]


def test_dpdk(build_example, files, expected):
    program = build_example("dpdk", "libdpdk")
    output = run(program, *dpdk_options("(0,1)", files), "--", *CHANNEL)
    assert json.loads(output.splitlines()[-1]) == expected


@pytest.fixture(scope="module")
def orders():
    return Orders(2000)


@pytest.fixture
def order_files(orders, tmp_path):
    for name, frames in zip("ab", orders.lossy_lines(), strict=True):
        (tmp_path / name).write_bytes(pcap(frames))
    return tmp_path / "a", tmp_path / "b"


def check_books_example(module, arguments, orders, folder, send=lambda: None):
    """Both lines lose some packets, so the tops end right only if those are retransmitted."""
    with orders.served() as channel:
        table = "".join(f"{key} = {value!r}\n" for key, value in channel.items())
        (folder / "feed.toml").write_text(f"[[channel]]\n{table}")
        command = [sys.executable, EXAMPLES / "books.py", folder / "feed.toml", module.name]
        environment = os.environ | {"PYTHONPATH": str(module.parent)}
        with (
            (output := folder / "output").open("w") as file,
            subprocess.Popen([*command, *arguments], stdout=file, env=environment) as loop,
        ):
            try:
                eventually(lambda: loop.poll() is not None or "listening" in output.read_text())
                send()
                done = f"{len(orders.packets)} delivered, 0 missing, current"
                eventually(lambda: loop.poll() is not None or output.read_text().count(done) > 1)
            finally:
                loop.terminate()
    assert loop.returncode == 0
    found = re.findall(
        r"(?m)^(\w+): (\d+) at (\S+), (\d+) at (\S+), (\w+) as of (\d+)$", output.read_text()
    )
    tops = [
        (symbol, int(bid), int(bid_size), int(ask), int(ask_size), trust == "stale", int(seq))
        for symbol, bid_size, bid, ask_size, ask, trust, seq in found
    ]
    orders.check(tops)
    assert any(top[5] for top in tops)


def test_af_xdp_keeps_books(build_example, orders, order_files, tmp_path):
    module = build_example("af_xdp_books", "libxdp", "libbpf")
    with namespace() as inside, entered(inside):
        run(*inside, "ip", "link", "set", "lo", "up")
        for line in "ab":
            add_veth(inside, f"send-{line}", f"take-{line}")
        send = partial(send_frames, inside, order_files)
        check_books_example(module, ["take-a", "take-b"], orders, tmp_path, send)


def test_dpdk_keeps_books(build_example, orders, order_files, tmp_path):
    module = build_example("dpdk_books", "libdpdk")
    check_books_example(module, dpdk_options("0", order_files), orders, tmp_path)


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


def as_rows(frames):
    rows = np.frombuffer(b"".join(f.ljust(1600, b"\0") for f in frames), "u1").reshape(-1, 1600)
    return rows, np.array(list(map(len, frames)), "u4")


def test_cython_drives_the_handler_that_python_made(nogil_loop, orders):
    frames, tops = [frame for _, frame in sorted(chain(*orders.lossy_lines()))], []
    with orders.served() as channel, tickweave.Handler([channel], capture_loop=True) as handler:
        arguments = handler, *as_rows(frames), tops
        (loop := threading.Thread(target=nogil_loop.keep_books, args=arguments)).start()
        eventually(lambda: orders.is_final(tops))
    loop.join()
    orders.check(tops)
    assert [record.seq for record in handler] == list(orders.packets)


def test_cython_drives_the_feed_that_python_made(nogil_loop, lines, expected):
    feed = make(MDP3, window=65_536)

    def receive(line):
        times, frames = zip(*lines[line], strict=True)
        return nogil_loop.receive(feed, line, *as_rows(frames), np.array(times))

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
