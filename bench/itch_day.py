"""python -m bench.itch_day OUT: writes an ITCH day with a real mix of messages.

Each symbol plays the real AAPL sample, again and again if the day is long. The symbols take turns
at random, so the processor cannot learn their order. Orders and trades are numbered as they first
appear, as Nasdaq numbers them, and the orders that the sample leaves resting stay in the book.
"""

import argparse
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

SAMPLE = Path("../shared/captures/itch/aapl-20200130-first10k.itch50")
DATE = "2020-01-30"
OPEN_NS, STEP_NS = 34_200 * 10**9, 1000
MOST_PAYLOAD = 1400

# Where each type of message has its symbol, its orders' ids and its trade's id.
_SYMBOL_AT = {b"A": 24, b"F": 24, b"P": 24, b"R": 11, b"H": 11, b"Y": 11, b"L": 15}
_ORDERS_AT = {b"A": [11], b"F": [11], b"D": [11], b"E": [11], b"X": [11], b"U": [11, 19]}
_TRADE_AT = {b"E": [23], b"P": [36]}


def symbol_name(index: int) -> str:
    return f"S{index}"


def messages_of(day: bytes) -> Iterator[bytes]:
    """Yield each message of a BinaryFILE, with the length before it."""
    at = 0
    while at < len(day):
        start, at = at, at + 2 + int.from_bytes(day[at : at + 2])
        yield day[start:at]


def _put(day: np.ndarray, starts: np.ndarray, values: np.ndarray, width: int) -> None:
    """Write each value, big-endian, at its start."""
    for index in range(width):
        day[starts + index] = values.astype(np.uint64) >> np.uint64(8 * (width - 1 - index))


def _renumber(
    day: np.ndarray,
    sample: list[bytes],
    places: dict[bytes, list[int]],
    played: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Give each id of each playing of the sample a number of its own, in order of first use."""
    sources, playings, bodies = played
    old_ids: dict[bytes, int] = {}
    starts, keys = [], []
    for nth in range(2):
        offsets, ids = np.zeros(len(sample), np.int64), np.zeros(len(sample), np.int64)
        for index, message in enumerate(sample):
            for at in places.get(message[2:3], [])[nth : nth + 1]:
                offsets[index] = at
                ids[index] = old_ids.setdefault(message[2 + at : 10 + at], len(old_ids))
        chosen = offsets[sources] > 0
        starts.append((bodies + offsets[sources])[chosen])
        keys.append((playings * 2 * len(sample) + ids[sources])[chosen])
    order = np.argsort(all_starts := np.concatenate(starts))
    _, first_uses, which = np.unique(np.concatenate(keys)[order], True, True)
    _put(day, all_starts[order], 1 + np.argsort(np.argsort(first_uses))[which], 8)


def make_day(symbols: int, playings: int, sample_path: Path = SAMPLE, span_ns: int = 0) -> bytes:
    """Return a BinaryFILE in which each symbol plays the sample so many times.

    With `span_ns`, its messages are spread evenly over that time from the open.
    """
    sample = list(messages_of(sample_path.read_bytes()))
    each = len(sample) * playings
    turns = np.random.default_rng(1).permutation(np.repeat(np.arange(symbols), each))
    steps = np.empty_like(turns)
    steps[np.argsort(turns, kind="stable")] = np.tile(np.arange(each), symbols)
    sources = steps % len(sample)
    day = np.frombuffer(bytearray().join(map(sample.__getitem__, sources.tolist())), np.uint8)
    lengths = np.array(list(map(len, sample)))[sources]
    bodies = np.cumsum(lengths) - lengths + 2
    _put(day, bodies + 1, turns + 1, 2)
    _put(day, bodies + 5, OPEN_NS + (span_ns // len(turns) or STEP_NS) * np.arange(len(turns)), 6)
    names = [int.from_bytes(symbol_name(index).ljust(8).encode()) for index in range(symbols)]
    offsets = np.array([_SYMBOL_AT.get(message[2:3], 0) for message in sample])[sources]
    _put(day, (bodies + offsets)[offsets > 0], np.array(names)[turns][offsets > 0], 8)
    for places in _ORDERS_AT, _TRADE_AT:
        _renumber(day, sample, places, (sources, turns * playings + steps // len(sample), bodies))
    return day.tobytes()


def day_file(folder: Path, symbols: int = 200, playings: int = 1) -> Path:
    """Return such a day's file in the folder, and write it if it is not there."""
    path = folder / f"{symbols}x{playings}" / f"{DATE[5:7]}{DATE[8:]}{DATE[:4]}.NASDAQ_ITCH50"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(make_day(symbols, playings))
    return path


def as_packets(day: bytes, most_payload: int = MOST_PAYLOAD) -> Iterator[bytes]:
    """Yield the day's messages as MoldUDP64 packets, each as full as it can be."""
    first, count, start, end = 1, 0, 0, 0
    for message in messages_of(day):
        if count and end + len(message) - start > most_payload:
            yield struct.pack(">10sQH", b"BENCH00001", first, count) + day[start:end]
            first, count, start = first + count, 0, end
        count, end = count + 1, end + len(message)
    yield struct.pack(">10sQH", b"BENCH00001", first, count) + day[start:end]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.itch_day")
    parser.add_argument("out", type=Path)
    parser.add_argument("--symbols", type=int, default=200)
    parser.add_argument("--playings", type=int, default=1, help="of the sample, by each symbol")
    parser.add_argument("--sample", type=Path, default=SAMPLE)
    options = parser.parse_args()
    options.out.write_bytes(make_day(options.symbols, options.playings, options.sample))


if __name__ == "__main__":
    main()
