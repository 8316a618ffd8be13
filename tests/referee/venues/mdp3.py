"""CME MDP 3.0, schema version 9. Each sequence number is a packet, and so are heartbeats."""

import struct

from ..market import MICROSECOND, SYMBOLS
from .venue import Message, Venue, level_changes, opening_times

END_OF_EVENT = 0x80
NEW, CHANGE, DELETE = range(3)
DISPLAY_FACTOR = 10**9  # at 1e-9, so prices are shown as they are sent


def sbe(template, root, groups=b"", schema=1, version=9):
    size = 10 + len(root) + len(groups)
    return struct.pack("<5H", size, len(root), template, schema, version) + root + groups


def group(entry_size, entries):
    return struct.pack("<HB", entry_size, len(entries)) + b"".join(entries)


def security_id(symbol):
    return 1000 + SYMBOLS.index(symbol)


def definition(symbol, time):
    root = bytearray(216)
    struct.pack_into("<BIcQ", root, 0, END_OF_EVENT, 2**32 - 1, b"A", time)
    struct.pack_into("<6s6s20si", root, 23, b"AA", b"AA", symbol.encode(), security_id(symbol))
    struct.pack_into("<qq", root, 91, 10**7, DISPLAY_FACTOR)
    depth = group(4, [b"GBX\x0a"])
    return sbe(54, bytes(root), group(9, []) + depth + group(4, []) + group(5, []))


def incremental(template, time, is_last, entry, order_entry_size):
    root = struct.pack("<QB2x", time, END_OF_EVENT * is_last)
    return sbe(template, root, group(32, [entry]) + struct.pack("<H5xB", order_entry_size, 0))


class Mdp3(Venue):
    protocol = "mdp3"
    number_field = (0, 4)
    time_field = (4, 8)
    header_size = 12
    most_in_packet = 1
    lines_pack_alike = True
    names_sessions = False

    def encode(self, events):
        """An event that does two things takes two packets, so a book can be read half-way."""
        times = opening_times(events, len(SYMBOLS))
        messages = [Message(t, definition(s, t)) for s, t in zip(SYMBOLS, times, strict=True)]
        rpt_seqs = dict.fromkeys(SYMBOLS, 0)

        def entry(symbol, price, size, tail):
            rpt_seqs[symbol] += 1
            fields = price, size, security_id(symbol), rpt_seqs[symbol], 1
            return (struct.pack("<qiiIi", *fields) + tail).ljust(32, b"\0")

        for event in events:
            symbol, time, trade = event.symbol, event.time, event.trade
            before, changes = messages[-1].orders, level_changes(event)
            if trade:
                tail = struct.pack("<BBI", 1, DELETE if trade.is_cancel else NEW, trade.id)
                data = incremental(48, time, not changes, entry(symbol, *trade[3:5], tail), 16)
                messages.append(Message(time, data, before, trade, is_mid_event=bool(changes)))
            for change in changes:
                is_last = change is changes[-1]
                action = NEW if change.is_new else CHANGE if change.size else DELETE
                tail = bytes([change.place, action, b"01"[change.side]])
                data = incremental(46, time, is_last, entry(symbol, *change[1:3], tail), 24)
                orders, row = event.orders if is_last else before, (symbol, *change[1:3])
                messages.append(
                    Message(time, data, orders, book_rows=(row,), is_mid_event=not is_last)
                )
        return messages

    def idle_message(self, last, time):
        return Message(time, sbe(12, b""), last.orders, makes_rows=False)

    def packet(self, session, first, messages):
        [message] = messages
        return struct.pack("<IQ", first, message.time + MICROSECOND) + message.data

    def units(self, packet):
        return [packet[12:]]

    def foreign_data(self, rng):
        return sbe(rng.choice((46, 48)), rng.randbytes(11), rng.randbytes(43), schema=2)
