"""Forks, signals, limits and the user's files."""

import resource
import signal
import subprocess
import sys
import time

import pytest
from test_doubt import add
from test_recovery import definition

from support.live import eventually, free_addresses, origin_options, send, simulator
from tickweave import Handler
from tickweave._handler.config import Settings, read_channels
from tickweave._handler.dispatch import Callbacks
from tickweave._handler.run import LiveRun

FORKING = """
import os, sys
from tickweave import Handler

handler = Handler([{"protocol": "moldudp64", "lines": [sys.argv[1]]}])
(child_hears, parent_says), (parent_hears, child_says) = os.pipe(), os.pipe()
with handler:
    if not (child := os.fork()):
        try:
            handler.poll()
        except RuntimeError as error:
            print(error, flush=True)
        os.write(child_says, b"!")
        os.read(child_hears, 1)
        sys.exit(7)
    os.read(parent_hears, 1)
    print(handler.phase.name, flush=True)
with handler:  # the child, which still lives, must not hold the port
    os.write(parent_says, b"!")
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""

LIMITED = """
import socket, sys
from tickweave import Handler, InputError

channel = {"protocol": "moldudp64", "lines": [sys.argv[1]]}
with Handler([channel]) as handler, socket.socket(type=socket.SOCK_DGRAM) as sender:
    host, port = sys.argv[1].split(":")
    sender.sendto(b"SESSION001" + (1).to_bytes(8) + b"\\0\\1\\0\\14S" + bytes(10) + b"O", (host, int(port)))
    print(len(handler.poll(timeout=30)))
try:
    Handler([channel | {"max_orders": 200_000_000}]).start()
except InputError as error:
    print(error)
"""  # noqa: E501


def python(program, **options):
    command = [sys.executable, "-c", program, *free_addresses(1)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=60, check=False, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_forked_child_gets_a_clear_error_and_leaves_its_parent_alone():
    error, phase, status = python(FORKING)
    assert "make a new Handler in the child" in error
    assert (phase, status) == ("CATCHING_UP", "7")


def test_books_are_stale_until_the_backlog_of_a_stall_has_been_read():
    [line] = free_addresses(1)
    run = LiveRun(
        read_channels([{"protocol": "moldudp64", "lines": [line]}]), Settings(), Callbacks()
    )
    try:
        run.core.reactor.turn(0)
        send(line, *map(add, range(1, 101)))
        time.sleep(1.2)
        stale = []
        for _ in range(2):  # each turn reads 64 datagrams
            run.core.reactor.turn(0)
            stale.append(run.core.book_readers["0"].read("AAA", run.now_ns(), 1, False, True).stale)
        assert stale == [True, False]
    finally:
        run.stop()


def test_the_defaults_fit_a_small_address_space_and_larger_limits_are_refused(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    count, error = python(
        LIMITED, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    )
    assert count == "1"
    assert "of address space; raise ulimit -v" in error


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_simulator_ends_cleanly_on_a_signal(number):
    with simulator(*origin_options("moldudp64")) as process:
        process.send_signal(number)
        assert (process.wait(30), process.stderr.read()) == (128 + number, "")


def test_the_simulator_replaces_only_its_own_configuration(tmp_path):
    path = tmp_path / "feed.toml"
    options = [*origin_options("iex-tp"), "--protocol", "iex-tp", "--write-config", path]
    for _ in range(2):
        with simulator(*options):
            assert "iex-tp" in path.read_text()
    path.write_text("# mine")
    command = [sys.executable, "-m", "tickweave", "simulate", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, "--overwrite" in done.stderr, path.read_text()) == (2, True, "# mine")


@pytest.mark.parametrize("old", [b"my notes", b"TWINSTRS, cut short"])
def test_the_cache_replaces_only_a_cache(tmp_path, old):
    (line, loop), events, path = free_addresses(2), [], tmp_path / "cache"
    path.write_bytes(old)
    path.chmod(0o600)
    channel = {"protocol": "mdp3", "lines": [line], "definitions": [loop], "instrument_cache": path}
    with Handler([channel], listener=events.append):
        eventually(
            lambda: send(loop, definition(1, 1)) or any(e.result == "SUCCEEDED" for e in events)
        )
    is_cache = old.startswith(b"TWINSTRS")
    assert (b"ES1" in path.read_bytes(), path.stat().st_mode & 0o777) == (is_cache, 0o600)
    assert any(event.kind == "DISK_FAILURE" for event in events) != is_cache


def test_a_simulated_server_beyond_loopback_needs_an_explicit_word():
    command = [sys.executable, "-m", "tickweave", "simulate", "--retransmit", "192.0.2.1:31003"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, "--allow-anonymous" in done.stderr) == (2, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_simulator_prints_its_counts_when_it_is_stopped(number):
    command = [sys.executable, "-m", "tickweave", "simulate", *origin_options("moldudp64")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--rate", "10"], **pipes) as process:
        try:
            assert "playing" in process.stderr.readline()
            process.send_signal(number)
            output = process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert (process.returncode, output[:5]) == (128 + number, "sent ")
