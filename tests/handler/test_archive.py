"""The raw archive gives the live run back, and a bad disk never stalls the feed."""

import gzip
import os
import shutil
from pathlib import Path

import pytest

from support import itch, relay
from support.commands import run
from support.driving import check_pairs
from support.framings import MOLD
from support.live import eventually, free_addresses, origin_options, send, simulator
from support.needs import need, need_program
from tickweave import Handler, InputError, arbitrate


def replayed(folder):
    events = []
    with Handler.from_archive(folder, events.append) as handler:
        records = [record.to_dict() for record in handler]
    return records, events


def test_a_relays_archive_can_be_replayed(tmp_path):
    [line] = free_addresses(1)
    with Handler([{"protocol": "relay", "lines": [line]}], archive=tmp_path) as handler:
        send(line, relay.packet(1, [relay.define(0, b"AAA"), relay.trade(0, 1, 10, 7)]))
        eventually(lambda: handler.health().channels["0"].delivered == 2)
    records, _ = replayed(tmp_path)
    assert records == [record.to_dict() for record in handler] and records[-1]["size"] == 7


@pytest.mark.parametrize("protocol", ["mdp3", "moldudp64", "iex-tp"])
def test_a_replay_gives_the_live_runs_records_and_events(tmp_path, protocol):
    faults = (
        "--loss",
        0.15,
        "--duplicate",
        0.05,
        "--jitter",
        0.002,
        "--restarts",
        1,
        "--count",
        2000,
    )
    config, events = tmp_path / "feed.toml", []
    with simulator(
        "--protocol", protocol, *origin_options(protocol), *faults, "--write-config", config
    ):
        config.write_text(
            config.read_text()
            + 'instrument_cache = "cache/310"\n' * (protocol == "mdp3")
            + '[handler]\narchive = "raw"\narchive_file_bytes = 50_000\n'
        )
        with Handler.from_toml(config, events.append) as handler:
            eventually(
                lambda: (
                    (h := handler.health()).channels["simulated"].sessions == 2
                    and h.channels["simulated"].retransmitted
                    and h.phase == "REALTIME"
                )
            )
    records, files = (
        [record.to_dict() for record in handler],
        sorted(tmp_path.glob("raw/*/*.pcapng")),
    )
    check_pairs(events)
    assert (
        len(files) > 1
        and len(records) > 1000
        and (tmp_path / "cache/310").exists() == (protocol == "mdp3")
    )
    assert (
        run(
            need_program("tshark"), "-r", files[0], "-Y", "udp", "-T", "fields", "-e", "ip.dst"
        ).split()[0]
        == "127.0.0.1"
    )
    assert protocol in {channel.protocol for channel in arbitrate(files).channels}
    files[0].with_suffix(".pcapng.gz").write_bytes(gzip.compress(files[0].read_bytes()))
    files[0].unlink()
    assert replayed(tmp_path / "raw") == (records, events)


FIRST_FORMAT = Path(__file__).with_name("archive-v1")


def test_an_archive_of_the_first_format():
    records, events = replayed(FIRST_FORMAT)
    assert [row.get("seq") or row["reason"] for row in records] == [1, 2, "lost", 4, 5]
    assert [event.result for event in events if event.result] == ["FAILED"]


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (
            lambda path: path.write_bytes(path.read_bytes()[:-9]),
            r"000001\.pcapng: offset \d+: it is cut short",
        ),
        (lambda path: path.write_bytes(path.read_bytes()[:-28]), "it ends before its run did"),
        (lambda path: path.rename(path.with_name("000002.pcapng")), "file 000001 is missing"),
        (
            lambda path: path.write_bytes(
                path.read_bytes().replace(b"\2\1\0\0\0\0", b"\2\1\7\0\0\0")
            ),
            "does not fit the run's settings",
        ),
        (
            lambda path: path.with_name("settings.json").write_text(
                '{"format_version": 2, "channels": []}'
            ),
            "upgrade tickweave",
        ),
    ],
)
def test_a_damaged_archive_names_the_place(tmp_path, harm, cause):
    harm(shutil.copytree(FIRST_FORMAT, tmp_path / "run") / "000001.pcapng")
    with pytest.raises(InputError, match=cause):
        replayed(tmp_path)


@pytest.mark.parametrize("length", [0, 60, -28])
def test_an_archive_that_lacks_its_end_gives_a_gap(tmp_path, length):
    path = shutil.copytree(FIRST_FORMAT, tmp_path / "run") / "000001.pcapng"
    path.write_bytes(path.read_bytes()[:length])
    records = []
    with pytest.raises(InputError), Handler.from_archive(tmp_path) as handler:
        records.extend(handler)
    assert (records[-1].reason, records[-1].gap_end) == ("cut", None)


def test_an_archive_that_the_disk_will_not_sync_is_not_called_written(tmp_path, monkeypatch):
    sync = os.fsync

    def fail_on_archive(descriptor):
        if Path(f"/proc/self/fd/{descriptor}").readlink().suffix == ".pcapng":
            raise OSError(5, "Input/output error")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", fail_on_archive)
    channel, events = {"protocol": "moldudp64", "lines": free_addresses(1)}, []
    with Handler([channel], listener=events.append, archive=tmp_path) as handler:
        pass
    assert handler.health().unarchived and "DISK_FAILURE" in [event.kind for event in events]
    with pytest.raises(InputError):
        replayed(tmp_path)


def test_a_full_disk_is_an_alarm_and_is_counted(tmp_path):
    need(os.geteuid() == 0, "mounting a small disk needs root")
    run("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", tmp_path)
    try:
        [line], events, day = free_addresses(1), [], itch.busy_day(2000)
        with Handler(
            [{"protocol": "moldudp64", "lines": [line]}], listener=events.append, archive=tmp_path
        ) as handler:
            send(line, *(MOLD.pack(n, [message]) for n, message in enumerate(day, 1)))
            alarm = eventually(lambda: [e for e in events if e.kind == "DISK_FAILURE"])[0]
        assert "No space left" in alarm.detail and handler.health().unarchived > 1000
        assert handler.health().channels["0"].delivered == 2000
        with pytest.raises(InputError, match=r"ends before|missing"):
            replayed(tmp_path)
    finally:
        run("umount", "--lazy", tmp_path)


def test_a_disk_that_hangs_is_an_alarm_and_stalls_nothing(tmp_path, monkeypatch):
    """The hang is made by holding up the writer's one call to the disk."""
    from tickweave._handler.archive import ArchiveWriter

    [line], events, write = free_addresses(1), [], ArchiveWriter._write

    def hang(writer, data):
        eventually(lambda: any(e.kind == "DISK_FAILURE" for e in events))
        write(writer, data)

    monkeypatch.setattr(ArchiveWriter, "_write", hang)
    with Handler(
        [{"protocol": "moldudp64", "lines": [line]}],
        listener=events.append,
        archive=tmp_path,
        archive_buffer_bytes=2**17,
    ) as handler:
        send(line, *(MOLD.pack(n, [b"z%999d" % n]) for n in range(1, 501)))
        eventually(lambda: handler.health().channels["0"].delivered == 500)
        assert (
            "too slow"
            in eventually(lambda: [e for e in events if e.kind == "DISK_FAILURE"])[0].detail
        )
    with pytest.raises(InputError, match=r"the disk fell behind here|ends before"):
        replayed(tmp_path)
