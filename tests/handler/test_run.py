"""Handler.run and run_async, which call back on the caller's own thread."""

import asyncio
import os
import signal
import threading
import time
from functools import partial

import pytest

from support import itch
from support.driving import check_pairs
from support.framings import MOLD
from support.live import eventually, free_addresses, send
from support.orders import Orders
from support.pcaps import START_NS, pcap
from tickweave import Handler, InputError, Phase

ORDERS = Orders(400)
NUMBERS = list(ORDERS.packets)


class Strategy:
    """It plays `packets` to its own handler once that has started, and stops it at `last`."""

    def __init__(self, packets=None, last=400, act=lambda record: None):
        self.numbers, self.events, self.threads = [], [], set()
        self.packets = list(ORDERS.packets.values()) if packets is None else packets
        self.last, self.act, self.lines = last, act, free_addresses(1)

    def live(self, channel=(), **settings):
        table = {"name": "itch", "protocol": "moldudp64", **dict(channel), "lines": self.lines}
        return self.use(partial(Handler, [table]), **settings)

    def use(self, make, **settings):
        self.handler = make(listener=self.listen, on_record=self.on_record, **settings)
        return self.handler

    def listen(self, event):
        self.events.append(event)
        self.threads.add(threading.current_thread())
        if event.name == "on_started":
            send(self.lines[0], *self.packets)

    def on_record(self, record):
        self.numbers.append("gap" if record.table == "gaps" else record.seq)
        self.threads.add(threading.current_thread())
        self.act(record)
        if self.numbers[-1] == self.last:
            self.handler.stop()

    def check(self, numbers=NUMBERS):
        assert (self.numbers, self.threads) == (numbers, {threading.current_thread()})
        assert self.handler.phase == Phase.STOPPED
        check_pairs(self.events)


def run_async(handler):
    asyncio.run(handler.run_async())


def run_within(handler):
    with handler:
        handler.run()


def run_async_within(handler):
    with handler:
        run_async(handler)


every_way = pytest.mark.parametrize("run", [Handler.run, run_within, run_async, run_async_within])
both_ways = pytest.mark.parametrize("run", [Handler.run, run_async])


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A `with` block waits for run() however busy the machine is."""
    monkeypatch.setattr("tickweave._handler.run._RUN_PATIENCE_SECONDS", 60)


def replayed(archive):
    with Handler.from_archive(archive) as replay:
        return ["gap" if each.table == "gaps" else each.seq for each in replay]


@every_way
def test_it_recovers_and_calls_back_on_this_thread_with_books_in_step(run, tmp_path):
    tops = []

    def read_top(record):
        book = strategy.handler.book(record.symbol, depth=1)
        tops.append([each[0][:2] for each in (book.bids, book.asks) if each])

    strategy = Strategy([ORDERS.packets[n] for n in NUMBERS if n % 250], act=read_top)
    with ORDERS.served() as channel:
        run(strategy.live(channel, archive=tmp_path))
    strategy.check()
    assert tops == [[side for side in (t[1:3], t[3:]) if side[1]] for t in ORDERS.tops.values()]
    assert replayed(tmp_path) == NUMBERS


def test_it_has_no_thread_of_its_own_and_can_spin_on_a_cpu():
    seen, before, threads = [], os.sched_getaffinity(0), threading.active_count()

    def look(_):
        seen.append((os.sched_getaffinity(0), threading.active_count() <= threads))

    strategy = Strategy(act=look)
    strategy.live(busy_poll=True, cpu=min(before)).run()
    strategy.check()
    assert (seen[-1], os.sched_getaffinity(0)) == (({min(before)}, True), before)
    with pytest.raises(InputError, match="neither busy_poll nor cpu"):
        run_async(strategy.handler)


def test_it_takes_over_a_handler_that_has_been_calling_back():
    def send_more(record):
        if record.seq == 200:
            send(strategy.lines[0], *list(ORDERS.packets.values())[200:])
            eventually(lambda: handler._run.caller)

    strategy = Strategy(list(ORDERS.packets.values())[:200], act=send_more)
    (handler := strategy.live()).start()
    eventually(lambda: len(strategy.numbers) == 200)
    handler.run()
    assert (strategy.numbers, len(strategy.threads)) == (NUMBERS, 2)
    check_pairs(strategy.events)


@both_ways
def test_no_record_is_dropped_when_one_turn_brings_more_than_the_queue_holds(run):
    def add(number):
        return itch.message("A", 1, number, number, "B", 1, "AAA     ", 10_000)

    packets = [MOLD.pack(n, [add(n + k) for k in range(200)]) for n in range(1, 6000, 200)]
    strategy = Strategy(packets, last=6000)
    run(strategy.live(queue_records=2048))
    strategy.check(list(range(1, 6001)))


def test_books_are_stale_while_a_slow_callback_holds_the_feed_up():
    seen = []

    def dawdle(record):
        def look():
            book = handler.book(record.symbol, latest=True)
            return book.stale, handler.health().current

        if record.seq == 400:
            seen.append(eventually(lambda: look() == (True, False)))
            seen.append(eventually(lambda: handler.book(record.symbol).stale))

    strategy = Strategy(act=dawdle)
    (handler := strategy.live({"silence_threshold_seconds": 0.4})).run()
    assert seen == [True, True]


@both_ways
def test_another_thread_stops_it_and_waits_for_the_last_callback(run):
    def stop():
        eventually(lambda: strategy.numbers)
        strategy.handler.stop()
        last.append(strategy.events[-1].name)

    strategy, last = Strategy(last=None), []
    (other := threading.Thread(target=stop)).start()
    run(strategy.live())
    other.join()
    strategy.check()
    assert last == ["on_stopped"]


def test_a_signal_handler_stops_it_and_it_can_run_again():
    strategy = Strategy(last=None, act=lambda r: r.seq == 5 and signal.raise_signal(signal.SIGUSR1))
    handler = strategy.live()
    before = signal.signal(signal.SIGUSR1, lambda *_: handler.stop())
    try:
        handler.run()
        handler.run()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert strategy.numbers == NUMBERS * 2


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield partial(signal.pthread_kill, threading.get_ident(), signal.SIGINT)
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_between_callbacks_gives_what_was_held_behind_a_hole(ctrl_c, tmp_path):
    def interrupt():
        eventually(lambda: strategy.events)
        send(strategy.lines[1], ORDERS.packets[1])
        eventually(lambda: len(strategy.numbers) == handler.health().channels["itch"].queued == 2)
        time.sleep(0.02)
        ctrl_c()

    strategy = Strategy([ORDERS.packets[n] for n in (1, 2, 4, 5)])
    strategy.lines = free_addresses(2)
    handler = strategy.live({"hole_wait_seconds": 60}, archive=tmp_path)
    (other := threading.Thread(target=interrupt)).start()
    with pytest.raises(KeyboardInterrupt):
        handler.run()
    other.join()
    strategy.check([1, 2, "gap", 4, 5])
    assert replayed(tmp_path) == strategy.numbers


@every_way
def test_what_a_callback_raises_stops_it_cleanly_and_is_raised(run, tmp_path):
    strategy = Strategy(act=lambda record: 1 / (record.seq - 5))
    with pytest.raises(ZeroDivisionError):
        run(strategy.live(archive=tmp_path))
    strategy.check(NUMBERS[:5])
    assert replayed(tmp_path) == NUMBERS


def test_ctrl_c_inside_a_callback_stops_it_cleanly(ctrl_c, tmp_path):
    strategy = Strategy(act=lambda record: (ctrl_c(), time.sleep(60)))
    with pytest.raises(KeyboardInterrupt):
        strategy.live(archive=tmp_path).run()
    strategy.check([1])
    assert replayed(tmp_path) == NUMBERS


@pytest.mark.parametrize("run", [Handler.run, run_within])
def test_ctrl_c_while_its_threads_start_leaves_none_of_them(run, tmp_path, monkeypatch):
    def start(thread):
        monkeypatch.undo()
        thread.start()
        raise KeyboardInterrupt

    strategy, before = Strategy([]), set(threading.enumerate())
    monkeypatch.setattr(threading.Thread, "start", start)
    with pytest.raises(KeyboardInterrupt):
        run(strategy.live(archive=tmp_path))
    assert (strategy.events[-1].name, replayed(tmp_path)) == ("on_stopped", [])
    eventually(lambda: set(threading.enumerate()) <= before)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    Strategy().live(archive=folder / "archive").run()
    frames = [(START_NS + number, ORDERS.frame(number)) for number in NUMBERS]
    (folder / "line.pcap").write_bytes(pcap(frames))
    return {
        "archive": partial(Handler.from_archive, folder / "archive"),
        "files": partial(Handler.from_files, folder / "line.pcap"),
    }


@every_way
@pytest.mark.parametrize("source", ["archive", "files"])
def test_a_replay_calls_back_on_this_thread_and_returns_at_its_end(recorded, source, run):
    strategy = Strategy([], last=None)
    run(strategy.use(recorded[source]))
    strategy.check()


@both_ways
@pytest.mark.parametrize("source", ["archive", "files"])
def test_a_replay_ends_at_an_exception(recorded, source, run):
    strategy = Strategy([], act=lambda record: 1 / (record.seq - 5))
    with pytest.raises(ZeroDivisionError):
        run(strategy.use(recorded[source]))
    strategy.check(NUMBERS[:5])


@pytest.mark.parametrize("run", [Handler.run, run_within])
def test_without_a_callback_for_records_it_keeps_books_alone(recorded, run):
    run(handler := recorded["archive"](queue_records=2048))
    symbol, *top = ORDERS.tops[400]
    book = handler.book(symbol)
    assert [*book.bids[0][:2], *book.asks[0][:2]] == top
    with pytest.raises(RuntimeError, match="only to on_record"):
        handler.poll()


@pytest.mark.parametrize("call", [Handler.run, Handler.wait])
def test_a_callback_can_neither_run_it_again_nor_wait_for_it(call):
    strategy = Strategy(act=lambda _: call(strategy.handler))
    with pytest.raises(RuntimeError, match=r"running already|would block"):
        strategy.live().run()


def test_other_tasks_run_meanwhile_and_cancelling_stops_it_cleanly(tmp_path):
    async def main():
        task, counts = asyncio.create_task(handler.run_async()), set()
        while len(strategy.numbers) < 400:
            counts.add(len(strategy.numbers))
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return counts

    strategy = Strategy(last=None)
    handler = strategy.live({"hole_wait_seconds": 1e-6}, archive=tmp_path)
    assert len(asyncio.run(main())) > 2
    strategy.check()
    assert replayed(tmp_path) == NUMBERS
