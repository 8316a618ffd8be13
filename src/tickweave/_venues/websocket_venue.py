"""What a WebSocket venue's folder must give, and what the parsers of such venues share."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from .messages import LastTrade, Parser, Trade, VenueError


class Message(msgspec.Struct, gc=False):
    """One parsed frame. `kind` is the venue's own word for it.

    A trade or a heartbeat is in `item`, and belongs to `stream`. `refusal` has the venue's words if
    it has refused a request or is about to close.
    """

    kind: str
    stream: str = ""
    item: Trade | LastTrade | None = None
    source_seq: int | None = None
    refusal: object = None


class WebSocketVenue(NamedTuple):
    """A row of the table of WebSocket venues.

    `parse` reads both live and recorded frames, and raises ValueError or msgspec.DecodeError for
    one that it cannot read. Each of `streams` numbers its trades apart, and the first is the
    default. `signs` matches text that is typical of the venue's recordings.
    """

    name: str
    parse: Callable[[str | bytes], Message]
    streams: tuple[str, ...]
    signs: re.Pattern[bytes]
    subscription: Callable[[Sequence[str], str], object]  # its JSON, for these symbols and stream
    idle_seconds: float
    ping_seconds: float | None = None  # a connection that is quiet for this long is pinged
    check_url: Callable[[str, str], None] | None = None  # raises if the stream is not served there
    url_subscribes: Callable[[str], bool] | None = None  # whether a URL asks for symbols itself

    def parser_of(self, stream: str) -> Parser:
        """A connection takes only one stream, since two may hold the same trades."""

        def parse(frame: str | bytes) -> Sequence[Trade | LastTrade]:
            message = self.parse(frame)
            if message.refusal is not None:
                raise VenueError(message.refusal)
            return (message.item,) if message.item and message.stream == stream else ()

        return parse


def decoder_of(kind: Any) -> Callable[[Any], Any]:
    """An untyped JSON number with a fraction is read as its text, so no digit is lost."""
    return msgspec.json.Decoder(kind, float_hook=str).decode


def kind_of(word: object) -> str:
    return "other" if word is None else str(word)[:40]


def amount_text(amount: object) -> str:
    """Some recorders write a price or a size as a number."""
    if type(amount) is str:
        return amount
    if type(amount) is not int:
        raise ValueError(f"a price and a size must be numbers, not {amount!r:.50}")
    return str(amount)


def possible_time(time_ns: int) -> int:
    """An impossible time becomes 0, so that the merger refuses the trade and not the frame."""
    return time_ns if 0 <= time_ns < 2**63 else 0
