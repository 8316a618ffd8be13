"""One symbol whose ids count up: its recent numberings, and which of them each copy belongs to.

A trade's own time gives its session, so a slow region's tail stays in the old one. No time or id is
believed on the word of one copy. One that is odd waits for a second opinion, for at most
`hole_wait_seconds`.
"""

from operator import attrgetter

from .._core import times_agree
from .copies import MARGIN_NS, WILD_TIME_NS, Known, TradeCopy
from .marks import Mark
from .messages import LastTrade
from .mistimed import Mistimed, Suspect
from .numbering import Numbering
from .source_state import END_OF_TIME, SourceState
from .strays import Stray, Strays
from .wild_ids import FAR_JUMP, successor

KEPT_NUMBERINGS = 4
LEAST_RETURN = 16  # a region must jump this far back to its old ids to undo its own restart


class NumberedIds:
    """A SymbolIds. It keeps its latest numbering in `latest_by_symbol`, for the short path."""

    __slots__ = (
        "_before_restart",
        "_latest_by_symbol",
        "_mistimed",
        "_numberings",
        "_state",
        "_strays",
        "source",
        "symbol",
    )

    def __init__(self, state: SourceState, symbol: str, latest: dict[str, Numbering]) -> None:
        self.source, self.symbol, self._state = state.name, symbol, state
        self._latest_by_symbol = latest
        self._numberings: list[Numbering] = []  # in order of time
        self._before_restart: Numbering | None = None  # if the latest began off schedule
        self._mistimed, self._strays = Mistimed(), Strays()

    @property
    def _latest(self) -> Numbering | None:
        return self._numberings[-1] if self._numberings else None

    @property
    def held_count(self) -> int:
        held = sum(len(each.held) for each in self._numberings)
        return held + len(self._mistimed) + len(self._strays)

    @property
    def is_waiting(self) -> bool:
        return bool(self._mistimed or self._strays) or any(n.is_waiting for n in self._numberings)

    @property
    def position(self) -> object:
        return self._latest and (self._latest.session, self._latest.next)

    def note_connection(self, region: int) -> None:
        for numbering in self._numberings:
            numbering.note_connection(region)

    def open(self) -> None:
        if self._latest:
            self._latest.open()

    def close(self) -> None:
        self._latest_by_symbol.pop(self.symbol, None)
        while self._numberings:
            self._state.outlet.forget(numbering := self._numberings.pop())
            numbering.release_memory()

    def give_up(self, tick: int) -> None:
        for suspect in self._mistimed.take_until(tick):
            self._judge_time(suspect)
        for numbering in self._numberings:
            numbering.give_up(tick)
        if self._strays:  # they are judged by what has been delivered, and may start a numbering
            self._judge_strays(tick)
            self._numberings[-1].give_up(tick)

    # ---- What regions bring ----

    def take(self, copy: TradeCopy) -> None:
        latest = self._latest
        if self._has_odd_time(copy, latest):
            self._hold_for_its_time(copy, latest)
        else:
            self._mistimed.end_run(copy.region)
            self._place(copy)

    def take_heartbeat(self, beat: LastTrade, region: int, ts_recv: int, tick: int) -> None:
        assert beat.trade_id is not None
        ts_event, latest = beat.ts_event or ts_recv, self._latest
        if latest is None and not self._state.settings.session_starts:
            latest = self._add_numbering((0, END_OF_TIME))
        if latest and latest.is_spoken_of(region, ts_event):
            if latest.next is None:
                latest.started_ns = ts_event
            latest.mark(beat.trade_id, Mark(tick, region, beat.ts_event))

    def take_refused(self, number: int | None, ts_event: int, tick: int) -> None:
        """A trade could not be used. If its id is bad too, it is taken to be the next one."""
        numbering = self._covering(ts_event) or self._latest
        if numbering is None and number is not None:
            numbering = self._add_numbering(self._state.session_at(ts_event))
        if numbering and (number := numbering.next if number is None else number) is not None:
            numbering.expect(number, tick)

    # ---- Times ----

    def _covering(self, ts_event: int) -> Numbering | None:
        return next((each for each in reversed(self._numberings) if each.covers(ts_event)), None)

    def _has_odd_time(self, copy: TradeCopy, latest: Numbering | None) -> bool:
        if latest is None:
            return copy.is_ahead
        first = latest.find(copy.number)
        if first and copy.agrees(first):
            return False
        if copy.is_ahead:
            return True
        if copy.ts_event >= latest.ends_ns:
            return copy.number != self._state.settings.first_id and not copy.is_history
        if not copy.is_behind(latest.newest_ns):
            return False
        if latest.covers(copy.ts_event):
            return latest.next is not None and copy.number >= latest.next
        # Its time is of an earlier session. That is odd only from a region that has left it.
        last_id = latest.last_id(copy.region)
        return last_id == copy.number - 1 and latest.has_seen(copy.region, last_id)

    def _hold_for_its_time(self, copy: TradeCopy, latest: Numbering | None) -> None:
        if latest:
            copy.follows = latest.last_id(copy.region) == copy.number - 1
            latest.set_last_id(copy.region, copy.number if copy.follows else None)
        suspect = self._mistimed.add(copy)
        is_only_opinion = suspect.is_in_run and not self._state.has_other_witness(copy.regions)
        if (suspect.is_confirmed or is_only_opinion) and self._may_have_its_time(suspect.copy):
            for each in self._mistimed.take_like(suspect):
                self._believe_time(each.copy)

    def _may_have_its_time(self, copy: TradeCopy) -> bool:
        """An old time on an id that does not carry on from the last is an old numbering's."""
        latest = self._latest
        return latest is None or copy.follows or not copy.is_behind(latest.newest_ns)

    def _judge_time(self, suspect: Suspect) -> None:
        copy, latest, outlet = suspect.copy, self._latest, self._state.outlet
        if not self._has_odd_time(copy, latest):
            self._place(copy)
            return
        if not self._may_have_its_time(copy):
            copy.inlet.note_replay()
            return
        off_ns, is_contradicted = -copy.delay_ns, False
        if latest:
            first = latest.find(copy.number)
            is_new_session = copy.ts_event >= latest.ends_ns and not copy.is_ahead
            if first and (not is_new_session or (first.digest == copy.digest and copy.follows)):
                outlet.count("refused")  # a copy with an ordinary time has come
                return
            off_ns = max(off_ns, latest.newest_ns - copy.ts_event)
            is_contradicted = copy.follows and successor(latest.held, copy) is not None
        if suspect.is_in_run or not (is_contradicted or off_ns > WILD_TIME_NS):
            self._believe_time(copy)
        else:
            outlet.count("refused")
            self.take_refused(copy.number, copy.ts_event + copy.delay_ns, copy.tick)

    def _believe_time(self, copy: TradeCopy) -> None:
        copy.trust_time()
        numbering = self._covering(copy.ts_event)
        if numbering and copy.is_behind(numbering.newest_ns) and numbering.lacks(copy.number):
            numbering.newest_ns = numbering.last_ns = copy.ts_event
        self._place(copy)

    # ---- Numberings ----

    def _place(self, copy: TradeCopy) -> None:
        if self._undoes_restart(copy):
            self._undo_restart(copy)
        numbering = self._covering(copy.ts_event) or self._open_session(copy)
        if numbering is None:
            self._state.outlet.count("too_old")
        elif numbering is self._before_restart and self._is_of_next_numbering(copy, numbering):
            self._take_into(self._numberings[-1], copy)
        else:
            self._take_into(numbering, copy)

    def _open_session(self, copy: TradeCopy) -> Numbering | None:
        """Return None if the time is of a session before any that is remembered."""
        kept = self._numberings
        if len(kept) == KEPT_NUMBERINGS and copy.ts_event < kept[0].session:
            return None
        before = next((each for each in reversed(kept) if each.session < copy.ts_event), None)
        numbering = self._add_numbering(self._state.session_at(copy.ts_event))
        if before and before.next is None and min(before.held, default=copy.number) <= copy.number:
            # The ids go on rising, so the symbol's first copy may have had a wild time.
            if (first := before.held.get(copy.number)) and first.digest == copy.digest:
                before.refuse(first)
        elif before:
            numbering.begin_at(self._state.settings.first_id)
            before.end()
        self._before_restart = None
        return numbering

    def _add_numbering(self, times: tuple[int, int]) -> Numbering:
        numbering = Numbering(self._state, self.symbol, times)
        self._numberings = sorted([*self._numberings, numbering], key=attrgetter("session"))
        self._latest_by_symbol[self.symbol] = self._numberings[-1]
        if len(self._numberings) > KEPT_NUMBERINGS:
            self._retire(self._numberings[0])
        return numbering

    def _retire(self, numbering: Numbering) -> None:
        for stray in self._strays.due(END_OF_TIME):
            if stray.numbering is numbering:
                self._strays.remove(stray)
                self._report_conflict([stray])
        numbering.give_up(END_OF_TIME)
        numbering.release_memory()
        self._numberings.remove(numbering)

    def _take_into(self, numbering: Numbering, copy: TradeCopy) -> None:
        number, region = copy.number, copy.region
        numbering.earliest_ns = min(numbering.earliest_ns, copy.ts_event)
        numbering.note_seen(region, -1)
        copy.follows |= numbering.last_id(region) == number - 1
        numbering.set_last_id(region, number)
        first = numbering.find(number)
        if first and copy.agrees(first):
            self._strays.end_run(region)
            numbering.add_duplicate(copy, first)
        elif self._strays.continues_run(copy) and numbering is self._latest:
            self._hold_stray(numbering, copy, may_restart=True)
            return
        elif first:
            self._take_rival(numbering, copy, first)
            return
        elif copy.is_history and numbering.next is None:
            copy.inlet.note_replay()
            numbering.last_ns = 0 if numbering.held else copy.ts_event
        elif numbering.lacks(number):
            self._strays.end_run(region)
            numbering.add(copy)
        else:
            self._take_forgotten(numbering, copy)
        if copy.is_history:
            numbering.mark(number, Mark(copy.tick, region, None))

    def _take_forgotten(self, numbering: Numbering, copy: TradeCopy) -> None:
        """Its id is old, and no trade is remembered for it. Only its time shows what it is."""
        number, region = copy.number, copy.region
        has_seen, is_early = numbering.has_seen(region, number), number < (numbering.start or 0)
        margin_ns = 0 if has_seen or not numbering.last_ns else MARGIN_NS
        known_ns = max(numbering.latest_ns, numbering.started_ns)
        is_last = times_agree(copy.ts_event, numbering.last_ns)
        if known_ns and copy.is_after(known_ns + margin_ns) and not is_last:
            is_unused = numbering.next == numbering.start and not numbering.last_ns
            if is_unused and number > self._state.settings.first_id and not copy.is_history:
                # It began at a heartbeat, which a later trade has now shown to be wrong.
                numbering.begin_at(number)
                numbering.add(copy)
            else:
                self._hold_stray(numbering, copy, may_restart=True)
            return
        numbering.set_last_id(region, None)
        if has_seen or copy.is_history:
            copy.inlet.note_replay()
            return
        numbering.show(copy)
        numbering.note_seen(region, number)
        if is_early:
            self._state.outlet.count("too_old")

    # ---- Two trades under one id ----

    def _take_rival(self, numbering: Numbering, copy: TradeCopy, first: TradeCopy | Known) -> None:
        before = numbering.find(copy.number - 1)
        if isinstance(first, TradeCopy) and first.is_alone:
            is_out_of_turn = before and not first.follows and first.is_before(before.ts_event)
            is_old = copy.is_after(first.ts_event + WILD_TIME_NS) and not copy.is_ahead
            if is_out_of_turn or is_old or numbering.is_misnumbered(first):
                self._state.outlet.count("refused")
                numbering.replace(first, copy)
                return
            if copy.follows and not first.follows:
                numbering.replace(first, copy)
                self._hold_stray(numbering, first, may_restart=False)
                return
        if before and copy.is_behind(min(before.ts_event, first.ts_event)):
            numbering.set_last_id(copy.region, None)
            copy.inlet.note_replay()  # it is too old to be the trade that had this id
            return
        if copy.follows and not copy.regions & first.regions:
            # Its id is sound, so it is the same trade, and one of the two copies is damaged.
            if copy.is_before(first.ts_event):
                numbering.newest_ns = min(numbering.newest_ns, copy.ts_event)
                numbering.last_ns = min(numbering.last_ns, copy.ts_event)
            self._report_conflict([Stray(copy, numbering, False, None)])
            return
        is_newer = copy.is_after(max(numbering.latest_ns, first.ts_event))
        is_lower = copy.number < numbering.highest or copy.number <= self._state.settings.first_id
        self._hold_stray(numbering, copy, may_restart=is_newer and is_lower)

    def _hold_stray(self, numbering: Numbering, copy: TradeCopy, *, may_restart: bool) -> None:
        numbering.break_run(copy)
        stray = self._strays.add(copy, numbering, may_restart and numbering is self._latest)
        if stray.is_in_run and stray.starts_again and self._needs_no_other_word(stray.copy):
            self._restart(numbering)

    def _needs_no_other_word(self, copy: TradeCopy) -> bool:
        return not (copy.is_alone and self._state.has_other_witness(copy.regions))

    def _judge_strays(self, tick: int) -> None:
        latest = self._latest
        if latest and any(self._is_restart(each, latest) for each in self._strays.due(tick)):
            self._restart(latest)
        conflicts: dict[Numbering, list[Stray]] = {}
        for stray in self._strays.due(tick):
            self._strays.remove(stray)
            copy, numbering = stray.copy, stray.numbering
            if stray.is_in_run and stray.is_overtaken and copy.is_alone:
                numbering.distrusted |= copy.regions
            is_outrun = copy.is_alone and stray.is_overtaken and not numbering.find(copy.number)
            if stray.is_explained or is_outrun:
                self._state.outlet.count("refused")
            else:
                conflicts.setdefault(numbering, []).append(stray)
        for strays in conflicts.values():
            self._report_conflict(strays)

    def _is_restart(self, stray: Stray, latest: Numbering) -> bool:
        copy = stray.copy
        if stray.numbering is not latest or not stray.starts_again:
            return False
        if stray.is_in_run:
            return self._needs_no_other_word(copy) or not copy.regions & latest.distrusted
        is_first_id = copy.number <= self._state.settings.first_id
        is_after_pause = copy.is_after(latest.latest_ns + MARGIN_NS)
        has_fallen = copy.number < latest.highest
        return is_first_id and is_after_pause and has_fallen and self._needs_no_other_word(copy)

    def _report_conflict(self, strays: list[Stray]) -> None:
        """Make one gap of them all, since a venue's fault can give every trade the same id."""
        numbering = strays[0].numbering
        copies = [each.copy for each in strays if self._strays.is_new(each.copy)]
        if copies:
            numbers = [each.number for each in copies]
            times = [t for c in copies for t in c.conflict_times(numbering.find(c.number))]
            span = min(numbers), max(numbers)
            self._state.outlet.report(numbering, "conflict", *span, (min(times), max(times)))

    # ---- Ids that start again, off schedule ----

    def _restart(self, old: Numbering) -> None:
        copies = self._strays.take_new_numbering(old)
        ts_event = min(each.ts_event for each in copies)
        old.give_up(END_OF_TIME)
        times = max(ts_event, old.session + 1), old.ends_ns
        old.ends_ns, old.is_open = times[0], False
        self._state.outlet.report(old, "restart", old.next, None, old.times_until(ts_event))
        new, self._before_restart = self._add_numbering(times), old
        for copy in sorted(copies, key=attrgetter("number")):
            copy.follows = False
            self._take_into(new, copy)

    def _is_of_next_numbering(self, copy: TradeCopy, old: Numbering) -> bool:
        """The region that showed the restart may have lost the new numbering's first trades."""
        first = old.find(copy.number)
        is_old = old.lacks(copy.number) or bool(first and copy.agrees(first))
        return not is_old and copy.is_after(max(old.latest_ns, old.last_ns))

    def _undoes_restart(self, copy: TradeCopy) -> bool:
        """Return True if the old ids go on after the time at which they seemed to end."""
        old, new = self._before_restart, self._latest
        if not (old and new and new.covers(copy.ts_event)) or old.next is None:
            return False
        past_old, past_new = copy.number - old.next, copy.number - new.highest - 1
        if not 0 <= past_old <= FAR_JUMP or past_old >= abs(past_new):
            return False
        if (first := new.find(copy.number)) and copy.agrees(first):
            return False
        has_stayed = old.last_id(copy.region) == copy.number - 1
        return past_new > LEAST_RETURN or (has_stayed and not new.has_seen(copy.region, -1))

    def _undo_restart(self, copy: TradeCopy) -> None:
        old, new, outlet = self._before_restart, self._numberings[-1], self._state.outlet
        assert old is not None
        first = min(new.held, default=0) if new.start is None else new.start
        times = new.session, max(new.last_ns, copy.ts_event)
        outlet.report(new, "conflict", first, max(new.highest, first), times)
        new.held.clear()
        outlet.forget(new)
        self._retire(new)
        old.ends_ns, self._before_restart = new.ends_ns, None
        old.distrusted |= self._state.witnesses & ~copy.regions
        self._latest_by_symbol[self.symbol] = old
