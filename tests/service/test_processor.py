"""One partition's processor, with no sockets and on a fake clock."""

import json
import random

import pytest

from support.driving import RETRANSMISSION, Driven
from support.processing import OPENING, Processor
from support.relay import (
    CANCEL,
    CORRECT,
    FIRST,
    SECOND_RUN,
    TRAIN,
    clock,
    define,
    doubt,
    gap,
    packet,
    quote,
    request,
    trade,
)
from tickweave._service.claims import Claims
from tickweave._service.peer import Checkpoint, compare


def test_a_value_says_where_in_the_stream_it_holds():
    value = Processor().take(1, [*OPENING, quote(1, 1, 1, 2, 3, 4)]).changed()["BBB"]
    figure = {"notional": "-8", "volume": 2, "complete": True}
    assert value == {
        "symbol": "BBB",
        "partition": "p",
        "session": FIRST.decode(),
        "seq": 5,
        "ts_event": 1_772_461_801 * 10**9,
        "stale": False,
        "display_factor": 0.01,
        "since_open": figure,
        "rolling": {"10": figure},
    }


def test_only_what_has_changed_is_given_and_a_quiet_window_empties():
    processor = Processor().take(1, OPENING)
    processor.changed()
    assert list(processor.take(5, [trade(0, 5, 20, 1), clock(6)]).changed()) == ["AAA"]
    assert processor.take(7, [clock(7)]).changed() == {}
    processor.take(8, [clock(12)])
    assert (processor.sums("AAA", 10), processor.sums("BBB", 10)) == ((20, 1, True), (0, 0, True))


def test_cancels_and_corrections_reach_their_own_venues_trade():
    more = [
        trade(0, 2, 100, 1, 1, source=4),
        trade(0, 3, 7, 3, 1, CORRECT),
        trade(1, 3, -4, 2, 2, CANCEL),
    ]
    processor = Processor().take(1, OPENING + more)
    assert (processor.sums("AAA"), processor.sums("BBB")) == ((121, 4, True), (0, 0, True))


def test_sums_past_64_bits_and_any_name_are_valid_json():
    name = b'"\\\0\xff</b>'
    processor = Processor().take(1, [define(0, name), *[trade(0, 1, -(2**62), 2**40)] * 2])
    assert processor.sums(name.decode("latin-1")) == (-(2**103), 2**41, True)


def test_a_name_in_utf8_keeps_its_letters():
    processor = Processor().take(1, [define(0, "币安人生".encode()), trade(0, 1, 1, 1)])
    assert processor.changed()["币安人生"]["symbol"] == "币安人生"


@pytest.mark.parametrize(
    "after", [(5, [gap(1, 3), clock(3)]), (7, [clock(3)])], ids=["upstream", "on the paths"]
)
def test_a_gap_spoils_the_day_and_the_windows_that_hold_it(after):
    processor = Processor().take(1, OPENING).take(*after)
    assert (processor.sums("AAA"), processor.sums("AAA", 10)) == ((10, 1, False), (10, 1, False))
    processor.take(after[0] + len(after[1]), [define(2, b"NEW"), trade(2, 14, 5, 1)])
    assert (processor.sums("NEW"), processor.sums("NEW", 10)) == ((5, 1, False), (5, 1, True))


def test_one_symbols_gap_or_doubt_leaves_the_others_alone():
    processor = Processor().take(1, [*OPENING, gap(1, 1, symbol=0), doubt(1, True)])
    assert (processor.sums("AAA")[2], processor.sums("BBB")[2]) == (False, True)
    for each in processor, Processor(snapshot=processor.processing.save()):
        each.changed()
        assert [each.values[symbol]["stale"] for symbol in ("AAA", "BBB")] == [False, True]
    assert not processor.take(7, [doubt(1, False)]).changed()["BBB"]["stale"]


def test_the_loaders_doubt_makes_every_symbol_stale_until_it_is_over():
    processor = Processor().take(1, [*OPENING, clock(1, stale=True)])
    assert [value["stale"] for value in processor.changed().values()] == [True, True]
    assert [v["stale"] for v in processor.take(6, [clock(1)]).changed().values()] == [False, False]


def test_the_status_is_stale_before_any_message_and_while_the_lines_trail_a_snapshot():
    processor = Processor()
    assert processor.status()["stale"] and processor.processing.status(0, posted=True)["stale"]
    assert not processor.take(1, OPENING, SECOND_RUN).status()["stale"]
    joiner = Processor(snapshot=processor.processing.save()).take(1, OPENING)
    assert joiner.status()["stale"] and joiner.changed()["AAA"]["stale"]


def test_trades_too_late_for_every_window_are_counted_but_not_a_peers():
    peer = Processor().take(1, [*OPENING, clock(30), trade(0, 20, 5, 1), trade(0, 21, 5, 1)])
    joiner = Processor(snapshot=peer.processing.save()).take(8, [trade(0, 2, 5, 1)] * 2)
    assert (peer.status()["late"], joiner.status()["late"]) == (1, 2)


def test_a_restarted_loader_is_a_gap_and_what_it_fetches_again_is_not_counted_twice():
    processor = Processor().take(1, [*OPENING, clock(2)])
    again = [define(0, b"BBB"), trade(0, 1, -4, 2, 2), trade(0, 4, 3, 1, 3), clock(5)]
    processor.take(1, again, SECOND_RUN).wait(10**9)
    status = processor.status()
    assert (processor.sums("AAA"), processor.sums("BBB")) == ((10, 1, False), (-5, 3, False))
    assert [processor.values[symbol]["stale"] for symbol in ("AAA", "BBB")] == [True, False]
    assert (status["restarts"], status["repeated"], status["session"]) == (1, 1, "BBBBBBBB00")
    cost = status["last_restart"]
    assert (cost["seq"], cost["ts_event_end"] - cost["ts_event_start"]) == (5, 3 * 10**9)


def test_a_late_joiner_asks_for_the_start_and_gives_up_only_what_the_loader_has_forgotten():
    processor = Processor("retransmit").take(101, [trade(0, 3, 1, 1)])
    assert processor.sent()[0] == request(FIRST, 1, TRAIN + 100)
    processor.push(packet(99, []), origin=RETRANSMISSION)
    processor.wait()
    assert processor.sent()[-1] == request(FIRST, 99, TRAIN + 2)
    processor.push(packet(99, [define(0, b"AAA"), trade(0, 2, 5, 1)]), origin=RETRANSMISSION)
    processor.wait()
    assert (processor.sums("AAA"), processor.status()["missing"]) == ((6, 2, False), 98)


def busy_stream(chance, count):
    messages = [define(symbol, b"S%d" % symbol) for symbol in range(8)]
    for number in range(count):
        seconds, symbol = number / 10 - chance.choice([0, 0, 0, 3, 20]), chance.randrange(8)
        messages += chance.choices(
            [
                trade(symbol, seconds, chance.randint(-9, 99), chance.randint(1, 9), number + 1),
                trade(symbol, seconds, 5, 5, chance.randint(1, number + 1), CANCEL),
                clock(number / 10, checkpoint=True),
                gap(number // 10, number // 10),
            ],
            [80, 3, 10, 0.3],
        )
    return [*messages, clock(count / 10, checkpoint=True)]


@pytest.mark.parametrize("seed", range(20))
def test_a_joiner_holds_what_its_peer_does_whether_the_lines_lead_the_snapshot_or_trail_it(seed):
    chance = random.Random(seed)
    messages, saved_at, joined_at = busy_stream(chance, 400), *chance.sample(range(9, 400), 2)
    peer = Processor().take(1, messages[:saved_at])
    joiner = Processor("retransmit", snapshot=peer.processing.save())
    joiner.take(joined_at + 1, messages[joined_at:])
    missed = messages[saved_at:joined_at]
    assert joiner.sent() == [request(FIRST, saved_at + 1, TRAIN + len(missed))] * bool(missed)
    if missed:
        joiner.push(packet(saved_at + 1, missed), origin=RETRANSMISSION)
    joiner.wait()
    peer.take(saved_at + 1, messages[saved_at:])
    last = [max(p.status()["checkpoints"], key=lambda c: c["seq"]) for p in (peer, joiner)]
    assert last[0] == last[1] and last[0]["seq"] == len(messages)
    assert joiner.changed() == peer.changed() != {}


def test_digests_tell_which_of_two_states_is_the_worse():
    def checkpoints(processor):
        return [Checkpoint(**each) for each in processor.status()["checkpoints"]]

    end = [clock(2, checkpoint=True)]
    whole = checkpoints(Processor().take(1, OPENING + end))
    holed = checkpoints(Processor().take(1, OPENING[:3]).take(5, end))
    other = checkpoints(Processor().take(1, [*OPENING[:3], trade(1, 1, -5, 2, 2), *end]))
    pairs = (whole, whole), (whole, holed), (holed, whole), (whole, other)
    assert [compare(*pair)[1] for pair in pairs] == ["same", "better", "worse", "different"]
    assert compare(whole, []) is None


def test_a_snapshot_that_is_damaged_or_of_other_settings_is_refused():
    snapshot = Processor().take(1, OPENING).processing.save()
    for at in range(0, len(snapshot), 37):
        for harmed in snapshot[:at], snapshot[:at] + bytes([snapshot[at] ^ 1]) + snapshot[at + 1 :]:
            with pytest.raises(ValueError, match=r"damaged|other settings"):
                Processor(snapshot=harmed)
    with pytest.raises(ValueError, match="other settings"):
        Processor(snapshot=snapshot, windows=(11,))


def test_a_handler_reads_the_relay_and_skips_a_later_versions_fields():
    handler = Driven("relay")
    later = [trade(1, 2, 7, 1, 9, source=6) + b"more", trade(5, 2, 1, 1), gap(2, 3)]
    handler.both(packet(1, [*OPENING, *later]))
    handler.wait()
    *_, known, undefined, lost = handler.records
    assert (known.symbol, known.venue, known.display_factor) == ("BBB", "IEXG", 0.01)
    assert (undefined.symbol, undefined.seq) == (None, 6)
    assert (lost.reason, lost.ts_event_end - lost.ts_event_start) == ("upstream", 10**9)


def test_a_name_in_two_partitions_is_incomplete_while_both_have_some_of_its_volume(caplog):
    claims, one = Claims(), Processor().take(1, OPENING)
    other = Processor(name=b'"q"').take(1, OPENING)

    def settled(name, processor):
        value = json.loads(dict(claims.settle(name, processor.processing.changes(0)))["AAA"])
        return value["since_open"]["complete"], value["rolling"]["10"]["complete"], value["stale"]

    assert [settled("p", one), settled("q", other)] == [(True, True, False), (False, False, False)]
    assert "'AAA' is incomplete, since it trades in partitions p and q" in caplog.text
    one.take(1, [clock(2)], SECOND_RUN).wait(10**9)
    assert settled("p", one) == (False, False, False)
    assert settled("p", one.take(2, [clock(12)], SECOND_RUN)) == (False, True, False)
