"""Seeded faults on a fake clock. SCHEDULES says how many, and SEED runs one alone."""

import os
from collections import Counter

import pytest
from schedule import Schedule

SEEDS = (
    [int(os.environ["SEED"])]
    if "SEED" in os.environ
    else range(int(os.environ.get("SCHEDULES", 400)))
)


@pytest.mark.slow
def test_each_message_comes_once_or_lies_in_a_gap_and_books_recover():
    seen = Counter()
    for seed in SEEDS:
        schedule = Schedule(seed)
        try:
            schedule.run()
        except Exception as error:
            error.add_note(f"to run it again: SEED={seed} make schedules")
            raise
        seen.update((event.name, event.result or event.kind) for event in schedule.handler.events)
        seen["books checked"] += schedule.books_checked
        seen["books checked in step"] += schedule.books_in_step
    print(*sorted(seen.items(), key=str), sep="\n")
    if len(SEEDS) >= 400:
        recoveries = [f"on_end_of_{kind}_recovery" for kind in ("tcp", "market", "instrument")]
        assert all(
            seen[name, result]
            for name in recoveries
            for result in ("SUCCEEDED", "FAILED", "INCOMPLETE")
        )
        assert seen["on_issue", "QUEUE_OVERFLOW"] and seen["books checked"] > 50 * len(SEEDS)
        assert seen["on_issue", "SLOW_CONSUMER"] and seen["books checked in step"] > 50 * len(SEEDS)
        assert not seen["on_issue", "PROCESSING_FAILURE"]
