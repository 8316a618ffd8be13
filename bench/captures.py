"""The whole `tickweave arbitrate` command, start-up included, beside a dpkt script."""

import json
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from .days import PCAP_HEADER, pcap_record
from .harness import Results, short
from .workload import START_NS

# The mean size of a payload in a real E-mini capture is about this.
PAYLOAD_SIZE = 120
PIECE = 250_000

# Runs the command, and then prints its own peak memory.
_COMMAND = """
import atexit, sys
from tickweave._cli import main
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
main()
"""


def _record(line: int) -> bytes:
    payload = struct.pack("<12xHHHHH", PAYLOAD_SIZE - 12, 11, 46, 1, 9).ljust(PAYLOAD_SIZE, b"\1")
    return pcap_record(payload, line)


def write_line(path: Path, line: int, count: int) -> None:
    """A packet every 10 microseconds, with jitter that makes the winner unpredictable."""
    template, chance = _record(line), np.random.default_rng(line)
    fields = {"names": ["seconds", "ns", "number", "sent_ns"], "offsets": [0, 4, 58, 62]}
    layout = np.dtype({**fields, "formats": ["u4", "u4", "u4", "u8"], "itemsize": len(template)})
    with path.open("wb") as file:
        file.write(PCAP_HEADER)
        for start in range(0, count, PIECE):
            numbers = np.arange(start, min(start + PIECE, count)) + 1
            data = bytearray(template * len(numbers))
            records = np.frombuffer(data, layout)
            records["number"], records["sent_ns"] = numbers, START_NS + numbers * 10_000
            delays = chance.integers(3000, size=len(numbers)) + 1500 * line
            records["seconds"], records["ns"] = divmod(START_NS + numbers * 10_000 + delays, 10**9)
            file.write(data)


def _timed(*arguments: object) -> tuple[float, str, str]:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, done.stdout, done.stderr


def _ours(paths: list[Path]) -> tuple[float, list[int], float]:
    """Seconds; the unique count and the wins; and peak megabytes."""
    seconds, output, status = _timed("-c", _COMMAND, "arbitrate", *paths, "--json")
    (channel,) = json.loads(output)["channels"]
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return seconds, [channel["unique"], *(line["wins"] for line in channel["lines"])], peak


def _write_lines(folder: str, packets: int) -> list[Path]:
    paths = [Path(folder, f"{line}.pcap") for line in range(2)]
    for line, path in enumerate(paths):
        write_line(path, line, packets // 2)
    return paths


def run(results: Results, packets: int) -> None:
    """The script takes minutes, so it runs once, between two sets of our runs."""
    with tempfile.TemporaryDirectory() as folder:
        small_peak = _ours(_write_lines(folder, packets // 10))[2]
        paths = _write_lines(folder, packets)
        runs = [_ours(paths) for _ in range(4)][1:]
        peer_seconds, output, _ = _timed(Path(__file__).with_name("dpkt_script.py"), *paths)
        runs += [_ours(paths) for _ in range(3)]
    if runs[0][1] != list(map(int, output.split())):
        raise AssertionError(f"we count {runs[0][1]}, and the script {output}")
    ours = results.keep("arbitrate", [seconds / packets for seconds, _, _ in runs])
    peer = results.keep("dpkt script", [peer_seconds / packets])
    case, samples = (
        f"{short(packets)} packets",
        {"arbitrate": [statistics.median(ours)], "dpkt": peer},
    )
    results.compare("arbitrate", case, samples, "arbitrate", ["dpkt"], speedup=100)
    peak = max(megabytes for _, _, megabytes in runs)
    detail = f"{small_peak:.0f} MB at a tenth of the size"
    results.report("arbitrate memory", case, f"{peak:.0f} MB", detail, "200 MB", met=peak < 200)
