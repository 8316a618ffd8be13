"""A handler with no sockets, on a fake clock."""

from tickweave._handler.config import Settings, read_channels
from tickweave._handler.core import PHASES, Core, Entry

LINE, RETRANSMISSION, SNAPSHOTS, ORDER_SNAPSHOTS, DEFINITIONS, CACHE = range(6)
OPEN, SEND, CLOSE = range(3)
START_NS = 1_772_461_800 * 10**9
MILLISECOND = 10**6
TWO = ["127.0.0.1:1", "127.0.0.1:2"]


class Driven:
    """`origins` names the recovery sources that its channel has."""

    def __init__(self, protocol, *origins, queue_records=2**16, **settings):
        table = {"protocol": protocol, "lines": TWO} | dict.fromkeys(origins, TWO) | settings
        table |= {"cme_channel": 310} if protocol == "mdp3" else {}
        own = Settings()
        own.queue_records = queue_records  # which may be less than a user can ask for
        self.core = Core(read_channels([table]), own, is_live=False)
        self.reactor, self.requests = self.core.reactor, self.core.reactor.record_requests()
        self.events, self.saved, self._records = [], None, []
        self.set_clock(START_NS)
        self.apply(Entry.START)

    def apply(self, kind, origin=0, line=0, data=b""):
        self.reactor.apply(kind, 0, origin, line, data, self.now_ns)

    def set_clock(self, now_ns):
        self.now_ns = now_ns
        self.apply(Entry.CLOCK)

    def push(self, data, line=0, origin=LINE):
        self.apply(Entry.DATAGRAM, origin, line, data)

    def both(self, *packets):
        for packet in packets:
            self.push(packet, 0)
            self.push(packet, 1)

    def end(self, origin, cause=""):
        self.apply(Entry.END, origin, 0, cause.encode())

    def wait(self, duration_ns=20 * MILLISECOND):
        """Polls only when it is asked to, so a deadline that is not set shows."""
        until_ns = self.now_ns + duration_ns
        for _ in range(100_000):
            if (due_ns := self.reactor.deadline(0)) > until_ns:
                return self.set_clock(until_ns)
            self.set_clock(max(due_ns, self.now_ns))
            self.apply(Entry.POLL)
        raise AssertionError("its deadline never moves")

    def stop(self):
        self.apply(Entry.STOP)

    def new_events(self):
        raws = self.reactor.take_events()
        self.saved = next((raw["saved"] for raw in raws if raw["saved"]), self.saved)
        events = [self.core.to_event(raw) for raw in raws if not raw["saved"]]
        self.events += events
        return events

    def named(self, name):
        self.new_events()
        return [event for event in self.events if event.name == name]

    def results(self, recovery):
        return [event.result for event in self.named(f"on_end_of_{recovery}_recovery")]

    def issues(self):
        return [event.kind for event in self.named("on_issue")]

    def sent(self):
        """What it has asked to send since the last call."""
        found = [data for _, kind, _, _, data in self.requests if kind == SEND]
        self.requests.clear()
        return found

    @property
    def records(self):
        while batch := self.core.queue.take(2**40):
            self._records += batch
        return self._records

    def each_new_record(self):
        for record in self.core.queue:
            self._records.append(record)
            yield record

    def numbers(self):
        return [
            r.seq
            for r in self.records
            if r.table != "gaps" and r.seq_index == 0 and not r.flags & 128
        ]

    def gaps(self):
        return [(r.gap_start, r.gap_end, r.reason) for r in self.records if r.table == "gaps"]

    def book(self, symbol, depth=2**31, *, orders=True, latest=True):
        return self.core.book_readers[None].read(symbol, self.now_ns, depth, orders, latest)

    def health(self):
        return self.core.health(0, self.now_ns)

    @property
    def phase(self):
        return PHASES[self.core.readers[0].phase()]


def check_pairs(events):
    """Each begin is followed by its own end, before any other begin."""
    open_by_channel = {}
    for event in events:
        if event.name.startswith("on_end_of_"):
            assert open_by_channel.pop(event.channel) == event.name.replace("end_of_", "")
        elif event.name not in ("on_started", "on_stopped", "on_issue"):
            assert open_by_channel.setdefault(event.channel, event.name) is event.name
    assert open_by_channel == {}
    assert [event.name for event in events if event.name in ("on_started", "on_stopped")] == [
        "on_started",
        "on_stopped",
    ]
    assert (events[0].name, events[-1].name) == ("on_started", "on_stopped")
