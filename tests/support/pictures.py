"""Inputs with known faults, for the report's pictures."""

import random

from .framings import MDP3
from .pcaps import START_NS, A, B, write_lines

MS = 10**6
HOSTILE = '<img src=x onerror="window.hacked=1"></style></title><script>window.hacked=1</script>'


def packet(number):
    return MDP3.pack(number, [b"d%15d" % number], sent_ns=START_NS + number)


def faulty_pair(folder):
    """A packet each 2 ms for 6 s, with 200 more in the millisecond at 4.001 s.

    A leads by 50 to 70 us, but is down from 1 s to 2 s. Both lose the 25 packets from 5 s on.
    """
    times = sorted([*range(0, 6000 * MS, 2 * MS), *range(4001 * MS, 4001 * MS + 200_000, 1000)])
    sent = [(at, packet(number)) for number, at in enumerate(times, start=1)]
    sent = [each for each in sent if not 5000 * MS <= each[0] < 5050 * MS]
    chance = random.Random(1)
    late = [(at + 50_000 + chance.randrange(20_000) * (at % MS == 0), data) for at, data in sent]
    early = [each for each in sent if not 1000 * MS <= each[0] < 2000 * MS]
    return write_lines(folder, {A: early, B: late})


def write_ticks(path, rows):
    """Each row is a region, a symbol, an id and nanoseconds after the start."""

    def quoted(text):
        return '"' + text.replace('"', '""') + '"'

    lines = [f"{quoted(r)},{quoted(s)},{number},{START_NS + at}" for r, s, number, at in rows]
    path.write_text("\n".join(["region,symbol,sequence_id,receipt_ns", *lines]) + "\n")
    return path
