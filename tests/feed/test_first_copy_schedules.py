"""Shrunk schedules of the referee that are hard for a first-copy Feed, and the right values."""

import random

import pytest

from referee.campaign import judge
from referee.lines import make_traffic, set_field
from referee.schedule import Schedule
from referee.venues import VENUES
from support.bursts import Receiver, merged
from support.feeds import make_feed, one_each
from support.framings import MDP3, MOLD, PITCH, XDP
from support.pcaps import START_NS
from tickweave import Feed

# Each is SOURCE,SEED,LENGTH and its faults, as docs/referee.md describes.
SCHEDULES = """
iex-tp,131401,8,wild_id:a:2:4:369
iex-tp,144536,8,lag:b:0:1:4006,silence:b:5:1:9496,wild_id:b:11:3:2150
iex-tp,212580,8,old_session:a:0:1:3075,old_session:a:0:1:7726,old_session:a:2:8:6738
iex-tp,292483,8,flip:b:0:3:9815
iex-tp,351575,10,wild_id:b:5:1:385,repeat:ab:21:1:612
iex-tp,641833,8,lag:a:0:1:3686,old_session:a:3:1:9674
iex-tp,781892,9,wild_time:b:9:4:2084,flip:b:9:2:5507
iex-tp,781892,9,wild_time:b:9:4:2084,flip:b:9:2:5507,cut:b:0:1:433
iex-tp,791580,8,wild_id:a:10:2:7013,clock_step:a:0:1:9761
iex-tp,975757,8,loss:ab:7:1:3675,loss:ab:0:2:7225,wild_id:b:2:3:2328
mach,234871,13,wild_time:a:4:8:9843,repeat:a:4:8:5441,clock_step:a:0:1:6732
mach,246999,8,reorder:b:0:1:3379,wild_time:b:0:4:1797
mach,275791,8,wild_id:a:2:1:1910,restart:ab:0:1:5763
mach,337885,8,wild_id:a:2:3:6075,wild_id:a:4:1:7690,restart:ab:5:1:6612
mach,370735,8,restart:ab:0:1:3175,replay:b:8:1:4004,wild_id:b:2:1:8762
mach,845872,8,wild_id:a:0:4:1612
mach,874482,11,flip:a:5:4:5244
mach,903482,8,flip:b:0:2:6398,wild_id:b:3:1:7448
mdp3,339474,8,silence:a:1:1:7906,wild_id:a:0:1:7383,wild_time:a:0:1:3415
mdp3,132475,8,silence:ab:1:2:9829,restart:ab:0:1:6336
mdp3,140943,8,wild_time:b:0:4:3505
mdp3,157846,8,loss:ab:0:3:7094,restart:ab:0:1:6939,silence:ab:0:2:7655
mdp3,31231,8,old_session:b:0:1:8832,restart:ab:6:1:5409
mdp3,32104,8,wild_id:a:5:3:2122,wild_time:a:7:1:196
mdp3,344141,8,lag:a:0:1:4386,old_session:a:4:1:6365
mdp3,366075,8,wild_id:a:0:3:2401
mdp3,374295,8,old_session:b:0:1:9003
mdp3,387177,8,loss:b:0:2:6896,foreign:b:3:1:297,restart:ab:0:1:2364
mdp3,427008,13,wild_id:a:19:1:6895,wild_id:a:20:1:8765,flip:a:0:1:1971
mdp3,493672,8,wild_id:b:0:2:2467,old_session:b:5:1:5876
mdp3,539920,8,wild_id:b:0:1:4335,wild_id:b:1:1:5872,replay:b:4:1:3453,restart:ab:0:1:8215
mdp3,61503,25,flip:a:25:8:1555
mdp3,659915,8,cut:b:2:1:9306,wild_id:b:0:4:5338
mdp3,666682,16,lag:a:0:1:7924,restart:ab:16:1:1679,wild_id:a:17:3:7323
mdp3,689942,8,restart:ab:0:1:8260,foreign:b:1:8:5391
mdp3,707123,8,wild_id:a:2:4:102,restart:ab:0:1:878
mdp3,711504,8,flip:b:0:1:8818,old_session:b:0:1:7072
mdp3,806655,8,wild_time:b:1:3:2268
mdp3,826155,8,restart:ab:0:1:5848,flip:b:0:8:5349
mdp3,834627,8,wild_time:b:0:1:722,wild_time:b:2:1:6013,old_session:b:0:1:7942
mdp3,881124,8,clock_step:b:0:1:9414,silence:b:3:1:4035,wild_id:b:7:2:6388
mdp3,926388,26,wild_time:b:19:1:7221,restart:ab:26:1:3260
mdp3,935368,8,old_session:b:4:1:3628,clock_step:b:0:1:6868
moldudp64,329357,8,wild_id:a:0:1:3376
moldudp64,600251,8,flip:a:5:1:4788,wild_id:a:1:1:2628
moldudp64,774294,8,cut:b:3:1:8871,wild_id:b:0:4:5188
moldudp64,797036,8,lag:a:14:1:3010,old_session:a:1:1:2050,old_session:a:0:1:8453
moldudp64,892344,8,flip:b:1:2:4045
pitch,131194,8,foreign:a:3:1:8185,restart:ab:6:1:1291
pitch,152653,24,reorder:a:24:1:8182,restart:ab:8:1:6183
pitch,176419,9,old_session:b:6:3:5112,cut:b:6:1:1088
pitch,214134,25,silence:a:24:1:6369,flip:a:0:2:8715
pitch,236141,8,old_session:b:1:3:1412
pitch,260303,8,restart:ab:6:1:5771,silence:b:3:1:7583,old_session:b:0:1:7722
pitch,261257,8,old_session:a:0:1:579,cut:a:1:1:6173,loss:a:7:1:1909
pitch,29499,8,loss:ab:0:3:5003,restart:ab:0:1:7954
pitch,302302,8,wild_id:b:0:2:5056,flip:b:2:1:6028
pitch,306002,8,clock_step:b:0:1:8951,old_session:b:4:1:7853
pitch,358774,16,restart:ab:16:1:6421,replay:a:13:4:804
pitch,366327,19,lag:b:0:1:6150,old_session:b:6:8:7463
pitch,384772,9,restart:ab:5:1:5466,old_session:b:16:2:9718
pitch,386601,8,flip:b:2:1:7458,restart:ab:0:1:3680
pitch,411542,15,restart:ab:18:1:9593,loss:ab:34:2:1967,replay:b:11:2:3381
pitch,446473,20,restart:ab:20:1:8728,silence:ab:5:3:5667
pitch,458708,8,silence:a:2:1:2389,old_session:a:6:1:4232
pitch,460116,8,cut:a:5:1:5013,old_session:a:0:1:1282,wild_time:a:1:8:8299
pitch,494224,8,old_session:a:0:1:8040,wild_time:a:0:3:856
pitch,573205,8,restart:ab:0:1:8333,wild_time:a:1:4:952
pitch,58535,10,restart:ab:10:1:7025,wild_id:b:3:8:7587
pitch,587619,8,old_session:b:1:2:3999,old_session:b:9:1:3062
pitch,60754,13,old_session:b:0:2:2615,replay:b:12:4:5244
pitch,623257,8,wild_id:a:0:1:2903
pitch,672650,10,restart:ab:5:1:7249,replay:b:5:1:9197,restart:ab:10:1:2820
pitch,69355,26,restart:ab:26:1:1621,replay:a:16:2:6454,silence:ab:20:1:7099
pitch,740126,10,reorder:a:6:1:9134,wild_time:a:6:1:3961,old_session:a:0:1:6819
pitch,762820,8,old_session:a:0:2:2271
pitch,779456,8,old_session:b:7:1:9544,wild_time:b:7:1:7523,lag:b:0:1:6128
pitch,893154,8,old_session:b:0:1:4013,wild_id:b:0:2:9905
pitch,921753,14,old_session:b:11:1:2700,flip:b:11:2:3164,clock_step:b:0:1:4356
pitch,942953,8,cut:a:2:2:8712,restart:ab:0:1:8990
pitch,945874,8,silence:b:27:1:4919,wild_id:b:1:2:6299,lag:b:13:1:9667,restart:ab:0:1:2861
pitch,945874,8,wild_id:b:0:8:6299,lag:b:3:1:9667,restart:ab:0:1:2861
pitch,950631,8,flip:b:0:3:9924,flip:b:2:1:2034
pitch,998741,8,foreign:b:0:4:5606,cut:b:2:1:5078,old_session:b:2:1:2045
xdp,100301,8,restart:ab:0:1:3106,old_session:a:0:1:1310
xdp,133328,23,old_session:b:0:1:9281,cut:b:13:8:202
xdp,167752,8,wild_time:a:1:1:3200,old_session:a:0:2:9715
xdp,202383,8,flip:b:0:1:89
xdp,21686,24,old_session:b:0:8:6216
xdp,229368,21,silence:ab:20:1:3359,restart:ab:8:1:9081
xdp,253022,8,wild_time:b:3:1:1382,restart:ab:0:1:3978
xdp,287350,8,loss:ab:2:3:1682,restart:ab:0:1:2330
xdp,329459,13,wild_id:b:33:1:9573,wild_id:b:0:2:7079
xdp,342327,8,wild_time:a:0:1:4578
xdp,376975,11,wild_id:b:8:4:7244
xdp,415115,8,clock_step:a:0:1:1745,old_session:a:4:1:4497
xdp,421961,20,flip:a:16:1:3376,restart:ab:0:1:4085
xdp,487779,8,restart:ab:0:1:9457,silence:b:1:1:7276,wild_id:b:0:2:3156
xdp,56583,14,foreign:a:17:1:8069,restart:ab:8:1:7167
xdp,570166,21,wild_id:a:0:2:3768,replay:a:3:1:4453,lag:a:1:1:7384
xdp,570166,8,wild_id:a:0:2:3768,lag:a:0:1:7384
xdp,736720,8,wild_id:b:4:2:8944,clock_step:b:0:1:2861,wild_time:b:4:2:6662
xdp,80522,8,repeat:ab:1:8:9173,wild_id:a:8:2:2184
xdp,811972,8,old_session:a:2:1:9274,wild_id:a:9:1:6640
xdp,89691,8,restart:ab:0:1:5250,flip:b:0:1:1662,repeat:b:0:1:4310
xdp,908526,20,flip:b:8:2:688,old_session:b:8:8:9765
xdp,962182,10,old_session:b:8:1:752
xdp,966656,8,foreign:b:1:8:1001,wild_time:b:6:1:6890,restart:ab:0:1:2341
xdp,972258,8,loss:b:0:3:2432,old_session:b:0:1:5640
"""


@pytest.mark.parametrize("text", SCHEDULES.split())
def test_each_true_number_is_granted_once_and_only_true_holes_are_missing(text):
    assert judge(Schedule.parse(text.replace(",", "/feed-first-copy,", 1))) is None


def bring(framing, lines):
    receiver = Receiver(framing, len(lines))
    receiver.bring(merged(lines), random.Random(1))
    return [body for body, _ in receiver.granted if body != b"d?"], receiver.feed


@pytest.mark.parametrize(
    ("framing", "first", "error"),
    [(MOLD, 10**6, 2**48), (MDP3, 10**6, 2**30), (PITCH, 1, 2**32 - 210), (XDP, 10**6, 5000)],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_false_numbers_that_agree_cost_no_true_packet(framing, first, error):
    feed = make_feed([400], first=first)
    lines = [one_each(framing, feed, delay) for delay in (0, 500)]
    for place, victim in enumerate(feed[200:203], 200):
        wild = framing.pack(victim.number + error, [b"d?"], 1, START_NS + victim.sent_ns)
        lines[0][place] = victim.sent_ns, wild
    bodies, judged = bring(framing, lines)
    assert bodies == [message.body for message in feed]
    health = judged.health().channels["0"]
    assert (health.sessions, health.missing, judged.gaps()) == (1, 0, [])


@pytest.mark.parametrize("length", [30, 3000])
def test_a_new_session_may_repeat_the_messages_of_the_last(length):
    numbers = [*range(1, length + 1), *range(1, 31)]
    sent = [(at * 10_000, n, b"d%d" % (n if n > 1 else -at)) for at, n in enumerate(numbers)]
    lines = [
        [(t + delay, XDP.pack(n, [body], 1, START_NS + t)) for t, n, body in sent]
        for delay in (0, 500)
    ]
    bodies, judged = bring(XDP, lines)
    assert bodies == [body for _, _, body in sent]
    assert judged.health().channels["0"].sessions == 2


def test_heartbeats_from_before_a_restart_do_not_hide_the_holes_of_the_last_session():
    feed = make_feed([100])
    line = one_each(PITCH, feed[:50] + feed[52:])
    line += [(seconds * 10**9, PITCH.pack(1, [])) for seconds in (1, 2, 3)]
    _, judged = bring(PITCH, [line])
    assert [(gap.first, gap.last) for gap in judged.gaps()] == [(51, 52)]


@pytest.mark.parametrize(
    "text",
    [
        "iex-tp/feed-first-copy,523054,11,wild_id:b:8:1:9800,replay:b:7:1:2260",
        "mdp3/feed-first-copy,463891,8,wild_id:a:0:2:7758,lag:a:1:1:4521",
    ],
)
def test_each_number_is_granted_once_after_joining_in_mid_session(text):
    schedule, shift = Schedule.parse(text), 10**6
    [venue] = [each for each in VENUES if text.startswith(each.protocol)]
    traffic, granted = make_traffic(venue, schedule), []
    feed = Feed([{"protocol": venue.protocol, "lines": 2}])
    for packet in traffic.packets:
        number = venue.first_number(packet.data) + shift
        data = set_field(venue, packet.data, venue.number_field, number)
        verdicts = feed.burst([data], line=packet.line, ts_recv=packet.arrival, payloads=True)
        for first, count in verdicts[["first", "count"]].tolist():
            granted += [(n - shift, packet.is_damaged) for n in range(first, first + count)]
    true = [number for number, is_damaged in granted if not is_damaged]
    assert len(true) == len(set(true))
    assert {number for number, _ in granted} >= {number for _, number in traffic.good_numbers()}
