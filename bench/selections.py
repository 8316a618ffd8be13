"""One symbol's hour from a store, beside the whole day, and a store's rows in order."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from tickweave import load, read_store

from . import itch_day
from .harness import Results, short, timed

HOUR_NS = 3600 * 10**9
SESSION_NS = 13 * HOUR_NS // 2
SYMBOL = itch_day.symbol_name(0)
ROUNDS = 11  # the hours start half an hour apart, so together they cover the session


def _race_hour(results: Results, store: Path, tables: list[str], case: str) -> None:
    """Each round takes another hour, since its cost depends on the row groups that it meets."""
    whole = [read_store(store, table) for table in tables]
    open_ns, count = whole[0]["ts_event"][0].as_py(), sum(map(len, whole))
    starts = [open_ns + at * HOUR_NS // 2 for at in (0, *range(ROUNDS + 1))]

    def read_hour(start_ns: int) -> list[Any]:
        times = {"start": start_ns, "end": start_ns + HOUR_NS}
        return [read_store(store, table, symbols=[SYMBOL], **times) for table in tables]

    times = pc.field("ts_event")
    for start_ns in starts[1:]:
        wanted = (pc.field("symbol") == SYMBOL) & (times >= start_ns) & (times < start_ns + HOUR_NS)
        if read_hour(start_ns) != [rows.filter(wanted) for rows in whole]:
            raise AssertionError(f"{case}: the hour is not that part of the day")
    del whole
    contenders = {
        "one symbol's hour": lambda start_ns: timed(lambda: read_hour(start_ns))(count),
        "the day": lambda _: timed(lambda: [read_store(store, each) for each in tables])(count),
    }
    samples = results.race(f"read_store {case}", contenders, starts)
    results.compare("read_store", case, samples, "one symbol's hour", ["the day"], cost=0.1)


def _time_blocks(results: Results, store: Path, case: str) -> None:
    from tickweave._replay.stored import read_store_blocks
    from tickweave._tables.selection import Selection

    def count_rows() -> int:
        return sum(len(block.rows) for block in read_store_blocks(store, Selection()))

    samples = results.race(f"rows {case}", {"in order": timed(count_rows)}, [count_rows()] * 4)
    figure = f"{statistics.median(samples['in order']) * 1e9:.0f} ns a row"
    results.report("a store's rows in order", case, figure, "", "", met=True)


def run(results: Results, messages: int) -> None:
    if not itch_day.SAMPLE.exists():
        print(f"selections are not measured: they need {itch_day.SAMPLE}")
        return
    each = sum(1 for _ in itch_day.messages_of(itch_day.SAMPLE.read_bytes()))
    symbols = min(max(messages // each, 1), 200)
    playings = max(messages // (symbols * each), 1)
    case = f"itch, {symbols} symbols, {short(symbols * playings * each)}"
    with tempfile.TemporaryDirectory() as folder:
        path, store = Path(folder, f"{itch_day.DATE}.itch"), Path(folder, "store")
        path.write_bytes(itch_day.make_day(symbols, playings, span_ns=SESSION_NS))
        load(path, store=store, feed="f")
        for tables in ["book"], ["book", "trades"]:
            _race_hour(results, store, tables, f"{' and '.join(tables)}, {case}")
        _time_blocks(results, store, case)
