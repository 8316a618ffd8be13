"""A user's program, which prints a Handler's records and books as JSON for the referee to read.

SIGUSR1 makes it stop reading records, or read them again.
"""

import json
import signal
import sys

from tickweave import Handler


def levels(side):
    return [[level.price, level.size] for level in side]


def report(handler, records):
    """The books are read after the records, so they cannot be behind them."""
    books = {symbol: handler.book(symbol) for symbol in handler.symbols()}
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


def main():
    signals = {signal.SIGTERM, signal.SIGUSR1}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    is_reading = True
    with Handler.from_toml(sys.argv[1]) as handler:
        while True:
            report(handler, handler.poll() if is_reading else ())
            if received := signal.sigtimedwait(signals, 0.01):
                if received.si_signo == signal.SIGTERM:
                    break
                is_reading = not is_reading
    report(handler, list(handler))


if __name__ == "__main__":
    main()
