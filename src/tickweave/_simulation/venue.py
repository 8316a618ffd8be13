"""What every simulated venue does. A venue has no I/O and no faults."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from .flows import Flow, Session

# In the order of tw_origin.
LINE, RETRANSMISSION, SNAPSHOTS, ORDER_SNAPSHOTS, DEFINITIONS = range(5)

KEPT_UNITS = 2_000_000
PACKET_SIZE = 1400

# Given what a client has sent so far and the time, it gives the bytes that it has used, its reply,
# and whether it then closes.
Conversation = Callable[[bytes, int], tuple[int, bytes, bool]]


class Venue(ABC):
    stream_origin: int | None = None

    def __init__(self, flow: Flow) -> None:
        self.flow, self.next, self.session_count = flow, 1, 0

    def open_session(self, session: Session) -> None:
        self.next = session.first
        self.session_count += 1

    @abstractmethod
    def add(self, unit: bytes, now_ns: int) -> None:
        """Give the unit the next number."""

    @abstractmethod
    def pack(self, first: int, count: int, now_ns: int) -> tuple[bytes, int]:
        """A packet of up to `count` numbers, and how many it holds."""

    @abstractmethod
    def heartbeat(self, now_ns: int, *, ends_session: bool) -> bytes: ...

    def answer(self, request: bytes, now_ns: int) -> list[bytes]:
        """The datagrams that reply to one."""
        return []

    def converse(self) -> Conversation:
        """A new TCP connection. With no `stream_origin`, it closes at once."""
        return lambda data, _: (len(data), b"", True)

    def loop(self, origin: int, now_ns: Callable[[], int]) -> Iterator[bytes]:
        """One turn of a loop. Each packet is of the moment at which it is asked for."""
        return iter(())
