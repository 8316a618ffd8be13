"""Nasdaq TotalView-ITCH 5.0 over MoldUDP64."""

import struct

from ..market import DAY, MIDNIGHT, SYMBOLS
from .venue import TICK, Message, Venue, opening_times, split_blocks


def header(letter, symbol, time):
    locate = SYMBOLS.index(symbol) + 1 if symbol else 0
    return letter + struct.pack(">HH", locate, 0) + ((time - MIDNIGHT) % DAY).to_bytes(6, "big")


def stock(symbol):
    return symbol.encode().ljust(8)


def system_event(code, time):
    return header(b"S", None, time) + code


def directory(symbol, time):
    fields = struct.pack(">8s2sI9sIc", stock(symbol), b"QN", 100, b"NCZ PNN1N", 0, b"N")
    return header(b"R", symbol, time) + fields


def add_order(order, time):
    side = b"BS"[order.side : order.side + 1]
    fields = order.id, side, order.size, stock(order.symbol), order.price // TICK
    return header(b"A", order.symbol, time) + struct.pack(">QcI8sI", *fields)


def encode_event(event):
    """Return the message's bytes, and the price and size of its book row if it has one."""
    old, new, trade = event.old, event.new, event.trade

    def message(letter, layout, *fields):
        return header(letter, event.symbol, event.time) + struct.pack(layout, *fields)

    match event.kind:
        case "add":
            return add_order(new, event.time), (new.price, new.size)
        case "execute":
            return message(b"E", ">QIQ", old.id, trade.size, trade.id), (old.price, trade.size)
        case "delete":
            return message(b"D", ">Q", old.id), (old.price, old.size)
        case "replace":
            fields = old.id, new.id, new.size, new.price // TICK
            return message(b"U", ">QQII", *fields), (new.price, new.size)
        case "hidden":
            fields = 0, b"B", trade.size, stock(trade.symbol), trade.price // TICK, trade.id
            return message(b"P", ">QcI8sIQ", *fields), None
    return message(b"B", ">Q", trade.id), None


class Itch(Venue):
    protocol = "moldudp64"
    byte_order = "big"
    number_field = (10, 8)
    header_size = 20

    def encode(self, events):
        opened, *times = opening_times(events, 1 + len(SYMBOLS))
        messages = [Message(opened, system_event(b"O", opened))]
        messages += [Message(t, directory(s, t)) for s, t in zip(SYMBOLS, times, strict=True)]
        for event in events:
            data, row = encode_event(event)
            rows = ((event.symbol, *row),) if row else ()
            messages.append(Message(event.time, data, event.orders, event.trade, rows))
        return messages

    def closing_message(self, last, time):
        return Message(time, system_event(b"C", time), last.orders)

    def session_name(self, session):
        return b"%09dB" % (10_058 + session.ordinal)

    def packet(self, session, first, messages):
        blocks = b"".join(struct.pack(">H", len(each.data)) + each.data for each in messages)
        return self.session_name(session) + struct.pack(">QH", first, len(messages)) + blocks

    def heartbeat(self, session, next_number, time):
        return self.packet(session, next_number, [])

    def units(self, packet):
        return split_blocks(packet[20:], 2, "big", counts_itself=False)

    def foreign_data(self, rng):
        """Nasdaq's Nordic and Genium feeds use ITCH's letters with other layouts."""
        letter, size = rng.choice(((b"A", 37), (b"P", 50), (b"E", 52), (b"T", 5), (b"D", 18)))
        return letter + rng.randbytes(size - 1)
