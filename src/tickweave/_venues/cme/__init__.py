"""CME Globex: MDP 3.0."""

import datetime as dt

from ..calendar import Calendar
from ..venue import Venue
from .channel_file import read_channel_file

# The date turns in the daily break: after the 16:00 close, and before the 16:45 pre-open.
CALENDAR = Calendar("cme", "America/Chicago", dt.time(16, 30), closed_seconds=1800)

VENUE = Venue(
    calendar=CALENDAR,
    read_channel_file=read_channel_file,
    default_login=("CME", "CME"),
    has_templates=True,
    unfilled_columns=frozenset({"previous_order_id", "attribution", "previous_close"}),
    defines_instruments=True,
    numbers_updates=True,
    has_group_statuses=True,
    day_markers=frozenset({"4", "30"}),  # a channel reset, and a security status
)
