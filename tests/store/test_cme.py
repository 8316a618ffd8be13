"""Each MDP 3.0 template, definitions, and the symbols that a gap touched."""

from decimal import Decimal

from support import cme
from support.stores import failures, query, write_capture
from tickweave import RowFlag, load, read_store

HOUR_NS = 3600 * 10**9


def capture(path, messages, *, lost=(), step_ns=1000, start_ns=cme.START_NS):
    times = [start_ns + n * step_ns for n in range(len(messages))]
    line = [
        (t + 9, cme.packet(n, t, m))
        for n, (t, m) in enumerate(zip(times, messages, strict=True), 1)
    ]
    return write_capture(path, [each for n, each in enumerate(line, 1) if n not in lost])


def rows(store, table, columns):
    return [
        tuple(row.values()) for row in read_store(store, table).select(columns.split()).to_pylist()
    ]


def test_one_message_of_each_template(tmp_path):
    report = load(
        capture(tmp_path / "in", cme.ONE_OF_EACH), store=tmp_path, feed="f", protocol="mdp3"
    )
    assert rows(tmp_path, "trades", "message_type price size side action trade_id rpt_seq") == [
        ("48", -25 * 10**9, 1, "buy", "new", "5", 3),
        ("42", 7 * 10**9, 2, "sell", "new", None, 4),
        ("36", 8 * 10**9, 3, None, "new", "77", 5),
        ("65", 9 * 10**9, 2**40, "sell", "cancel", "78", 6),
    ]
    assert rows(tmp_path, "book", "symbol action side price size level order_id priority") == [
        ("ESH6", "change", "bid", 10**9, 3, 1, None, None),
        ("ESH6", "new", "bid", 10**9, 2, None, 70, 900),
        (None, "delete", None, None, None, None, 71, None),
        ("ESH6", "change", "bid", None, None, 1, None, None),
        ("ESH6", "new", "implied_ask", 10**9, 2**40, 2, None, None),
        ("ESH6", "new", "ask", 2 * 10**9, 6, None, 72, 901),
        (None, "clear", None, None, None, None, None, None),
        ("ESH6", "change", "bid", 10**9, 3, 1, None, None),
    ]
    assert rows(
        tmp_path, "status", "symbol event code reason price size high_price other_size"
    ) == [
        ("ESH6", "volume", None, None, None, 1234, None, None),
        ("ESH6", "daily_statistic", "6", "3", 5 * 10**9, None, None, None),
        ("ESH6", "limits", None, None, None, None, 6 * 10**9, None),
        ("ESH6", "session_statistic", "4", "5", 7 * 10**9, None, None, None),
        ("ES", "trading_status", "17", "0", None, None, None, 4),
        ("ESH6", "quote_request", None, None, None, 50, None, None),
        (None, "channel_reset", None, None, None, None, None, None),
    ]
    columns = "symbol instrument_id security_type currency maturity tick_size display_factor"
    assert rows(tmp_path, "reference", columns) == [
        ("ESH6", 1, "FUT", "USD", 202603, 25 * 10**9, 0.01)
    ]
    assert not any(
        flags & RowFlag.RPT_SEQ_GAP
        for t in ("trades", "book", "status")
        for (flags,) in rows(tmp_path, t, "flags")
    )
    *skipped, unmatched = report.warnings
    assert [warning.rpartition(": ")[2] for warning in skipped] == [
        "1 of message type 99",
        "1 of message type 48",
    ]
    assert unmatched.endswith("net_trades cannot apply: 1")
    assert failures(tmp_path) == {}


def test_a_gap_names_the_symbols_whose_numbers_skip(tmp_path):
    updates = [
        (1, 1),
        (2, 1),
        (3, 1),
        (1, 2),
        (2, 2),
        (3, 2),
        (1, 3),
        (3, 3),
        (2, 3),
        (3, 4),
        (1, 4),
    ]
    messages = [(cme.trade if n % 2 else cme.level)(*each) for n, each in enumerate(updates)]
    load(capture(tmp_path / "in", messages, lost={4, 5, 8}), store=tmp_path, feed="f")
    assert rows(tmp_path, "gaps", "gap_start gap_end symbols") == [
        (4, 5, ["1", "2"]),
        (8, 8, ["2", "3"]),
    ]
    assert failures(tmp_path) == {}


def test_definitions_name_and_scale_every_day_of_the_week(tmp_path):
    given = capture(tmp_path / "definitions", [cme.future(1, b"ESH6"), cme.future(2, b"ESM6")])
    friday_ns = cme.START_NS - 72 * HOUR_NS + 7 * HOUR_NS  # 15:30 in Chicago
    messages = [
        cme.trade(n % 2 * 2 + 1, 1 + n // 2, 600_025 * 10**9, time_ns=friday_ns + n * 26 * HOUR_NS)
        for n in range(4)
    ]
    path = capture(tmp_path / "in", messages, start_ns=friday_ns, step_ns=26 * HOUR_NS)
    load(path, store=tmp_path, feed="f", definitions=given)
    assert query(
        tmp_path, "SELECT date::TEXT, symbol, price, is_unscaled FROM trades ORDER BY seq"
    ) == [
        ("2026-02-27", "ESH6", Decimal("6000.25"), False),
        ("2026-03-02", "3", 600_025, True),
        ("2026-03-02", "ESH6", Decimal("6000.25"), False),
        ("2026-03-03", "3", 600_025, True),
    ]
    carried = query(tmp_path, "SELECT count(*) FROM reference WHERE flags = 64 AND seq IS NULL")
    assert (carried, list(failures(tmp_path))) == ([(6,)], ["symbols"])


def test_net_trades_applies_cancels_and_the_last_correction(tmp_path):
    changes = [(1, 0, 5), (2, 0, 5), (3, 0, 6), (4, 1, 6), (5, 1, 6), (9, 2, 5), (7, 0, 2**32 - 1)]
    messages = [
        cme.trade(1, n, price * 10**9, price, action, id_)
        for n, (price, action, id_) in enumerate(changes, 1)
    ]
    load(capture(tmp_path / "in", messages), store=tmp_path, feed="f")
    assert query(tmp_path, "SELECT seq, price, size FROM net_trades ORDER BY 1") == [
        (3, 5, 5),
        (7, 7, 7),
    ]
    (tmp_path / "official").write_text("symbol,volume,last\n1,12,7\n")
    assert failures(tmp_path, official=tmp_path / "official") == {}
