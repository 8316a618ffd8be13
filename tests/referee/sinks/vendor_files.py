"""Two vendors' CSV files of the same trades and cancels, into `read_batches` and the store."""

import tempfile
from collections import Counter
from pathlib import Path

import tickweave

from ..market import DAY, MILLISECOND, SECOND, play
from ..scenario import Rule, Scenario, require
from .captures import FIRST_DATE
from .store_rules import judge_vwap

HEADER = "trade_id,symbol,action,ts_event,price,size\n"
# After these the two files still hold every trade, and nothing that is false.
HARMLESS_FAULTS = ("loss", "repeat", "reorder", "newest_first", "overlap")
# After these a load may also refuse, if it names the file.
HARMFUL_FAULTS = ("flip", "wild_time", "wrong_unit", "cut", "cut_file")


def as_line(trade):
    price = f"{trade.price // SECOND}.{trade.price % SECOND:09}".rstrip("0").rstrip(".")
    action = "cancel" if trade.is_cancel else "new"
    return f"{trade.id},{trade.symbol},{action},{trade.time},{price},{trade.size}\n"


def damage(rows, fault):
    """Return the rows of the damaged file."""
    rng, at = fault.random(), fault.at % len(rows)
    before, struck, after = rows[:at], rows[at : at + fault.size], rows[at + fault.size :]
    match fault.kind:
        case "loss":
            return before + after or rows
        case "repeat":
            return rows + struck
        case "reorder":
            return rng.sample(rows, len(rows))
        case "newest_first":
            return rows[::-1]
        case "flip":
            field = rng.choice(("price", "size"))
            struck = [row._replace(**{field: getattr(row, field) ^ 4}) for row in struck]
        case "wild_time":
            step = rng.choice((MILLISECOND, 3600 * SECOND, DAY, -DAY))
            struck = [row._replace(time=row.time + step) for row in struck]
        case "wrong_unit":
            unit = rng.choice((1000, MILLISECOND, SECOND))
            struck = [row._replace(time=row.time // unit) for row in struck]
    return before + struck + after


def cut_in_a_row(lines, fault):
    """Most cuts fall in the last field, where a shorter number would still be a number."""
    rng, at = fault.random(), max(1, fault.at % len(lines))
    size = rng.choice((-2, -3, rng.randrange(1, len(lines[at]) - 1)))
    return [*lines[:at], lines[at][:size]]


def write_files(schedule, folder):
    """Return the trades of which the files owe an account, and the files."""
    trades = [event.trade for event in play(schedule.seed, schedule.length) if event.trade]
    if len(trades) < 4:
        return [], []
    damaged, whole = trades, trades
    if schedule.of_kind("overlap") and len(schedule.faults) == 1:
        damaged, whole = trades[: len(trades) * 2 // 3], trades[len(trades) // 3 :]
    for fault in schedule.faults:
        damaged = damage(damaged, fault)
    copies = [list(map(as_line, rows)) for rows in (damaged, whole)]
    for fault in schedule.of_kind("cut")[:1] if len(damaged) > 1 else ():
        copies[0] = cut_in_a_row(copies[0], fault)
    for fault in schedule.of_kind("cut_file")[:1]:
        copies = [cut_in_a_row(copies[1], fault)]
    paths = [Path(folder, f"vendor-{index}.csv") for index in range(len(copies))]
    for path, lines in zip(paths, copies, strict=True):
        path.write_text(HEADER + "".join(lines))
    return trades, paths[:: 1 if schedule.seed % 2 else -1]


def judge_tables(schedule, trades, rows, gaps):
    def is_flagged(symbol, time):
        return any(
            symbol in (gap["symbols"] or [symbol])
            and (gap["ts_event_start"] or 0) <= time <= (gap["ts_event_end"] or time)
            for gap in gaps
        )

    fields = ("trade_id", "symbol", "action", "ts_event", "price", "size")
    shown = Counter(tuple(row[name] for name in fields) for row in rows)
    true = Counter(
        (str(t.id), t.symbol, "cancel" if t.is_cancel else "new", t.time, t.price, t.size)
        for t in trades
    )
    for row in shown - true:
        has_conflict = any(gap["reason"] == "conflict" for gap in gaps)
        message = f"{row} is {'repeated' if row in true else 'false'}, and the gaps are {gaps}"
        is_admitted = row not in true and has_conflict and is_flagged(row[1], row[3])
        require(is_admitted, Rule.RIGHT_OR_FLAGGED, message)
    for row in true - shown:
        require(is_flagged(row[1], row[3]), Rule.DOUBT_TRAVELS, f"{row} is in no row and no gap")
        is_owed = not schedule.of_kind("cut_file", "flip", "wild_time", "wrong_unit")
        require(not is_owed, Rule.ONE_GOOD_COPY_IS_ENOUGH, f"{row} is lost, and one file has it")
    is_harmed = schedule.of_kind(*HARMFUL_FAULTS)
    require(is_harmed or not gaps, Rule.DOUBT_ENDS, f"nothing is in doubt, but there are {gaps}")


def read_batches(schedule, trades, paths):
    tables = {"trades": [], "gaps": []}
    for batch in tickweave.read_batches(paths):
        tables.setdefault(batch.table, []).extend(batch.rows.to_pylist())
    judge_tables(schedule, trades, tables["trades"], tables["gaps"])


def load(schedule, trades, paths):
    store = paths[0].with_name("store")
    tickweave.load(paths, store=store, feed="feed")
    rows, gaps = (tickweave.read_store(store, name).to_pylist() for name in ("trades", "gaps"))
    judge_tables(schedule, trades, rows, gaps)
    dates = [path.name for path in store.glob("feed=*/date=*")]
    if dates == [f"date={FIRST_DATE}"]:  # A row on any other date has been found to be flagged.
        judge_vwap(store, {FIRST_DATE: trades}, is_in_doubt=bool(gaps))


def scenarios():
    def runner(sink):
        def run(schedule):
            with tempfile.TemporaryDirectory() as folder:
                trades, paths = write_files(schedule, folder)
                try:
                    return paths and sink(schedule, trades, paths)
                except tickweave.InputError as error:
                    is_fair = schedule.of_kind(*HARMFUL_FAULTS) and "vendor-" in str(error)
                    require(is_fair, Rule.UNKNOWN_IS_NOT_A_PASS, f"the files are refused: {error}")

        return run

    faults = HARMLESS_FAULTS + HARMFUL_FAULTS
    yield Scenario("csv", "read_batches", faults, runner(read_batches), lengths=(20, 90))
    yield Scenario("csv", "store", faults, runner(load), weight=0.3, lengths=(20, 90))
