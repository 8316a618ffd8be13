"""What an ingest node puts in its store of numbered messages."""

import pytest

from support.venues import SAMPLE_FRAMES, START_NS, match, text_frame
from tickweave import Trade
from tickweave._trades import venues
from tickweave._trades.forwarder import Forwarder, ForwardingInlet
from tickweave._trades.frames import FrameReader
from tickweave._trades.relay_wire import VERSION, Hello, decode, split_messages


@pytest.fixture
def forwarder():
    return Forwarder(Hello(protocol=VERSION, region="a"), "0" * 10, 1000)


def sent(forwarder):
    return [decode(each) for each in split_messages(forwarder.sender.pack(1, 1000))]


def test_a_scanned_trade_is_sent_as_a_parsed_one_would_be(forwarder):
    frames = SAMPLE_FRAMES["coinbase"] + [
        match(10**17, "S" * n, at=1, price="1" * n, size="2" * n).encode()
        for n in (31, 32, 255, 256)
    ]
    venue, source, stamps = venues.coinbase(["X"]), "n" * 64, []
    reader = FrameReader("a", venue, ForwardingInlet(forwarder, source), None)
    for frame in frames:
        reader.on_ws_frame(None, text_frame(frame))
        stamps.append(reader.last_frame_ns)
    assert [(each.source, each.ts_recv, each.items) for each in sent(forwarder)] == [
        (source, stamp, venue.parse(frame)) for stamp, frame in zip(stamps, frames, strict=True)
    ]


@pytest.mark.parametrize("bad", [{"price": object()}, {"size": "1" * 70_000}, {"ts_event": 2**70}])
def test_a_trade_that_cannot_be_sent_is_a_break_and_costs_its_frame_nothing_more(forwarder, bad):
    usual = {"symbol": "X", "ts_event": START_NS, "price": "1", "size": "1"}
    trades = [Trade(trade_id=n, **usual | bad if n == "b" else usual) for n in "abc"]
    with pytest.raises((ValueError, TypeError, OverflowError)):
        ForwardingInlet(forwarder, "own").take(trades, START_NS)
    assert [each.items for each in sent(forwarder)] == [(trades[0],), None, (trades[2],)]
