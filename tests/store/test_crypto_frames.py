"""A recording and a live stream have a parser each, and must read the same trades."""

import json
from datetime import datetime
from decimal import Decimal

import pytest

from support.needs import need_captures
from tickweave import LastTrade, Trade
from tickweave._core import datetime_to_ns
from tickweave._files.recordings.crypto_frames import READERS
from tickweave._websocket.venues import binance_parser, parse_coinbase


def as_live(kind, row, mark, _):
    if row is None:
        return [LastTrade(mark.symbol, mark.last_id)] if mark else []
    time = row.ts_event
    time = datetime_to_ns(datetime.fromisoformat(time)) if isinstance(time, str) else time
    return [Trade(row.symbol, row.seq, time, row.price, row.size, row.side, kind == "last_match")]


def comparable(item):
    if isinstance(item, LastTrade):
        return item.symbol, item.trade_id
    amounts = Decimal(item.price), Decimal(item.size)
    return item.symbol, item.trade_id, item.ts_event, *amounts, item.side, item.is_history


@pytest.mark.parametrize(
    ("name", "venue", "parse"),
    [
        ("coinbase-exchange-20210417.txt", "coinbase", parse_coinbase),
        ("binance-futures-20210722.txt", "binance", binance_parser("aggTrade", is_combined=True)),
        ("binance-futures-20210722.txt", "binance", binance_parser("aggTrade", is_combined=False)),
    ],
)
def test_both_parsers_agree_on_every_real_frame(name, venue, parse):
    lines = (need_captures() / "crypto" / name).read_text().splitlines()
    frames = [line.partition(": ")[2] for line in lines if line[:1].isdigit()]
    stored = [as_live(*READERS[venue](json.loads(frame))) for frame in frames]
    assert sum(map(len, stored)) > 50
    for frame, items in zip(frames, stored, strict=True):
        live = [each for each in parse(frame) if each.trade_id is not None]
        assert list(map(comparable, live)) == list(map(comparable, items)), frame
