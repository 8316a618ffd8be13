"""The view, read_store, the manual's recipes and the VWAP command agree on which trades stand."""

import json
import random
from collections import Counter
from decimal import Decimal

import pytest

from support import cme
from support.stores import query, run_recipes, vwap_days, write_capture
from tickweave import load, read_store

START = cme.START_NS
RESENT = {"indicator": 0xA0}


def net_rows(store):
    """Return (symbol, price, size, is_unscaled) of each, once both readers agree on all columns."""
    table = read_store(store, "net_trades")
    viewed = query(store, f"SELECT {', '.join(table.column_names)} FROM net_trades")
    assert Counter(map(repr, viewed)) == Counter(repr(tuple(r.values())) for r in table.to_pylist())
    rows = table.select(["symbol", "price", "size", "is_unscaled"]).to_pylist()
    return [tuple(row.values()) for row in rows]


def volumes(*inputs):
    days = vwap_days(*inputs)
    return sum(
        s["since_open"]["volume"] / 10 ** d["size_decimals"] for d in days for s in d["symbols"]
    )


def cme_capture(path, messages, lost=()):
    packets = [(START + n, cme.packet(n, START + n, m)) for n, m in enumerate(messages, 1)]
    return write_capture(path, [each for n, each in enumerate(packets, 1) if n not in lost])


@pytest.mark.parametrize(
    "pattern",
    [
        "iex/tops16-20170710.pcapng.gz",
        "itch/aapl-20200130-first10k.itch50",
        "cme/ch310-*.xz",
        "crypto/coinbase-*.txt",
        "dbn/es-trades-20240701.dbn.zst",
    ],
)
def test_every_reader_gives_one_result_for_a_real_capture(captures, tmp_path, monkeypatch, pattern):
    monkeypatch.chdir(tmp_path)
    load(captures.glob(pattern), store="store", feed="f")
    assert net_rows(tmp_path / "store")
    figures = [
        (Decimal(f["price"]), Decimal(f["volume"]).scaleb(-day["size_decimals"]))
        for day in vwap_days("store")
        for each in day["symbols"]
        if (f := each["since_open"])["volume"]
    ]
    volume = sum(size for _, size in figures)
    vwap = float(sum(price * size for price, size in figures) / volume)
    assert run_recipes() == [(volume, pytest.approx(vwap, rel=1e-12))] * 4


@pytest.mark.parametrize("trade_id", [0, 7], ids=["no id", "id"])
@pytest.mark.parametrize(("lost", "volume"), [((), 11), ({2}, 11), ({2, 3}, 11), ({2, 3, 4}, 1)])
def test_a_resent_trade_counts_once_even_if_its_original_was_lost(tmp_path, trade_id, lost, volume):
    again = cme.trade(1, 2, size=10, trade_id=trade_id, **RESENT)
    messages = [cme.trade(1, 1), cme.trade(1, 2, size=10, trade_id=trade_id), again, again]
    path = cme_capture(tmp_path / "in", [*messages, cme.level(1, 3)], lost)
    load(path, store=tmp_path, feed="f", protocol="mdp3")
    assert sum(row[2] for row in net_rows(tmp_path)) == volume
    assert volumes(tmp_path) == volumes(path, "--protocol=mdp3") == volume


@pytest.mark.parametrize("options", [{}, {"venue": "XCME", "price_decimals": 2}])
def test_a_price_is_true_or_says_that_it_is_unscaled(tmp_path, options):
    messages = [
        cme.trade(1, 1, 6725 * 10**7, trade_id=1),
        cme.trade(1, 2, 6750 * 10**7, trade_id=2),
        cme.future(1, b"6JH6", factor=10**5),
        cme.trade(1, 3, 6775 * 10**7, trade_id=3),
        cme.trade(1, 4, 6725 * 10**7, action=2, trade_id=1),
    ]
    path = cme_capture(tmp_path / "in", messages)
    report = load(path, store=tmp_path, feed="f", protocol="mdp3", **options)
    assert net_rows(tmp_path) == [
        ("1", Decimal("67.5"), 1, True),
        ("6JH6", Decimal("0.006775"), 1, False),
    ]
    assert any("unscaled prices" in text for text in report.warnings)


@pytest.mark.parametrize(("last_trade", "is_complete"), [(5, True), (3, False)])
def test_binance_aggregates_count_only_for_a_symbol_with_no_trades(
    tmp_path, last_trade, is_complete
):
    lines = []
    for n in range(1, 6):
        common = {"p": "100", "q": "1", "T": START // 10**6 + n, "m": True}
        frames = [{"e": "aggTrade", "s": symbol, "a": n, "f": n, "l": n} for symbol in "AB"]
        frames += [{"e": "trade", "s": "A", "t": n}] * (n <= last_trade)
        lines += [f"{START // 10**9}.{n}: {json.dumps(each | common)}\n" for each in frames]
    (tmp_path / "in").write_text("".join(lines))
    load(tmp_path / "in", store=tmp_path, feed="f")
    assert Counter(row[0] for row in net_rows(tmp_path)) == {"A": last_trade, "B": 5}
    for source in tmp_path, tmp_path / "in":
        figures = [each["since_open"] for each in vwap_days(source)[0]["symbols"]]
        assert [(f["volume"] // 10**8, f["complete"]) for f in figures] == [
            (last_trade, is_complete),
            (5, True),
        ]


def test_reused_ids_against_a_plain_model(tmp_path):
    chance, lines, standing = random.Random(5), [], []
    for n in range(1500):
        name = chance.choice("AB"), chance.randint(1, 40)
        action = chance.choices(["new", "cancel", "correct"], [6, 1, 2])[0]
        price, size = chance.randint(1, 50), chance.randint(1, 9)
        lines.append(f"{START + n},{name[0]},{price},{size},{name[1]},{action}\n")
        if action == "new":
            standing.append((name, price, size))
        elif action == "cancel":
            standing = [each for each in standing if each[0] != name]
        else:
            standing = [(name, price, size) if each[0] == name else each for each in standing]
    (tmp_path / "in").write_text("ts_event,symbol,price,size,id,action\n" + "".join(lines))
    load(tmp_path / "in", store=tmp_path, feed="f")
    assert net_rows(tmp_path) == [(name[0], price, size, False) for name, price, size in standing]


def test_a_day_with_no_trades_has_an_empty_table(tmp_path):
    path = cme_capture(tmp_path / "in", [cme.level(1, n) for n in (1, 2, 3)])
    load(path, store=tmp_path, feed="f", protocol="mdp3")
    assert net_rows(tmp_path) == []
    assert read_store(tmp_path, "net_trades", columns="date").column_names == ["feed", "date"]
