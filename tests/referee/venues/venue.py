"""What every sender has."""

from typing import NamedTuple

from ..market import MICROSECOND, Trade, levels

TICK = 10**5  # Nasdaq's and IEX's prices have four decimals


class Message(NamedTuple):
    """What one sequence number stands for. On CME that is a whole packet."""

    time: int
    data: bytes
    orders: tuple = ()  # those resting after the last event that is whole
    trade: Trade | None = None
    book_rows: tuple = ()  # the (symbol, price, size) of each
    makes_rows: bool = True
    is_mid_event: bool = False


class Session(NamedTuple):
    ordinal: int  # an old session is 0, and the live ones count from 1
    messages: list[Message]
    heartbeats: list[int] = ()  # the times of those that follow the last message

    def message(self, number):
        return self.messages[number - 1] if 1 <= number <= len(self.messages) else None


class Venue:
    """Each field is given as (offset, width) in a packet."""

    protocol: str
    byte_order = "little"
    number_field: tuple[int, int]
    time_field = None  # the sending time, in nanoseconds
    header_size: int
    most_in_packet = 4
    lines_pack_alike = False
    names_sessions = True
    starts_anywhere = False  # its specification lets a session begin at any number
    # Each takes the last message and a time, where the venue has such a message.
    closing_message = None  # ends the day
    idle_message = None  # a heartbeat that uses up a number

    @property
    def hides_sessions(self):
        """Nothing in a packet says which session it is of."""
        return not self.names_sessions and self.time_field is None

    def encode(self, events):
        """Return the messages of a session."""
        raise NotImplementedError

    def packet(self, session, first, messages):
        raise NotImplementedError

    def heartbeat(self, session, next_number, time):
        """Return a packet that says that all below `next_number` has been sent."""
        raise NotImplementedError

    def units(self, packet):
        """Return the bytes of each numbered message in a valid packet."""
        raise NotImplementedError

    def foreign_data(self, rng):
        """Return a message of some other exchange that uses the same framing."""
        return rng.randbytes(rng.randint(12, 40))

    def first_number(self, packet):
        offset, width = self.number_field
        return int.from_bytes(packet[offset : offset + width], self.byte_order)


def split_blocks(body, width, byte_order, *, counts_itself):
    """Split messages that each begin with their length."""
    found = []
    while body:
        size = int.from_bytes(body[:width], byte_order) + (0 if counts_itself else width)
        found.append(body[width:size])
        body = body[max(size, width) :]
    return found


class LevelChange(NamedTuple):
    side: int
    price: int
    size: int  # 0 if the level has gone
    place: int  # from 1
    is_new: bool


def level_changes(event):
    """Return what the event does to the book by price, one order's effect at a time."""
    before = [order for order in event.orders if order != event.new] + [event.old] * bool(event.old)
    steps = [(event.old or event.new, event.orders)] if event.old or event.new else []
    if event.kind == "replace":
        steps = [(event.old, before[:-1]), (event.new, event.orders)]
    changes = []
    for order, after in steps:
        old, new = (dict(levels(each, order.symbol, order.side)) for each in (before, after))
        place = list(new if order.price in new else old).index(order.price) + 1
        size = new.get(order.price, 0)
        changes.append(LevelChange(order.side, order.price, size, place, order.price not in old))
        before = after
    return changes


def opening_times(events, count):
    """Return distinct times just before the first event, for the messages that open a session."""
    return [events[0].time - (count - index) * 10 * MICROSECOND for index in range(count)]
