"""ITCH 5.0 messages, built from the specification without the product's help."""

import random
import struct

from .framings import MOLD

DATE = "2026-03-02"
MIDNIGHT_NS = 1_772_427_600 * 10**9  # in New York
OPEN_NS = 34_200 * 10**9

LAYOUTS = {
    "S": "c", "R": "8sccIcc2scccccIc", "H": "8scc4s", "Y": "8sc", "L": "4s8sccc", "V": "QQQ",
    "W": "c", "K": "8sIcI", "J": "8sIIII", "h": "8scc", "A": "QcI8sI", "F": "QcI8sI4s", "E": "QIQ",
    "C": "QIQcI", "X": "QI", "D": "Q", "U": "QQII", "P": "QcI8sIQ", "Q": "Q8sIQc", "B": "Q",
    "I": "QQc8sIIIcc", "N": "8sc", "O": "8scIIIQII",
}  # fmt: skip


def message(kind, locate, after_open_ns, *fields):
    fields = [each.encode() if isinstance(each, str) else each for each in fields]
    header = struct.pack(">cHH", kind.encode(), locate, 0) + (OPEN_NS + after_open_ns).to_bytes(6)
    return header + struct.pack(">" + LAYOUTS[kind], *fields)


def directory(locate, stock):
    return message("R", locate, 0, stock, "Q", "N", 100, "N", "C", "Z ", *"PNN1N", 0, "N")


def binary_file(messages):
    return b"".join(len(each).to_bytes(2) + each for each in messages)


def line(messages, chance, *, lost=(), delay_ns=0, session=1, midnight_ns=MIDNIGHT_NS):
    """Each (receive time, packet). A packet stops short of a lost number."""
    packets, at = [], 0
    while at < len(messages):
        end = min(at + chance.randint(1, 5), len(messages))
        end = next((n for n in range(at, end) if n + 1 in lost), end)
        if end > at:
            time_ns = midnight_ns + int.from_bytes(messages[end - 1][5:11]) + 1000 + delay_ns
            packets.append((time_ns, MOLD.pack(at + 1, messages[at:end], session)))
        at = max(end, at + 1)
    return packets


def busy_day(count, seed=1):
    """Orders that come and go in three stocks."""
    chance, stocks, live = random.Random(seed), ["AAA     ", "BBB     ", "CCC     "], []
    messages = [directory(locate, stock) for locate, stock in enumerate(stocks, 1)]
    for n in range(len(messages), count):
        if len(live) < 5 or chance.random() < 0.5:
            live.append((chance.randint(1, 3), n))
            fields = chance.choice("BS"), 10**6, stocks[live[-1][0] - 1], chance.randint(1, 10**6)
            messages.append(message("A", live[-1][0], n * 1000, n, *fields))
        elif chance.random() < 0.5:
            locate, order = chance.choice(live)
            messages.append(message("E", locate, n * 1000, order, chance.randint(1, 99), n))
        else:
            locate, order = live.pop(chance.randrange(len(live)))
            messages.append(message("D", locate, n * 1000, order))
    return messages


_WEAV = "WEAV    "
_GOLDEN = [
    ("S", 0, "O"),
    ("R", 7, _WEAV, "Q", "N", 100, "N", "C", "Z ", *"PNN1N", 0, "N"),
    ("H", 7, _WEAV, "T", " ", "    "),
    ("Y", 7, _WEAV, "0"),
    ("L", 7, "MAKR", _WEAV, *"YNA"),
    ("V", 0, 4000 * 10**8, 3700 * 10**8, 3400 * 10**8),
    ("K", 7, _WEAV, 36_000, "A", 200_000),
    ("I", 7, 900, 50, "B", _WEAV, 201_000, 200_500, 200_000, "O", "L"),
    ("A", 7, 11, "B", 400, _WEAV, 200_000),
    ("F", 7, 12, "S", 300, _WEAV, 202_500, "MAKR"),
    ("E", 7, 11, 150, 501),
    ("U", 7, 11, 13, 250, 201_000),
    ("E", 7, 13, 60, 502),
    ("C", 7, 13, 40, 503, "N", 200_500),
    ("Q", 7, 700, _WEAV, 200_500, 504, "O"),
    ("C", 7, 12, 100, 505, "Y", 202_400),
    ("X", 7, 12, 50),
    ("P", 7, 0, "B", 25, _WEAV, 201_500, 506),
    ("P", 7, 0, "B", 30, _WEAV, 201_600, 507),
    ("B", 7, 507),
    ("E", 7, 99, 10, 508),
    ("D", 7, 12),
    ("E", 7, 13, 150, 509),
    ("D", 7, 13),
    ("J", 7, _WEAV, 200_000, 210_000, 190_000, 1),
    ("h", 7, _WEAV, "Q", "H"),
    ("N", 7, _WEAV, "B"),
    ("O", 7, _WEAV, "Y", 1, 2, 200_000, 3, 190_000, 210_000),
    ("W", 0, "1"),
    ("Q", 7, 0, _WEAV, 0, 510, "C"),
]
GOLDEN_DAY = [message(kind, locate, n, *rest) for n, (kind, locate, *rest) in enumerate(_GOLDEN, 1)]
