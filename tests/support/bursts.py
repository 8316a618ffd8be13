"""Bringing packets to a Feed, and reading messages from where its verdicts point."""

import struct

from tickweave import Feed

from .pcaps import START_NS, A, B, C, ethernet

LINES = (A, B, C)

# Each protocol's length field: its format, where it lies, what it leaves out, and the body's start.
_MESSAGES = {
    "moldudp64": (">H", 0, 2, 2),
    "iex-tp": ("<H", 0, 2, 2),
    "pitch": ("B", 0, 0, 1),
    "xdp": ("<H", 0, 0, 2),
    "mach": ("<H", 8, 0, 12),
}


def make(framing, line_count=2, **settings):
    lines = [f"{address}:{port}" for address, port in LINES[:line_count]]
    return Feed([{"protocol": framing.name, "lines": lines}], **settings)


def merged(lines):
    """Every (time, line, payload) in order of time."""
    return sorted(
        (t, line, payload) for line, packets in enumerate(lines) for t, payload in packets
    )


def new_bodies(framing, frame, verdict):
    offset = int(verdict["message_offset"])
    for _ in range(verdict["count"]):
        if framing.name == "mdp3":
            yield frame[offset + 22 : offset + int(verdict["payload_length"])]
            continue
        field, field_at, bias, body_at = _MESSAGES[framing.name]
        size = struct.unpack_from(field, frame, offset + field_at)[0] + bias
        yield frame[offset + body_at : offset + size]
        offset += size


class Receiver:
    """Keeps each (body, line) that a verdict called new."""

    def __init__(self, framing, line_count=2, **settings):
        self.framing, self.feed, self.granted = framing, make(framing, line_count, **settings), []

    def bursts(self, packets, chance):
        at = 0
        while at < len(packets):
            burst = packets[at : (at := at + chance.randint(1, 64))]
            frames = [ethernet(LINES[line], payload) + b"pad" for _, line, payload in burst]
            times = [START_NS + time_ns for time_ns, _, _ in burst]
            yield frames, self.feed.burst(frames, ts_recv=times)

    def bring(self, packets, chance):
        for frames, verdicts in self.bursts(packets, chance):
            for verdict in verdicts[verdicts["count"] > 0]:
                bodies = new_bodies(self.framing, frames[verdict["index"]], verdict)
                self.granted.extend([(body, int(verdict["line"])) for body in bodies])
