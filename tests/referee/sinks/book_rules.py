"""A book that is called current must be one that the venue really had, and lately."""

from collections import deque
from itertools import accumulate

from ..market import MILLISECOND, SYMBOLS, book
from ..scenario import Rule, Violation

# No default in the product waits this long for a second opinion.
GRACE = 50 * MILLISECOND


class BookJudge:
    """Messages are counted on through all the sessions, so each state of the market has a place."""

    def __init__(self, venue, traffic):
        self._venue, self._traffic = venue, traffic
        self._messages = [each for session in traffic.sessions for each in session.messages]
        self._starts = [0, 0, *accumulate(len(each.messages) for each in traffic.sessions)]
        self._recent = deque()  # (arrival, place) of good copies, until they are GRACE old
        self._oldest = self._newest = 0
        self._unrevealed = set()  # (session, number) that a false copy holds, with no twin yet
        self._revealed = set()
        self._last_checked = dict.fromkeys(SYMBOLS, (None, 0))

    def note(self, packet):
        if self._traffic.is_good_copy(packet):
            places = {(packet.session, number) for number in packet.numbers}
            self._revealed |= places
            self._unrevealed -= places
            place = self._starts[packet.session] + packet.numbers.stop - 1
            self._recent.append((packet.arrival, place))
        elif packet.is_damaged or not packet.session:
            self._note_false_packet(packet)

    def _note_false_packet(self, packet):
        """Nothing can be asked of a book until the true copies of what it claims have come."""
        begun = [each for each in self._traffic.sessions if each.messages[0].time <= packet.arrival]
        session = (begun or self._traffic.sessions)[-1]
        first = self._venue.first_number(packet.data)
        claimed = {*packet.numbers, *range(first, first + len(packet.numbers))}
        places = {(session.ordinal, number) for number in claimed if session.message(number)}
        self._unrevealed |= places - self._revealed

    def _state(self, place, symbol):
        return book(self._messages[place - 1].orders if place else (), symbol)

    def check(self, driver, now):
        while self._recent and self._recent[0][0] <= now - GRACE:
            self._oldest = max(self._oldest, self._recent.popleft()[1])
        while self._newest < len(self._messages) and self._messages[self._newest].time <= now:
            self._newest += 1
        if self._unrevealed:
            return
        for symbol in SYMBOLS:
            shown, (last_shown, last_place) = driver.book(symbol, now), self._last_checked[symbol]
            if shown is None or (shown == last_shown and last_place >= self._oldest):
                continue
            places = range(self._newest, self._oldest - 1, -1)
            place = next((each for each in places if self._state(each, symbol) == shown), None)
            if place is None:
                true = self._state(self._newest, symbol)
                message = f"at message {self._newest}, {symbol} is current as {shown}, not {true}"
                raise Violation(Rule.RIGHT_OR_FLAGGED, message)
            self._last_checked[symbol] = (shown, place)
