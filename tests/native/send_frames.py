"""python send_frames.py INTERFACE=CAPTURE...: puts frames on test interfaces, merged by time."""

import socket
import sys
from pathlib import Path

import dpkt

frames = []
for interface, _, path in (argument.partition("=") for argument in sys.argv[1:]):
    sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    sender.bind((interface, 0))
    with Path(path).open("rb") as file:
        frames += [(time, sender, frame) for time, frame in dpkt.pcap.Reader(file)]
for _, sender, frame in sorted(frames, key=lambda each: each[0]):
    sender.send(frame)
