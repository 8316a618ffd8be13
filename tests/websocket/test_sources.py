"""A TradeStream's own connections, to venues on loopback; and its archive."""

import asyncio
import gc
import json
import os
import re
import signal
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace

import picows
import pytest

from support.live import eventually
from support.publishing import make_certificate
from support.venues import START_NS, Venue, heartbeat, match, matches, on_the_wire, story
from tickweave import InputError, Trade, TradeStream, load, read_batches
from tickweave._net import retries
from tickweave._net.tls import serving_context


class Listening(ExitStack):
    def __init__(self, **options):
        super().__init__()
        self.venue, self.items = self.enter_context(Venue(**options)), []

    def start(self, source, regions="ab", **settings):
        source = source | {"regions": {name: self.venue.url(name) for name in regions}}
        self.stream = self.enter_context(TradeStream(self.items.append, [source], **settings))
        self.venue.wait_for(*regions)
        return self

    def connection(self, name="a"):
        found = self.stream.status()["connections"]
        return next(each for key, each in found.items() if key.endswith(f"/{name}"))

    def play(self, regions, frames):
        """It has read them all on return."""
        wanted = {name: max(self.connection(name)["frames"], 1) + len(frames) for name in regions}
        self.venue.send(regions, frames)
        eventually(
            lambda: all(self.connection(n)["frames"] >= count for n, count in wanted.items())
        )


COINBASE = {"venue": "coinbase", "symbols": ["BTC-USD"]}
FUTURES = {"venue": "binance", "symbols": ["BTCUSDT"], "stream": "aggTrade"}


@pytest.fixture
def listening():
    with Listening() as made:
        yield made


def recorded_frames(path):
    return re.findall(r"^[\d.]+: (.*)$", path.read_text(), re.MULTILINE)


def stored_trades(inputs):
    columns = "symbol", "trade_id", "ts_event", "price", "size", "side"
    rows = (row for b in read_batches(inputs) if b.table == "trades" for row in b.rows.to_pylist())
    return Counter(tuple(row[name] for name in columns) for row in rows)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("coinbase-exchange-20210417.txt", COINBASE),
        (
            "binance-futures-20210722.txt",
            {"venue": "binance", "symbols": ["X"], "stream": "aggTrade"},
        ),
    ],
)
def test_a_real_recording_gives_live_what_it_loads_as_and_so_does_its_archive(
    captures, listening, tmp_path, name, source
):
    frames, expected = (
        recorded_frames(captures / "crypto" / name),
        stored_trades(captures / "crypto" / name),
    )
    symbols = set(re.findall(r'"(?:product_id|s)": ?"(.*?)"', "".join(frames)))
    listening.start(source | {"symbols": sorted(symbols)}, archive=tmp_path, hole_wait_seconds=60)
    listening.play("a", [frame for index, frame in enumerate(frames) if index % 3])
    listening.play("b", frames)
    assert listening.connection("b")["unreadable"] == 0
    listening.stream.stop()
    assert expected.total() > 50 and expected == Counter(
        (
            t.symbol,
            str(t.trade_id),
            t.ts_event,
            Decimal(t.price) * 10**9,
            Decimal(t.size) * 10**8,
            t.side,
        )
        for t in listening.items
    )
    [whole] = tmp_path.glob("*/b/*.txt")
    assert recorded_frames(whole)[1:] == frames
    assert stored_trades(sorted(tmp_path.glob("*/*/*.txt"))) == expected


def parse_bequant(frame):
    message = json.loads(frame)
    if message.get("method") not in ("updateTrades", "snapshotTrades"):
        return []
    return [
        Trade(
            message["params"]["symbol"],
            str(each["id"]),
            round(datetime.fromisoformat(each["timestamp"]).timestamp() * 1000) * 10**6,
            each["price"],
            each["quantity"],
            each["side"],
            is_history=message["method"] == "snapshotTrades",
        )
        for each in message["params"]["data"]
    ]


def test_a_users_parser_merges_four_real_connections(captures, listening):
    files = sorted((captures / "crypto").glob("bequant-*-conn?.txt"))
    listening.start(
        {"name": "bequant", "parser": parse_bequant, "subscribe": ["hello"]},
        "abcd",
        ttl_seconds=600,
    )
    ids = set()
    for region, path in zip("abcd", files, strict=True):
        listening.play(region, frames := recorded_frames(path))
        ids |= {t.trade_id for frame in frames for t in parse_bequant(frame) if not t.is_history}
    assert sorted(each.trade_id for each in listening.items) == sorted(ids) and len(ids) >= 10


@pytest.mark.parametrize("kind", [int, str])
def test_a_frame_that_lists_trades_newest_first_gives_all_in_rising_order(listening, kind):
    def parse(frame):
        listed = json.loads(frame)
        return [
            Trade("X", kind(n), START_NS + n, "1", "1") for n in listed if isinstance(listed, list)
        ]

    listening.start({"name": "own", "parser": parse, "subscribe": ["hello"]})
    listening.play("ab", ["[3, 2, 1]", "[6, 5, 4]"])
    listening.stream.stop()
    assert [int(each.trade_id) for each in listening.items] == [1, 2, 3, 4, 5, 6]


def test_coinbase_is_asked_for_heartbeats_which_keep_a_quiet_symbol_alive_until_they_stop(
    listening,
):
    listening.start(COINBASE | {"idle_seconds": 1.0}, "a", silence_threshold_seconds=1.0)
    [request] = map(json.loads, listening.venue.requests["a"])
    assert request == {
        "type": "subscribe",
        "product_ids": ["BTC-USD"],
        "channels": ["matches", "heartbeat"],
    }
    listening.play("a", [match(1)])
    started_ns = listening.connection()["last_frame_ns"]
    eventually(
        lambda: (
            listening.play("a", [heartbeat(1)])
            or listening.connection()["last_frame_ns"] > started_ns + 1.5e9
        )
    )
    assert listening.stream.status()["regions"]["a"]["status"] == "ACTIVE"
    assert (story(listening.items), listening.connection()["reconnects"]) == ([(1, 1)], 0)
    listening.venue.wait_for("a", connections=2)
    assert story(listening.items) == [(1, 1), ("reconnect", 2, None)]


def test_binance_has_its_pings_echoed_and_is_left_when_it_warns_of_shutdown(listening):
    listening.start({"venue": "binance", "symbols": ["BTCUSDT"], "keep_alive_seconds": 0.05}, "a")
    venue = listening.venue
    assert json.loads(venue.requests["a"][0])["params"] == ["btcusdt@trade"]
    venue.ping("a", b"1234")
    eventually(lambda: venue.pongs["a"] == [b"1234"] and venue.pings["a"])
    fields = {"s": "BTCUSDT", "p": "1", "q": "2", "T": START_NS // 1000, "m": True}
    frames = [
        {"e": "trade", "t": 7, **fields},
        {"e": "aggTrade", "a": 3, **fields},
        {"e": "serverShutdown"},
    ]
    venue.send("a", list(map(json.dumps, frames)))
    venue.wait_for("a", connections=2)
    assert story(listening.items) == [(7, 7), ("reconnect", 8, None)]
    assert (listening.items[0].ts_event, listening.items[0].side) == (START_NS, "sell")


def test_binances_prints_off_the_book_and_symbols_beyond_ascii(listening, tmp_path):
    listening.start({"venue": "binance", "symbols": ["币安USDT"]}, "a", archive=tmp_path)
    assert json.loads(listening.venue.requests["a"][0])["params"] == ["币安usdt@trade"]
    fields = {"e": "trade", "s": "币安USDT", "T": START_NS // 10**6, "m": True}
    kinds = [("MARKET", "1"), ("INSURANCE_FUND", "2"), ("NA", "0"), ("MARKET", "4")]
    frames = [fields | {"t": n, "X": x, "p": p, "q": p} for n, (x, p) in enumerate(kinds, 1)]
    listening.play("a", [json.dumps(each, ensure_ascii=False) for each in frames])
    listening.stream.stop()
    assert story(listening.items) == [(1, 2), ("closed", 3, 3), (4, 4)]
    assert [each.condition for each in listening.items[:2]] == [None, "insurance_fund"]
    tables = {b.table: b.rows.to_pylist() for b in read_batches(list(tmp_path.glob("*/a/*.txt")))}
    assert [(row["symbol"], row["seq"], row["conditions"]) for row in tables["trades"]] == [
        ("币安USDT", 1, []),
        ("币安USDT", 2, ["insurance_fund", "non_printable"]),
        ("币安USDT", 4, []),
    ]
    assert [(row["reason"], row["gap_start"]) for row in tables["gaps"]] == [("cut", 5)]


def test_acknowledgements_and_pongs_are_no_life(listening, caplog):
    source = FUTURES | {"keep_alive_seconds": 0.02}
    listening.start(source, "a", silence_threshold_seconds=0.1)
    eventually(lambda: listening.venue.pings["a"] > 2)
    eventually(lambda: "'a' is NEVER_SEEN: it is connected, but brings no new" in caplog.text)
    status = listening.stream.status()
    assert (status["regions"]["a"]["status"], status["stale_sources"]) == (
        "NEVER_SEEN",
        ["binance"],
    )


def test_a_second_unreadable_frame_within_a_second_is_a_break_too(listening):
    listening.start(COINBASE, "a").play("a", [match(1), "{", match(2), "{"])
    told = [(1, 1), ("reconnect", 2, None), ("closed", 2, 1), (2, 2), ("reconnect", 3, None)]
    eventually(lambda: story(listening.items) == told)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_an_error_and_cannot_stop_its_parents_stream(listening):
    listening.start(COINBASE, "a").play("a", [heartbeat(1)])
    if (child := os.fork()) == 0:
        signal.alarm(20)
        try:
            listening.stream.stop()
            listening.stream.status()
        except RuntimeError as error:
            os._exit(0 if "before a fork" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    listening.play("a", [match(2)])
    assert story(listening.items) == [(2, 2)]


def test_a_venues_own_keep_alive_is_sent_and_its_refusal_is_logged(listening, caplog):
    listening.start(COINBASE | {"keep_alive": "ping", "keep_alive_seconds": 0.02}, "a")
    eventually(lambda: listening.venue.requests["a"].count("ping") >= 2)
    listening.venue.send(
        "a", ['{"type": "error", "message": "Failed", "reason": "no such product"}']
    )
    eventually(lambda: "coinbase/a: the venue says 'Failed no such product'" in caplog.text)


def test_a_message_in_fragments_is_one_frame_and_text_that_is_not_utf8_is_unreadable(
    listening, tmp_path
):
    frame = match(2).encode()
    parts = [(0x01, frame[:9]), (0x89, b"ping"), (0x00, frame[9:30]), (0x80, frame[30:])]
    listening.start(COINBASE, "a", archive=tmp_path).play("a", [match(1)])
    listening.venue.write("a", b"".join(on_the_wire(*p) for p in [*parts, (0x81, b"{\xff}")]))
    eventually(lambda: listening.connection()["unreadable"] and listening.venue.pongs["a"])
    listening.stream.stop()
    assert story(listening.items) == [(1, 2), ("reconnect", 3, None)]
    [path] = tmp_path.glob("*/a/*.txt")
    assert recorded_frames(path)[2:] == [match(2), '{"base64":"e/99"}']


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (on_the_wire(0x80, b"{}"), "the fragments of a message came out of order"),
        (on_the_wire(0x88, (1001).to_bytes(2)), "the connection closed, with code 1001"),
        (on_the_wire(0x88, b""), "the connection closed, with code 0"),
        (on_the_wire(0x88, (4004).to_bytes(2) + b"Too many"), "with code 4004 and 'Too many'"),
        (b"\x81\x7f" + (17 << 20).to_bytes(8), "exceeding max allowed size"),
        (on_the_wire(0x83, b""), "invalid opcode"),
    ],
)
def test_a_connection_that_ends_or_goes_wrong_is_named_and_made_again(
    listening, caplog, data, words
):
    listening.start(COINBASE, "a").venue.write("a", data)
    listening.venue.wait_for("a", connections=2)
    assert words in caplog.text and {each.name for each in caplog.records} == {"tickweave"}


def test_a_venue_is_reached_over_tls_only_if_its_certificate_is_trusted(tmp_path, caplog):
    files = make_certificate(tmp_path, ["127.0.0.1"])
    with Listening(tls=serving_context(files["certificate"], files["key"])) as listening:
        for region, host, ca in ("b", "127.0.0.1", None), ("c", "localhost", files["ca"]):
            source = COINBASE | {"regions": {region: listening.venue.url(region, host)}, "ca": ca}
            with TradeStream(print, [source]):
                eventually(lambda r=region: re.search(f"/{r}: .*VERIFY_FAILED", caplog.text))
        listening.start(COINBASE | {"ca": files["ca"]}, "a").play("a", matches(1, 3))
        listening.stream.stop()
    assert story(listening.items) == [(1, 3)] and listening.venue.connections == {"a": 1}


def test_a_connection_that_has_ended_is_freed_without_the_collector(listening):
    def count():
        return sum(type(each) is picows.WSTransport for each in gc.get_objects())

    listening.start(COINBASE, "a")
    listening.callback(gc.enable)
    gc.disable()
    gc.collect()
    before = count()
    listening.venue.drop("a")
    listening.venue.wait_for("a", connections=2)
    assert count() == before > 0


def test_stopping_does_not_wait_for_a_backlog_behind_a_slow_callback():
    calls, is_called, may_return = [], threading.Event(), threading.Event()

    def slow(trade):
        calls.append(trade.trade_id)
        is_called.set()
        may_return.wait(60)

    frames = [heartbeat(7), *matches(8, 200)]
    with Venue() as venue, TradeStream(slow, [COINBASE | {"regions": {"a": venue.url("a")}}]) as s:
        venue.wait_for("a")
        venue.write("a", b"".join(on_the_wire(0x81, each.encode()) for each in frames))
        assert is_called.wait(60)
        [connection] = s._merging._connections.values()
        with ThreadPoolExecutor() as pool:
            stopped = pool.submit(s.stop)
            eventually(lambda: connection._reader.is_halted)
            may_return.set()
            stopped.result()
    assert calls == [8]


def test_another_thread_may_stop_it_while_it_starts():
    with Venue() as venue, ThreadPoolExecutor() as pool:
        for _ in range(10):
            source = COINBASE | {"regions": {"a": venue.url("a")}}
            stream = TradeStream(print, [source], max_signatures=100)
            started = pool.submit(stream.start)
            while stream._thread.ident is None:
                pass
            stream.stop()
            started.result()
            stream.stop()
            assert not stream._thread.is_alive()


@pytest.mark.parametrize(
    ("parser", "words"),
    [(iter, "what a parser returns must be a list"), (sys.exit, "SystemExit")],
)
def test_a_parsers_failure_is_named_and_ends_nothing(listening, caplog, parser, words):
    listening.start({"name": "own", "parser": parser, "subscribe": ["hi"]}, "a").play("a", ["{}"])
    assert words in caplog.text and listening.connection()["unreadable"] == 2


def test_json_in_a_binary_frame_is_archived_as_json(listening, tmp_path):
    frames = [match(1), match(2, side=""), '{"type": "x"}']
    listening.start(COINBASE, "a", archive=tmp_path).play("a", [each.encode() for each in frames])
    listening.stream.stop()
    assert recorded_frames(next(tmp_path.glob("*/a/*.txt")))[1:] == frames


def test_waits_between_connections_grow(monkeypatch):
    waits, sleep = [], asyncio.sleep

    async def note(seconds):
        waits.append(seconds)
        await sleep(0)

    monkeypatch.setattr(retries, "asyncio", SimpleNamespace(sleep=note))
    with Venue() as venue:
        venue.refused.add("a")
        with TradeStream(print, [COINBASE | {"regions": {"a": venue.url("a")}}]):
            eventually(lambda: len(waits) >= 9)
    assert waits[0] <= 0.25 < 1 <= waits[3] <= 2 < 7.5 <= waits[8] <= 15


def test_any_frame_is_archived_and_a_bad_one_costs_only_itself(listening, tmp_path):
    odd = [
        b"\xff\0",
        "pong\n2: {}",
        "{broken",
        match(3, price=[]),
        json.dumps(json.loads(match(4)), indent=1),
    ]
    listening.start(COINBASE, "a", archive=tmp_path / "frames").play("a", [*matches(1, 2), *odd])
    assert listening.connection()["unreadable"] == 4
    listening.stream.stop()
    assert story(listening.items) == [(1, 2), ("reconnect", 3, None), ("lost", 3, 3), (4, 4)]
    [path] = tmp_path.glob("frames/coinbase/a/*.txt")
    assert recorded_frames(path)[3:5] == ['{"base64":"/wA="}', '{"text":"pong\\n2: {}"}']
    report = load(path, store=tmp_path / "store", feed="x")
    assert (
        report.partitions[0].rows["trades"],
        report.partitions[0].missing,
        len(report.warnings),
    ) == (3, 1, 2)
    path.write_text(path.read_text().replace("frames 2", "frames 3"))
    with pytest.raises(InputError, match="a later version"):
        load(path, store=tmp_path / "store", feed="x")


def test_an_archive_that_cannot_be_written_is_counted_and_stalls_nothing(
    listening, tmp_path, caplog
):
    (tmp_path / "coinbase").write_text("in the way")
    listening.start(COINBASE, "a", archive=tmp_path).play("a", matches(1, 5))
    eventually(lambda: listening.stream.status()["unarchived"] == 6 and len(listening.items) == 5)
    assert "the archive is losing records" in caplog.text


@pytest.mark.parametrize(
    ("source", "settings", "words"),
    [
        (COINBASE, {}, "source 'coinbase': give regions"),
        (COINBASE | {"regions": {"a": "http://x"}}, {}, "a URL must be ws://"),
        (COINBASE | {"regions": {"../a": "ws://x"}}, {}, "region '../a' must be up to 64"),
        (COINBASE | {"regions": {"a": "http://u:secret@x/?key=secret"}}, {}, "not 'http://x/'"),
        (COINBASE | {"regions": {"a": "ws://u:secret@x"}}, {}, "cannot have a user name"),
        ({"name": "x", "parser": "asyncio:sleep"}, {}, "a function that is not async"),
        (FUTURES | {"regions": {"a": "wss://fstream.binance.com/ws"}}, {}, "only at wss://"),
        ({"venue": "kraken"}, {}, "venue must be one of coinbase, binance"),
        ({"name": "x", "parser": "absent:parse"}, {}, "parser: cannot find 'absent:parse'"),
        ({"venue": "coinbase", "symbol": ["X"]}, {}, "did you mean 'symbols'"),
        (COINBASE, {"hole_wait": 1}, "did you mean 'hole_wait_seconds'"),
        (COINBASE, {"stamped_on": "venue"}, "stamped_on must be one of arbiter, nodes"),
    ],
)
def test_a_mistake_is_named(source, settings, words):
    with pytest.raises(InputError, match=re.escape(words)):
        TradeStream(print, [source], **settings)
