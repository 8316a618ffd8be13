"""What a vendor's file leaves in doubt is refused, or reaches the gaps table, verify and VWAP."""

import datetime as dt
import gzip
import random
from itertools import permutations
from types import SimpleNamespace

import databento_dbn as dbn
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.stores import statuses, vwap_days
from tickweave import InputError, load, read_store
from tickweave._io.column_files import ColumnFile
from tickweave._io.inputs import Input

SECOND, HOUR = 10**9, 3600 * 10**9
MIDNIGHT = 1_772_427_600 * SECOND  # 2026-03-02 in New York
START = MIDNIGHT + 10 * HOUR
HEADER = "ts_event,symbol,price,size,id,action"


def write(path, rows, header=HEADER):
    """A row's first value is its time, in seconds from START."""
    lines = [",".join(map(str, [START + row[0] * SECOND, *row[1:]])) for row in rows]
    path.write_text("".join(f"{line}\n" for line in [header, *lines]))
    return path


def outcome(store, inputs, **options):
    """Return the gaps' reasons, and each figure since the open as (symbol, volume, complete)."""
    report = load(inputs, store=store, feed="f", **options)
    reasons = read_store(store, "gaps")["reason"].to_pylist()
    found = statuses(store)
    assert "failed" not in found.values()
    figures = [(s["symbol"], s["since_open"]) for day in vwap_days(store) for s in day["symbols"]]
    is_complete = all(figure["complete"] for _, figure in figures)
    assert found["gaps"] == ("not checked" if is_complete else "incomplete")
    assert not any(each.gaps_checked for each in report.partitions)
    if is_complete:
        net = sum(read_store(store, "net_trades")["size"].to_pylist())
        assert net == sum(figure["volume"] for _, figure in figures)
    return reasons, [(symbol, f["volume"], f["complete"]) for symbol, f in figures]


@pytest.mark.parametrize("order", list(permutations(range(4)))[::3])
def test_the_order_of_a_file_changes_nothing(tmp_path, order):
    rows = [
        (0, "A", 10, 5, 1, "new"),
        (0, "A", 10, 5, 1, "cancel"),
        (1, "A", 10, 7, 2, "new"),
        (1, "A", 10, 8, 2, "correct"),
    ]
    path = write(tmp_path / "in", [rows[at] for at in order])
    assert outcome(tmp_path, path) == ([], [("A", 8, True)])


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_ties_follow_the_direction_of_the_file(tmp_path, step):
    rows = [
        (0, "A", 10, 1, 1, "new"),
        (1, "A", 10, 1, 1, "cancel"),
        (1, "A", 10, 20, 1, "new"),
        (2, "A", 10, 100, 2, "new"),
        (3, "A", 10, 200, 2, "correct"),
        (3, "A", 10, 300, 2, "correct"),
    ]
    assert outcome(tmp_path, write(tmp_path / "in", rows[::step])) == ([], [("A", 320, True)])


def test_ties_in_a_shuffled_file_are_a_conflict_unless_it_has_sequence_numbers(tmp_path):
    rows = [(n, "B", 1, 1, n + 10, "new") for n in range(20)] + [(0, "A", 1, 1, 1, "new")]
    rows += [(3, "A", 1, size, 1, "correct") for size in (2, 3)]
    rows = [(*row, number) for number, row in enumerate(rows)]
    random.Random(1).shuffle(rows)
    reasons, figures = outcome(tmp_path / "a", write(tmp_path / "in", rows, f"{HEADER},other"))
    assert (reasons, [complete for *_, complete in figures]) == (["conflict"], [False, True])
    numbered = write(tmp_path / "in", rows, f"{HEADER},sequence")
    assert outcome(tmp_path / "b", numbered) == ([], [("A", 3, True), ("B", 20, True)])


@pytest.mark.parametrize(
    ("amendments", "reason"),
    [
        ([(-1, "A", 10, 5, 1, "cancel")], "conflict"),
        ([(86_400, "A", 10, 5, 1, "cancel")], "conflict"),
        ([(1, "A", 10, 5, 1, "new"), (2, "A", 9, 5, 1, "correct")], "conflict"),
        ([(1, "A", 10, 5, 7, "cancel")], "conflict"),
        ([(1, "A", 10, 5, 1, "cancel"), (2, "A", 9, 5, 1, "correct")], "conflict"),
        ([(1, "A", 10, 5, "", "cancel")], "unreadable"),
        ([(1, "A", 10, 5, 0, "new"), (2, "A", 10, 5, 0, "cancel")], "unreadable"),
        ([(1, "A", 10, "", 2, "new")], "unreadable"),
    ],
)
def test_what_cannot_be_applied_leaves_a_gap_for_its_own_symbol(tmp_path, amendments, reason):
    rows = [(0, "B", 10, 5, 1, "new"), (0, "A", 10, 5, 1, "new"), *amendments]
    reasons, figures = outcome(tmp_path, write(tmp_path / "in", rows))
    dates = len({row[0] >= 86_400 for row in rows})
    assert (reasons, figures[0][::2], figures[1]) == (
        [reason] * dates,
        ("A", False),
        ("B", 5, True),
    )
    assert not vwap_days(tmp_path / "in")[0]["symbols"][0]["since_open"]["complete"]


@pytest.mark.parametrize(
    ("title", "marks"),
    [("Correction", ["0", "08", "10", "1", "12"]), ("is_canceled", ["", "TRUE", "1", "no", "y"])],
)
def test_a_files_own_marks(tmp_path, title, marks):
    trades = [(1, 1), (2, 10), (2, 10), (3, 100), (3, 1000)]
    rows = [(n, "A", 10, size, id_, "@", marks[n]) for n, (id_, size) in enumerate(trades)]
    path = write(tmp_path / "in", rows, f"ts_event,symbol,price,size,id,conditions,{title}")
    assert outcome(tmp_path, path) == ([], [("A", 101, True)])
    assert read_store(tmp_path)["conditions"].to_pylist()[:2] == [["@"], ["@", "cancelled"]]


@pytest.mark.parametrize(
    ("header", "values", "options", "cause"),
    [
        ("correction", (10, 1, 5), {}, "correction '5' is not one of"),
        ("Trade Status", (10, 1, "Busted"), {}, "Trade Status 'Busted' seems to mark a cancelled"),
        ("cancel_time", (10, 1, "09:31"), {}, "cancel_time '09:31' seems to mark"),
        ("other", (10, -1, 0), {}, "the size is negative"),
        ("other", (0, 1, 0), {"calendar": "us-equities"}, "the price is not above zero"),
        ("trade_id", (10, 1, "x" * 1025), {}, "trade_id is longer than 1,024 bytes"),
    ],
)
def test_an_impossible_or_unknown_value_is_refused(tmp_path, header, values, options, cause):
    rows = [(0, "A", 10, 1, 0), (1, "A", *values)]
    path = write(tmp_path / "in", rows, f"ts_event,symbol,price,size,{header}")
    with pytest.raises(InputError, match=f"line 3: {cause}"):
        load(path, store=tmp_path, feed="f", **options)


@pytest.mark.parametrize(("place", "seconds"), [(2, 86_400), (0, -(10**7)), (4, 10**8)])
def test_one_wild_time_makes_no_date(tmp_path, place, seconds):
    rows = [(n + seconds * (n == place), "A", 1, 1, n + 1, START + n * SECOND) for n in range(5)]
    with pytest.raises(InputError, match=f"line {place + 2}: its time is far from"):
        outcome(tmp_path, write(tmp_path / "in", rows, "ts_event,symbol,price,size,id,other"))
    with_receipts = write(tmp_path / "in", rows, "ts_event,symbol,price,size,id,ts_recv")
    assert outcome(tmp_path, with_receipts) == (["unreadable"], [("A", 4, False)])


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ((1, 10, 5, 2), (1, 11, 5, 2)),
        ((1, 10, 5, 2), (2, 10, 5, 2)),
        ((1, 10, 5, 2), (86_400, 10, 5, 2)),
        ((1, 10, 5, ""),) * 2,
    ],
    ids=["another price", "another time", "another date", "no id"],
)
def test_copies_that_cannot_be_matched_are_a_conflict(tmp_path, own, other):
    paths = [
        write(tmp_path / name, [(0, "B", 1, 1, 1, "new"), (row[0], "A", *row[1:], "new")])
        for name, row in (("one", own), ("other", other))
    ]
    reasons, figures = outcome(tmp_path, paths)
    assert (reasons, figures[0][::2], figures[1]) == (["conflict"], ("A", False), ("B", 1, True))


def test_a_copy_that_is_dated_a_day_late_is_a_conflict_on_both_dates(tmp_path):
    days = [[(day * 86_400 + n, "A", 1 + n, 1, n + 1, "new") for n in range(3)] for day in (0, 1)]
    paths = [write(tmp_path / str(at), rows) for at, rows in enumerate(days)]
    reasons, figures = outcome(tmp_path, paths)
    assert (set(reasons), figures) == ({"conflict"}, [("A", 3, False)] * 2)


def test_one_misdated_row_is_known_by_the_fraction_of_its_second(tmp_path):
    paths = [tmp_path / "one", tmp_path / "other"]
    for day, path in enumerate(paths):
        path.write_text(f"{HEADER}\n{START + day * 24 * HOUR + 737},A,1,1,1,new\n")
    assert outcome(tmp_path, paths) == (["conflict"] * 2, [("A", 1, False)] * 2)


def test_files_of_different_dates_may_use_the_same_ids(tmp_path):
    days = [[(day * 86_400 + n, "A", 1, 1, n + 1, "new") for n in range(3)] for day in (0, 1)]
    paths = [write(tmp_path / str(at), rows) for at, rows in enumerate(days * 2)]
    assert (
        outcome(tmp_path, paths) == outcome(tmp_path / "a", paths[:2]) == ([], [("A", 3, True)] * 2)
    )


def test_a_csv_file_cut_anywhere_never_gives_a_shorter_value(tmp_path):
    data = write(
        tmp_path / "whole", [(n, "A", 10, 125) for n in range(3)], HEADER[:26]
    ).read_bytes()
    for length in 2, 3, 4, 5, 15:
        (tmp_path / "in").write_bytes(data[:-length])
        assert outcome(tmp_path / str(length), tmp_path / "in") == (["cut"], [("A", 250, False)])


@pytest.mark.parametrize("ending", ["new", '"new"'])
def test_a_last_row_that_is_plainly_whole_needs_no_line_end(tmp_path, ending):
    path = write(tmp_path / "in", [(0, "A", 10, 125, 1, ending)])
    path.write_text(path.read_text().rstrip())
    assert outcome(tmp_path, path) == ([], [("A", 125, True)])


def test_a_cut_touches_its_own_date_and_a_whole_copy_mends_it(tmp_path):
    days = [[(day * 86_400 + n, "A", 1, 11, n + 1, "new") for n in range(3)] for day in (0, 1)]
    first, second = (write(tmp_path / str(at), rows) for at, rows in enumerate(days))
    (cut := tmp_path / "cut.gz").write_bytes(gzip.compress(first.read_bytes(), 0)[:-17])
    assert outcome(tmp_path / "a", [cut, second]) == (["cut"], [("A", 22, False), ("A", 33, True)])
    assert outcome(tmp_path / "b", [cut, first]) == ([], [("A", 33, True)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("row", "cause"), [(b",Z\xfc,1,1,", "symbol .* UTF-8"), (b",Z\xfc,1", "it has 3 cells")]
)
def test_bytes_that_are_not_utf_8_matter_only_where_they_are_read(tmp_path, row, cause):
    good = b"ts_event,symbol,price,size,note\n%d,A,1,1,Z\xfcrich\n" % START
    (tmp_path / "in").write_bytes(good)
    assert outcome(tmp_path, tmp_path / "in") == ([], [("A", 1, True)])
    (tmp_path / "in").write_bytes(good + b"%d%b\n" % (START, row))
    with pytest.raises(InputError, match=f"line 3: {cause}"):
        load(tmp_path / "in", store=tmp_path, feed="f")


def test_a_long_text_is_refused_before_it_is_copied_for_each_row(tmp_path):
    symbols = pa.DictionaryArray.from_arrays(np.zeros(30_000, "i4"), ["S" * 10**6])
    pq.write_table(pa.table({"symbol": symbols}), tmp_path / "in", store_schema=False)
    with Input(tmp_path / "in", lambda _: None) as source:
        tables = ColumnFile(source, {"symbol": ["symbol"]}, {}).tables(lambda _, cells: cells)
        with pytest.raises(InputError, match="row 1: symbol is longer"):
            next(tables)


def write_dbn(path, hours, symbol="AAPL", **last):
    """It covers these hours, and has three trades just before their end."""
    dates = SimpleNamespace(
        start_date=dt.date(2026, 3, 2), end_date=dt.date(2026, 3, 4), symbol="1"
    )
    start_ns, end_ns = (MIDNIGHT + hour * HOUR for hour in hours)
    metadata = dbn.Metadata(
        dataset="XNAS.ITCH",
        start=start_ns,
        end=end_ns,
        stype_in=dbn.SType.RAW_SYMBOL,
        stype_out=dbn.SType.INSTRUMENT_ID,
        schema=dbn.Schema.TRADES,
        symbols=[symbol],
        mappings=[SimpleNamespace(raw_symbol=symbol, intervals=[dates])],
    )
    common = {"publisher_id": 2, "instrument_id": 1, "price": SECOND, "size": 1, "depth": 0}
    common |= {"action": dbn.Action.TRADE, "side": dbn.Side.BID}
    trades = [common | {"ts_event": end_ns - n, "ts_recv": end_ns - n} for n in (3, 2, 1)]
    trades[-1] |= last
    path.write_bytes(metadata.encode() + b"".join(bytes(dbn.TradeMsg(**each)) for each in trades))
    return path


@pytest.mark.parametrize(
    ("files", "complete"),
    [
        ([(0, 10, "A"), (10, 11, "A")], [True]),
        ([(0, 10, "A"), (14, 15, "A")], [False]),
        ([(14, 15, "A"), (15, 16, "A")], [False]),
        ([(0, 16, "A"), (14, 15, "B")], [True, False]),
        ([(0, 10, "A"), (24, 30, "A")], [True, True]),
    ],
)
def test_dbn_files_cover_the_times_that_they_state(tmp_path, files, complete):
    paths = [write_dbn(tmp_path / str(n), each[:2], each[2]) for n, each in enumerate(files)]
    assert [each[2] for each in outcome(tmp_path, paths)[1]] == complete


def test_a_dbn_file_with_a_cut_a_gap_or_an_impossible_value(tmp_path):
    path = write_dbn(tmp_path / "in", (0, 10), flags=4)
    assert outcome(tmp_path / "a", path) == (["upstream"], [("AAPL", 3, False)])
    path.write_bytes(path.read_bytes()[:-5])
    assert outcome(tmp_path / "b", path) == (["cut"], [("AAPL", 2, False)])
    path.write_bytes(path.read_bytes()[:-43] + b"\4" + bytes(47))  # a trade of 16 bytes
    with pytest.raises(InputError, match="damaged DBN"):
        load(path, store=tmp_path, feed="f")
    for last in {"ts_event": 2**63 + 5}, {"ts_event": START // 1000}, {"price": -1}:
        with pytest.raises(InputError, match="trade 3: "):
            load(write_dbn(path, (0, 10), **last), store=tmp_path, feed="f")


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize(
    ("written", "stored"),
    [
        *((each, "cancelled") for each in ("Cancelled", " CANCELED ", "busted")),
        *((each, "non_printable") for each in ("Non Printable", "non-printable", "NonPrintable")),
        ("Superseded", "superseded"),
    ],
)
def test_a_condition_is_known_in_any_spelling(tmp_path, written, stored, as_list):
    conditions = [["i", "Odd Lot"], ["I", written], []]
    columns = {"ts_event": [START] * 3, "symbol": ["A"] * 3, "price": [1] * 3, "size": [1, 10, 100]}
    columns["conditions"] = conditions if as_list else list(map(" ".join, conditions))
    pq.write_table(pa.table(columns | {"action": ["New ", " NEW", "new"]}), tmp_path / "in")
    assert outcome(tmp_path, tmp_path / "in") == ([], [("A", 101, True)])
    assert read_store(tmp_path)["conditions"].to_pylist() == [["i", "odd_lot"], ["I", stored], []]


@pytest.mark.parametrize("word", ["Cancel", "not cancelled", "TradeCancelled", "@ CXL", "void"])
def test_a_condition_that_may_mean_a_cancel_is_refused(tmp_path, word):
    rows = [(0, "A", 10, 1, "@"), (1, "A", 10, 1, word)]
    path = write(tmp_path / "in", rows, "ts_event,symbol,price,size,conditions")
    with pytest.raises(InputError, match=f"line 3: conditions '{word}' may mark a trade"):
        load(path, store=tmp_path, feed="f")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("timestamp symbol price size\n1 A 1,5 2\n", "line 1: .* separated by commas"),
        ("when:what:px:n\n1:A:1:2\n", "line 1: .* separated by commas"),
        ('{"type":"match","price":"1"}\n', "line 1: this is JSON, not CSV"),
        (
            '1618678132.5: [337,[["1.5","2"]],"trade","XBT/USD"]\n',
            ".*no sign of a venue .* coinbase or binance",
        ),
        ("My export\nwhen,what,px,n\n1,A,1,2\n", "no column .* --column ts_event=NAME"),
    ],
)
def test_a_file_of_another_format_is_refused_as_that(tmp_path, text, cause):
    (tmp_path / "in").write_text(text)
    with pytest.raises(InputError, match=f"in: {cause}"):
        load(tmp_path / "in", store=tmp_path, feed="f")
