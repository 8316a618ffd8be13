"""The lines of a journal's file: a heading that names its run, and then records of JSON."""

import msgspec

from .messages import Trade, TradeGap

HEADER = b"# tickweave journal "
VERSION = 1


class Tail(msgspec.Struct, gc=False, tag="tail"):
    """A symbol's latest trade. Each file opens with these, so a new run need read only the last."""

    symbol: str
    session: int
    trade_id: int | str
    ts_event: int
    ts_recv: int


class Elsewhere(msgspec.Struct, tag="elsewhere"):
    """An id in a gap of this day has come late, and its trade is of another day."""

    symbol: str
    session: int
    trade_id: int
    ts_event: int


Record = Trade | TradeGap | Tail | Elsewhere

encode_record = msgspec.json.Encoder().encode
decode_record = msgspec.json.Decoder(Record).decode
