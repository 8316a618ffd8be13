"""Each protocol's packets, built and taken apart without the product's help."""

import struct


def _split(data, field, bias):
    """Messages that each start with a length field."""
    width, bodies = struct.calcsize(field), []
    while data:
        size = struct.unpack_from(field, data)[0] + bias
        assert width <= size <= len(data)
        bodies.append(data[width:size])
        data = data[size:]
    return bodies


def _join(bodies, field, bias):
    width = struct.calcsize(field)
    return b"".join(struct.pack(field, width + len(body) - bias) + body for body in bodies)


class Mdp3:
    """It numbers packets, so one holds one body. It has no heartbeat that names a number."""

    name, most_per_packet, has_sessions, largest = "mdp3", 1, False, 2**32 - 9

    def pack(self, first, bodies, session=1, sent_ns=0):
        (body,) = bodies
        return struct.pack("<IQHHHHH", first, sent_ns, 10 + len(body), 0, 46, 1, 9) + body

    def unpack(self, packet):
        return struct.unpack_from("<I", packet)[0], [packet[22:]]


class MoldUdp64:
    name, most_per_packet, has_sessions, largest = "moldudp64", 5, True, 2**62

    def pack(self, first, bodies, session=1, sent_ns=0):
        return b"%10d" % session + struct.pack(">QH", first, len(bodies)) + _join(bodies, ">H", 2)

    def unpack(self, packet):
        first, count = struct.unpack_from(">QH", packet, 10)
        bodies = _split(packet[20:], ">H", 2)
        assert len(bodies) == count
        return first, bodies


class IexTp:
    name, most_per_packet, has_sessions, largest = "iex-tp", 5, True, 2**62

    def pack(self, first, bodies, session=1, sent_ns=0):
        data = _join(bodies, "<H", 2)
        fields = 0x8003, 1, session, len(data), len(bodies), first * 18 % 2**63, first, sent_ns
        return b"\1\0" + struct.pack("<HIIHHQQQ", *fields) + data

    def unpack(self, packet):
        length, count, offset, first = struct.unpack_from("<HHQQ", packet, 12)
        bodies = _split(packet[40:], "<H", 2)
        assert (length, count, offset) == (len(packet) - 40, len(bodies), first * 18)
        return first, bodies


class Pitch:
    name, most_per_packet, has_sessions, largest = "pitch", 5, False, 2**31

    def pack(self, first, bodies, session=1, sent_ns=0, unit=31):
        data = _join(bodies, "B", 0)
        return struct.pack("<HBBI", 8 + len(data), len(bodies), unit, first) + data

    def unpack(self, packet):
        length, count, _, first = struct.unpack_from("<HBBI", packet)
        bodies = _split(packet[8:], "B", 0)
        assert (length, count) == (len(packet), len(bodies))
        return first, bodies


class Xdp:
    name, most_per_packet, has_sessions, largest = "xdp", 5, False, 2**32 - 9

    def pack(self, first, bodies, session=1, sent_ns=0):
        data = _join(bodies, "<H", 0)
        fields = 16 + len(data), 11 if bodies else 1, len(bodies), first, *divmod(sent_ns, 10**9)
        return struct.pack("<HBBIII", *fields) + data

    def unpack(self, packet):
        length, _, count, first = struct.unpack_from("<HBBI", packet)
        bodies = _split(packet[16:], "<H", 0)
        assert (length, count) == (len(packet), len(bodies))
        return first, bodies


class Mach:
    name, most_per_packet, has_sessions, largest = "mach", 5, True, 2**47

    def pack(self, first, bodies, session=1, sent_ns=0):
        return b"".join(
            struct.pack("<QHBB", first + index, 12 + len(body), 3, session) + body
            for index, body in enumerate(bodies)
        ) or struct.pack("<QHBB", first - 1, 12, 0, session)

    def unpack(self, packet):
        first, bodies = struct.unpack_from("<Q", packet)[0], []
        while packet:
            number, length = struct.unpack_from("<QH", packet)
            assert number == first + len(bodies)
            bodies.append(packet[12:length])
            packet = packet[length:]
        return first, bodies


FRAMINGS = [Mdp3(), MoldUdp64(), IexTp(), Pitch(), Xdp(), Mach()]
MDP3, MOLD, IEX, PITCH, XDP, MACH = FRAMINGS
