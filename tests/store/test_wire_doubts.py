"""Whatever a capture or an ITCH file leaves in doubt becomes a gap row, and nothing else does."""

import json
import resource
import struct
import sys

import pytest

from support import cme, itch
from support.commands import tickweave
from support.framings import IEX, MOLD
from support.pcaps import A, B, ethernet, pcap
from tickweave import InputError, RowFlag, arbitrate, read_batches

OPEN_NS, HOUR_NS = itch.MIDNIGHT_NS + itch.OPEN_NS, 3600 * 10**9
START, END = itch.message("S", 0, 0, "O"), itch.message("S", 0, 10**9, "C")


def trade(n, size=100, price=10_000):
    return itch.message("P", 1, n, 0, "B", size, "ACME    ", price, n)


def iex_trade(n, size=100, price=10_000, time_ns=None):
    return struct.pack("<cBq8sIqq", b"T", 0, time_ns or OPEN_NS + n, b"ACME    ", size, price, n)


def line(messages, framing=MOLD, first=1, session=1, start_ns=OPEN_NS):
    return [
        (start_ns + 1000 * n, framing.pack(n, [each], session, start_ns + n))
        for n, each in enumerate(messages, first)
    ]


def cme_line(messages, first=1, start_ns=OPEN_NS):
    return [
        (start_ns + 1000 * n, cme.packet(n, start_ns + n, each))
        for n, each in enumerate(messages, first)
    ]


def write(tmp_path, *lines):
    paths = [tmp_path / f"{index}.pcap" for index in range(len(lines))]
    for path, to, packets in zip(paths, (A, B), lines, strict=False):
        path.write_bytes(pcap((at, ethernet(to, data)) for at, data in packets))
    return paths


pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def read(paths, **options):
    tables = {"trades": [], "gaps": []}
    for batch in read_batches(paths, **options):
        rows = (row | {"date": str(batch.date)} for row in batch.rows.to_pylist())
        tables.setdefault(batch.table, []).extend(rows)
    return tables


def doubts(tables):
    return [(gap["reason"], gap["gap_start"], gap["gap_end"]) for gap in tables["gaps"]]


def column(tables, name):
    return [row[name] for row in tables["trades"]]


@pytest.mark.parametrize(
    ("framing", "bad"),
    [
        (MOLD, trade(3)[:-1]),
        (MOLD, trade(3) + b"\0"),
        (MOLD, b"z" + trade(3)[1:]),
        (MOLD, trade(3, size=0)),
        (MOLD, trade(3, price=0)),
        (MOLD, trade(20 * HOUR_NS)),
        (IEX, iex_trade(3)[:-1]),
        (IEX, b"L" + iex_trade(3)[1:]),
        (IEX, iex_trade(3, size=0)),
        (IEX, iex_trade(3, price=-1)),
        (IEX, iex_trade(3, price=2**62)),
        (IEX, iex_trade(3, time_ns=OPEN_NS // 10**6)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_message_that_cannot_be_read_is_a_gap_between_its_neighbours(tmp_path, framing, bad):
    good = trade if framing is MOLD else iex_trade
    tables = read(write(tmp_path, line([good(1), good(2), bad, good(4)], framing)))
    assert (doubts(tables), column(tables, "seq")) == ([("unreadable", 3, 3)], [1, 2, 4])
    (gap,) = tables["gaps"]
    assert (gap["ts_event_start"], gap["ts_event_end"]) == (OPEN_NS + 2, OPEN_NS + 4)
    assert gap["venue"] == tables["trades"][0]["venue"]


@pytest.mark.parametrize(
    "bad",
    [
        cme.trade(1, 2, size=0),
        cme.trade(1, 2, size=-4),
        cme.trade(1, 2, cme.NO_PRICE),
        cme.trade(1, 2, time_ns=OPEN_NS // 1000),
        cme.level(1, 2, size=-4),
        *(cme.trade(1, 2)[:4] + bytes([other]) + cme.trade(1, 2)[5:] for other in (16, 52, 112)),
    ],
    ids=lambda _: "",
)
def test_a_cme_message_that_cannot_be_read_is_a_gap(tmp_path, bad):
    tables = read(write(tmp_path, cme_line([cme.trade(1, 1), bad, cme.trade(1, 3)])))
    assert (doubts(tables), column(tables, "seq")) == ([("unreadable", 2, 2)], [1, 3])


def test_a_message_too_short_to_hold_a_trade_is_no_gap(tmp_path):
    assert doubts(read(write(tmp_path, line([trade(1), b"z" * 12, b"", trade(4)])))) == []


def test_a_foreign_feed_is_refused_by_name(tmp_path):
    deep_plus = [(at, b"\1\0\5\x80" + data[4:]) for at, data in line([iex_trade(1)] * 3, IEX)]
    with pytest.raises(InputError, match=r"no decoder for IEX DEEP\+"):
        read(write(tmp_path, deep_plus))
    for count in 2, 50:
        with pytest.raises(InputError, match=r"not Nasdaq ITCH 5\.0"):
            read(write(tmp_path, line([b"P" + bytes(49)] * count)))


def test_a_day_must_have_both_its_ends(tmp_path):
    day = line([START, trade(2), trade(3), END])
    end_of_session = (OPEN_NS + 10**9, MOLD.pack(4, [])[:-2] + b"\xff\xff")
    assert doubts(read(write(tmp_path, day))) == []
    assert doubts(read(write(tmp_path, day[:3], day))) == []
    assert doubts(read(write(tmp_path, [*day[:3], end_of_session]))) == []
    assert doubts(read(write(tmp_path, day[:3]))) == [("cut", 4, None)]
    assert doubts(read(write(tmp_path, day[2:]))) == [("late_join", 1, 2)]
    again = line([START, trade(2 * 10**9), END], session=2, start_ns=OPEN_NS + 2 * 10**9)
    assert doubts(read(write(tmp_path, day + again))) == []
    assert doubts(read(write(tmp_path, day[:3] + again))) == [("restart", 4, None)]


@pytest.mark.parametrize(("hours", "expected"), [(1, ["late_join", "cut"]), (7.5, ["late_join"])])
def test_a_cme_capture_is_cut_unless_it_lasts_until_the_close(tmp_path, hours, expected):
    idle = cme_line([cme.message(12, b"")], 502, OPEN_NS + int(hours * HOUR_NS))
    tables = read(write(tmp_path, cme_line([cme.trade(1, 1), cme.trade(1, 2)], 500) + idle))
    assert [gap["reason"] for gap in tables["gaps"]] == expected


@pytest.mark.parametrize("has_lengths", [True, False])
def test_an_itch_file_that_is_cut_anywhere_says_so(tmp_path, has_lengths):
    messages, path = [START, trade(2), trade(3), END], tmp_path / "20260302.itch"
    data = b"".join((len(each) * has_lengths).to_bytes(2) + each for each in messages)
    for size in 14, 15, 16, 17, 60, 106, 119:
        path.write_bytes(data[:size])
        assert [reason for reason, *_ in doubts(read(path))] == ["cut"]
    path.write_bytes(data)
    assert (doubts(tables := read(path)), column(tables, "size")) == ([], [100, 100])


def test_an_itch_file_with_a_status_and_no_system_event_must_mark_its_end(tmp_path):
    status = itch.message("H", 1, 0, "ACME    ", "T", " ", "    ")
    (path := tmp_path / "20260302.itch50").write_bytes(itch.binary_file([status, trade(2)]))
    assert doubts(read(path)) == [("cut", 3, None)]


def test_the_real_start_of_an_itch_day_is_cut(captures):
    assert doubts(read(captures / "itch/aapl-20200130-first10k.itch50")) == [("cut", 10_001, None)]


@pytest.mark.parametrize("framing", [MOLD, IEX], ids=lambda each: each.name)
def test_a_merged_capture_gives_the_gap_rows_of_its_lines(tmp_path, framing):
    good = trade if framing is MOLD else iex_trade
    true = [good(n) for n in range(1, 41)]
    false = [*true[:19], good(20, size=7), *true[20:]]
    paths = write(tmp_path, line(false, framing), line(true, framing))
    arbitrate(paths, out=tmp_path / "merged.pcap")
    merged, direct = read(tmp_path / "merged.pcap"), read(paths)
    assert doubts(merged) == [("conflict", 20, 20)] and merged["gaps"] == direct["gaps"]
    assert column(merged, "size") == column(direct, "size")


def test_a_conflict_follows_its_order_to_later_executions(tmp_path):
    def day(price):
        add = itch.message("A", 1, 2, 7, "B", 900, "ACME    ", price)
        fills = [itch.message("E", 1, n, 7, 10, n) for n in (4, 6)]
        return line([trade(1), add, trade(3), fills[0], trade(5), fills[1], trade(7)])

    slower = [(at + 2500, data) for at, data in day(10_000)]
    tables = read(write(tmp_path, day(99_000), slower))
    assert doubts(tables) == [("conflict", 2, 2), ("conflict", 4, 4)]
    assert [(gap["ts_event_start"], gap["ts_event_end"]) for gap in tables["gaps"]] == [
        (OPEN_NS + 1, OPEN_NS + 3),
        (OPEN_NS + 3, OPEN_NS + 5),
    ]
    later = next(row for row in tables["trades"] if row["seq"] == 6)
    assert (later["price"], later["flags"]) == (None, RowFlag.UNKNOWN_ORDER)


def test_a_conflict_over_a_stock_does_not_rename_its_other_orders(tmp_path):
    def day(stock):
        adds = [itch.message("A", 1, n, n, "B", 9, s, 1) for n, s in ((1, "ACME"), (2, stock))]
        return line([*adds, itch.message("E", 1, 3, 1, 9, 3)])

    tables = read(write(tmp_path, day("ACNE"), [(at + 5, data) for at, data in day("ACME")]))
    assert (doubts(tables), column(tables, "symbol")) == ([("conflict", 2, 2)], ["ACME"])


def test_a_conflict_over_a_definition_lasts_for_the_day(tmp_path):
    def day(factor, size):
        trades = [
            cme.trade(1, n, size=size if n == 2 else 1, time_ns=OPEN_NS + n) for n in (1, 2, 3)
        ]
        return cme_line([cme.future(1, b"ESH6", factor), *trades])

    true = [(at + 5, data) for at, data in day(10**7, 1)]
    for false, end_ns in (day(10**8, 1), None), (day(10**7, 5), OPEN_NS + 3):
        (gap,) = read(write(tmp_path, false, true))["gaps"]
        assert (gap["reason"], gap["ts_event_end"]) == ("conflict", end_ns)


def test_a_deleted_instruments_name_ends_with_its_trade_date(tmp_path):
    defined, later_ns = cme.future(1, b"ESH6"), OPEN_NS + 24 * HOUR_NS
    packets = cme_line([defined, defined[:15] + b"D" + defined[16:], cme.trade(1, 1)])
    packets += cme_line([cme.trade(1, 1, time_ns=later_ns)], 4, later_ns)
    tables = read(write(tmp_path, packets))
    assert (column(tables, "symbol"), column(tables, "display_factor")) == (
        ["ESH6", "1"],
        [0.01, None],
    )


def test_the_delete_of_an_order_that_rested_through_a_gap_is_stale(tmp_path):
    def add(n):
        return itch.message("A", 1, n, n, "B", 900, "ACME    ", 10_000)

    deletes = [itch.message("D", 1, 9, n) for n in (1, 3)]
    packets = line([add(1), itch.message("E", 1, 2, 1, 10, 1), add(3), *deletes])
    book = read(write(tmp_path, packets[:1] + packets[2:]))["book"]
    assert [row["flags"] & RowFlag.STALE for row in book[2:]] == [RowFlag.STALE, 0]


def test_a_capture_clock_that_steps_back_keeps_the_order_of_the_file(tmp_path):
    packets = line(map(trade, range(1, 21)))
    stepped = packets[:10] + [(at - 30 * 10**9, data) for at, data in packets[10:]]
    tables = read(write(tmp_path, stepped))
    assert (column(tables, "seq"), tables["gaps"]) == (list(range(1, 21)), [])


@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize("error_ns", [24 * HOUR_NS, -24 * HOUR_NS, -OPEN_NS // 2])
def test_one_wild_time_does_not_move_the_trade_date(tmp_path, place, error_ns):
    def with_wild(packets, change):
        return [change(*each) if n == place else each for n, each in enumerate(packets)]

    def wild_send(at, data):
        return at, data[:4] + struct.pack("<Q", at + error_ns) + data[12:]

    trades = cme_line([cme.trade(1, n) for n in range(1, 6)])
    for packets in (
        with_wild(line(map(trade, range(1, 6))), lambda at, data: (at + error_ns, data)),
        with_wild(trades, lambda at, data: (at + error_ns, data)),
        with_wild(trades, wild_send),
    ):
        tables = read(write(tmp_path, packets))
        assert (column(tables, "date"), tables["gaps"]) == ([itch.DATE] * 5, [])
        assert all(abs(time_ns - OPEN_NS) < 10 for time_ns in column(tables, "ts_event"))


@pytest.mark.parametrize("runs_on", [False, True])
def test_an_itch_session_runs_through_midnight(tmp_path, runs_on):
    midnight_ns = itch.MIDNIGHT_NS + 24 * HOUR_NS
    times = [midnight_ns + each for each in (-(10**9), -5, 10**9, 2 * 10**9)]
    stamps = [(at - itch.MIDNIGHT_NS) % ((24 + 24 * runs_on) * HOUR_NS) for at in times]
    packets = [
        (at + 50, MOLD.pack(n, [trade(n)[:5] + stamp.to_bytes(6) + trade(n)[11:]]))
        for n, (at, stamp) in enumerate(zip(times, stamps, strict=True), 1)
    ]
    assert column(read(write(tmp_path, packets)), "ts_event") == times


def test_a_gap_reaches_each_trade_date_that_it_spans(tmp_path):
    times = {n: OPEN_NS + n * HOUR_NS for n in (1, 2, 12, 13)}
    packets = [(at, cme.packet(n, at, cme.trade(1, n, time_ns=at))) for n, at in times.items()]
    gaps = read(write(tmp_path, packets))["gaps"]
    assert [(gap["date"], gap["reason"]) for gap in gaps] == [
        ("2026-03-02", "lost"),
        ("2026-03-03", "lost"),
    ]


def test_symbols_silent_through_many_gaps_do_not_fill_every_gap(tmp_path):
    updates = [(n, 100 + n, 1) for n in range(1, 51)] + [(52 + 2 * n, 7, n + 1) for n in range(40)]
    updates += [(130 + n, 100 + n, 3) for n in range(1, 51)]
    packets = [cme_line([cme.trade(*each)], n)[0] for n, *each in updates]
    assert [gap["symbols"] for gap in read(write(tmp_path, packets))["gaps"]] == [None] * 40


def test_fractional_products_and_hidden_sizes(tmp_path):
    treasury = bytearray(cme.future(1, b"ZNH6"))
    treasury[10 + 107] = 32
    hidden = cme.update(65, cme.group("qQiIiIBB6x", [(10**9, 0, 1, 1, 0, 78, 2, 0)]), version=13)
    (row,) = read(write(tmp_path, cme_line([bytes(treasury), hidden])))["trades"]
    assert (row["display_factor"], row["size"], row["order_count"]) == (1, None, None)


def test_the_instrument_table_grows_and_keeps_its_names(tmp_path):
    def batch(start):
        entries = [(10**9, 1, n, 1, 1, 1, 0, n) for n in range(start, start + 250)]
        return cme.update(48, cme.group("qiiIiBBI2x", entries))

    messages = [cme.future(1, b"ESH6"), *map(batch, range(2, 70_002, 250)), cme.trade(1, 1)]
    batches = read_batches(write(tmp_path, cme_line(messages)))
    symbols = [
        s for each in batches if each.table == "trades" for s in each.rows["symbol"].tolist()
    ]
    assert symbols == [*map(str, range(2, 70_002)), "ESH6"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_small_capture_loads_in_little_address_space(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)

    arguments = *write(tmp_path, line([trade(1)])), "--store", tmp_path / "store", "--feed", "f"
    assert tickweave("load", *arguments, preexec_fn=limit)[0] == 0


def test_an_unreadable_trade_reaches_the_vwap(tmp_path):
    paths = write(tmp_path, line([trade(1), trade(2)[:-1], trade(3)]))
    status, output, _ = tickweave("vwap", *paths, "--json", "--fail-on-gap")
    figure = json.loads(output)["days"][0]["symbols"][0]["since_open"]
    assert (status, figure["complete"]) == (1, False)


def test_the_cut_of_a_file_has_no_receive_time(tmp_path):
    path = tmp_path / "20260302.itch"
    path.write_bytes(b"".join(struct.pack(">H", len(each)) + each for each in (START, trade(1))))
    [rows] = [batch.rows for batch in read_batches(path) if batch.table == "gaps"]
    assert rows.select(["reason", "ts_recv"]).to_pylist() == [{"reason": "cut", "ts_recv": None}]


def test_a_load_says_why_messages_cannot_be_read(tmp_path):
    packets = line([iex_trade(n) for n in range(9)], IEX, start_ns=OPEN_NS + 2400 * HOUR_NS)
    (path := tmp_path / "in.pcap").write_bytes(pcap((at, ethernet(A, p)) for at, p in packets))
    _, output, errors = tickweave("load", path, "--store", tmp_path, "--feed", "f")
    assert "time is outside its day" in errors
    assert output.endswith("gaps: 1 unreadable (messages cannot be decoded)\n")
