"""The scanners in C give what the general parsers give, for whatever frames they take."""

import json
import random
import re
from datetime import date, timedelta

import pytest

from support.venues import SAMPLE_FRAMES, match, text_frame
from tickweave._core import CompiledInlet
from tickweave._websocket.config import Source
from tickweave._websocket.frames import FrameReader

VENUES = {
    "coinbase": Source(venue="coinbase", symbols=["X"]).subscription(),
    "trade": Source(venue="binance", symbols=["X"]).subscription(),
    "aggTrade": Source(venue="binance", symbols=["X"], stream="aggTrade").subscription(),
}
SPLINTERS = [b'"', b"\\", b"\\u0041", b"\n", b"\0", b"\xc3\xa9", b"\xff", b"true", b"null"]
SPLINTERS += [bytes([each]) for each in b"0129 ,:{}[]-+.eZTm"] + [b"9" * 19, b"9" * 6, b""]


class Reader(FrameReader):
    def note_unparsed(self, *_):
        """Reporting the break needs an event loop, and is no part of scanning."""


class Scanning(CompiledInlet):
    """Its reader's own parser finds nothing, so any trade is the scanner's."""

    def __init__(self, venue):
        self.parse = venue.parse
        self.reader = Reader("a", venue._replace(parse=lambda _: ()), self, None)

    def take(self, items, _):
        self.found += items

    def takes(self, payload):
        self.found = []
        self.reader.on_ws_frame(None, text_frame(payload))
        assert not self.found or self.found == list(self.parse(payload.decode())), payload
        return bool(self.found)


@pytest.mark.parametrize("name", VENUES)
def test_a_damaged_frame_is_left_to_the_parser_or_read_as_it_reads_it(name):
    scanning, chance, taken = Scanning(VENUES[name]), random.Random(1), 0
    assert all(map(scanning.takes, SAMPLE_FRAMES[name]))
    for _ in range(30_000):
        frame = bytearray(chance.choice(SAMPLE_FRAMES[name]))
        for _ in range(chance.randint(1, 2)):
            at, start = chance.randrange(len(frame) + 1), chance.randrange(len(frame))
            splinter = chance.choice([*SPLINTERS, frame[start : start + chance.randrange(24)]])
            frame[at : at + chance.choice([0, 1, 1, 5])] = splinter
        taken += scanning.takes(bytes(frame))
    assert 1000 < taken < 20_000


def test_every_date_of_the_century_and_every_length_of_fraction_is_read():
    scanning = Scanning(VENUES["coinbase"])
    for days in range(36_525):
        fraction = ".123456"[: days % 7 + 1].rstrip(".")
        time = f"{date(2000, 1, 1) + timedelta(days)}T23:59:59{fraction}Z"
        assert scanning.takes(match(1, time=time).encode())


@pytest.mark.parametrize(
    "frame",
    [
        match(1, time="2026-02-29T00:00:00Z"),
        match(1, time="2026-03-02T00:00:00+01:00"),
        match(1, type="last_match"),
        match(1, side="both"),
        match(1, symbol="é"),
        match(1, price=1.5),
        match(1)[:-1] + ', "size": "9"}',
        match(1) + "{}",
    ],
)
def test_what_is_not_plainly_a_trade_is_left(frame):
    assert not Scanning(VENUES["coinbase"]).takes(frame.encode())


@pytest.mark.parametrize(
    ("name", "recording"),
    [("coinbase", "coinbase-exchange-20210417.txt"), ("aggTrade", "binance-futures-20210722.txt")],
)
def test_every_real_trade_takes_the_short_way(captures, name, recording):
    frames = re.findall(rb"^[\d.]+: (.*)$", (captures / "crypto" / recording).read_bytes(), re.M)
    counted = json.loads((captures / "crypto" / f"{recording}.expected.json").read_text())
    kind = "match" if name == "coinbase" else name
    [count] = re.findall(rf'"{kind}": (\d+)', json.dumps(counted))
    assert sum(map(Scanning(VENUES[name]).takes, frames)) == int(count)
