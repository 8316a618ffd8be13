"""The lines of a journal's file: a heading that names its run, and then records of JSON."""

import msgspec

from .._venues.messages import Trade, TradeGap

HEADER = b"# tickweave journal "
VERSION = 2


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


class DayEnd(msgspec.Struct, tag="end"):
    """The stream has passed `ts_event`, the end of this day. Without one, the day is cut short.

    Version 1 has no such record, nor the next.
    """

    ts_event: int


class Unwritten(msgspec.Struct, tag="unwritten"):
    """Records are missing here, since a write failed."""


Record = Trade | TradeGap | Tail | Elsewhere | DayEnd | Unwritten

encode_record = msgspec.json.Encoder().encode
decode_record = msgspec.json.Decoder(Record).decode
