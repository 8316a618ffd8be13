"""IEX DEEP 1.0 over IEX-TP."""

import struct

from ..market import BID, MICROSECOND
from .venue import TICK, Message, Venue, level_changes, opening_times, split_blocks

DEEP = 0x8004


def system_event(code, time):
    return b"S" + code + struct.pack("<q", time)


class Iex(Venue):
    protocol = "iex-tp"
    number_field = (24, 8)
    time_field = (32, 8)
    header_size = 40

    def encode(self, events):
        [opened] = opening_times(events, 1)
        messages = [Message(opened, system_event(b"O", opened))]
        for event in events:
            name, time, trade = event.symbol.encode().ljust(8), event.time, event.trade
            before, changes = messages[-1].orders, level_changes(event)
            if trade:
                letter = b"B" if trade.is_cancel else b"T"
                fields = letter, 0, time, name, trade.size, trade.price // TICK, trade.id
                messages.append(Message(time, struct.pack("<cBq8sIqq", *fields), before, trade))
            for change in changes:
                is_last, time = change is changes[-1], time + 1
                letter = b"8" if change.side == BID else b"5"
                fields = letter, is_last, time, name, change.size, change.price // TICK
                data, row = struct.pack("<cBq8sIq", *fields), (event.symbol, *change[1:3])
                orders = event.orders if is_last else before
                messages.append(Message(time, data, orders, book_rows=(row,)))
        return messages

    def closing_message(self, last, time):
        return Message(time, system_event(b"C", time), last.orders)

    def session_id(self, session):
        return 1_150_681_088 + session.ordinal * 65_536

    def segment(self, session, first, messages, time):
        blocks = b"".join(struct.pack("<H", len(each.data)) + each.data for each in messages)
        offset = sum(2 + len(each.data) for each in session.messages[: first - 1])
        fields = DEEP, 1, self.session_id(session), len(blocks), len(messages), offset, first, time
        return struct.pack("<BxHIIHHqqq", 1, *fields) + blocks

    def packet(self, session, first, messages):
        return self.segment(session, first, messages, messages[-1].time + MICROSECOND)

    def heartbeat(self, session, next_number, time):
        return self.segment(session, next_number, [], time)

    def units(self, packet):
        return split_blocks(packet[40:], 2, "little", counts_itself=False)

    def foreign_data(self, rng):
        """This is the size and letter of an execution in DEEP+."""
        return b"L" + rng.randbytes(45)
