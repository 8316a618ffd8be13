"""From a packet to an updated book: CME beside the release, and ITCH beside itch-book."""

import ctypes
import resource
import struct
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import itch_book
import numpy as np

from . import book_inputs, itch_day
from .builds import OURS, Builds
from .harness import Results
from .public_loops import load_loops

LEVEL = np.dtype([("price", "i8"), ("size", "i8"), ("order_count", "i4"), ("level", "u4")])
PEER = "itch-book"
DEPTH = 10
BUSIEST_CME = "37699"
CME_PASSES = 10


class Rig:
    """A handler with default settings, and the packets that it will be given."""

    def __init__(self, out: Path, protocol: str, saved: Path, *, takes_rows: bool = False) -> None:
        self._loops = _declared(out)
        self._bytes, self.packets = _read(saved)
        lines = int(self.packets["line"].max()) + 1
        self._rig = self._loops.open_rig(protocol.encode(), lines, takes_rows)

    def __del__(self) -> None:
        self._loops.close_rig(self._rig)

    def call_of(self, packets: np.ndarray, each_ns: np.ndarray | None = None) -> tuple[Any, ...]:
        """Return the C loop that pushes these packets, and its arguments."""
        where = self._bytes.ctypes.data, packets.ctypes.data, len(packets)
        times = None if each_ns is None else each_ns.ctypes.data
        return self._loops.push_all, self._rig, *where, times

    def push(self, packets: np.ndarray, each_ns: np.ndarray | None = None) -> float:
        loop, *arguments = self.call_of(packets, each_ns)
        return loop(*arguments) / 1e9

    def warm_up(self) -> np.ndarray:
        """Push the first half of the packets, and return the rest."""
        first, rest = np.array_split(self.packets, 2)
        self.push(first)
        return rest

    def side(self, symbol: str, *, is_ask: bool) -> list[tuple[int, int, int]]:
        levels = np.zeros(DEPTH, LEVEL)
        count = self._loops.read_side(self._rig, symbol.encode(), is_ask, levels.ctypes.data, DEPTH)
        if count < 0:
            raise AssertionError(f"the book of {symbol} is missing or stale")
        return [level[:3] for level in levels[:count].tolist()]


@cache
def _declared(out: Path) -> Any:
    loops, pointer, size = load_loops(out, "books"), ctypes.c_void_p, ctypes.c_size_t
    loops.open_rig.restype = pointer
    loops.push_all.restype = loops.read_side.restype = ctypes.c_int64
    loops.push_all.argtypes = [pointer, pointer, pointer, size, pointer]
    loops.read_side.argtypes = [pointer, ctypes.c_char_p, ctypes.c_bool, pointer, size]
    loops.close_rig.argtypes = [pointer]
    return loops


@cache
def _read(saved: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(saved) as arrays:
        return arrays["bytes"], arrays["packets"]


def _report_calls(results: Results, case: str, rig: Rig) -> None:
    rest = rig.warm_up()
    each_ns = np.ones(len(rest), np.int64)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    rig.push(rest, each_ns)
    faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before
    results.report_tail("tw_handler_push", f"{case}; {faults} page faults", each_ns)


# ---- CME ----


def time_cme(out: Path, saved: Path, takes_rows: bool) -> float:
    """Return the seconds for a packet and its copy on the other line."""
    seconds = 0.0
    for _ in range(CME_PASSES):
        rig = Rig(out, "mdp3", saved, takes_rows=takes_rows)
        seconds += rig.push(rest := rig.warm_up())
    return seconds / CME_PASSES / (len(rest) / 2)


def final_cme_book(out: Path, saved: Path, takes_rows: bool) -> list[object]:
    rig = Rig(out, "mdp3", saved, takes_rows=takes_rows)
    rig.push(rig.packets)
    return [rig.side(BUSIEST_CME, is_ask=is_ask) for is_ask in (False, True)]


def run_cme(results: Results, builds: Builds, out: Path, capture: Path) -> None:
    saved = book_inputs.cme_lines(out, capture)
    expected = final_cme_book(out, saved, True)
    for case, takes_rows, target in ("books alone", False, 3.7), ("with rows", True, 2.2):
        books = builds.call_each(final_cme_book, out, saved, takes_rows).values()
        if not all(expected) or any(book != expected for book in books):
            raise AssertionError("the builds' books differ")
        contenders = builds.contenders(time_cme, out, saved, takes_rows)
        samples = results.race(f"ch310, {case}", contenders, range(results.rounds + 1))
        results.compare_builds("CME packet to book", f"two lines, {case}", samples, target)
        _report_calls(results, f"ch310, {case}", Rig(out, "mdp3", saved, takes_rows=takes_rows))


# ---- ITCH ----


def _peer_session(depth: int = 0, symbols: tuple[str, ...] = ()) -> Any:
    return itch_book.Session(tables=[], depth=depth, symbols=list(symbols))


def _peer_books(day: Path, names: dict[int, str]) -> dict[int, dict[str, int]]:
    """The peer gives books only as a table of every change, so keep each symbol's last row."""
    peer, books = _peer_session(DEPTH, tuple(names.values())), {}
    with day.open("rb") as file:
        while piece := file.read(8 << 20):
            peer.feed(piece)
            table = peer.take_depth()
            locates, from_end = np.unique(table["locate"][::-1], return_index=True)
            for locate, back in zip(locates.tolist(), from_end, strict=True):
                books[locate] = {name: int(column[-1 - back]) for name, column in table.items()}
    return books


def _check_itch_books(out: Path, day: Path, symbols: int) -> None:
    names = {index + 1: itch_day.symbol_name(index) for index in range(symbols)}
    rig, books = Rig(out, "moldudp64", book_inputs.itch_lines(day)), _peer_books(day, names)
    rig.push(rig.packets)
    for locate, name in names.items():
        for side in "bid", "ask":
            columns = (
                [books[locate][f"{side}_{field}_{level:02}"] for field in ("px", "sz", "ct")]
                for level in range(DEPTH)
            )
            theirs = [(price * 10**5, size, count) for price, size, count in columns if size]
            if not theirs or rig.side(name, is_ask=side == "ask") != theirs:
                raise AssertionError(f"the books of {name} differ")


def _our_itch(out: Path, day: Path, messages: int, lines: int = 1) -> Callable[[object], float]:
    saved = book_inputs.itch_lines(day, lines)

    def sample(_: object) -> float:
        rig = Rig(out, "moldudp64", saved)
        return rig.push(rig.packets) / messages

    return sample


def _peer_itch(day: Path, messages: int) -> Callable[[object], float]:
    data = day.read_bytes()

    def sample(_: object) -> float:
        session, start = _peer_session(), time.perf_counter()
        session.feed(data)
        return (time.perf_counter() - start) / messages

    return sample


def run_itch(results: Results, out: Path, symbols: int) -> None:
    """Each symbol brings 10,000 messages each time that it plays the sample."""
    shapes = {"": (symbols, 1), "symbols": (10 * symbols, 1), "orders and input": (symbols, 10)}
    days = {name: itch_day.day_file(out, *shape) for name, shape in shapes.items()}
    messages = 10_000 * symbols
    _check_itch_books(out, days[""], symbols)
    contenders = {
        OURS: _our_itch(out, days[""], messages),
        "with a second line": _our_itch(out, days[""], messages, lines=2),
        PEER: _peer_itch(days[""], messages),
    }
    case, measure = f"{symbols} symbols", "ITCH message to book"
    samples = results.race(f"ITCH, {case}", contenders, range(results.rounds + 1))
    results.compare(measure, case, samples, OURS, [PEER], speedup=1.3)
    results.compare(measure, f"{case}, two lines", samples, "with a second line", [PEER])
    _report_calls(
        results, "full ITCH packets", Rig(out, "moldudp64", book_inputs.itch_lines(days[""]))
    )
    for name in "symbols", "orders and input":
        larger = {
            "ten times": _our_itch(out, days[name], 10 * messages),
            PEER: _peer_itch(days[name], 10 * messages),
            OURS: contenders[OURS],
        }
        case = f"ten times the {name}"
        samples = results.race(f"ITCH, {case}", larger, range(min(results.rounds, 3) + 1))
        results.compare(measure, case, samples, "ten times", [OURS], cost=1.5)
        results.compare(measure, case, samples, "ten times", [PEER])


# ---- Memory ----


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def _resting_orders(count: int) -> bytes:
    """Ids with no gap between them suit the peer best, since it keeps an array by id."""
    layout = struct.Struct(">HcH4xIQcI8sI")
    return b"".join(
        layout.pack(36, b"A", 1, 0, order, b"B", 100, b"S0      ", 10_000 + order % 50)
        for order in range(1, count + 1)
    )


def measure_memory(out: Path, name: str, count: int) -> float:
    """Return the bytes that each order of the second half adds, so that fixed costs drop out."""
    (day := out / f"resting-{count}" / "day").parent.mkdir(exist_ok=True)
    day.write_bytes(data := _resting_orders(count))
    if name == OURS:
        rig = Rig(out, "moldudp64", book_inputs.itch_lines(day))
        halves, feed = np.array_split(rig.packets, 2), rig.push
    else:
        halves, feed = np.array_split(np.frombuffer(data, np.uint8), 2), _peer_session().feed
    feed(halves[0])
    before = _resident_bytes()
    feed(halves[1])
    return (_resident_bytes() - before) / (count / 2)


def run_memory(results: Results, out: Path, count: int) -> None:
    """Each contender has a new process, so that it cannot reuse memory that was freed."""
    ours, peer = (
        Builds(None).call(OURS, measure_memory, out, name, count) for name in (OURS, PEER)
    )
    figure, detail = f"{ours:.1f} bytes", f"{PEER} {peer:.1f} bytes"
    results.report("memory", "a live order", figure, detail, "no more", met=ours <= peer)


def prepare_counts(out: Path) -> dict[str, Path]:
    """Return the gate's packets by protocol, and write them if they are not there."""
    if not (book_inputs.CME_CAPTURE.exists() and itch_day.SAMPLE.exists()):
        return {}
    return {
        "mdp3": book_inputs.cme_lines(out, book_inputs.CME_CAPTURE),
        "moldudp64": book_inputs.itch_lines(itch_day.day_file(out, 10, 2)),
    }


def count_books(out: Path, count: Callable[..., object]) -> None:
    """For the gate: instructions for a CME packet and its copy, and for an ITCH message."""
    for protocol, saved in prepare_counts(out).items():
        for suffix, takes_rows in ("", False), (", with rows", True):
            rig = Rig(out, protocol, saved, takes_rows=takes_rows)
            rest = rig.warm_up()
            items = len(rest) // 2 if protocol == "mdp3" else 100_000
            count(f"tw_handler_push, {protocol}{suffix}", items, *rig.call_of(rest))


def run(results: Results, builds: Builds, out: Path, capture: Path, messages: int) -> None:
    if not (capture.exists() and itch_day.SAMPLE.exists()):
        print(f"skipped: the books' races need {capture} and {itch_day.SAMPLE}")
        return
    run_cme(results, builds, out, capture)
    run_itch(results, out, max(messages // 50_000, 2))
    run_memory(results, out, messages // 5)
