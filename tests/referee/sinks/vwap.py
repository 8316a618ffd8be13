"""A tape of trades into a Vwap, which is read after each one."""

from tickweave import Vwap

from ..market import DAY, MILLISECOND, MORNING, SECOND, SYMBOLS, play, window_start
from ..row_rules import judge_figure
from ..scenario import Scenario

WINDOW = 5
OPEN = MORNING


def make_tape(schedule):
    """Time runs twenty times as slowly as the market's. A turn of the date lands on the open."""
    trades = [event.trade for event in play(schedule.seed, 3 * schedule.length) if event.trade]
    times = [MORNING + (trade.time - MORNING) * 20 for trade in trades]
    for fault in schedule.of_kind("date_turn")[:1]:
        if later := times[fault.at :]:
            start = OPEN + fault.random().choice((1, 3)) * DAY + (fault.size - 1) * MILLISECOND
            times[fault.at :] = [start + time - later[0] for time in later]
    made, tape = {}, []
    for trade, time in zip(trades, times, strict=True):
        if not trade.is_cancel:
            made[trade.id] = time
        if session_start(made[trade.id]) == session_start(time):
            tape.append(trade._replace(time=time))
    return tape


def session_start(time):
    return time - (time - OPEN) % DAY


def wild_time(fault, time):
    return fault.random().choice((time // MILLISECOND, time + 600 * SECOND, time + DAY, 2**62))


def check(vwap, seen, now, doubted_at):
    """`doubted_at` is the latest time at which something went wrong, or 0."""
    for symbol in set(vwap.symbols()).intersection(SYMBOLS):
        figures = vwap.get(symbol)
        starts = {"session": session_start(now), "rolling": window_start(now, WINDOW)}
        for (name, start), figure in zip(
            starts.items(), (figures.since_open, figures.rolling), strict=True
        ):
            shown = figure.notional, figure.volume, figure.complete
            judge_figure(
                name, shown, seen, symbol, start, must_be_complete=doubted_at < start - SECOND
            )


def run(schedule):
    tape = make_tape(schedule)
    vwap = Vwap(window_seconds=WINDOW, session_start="10:00", timezone="America/New_York")
    vwap.start_session(OPEN)
    lost = {n for fault in schedule.of_kind("loss") for n in range(fault.at, fault.at + fault.size)}
    wild = {fault.at: fault for fault in schedule.of_kind("wild_time")[:1]}
    # A time that is a day ahead just before the date really turns is borne out by what follows.
    # If late trades follow it, it looks like a true first trade of tomorrow.
    for turn in schedule.of_kind("date_turn")[:1]:
        first = 0 if schedule.of_kind("reorder") else turn.at - 3
        wild = {at: fault for at, fault in wild.items() if not first <= at < turn.at}
    order = list(range(len(tape)))
    for fault in schedule.of_kind("reorder"):
        span = order[fault.at : fault.at + fault.size + 1]
        if len({(session_start(tape[n].time), tape[n].is_cancel) for n in span}) == 1:
            order[fault.at : fault.at + len(span)] = span[1:] + span[:1]
    seen, damaged, now, doubted_at, unsure = [], set(), OPEN, 0, 0
    is_late = was_late = False
    for index in order:
        trade = tape[index]
        seen.append(trade)
        if index in lost:
            vwap.mark_gap(trade.time, trade.time, [trade.symbol])
            made = min(each.time for each in seen if each.id == trade.id)
            vwap.mark_gap(made, made, [trade.symbol])
            damaged.add(trade.id)
            doubted_at = max(doubted_at, now, trade.time)
            continue
        has_jumped, now = trade.time - now > 60 * SECOND, max(now, trade.time)
        # A late trade looks just like the first trade after a wild time.
        is_late = trade.time < now - SECOND or (is_late and trade.time < now)
        may_go_back = is_late and was_late
        doubted_at = max(doubted_at, now * may_go_back)
        was_late = is_late
        if trade.is_cancel:
            vwap.advance(trade.time)
            vwap.cancel(trade.symbol, trade.id)
            doubted_at = max(doubted_at, now * (trade.id in damaged))
        elif index in wild:
            try:
                vwap.add(trade.symbol, wild_time(wild[index], trade.time), *trade[3:5], trade.id)
            except ValueError:  # The caller has been told, and so knows of a gap.
                vwap.mark_gap(trade.time, trade.time, [trade.symbol])
            damaged.add(trade.id)
            unsure = 3  # Only the trades after a wild time can show it up.
        else:
            vwap.add(trade.symbol, trade.time, trade.price, trade.size, trade.id)
        if unsure:
            # A late trade shows nothing up. Nor does a cancel, as a caller's clock may be behind.
            tells = index in wild or (trade.time == now and not trade.is_cancel)
            unsure, doubted_at = unsure - tells, max(doubted_at, now)
        else:
            # Two late trades in a row are just what follows a wild time, so the time may go back.
            present = vwap.get_stats().ts_event if may_go_back else now
            # Until another trade bears a jump out, a figure may say that it is unsure.
            check(vwap, seen, present, now if has_jumped or is_late else doubted_at)


def scenarios():
    yield Scenario(
        "tape",
        "vwap",
        ("loss", "reorder", "wild_time", "date_turn"),
        run,
        weight=6,
        lengths=(12, 40),
    )
