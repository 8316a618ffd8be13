"""A store's tables, merged back into rows in the order of their feed."""

import random
import struct
from collections import defaultdict

import numpy as np
import pytest

from support import cme, itch
from support.needs import ROOT
from support.pcaps import ethernet, pcap
from support.stores import write_capture
from tickweave import InputError, RowFlag, load, read_store
from tickweave._files import batches
from tickweave._files.options import Options
from tickweave._replay import stored_day
from tickweave._replay.blocks import FIRST_WORD, BookKind
from tickweave._replay.stored import is_store, read_store_blocks, read_vendor_blocks
from tickweave._replay.wire import NOTE
from tickweave._tables import row_fields
from tickweave._tables.row_fields import KINDS, NAMES
from tickweave._tables.schemas import MESSAGE_TABLES, SCHEMAS
from tickweave._tables.selection import Selection

RELEASED = ROOT / "tests/released/3d904c3"
DAY_NS = 86_400 * 10**9


def value_of(block, name, source, number):
    if name == "trade_id" and block.trade_ids:
        return block.trade_ids[number]
    if name == "conditions":
        return block.conditions[number] if block.conditions else row_fields.read_conditions(number)
    if number == source.null:
        return None
    if source.form:
        return {"text": row_fields.read_text, "digits": str}[source.form](number)
    if name == "display_factor":
        return struct.unpack("d", struct.pack("Q", number))[0]
    if name == "message_type":
        if number >= FIRST_WORD:
            return block.words[number - FIRST_WORD]
        return row_fields.message_type(number) if number else None
    names = {"symbol": block.symbols, "session": block.sessions, **NAMES}
    if name in names and name != "flags":
        return names[name][number] if number < len(names[name]) else None
    is_signed = source.null and name != "level"
    return (number ^ source.null) - source.null if is_signed else number


def as_dicts(blocks):
    """Return each row's table and columns. A gap's reason is under `event`."""
    found = []
    for block in blocks:
        for values in block.rows[block.rows["kind"] != NOTE].tolist():
            row = dict(zip(block.rows.dtype.names, values, strict=True))
            table, channel = KINDS[row["kind"]], block.channels[row["channel"]]
            if table == "gap":
                sources = {name: row_fields.SPANS[name] for name in ("seq", "last", "symbol")}
            else:
                sources = row_fields.sources(table, channel.protocol, tuple(SCHEMAS[table].names))
            columns = {n: value_of(block, n, s, row[s.field]) for n, s in sources.items()}
            columns |= {"channel": channel.name, "venue": channel.venue}
            found.append({"table": table, "row": row, "columns": columns, **columns})
    return found


def replay(store, symbols=None, start=None, end=None, **options):
    return as_dicts(read_store_blocks(store, Selection.of(symbols, start, end), **options))


def outline(rows):
    """Return each gap's reason and numbers, and each stretch of other rows as its first number."""
    found = []
    for at, each in enumerate(rows):
        if each["table"] == "gap":
            found.append((NAMES["gap_reason"][each["row"]["event"]], each["seq"], each["last"]))
        elif each["flags"] & (RowFlag.SNAPSHOT | RowFlag.CARRIED):
            found.append("clear" if each["table"] == "book" else "carried")
        elif not at or not isinstance(found[-1], int):
            found.append(each["seq"])
    return found


def assert_holds_the_tables(rows, store):
    """Every stored message comes once, with its values, and each table keeps its order."""
    for table in MESSAGE_TABLES:
        given, stored = defaultdict(list), defaultdict(list)
        for each in rows:
            if each["table"] == table and each["seq"]:
                given[each["channel"]].append(each["columns"])
        for each in read_store(store, table).to_pylist():
            if each["seq"] is not None:
                stored[each["channel"]].append(each)
        assert given.keys() == stored.keys()
        for channel, own in given.items():
            names = list(own[0])
            assert [[each[name] for name in names] for each in own] == [
                [each[name] for name in names] for each in stored[channel]
            ]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(stored_day, "BATCH_ROWS", 16)
    monkeypatch.setattr(batches, "BATCH_ROWS", 2048)


def cme_line(messages, first=1, start_ns=cme.START_NS):
    times = range(start_ns, start_ns + 1000 * len(messages), 1000)
    pairs = enumerate(zip(times, messages, strict=True), first)
    return [(ns, cme.packet(number, ns, message)) for number, (ns, message) in pairs]


def cme_levels(count, start_ns=cme.START_NS):
    return [cme.level(1, 1 + n, time_ns=start_ns + 1000 * n) for n in range(count)]


def itch_day(path, day=0, session=1, lost=(), count=60):
    midnight_ns = itch.MIDNIGHT_NS + day * DAY_NS
    messages = [*itch.busy_day(count), itch.message("S", 0, 10**9, "C")]
    line = itch.line(
        messages, random.Random(1), lost=lost, session=session, midnight_ns=midnight_ns
    )
    return write_capture(path / f"{day}.pcap", line)


@pytest.mark.parametrize("feed", ["itch", "cme"])
def test_every_kind_of_message_comes_back_whole_and_in_order(tmp_path, small_batches, feed):
    line = cme_line(cme.ONE_OF_EACH[:15])
    if feed == "itch":
        line = itch.line(itch.GOLDEN_DAY, random.Random(1))
    load(write_capture(tmp_path / "a.pcap", line), store=tmp_path / "store", feed=feed)
    rows = replay(tmp_path / "store")
    assert_holds_the_tables(rows, tmp_path / "store")
    keys = [(each["seq"], each["seq_index"]) for each in rows if each["table"] != "gap"]
    assert keys == sorted(keys) and len(keys) > 15


@pytest.mark.parametrize("steps_back", [False, True])
def test_channels_go_by_time_and_each_by_its_numbers(tmp_path, small_batches, steps_back):
    """One channel has no trades, and one hardly anything else. The clock may step back."""
    chance, frames, numbers = random.Random(2), [], [0, 0, 0]
    for at in range(600):
        channel = chance.choices([0, 1, 2], [10, 10, 1])[0]
        numbers[channel] += 1
        time_ns = cme.START_NS + 10**8 * (at - 250 * (steps_back and at > 300))
        make = cme.trade if chance.random() < [0.3, 0, 0.9][channel] else cme.level
        message = make(channel + 1, numbers[channel], time_ns=time_ns)
        payload = cme.packet(numbers[channel], time_ns, message)
        frames.append((time_ns, ethernet((f"233.252.0.{channel + 1}", 5000 + channel), payload)))
    (tmp_path / "a.pcap").write_bytes(pcap(frames))
    load(tmp_path / "a.pcap", store=tmp_path / "store", feed="f")
    rows = [each for each in replay(tmp_path / "store") if each["table"] != "gap"]
    for channel, count in enumerate(numbers):
        own = [each["seq"] for each in rows if each["instrument_id"] == channel + 1]
        assert own == list(range(1, count + 1))
    times = [each["ts_proc"] for each in rows]
    assert steps_back or (times == sorted(times) and len(set(times)) > 500)


def test_feeds_go_by_time_and_keep_their_own_ids(tmp_path, small_batches):
    store = tmp_path / "store"
    load(itch_day(tmp_path, count=300), store=store, feed="a")
    start_ns = itch.MIDNIGHT_NS + itch.OPEN_NS
    lines = [f"{start_ns + 3000 * n},X,1.5,1,id-{n}\n" for n in range(100)]
    (tmp_path / "b.csv").write_text("ts_event,symbol,price,size,trade_id\n" + "".join(lines))
    load(tmp_path / "b.csv", store=store, feed="b")
    rows = replay(store)
    assert_holds_the_tables(rows, store)
    times = [each["ts_proc"] or each["ts_event"] for each in rows]
    assert times == sorted(times)
    assert is_store(store) and is_store(store / "feed=b") and not is_store(tmp_path)
    assert len(replay(store / "feed=b")) == len(replay(store, feed="b")) == 100


def test_a_gap_comes_before_the_rows_that_it_touches(tmp_path, small_batches):
    load(itch_day(tmp_path, lost={1, 2, 30, 31, 61}), store=tmp_path / "store", feed="f")
    rows = replay(tmp_path / "store")
    assert outline(rows) == [("late_join", 1, 2), 3, ("lost", 30, 31), 32]
    chosen = replay(tmp_path / "store", "CCC")
    assert {each["symbol"] for each in chosen} == {"CCC", None}
    assert sum(each["table"] == "gap" for each in chosen) == 2


def test_a_new_session_clears_the_books_and_an_absent_date_is_a_gap(tmp_path):
    store = tmp_path / "store"
    for day in 0, 1, 3:
        load(itch_day(tmp_path, day, session=day + 1), store=store, feed="f")
    assert outline(replay(store)) == [1, "clear", 1, ("lost", 0, 0), "clear", 1]
    second = replay(store, start="2026-03-03T12:00Z", end="2026-03-03T20:00Z")
    assert outline(second) == [1] and second[0]["ts_event"] > itch.MIDNIGHT_NS + DAY_NS
    with pytest.raises(InputError, match="the time range is empty"):
        replay(store, start="2026-03-07T01:00Z", end="2026-03-07T02:00Z")


def test_numbers_carry_on_between_loads_and_one_date_alone_joins_late(tmp_path):
    store = tmp_path / "store"
    for day, first in (0, 1), (1, 6), (2, 20):
        start_ns = cme.START_NS + day * DAY_NS
        line = cme_line(cme_levels(5, start_ns), first, start_ns)
        load(write_capture(tmp_path / f"{day}.pcap", line), store=store, feed="f")
    rows = replay(store)
    assert outline(rows) == [1, ("cut", 11, 0), ("late_join", 1, 19), 20]
    assert len({each["row"]["session"] for each in rows[:10]}) == 1
    assert rows[10]["row"]["span.silent"] == 1
    assert outline(replay(store, date="2026-03-03"))[:2] == [("late_join", 1, 5), 6]


def with_depths(definition, depth, implied):
    feeds = cme.group("3sB", [(b"GBX", depth), (b"GBI", implied)])
    return cme.message(54, definition[10:], cme.group("", []), feeds)


def test_depths_are_restored_in_definitions_and_carried_ones(tmp_path):
    given = cme_line([with_depths(cme.future(n, b"ES%d" % n), 2 + n, n) for n in (1, 2)])
    messages = [with_depths(cme.future(3, b"ES3"), 7, 0), cme.level(3, 1), cme.level(2, 1)]
    definitions = write_capture(tmp_path / "definitions.pcap", given)
    capture = write_capture(tmp_path / "a.pcap", cme_line(messages))
    load(capture, store=tmp_path / "store", feed="f", definitions=definitions)
    found = [
        (each["symbol"], each["row"]["event"], each["row"]["side"], each["seq"])
        for each in replay(tmp_path / "store")
        if each["table"] == "reference"
    ]
    assert sorted(found) == [("ES2", 4, 2, 0), ("ES3", 7, 0, 0), ("ES3", 7, 0, 1)]


@pytest.mark.parametrize("feed", ["itch", "cme"])
def test_the_first_release_s_store_gains_the_flag_of_a_new_one(tmp_path, feed):
    load(RELEASED / f"{feed}.pcap", store=tmp_path / "store", feed=feed)
    old, new = (
        [each["columns"] for each in replay(store, feed=feed) if each["table"] == "book"]
        for store in (RELEASED / "store", tmp_path / "store")
    )
    assert old == new and any(each["flags"] & RowFlag.LAST_IN_EVENT for each in old)


def test_a_recording_keeps_its_order_and_its_gaps_name_their_symbols(tmp_path, small_batches):
    paths = sorted((RELEASED / "journal").rglob("*.jsonl"))
    load(paths, store=tmp_path / "store", feed="f")
    blocks = list(read_vendor_blocks(paths, Selection(), Options()))
    rows = as_dicts(blocks)
    assert_holds_the_tables(rows, tmp_path / "store")
    assert {each.books for each in blocks[-1].channels} == {BookKind.NONE}
    stored = read_store(tmp_path / "store", "gaps").to_pylist()
    gaps = [at for at, each in enumerate(rows) if each["table"] == "gap"]
    assert len(gaps) == sum(len(each["symbols"]) for each in stored) > 0
    for at in (each for each in gaps if rows[each]["seq"]):
        own = [each["channel"] == rows[at]["channel"] and each["table"] != "gap" for each in rows]
        assert all((rows[i]["seq"] < rows[at]["seq"]) == (i < at) for i in np.flatnonzero(own))
