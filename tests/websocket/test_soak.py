"""Seeded faults without a break: briefly, or for SOAK_SECONDS by `make soak`."""

import os
import random
import signal
import time
from pathlib import Path

import pytest

from support.live import eventually
from support.regions import Regions, account_for
from support.venues import heartbeat, match

pytestmark = pytest.mark.slow

SECONDS = float(os.environ.get("SOAK_SECONDS", 6))
SYMBOLS = [f"S{number}-USD" for number in range(20)]
STEP_SECONDS, TRADES_A_STEP = 0.05, 50


def usage(process):
    """Resident bytes and open descriptors."""
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE"), len(list(Path(f"/proc/{process.pid}/fd").iterdir()))


class Storm:
    """Node b is killed too. Node a and the arbiter live throughout, and are the ones measured."""

    def __init__(self, regions):
        self.regions, self.chance = regions, random.Random(1)
        self.last, self.recent, self.count, self.faults = dict.fromkeys(SYMBOLS, 0), [], 0, 0
        self.mend = None

    def trade(self, loss):
        frames = []
        for symbol in self.chance.choices(SYMBOLS, k=TRADES_A_STEP):
            self.last[symbol] += 1
            self.count += 1
            frames.append(match(self.last[symbol], symbol, at=self.count))
        self.recent = [*self.recent, *frames][-1000:]
        for region in self.chance.sample("ab", 2):
            self.regions.venue.send(region, [f for f in frames if self.chance.random() >= loss])

    def calm(self):
        if self.mend:
            self.mend()
        self.mend = None

    def strike(self):
        regions, venue, where = (
            self.regions,
            self.regions.venue,
            self.chance.choice(["a", "b", "ab"]),
        )
        kind, self.faults = self.chance.choice(["drop", "replay", "pause", "kill"]), self.faults + 1
        if kind in ("drop", "replay"):
            venue.greetings |= dict.fromkeys(where, self.recent * (kind == "replay"))
            venue.drop(where)
        elif kind == "pause":
            paused = regions.named[self.chance.choice(["a", "b", "arbiter"])]
            paused.send_signal(signal.SIGSTOP)
            self.mend = lambda: paused.send_signal(signal.SIGCONT)
        else:
            regions.kill("b")
            self.mend = lambda: regions.start_node("b")


def test_every_trade_is_accounted_for_and_memory_and_descriptors_stay_flat(tmp_path):
    with Regions(tmp_path, SYMBOLS) as regions:
        regions.start_node("a", kept_messages=5000, archive="frames")
        regions.bring_up("b", max_signatures=5000, hole_wait_seconds=0.25)
        eventually(lambda: regions.status()["regions"]["a"]["sources"])
        regions.venue.send(
            "ab", [match(0, symbol, at=0, type="last_match", size="1") for symbol in SYMBOLS]
        )
        eventually(lambda: regions.status()["regions"]["a"]["replayed"] == len(SYMBOLS))
        storm, samples, steps = Storm(regions), [], round(SECONDS / STEP_SECONDS)
        between, began = min(steps // 4, 200), time.monotonic()
        for step in range(1, steps):
            if step % between == 0:
                storm.strike()
            elif step % between == between // 3:
                storm.calm()
            samples.append([usage(regions.named[name]) for name in ("a", "arbiter")])
            storm.trade(loss=0.02)
            time.sleep(max(began + step * STEP_SECONDS - time.monotonic(), 0))
        storm.calm()

        def has_settled():
            regions.venue.send("ab", [heartbeat(last, s) for s, last in storm.last.items()])
            stream = regions.status()["stream"]
            return stream["trades"] - stream["late"] + stream["missing"] == storm.count

        eventually(has_settled)
        regions.named["arbiter"].terminate()
        assert regions.named["arbiter"].wait() == 0
        came, lost = account_for(regions.items())
    assert {symbol: came[symbol] + len(lost[symbol]) for symbol in SYMBOLS} == storm.last
    print(
        f"{storm.count:,} trades, {storm.faults} faults, {sum(map(len, lost.values())):,} in gaps"
    )
    assert sum(came.values()) > storm.count // 4
    for index, name in enumerate(["node", "arbiter"]):
        early, late = (
            [
                max(each[index][kind] for each in samples[start : start + steps // 4])
                for kind in (0, 1)
            ]
            for start in (steps // 4, 3 * steps // 4)
        )
        print(
            f"the {name}: {early[0] / 1e6:.1f} MB, then {late[0] / 1e6:.1f};",
            f"{early[1]} descriptors, then {late[1]}",
        )
        assert late[0] < early[0] + (3e6 if SECONDS >= 600 else 8e6) and late[1] <= early[1] + 2
