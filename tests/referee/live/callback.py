"""An arbiter's callback, which prints each trade and gap as JSON for the referee to read."""

import json

TRADE_FIELDS = ("symbol", "trade_id", "ts_event", "price", "size", "side", "is_late")
GAP_FIELDS = ("symbol", "reason", "first", "last", "ts_event_start", "ts_event_end")


def report(item):
    fields = GAP_FIELDS if hasattr(item, "reason") else TRADE_FIELDS
    print(json.dumps({name: getattr(item, name) for name in fields}), flush=True)
