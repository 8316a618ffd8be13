"""Labels for counters, and the tables of the counters that Python keeps.

A table maps each counter's name to its meaning. The owner starts its counts from the table, and
_monitor makes a metric of each row. The plant's tables are in src/core/plant/counters.h. A public
result is its own table: each of its fields carries a label in `Annotated`.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Literal, NamedTuple


class Label(NamedTuple):
    """Plain text in a table stands for a label with only `about`.

    `name` replaces the row's own in the metric. A summary's figure is a Durations. A gauge with
    `states` is 1 for the state that holds.
    """

    about: str
    name: str = ""
    kind: Literal["counter", "gauge", "summary"] = "counter"
    states: tuple[str, ...] = ()
    scale: float = 1


Labels = Mapping[str, Label | str]


def gauge(about: str, name: str = "", states: tuple[str, ...] = (), scale: float = 1) -> Label:
    return Label(about, name, "gauge", states, scale)


def labels_of(result: type[Any]) -> Labels:
    return {f.name: label for f in fields(result) for label in getattr(f.type, "__metadata__", ())}


SERVER_COUNTERS: Labels = {
    "refused_tokens": "Requests with a missing or wrong token",
    "refused_origins": "Requests from another site's page",
}
PUBLISHER_COUNTERS: Labels = {
    "intervals": "Rounds of publishing",
    "changes": "Values that changed",
    "read_failures": "Rounds in which the values could not be read",
}
WEBSOCKET_COUNTERS: Labels = {
    "connections_accepted": "Subscribers accepted",
    "connections_refused": "Subscribers past max_connections",
    "requests": "Subscribers' requests",
    "bad_requests": "Those that were refused",
    "values_sent": "Values sent over WebSockets",
    "messages_sent": "Messages sent over WebSockets",
    "stalled_intervals": "Rounds that a slow subscriber sat out",
}
NATS_COUNTERS: Labels = {
    "connected": gauge("Whether NATS is connected"),
    "connections": Label("Times that NATS was connected", "connects"),
    "values_sent": "Values sent to NATS",
    "requests": "Requests through NATS",
    "bad_requests": "Those that were refused",
    "errors": "Errors that the NATS client reported",
}
STREAM_COUNTERS: Labels = {
    "gaps": "Gaps given up on",
    "missing": "Ids in those gaps",
    "conflicts": "Times that different trades came under one id",
    "refused": "Copies with an impossible value, or a wild id or time",
    "late": "Trades that came after their turn",
    "too_old": "Copies too old to be judged",
    "callback_failures": "Times that the callback raised",
}
STORE_COUNTERS: Labels = {"loads": "Loads into the store", "failures": "Those that failed"}
