"""A processor frees the symbols that have ended, so it can meet any number of names in turn."""

import json
import random
from collections import defaultdict

import pytest

from support.processing import Processor
from support.relay import CANCEL, SECOND_RUN, clock, define, doubt, gap, trade
from tickweave._service.claims import Claims
from tickweave._service.partition_run import trade_date_starts

ARBITER, DAY = 3, 86_400
MIDNIGHT = 34_200  # in UTC, where an arbiter's dates turn, as seconds after the tests' start


class Stream:
    """Gives the same messages to each of its processors."""

    def __init__(self, **settings):
        self.processors = [Processor(dates=trade_date_starts(), **settings)]
        self.seq, self.session = 1, b"AAAAAAAA00"

    def take(self, *messages):
        for start in range(0, len(messages), 20):
            for processor in self.processors:
                processor.take(self.seq + start, messages[start : start + 20], self.session)
        self.seq += len(messages)
        return self.processors[0]

    def restart_loader(self, session):
        self.seq, self.session = 1, session

    def add_standby(self):
        snapshot = self.processors[0].processing.save()
        self.processors[1:] = [Processor(dates=trade_date_starts(), snapshot=snapshot)]


def named(symbol, name, seconds):
    return define(symbol, name.encode(), source=ARBITER, seconds=seconds)


def traded(symbol, name, seconds, trade_id=0):
    return named(symbol, name, seconds), trade(symbol, seconds, 7, 1, trade_id)


@pytest.mark.parametrize("seed", range(5))
def test_many_more_names_than_max_symbols_have_a_plain_models_figures(seed):
    """A new loader starts late each day, and gives the ids to other names."""
    chance, stream, trade_id = random.Random(seed), Stream(), 0
    for day in range(1, 21):
        opening = MIDNIGHT + day * DAY
        stream.restart_loader(b"B%07d00" % day)
        stream.take(clock(opening - 100)).wait(10**9)
        for standby in stream.processors[1:]:
            standby.wait(10**9)
        names = [f"{day}-{number:0{chance.randint(1, 25)}}" for number in range(50)]
        names += chance.sample([f"lasting {number}" for number in range(30)], 20)
        chance.shuffle(names)
        stream.take(clock(opening - 99), clock(opening + 200))
        standing = defaultdict(dict)
        for step in range(300):
            now, symbol = opening + 200 + step // 10, chance.randrange(len(names))
            own, messages = standing[names[symbol]], [named(symbol, names[symbol], now)]
            if own and chance.random() < 0.2:
                del own[cancelled := chance.choice(list(own))]
                messages.append(trade(symbol, now, 0, 0, cancelled, CANCEL))
            else:
                own[trade_id := trade_id + 1] = now, chance.randint(1, 99), chance.randint(1, 9)
                messages.append(trade(symbol, *own[trade_id], trade_id))
            stream.take(*messages)
            if chance.random() < 0.01:
                stream.add_standby()
        stream.take(clock(now, checkpoint=True))
        for processor in stream.processors:
            for name, own in standing.items():
                for window, since in (None, opening), (10, now - 9):
                    held = [each for each in own.values() if each[0] >= since]
                    sums = sum(p * size for _, p, size in held), sum(size for *_, size in held)
                    assert processor.sums(name, window) == (*sums, True)
            assert len(processor.values) <= 100
        checkpoints = [each.status()["checkpoints"] for each in stream.processors]
        assert len({max(each, key=lambda at: at["trades"])["digest"] for each in checkpoints}) == 1


def test_a_slots_next_symbol_is_not_taken_for_its_last_if_the_definition_is_lost():
    stream, next_id = Stream(), 1 << 24
    stream.take(*traded(0, "OLD", 0), clock(1))
    stream.seq += 1
    processor = stream.take(clock(2), clock(20), trade(next_id, 20, 5, 1), clock(21))
    assert (processor.sums("OLD"), processor.sums("OLD", 10)) == ((7, 1, False), (0, 0, False))
    stream.take(*traded(next_id, "NEW", 40))
    stream.add_standby()
    stream.take(trade(next_id, 40, 1, 1))
    for processor in stream.processors:
        assert (processor.sums("OLD", 10), processor.sums("NEW", 10)) == (
            (0, 0, True),
            (8, 2, True),
        )


def test_with_room_to_spare_a_symbol_outlasts_a_week_and_is_then_said_to_have_ended():
    stream = Stream()
    processor = stream.take(*traded(0, "OLD", 0), *traded(1, "QUOTED", 0))
    stream.take(clock(6 * DAY), named(1, "QUOTED", 6 * DAY), *traded(2, "B", 6 * DAY))
    assert processor.changed().keys() == {"OLD", "QUOTED", "B"}
    stream.take(clock(9 * DAY), *traded(3, "C", 9 * DAY))
    processor.changed()
    assert processor.values.keys() == {"QUOTED", "B", "C"}
    assert stream.take(*traded(0, "OLD", 9 * DAY)).sums("OLD") == (7, 1, True)


def test_a_full_table_frees_nothing_that_is_in_a_figure_or_in_doubt():
    stream = Stream(windows=(10, 3600))
    stream.take(*[each for n in range(100) for each in traded(n, f"S{n}", 0)])
    stream.take(gap(0, MIDNIGHT + 600, symbol=1), clock(MIDNIGHT - 5), trade(0, MIDNIGHT - 5, 3, 1))
    stream.take(clock(MIDNIGHT + 300), trade(2, MIDNIGHT + 300, 5, 1)).changed()
    stream.restart_loader(SECOND_RUN)
    processor = stream.take(clock(MIDNIGHT + 301), *traded(0, "NEW", MIDNIGHT + 301))
    processor.wait(10**9)
    assert processor.sums("S0", 3600)[:2] == (3, 1)
    assert processor.sums("S2")[:2] == (5, 1)
    assert processor.values.keys() == {"S0", "S1", "S2", "NEW"}


def test_more_names_in_one_session_than_max_symbols_are_still_flagged():
    stream = Stream()
    stream.take(*[each for n in range(100) for each in traded(n, f"S{n}", 0)], clock(3600))
    stream.restart_loader(SECOND_RUN)
    stream.take(clock(3601)).wait(10**9)
    processor = stream.take(clock(3700), *traded(0, "NEW", 3700))
    assert (processor.sums("S0"), processor.sums("S0", 10)) == ((7, 1, False), (0, 0, False))
    assert "NEW" not in processor.values


def test_a_freed_symbols_trades_are_not_taken_for_those_of_the_next_in_its_place():
    stream, now = Stream(), 9 * DAY
    stream.take(*traded(0, "OLD", 0, trade_id=1), clock(now), *traded(1, "NEW", now, trade_id=2))
    stream.add_standby()
    stream.take(named(0, "OLD", now), trade(0, now, 0, 0, 1, CANCEL))
    for processor in stream.processors:
        assert (processor.sums("OLD"), processor.sums("NEW")) == ((0, 0, False), (7, 1, True))
    stream.take(trade(1, now, 0, 0, 1, CANCEL))
    assert [each.sums("NEW") for each in stream.processors] == [(7, 1, False)] * 2


def test_a_freed_symbol_that_is_used_with_no_new_definition_is_right_or_flagged():
    stream, now = Stream(), 9 * DAY
    stream.take(*traded(0, "OLD", 0), clock(now), *traded(1, "NEW", now))
    stream.add_standby()
    first = stream.take(doubt(0, True), trade(0, now, 3, 1))
    assert (first.sums("OLD"), first.values["OLD"]["stale"]) == ((3, 1, True), True)
    assert stream.processors[1].sums("NEW") == (7, 1, False)


def test_a_name_ends_only_once_it_has_ended_in_every_partition():
    claims, streams = Claims(), {"p": Stream(), "q": Stream(name=b'"q"')}

    def settled(name, *messages):
        return dict(claims.settle(name, streams[name].take(*messages).processing.changes(0)))["A"]

    for name in streams:
        settled(name, *traded(0, "A", 0))
    later = clock(9 * DAY), named(1, "B", 9 * DAY)
    assert json.loads(settled("p", *later))["partition"] == "q"
    assert settled("q", *later) == b""
