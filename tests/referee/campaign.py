"""Runs many schedules, counts what they covered, and shrinks those that fail."""

import faulthandler
import logging
import multiprocessing
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from .scenario import Violation
from .scenarios import SCENARIOS
from .schedule import Schedule, choose_schedule
from .shrinking import shrink

HANG_SECONDS = 300


class Failure(NamedTuple):
    schedule: Schedule
    cause: str  # the rule that was broken, or the type of the exception
    text: str

    def __str__(self):
        return f"{self.text}\n  make referee ARGS='--replay {self.schedule}'"


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)  # by (heading, name)
    failures: list[Failure] = field(default_factory=list)

    @property
    def schedules(self):
        return sum(count for (heading, _), count in self.counts.items() if heading == "source")


def judge(schedule):
    """Return the schedule's Failure, or None. A hang ends the process with a traceback."""
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    logging.disable(logging.CRITICAL)
    try:
        # Only what is in a result counts as a flag, so logs and warnings are not even read.
        with warnings.catch_warnings(action="ignore"):
            SCENARIOS[schedule.scenario].run(schedule)
    except Violation as violation:
        return Failure(schedule, violation.rule.name, str(violation))
    except Exception as error:
        return Failure(schedule, type(error).__name__, traceback.format_exc().rstrip())
    finally:
        logging.disable(logging.NOTSET)
        faulthandler.cancel_dump_traceback_later()
    return None


def shrink_failure(failure):
    found = {failure.schedule: failure}

    def still_fails(schedule):
        found[schedule] = judge(schedule)
        return found[schedule] is not None and found[schedule].cause == failure.cause

    scenario = SCENARIOS[failure.schedule.scenario]
    most_runs = 8 if scenario.is_live else 200
    return found[shrink(failure.schedule, still_fails, scenario.lengths[0], most_runs)]


def run_seeds(names, seeds):
    tally, scenarios = Tally(), [SCENARIOS[name] for name in names]
    for seed in seeds:
        schedule = choose_schedule(seed, scenarios)
        scenario = SCENARIOS[schedule.scenario]
        tally.counts.update([("source", scenario.source), ("sink", scenario.sink)])
        tally.counts.update({("fault", fault.kind) for fault in schedule.faults})
        if failure := judge(schedule):
            tally.failures.append(failure)
    return tally


def run_campaign(names, seeds, jobs=1):
    """Run one schedule for each seed, chosen among the scenarios of these names."""
    if jobs == 1:
        return run_seeds(names, seeds)
    total, parts = Tally(), 50 * jobs
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for tally in pool.map(partial(run_seeds, names), (seeds[n::parts] for n in range(parts))):
            total.counts += tally.counts
            total.failures += tally.failures
    return total


def distinct_failures(failures, most):
    """Shrink failures, and keep one for each scenario, cause and set of faults that is left."""

    def kind_of(failure):
        kinds = frozenset(fault.kind for fault in failure.schedule.faults)
        return failure.schedule.scenario, failure.cause, kinds

    found = {}
    for failure in sorted(failures, key=lambda each: len(each.schedule.faults)):
        scenario, cause, kinds = kind_of(failure)
        is_known = any(known[:2] == (scenario, cause) and known[2] <= kinds for known in found)
        if not is_known and len(found) < most:
            shrunk = shrink_failure(failure)
            found.setdefault(kind_of(shrunk), shrunk)
    return list(found.values())
