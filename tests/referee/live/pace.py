"""Keeps a verdict on real processes from depending on the speed of the machine.

A scenario moves in rounds, and ends each by waiting for the product to answer. So a long round
shows that the referee or the product was kept from running. That can fake a loss or a silence, so a
run that fails after a long round is played again with longer waits, and is not held against the
product.
"""

import datetime as dt
import time

from ..scenario import Violation

ROUND_SECONDS = 0.005
SCALES = (1, 3, 9)


class TooSlowToJudge(Exception):
    """The machine was too busy for any verdict, even with the longest waits."""


class Pace:
    def __init__(self, scale):
        self.scale = scale
        self.hole_wait_seconds = 0.3 * scale
        self.silence_seconds = 0.5 * scale
        self.window_seconds = scale  # A gap must still be in the window when it is reported.
        self.deadline_seconds = 16 + 4 * scale
        self.was_late = False
        self._last_round = None

    def end_round(self):
        time.sleep(ROUND_SECONDS)
        now = time.monotonic()
        if self._last_round is not None and now - self._last_round > self.hole_wait_seconds / 2:
            self.was_late = True
        self._last_round = now

    def pause(self):
        """Leave the time until the next round uncounted, because no copy is on its way."""
        self._last_round = None

    def until(self, is_met, rule, message, step=None, waits=1):
        """Take steps until the condition holds. If it never does, the rule is broken."""
        self.until_untroubled(lambda: None if is_met() else (rule, message), step, waits)

    def until_untroubled(self, trouble, step=None, waits=1):
        """Take steps for as long as `trouble()` returns a rule and a message, within a deadline."""
        began, was_late = time.monotonic(), self.was_late
        while found := trouble():
            share = (time.monotonic() - began) / (waits * self.deadline_seconds)
            # The wait should have ended long before a third of it, so later lateness is no excuse.
            was_late = self.was_late if share < 1 / 3 else was_late
            if share > 1:
                self.was_late = was_late
                raise Violation(*found)
            if step:
                step()
            else:
                time.sleep(4 * ROUND_SECONDS)
                self.pause()


def today():
    return dt.datetime.now(dt.UTC).date()


def patiently(play):
    """Turn `play(schedule, pace)` into a scenario's `run(schedule)`.

    A run that fails across midnight UTC is also played again, since its schedule did not ask for a
    new date.
    """

    def run(schedule):
        for scale in SCALES:
            pace, began_on = Pace(scale), today()
            try:
                return play(schedule, pace)
            except Violation as violation:
                if today() == began_on and not pace.was_late:
                    raise
                last = violation
        raise TooSlowToJudge(f"rounds were late with every wait. The last run broke {last}")

    return run
