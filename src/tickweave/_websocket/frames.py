"""What becomes of one connection's frames: each is archived, parsed and handed to the inlet."""

import asyncio
import logging
import time
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple, Protocol

from picows import WSCloseCode, WSFrame, WSMsgType, WSTransport

from .._core import FrameCore
from .._repeats import is_worth_saying
from .._venues.messages import LastTrade, Parser, Trade, VenueError
from .frame_archive import FrameArchive

logger = logging.getLogger("tickweave")

MOST_MESSAGE_BYTES = 16 << 20
BREAKS_APART_SECONDS = 1.0  # since each costs a visit to every symbol


class Inlet(Protocol):
    """Takes what one region hears of one source. A call to `take` shows that it is connected."""

    def take(self, items: Sequence[Trade | LastTrade], ts_recv: int) -> None:
        """A bad item raises, once the others have been taken."""

    def lose(self, ts_recv: int) -> None: ...


class Subscription(NamedTuple):
    """What one connection sends, and how it reads the answers.

    After `keep_alive_seconds` it sends `keep_alive`, or with none a ping if it has been idle.
    `venue` and `stream` name its scanner in C, if there is one.
    """

    parse: Parser
    requests: Sequence[str]
    idle_seconds: float
    keep_alive_seconds: float | None = None
    keep_alive: str | None = None
    ca: str | None = None
    venue: str = ""
    stream: str = ""


def _put_in_order(items: object) -> list[Trade | LastTrade]:
    """A frame may list its trades newest first. Text ids have only their times to go by."""
    if not isinstance(items, list | tuple):
        raise TypeError(f"what a parser returns must be a list, not {type(items).__name__}")
    trades = [each for each in items if type(each) is Trade]
    if all(type(each.trade_id) is int for each in trades):
        trades.sort(key=attrgetter("trade_id"))
    else:
        if trades[0].ts_event > trades[-1].ts_event:
            trades.reverse()  # for the order of those with one time
        trades.sort(key=attrgetter("ts_event"))
    return [*trades, *(each for each in items if type(each) is not Trade)]


class FrameReader(FrameCore):
    """The base class takes each whole message.

    It lasts through every reconnect. What should end a connection is raised.
    """

    put_in_order = staticmethod(_put_in_order)

    def __init__(
        self, name: str, subscription: Subscription, inlet: Inlet, archive: FrameArchive | None
    ) -> None:
        super().__init__(subscription, inlet, archive, time.time_ns, Trade, WSMsgType.TEXT)
        self._name, self._inlet, self._archive = name, inlet, archive
        self.unreadable = self.control_frames = 0
        self._next_break = 0.0
        self._owed_break: asyncio.TimerHandle | None = None
        self._fragments, self._fragments_are_text = bytearray(), False

    def begin(self, url: str, time_ns: int) -> None:
        self._fragments, self.is_between_fragments = bytearray(), False
        if self._archive:
            self._archive.note_connection(url, time_ns)

    def take_other(self, transport: WSTransport, frame: WSFrame, ts_recv: int) -> None:
        """Any frame but a whole one of text."""
        if frame.msg_type is WSMsgType.CLOSE:
            transport.send_close(WSCloseCode.OK)
            transport.disconnect()
            said = f" and {reason!r}" if (reason := frame.get_close_reason()) else ""
            raise ConnectionError(
                f"the connection closed, with code {frame.get_close_code():d}{said}"
            )
        if frame.msg_type not in (WSMsgType.PING, WSMsgType.PONG):
            self._take_fragment(frame, ts_recv)
            return
        if frame.msg_type is WSMsgType.PING:
            transport.send_pong(frame.get_payload_as_bytes())
        self.control_frames += 1
        self._inlet.take((), ts_recv)

    def _take_fragment(self, frame: WSFrame, ts_recv: int) -> None:
        is_first = frame.msg_type is not WSMsgType.CONTINUATION
        if is_first == self.is_between_fragments:
            raise ConnectionError("the fragments of a message came out of order")
        if len(self._fragments) + frame.payload_size > MOST_MESSAGE_BYTES:
            raise ConnectionError(f"a message is longer than {MOST_MESSAGE_BYTES >> 20} MiB")
        if is_first:
            self._fragments_are_text = frame.msg_type is WSMsgType.TEXT
        self._fragments += frame.get_payload_as_memoryview()
        self.is_between_fragments = not frame.fin
        if frame.fin:
            payload, self._fragments = bytes(self._fragments), bytearray()
            self.take_message(payload, self._fragments_are_text, ts_recv)

    def note_unparsed(self, payload: bytes, error: BaseException, ts_recv: int) -> None:
        """Such a frame may have held any trade, so it is as bad as a break."""
        if isinstance(error, VenueError):
            raise VenueError(f"the venue says {str(error)[:200]!r}") from None
        if (wait := self._next_break - time.monotonic()) <= 0:
            self._report_break()
        elif self._owed_break is None:
            self._owed_break = asyncio.get_running_loop().call_later(wait, self._report_break)
        self.note_unreadable(payload, error)

    def _report_break(self) -> None:
        self._next_break, self._owed_break = time.monotonic() + BREAKS_APART_SECONDS, None
        self._inlet.lose(time.time_ns())

    def note_unreadable(self, payload: bytes, error: BaseException) -> None:
        self.unreadable += 1
        if is_worth_saying(self.unreadable):
            text, extra = "%s: frame %d cannot be read: %.300r, in %.200r", {"alarm": "UNREADABLE"}
            logger.warning(text, self._name, self.frames, error, payload[:200], extra=extra)
