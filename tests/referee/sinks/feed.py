"""Two lines into a Feed, as a capture loop would bring them."""

from functools import partial

from tickweave import Delivery, Feed, RegionStatus

from ..lines import make_traffic
from ..market import SECOND
from ..scenario import Rule, Scenario, require
from ..schedule import LINE_FAULTS
from ..stream_rules import Delivered, Doubt, StreamJudge, bytes_agree
from ..venues import VENUES


def send(feed, packet):
    stamp = packet.arrival + packet.clock_error
    return feed.burst([packet.data], line=packet.line, ts_recv=stamp, payloads=True)


def run_in_order(venue, schedule):
    traffic = make_traffic(venue, schedule)
    feed, released = Feed([{"protocol": venue.protocol, "lines": 2}], in_order=True), []
    for packet in traffic.packets:
        released += feed.poll(packet.arrival)
        send(feed, packet)
    released += feed.finish()
    delivered, doubts = [], []
    for each in released:
        if isinstance(each, Delivery):
            units = venue.units(bytes(each.payload))
            require(len(units) == each.count, Rule.RIGHT_OR_FLAGGED, f"{each} has another count")
            delivered += [Delivered(each.session, *unit) for unit in enumerate(units, each.first)]
        else:
            doubts.append(
                Doubt(each.session, each.first, each.last, getattr(each, "reason", "lost"))
            )
    judge = StreamJudge(venue, schedule, traffic, delivered, doubts, bytes_agree)
    judge.check(may_join_late=True)


def run_first_copy(venue, schedule):
    """This path never waits, so a false copy may be granted. No true one may suffer beyond that."""
    traffic = make_traffic(venue, schedule)
    feed, granted, taken = Feed([{"protocol": venue.protocol, "lines": 2}]), set(), set()
    for packet in traffic.packets:
        verdicts = send(feed, packet)
        for first, count in zip(
            verdicts["first"].tolist(), verdicts["count"].tolist(), strict=True
        ):
            for number in range(first, first + count):
                place = (packet.session, number)
                if packet.is_damaged or not packet.session:
                    taken.add(number)
                    continue
                is_own = number in packet.numbers
                require(is_own, Rule.RIGHT_OR_FLAGGED, f"{place} is not in its packet")
                require(place not in granted, Rule.ONE_GOOD_COPY_IS_ENOUGH, f"{place} came twice")
                granted.add(place)
    lost = sorted(place for place in traffic.good_numbers() - granted if place[1] not in taken)
    require(not lost, Rule.ONE_GOOD_COPY_IS_ENOUGH, f"{lost[:5]} were never granted")
    check_health(feed, traffic, schedule, granted)


def check_health(feed, traffic, schedule, granted):
    now = traffic.packets[-1].arrival
    [channel] = feed.health(now_ns=now).channels.values()
    if schedule.whole_lines():
        require(
            not channel.missing, Rule.DOUBT_ENDS, f"{channel.missing} numbers are called missing"
        )
    elif not traffic.false_packets():
        last = traffic.sessions[-1]
        numbers = [number for ordinal, number in granted if ordinal == last.ordinal]
        holes = len(last.messages) - min(numbers, default=len(last.messages) + 1) + 1 - len(numbers)
        message = f"{holes} numbers never came, and {channel.missing} are called missing"
        require(channel.missing >= holes, Rule.DOUBT_TRAVELS, message)
    for second in range(1, 8):
        feed.burst([b"noise"], line=0, ts_recv=now + second * SECOND, payloads=True)
    [channel] = feed.health(now_ns=now + 7 * SECOND).channels.values()
    is_active = channel.lines[0].status is RegionStatus.ACTIVE and not schedule.of_kind(
        "clock_step"
    )
    require(not is_active, Rule.ONLY_PROGRESS_IS_LIFE, "refused packets keep a line active")


def scenarios():
    for venue in VENUES:
        for sink, run in (("feed-in-order", run_in_order), ("feed-first-copy", run_first_copy)):
            faults = (*LINE_FAULTS, "restart")
            yield Scenario(venue.protocol, sink, faults, partial(run, venue), weight=4)
