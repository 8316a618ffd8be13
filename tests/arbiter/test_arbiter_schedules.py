"""Shrunk schedules of the referee in which damage looks like a restart, or the reverse."""

import pytest

from referee.campaign import judge
from referee.schedule import Schedule

SCHEDULES = """
ticks/arbiter,122114,39,wild_id:b:35:4:9036
ticks/arbiter,219275,58,restart:ab:0:1:1352,replay:a:29:1:3027,restart:ab:17:1:2424,wild_id:a:28:8:9784
ticks/arbiter,294710,25,flip:b:21:4:1788,wild_id:b:17:4:3857
ticks/arbiter,299455,56,lag:a:0:1:4891,reorder:ab:54:1:9054,restart:ab:55:1:9321
ticks/arbiter,302712,43,wild_id:a:40:1:7006,flip:a:42:1:5420
ticks/arbiter,304378,18,flip:b:0:1:4330,flip:b:51:1:2273
ticks/arbiter,328849,16,replay:a:2:1:5200,silence:ab:1:1:5463,restart:ab:0:1:6774
ticks/arbiter,342600,16,loss:ab:1:3:7925,restart:ab:10:1:8970
ticks/arbiter,349455,16,wild_id:a:4:3:9113,flip:a:8:1:734
ticks/arbiter,380917,16,replay:a:24:1:5481,restart:ab:6:1:9704,loss:ab:0:8:8265
ticks/arbiter,380917,69,replay:a:61:8:5481,wild_id:a:4:2:4753,restart:ab:18:3:9704,loss:ab:1:8:8265
ticks/arbiter,423278,16,flip:b:0:8:4643
ticks/arbiter,540652,16,flip:a:2:8:392,clock_step:a:0:1:3386,flip:a:1:3:2401
ticks/arbiter,550697,16,flip:a:18:2:5985,wild_id:a:2:4:3818
ticks/arbiter,552104,16,restart:ab:0:1:4905,loss:ab:7:1:2340,silence:b:0:1:5514
ticks/arbiter,580930,16,flip:a:0:1:564,clock_step:a:0:1:5961
ticks/arbiter,587490,16,silence:ab:0:2:7027,restart:ab:11:1:8240
ticks/arbiter,682666,16,flip:a:1:8:3957,flip:a:0:1:6245
ticks/arbiter,715379,16,replay:a:7:1:2080,flip:a:8:4:5779,lag:a:0:1:7910
ticks/arbiter,762671,58,restart:ab:0:1:9226,silence:b:23:1:6478,silence:ab:33:3:2930,loss:ab:32:1:7661
ticks/arbiter,957410,16,flip:a:2:8:3255
"""


@pytest.mark.parametrize("text", SCHEDULES.split())
def test_each_tick_comes_once_and_only_damage_is_a_conflict(text):
    assert judge(Schedule.parse(text)) is None
