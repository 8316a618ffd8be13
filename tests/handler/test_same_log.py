"""One strategy gives the same log live, from that run's archive, and from a capture.

It reads captures/cme/ch310-20190829-A.pcap.xz and captures/itch/aapl-20200130-first10k.itch50.
"""

import time

import pytest

from referee import market
from referee.venues import DECODED_VENUES
from referee.venues.venue import Session
from support.framings import MOLD
from support.live import eventually, free_addresses, send
from support.pcaps import A, ch310_frames, ethernet, pcap
from tickweave import Handler

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# A capture does not know the channel's name, and has its own times of receipt.
UNLOGGED = {"channel", "ts_recv", "ts_proc"}


class Strategy:
    def __init__(self):
        self.log, self.handler = [], None

    def on_record(self, record):
        values = {name: value for name, value in record.to_dict().items() if name not in UNLOGGED}
        if record.table in ("book", "trades") and record.symbol:
            book = self.handler.book(record.symbol, depth=3)
            assert (book.seq, book.seq_index) == (record.seq, record.seq_index)
            values["book"] = book.bids, book.asks, book.stale, book.orders_stale, book.mid_event
        self.log.append(values)

    def replay(self, make, path):
        self.handler = make(path, on_record=self.on_record)
        with self.handler:
            self.handler.wait()
        assert self.handler.health().callback_failures == 0
        return self.log


def three_logs(folder, protocol, packets):
    """Each burst is small enough for a socket's buffer."""
    [line], live = free_addresses(1), Strategy()
    channel = {"protocol": protocol, "lines": [line], "silence_threshold_seconds": 3600}
    live.handler = Handler([channel], on_record=live.on_record, archive=folder / "archive")
    with live.handler as handler:
        for start in range(0, len(packets), 100):
            send(line, *packets[start : start + 100])
            sent = min(start + 100, len(packets))
            eventually(lambda: handler.health().channels["0"].lines[0].packets == sent)  # noqa: B023
    assert live.handler.health().callback_failures == 0
    now_ns = time.time_ns()
    frames = ((now_ns + at, ethernet(A, each)) for at, each in enumerate(packets))
    (folder / "line.pcap").write_bytes(pcap(frames))
    assert Strategy().replay(Handler.from_archive, folder / "archive") == live.log
    assert Strategy().replay(Handler.from_files, folder / "line.pcap") == live.log
    return live.log


def staleness(log):
    return [each["book"][2] for each in log if "book" in each]


@pytest.mark.parametrize("venue", DECODED_VENUES, ids=lambda venue: venue.protocol)
@pytest.mark.parametrize("lost", [(), (40, 41, 90)], ids=["whole", "lossy"])
def test_with_the_referees_senders(tmp_path, venue, lost):
    session = Session(1, venue.encode(market.play(3, 150)))
    packets = [
        venue.packet(session, number, [message])
        for number, message in enumerate(session.messages, 1)
        if number not in lost
    ]
    stale = staleness(three_logs(tmp_path, venue.protocol, packets))
    assert (stale[0], any(stale)) == (False, bool(lost))


def test_with_real_packets_from_the_middle_of_a_session(tmp_path, captures):
    packets = [frame[42:] for _, frame in ch310_frames(captures, 0)][:1500]
    log = three_logs(tmp_path, "mdp3", packets[:700] + packets[703:])
    assert [each["reason"] for each in log if "gap_start" in each] == ["late_join", "lost"]
    assert len(log) > 3000 and all(staleness(log))


def test_with_real_orders_over_two_sessions(tmp_path, captures):
    data, messages = (captures / "itch/aapl-20200130-first10k.itch50").read_bytes(), []
    while len(messages) < 2000:
        size = int.from_bytes(data[:2])
        messages.append(data[2 : 2 + size])
        data = data[2 + size :]
    packets = [
        MOLD.pack(1 + at, messages[at : at + 10], session=session)
        for session in (1, 2)
        for at in range(0, 2000, 10)
        if (session, at) != (1, 1000)
    ]
    log = three_logs(tmp_path, "moldudp64", packets)
    stale = staleness(log)
    assert [each["reason"] for each in log if "gap_start" in each] == ["lost", "restart"]
    assert (stale[0], any(stale), stale[-1]) == (False, True, False)
