"""Capture files, built and read without the product's help."""

import lzma
import struct
from ipaddress import ip_address

import dpkt

START_NS = 1_770_000_000 * 10**9
A, B, C = ((f"233.252.0.{line}", 31000 + line) for line in (1, 2, 3))


def ip_packet(destination, payload):
    address, port = ip_address(destination[0]), destination[1]
    udp = struct.pack(">HHH2x", 5000, port, 8 + len(payload)) + payload
    if address.version == 6:
        source = ip_address("2001:db8::1").packed
        return struct.pack(">B3xHBB", 0x60, len(udp), 17, 9) + source + address.packed + udp
    header = struct.pack(">BxH4xBB2x4B", 0x45, 20 + len(udp), 9, 17, 192, 0, 2, 1)
    return header + address.packed + udp


def ethernet(destination, payload):
    ethertype = b"\x86\xdd" if ":" in destination[0] else b"\x08\0"
    return bytes(12) + ethertype + ip_packet(destination, payload)


def pcap(frames, link=1, order="<", tick_ns=1):
    magic = 0xA1B23C4D if tick_ns == 1 else 0xA1B2C3D4
    parts = [struct.pack(order + "IHH8xII", magic, 2, 4, 65535, link)]
    for time_ns, frame in frames:
        stamp = time_ns // 10**9, time_ns % 10**9 // tick_ns
        parts += [struct.pack(order + "IIII", *stamp, len(frame), len(frame)), frame]
    return b"".join(parts)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(order + "I", 12 + len(body))
    return struct.pack(order + "I", kind) + size + body + size


def pcapng(frames, link=1, order="<", digits=9):
    parts = [
        block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order),
        block(1, struct.pack(order + "H2xIHHB7x", link, 0, 9, 1, digits), order),
    ]
    for time_ns, frame in frames:
        stamp = divmod(time_ns // 10 ** (9 - digits), 2**32)
        head = struct.pack(order + "5I", 0, *stamp, len(frame), len(frame))
        parts.append(block(6, head + frame, order))
    return b"".join(parts)


def write_lines(folder, lines):
    """One pcap for each destination's list of (nanoseconds after the start, payload)."""
    paths = [folder / f"line{index}.pcap" for index in range(len(lines))]
    for path, (destination, packets) in zip(paths, lines.items(), strict=True):
        frames = [(START_NS + time_ns, ethernet(destination, data)) for time_ns, data in packets]
        path.write_bytes(pcap(frames))
    return paths


def payloads(path):
    with path.open("rb") as file:
        frames = [frame for _, frame in dpkt.pcap.UniversalReader(file)]
    packets = (dpkt.ethernet.Ethernet(frame).data for frame in frames)
    return [bytes(each.data.data) for each in packets if isinstance(each, dpkt.Packet)]


def ch310_frames(captures, line):
    """Each (nanoseconds, frame) of a real line, readdressed so that it is safe to send."""
    data = lzma.decompress((captures / f"cme/ch310-20190829-{'AB'[line]}.pcap.xz").read_bytes())
    tick_ns, at = 1 if data[:4] == b"\x4d\x3c\xb2\xa1" else 1000, 24
    while at < len(data):
        seconds, ticks, size = struct.unpack_from("<III", data, at)
        udp = data[at + 16 + 34 : (at := at + 16 + size)]
        payload = udp[8 : struct.unpack_from(">H", udp, 4)[0]]
        yield seconds * 10**9 + ticks * tick_ns, ethernet((A, B)[line], payload)
