"""Readers that others wrote agree with the simulator, so it shares no mistake with the handler."""

import json
import socket
from itertools import islice

import dpkt
import pytest
from sbedecoder import MDPMessageFactory, MDPSchema, SBEParser

from support.commands import run, tickweave
from support.live import origin_options, simulator
from support.needs import need_program
from support.pcaps import A, ethernet, pcap
from tickweave._core import Sender
from tickweave._simulation import flows
from tickweave._simulation.exchange import Exchange, Faults, Pace


def played(protocol, length=300, **faults):
    flow = flows.generate(protocol, seed=1, length=length, rate=1e4, symbol_count=3, restarts=0)
    exchange, sent = Exchange(flow, Faults(**faults), Pace(), seed=1, start_ns=flows.START_NS), []
    while exchange.ended_ns is None:
        sent += exchange.step(exchange.next_time_ns())
    return exchange.venue, sent


def dissect(path, rule, *fields):
    options = [word for field in fields for word in ("-e", field)]
    return [
        line.split("\t")
        for line in run(
            need_program("tshark"), "-r", path, "-d", rule, "-T", "fields", *options
        ).splitlines()
        if "\t" in line
    ]


def test_tshark_reads_its_moldudp64(tmp_path):
    venue, sent = played("moldudp64")
    extra = [
        *venue.answer(b"SIM0000001" + (7).to_bytes(8) + (3).to_bytes(2), 0),
        venue.heartbeat(0, ends_session=False),
        venue.heartbeat(0, ends_session=True),
    ]
    (tmp_path / "in").write_bytes(
        pcap([(1, ethernet(A, p)) for p in [*(d.payload for d in sent if d.line == 0), *extra]])
    )
    *data, reply, beat, end = dissect(
        tmp_path / "in",
        f"udp.port=={A[1]},moldudp64",
        *(f"moldudp64.{f}" for f in ("session", "sequence", "count", "msgseq", "msglen")),
        "_ws.expert",
    )
    assert [int(n) for row in data for n in row[3].split(",")] == list(range(1, 301))
    assert {(row[0], row[5]) for row in data} == {("SIM0000001", "")}
    assert {n for row in data for n in row[4].split(",")} == {"39", "36", "31", "23", "19", "35"}
    assert [reply[1:4], beat[1:3], end[1:3]] == [
        ["7", "3", "7,8,9"],
        ["301", "0"],
        ["301", "65535"],
    ]


def test_tshark_reads_its_soupbintcp(tmp_path):
    options = origin_options("moldudp64")
    login, reply = b"\0/LME    SECRET    " + b" " * 29 + b"1", b""
    with (
        simulator(*options, "--count", 40),
        socket.create_connection(("127.0.0.1", int(options[-1].split(":")[1])), 30) as client,
    ):
        client.sendall(login)
        while reply[-22:-20] != b"SG":
            reply += client.recv(65536)

    def segment(ports, data):
        tcp = dpkt.tcp.TCP(sport=ports[0], dport=ports[1], flags=dpkt.tcp.TH_PUSH, data=data)
        return 1, bytes(dpkt.ip.IP(src=b"\x7f\0\0\1", dst=b"\x7f\0\0\1", p=6, data=tcp))

    (tmp_path / "in").write_bytes(
        pcap([segment((5, 31004), login), segment((31004, 5), reply)], 101)
    )
    asked, answered = dissect(
        tmp_path / "in",
        "tcp.port==31004,soupbintcp",
        *(f"soupbintcp.{f}" for f in ("packet_type", "username", "session", "packet_length")),
    )
    kinds = answered[0].replace("'", "").split(",")
    assert (asked[0].strip("'"), asked[1].strip(), answered[2]) == ("L", "ME", "SIM0000001")
    assert (kinds[0], set(kinds[1:]), answered[3].split(",")[-1]) == ("A", {"S"}, "22")
    tree = run("tshark", "-r", tmp_path / "in", "-d", "tcp.port==31004,soupbintcp", "-V")
    assert "Next sequence number: 1\n" in tree and "Malformed" not in tree


@pytest.fixture(scope="module")
def sbe(captures):
    schema = MDPSchema()
    schema.parse(str(captures / "cme/templates_FixBinary-v9.xml"))
    parser = SBEParser(MDPMessageFactory(schema))

    def read(packet):
        message = next(parser.parse(packet, 12))
        groups = [
            [{f.original_name: f.raw_value for f in each.fields} for each in g.repeating_groups]
            for g in message.groups
        ]
        return {field.original_name: field.raw_value for field in message.fields}, groups

    return read


def mantissa(value):
    return value["mantissa"] if isinstance(value, dict) else value


def test_cmes_schema_reads_its_snapshots_and_definitions(sbe):
    venue, _ = played("mdp3")
    venue.orders_per_chunk, books, orders = 2, {}, {}
    for root, [entries] in map(sbe, venue.loop(2, lambda: 5)):
        own = venue.market.instruments[root["SecurityID"]]
        assert (root["LastMsgSeqNumProcessed"], root["TotNumReports"], root["RptSeq"]) == (
            300,
            3,
            own.rpt_seq,
        )
        books[root["SecurityID"]] = {
            (e["MDEntryType"].encode(), e["MDPriceLevel"]): (
                mantissa(e["MDEntryPx"]),
                e["MDEntrySize"],
                e["NumberOfOrders"],
            )
            for e in entries
        }
    for root, [entries] in map(sbe, venue.loop(3, lambda: 5)):
        assert (
            root["LastMsgSeqNumProcessed"] == 300 and 1 <= root["CurrentChunk"] <= root["NoChunks"]
        )
        orders.setdefault(root["SecurityID"], {}).update(
            {
                e["OrderID"]: (
                    e["MDOrderPriority"],
                    mantissa(e["MDEntryPx"]),
                    e["MDDisplayQty"],
                    e["MDEntryType"].encode(),
                )
                for e in entries
            }
        )
    instruments = venue.market.instruments.items()
    assert books == {
        i: {(k, n): s for k, side in own.sides.items() for n, s in enumerate(side, 1) if s}
        for i, own in instruments
    }
    assert orders == {i: own.orders for i, own in instruments} and all(orders.values())
    root, groups = sbe(next(venue.loop(4, lambda: 5)))
    assert (root["SecurityID"], root["TotNumReports"], [e["MarketDepth"] for e in groups[1]]) == (
        1001,
        3,
        [10, 2],
    )


def test_a_seed_gives_the_same_faults():
    faults = {"loss": 0.1, "duplication": 0.1, "jitter_ns": 10**6}
    assert played("iex-tp", **faults)[1] == played("iex-tp", **faults)[1] != played("iex-tp")[1]


def test_the_sender_keeps_only_its_latest_messages():
    for kept_messages, kept_bytes in (10, 10**4), (1000, 125):
        sender = Sender(b"0123456789", 60, kept_messages, kept_bytes)
        assert [sender.add(bytes([n]) * 10) for n in range(100)] == list(range(1, 101))
        assert (sender.pack(90, 1), sender.pack(101, 1), sender.answer(bytes(20))) == (
            b"",
            b"",
            b"",
        )
        assert sender.pack(91, 50)[10:] == (91).to_bytes(8) + b"\0\3" + b"".join(
            b"\0\n" + bytes([n]) * 10 for n in (90, 91, 92)
        )
    with pytest.raises(ValueError, match="out of range"):
        sender.add(bytes(39))


def test_the_command_plays_a_real_capture_and_counts(captures):
    capture = captures / "moldudp64/xnas-20230822-Multiple.Packets.pcap"
    status, output, _ = tickweave(
        "simulate", capture, *origin_options("moldudp64"), "--linger", 0, "--rate", 1000, "--json"
    )
    assert (status, json.loads(output)["lost"]) == (0, 0) and json.loads(output)["units"] > 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--loss", "5"], "must be a number from 0 to 1, not '5'"),
        (["--count", "1e3"], "must be a whole number from 1 to 1,000,000,000, not '1e3'"),
        (["--outage", "C:1:1"], "is not LINES:START:SECONDS"),
        (["--protocol", "iex-tp", "--snapshots", "127.0.0.1:1"], "iex-tp takes no more"),
        (["--line", "here"], "is not ADDRESS:PORT"),
    ],
)
def test_bad_options(options, cause):
    status, _, errors = tickweave("simulate", *options)
    assert status == 2 and cause in errors


def test_it_will_not_send_to_an_address_in_the_capture(tmp_path):
    """With no --interface it could not send to a group in any case."""
    packets = islice(played("moldudp64")[1], 50)
    (tmp_path / "in").write_bytes(
        pcap([(each.due_ns, ethernet(A, each.payload)) for each in packets])
    )
    status, _, errors = tickweave("simulate", tmp_path / "in", "--line", f"{A[0]}:{A[1]}")
    assert status == 2 and "is in the capture" in errors
