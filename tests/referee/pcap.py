"""Writes a line's packets as a nanosecond pcap file, and reads the payloads of one."""

import struct

from .market import SECOND

SOURCE = bytes([192, 0, 2, 1])
HEADER = struct.pack("<IHH8xII", 0xA1B23C4D, 2, 4, 65535, 1)


def checksum(data):
    """The Internet checksum, which is the sum of the 16-bit words modulo 65,535, negated."""
    return 0xFFFF - int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF


def frame(packet, checksums):
    """`checksums` is "absent", "offloaded" (each is wrong), or "true" to what was first sent."""
    group, size = bytes([233, 252, 0, 1 + packet.line]), 8 + len(packet.data)
    ports = struct.pack(">HHH", 5000, 31001 + packet.line, size)
    pseudo_header = SOURCE + group + struct.pack(">HH", 17, size)
    sums = {
        "absent": 0,
        "offloaded": 0xFFFF - checksum(pseudo_header),
        "true": checksum(pseudo_header + ports + bytes(2) + (packet.original or packet.data)),
    }
    start = struct.pack(">BxH4xBB", 0x45, 20 + size, 9, 17)
    ip = start + struct.pack(">H", checksum(start + SOURCE + group)) + SOURCE + group
    return bytes(12) + b"\x08\0" + ip + ports + struct.pack(">H", sums[checksums]) + packet.data


def record(packet, checksums):
    data, stamp = frame(packet, checksums), divmod(packet.arrival + packet.clock_error, SECOND)
    return struct.pack("<4I", *stamp, len(data), len(data)) + data


def payloads(content):
    offset = len(HEADER)
    while offset < len(content):
        [size] = struct.unpack_from("<I", content, offset + 8)
        if content[offset + 16 + 12 : offset + 16 + 14] == b"\x08\0":  # a conflict's mark is not IP
            yield content[offset + 16 + 42 : offset + 16 + size]
        offset += 16 + size
