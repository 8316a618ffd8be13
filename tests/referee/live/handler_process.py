"""A user's program, which prints a Handler's records and books as JSON for the referee to read.

SIGUSR1 makes it stop reading records, or read them again. With --run, the records come to a
callback of `Handler.run`, and a second thread prints them.
"""

import json
import signal
import sys
import threading
import time

from tickweave import Handler


def levels(side):
    return [[level.price, level.size] for level in side]


def report(handler, records, *, latest=False):
    """The books are read after the records, so they cannot be behind them."""
    books = {symbol: handler.book(symbol, latest=latest) for symbol in handler.symbols()}
    health = handler.health()
    channels = health.channels.values()
    turn = {
        "records": [record.to_dict() | {"table": record.table} for record in records],
        "books": {
            symbol: [levels(book.bids), levels(book.asks)]
            for symbol, book in books.items()
            if not book.stale and not book.mid_event
        },
        "is_current": all(channel.current for channel in channels),
        "dropped_records": health.dropped_records,
        "socket_drops": sum(sum(channel.socket_drops) for channel in channels),
    }
    print(json.dumps(turn), flush=True)


def run():
    def report_until_stopped():
        while not has_stopped.wait(0.01):
            if has_started.is_set():
                report(handler, [records.pop(0) for _ in range(len(records))], latest=True)

    records, has_started, has_stopped = [], threading.Event(), threading.Event()
    handler = Handler.from_toml(sys.argv[1], lambda _: has_started.set(), on_record=records.append)
    signal.signal(signal.SIGTERM, lambda *_: handler.stop())
    (reporter := threading.Thread(target=report_until_stopped, daemon=True)).start()
    handler.run()
    has_stopped.set()
    reporter.join()
    report(handler, records)


def poll():
    received = []
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda number, _: received.append(number))
    with Handler.from_toml(sys.argv[1]) as handler:
        while signal.SIGTERM not in received:
            is_reading = received.count(signal.SIGUSR1) % 2 == 0
            report(handler, handler.poll() if is_reading else ())
            time.sleep(0.01)
    report(handler, list(handler))


if __name__ == "__main__":
    (run if "--run" in sys.argv else poll)()
