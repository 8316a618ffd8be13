"""python in_namespace.py DRILL ARGUMENTS...: for a network namespace, where it may multicast."""

import json
import os
import socket
import struct
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from support import itch
from support.book_models import CmeModel, contents
from support.driving import check_pairs
from support.framings import MOLD
from support.live import eventually, simulator
from tickweave import Handler, RowFlag
from tickweave._simulation.recordings import read_flow

GROUPS = {"line": 1, "snapshots": 3, "order-snapshots": 5, "definitions": 7}


def is_rest_of_a_trade(unit):
    """A trade summary that runs on into a second packet has only order ids there, and no row."""
    size, root, template = struct.unpack_from("<3H", unit)
    return (size, template) == (len(unit), 48) and unit[10 + root + 2] == 0


def play_capture(capture, start_after, *faults):
    """Every group has the same port. Prints what became of the real channel's packets."""
    [session] = read_flow([capture], protocol=None, channel=None, rate=None, restarts=0)[0].sessions
    model, last = CmeModel(session.rpt_seqs), session.first + len(session.units) - 1
    true_trades, without_rows = [], set()
    for seq, (_, unit) in enumerate(session.units, session.first):
        model.apply(unit)
        true_trades += [(seq, price, size) for _, price, size in model.trades[len(true_trades) :]]
        if is_rest_of_a_trade(unit):
            without_rows.add(seq)
    places = [
        word
        for name, n in GROUPS.items()
        for k in (0, 1)
        for word in (f"--{name}", f"233.252.0.{n + k}:31000")
    ]
    config, events = Path(tempfile.mkdtemp(), "feed.toml"), []
    options = (
        "--retransmit",
        "127.0.0.1:31003",
        "--interface",
        "send",
        "--rate",
        6000,
        "--write-config",
        config,
    )
    with simulator(capture, *places, *options, "--start-after", start_after, *faults):
        config.write_text(
            config.read_text().replace('"send"', '"take"')
            + "reply_timeout_seconds = 0.2\nhole_wait_seconds = 0.05\n"
        )
        if float(start_after) == 0:
            time.sleep(1)  # to join late
        with Handler.from_toml(config, events.append) as handler:
            eventually(
                lambda: (
                    (h := handler.health().channels["simulated"]).current
                    and h.delivered + h.missing > last
                )
            )
            books = eventually(
                lambda: (
                    (found := {s: handler.book(s, orders=True) for s in model.books()})
                    and not any(b.stale or b.orders_stale for b in found.values())
                    and found
                )
            )
    assert {symbol: contents(book) for symbol, book in books.items()} == model.books()
    check_pairs(events)
    records, due, lost = handler.poll(max_records=10**6), 1, set()
    for record in records:
        while due in without_rows and getattr(record, "gap_start", None) != due:
            due += 1
        if record.table == "gaps":
            assert record.gap_start == due or due > last
            lost.update(range(max(due, session.first), min(record.gap_end, last) + 1))
            due = record.gap_end + 1
        elif record.seq_index == 0 and not record.flags & RowFlag.SNAPSHOT:
            assert record.seq == due, (record, due)
            due += 1
    trades = records.trades[["seq", "price", "size"]].tolist()
    assert due > last and trades == [each for each in true_trades if each[0] not in lost]
    results = Counter(f"{e.name.split('_')[3]} {e.result}" for e in events if e.result)
    print(json.dumps({"lost": len(lost), "trades": len(trades), **results}))


def keep_groups_apart():
    """Two groups share a port, and one of them is taken from one sender alone."""
    lines = {
        "any": "233.252.0.1:31000",
        "one": {"address": "232.0.0.1:31000", "source": "192.0.2.1"},
        "six": "[ff15::1]:31000",
    }
    channels = [
        {"name": name, "protocol": "moldudp64", "lines": [line], "interface": "take"}
        for name, line in lines.items()
    ]
    index, packet = socket.if_nametoindex("send"), MOLD.pack(1, [itch.directory(1, "AAA     ")])
    with Handler(channels) as handler:
        for source, group, count in (
            ("192.0.2.1", "233.252.0.1", 1),
            ("192.0.2.1", "232.0.0.1", 2),
            ("192.0.2.3", "232.0.0.1", 4),
            ("192.0.2.1", "233.252.0.9", 8),
        ):
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
                sender.bind((source, 0))
                sender.setsockopt(
                    socket.IPPROTO_IP,
                    socket.IP_MULTICAST_IF,
                    bytes(8) + index.to_bytes(4, "little"),
                )
                for _ in range(count):
                    sender.sendto(packet, (group, 31000))
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as sender:
            sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_IF, index)
            sender.sendto(packet, ("ff15::1", 31000))
        eventually(lambda: all(each.delivered for each in handler.health().channels.values()))
    print(
        json.dumps(
            {name: each.lines[0].packets for name, each in handler.health().channels.items()}
        )
    )


def keep_interfaces_apart():
    """One IPv6 group is joined on two interfaces, and comes on the first alone."""
    lines = [{"address": "[ff15::1]:31000", "interface": name} for name in ("take", "lo")]
    with (
        Handler([{"name": "six", "protocol": "moldudp64", "lines": lines}]) as handler,
        socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as sender,
    ):
        index = socket.if_nametoindex("send")
        sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_IF, index)
        sender.sendto(MOLD.pack(1, [itch.directory(1, "AAA     ")]), ("ff15::1", 31000))
        eventually(lambda: handler.health().channels["six"].delivered)
    print(json.dumps([line.packets for line in handler.health().channels["six"].lines]))


def ask_a_server_on_every_address():
    """The client is connected, so it hears only a reply from the address that it asked."""
    with (
        simulator("--retransmit", "0.0.0.0:31003", "--allow-anonymous"),
        socket.socket(type=socket.SOCK_DGRAM) as line,
        socket.socket(type=socket.SOCK_DGRAM) as client,
    ):
        line.bind(("127.0.0.1", 31001))
        client.settimeout(20)
        client.connect(("127.0.0.9", 31003))
        client.send(line.recv(2048)[:18] + b"\0\1")
        print(json.dumps(int.from_bytes(client.recv(2048)[18:20])))


def ask_for_too_much():
    """As an ordinary user, for whom the kernel caps the buffer."""
    events = []
    handler = Handler(
        [{"protocol": "mdp3", "lines": ["127.0.0.1:31001"]}],
        listener=events.append,
        receive_buffer_bytes=2**30 - 1,
    )
    os.setuid(65534)
    with handler:
        pass
    print(json.dumps([event.detail for event in events if event.kind == "SOCKET_SETUP"]))


globals()[sys.argv[1]](*sys.argv[2:])
