"""Output files spare the user's own, and a command that is stopped or starved ends cleanly."""

import os
import runpy
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.commands import tickweave
from support.framings import MOLD
from support.pcaps import A, write_lines
from tickweave import InputError, arbitrate
from tickweave._io.output import replacing


@pytest.fixture
def capture(tmp_path):
    packets = [(n, MOLD.pack(n, [bytes(100)])) for n in range(1, 2001)]
    return write_lines(tmp_path, {A: packets})[0]


@pytest.mark.parametrize(("option", "name"), [("out", "raw.pcap"), ("html", "notes.html")])
def test_a_file_of_the_users_is_replaced_only_when_asked(tmp_path, capture, option, name):
    path = tmp_path / name
    path.write_bytes(b"precious")
    with pytest.raises(InputError, match=r"tickweave did not write it.*--overwrite"):
        arbitrate(capture, **{option: path})
    assert path.read_bytes() == b"precious"
    assert tickweave("arbitrate", capture, f"--{option}", path, "--overwrite")[0] == 0
    assert path.read_bytes() != b"precious"


def test_an_earlier_output_is_replaced_until_somebody_changes_it(tmp_path, capture):
    first, moved = tmp_path / "first.pcap", tmp_path / "moved.pcap"
    arbitrate(capture, out=first)
    inode = first.rename(moved).stat().st_ino
    arbitrate(capture, out=moved)
    assert moved.stat().st_ino != inode
    moved.chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        arbitrate(capture, out=moved)
    moved.chmod(0o644)
    moved.write_bytes(moved.read_bytes()[::-1])
    with pytest.raises(InputError, match="has changed since"):
        arbitrate(capture, out=moved)


def test_a_file_that_appears_during_the_run_is_spared(tmp_path):
    path = tmp_path / "out.csv"
    with pytest.raises(InputError, match="--overwrite"), replacing(path):
        path.write_text("precious")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_permissions_and_is_private_meanwhile(tmp_path, mode):
    path = tmp_path / "out.csv"
    path.touch()
    path.chmod(mode)
    with replacing(path) as file:
        file.write(b"new")
        assert [each.stat().st_mode & 0o077 for each in tmp_path.glob(".partial*")] == [0]
    assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes()) == (mode, b"new")


def test_the_data_is_synced_before_the_rename_and_the_folder_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "out.csv.gz", []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd), path.exists())))
    with replacing(path) as file:
        file.write(b"new")
    assert [(status.st_ino, status.st_size, named) for status, named in synced] == [
        (each.stat().st_ino, each.stat().st_size, each.is_dir()) for each in (path, tmp_path)
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_partial_output_and_no_traceback(tmp_path, capture, number):
    command = [sys.executable, "-m", "tickweave", "arbitrate", "-", "--out", tmp_path / "out.pcap"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdin.write(capture.read_bytes())
        child.stdin.flush()
        while child.poll() is None and not list(tmp_path.glob(".partial*")):
            time.sleep(0.01)
        child.send_signal(number)
        errors = child.communicate(timeout=60)[1]
    assert (child.returncode, list(tmp_path.iterdir())) == (128 + number, [capture])
    assert b"Traceback" not in errors


@pytest.mark.skipif(sys.platform != "linux", reason="/dev/full is Linux's")
@pytest.mark.parametrize("arguments", [["--json"], ["--out", "/dev/full"]])
def test_a_full_disk_is_one_line_and_status_2(capture, arguments):
    command = [sys.executable, "-m", "tickweave", "arbitrate", capture, *arguments]
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, timeout=60)
    (line,) = (each for each in done.stderr.splitlines() if not each.startswith("progress"))
    assert done.returncode == 2 and line.startswith("error: ") and "No space left" in line


def test_the_command_gives_its_callers_signal_handlers_back(monkeypatch):
    """Otherwise the caller's next write to a closed socket would kill it."""
    numbers = signal.SIGPIPE, signal.SIGTERM
    before = list(map(signal.getsignal, numbers))
    monkeypatch.setattr("sys.argv", ["tickweave", "--version"])
    with pytest.raises(SystemExit):
        runpy.run_module("tickweave", run_name="__main__")
    assert list(map(signal.getsignal, numbers)) == before
