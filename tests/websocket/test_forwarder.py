"""What an ingest node puts in its store of numbered messages."""

import pytest

from support.venues import SAMPLE_FRAMES, START_NS, match, text_frame
from tickweave import Trade
from tickweave._merge.merger import Merger
from tickweave._merge.settings import StreamSettings
from tickweave._websocket.config import Region, Source
from tickweave._websocket.forwarder import Forwarder, ForwardingInlet
from tickweave._websocket.frames import FrameReader
from tickweave._websocket.node_link import NodeLink
from tickweave._websocket.relay_wire import HEADER, VERSION, Hello, decode, encode, split_messages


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
    venue, source, stamps = Source(venue="coinbase", symbols=["X"]).subscription(), "n" * 64, []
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


@pytest.mark.parametrize("bad", [{"price": 1.5}, {"side": 1}, {"ts_event": "noon"}])
@pytest.mark.parametrize(("kind", "gap"), [(int, (2, 2)), (str, (None, None))])
def test_a_bad_trade_that_a_node_forwards_is_a_gap_on_the_arbiter(forwarder, bad, kind, gap):
    usual, items = {"symbol": "X", "ts_event": START_NS, "price": "1", "size": "1"}, []
    trades = [Trade(trade_id=kind(1), **usual), Trade(trade_id=kind(2), **usual | bad)]
    ForwardingInlet(forwarder, "own").take(trades, START_NS)
    merger = Merger(StreamSettings(), ["a"], items.append, int)
    link = NodeLink(Region(name="a", url="ws://127.0.0.1:1"), merger, None)
    link._take_packet(forwarder.sender.pack(1, 1000), START_NS)
    merger.give_up()
    assert (items[0].trade_id, link.unreadable) == (kind(1), 1)
    assert [(each.reason, each.first, each.last) for each in items[1:]] == [("unreadable", *gap)]


def packet(count, *messages):
    blocks = (len(each).to_bytes(2) + each for each in map(encode, messages))
    return HEADER.pack(b"0" * 10, 1, count) + b"".join(blocks)


@pytest.mark.parametrize(
    "message",
    [
        ["own", START_NS, [{"type": "tradf", "symbol": "X", "trade_id": 2, "ts_event": START_NS}]],
        ["own", START_NS, [{"type": "last", "symbol": None, "trade_id": 2, "ts_event": START_NS}]],
        ["", START_NS, []],
        {"later": "version"},
    ],
)
def test_a_message_that_the_arbiter_does_not_understand_is_a_gap(message):
    first, items = Trade("X", "a", START_NS, "1", "1"), []
    merger = Merger(StreamSettings(), ["a"], items.append, int)
    link = NodeLink(Region(name="a", url="ws://127.0.0.1:1"), merger, None)
    link._take_packet(packet(2, ["own", START_NS, [first]], message), START_NS)
    assert ([each.reason for each in items[1:]], link.unreadable) == (["reconnect"], 1)


def test_a_packet_that_lacks_some_of_its_messages_breaks_the_link():
    merger = Merger(StreamSettings(), ["a"], id, int)
    link = NodeLink(Region(name="a", url="ws://127.0.0.1:1"), merger, None)
    with pytest.raises(ValueError, match="1 of its 2 messages"):
        link._take_packet(packet(2, ["own", START_NS, []]), START_NS)
