"""Patterns, and what each reader is owed."""

import fnmatch
import random
from itertools import product

import pytest

from tickweave import InputError
from tickweave._publish.board import Board, Interest
from tickweave._publish.patterns import compile_pattern, only_symbol, spell
from tickweave._publish.protocol import pack_requests, read_request


def words(alphabet, longest):
    return ["".join(each) for n in range(1, longest + 1) for each in product(alphabet, repeat=n)]


def test_every_short_pattern_matches_as_the_shell_would():
    symbols = words("a.", 6)
    for pattern in words("a.*?", 5):
        matches = compile_pattern(pattern).fullmatch
        assert list(filter(matches, symbols)) == fnmatch.filter(symbols, pattern), pattern


def test_a_pattern_made_to_backtrack_finishes():
    assert not compile_pattern("*a" * 63 + "*b").fullmatch("a" * 128)


def test_a_backslash_makes_a_wildcard_plain():
    assert [only_symbol(name) for name in (r"A\*", r"\\", r"A\\*")] == ["A*", "\\", None]
    assert [spell(name) for name in (r"\A\?", r"\A*")] == [r"A\?", r"\A*"]
    assert list(filter(compile_pattern(r"\**").fullmatch, ["*A", "AA"])) == ["*A"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["A", ""], "1 to 128 characters"),
        (["A", "B" * 129], "has 129"),
        (["A", "B\n"], "cannot be printed"),
        (["A", "B\\"], "escapes nothing"),
        (["A*", "B*"], "max_patterns is 1"),
        (["A", "B", "C*"], "max_subscriptions is 2"),
    ],
)
def test_a_refused_request_changes_nothing(names, cause):
    board = Board()
    board.post([("A", b"1")])
    interest = Interest(board, max_subscriptions=2, max_patterns=1)
    with pytest.raises(InputError, match=cause):
        interest.subscribe(names)
    assert (interest.match_some(), interest.covered) == (False, {})


@pytest.mark.parametrize("seed", range(10))
def test_a_reader_holds_the_latest_of_just_what_it_asks_for(seed):
    chance, symbols, board = random.Random(seed), words("abc", 6), Board()
    names = [*words("ab", 2), "a*", "*b", "*", "?c*", "ab?"]
    interest, asked, held = Interest(board, 100, 100), set(), {}
    for step in range(100):
        changes = [(symbol, f"{symbol} {step}".encode()) for symbol in chance.sample(symbols, 30)]
        interest.owe(changed := board.post(changes))
        assert interest.pick() == [changed[each] for each in interest.covered if each in changed]
        some = chance.sample(names, 2)
        if chance.random() < 0.5:
            interest.subscribe(some)
            asked |= {*some}
        else:
            interest.unsubscribe(some)
            asked -= {*some}
        interest.match_some()
        if step % 5 == 0:
            while interest.match_some():
                pass
            wanted = {each for name in asked for each in fnmatch.filter(board.values, name)}
            taken = {each.split()[0].decode(): each for each in interest.take([*interest.owed])}
            held |= taken
            assert taken.keys() <= wanted
            assert all(held[symbol] == board.values[symbol] for symbol in wanted)


@pytest.mark.parametrize("seed", range(10))
def test_ended_symbols_are_dropped_but_only_after_each_reader_has_seen_them_stale(seed):
    chance, board, live, latest = random.Random(seed), Board(), [], {}
    readers = {Interest(board, 100, 100): {} for _ in range(3)}
    for reader in readers:
        reader.subscribe(["S*", "*7", "S5"])

    def catch_up(reader):
        while reader.match_some():
            pass
        readers[reader] |= {each.split()[0].decode(): each for each in reader.take([*reader.owed])}

    for step in range(200):
        live += [f"S{30 * step + number}" for number in range(30)] + ["S5"] * ("S5" not in live)
        chance.shuffle(live)
        ended, live = live[300:], live[:300]
        changes = [(each, f'{each} {step} "stale":false'.encode()) for each in live[:100]]
        changed = board.post(changes + [(each, b"") for each in ended])
        latest |= changed
        for reader in readers:
            reader.owe(changed)
            assert reader.pick() == [changed[each] for each in reader.covered if each in changed]
            if chance.random() < 0.2:
                catch_up(reader)
            else:
                reader.match_some()
        if step % 3 == 0:
            board.drop_ended()
    for reader, held in readers.items():
        catch_up(reader)
        assert all(value == latest[symbol] for symbol, value in held.items())
        assert {s for s, value in held.items() if b"false" in value} <= set(live)
        assert held.keys() >= board.values.keys()
    board.drop_ended()
    board.drop_ended()
    assert sorted(board.symbols) == sorted(board.values) and set(board.symbols) <= set(live)
    assert {each for each in live if b"false" in latest.get(each, b"")} == set(board.symbols)
    assert all(reader.covered.keys() == {*board.symbols, "S5"} for reader in readers)


def test_many_names_are_split_into_requests_that_fit():
    names = [f'"é{number}' for number in range(1000)]
    requests = pack_requests("subscribe", names, 1024, id=1)
    assert 1000 < max(map(len, requests)) <= 1024
    assert [name for each in requests for name in read_request(each).symbols] == names
