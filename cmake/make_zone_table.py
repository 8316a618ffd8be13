"""Prints src/core/venues/nasdaq/new_york.h from the time zone database.

The core cannot read that database, and builds without Python, so the table is kept in the source.
A test fails when the database no longer agrees with it.
"""

import datetime as dt
import textwrap
from itertools import pairwise
from zoneinfo import ZoneInfo

FIRST, LAST = dt.date(1970, 1, 1), dt.date(2100, 1, 1)

HEADER = """\
/* Written by cmake/make_zone_table.py from the time zone database. Do not edit it.
 *
 * New York's first midnight of 1970, and its first after each change of the clocks until 2100, in
 * hours since 1970. */
#ifndef TW_VENUES_NASDAQ_NEW_YORK_H
#define TW_VENUES_NASDAQ_NEW_YORK_H

#include <stdint.h>

/* clang-format off */
static const int32_t TW_NEW_YORK_MIDNIGHTS[] = {{
{hours}
}};
/* clang-format on */

#endif"""


def main() -> None:
    days = map(dt.date.fromordinal, range(FIRST.toordinal(), LAST.toordinal()))
    midnight = dt.time(tzinfo=ZoneInfo("America/New_York"))
    hours = [int(dt.datetime.combine(day, midnight).timestamp()) // 3600 for day in days]
    listed = [hours[0], *(hour for before, hour in pairwise(hours) if hour - before != 24)]
    lines = textwrap.fill(", ".join(map(str, listed)), 96)
    print(HEADER.format(hours=textwrap.indent(lines, "    ")))


if __name__ == "__main__":
    main()
