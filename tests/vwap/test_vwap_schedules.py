"""Shrunk schedules of the referee in which a wild time meets late trades or cancels."""

import pytest

from referee.campaign import judge
from referee.schedule import Schedule

SCHEDULES = """
tape/vwap,112965,12,wild_time:a:11:1:565,reorder:ab:10:1:3965
tape/vwap,149674,12,wild_time:a:12:1:8653,reorder:a:11:1:6647
tape/vwap,161978,19,wild_time:a:26:1:5701
tape/vwap,182857,24,loss:b:1:1:5589,wild_time:b:23:1:7729
tape/vwap,355106,13,wild_time:b:13:1:9671,loss:ab:0:4:8677
tape/vwap,484024,12,loss:a:6:1:1833,wild_time:a:2:1:3529,reorder:ab:0:2:8403
tape/vwap,650404,12,reorder:a:1:1:3923,reorder:a:0:1:1708
tape/vwap,651505,12,wild_time:b:2:1:2634,reorder:b:1:1:8452
tape/vwap,807167,12,reorder:a:1:1:4437,wild_time:a:2:1:7672
"""


@pytest.mark.parametrize("text", SCHEDULES.split())
def test_each_figure_is_right_or_flagged_and_the_flag_ends(text):
    assert judge(Schedule.parse(text)) is None
