"""WebSocket venues, through two ingest nodes and an arbiter, into the store or the VWAP plant."""

from collections import defaultdict
from types import SimpleNamespace

from ..lines import CLOCK_STEPS
from ..market import DAY, MORNING, SECOND
from . import trade_rules, trade_stream
from .regions import REGIONS, Regions
from .stored_trades import check_store
from .subscribing import Audience
from .websocket_server import WebSocketServer
from .world import World, as_text, new_address

WORLD_FAULTS = (
    "kill_node",
    "freeze_node",
    "kill_arbiter",
    "stop_arbiter",
    "freeze_arbiter",
    "clock_step",
)
STORE_FAULTS = (*WORLD_FAULTS, "full_disk", "date_turn")
UTC_MIDNIGHT = (MORNING // DAY + 1) * DAY


class Deployment:
    """The processes of one run. Each public method that takes a fault acts it out."""

    def __init__(self, world, venue, schedule, **sink_tables):
        self.world, self._pace, self._schedule = world, world.pace, schedule
        server = world.enter_context(WebSocketServer())
        self.regions = Regions(server, venue, schedule, self._pace, clock=world.now)
        self.regions.region_statuses = self._region_statuses
        self.regions.each_round.append(self.listen)
        self.nodes = {region: self._make_node(region) for region in REGIONS}
        self.arbiter = world.role(
            "arbiter",
            role="arbiter",
            region=[
                {"name": region, "url": f"ws://{as_text(node.server)}"}
                for region, node in self.nodes.items()
            ],
            arbiter=trade_stream.settings(self._pace)
            | {"callback": f"{__package__}.callback:report"},
            **sink_tables,
        )
        self.stream, self._lines_read = trade_stream.Stream(), 0
        self.has_restarted = self.has_lost_writes = self.is_disk_full = False

    def _make_node(self, region):
        source = self.regions.source()
        # The venue says nothing until all the processes are up, however long that takes.
        source |= {"url": source.pop("regions")[region], "idle_seconds": 600}
        ingest = {"region": region}
        return self.world.role(f"node in {region}", role="ingest", ingest=ingest, source=[source])

    def _region_statuses(self):
        if self.arbiter.is_running and self.arbiter.has_answered and not self.arbiter.is_frozen:
            return trade_stream.statuses(self.arbiter.status())
        return dict.fromkeys(REGIONS, "ACTIVE")

    def listen(self):
        self.world.check_processes()
        for line in self.arbiter.output[self._lines_read :]:
            self._lines_read += 1
            self.stream.take(SimpleNamespace(**line))

    def _wait_until_linked(self, step=None):
        def is_linked():
            return all(node.status()["relay"]["arbiters"] for node in self.nodes.values())

        self._pace.until(is_linked, 5, "the arbiter does not connect to a node", step, waits=2)

    def play(self, *others, is_warm, until=0):
        self.world.wait_until_up(*(each.start() for each in (*self.nodes.values(), *others)))
        self.world.wait_until_up(self.arbiter.start())
        self._wait_until_linked()
        regions = self.regions
        regions.begin()
        regions.warm_up(is_warm, "good data flows from the start, and the sink never shows it")
        for fault in sorted(self._schedule.of_kind(*WORLD_FAULTS, "full_disk"), key=lambda f: f.at):
            self._pace.until(lambda: self.stream.shown, 5, "no trade is shown", regions.step)
            while regions.round < fault.at:
                regions.step()
            getattr(self, fault.kind)(fault)
        while self.world.now() < until:
            regions.step()
        regions.finish()
        trade_stream.wait_until_regions_are_active(regions, self._pace)
        trade_stream.wait_for_the_last_trades(regions, self.stream, self._pace)

    def _play_for(self, seconds):
        end = self.world.now() + seconds * SECOND
        while self.world.now() < end:
            self.regions.step()

    def _wait_until_noticed(self, region, cause):
        def is_noticed():
            return self._region_statuses()[region] != "ACTIVE"

        message = f"{cause}, and its region is still called ACTIVE"
        self._pace.until(is_noticed, 3, message, self.regions.step)

    def _wait_until_sink_is_stale(self, cause):
        message = f"{cause}, and the subscriber's figures are not stale"
        self._pace.until(self.regions.is_sink_stale, 3, message, self.regions.step)

    def kill_node(self, fault):
        node = self.nodes[self.regions.damaged]
        node.kill()
        self.world.wait_until_up(node.start(), step=self.regions.step)
        self._wait_until_linked(self.regions.step)

    def freeze_node(self, fault):
        region = self.regions.damaged
        self.regions.frozen.add(region)
        self.nodes[region].freeze()
        self._wait_until_noticed(region, "a node is frozen")
        self.nodes[region].thaw()
        self.regions.frozen.clear()

    def kill_arbiter(self, fault):
        self.arbiter.kill()
        self._start_arbiter_again()

    def stop_arbiter(self, fault):
        self.arbiter.stop(may_fail=self.is_disk_full)
        self._pace.pause()
        self._start_arbiter_again()

    def _start_arbiter_again(self):
        self.has_restarted, self.is_disk_full = True, False
        self._wait_until_sink_is_stale("the arbiter has gone")
        self.world.wait_until_up(self.arbiter.start(), step=self.regions.step)
        self._wait_until_linked(self.regions.step)
        self.regions.excuse_all_so_far()

    def freeze_arbiter(self, fault):
        self.arbiter.freeze()
        self._play_for(0.2 * fault.size)
        self._wait_until_sink_is_stale("the arbiter is frozen")
        self.arbiter.thaw()

    def clock_step(self, fault):
        choices = fault.random()
        process = choices.choice([self.arbiter, self.nodes[self.regions.damaged]])
        process.step_clock(choices.choice(CLOCK_STEPS))

    def full_disk(self, fault):
        """The disk fills, sometimes in the middle of a line. Half the time it stays full."""

        def written():
            files = (self.world.folder / "journal").glob("*/*/[!.]*")
            return max([0] + [path.stat().st_size for path in files])

        # A limit at the end of so long a journal still leaves room for the store's files.
        message = "trades flow, and the journal does not grow"
        self._pace.until(lambda: written() > 100_000, 5, message, self.regions.step, waits=3)
        choices = fault.random()
        self.arbiter.limit_files(choices.choice([0, written(), written() + choices.randrange(500)]))
        self.has_lost_writes = self.is_disk_full = True
        self._play_for(0.3 * min(fault.size, 3))
        if fault.detail % 2:
            self.arbiter.limit_files()
            self.is_disk_full = False

    def check_callback(self):
        """A new arbiter knows nothing of the last one's callback, so only one run is judged."""
        if not self.has_restarted:
            stream = self.stream
            trade_rules.check_all(self.regions, stream.shown, stream.standing_doubts(), stream.late)


def wait_until_all_is_shown(deployment):
    """The venue has stopped, and a stop must not cut off the trades that are on their way."""
    regions, stream = deployment.regions, deployment.stream
    last = [trades[-1] for trades in regions.history.values() if trades[-1] in regions.brought]
    last = {trade_rules.as_shown(regions.venue, trade) for trade in last}
    message = "the last trades came whole, and are not shown"
    regions.pace.until(lambda: deployment.listen() or last <= set(stream.shown), 2, message)


def play_into_store(venue, schedule, pace):
    is_turning = bool(schedule.of_kind("date_turn"))
    start = UTC_MIDNIGHT - 3 * SECOND * pace.scale if is_turning else MORNING
    with World(pace, schedule, start) as world:
        tables = {"store": {"path": "store", "journal": "journal"}}
        deployment = Deployment(world, venue, schedule, **tables)
        arbiter, regions = deployment.arbiter, deployment.regions
        deployment.play(
            is_warm=lambda: deployment.stream.shown,
            until=UTC_MIDNIGHT + SECOND // 5 if is_turning else 0,
        )
        wait_until_all_is_shown(deployment)
        deployment.check_callback()
        arbiter.stop(may_fail=deployment.has_lost_writes)
        if deployment.has_lost_writes:
            regions.excuse_all_so_far()
        store = world.folder / "store"
        if deployment.is_disk_full:
            # The store may be empty or old, but it must not pass for whole. A new start loads it.
            if any(store.glob("feed=*/date=*")):
                check_store(store, regions, may_begin_late=deployment.has_restarted)
            world.wait_until_up(arbiter.start())
            arbiter.stop()
        check_store(store, regions, may_begin_late=deployment.has_restarted)


def play_into_plant(venue, schedule, pace):
    with World(pace, schedule, MORNING) as world:
        partition = {"name": "all", "lines": [new_address()], "retransmit": [new_address()]}
        processor = world.role(
            "processor",
            role="processor",
            partition=[partition | {"reply_timeout_seconds": 0.05 * pace.scale}],
            vwap={"window_seconds": [pace.window_seconds], "kept_trades": 10_000},
            publish={"interval_seconds": 0.05, "heartbeat_seconds": 0.2},
        )
        tables = {"partition": [partition], "loader": {"kept_messages": 50_000}}
        deployment = Deployment(world, venue, schedule, **tables)
        regions, converted = deployment.regions, defaultdict(list)

        def name_of(symbol):
            return f"{venue.name}:{symbol}"

        def trades_of(name):
            trades = converted[name]
            history = regions.history.get(name.partition(":")[2], [])
            trades += [trade.as_integers(name) for trade in history[len(trades) :]]
            return trades

        audience = Audience(world, [processor], trades_of)
        regions.each_round.append(audience.step)
        regions.is_sink_stale = audience.is_all_stale
        deployment.play(processor, is_warm=audience.has_complete_windows)
        trading = [name_of(symbol) for symbol in regions.symbols if regions.is_trading(symbol)]
        audience.wait_until_current(trading, regions.step)
        # Trades with text ids come in no promised order, so only a settled figure can be judged.
        unsettled = regions.contradicted if venue.is_numbered else regions.symbols
        audience.check_updates(only_latest=[name_of(symbol) for symbol in unsettled])
        audience.check_never_in_doubt(map(name_of, regions.undisturbed_symbols()))
