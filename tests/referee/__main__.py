"""python -m referee, with the tests folder on the path. docs/referee.md describes it."""

import argparse
import os
import sys
from collections import Counter
from fnmatch import fnmatch

from .campaign import distinct_failures, judge, run_campaign
from .scenarios import SCENARIOS
from .schedule import Schedule


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m referee")
    parser.add_argument("--schedules", type=int, default=0, help="how many on a fake clock")
    parser.add_argument("--live", type=int, default=0, help="how many with real processes")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--only", default="*", help="a pattern for SOURCE/SINK, as in mdp3/*")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="for the fake clock")
    parser.add_argument("--show", type=int, default=10, help="the most failures to shrink")
    parser.add_argument("--replay", type=Schedule.parse, help="run this one schedule")
    options = parser.parse_args()
    if not (options.schedules or options.live or options.replay):
        parser.error("give --schedules, --live or --replay")
    return options


def report(tally, most_shown):
    for heading in ("source", "sink", "fault"):
        counts = sorted((name, n) for (key, name), n in tally.counts.items() if key == heading)
        print(f"{heading}: {', '.join(f'{name} {n}' for name, n in counts)}")
    failed = Counter(failure.schedule.scenario for failure in tally.failures)
    if failed:
        print("failed:", ", ".join(f"{name} {n}" for name, n in sorted(failed.items())))
    for failure in distinct_failures(tally.failures, most_shown):
        print(failure)
    print(f"{tally.schedules - len(tally.failures)} passed, {len(tally.failures)} failed")


def main():
    options = parse_options()
    if options.replay:
        failure = judge(options.replay)
        print(failure.text if failure else "passed")
        return int(failure is not None)
    failures = []
    for is_live, count in ((False, options.schedules), (True, options.live)):
        names = [name for name, scenario in SCENARIOS.items() if scenario.is_live == is_live]
        names = [name for name in names if fnmatch(name, options.only)]
        if count and not names:
            sys.exit(f"no scenario of that half matches {options.only}")
        if count:
            seeds = range(options.seed, options.seed + count)
            tally = run_campaign(names, seeds, 1 if is_live else options.jobs)
            report(tally, options.show)
            failures += tally.failures
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
