"""Every metric, and where in a role's status its figure lies.

A path's step in braces stands for every key there, which becomes that label, or those labels. A
role whose status lacks the path lacks the metric. docs/monitoring.md lists them all.
"""

from typing import Literal, NamedTuple

from .._enums import Phase, RegionStatus


class Entry(NamedTuple):
    """A summary's figure is a Durations. A gauge with `states` is 1 for the state that holds."""

    name: str
    kind: Literal["counter", "gauge", "summary"]
    path: str
    about: str
    states: tuple[str, ...] = ()
    scale: float = 1


def _counters(prefix: str, place: str, **abouts: str) -> list[Entry]:
    """Those named as in the status."""
    return [
        Entry(f"{prefix}_{key}_total", "counter", f"{place}/{key}", about)
        for key, about in abouts.items()
    ]


def _gauges(prefix: str, place: str, **abouts: str) -> list[Entry]:
    return [
        Entry(f"{prefix}_{key}", "gauge", f"{place}/{key}", about) for key, about in abouts.items()
    ]


_CHANNEL = "feeds/{channel}"
_FEED = f"{_CHANNEL}/feed"
_LINE = f"{_CHANNEL}/lines/{{line,address}}"
_PARTITION = "partitions/{partition}"
_CONNECTION = "connections/{source,region}"
_REGION = "regions/{region}"
_LIVENESS = tuple(RegionStatus)

_PROCESS = [
    Entry("info", "gauge", "info/{role,version}", "Always 1"),
    Entry("live", "gauge", "live", "Whether /livez passes"),
    Entry("ready", "gauge", "ready", "Whether /readyz passes"),
    Entry("unarchived_total", "counter", "unarchived", "Inputs that the archive lacks"),
    Entry("dropped_events_total", "counter", "dropped_events", "Events neither logged nor counted"),
    *_counters(
        "log_lines",
        "logs",
        suppressed="Warnings held back as repeats",
        dropped="Lines lost because standard error would not take them",
    ),
]
_CHANNELS = [
    Entry("channel_phase", "gauge", f"{_FEED}/phase", "What the handler is doing", tuple(Phase)),
    *_gauges(
        "channel",
        _FEED,
        current="Whether it keeps up, with every book whole",
        delayed="Whether its packets are long out of date",
    ),
    Entry("channel_queued_packets", "gauge", f"{_FEED}/queued", "Packets waiting behind a hole"),
    Entry(
        "channel_turn_age_seconds",
        "gauge",
        f"{_CHANNEL}/seconds_since_turn",
        "Since its thread last posted these figures",
    ),
    *_counters(
        "channel",
        _FEED,
        sessions="Sessions seen",
        delivered="Numbers delivered in order",
        duplicates="Later copies of a number",
        retransmitted="Numbers that only a re-request brought",
        gaps="Gaps given up on",
        missing="Numbers in those gaps",
        conflicts="Numbers that were delivered, and then came again with other bytes",
        too_old="Numbers that came too late to be used",
        rejected="Numbers refused as implausible",
        malformed="Datagrams not of the protocol",
        unknown_messages="Messages of an unknown type",
        processing_failures="Messages that could not be decoded or applied",
        queue_overflows="Times that the recovery queue was full",
    ),
    Entry("channel_issues_total", "counter", f"{_CHANNEL}/issues/{{kind}}", "Issues raised"),
    Entry(
        "channel_recoveries_total",
        "counter",
        f"{_CHANNEL}/recoveries/{{kind}}/{{result}}",
        "Attempts at recovery that have ended",
    ),
]
_LINES = [
    Entry("line_status", "gauge", f"{_LINE}/status", "Whether it is heard", _LIVENESS),
    Entry(
        "line_last_receipt_timestamp_seconds",
        "gauge",
        f"{_LINE}/last_receipt_ns",
        "When its last packet came",
        scale=1e-9,
    ),
    *_counters(
        "line",
        _LINE,
        packets="Packets",
        heartbeats="Heartbeats",
        received="Numbers that it brought",
        wins="Numbers that it brought first",
        socket_drops="Datagrams that the kernel had no room for",
    ),
    *_gauges("line", _LINE, missed="Numbers that only others have brought so far"),
    Entry("line_lead_seconds", "summary", f"{_LINE}/lead_ns", "Its margin when it won"),
]
_LOADING = [
    *_counters(
        "loader",
        "channels/{channel}",
        trades="Trades relayed",
        quotes="Quotes relayed",
        gaps="Gaps passed on to the partitions",
        not_relayed="Rows that could not be relayed",
    ),
    *_gauges("loader", "channels/{channel}", late="Whether its event times are far from the clock"),
    *_counters(
        "relay",
        "sent/{partition}",
        messages="Messages numbered",
        packets="Packets sent",
        resent="Packets sent again on request",
        unsent="Copies that the system would not take",
    ),
    Entry(
        "relay_refused_requests_total",
        "counter",
        "refused_requests/{reason}",
        "Re-requests that were not answered",
    ),
]
_PROCESSING = [
    *_gauges("partition", _PARTITION, stale="Whether it, or its exchange, is behind or silent"),
    Entry(
        "partition_unscaled_symbols",
        "gauge",
        f"{_PARTITION}/unscaled",
        "Symbols that lack their display factor, and so have no price",
    ),
    *_counters(
        "partition",
        _PARTITION,
        trades="Trades applied",
        quotes="Quotes seen",
        repeated="Trades skipped because a restarted loader sent them again",
        unnamed="Trades of a symbol whose name was lost",
        refused="Trades that VWAP refused",
        late="Trades that came too late for every window",
        gaps="Gaps on the paths from the loader",
        missing="Messages in those gaps",
        upstream_gaps="Gaps that the loader reported",
        restarts="Restarts of the loader",
        reloads="Times that it took its peer's better state",
    ),
    Entry(
        "partition_delay_seconds",
        "summary",
        f"{_PARTITION}/delay_ns",
        "Since the loader's receipt, by the two hosts' clocks",
    ),
    Entry(
        "partition_peer_agreement",
        "gauge",
        f"{_PARTITION}/peer/state",
        "How its state last stood to its peer's",
        ("same", "better", "worse", "different"),
    ),
    Entry("peer_unreachable", "gauge", "peer_unreachable", "Whether its peer is no standby"),
]
_PUBLISHING = [
    *_gauges(
        "publish",
        "publishing",
        symbols="Symbols with a value",
        connections="Subscribers connected",
        nats_connected="Whether NATS is connected",
    ),
    *_counters(
        "publish",
        "publishing",
        intervals="Rounds of publishing",
        changes="Values that changed",
        read_failures="Rounds in which the values could not be read",
        refused_tokens="Requests with a missing or wrong token",
        refused_origins="Requests from another site's page",
        connections_accepted="Subscribers accepted",
        connections_refused="Subscribers past max_connections",
        requests="Subscribers' requests",
        bad_requests="Those that were refused",
        values_sent="Values sent over WebSockets",
        messages_sent="Messages sent over WebSockets",
        stalled_intervals="Rounds that a slow subscriber sat out",
        nats_values_sent="Values sent to NATS",
        nats_requests="Requests through NATS",
        nats_bad_requests="Those that were refused",
        nats_errors="Errors that the NATS client reported",
    ),
    Entry(
        "publish_nats_connects_total",
        "counter",
        "publishing/nats_connections",
        "Times that NATS was connected",
    ),
]
_CONNECTIONS = [
    Entry("source_connected", "gauge", f"{_CONNECTION}/connected", "Whether it is connected"),
    Entry(
        "source_last_frame_timestamp_seconds",
        "gauge",
        f"{_CONNECTION}/last_frame_ns",
        "When its last frame came",
        scale=1e-9,
    ),
    *_counters(
        "source",
        _CONNECTION,
        frames="Frames received",
        trades="Trades in them",
        unreadable="Frames that could not be parsed",
        reconnects="Times that it connected again",
    ),
    *_counters("ingest", "relay", messages="Messages numbered for the arbiters"),
    *_gauges("ingest", "relay", arbiters="Arbiters connected"),
]
_REGIONS = [
    Entry("region_status", "gauge", f"{_REGION}/status", "Whether it is heard", _LIVENESS),
    Entry(
        "region_silence_seconds",
        "gauge",
        f"{_REGION}/seconds_since_last_message",
        "Since its last message",
    ),
    *_counters(
        "region",
        _REGION,
        messages="Copies received",
        first_arrivals="Those that came first",
        duplicates="Those that did not",
        replayed="Copies that it had sent before",
        inverted_arrivals="Copies stamped before the copy that was emitted",
        unreadable="Copies from its node that could not be read",
    ),
    Entry(
        "region_rolling_win_ratio",
        "gauge",
        f"{_REGION}/rolling_win_percentage",
        "Its share of the latest first arrivals",
        scale=0.01,
    ),
    Entry(
        "region_lag_seconds", "summary", f"{_REGION}/lag_ns", "How far behind it was when it lost"
    ),
    Entry(
        "region_delay_seconds",
        "gauge",
        f"{_REGION}/delay_ns",
        "How old its latest trade or heartbeat was on receipt",
        scale=1e-9,
    ),
    Entry(
        "region_clock_accuracy_seconds",
        "gauge",
        f"{_REGION}/clock_accuracy_ns",
        "What its node states of its clock",
        scale=1e-9,
    ),
]
_STREAM = [
    *_counters(
        "stream",
        "stream",
        trades="Trades delivered",
        gaps="Gaps given up on",
        missing="Ids in those gaps",
        conflicts="Times that different trades came under one id",
        refused="Copies with an impossible value, or a wild id or time",
        late="Trades that came after their turn",
        too_old="Copies too old to be judged",
        capacity_evictions="Signatures evicted inside the TTL",
        callback_failures="Times that the callback raised",
    ),
    *_gauges(
        "stream",
        "stream",
        open_gaps="Gaps that may yet be filled",
        held="Trades waiting behind them",
        saturated="Whether the cache has ever evicted inside the TTL",
    ),
    *_counters(
        "store",
        "store",
        loads="Loads into the store",
        failures="Those that failed",
        unjournalled="Records that its journal lacks",
    ),
]

CATALOG = [
    *_PROCESS,
    *_CHANNELS,
    *_LINES,
    *_LOADING,
    *_PROCESSING,
    *_PUBLISHING,
    *_CONNECTIONS,
    *_REGIONS,
    *_STREAM,
]
