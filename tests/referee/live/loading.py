"""`tickweave load` replaces a stored day, and is killed, meets a full disk, or races another load.

Whatever happens, the store must hold one load's day, whole, and the next load must succeed.
"""

import signal
import time

import tickweave

from .. import pcap
from ..lines import make_traffic
from ..market import MORNING
from ..scenario import require
from ..sinks.store_rules import read_tables
from .world import TICKWEAVE, World

FAULTS = ("kill", "terminate", "full_disk", "second_loader", "freeze")
EVENTS = 300
# The share of the day that each version's capture holds.
VERSIONS = {"old": 0.2, "rival": 0.5, "new": 1}


class Loads:
    """Each public method that takes a fault acts it out, and returns the possible days."""

    def __init__(self, world, venue, schedule):
        self._world, self._store, self._tables = world, world.folder / "store", {}
        packets = make_traffic(venue, schedule._replace(length=EVENTS, faults=())).packets
        for version, share in VERSIONS.items():
            records = [pcap.record(each, "true") for each in packets[: int(len(packets) * share)]]
            self._capture(version).write_bytes(pcap.HEADER + b"".join(records))
            self._load(version, world.folder / version)
            self._tables[version] = read_tables(world.folder / version)

    def _capture(self, version):
        return self._world.folder / f"{version}.pcap"

    def _load(self, version, store, **options):
        tickweave.load([self._capture(version)], store=store, feed="day", **options)

    def _start(self, version):
        arguments = ["load", self._capture(version), "--store", self._store, "--feed", "day"]
        return self._world.process(f"load of the {version} day", [TICKWEAVE, *arguments]).start()

    def _start_writing(self, fault):
        """Return a load of the new day, at a moment soon after it has begun to write."""
        before, process = set(self._store.glob(".staging/*")), self._start("new")
        deadline = time.monotonic() + 10 * self._world.pace.deadline_seconds
        while set(self._store.glob(".staging/*")) <= before and not process.has_exited():
            require(time.monotonic() < deadline, 5, "the load hangs")
            time.sleep(0.001)
        time.sleep(fault.random().choice((0, 0.003, 0.01, 0.02, 0.04, 0.08)))
        return process

    def _outcome(self, process):
        status = process.wait()
        process.check_alive()
        return {"old", "new"} if status else {"new"}

    def kill(self, fault):
        self._start_writing(fault).kill()
        return {"old", "new"}

    def terminate(self, fault):
        process = self._start_writing(fault)
        process.send_signal(signal.SIGTERM)
        return self._outcome(process)

    def freeze(self, fault):
        """A reader sees one whole day while the load stands still."""
        process = self._start_writing(fault)
        process.freeze()
        self._check({"old", "new"}, "while a load is frozen", may_verify=False)
        process.thaw()
        self._outcome(process)
        return {"new"}

    def full_disk(self, fault):
        process = self._start("new")
        process.limit_files(fault.random().choice((0, 100, 1_000, 3_000, 6_000, 12_000)))
        return self._outcome(process)

    def second_loader(self, fault):
        """The rival has less of the day, so it must never replace the new one."""
        rival, process = self._start("rival"), self._start("new")
        self._outcome(rival)
        return {"new"} if self._outcome(process) == {"new"} else {"rival", "new"}

    def _check(self, versions, occasion, may_verify=True):
        tables = read_tables(self._store)
        is_allowed = any(tables == self._tables[version] for version in versions)
        require(is_allowed, 1, f"{occasion}, the store is not the {' or '.join(versions)} day")
        for report in tickweave.verify(self._store) if may_verify else ():
            is_broken = report.check == "manifest" and report.status != "passed"
            require(not is_broken, 1, f"{occasion}, verify says: {report.note}")

    def play(self, faults):
        for fault in faults:
            self._load("old", self._store, allow_loss=True)
            self._check(getattr(self, fault.kind)(fault), f"after {fault.kind}")
        self._load("new", self._store)
        self._check({"new"}, "after one more load")


def play(venue, schedule, pace):
    with World(pace, schedule, MORNING) as world:
        Loads(world, venue, schedule).play(schedule.faults)
