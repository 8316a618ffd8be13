"""A loader's and a processor's processes, between a hand-made CME channel and a Subscriber."""

import datetime as dt
import signal
import socket
import time
from collections import deque
from contextlib import suppress
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from support import cme, itch
from support.framings import MOLD
from support.live import eventually, free_addresses, send
from support.relay import request
from support.statuses import read_status
from tickweave import Subscriber
from tickweave._simulation.processes import Processes

pytestmark = pytest.mark.slow

SECOND = 10**9
WINDOW = 2


class SmallPlant(Processes):
    """The test carries the partition to the processor, and can hold it up on the way."""

    def __init__(self, folder):
        super().__init__(folder)
        self.a, self.b, self.stocks, self.path, way, self.retransmit, *servers = free_addresses(8)
        self.servers = dict(zip(("loader", "processor"), servers, strict=True))
        self.way = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.way.bind(("127.0.0.1", int(way.split(":")[1])))
        self.way.setblocking(False)
        self.on_the_way, self.path_delay, self.exchange_delay = deque(), 0, 0
        self.number = self.traded = 0
        self.latest = {}
        session_start = (dt.datetime.now(dt.UTC) + dt.timedelta(hours=12)).strftime("%H:%M")
        partition = {"name": "p", "retransmit": [self.retransmit]}
        self.tables = {
            "loader": {
                "channel": [{"name": "es", "protocol": "mdp3", "lines": [self.a, self.b]}],
                "partition": [partition | {"lines": [way]}],
            },
            "processor": {
                "partition": [partition | {"lines": [self.path]}],
                "vwap": {"window_seconds": WINDOW, "session_start": session_start},
            },
        }

    def begin(self, *definitions):
        for name, server in self.servers.items():
            self.run(name, name, self.tables[name] | {"server": {"listen": server}})
        for name in self.servers:
            self.wait_to_say(name, "is running")
        self.subscriber = self.enter_context(Subscriber(f"ws://{self.servers['processor']}", "*"))
        for definition in definitions:
            self.play(definition)
        return self

    def play(self, on_a, on_b=None):
        self.number += 1
        now_ns = time.time_ns()
        send(self.a, cme.packet(self.number, now_ns, on_a))
        send(self.b, cme.packet(self.number, now_ns, on_b or on_a))

    def trade(self, ahead_seconds=0, **options):
        time_ns = time.time_ns() + (ahead_seconds - self.exchange_delay) * SECOND
        return cme.trade(42, self.traded, trade_id=self.traded, time_ns=time_ns, **options)

    def until(self, holds, symbol="ESH7", trading=True):
        """The market trades, or only sends heartbeats, until the symbol's update passes."""

        def step():
            self.traded += trading
            self.play(self.trade() if trading else cme.message(12, b""))
            with suppress(BlockingIOError):
                while True:
                    self.on_the_way.append((time.monotonic(), self.way.recv(65_536)))
            while self.on_the_way and self.on_the_way[0][0] + self.path_delay <= time.monotonic():
                send(self.path, self.on_the_way.popleft()[1])
            self.latest |= {each.symbol: each for each in self.subscriber.poll()}
            time.sleep(0.02)
            return symbol in self.latest and holds(self.latest[symbol]) and self.latest[symbol]

        return eventually(step)

    def until_exact(self):
        self.until(lambda update: not update.stale)
        return self.until(
            lambda update: update.since_open.volume == self.traded and not update.stale,
            trading=False,
        )

    def status(self, name):
        return read_status(self.servers[name])


@pytest.fixture
def plant(tmp_path):
    with SmallPlant(tmp_path) as made:
        yield made


FUTURE = cme.future(42, b"ESH7")


def test_an_exchange_a_path_or_a_loader_that_falls_behind_is_stale_until_it_catches_up(plant):
    plant.begin(FUTURE).until(lambda update: update.since_open.volume > 30 and not update.stale)
    plant.exchange_delay = 2400
    plant.until(lambda update: update.stale and plant.status("loader")["channels"]["es"]["late"])
    plant.exchange_delay = 0
    plant.until_exact()

    plant.path_delay = 3
    plant.until(lambda update: update.stale)
    before = plant.status("processor")["partitions"]["p"]["trades"]
    assert plant.until(lambda update: update.since_open.volume > before + 20).stale
    plant.path_delay = 0
    plant.until_exact()

    plant.named["loader"].send_signal(signal.SIGSTOP)
    plant.until(lambda update: update.stale)
    plant.named["loader"].send_signal(signal.SIGCONT)
    assert plant.until_exact().since_open.complete


def test_a_path_that_is_slow_from_the_first_message_is_stale_until_it_catches_up(plant):
    plant.tables["processor"]["processor"] = {"max_delay_seconds": 1}
    plant.path_delay = 2
    assert plant.begin(FUTURE).until(lambda update: update.since_open.volume > 30).stale
    plant.path_delay = 0
    plant.until_exact()


def test_a_channel_that_is_no_replay_is_late_from_its_first_message(plant):
    plant.tables["loader"]["channel"][0]["replay"] = False
    plant.exchange_delay = 2400
    plant.begin(FUTURE).until(lambda _: plant.status("loader")["channels"]["es"]["late"])
    before = plant.traded
    assert plant.until(lambda update: update.since_open.volume > before + 20).stale


def test_one_trade_and_then_quiet_empties_the_window(plant):
    plant.begin(FUTURE)
    plant.traded = 1
    plant.play(plant.trade())
    update = plant.until(lambda update: update.rolling[WINDOW].volume == 0, trading=False)
    assert (update.since_open.volume, update.since_open.complete) == (1, True)


def test_wild_times_in_two_packets_do_not_move_the_loaders_clock(plant):
    plant.begin(FUTURE).until(lambda update: update.since_open.volume > 30 and not update.stale)
    for rpt_seq in 1, 2:
        plant.play(cme.level(43, rpt_seq, time_ns=time.time_ns() + 3600 * SECOND))
    before = plant.traded
    update = plant.until(lambda update: update.since_open.volume > before + 20)
    assert update.ts_event < time.time_ns() + SECOND and update.rolling[WINDOW].volume > 0


@pytest.mark.parametrize("fault", ["lost", "conflict", "unreadable"])
def test_an_exchanges_doubt_reaches_the_subscriber_and_then_leaves_the_window(plant, fault):
    plant.begin(FUTURE).until(lambda update: update.since_open.volume > 5)
    assert plant.until_exact().since_open.complete
    plant.traded += 1
    if fault == "lost":
        plant.number += 1
    elif fault == "conflict":
        sale = plant.trade(price=3 * 10**9)
        plant.play(sale, sale.replace((3 * 10**9).to_bytes(8, "little"), bytes([1] * 5 + [0] * 3)))
    else:
        plant.play(cme.ONE_OF_EACH[-1])
    plant.until(lambda update: not (update.since_open.complete or update.rolling[WINDOW].complete))
    update = plant.until(lambda update: update.rolling[WINDOW].complete and not update.stale)
    assert update.rolling_price(WINDOW) == Decimal("0.01") and not update.since_open.complete


def test_a_resent_trade_is_not_summed_again(plant):
    plant.begin(FUTURE).until_exact()
    plant.play(plant.trade(indicator=0xA0))
    assert plant.until_exact().since_open.complete


def test_one_wild_trade_moves_no_window(plant):
    plant.begin(FUTURE).until(lambda update: update.since_open.volume > 30 and not update.stale)
    plant.traded += 1
    plant.play(plant.trade(ahead_seconds=600))
    before = plant.traded
    update = plant.until(lambda u: u.since_open.volume > before + 5 and u.rolling[WINDOW].complete)
    assert update.ts_event < time.time_ns() + SECOND and update.rolling[WINDOW].volume > 0


def test_an_undefined_instrument_has_no_price_and_its_id_goes_stale_once_it_is_defined(plant):
    update = plant.begin().until(lambda update: not update.stale, "42")
    assert (update.unscaled, update.price) == (True, None)
    assert plant.status("processor")["partitions"]["p"]["unscaled"] == 1
    plant.play(FUTURE)
    update = plant.until(lambda update: not update.stale and plant.latest["42"].stale)
    assert (update.unscaled, update.price) == (False, Decimal("0.01"))
    assert not update.since_open.complete


def test_a_stock_with_a_futures_name_is_not_added_to_it(plant):
    stocks = {"name": "stocks", "protocol": "moldudp64", "lines": [plant.stocks]}
    plant.tables["loader"]["channel"].append(stocks | {"silence_threshold_seconds": 600})
    plant.begin(FUTURE).until(lambda update: update.since_open.complete)
    today = dt.datetime.now(ZoneInfo("America/New_York")).replace(hour=0, minute=0, second=0)
    after_open_ns = time.time_ns() - int(today.timestamp()) * SECOND - itch.OPEN_NS
    sale = itch.message("P", 1, after_open_ns, 0, "B", 10**6, "ESH7    ", 10**4, 1)
    send(plant.stocks, MOLD.pack(1, [sale]))
    plant.until(lambda update: not update.since_open.complete)
    assert plant.until_exact().price == Decimal("0.01")
    plant.wait_to_say("loader", "another instrument has that name")


def test_a_re_request_is_answered_from_the_address_that_was_asked(plant):
    port = int(plant.retransmit.split(":")[1])
    plant.tables["loader"]["partition"][0]["retransmit"] = [f"0.0.0.0:{port}"]
    plant.tables["loader"]["loader"] = {"allow": ["127.0.0.0/8"], "packet_bytes": 128}
    update = plant.begin(FUTURE).until(lambda update: update.since_open.volume > 10)
    with socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.settimeout(30)
        asker.connect(("127.0.0.2", port))
        asker.send(request(update.session.encode(), 1, 32_768 + update.seq))
        heard = 0
        while heard < update.seq:
            heard += len(MOLD.unpack(asker.recv(2000))[1])


def test_a_processor_that_reaches_itself_by_another_name_has_no_standby(plant):
    port = plant.servers["processor"].split(":")[1]
    plant.tables["processor"]["processor"] = {"peer": f"http://localhost:{port}"}
    plant.begin(FUTURE).until(lambda _: plant.status("processor")["peer_trouble"])
    plant.wait_to_say("processor", "it is this processor itself")
    assert plant.status("processor")["partitions"]["p"]["peer"] is None
