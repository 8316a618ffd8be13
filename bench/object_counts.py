"""The instruction gate's counts for a record, a book and a batch of two rows."""

import struct
from collections.abc import Callable

from tickweave import Handler
from tickweave._handler.dispatch import Callbacks, Dispatcher

from .objects import having_heard, read_four_fields, read_top

CALLS, LEVELS = 1000, 10


def _order(number: int) -> bytes:
    """Orders take the two sides in turn, and fill ten levels of each."""
    side, step = (b"B", -100) if number % 2 else (b"S", 100)
    price = 1_000_000 + step * (1 + number // 2 % LEVELS)
    message = struct.pack(">cH8xQcI8sI", b"A", 1, number, side, 100, b"AAA     ", price)
    return struct.pack(">10sQHH", b"BENCH00001", number, 1, len(message)) + message


def _iterate(handler: Handler) -> None:
    for _, record in zip(range(CALLS), handler, strict=False):
        read_four_fields(record)


def _read_books(handler: Handler) -> None:
    for _ in range(CALLS):
        read_top(handler, "AAA")


def _read_batches(handler: Handler) -> None:
    for _ in range(CALLS):
        _ = handler.poll(0, 2).book


def count_objects(count: Callable[..., object]) -> None:
    """The handler is stopped first, so that no other thread's instructions are counted."""
    with having_heard("moldudp64", list(map(_order, range(1, 8 * CALLS + 1)))) as handler:
        pass
    loops = {
        "for record in handler": _iterate,
        "book(depth=10)": _read_books,
        "poll and Records.book": _read_batches,
    }
    for name, loop in loops.items():
        loop(handler)
        count(name, CALLS, loop, handler)
    core = handler._started_run().core
    deliver = Dispatcher(core, Callbacks(on_record=read_four_fields)).delivery.deliver
    deliver(7 * CALLS)
    count("on_record", CALLS, deliver, 8 * CALLS)
