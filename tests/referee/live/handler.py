"""An exchange's lines over UDP, judged at a Python Handler and at the replay of its archive."""

import signal
import sys
from bisect import bisect_left, bisect_right

import tickweave

from ..lines import CLOCK_STEPS, SERVER_FAULTS
from ..market import MORNING, SECOND, SYMBOLS, book
from ..row_rules import Row, judge_rows
from ..scenario import require
from ..schedule import LINE_FAULTS
from ..stream_rules import Doubt
from .exchange import Exchange
from .world import World

WORLD_FAULTS = ("slow_consumer", "full_disk", "freeze", "clock_step")
FAULTS = tuple(dict.fromkeys((*LINE_FAULTS, *SERVER_FAULTS, *WORLD_FAULTS, "restart", "kill")))
SMALLEST_QUEUE = 2_048


def doubts_of(records):
    gaps = (record for record in records if record["table"] == "gaps")
    return [Doubt(gap["session"], gap["gap_start"], gap["gap_end"], gap["reason"]) for gap in gaps]


class Receiver:
    """Each public method that takes a fault acts it out."""

    def __init__(self, world, venue, schedule):
        self._world, self._pace, self._schedule = world, world.pace, schedule
        self._exchange = Exchange(world, venue, schedule)
        settings = {"archive": "archive", "queue_records": SMALLEST_QUEUE}
        tables = {"channel": [self._exchange.channel()], "handler": settings}
        path = world.write_toml("handler", tables)
        command = [sys.executable, "-m", f"{__package__}.handler_process", path]
        if schedule.seed % 2 and not schedule.of_kind("slow_consumer"):
            command.append("--run")
        self._process = world.process("handler", command)
        self._turns_read, self._last_heard = 0, None
        self._records, self._last_event_time = [], 0

    def play(self):
        process, exchange, schedule = self._process.start(), self._exchange, self._schedule
        message = "the handler never started"
        self._pace.until(lambda: process.check_alive() or process.output, 5, message, waits=10)
        is_slow = bool(schedule.of_kind("slow_consumer"))
        if is_slow:
            process.send_signal(signal.SIGUSR1)
        exchange.open(backlog_events=SMALLEST_QUEUE + 300 if is_slow else 0)
        self._times = [message.time for message in exchange.messages]
        if is_slow:
            self._fall_behind()
        faults = schedule.of_kind("full_disk", "freeze", "clock_step")
        for fault in sorted(faults, key=lambda each: each.at):
            while not exchange.has_sent(fault.at):
                self._step()
            getattr(self, fault.kind)(fault)
        while exchange.now < max(exchange.calm_time, self._world.now() - SECOND // 10):
            self._step()
        as_of = exchange.now
        if not exchange.is_damage_undetectable:
            self._pace.until_untroubled(lambda: self._trouble(as_of), self._step)
        if schedule.of_kind("kill"):
            process.kill()
        else:
            process.stop()
        self._read()
        self._check_records(as_of)
        self._check_replay()

    def _step(self):
        self._exchange.step()
        self._world.check_processes()
        now, is_heard = self._world.now(), self._read()
        if is_heard or self._process.is_frozen or not self._last_heard:
            self._last_heard = now
        elif now - self._last_heard > self._pace.hole_wait_seconds / 2 * SECOND:
            self._pace.was_late = True
        self._pace.end_round()

    def _play_for(self, seconds):
        end = self._world.now() + seconds * SECOND
        while self._world.now() < end:
            self._step()

    def _read(self):
        turns = self._process.output[self._turns_read :]
        self._turns_read += len(turns)
        for turn in turns:
            self._records += turn["records"]
            self._pace.was_late |= turn["socket_drops"] > 0
            times = [
                row["ts_event"] for row in turn["records"] if row["table"] in ("book", "trades")
            ]
            self._last_event_time = next(filter(None, reversed(times)), self._last_event_time)
            # Damage shows only when its twin has come, so then the books are judged at the end.
            if not self._exchange.may_conflict:
                error = self._book_error(turn["books"], self._last_event_time)
                require(not error, 1, error)
        return bool(turns)

    def _book_error(self, books, as_of):
        """A book that is called current must be one that the market has had since `as_of`."""
        first = max(0, bisect_left(self._times, as_of) - 1)
        messages = self._exchange.messages[first : bisect_right(self._times, self._exchange.now)]
        for symbol, sides in books.items():
            if symbol.isdigit():
                continue  # A CME instrument's book is also known by its id.
            shown = tuple(tuple(map(tuple, side)) for side in sides)
            if not any(shown == book(each.orders, symbol) for each in reversed(messages)):
                true = book(messages[-1].orders, symbol) if messages else "empty"
                return f"{symbol}'s book is called current as {shown}, and is {true}"
        return None

    def _trouble(self, as_of):
        exchange, turn = self._exchange, self._process.output[-1]
        if not as_of < self._last_event_time <= exchange.now:
            return 5, "good data flows, and no records come"
        if error := self._book_error(turn["books"], as_of):
            return 1, error
        if exchange.may_conflict or exchange.may_lose:
            return None
        session = exchange.traffic.sessions[-1].messages
        named = {row[0] for each in session if each.time < as_of for row in each.book_rows}
        if not turn["is_current"] or not named.intersection(SYMBOLS) <= turn["books"].keys():
            return 2, "nothing need have been lost, and the books are not current"
        return None

    def _fall_behind(self):
        def has_dropped():
            return self._process.output[-1]["dropped_records"] > 0

        message = "nothing reads the records, and none is counted as dropped"
        self._pace.until(has_dropped, 6, message, self._step)
        self._process.send_signal(signal.SIGUSR1)

    def full_disk(self, fault):
        """The disk fills, sometimes in the middle of a block. Half the time it stays full."""
        files = (self._world.folder / "archive").rglob("*.pcapng")
        written, choices = max([0] + [path.stat().st_size for path in files]), fault.random()
        self._process.limit_files(choices.choice([0, written + choices.randrange(500)]))
        self._play_for(0.3 * min(fault.size, 3))
        if fault.detail % 2:
            self._process.limit_files()

    def freeze(self, fault):
        self._process.freeze()
        self._play_for(0.25 * fault.size)
        self._process.thaw()

    def clock_step(self, fault):
        self._process.step_clock(fault.random().choice(CLOCK_STEPS))

    def _check_records(self, as_of):
        """Judge the stream up to `as_of`. What was sent later may have been on its way."""
        exchange, doubts = self._exchange, doubts_of(self._records)
        traffic = exchange.traffic_until(as_of)
        later = [
            each for each in self._records if as_of < (each.get("ts_event") or 0) <= exchange.now
        ]
        last_session = later[-1]["session"] if later else None
        size = len(traffic.sessions[-1].messages)
        dropped = [doubt for doubt in doubts if doubt.reason == "slow_consumer"]
        require(
            not dropped or self._schedule.of_kind("slow_consumer"), 5, f"{dropped} are needless"
        )

        def is_dropped(number):
            return any(doubt.covers(number) for doubt in dropped)

        def is_later(session, number):
            return session == last_session and size < (number or 0) <= len(exchange.messages)

        rows = [
            Row(each["session"], each["seq"], each["table"], *map(each.get, Row._fields[3:]))
            for each in self._records
            if each["table"] != "gaps"
        ]
        rows = [r for r in rows if not is_later(r.label, r.seq) and not is_dropped(r.seq or 0)]
        doubts = [
            doubt._replace(last=min(doubt.last, size))
            if is_later(doubt.label, doubt.last)
            else doubt
            for doubt in doubts
            if not is_later(doubt.label, doubt.first)
        ]
        kept = [packet for packet in traffic.packets if not any(map(is_dropped, packet.numbers))]
        is_mended = not (exchange.may_lose or exchange.may_conflict or dropped)
        traffic = traffic._replace(packets=kept)
        judge_rows(
            exchange.venue, exchange.schedule, traffic, rows, doubts, nothing_is_lost=is_mended
        )

    def _check_replay(self):
        """The archive gives the same records, or says that it lacks some."""
        [folder] = (self._world.folder / "archive").iterdir()
        replayed, refusal = [], None
        try:
            with tickweave.Handler.from_archive(folder) as replay:
                replayed += (record.to_dict() | {"table": record.table} for record in replay)
                replay.wait()
        except tickweave.InputError as error:
            refusal = error
        if not self._schedule.of_kind("full_disk", "kill"):
            require(not refusal, 5, f"a whole archive is refused: {refusal}")
            if not self._schedule.of_kind("slow_consumer"):
                pairs = zip([*self._records, None], [*replayed, None], strict=False)
                differing = next((pair for pair in pairs if pair[0] != pair[1]), None)
                require(not differing, 1, f"the run and its replay differ: {differing}")
        doubts = doubts_of(replayed)
        places = {(record["session"], record.get("seq")) for record in replayed}
        for record in () if refusal else self._records:
            if record["table"] == "trades" and (record["session"], record["seq"]) not in places:
                is_flagged = any(doubt.covers(record["seq"]) for doubt in doubts)
                require(
                    is_flagged, 4, f"the replay lacks number {record['seq']}, and does not say so"
                )


def play(venue, schedule, pace):
    with World(pace, schedule, MORNING) as world:
        Receiver(world, venue, schedule).play()
