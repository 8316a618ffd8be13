"""The same frames give the same rows live, from that run's archive, and from other recordings."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from support.live import eventually
from support.venues import Venue
from tickweave import LastTrade, Trade, TradeStream, read_batches
from tickweave._venues.websocket import WEBSOCKET_VENUES
from tickweave._venues.websocket_venue import Message, WebSocketVenue
from tickweave._websocket.config import Source
from tickweave._websocket.journal import Journal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MIDNIGHT_MS = 1_772_496_000_000  # between 2 and 3 March 2026

# A step has the regions that bring a trade, its id, its milliseconds from midnight, and its size.
STEPS = [
    *(("ab", number, number - 5001, 1) for number in (100, 101, 102, 103)),
    ("b", 104, -4001, 2),
    ("a", 105, -3001, 3),
    ("ab", 106, -2001, 4),
    ("ab", 109, 1001, 5),  # after a hole that spans midnight
    ("ab", 106, -2001, 4),  # a replay
    ("ab", 110, 1101, 6),
    ("a", 111, 1201, 7),
    ("b", 111, 1201, 8),  # a conflict
    ("ab", 112, 1301, 9),
    ("ab", 113, 1401, 0),  # an impossible size
    ("ab", 114, 1501, 10),
    *(("ab", number, 5000 + number, 10 + number) for number in (1, 2, 3)),  # a restart
]
GAPS = [
    (2, "late_join", None, None),
    (2, "lost", 107, 108),
    (3, "conflict", 111, 111),
    (3, "lost", 107, 108),
    (3, "restart", 115, None),
    (3, "unreadable", 113, 113),
]


def coinbase(number, milliseconds, size):
    time = datetime.fromtimestamp(milliseconds / 1000, UTC).strftime("%FT%T.%fZ")
    frame = {"type": "match", "trade_id": number, "product_id": "X", "side": "buy", "time": time}
    return frame | {"price": "1.5", "size": str(size)}


def binance(number, milliseconds, size):
    frame = {"e": "trade", "s": "X", "t": number, "T": milliseconds, "m": True}
    return frame | {"p": "1.5", "q": str(size)}


def made_up(number, milliseconds, size):
    return [number, milliseconds, str(size)]


def parse_made_up(frame):
    if not isinstance(fields := json.loads(frame), list):
        return Message("other")
    number, milliseconds, size = fields
    return Message("deal", "deals", Trade("X", number, milliseconds * 10**6, "1.5", size, "sell"))


MADE_UP = WebSocketVenue(
    name="made_up",
    parse=parse_made_up,
    streams=("deals",),
    signs=re.compile(b"made_up"),
    subscription=lambda symbols, stream: {stream: symbols},
    idle_seconds=60,
)


def loaded(paths):
    """Return the trades and gaps with their dates, but for the gap at the end of a live run."""
    trades, gaps = [], []
    for batch in read_batches(sorted(paths)):
        for row in batch.rows.to_pylist():
            if batch.table == "trades":
                names = "ts_event", "symbol", "trade_id", "price", "size", "side", "flags"
                trades.append((batch.date.day, *map(row.get, names)))
            elif batch.table == "gaps" and row["reason"] != "cut":
                names = "reason", "gap_start", "gap_end", "ts_event_start", "ts_event_end"
                gaps.append((batch.date.day, *map(row.get, names)))
    return sorted(trades), sorted(gaps)


def frames_read(stream):
    return [each["frames"] for each in stream.status()["connections"].values()]


def play_live(folder, name, frames):
    journal = Journal(folder / "journal")
    with Venue() as venue:
        regions = {region: venue.url(region) for region in "ab"}
        source = {"venue": name, "symbols": ["X"], "regions": regions, "idle_seconds": 60}
        with TradeStream(journal.take, [source], archive=folder / "archive") as stream:
            venue.wait_for("a", "b")
            counts = dict.fromkeys("ab", 1)
            for names, frame in frames:
                for region in names:
                    venue.send(region, [frame])
                    counts[region] += 1
                    eventually(lambda: frames_read(stream) == list(counts.values()))
                eventually(lambda: not stream.status()["stream"]["held"])
    journal.turn_over().result()
    journal.appender.stop()


@pytest.mark.parametrize("make", [coinbase, binance, made_up])
def test_the_same_frames_give_the_same_trades_gaps_and_dates(tmp_path, monkeypatch, make):
    monkeypatch.setitem(WEBSOCKET_VENUES, MADE_UP.name, MADE_UP)
    frames, clock_ms = [], 0
    for regions, number, offset_ms, size in STEPS:
        frame = json.dumps(make(number, MIDNIGHT_MS + offset_ms, size), separators=(",", ":"))
        frames.append((regions, frame))
        for region in regions:
            clock_ms = max(clock_ms, MIDNIGHT_MS + offset_ms) + 1
            with (tmp_path / f"{region}.txt").open("a") as recording:
                if not recording.tell():
                    print(f"wss://{make.__name__}.invalid <-> {clock_ms // 1000}", file=recording)
                print(f"{clock_ms / 1000:.3f}: {frame}", file=recording)
    play_live(tmp_path, make.__name__, frames)

    trades, gaps = live = loaded(tmp_path.glob("journal/*/*/*.jsonl"))
    assert [(day, int(number)) for day, _, _, number, *_ in trades] == [
        *((2, number) for number in range(100, 107)),
        *((3, number) for number in (109, 110, 111, 112, 114, 1, 2, 3)),
    ]
    assert [gap[:4] for gap in gaps] == GAPS
    assert loaded(tmp_path.glob("archive/*/*/*.txt")) == live
    assert loaded(tmp_path.glob("*.txt")) == live


def read_plainly(frame):
    """Return what a real frame holds, by the venues' documents."""
    data = json.loads(frame)
    data = data.get("data", data)
    if data.get("type") == "heartbeat":
        return [(data["product_id"], data["last_trade_id"])]
    if data.get("type") in ("match", "last_match"):
        time = datetime.fromisoformat(data["time"])
        time_ns = int(time.replace(microsecond=0).timestamp()) * 10**9 + time.microsecond * 1000
        side, is_history = {"buy": "sell", "sell": "buy"}[data["side"]], data["type"] != "match"
        amounts = Decimal(data["price"]), Decimal(data["size"])
        return [(data["product_id"], data["trade_id"], time_ns, *amounts, side, is_history)]
    if data.get("e") == "aggTrade":
        amounts, side = (Decimal(data["p"]), Decimal(data["q"])), "sell" if data["m"] else "buy"
        return [(data["s"], data["a"], data["T"] * 10**6, *amounts, side, False)]
    return []


def comparable(item):
    if isinstance(item, LastTrade):
        return item.symbol, item.trade_id
    amounts = Decimal(item.price), Decimal(item.size)
    return item.symbol, item.trade_id, item.ts_event, *amounts, item.side, item.is_history


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("coinbase-exchange-20210417.txt", {"venue": "coinbase"}),
        ("binance-futures-20210722.txt", {"venue": "binance", "stream": "aggTrade"}),
    ],
)
def test_the_parser_reads_every_real_frame(captures, name, source):
    parse = Source(symbols=["X"], **source).subscription().parse
    frames = re.findall(r"^[\d.]+: (.*)$", (captures / "crypto" / name).read_text(), re.MULTILINE)
    expected = list(map(read_plainly, frames))
    assert sum(map(len, expected)) > 50
    assert [list(map(comparable, parse(frame))) for frame in frames] == expected


def test_reading_a_recording_imports_no_websocket_client(tmp_path):
    (tmp_path / "a.txt").write_text(f"1772496000: {json.dumps(binance(1, MIDNIGHT_MS, 1))}\n")
    program = "import sys, tickweave as t; list(t.read_batches(sys.argv[1])); print(*sys.modules)"
    command = [sys.executable, "-c", program, tmp_path / "a.txt"]
    modules = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert not {"picows", "aiohttp", "tickweave._websocket"} & set(modules)
