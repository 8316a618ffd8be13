"""Each venue's recovery servers, as functions from a request to a list of replies.

A server is given the session that it believes to be live, and how many of its messages have been
sent. So a wrong server is the same function, given an old session.
"""

import re
import struct

from ..market import ASK, BID, SYMBOLS, levels
from . import itch, mdp3


def answer_moldudp64(venue, session, sent, request):
    """A reply is one packet, so a large gap takes several requests."""
    first, count = struct.unpack_from(">QH", request, 10)
    messages = session.messages[:sent][first - 1 : first - 1 + min(count, 5)]
    return [venue.packet(session, first, messages)] if messages else []


def answer_iex_gap_fill(venue, session, sent, request):
    first, last = struct.unpack_from("<QQ", request, 16)
    numbers = range(first, min(last, sent) + 1, 4)
    return [
        venue.packet(session, n, session.messages[n - 1 : min(n + 3, last, sent)]) for n in numbers
    ]


def is_for_session(venue, session, request):
    if venue.protocol == "moldudp64":
        return request[:10] == venue.session_name(session)
    return request[8:12] == struct.pack("<I", venue.session_id(session))


def soup(kind, payload=b""):
    return struct.pack(">H", 1 + len(payload)) + kind + payload


def answer_glimpse(venue, session, sent, request):
    if request[2:3] != b"L":
        return []
    last = session.messages[max(sent, 1) - 1]
    messages = [itch.system_event(b"O", session.messages[0].time)]
    messages += [itch.directory(symbol, last.time) for symbol in SYMBOLS]
    messages += [itch.add_order(order, last.time) for order in last.orders]
    messages.append(b"G" + b"%20d" % (sent + 1))
    accepted = soup(b"A", venue.session_name(session) + b"%20d" % 1)
    return [accepted, *(soup(b"S", message) for message in messages)]


def answer_cme_replay(venue, session, sent, request):
    """The connection's own messages are in schema 9, and the replayed packets in schema 1."""

    def own(template, root):
        time = session.messages[max(sent, 1) - 1].time
        return struct.pack("<IQ", 1, time) + mdp3.sbe(template, root, schema=9, version=0)

    tags = dict(re.findall(rb"(\d+)=([^\x01]*)\x01", request))
    packets = [own(408, b"\x1e")] if tags[b"35"] == b"A" else []
    if tags[b"35"] == b"V":
        numbers = range(int(tags[b"1182"]), min(int(tags[b"1183"]), sent) + 1)
        packets = [venue.packet(session, number, [session.message(number)]) for number in numbers]
        packets.append(own(409, bytes(180)))
    return [struct.pack("<H", len(packet)) + packet for packet in packets]


def cme_snapshot_loop(session, sent):
    """Return one turn of the price-level loop, as of the last event that is whole."""
    while sent and session.message(sent).is_mid_event:
        sent -= 1
    past, packets = session.messages[:sent], []
    for number, symbol in enumerate(SYMBOLS if past else (), 1):
        own = [
            each
            for each in past
            if symbol in [row[0] for row in each.book_rows]
            or (each.trade and each.trade.symbol == symbol)
        ]
        entries = [
            struct.pack("<qiibHBBB", price, size, 1, place, 0, 255, 0, b"01"[side])
            for side in (BID, ASK)
            for place, (price, size) in enumerate(levels(past[-1].orders, symbol, side), 1)
        ]
        time = (own or past[:1])[-1].time
        fields = sent, len(SYMBOLS), mdp3.security_id(symbol), len(own), time, time, 20514, 17
        root = struct.pack("<IIiIQQHB3q", *fields, *[2**63 - 1] * 3)
        header = struct.pack("<IQ", number, past[-1].time)
        packets.append(header + mdp3.sbe(52, root, mdp3.group(22, entries)))
    return packets
