"""The referee's seeded set on a fake clock, and checks on the referee itself."""

import ast
import re
from pathlib import Path

import pytest

from referee.breaks import BREAKS, ROOT
from referee.campaign import distinct_failures, judge, run_campaign
from referee.lines import make_traffic
from referee.scenario import Rule, Violation
from referee.scenarios import SCENARIOS
from referee.schedule import LINE_FAULTS, Fault, Schedule, choose_schedule
from referee.shrinking import shrink
from referee.stream_rules import Delivered, Doubt, StreamJudge, bytes_agree
from referee.venues import Itch

ON_A_FAKE_CLOCK = [name for name, scenario in SCENARIOS.items() if not scenario.is_live]
SCHEDULES_FOR_EACH_WEIGHT = 16


@pytest.mark.parametrize("name", ON_A_FAKE_CLOCK)
def test_seeded_schedules_pass(name):
    count = round(SCENARIOS[name].weight * SCHEDULES_FOR_EACH_WEIGHT)
    tally = run_campaign([name], range(count))
    assert tally.schedules == count
    assert not tally.failures, "\n".join(map(str, distinct_failures(tally.failures, 3)))


def test_hard_schedules_pass():
    """Each is rare, and has been shrunk, so the seeded set would not come across it."""
    texts = Path(__file__).with_name("hard_schedules.txt").read_text().split()
    failures = [failure for text in texts if (failure := judge(Schedule.parse(text)))]
    assert texts and not failures, "\n".join(map(str, failures))


def test_the_referee_uses_nothing_private_and_none_of_the_other_tests_senders():
    for path in Path(__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not re.search(r"tickweave(\.| import .*\b)_[a-z]", ast.unparse(node)), path
                is_test = path.name.startswith("test_")
                assert is_test or not re.search(r"\bsupport\b", ast.unparse(node)), path


@pytest.mark.parametrize("name", BREAKS)
def test_each_deliberate_break_still_has_its_place_in_the_source(name):
    assert (ROOT / BREAKS[name].path).read_text().count(BREAKS[name].old) == 1


def test_a_schedule_follows_from_its_seed_and_can_be_written_down():
    scenarios = list(SCENARIOS.values())
    schedules = [choose_schedule(seed, scenarios) for seed in range(200)]
    assert schedules == [choose_schedule(seed, scenarios) for seed in range(200)]
    assert schedules == [Schedule.parse(str(each)) for each in schedules]
    assert {fault.kind for each in schedules for fault in each.faults} >= set(LINE_FAULTS)


def test_a_failure_shrinks_to_the_fault_that_causes_it():
    faults = tuple(Fault(kind, "a", 30, 8, 5) for kind in ("loss", "flip", "lag"))

    def fails(schedule):
        return any(fault.at >= 7 for fault in schedule.of_kind("flip"))

    shrunk = shrink(Schedule("any", 1, 60, faults), fails, shortest=8, most_runs=200)
    assert shrunk == Schedule("any", 1, 8, (Fault("flip", "a", 7, 1, 5),))


LOSS_ON_BOTH = Schedule("any", 1, 20, (Fault("loss", "ab", 0, 1, 0), Fault("loss", "a", 9, 1, 0)))
FIRST_IS_LOST = Doubt("s", 1, 1, "lost")


@pytest.mark.parametrize(
    ("change", "doubts", "rule"),
    [
        (lambda stream: stream, [FIRST_IS_LOST], None),
        (lambda stream: stream, [], Rule.DOUBT_TRAVELS),
        (lambda stream: stream, [Doubt("s", 1, 20, "lost")], Rule.DOUBT_ENDS),
        (lambda stream: stream, [FIRST_IS_LOST, Doubt("s", 5, 5, "conflict")], Rule.DOUBT_ENDS),
        (lambda stream: stream + stream[-1:], [FIRST_IS_LOST], Rule.ONE_GOOD_COPY_IS_ENOUGH),
        (lambda stream: stream[:8] + stream[9:], [FIRST_IS_LOST], Rule.ONE_GOOD_COPY_IS_ENOUGH),
        (
            lambda stream: [Delivered("s", 2, b"?"), *stream[1:]],
            [FIRST_IS_LOST],
            Rule.RIGHT_OR_FLAGGED,
        ),
    ],
    ids=["right", "no gap", "flags too much", "false conflict", "repeat", "loss", "wrong bytes"],
)
def test_the_judge_of_streams_names_the_rule_that_is_broken(change, doubts, rule):
    traffic = make_traffic(Itch(), LOSS_ON_BOTH)
    stream = [
        Delivered("s", n, each.data) for n, each in enumerate(traffic.sessions[0].messages, 1)
    ]
    broken = None
    try:
        StreamJudge(Itch(), LOSS_ON_BOTH, traffic, change(stream[1:]), doubts, bytes_agree).check()
    except Violation as violation:
        broken = violation.rule
    assert broken == rule
