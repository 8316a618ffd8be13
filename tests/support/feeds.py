"""A seeded feed, and lines that lose, reorder and pack it each in their own way."""

import random
from typing import NamedTuple

from .pcaps import START_NS, payloads

INTERVAL_NS = 10_000


class Message(NamedTuple):
    era: int
    number: int
    session: int
    sent_ns: int

    @property
    def body(self):
        return b"d" + b"%3d%12d" % (self.era, self.number)


def make_feed(lengths, first=1, new_ids=False):
    """Eras of these lengths. Each but the first is numbered from 1."""
    feed = []
    for era, length in enumerate(lengths):
        start = 1 if era else first
        for number in range(start, start + length):
            feed.append(Message(era, number, 1 + era * new_ids, len(feed) * INTERVAL_NS))
    return feed


def pack(framing, messages):
    head, bodies = messages[0], [message.body for message in messages]
    return framing.pack(head.number, bodies, head.session, START_NS + head.sent_ns)


def carry(framing, feed, chance, *, loss=0.0, delay_ns=0, jitter_ns=0):
    """Return the line's (time, payload) in order of arrival, and the messages in them."""
    packets, brought, at = [], set(), 0
    while at < len(feed):
        size = chance.randint(1, framing.most_per_packet)
        messages = [each for each in feed[at : at + size] if each.era == feed[at].era]
        at += len(messages)
        if chance.random() >= loss:
            arrival_ns = messages[-1].sent_ns + delay_ns + chance.randint(0, jitter_ns)
            packets.append((arrival_ns, pack(framing, messages)))
            brought.update(messages)
    return sorted(packets), brought


def read_back(framing, path):
    """Every (number, body) in a merged capture, in its order."""
    packets = map(framing.unpack, payloads(path))
    return [pair for first, bodies in packets for pair in enumerate(bodies, start=first)]


def as_written(messages):
    return [(message.number, message.body) for message in sorted(messages)]


def numbers_in(gaps):
    return [number for gap in gaps for number in range(gap.first, gap.last + 1)]


def restart_case(framing, new_ids, seed):
    chance = random.Random(seed)
    lengths = [chance.choice([300, 2500]) for _ in range(chance.choice([2, 3]))]
    feed = make_feed(lengths, first=chance.choice([1, 10**6]), new_ids=new_ids)
    faults = {"loss": chance.choice([0, 0.05]), "jitter_ns": chance.choice([0, 8]) * INTERVAL_NS}
    delays = chance.sample([0, chance.choice([1, 40, 200]) * INTERVAL_NS], 2)
    return feed, [carry(framing, feed, chance, delay_ns=delay, **faults) for delay in delays]


def one_each(framing, messages, delay_ns=0):
    return [(message.sent_ns + delay_ns, pack(framing, [message])) for message in messages]
