"""One driver decodes files and live feeds, so the same packets give the same rows and gaps."""

import random

import pytest

from support import cme, itch
from support.driving import START_NS, Driven
from support.framings import MOLD
from support.pcaps import A, ethernet, pcap
from tickweave import RowFlag, read_batches

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HARMLESS, UNREADABLE = b"z123", b"z" * 40


def outline(rows):
    """Return each trade's number and whether it follows a gap, and each number in a gap."""
    trades = [
        (row["seq"], bool(row["flags"] & RowFlag.AFTER_GAP))
        for table, row in rows
        if table == "trades"
    ]
    missing = {
        (number, row["reason"])
        for table, row in rows
        if table == "gaps" and row["reason"] != "cut"
        for number in range(row["gap_start"], (row["gap_end"] or row["gap_start"]) + 1)
    }
    return trades, missing


def read_both_ways(folder, protocol, packets):
    """Return the outline, which must be the same from a capture as from a handler."""
    handler = Driven(protocol)
    for packet in packets:
        handler.push(packet)
        handler.wait()
    handler.stop()
    path = folder / "line.pcap"
    path.write_bytes(pcap((START_NS + n, ethernet(A, each)) for n, each in enumerate(packets)))
    batches = read_batches([path], protocol=protocol)
    stored = outline([(batch.table, row) for batch in batches for row in batch.rows.to_pylist()])
    assert stored == outline([(record.table, record.to_dict()) for record in handler.records])
    return stored


def trade(number):
    return itch.message("P", 1, number, 0, "B", 100, "ACME    ", 10_000, number)


def test_harmless_messages_beside_an_unreadable_one_are_part_of_its_gap(tmp_path):
    messages = [trade(1), HARMLESS, trade(3), HARMLESS, UNREADABLE, HARMLESS, trade(7), trade(8)]
    packets = [MOLD.pack(number, [each]) for number, each in enumerate(messages, 1)]
    assert read_both_ways(tmp_path, "moldudp64", packets) == (
        [(1, False), (3, False), (7, True), (8, False)],
        {(number, "unreadable") for number in (4, 5, 6)},
    )


def test_a_heartbeat_does_not_use_up_the_flag_that_follows_a_gap(tmp_path):
    messages = {1: cme.trade(7, 1), 3: cme.message(12, b""), 4: cme.trade(7, 2), 5: cme.trade(7, 3)}
    packets = [cme.packet(number, START_NS + number, each) for number, each in messages.items()]
    assert read_both_ways(tmp_path, "mdp3", packets) == (
        [(1, False), (4, True), (5, False)],
        {(2, "lost")},
    )


@pytest.mark.parametrize("seed", range(5))
def test_any_mix_of_loss_and_unknown_messages(tmp_path, seed):
    chance = random.Random(seed)
    messages = [chance.choice([HARMLESS, UNREADABLE, *[trade(n)] * 6]) for n in range(1, 301)]
    packets = [
        MOLD.pack(start + 1, messages[start : start + 3])
        for start in range(0, 300, 3)
        if start % 30 != 15
    ]
    trades, missing = read_both_ways(tmp_path, "moldudp64", packets)
    assert trades
    assert {reason for _, reason in missing} == {"lost", "unreadable"}
