"""An exchange's lines, through a loader and its processors, judged at a `Subscriber`."""

import json
import socket

from ..lines import CLOCK_STEPS, SERVER_FAULTS
from ..market import MORNING, SECOND, SYMBOLS
from ..schedule import LINE_FAULTS
from .exchange import Exchange
from .subscribing import Audience
from .websocket_server import as_a_client_sends
from .world import World, as_text, datagrams, new_address

WORLD_FAULTS = (
    "kill_loader",
    "kill_processor",
    "failover",
    "freeze_loader",
    "freeze_processor",
    "second_loader",
    "path_loss",
    "path_flip",
    "slow_consumer",
    "clock_step",
)
FAULTS = tuple(dict.fromkeys((*LINE_FAULTS, *SERVER_FAULTS, *WORLD_FAULTS, "restart", "date_turn")))
# The session turns at MORNING, and this is how long the processes have to start before it.
LEAD_TO_THE_TURN = 2 * SECOND


class Paths:
    """Carries a partition's two paths to the processors, and can lose or damage their packets."""

    def __init__(self, world):
        self._sockets = [world.udp_socket(), world.udp_socket()]
        self._receivers = []
        self.to_lose = self.to_flip = 0
        self.choices = None

    def sending_lines(self):
        return [each.getsockname() for each in self._sockets]

    def receiving_lines(self):
        self._receivers.append(lines := [new_address(), new_address()])
        return lines

    def step(self):
        if self.to_lose:
            # Each is lost on its own path and, but for a race that does no harm, on the other too.
            lost = [len(list(datagrams(each))) for each in self._sockets]
            self.to_lose = max(0, self.to_lose - lost[0])
            return
        for path, each in enumerate(self._sockets):
            for data, _ in datagrams(each):
                if path == 0 and self.to_flip:
                    self.to_flip -= 1
                    data, size = bytearray(data), self.choices.choice((20, len(data)))
                    data[self.choices.randrange(size)] ^= 1 << self.choices.randrange(8)
                for lines in self._receivers:
                    each.sendto(data, lines[path])


class Plant:
    """Each public method but `play` and `step` acts out the fault of its name."""

    def __init__(self, world, venue, schedule):
        self._world, self._pace, self._schedule = world, world.pace, schedule
        self._exchange, self._paths = Exchange(world, venue, schedule), Paths(world)
        self._retransmit = new_address()
        self._loader = self._make_loader("loader", self._retransmit)
        self._is_turning = bool(schedule.of_kind("date_turn"))
        has_standby = schedule.of_kind("failover") or schedule.seed % 3 == 0
        servers = [new_address() for _ in range(2 if has_standby else 1)]
        self._processors = [self._make_processor(server, servers) for server in servers]
        self._may_be_incomplete = bool(schedule.of_kind("restart"))
        self._may_conflict = False

    def _make_loader(self, name, retransmit):
        partition = {"name": "all", "lines": self._paths.sending_lines()}
        partition["retransmit"] = [retransmit]
        channel, settings = self._exchange.channel(), {"kept_messages": 50_000}
        tables = {"channel": [channel], "partition": [partition], "loader": settings}
        return self._world.role(name, role="loader", **tables)

    def _make_processor(self, server, servers):
        partition = {"name": "all", "lines": self._paths.receiving_lines()}
        partition["retransmit"] = [self._retransmit]
        partition["reply_timeout_seconds"] = 0.05 * self._pace.scale
        others = [other for other in servers if other != server]
        vwap = {"window_seconds": [self._pace.window_seconds], "kept_trades": 10_000}
        if self._is_turning:
            vwap |= {"session_start": "10:00", "timezone": "America/New_York"}
        return self._world.role(
            "primary" if server == servers[0] else "standby",
            server,
            role="processor",
            partition=[partition],
            processor={"peer": f"http://{as_text(others[0])}"} if others else {},
            vwap=vwap,
            publish={
                "interval_seconds": 0.02,
                "heartbeat_seconds": 0.2,
                "socket_buffer_bytes": 4096,
            },
        )

    def play(self):
        world, exchange = self._world, self._exchange
        world.wait_until_up(*(each.start() for each in (self._loader, *self._processors)))
        turn = MORNING if self._is_turning else None
        self._audience = Audience(world, self._processors, self._trades_of, turn)
        exchange.open()
        self._trades = exchange.traffic.trades()
        if turn and exchange.messages[0].time >= turn:
            self._may_be_incomplete = True  # The processes took too long to start.

        for fault in sorted(self._schedule.of_kind(*WORLD_FAULTS), key=lambda each: each.at):
            while not exchange.has_sent(fault.at):
                self.step()
            getattr(self, fault.kind)(fault)
        while exchange.now < max(exchange.calm_time, (turn or 0) + SECOND // 2):
            self.step()
        if exchange.is_damage_undetectable:
            return

        may_conflict = exchange.may_conflict or self._may_conflict
        may_doubt = may_conflict or exchange.may_lose or self._may_be_incomplete
        self._audience.wait_until_current(SYMBOLS, self.step, whole=() if may_doubt else SYMBOLS)
        self._audience.check_updates(only_latest=self._audience.latest if may_conflict else ())

    def _trades_of(self, symbol):
        now = self._exchange.now
        return [trade for trade in self._trades if trade.symbol == symbol and trade.time <= now]

    def step(self):
        self._exchange.step()
        self._paths.step()
        self._audience.step()
        self._world.check_processes()
        self._pace.end_round()

    def _play_for(self, seconds):
        end = self._world.now() + seconds * SECOND
        while self._world.now() < end:
            self.step()

    def _wait_until_stale(self, cause):
        message = f"{cause}, and the subscriber's figures are not stale"
        self._pace.until(self._audience.is_all_stale, 3, message, self.step)

    def _wait_until_current(self):
        if not (self._exchange.may_conflict or self._may_conflict):
            self._audience.wait_until_current(SYMBOLS, self.step)

    def _restart(self, process):
        self._world.wait_until_up(process.start(), step=self.step)

    def kill_loader(self, fault):
        self._may_be_incomplete = True
        self._loader.kill()
        if fault.size > 1:
            self._wait_until_stale("the loader is dead")
        self._restart(self._loader)

    def kill_processor(self, fault):
        primary = self._processors[0]
        primary.kill()
        if len(self._processors) == 1:
            self._wait_until_stale("the only processor is dead")
        self._restart(primary)

    def failover(self, fault):
        """Each processor dies in turn, so the last figures come from a state that was handed on."""
        primary, standby = self._processors
        primary.kill()
        self._wait_until_current()
        self._restart(primary)
        message = "a processor that has started again never becomes ready"
        self._pace.until(lambda: primary.get("/readyz") is not None, 5, message, self.step)
        standby.kill()
        self._wait_until_current()
        self._restart(standby)

    def freeze_loader(self, fault):
        self._loader.freeze()
        self._wait_until_stale("the loader is frozen")
        self._play_for(0.1 * fault.size)
        self._loader.thaw()

    def freeze_processor(self, fault):
        self._processors[0].freeze()
        if len(self._processors) == 1:
            self._wait_until_stale("the only processor is frozen")
        else:
            self._wait_until_current()
        self._play_for(0.1 * fault.size)
        self._processors[0].thaw()

    def second_loader(self, fault):
        self._may_be_incomplete = True
        second = self._make_loader("second loader", new_address())
        self._restart(second)
        self._play_for(0.2 * fault.size)
        if fault.random().random() < 0.5:
            second.kill()
        else:
            second.stop()
            self._pace.pause()

    def path_loss(self, fault):
        self._paths.to_lose = 2 * fault.size
        while self._paths.to_lose:
            self.step()
        self._wait_until_current()

    def path_flip(self, fault):
        self._may_conflict = True
        self._paths.to_flip, self._paths.choices = 2 * fault.size, fault.random()
        while self._paths.to_flip:
            self.step()

    def slow_consumer(self, fault):
        """Another subscriber asks for everything and never reads, which must delay nobody."""
        processor = self._processors[0]
        client = self._world.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        client.connect(processor.server)
        client.sendall(
            f"GET /vwap HTTP/1.1\r\nHost: {as_text(processor.server)}\r\n"
            "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n".encode()
        )
        client.recv(1)
        # This market is too slow to fill a socket, but each new subscription brings every value.
        for count in range(300):
            if processor.status()["publishing"]["stalled_intervals"]:
                break
            request = {"op": "unsubscribe" if count % 3 == 2 else "subscribe", "symbols": ["*"]}
            client.sendall(as_a_client_sends(json.dumps(request).encode()))
            self.step()

    def clock_step(self, fault):
        choices = fault.random()
        choices.choice([self._loader, self._processors[0]]).step_clock(choices.choice(CLOCK_STEPS))


def play(venue, schedule, pace):
    with World(pace, schedule, MORNING - LEAD_TO_THE_TURN * pace.scale) as world:
        Plant(world, venue, schedule).play()
