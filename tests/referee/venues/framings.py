"""Cboe PITCH, NYSE XDP and MIAX MACH, whose packets are merged but whose messages are opaque."""

import struct

from ..market import SECOND
from .venue import Message, Venue, opening_times, split_blocks


class Opaque(Venue):
    def encode(self, events):
        return [Message(each.time, b"\x21\0" + struct.pack("<Q", each.time)) for each in events]


class Pitch(Opaque):
    protocol = "pitch"
    number_field = (4, 4)
    header_size = 8
    names_sessions = False

    def packet(self, session, first, messages):
        body = b"".join(bytes([1 + len(each.data)]) + each.data for each in messages)
        return struct.pack("<HBBI", 8 + len(body), len(messages), 1, first) + body

    def heartbeat(self, session, next_number, time):
        return self.packet(session, next_number, [])

    def units(self, packet):
        return split_blocks(packet[8:], 1, "little", counts_itself=True)


class Xdp(Opaque):
    protocol = "xdp"
    number_field = (4, 4)
    time_field = (8, 8)
    header_size = 16
    lines_pack_alike = True
    names_sessions = False
    HEARTBEAT, ORIGINAL, RESET = 1, 11, 12

    def encode(self, events):
        """A session opens with a reset message, which is alone in its packet."""
        [time] = opening_times(events, 1)
        reset = struct.pack("<HIIBB", 1, *divmod(time, SECOND), 11, 1)
        return [Message(time, reset), *super().encode(events)]

    def frame(self, flag, first, messages, time):
        body = b"".join(struct.pack("<H", 2 + len(each.data)) + each.data for each in messages)
        fields = 16 + len(body), flag, len(messages), first, *divmod(time, SECOND)
        return struct.pack("<HBBIII", *fields) + body

    def packet(self, session, first, messages):
        flag = self.RESET if first == 1 else self.ORIGINAL
        return self.frame(flag, first, messages, messages[-1].time)

    def heartbeat(self, session, next_number, time):
        return self.frame(self.HEARTBEAT, next_number, [], time)

    def units(self, packet):
        return split_blocks(packet[16:], 2, "little", counts_itself=True)


class Mach(Opaque):
    protocol = "mach"
    starts_anywhere = True
    number_field = (0, 8)
    header_size = 12
    lines_pack_alike = True

    def packet(self, session, first, messages):
        return b"".join(
            struct.pack("<QHBB", number, 12 + len(each.data), 3, 5 + session.ordinal) + each.data
            for number, each in enumerate(messages, first)
        )

    def heartbeat(self, session, next_number, time):
        return struct.pack("<QHBB", next_number - 1, 12, 0, 5 + session.ordinal)

    def units(self, packet):
        found = []
        while packet:
            size = max(12, int.from_bytes(packet[8:10], "little"))
            found.append(packet[12:size])
            packet = packet[size:]
        return found
