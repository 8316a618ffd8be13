"""A made-up venue in Tokyo. This file becomes the `__init__.py` of its Python folder."""

from tickweave._venues.calendar import Calendar
from tickweave._venues.venue import Venue

VENUE = Venue(calendar=Calendar("acme", "Asia/Tokyo"))
