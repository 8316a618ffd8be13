"""One partition's processor, with no sockets and on a fake clock."""

import json

from tickweave._core import NativeVwap
from tickweave._service.partition_run import Processing
from tickweave._vwap.config import VwapConfig

from .driving import Driven
from .relay import FIRST, define, packet, trade

OPENING = [define(0, b"AAA"), define(1, b"BBB", 0.01), trade(0, 1, 10, 1, 1), trade(1, 1, -4, 2, 2)]


class Processor(Driven):
    def __init__(self, *origins, windows=(10,), snapshot=None, dates=(), name=b'"p"'):
        super().__init__("relay", *origins, queue_records=0, max_symbols=100)
        vwap = NativeVwap(VwapConfig(window_seconds=windows, max_symbols=100).for_core())
        self.processing = Processing(self.reactor, vwap, list(windows), 100, 2**62, name, dates)
        self.values = {}
        if snapshot is not None:
            self.processing.restore(bytes(snapshot))

    def take(self, first, messages, session=FIRST):
        self.both(packet(first, messages, session))
        self.wait()
        return self

    def changed(self):
        texts = dict(self.processing.changes(0))
        changes = {symbol: json.loads(text) for symbol, text in texts.items() if text}
        for ended in texts.keys() - changes.keys():
            del self.values[ended]
        self.values |= changes
        return changes

    def sums(self, symbol, window=None):
        self.changed()
        value = self.values[symbol]
        figure = value["rolling"][str(window)] if window else value["since_open"]
        return int(figure["notional"]), figure["volume"], figure["complete"]

    def status(self):
        return self.processing.status(0)
