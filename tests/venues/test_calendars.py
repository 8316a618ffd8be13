"""Each calendar gives the dates that its venue publishes."""

import datetime as dt
import sys
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from support.commands import run
from support.needs import ROOT
from tickweave._venues import calendars


def time_ns(text, zone):
    return int(dt.datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp()) * 10**9


@pytest.mark.parametrize(
    ("name", "local_time", "date"),
    [
        ("cme", "2015-03-03 16:14", "2015-03-03"),  # equity futures closed at 16:15 then
        ("cme", "2015-03-03 16:45", "2015-03-04"),
        ("cme", "2025-12-04 16:01", "2025-12-04"),
        ("cme", "2025-12-05 16:00", "2025-12-05"),
        ("cme", "2025-12-05 16:01", "2025-12-08"),  # the first weekend round the clock
        ("cme", "2026-03-08 03:30", "2026-03-09"),  # the clocks have just changed
        ("cme", "2026-01-18 17:00", "2026-01-20"),  # the eve of Martin Luther King Day
        ("cme", "2026-01-19 11:00", "2026-01-20"),
        ("cme", "2026-07-03 09:00", "2026-07-06"),  # Independence Day is on the Saturday
        ("cme", "2026-11-26 09:00", "2026-11-27"),  # Thanksgiving
        ("cme", "2026-10-12 09:00", "2026-10-12"),  # Columbus Day closes no exchange
        ("cme", "2026-04-03 07:30", "2026-04-03"),  # Good Friday
        ("cme", "2025-01-09 07:30", "2025-01-09"),  # a day of mourning
        ("us-equities", "2026-03-02 23:59", "2026-03-02"),
        ("us-equities", "2026-12-06 21:00", "2026-12-07"),
        ("us-equities", "2026-12-07 20:59", "2026-12-07"),
        ("us-equities", "2026-12-08 00:00", "2026-12-08"),
        ("utc", "2026-12-25 23:59", "2026-12-25"),
    ],
)
def test_a_time_belongs_to_its_trade_date(name, local_time, date):
    calendar = calendars()[name]
    assert str(calendar.date_of(time_ns(local_time, calendar.zone))) == date


@pytest.mark.parametrize("name", calendars())
def test_the_dates_leave_no_time_out_and_the_plant_starts_each_at_its_bound(name):
    calendar, span = calendars()[name], range(1_760_000_000 * 10**9, 1_800_000_000 * 10**9)
    starts = [each for each in calendar.starts_ns() if each in span]
    assert len(starts) > 300
    for start_ns, end_ns in pairwise(starts):
        date = calendar.date_of(start_ns)
        assert (calendar.date_of(end_ns - 1), calendar.bounds_ns(date)) == (
            date,
            (start_ns, end_ns),
        )


def test_the_holidays_are_imported_only_when_a_date_is_needed():
    program = "import sys, tickweave._venues as v; v.calendars(); print('holidays' in sys.modules)"
    assert run(sys.executable, "-c", program).strip() == "False"


def test_the_cores_table_of_new_york_is_that_of_the_time_zone_database():
    written = run(sys.executable, ROOT / "cmake/make_zone_table.py")
    assert written.strip() == (ROOT / "src/core/venues/nasdaq/new_york.h").read_text().strip()
