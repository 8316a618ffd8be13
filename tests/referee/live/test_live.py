"""The referee's fixed set with real processes: each source, each sink, and each sink's faults."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest

from referee.campaign import judge
from referee.live import pace
from referee.live.scenarios import SCENARIOS
from referee.scenario import Violation
from referee.schedule import Schedule
from support.needs import need, need_program

# A run mostly waits, so several fit on two cores.
AT_ONCE = 4
DAMAGE = "flip:a:0:8:1,flip:a:10:8:2,wild_time:a:0:2:3,wild_time:a:20:1:4,old_session:a:25:3:5"
WILD_IDS = "wild_id:a:0:1:6,wild_id:a:12:3:7"
MISHAPS = "loss:a:3:3:1,repeat:a:5:3:2,reorder:a:8:3:3,cut:a:11:2:4,replay:a:14:2:5,lag:a:17:3:6"
STALLS = "silence:a:20:1:1,reconnect:ab:4:1:2,foreign:a:1:8:3"
SCHEDULES = {
    "trade_stream": [
        f"coinbase/trade_stream,1,30,{DAMAGE},{WILD_IDS}",
        f"binance/trade_stream,2,30,{DAMAGE},{WILD_IDS}",
        "binance/trade_stream,3,30,flip:a:4:8:1,wild_time:a:14:2:3,wild_id:a:18:3:7",
        f"text_ids/trade_stream,3,30,{DAMAGE}",
        f"coinbase/trade_stream,4,30,{MISHAPS},{STALLS}",
        f"binance/trade_stream,5,30,{MISHAPS},{STALLS}",
        f"text_ids/trade_stream,6,30,{MISHAPS},{STALLS}",
        "coinbase/trade_stream,7,30,loss:ab:5:2:1,lost_tail:ab:20:2:2,alternate_loss:ab:3:8:3",
        "coinbase/trade_stream,8,30,outage:ab:10:1:1,old_trades:ab:5:1:2",
        "binance/trade_stream,9,30,restart:ab:10:1:1,lag:a:8:8:2,loss:ab:4:2:3",
        "binance/trade_stream,10,20,old_venue:ab:0:1:1",
        "text_ids/trade_stream,11,30,outage:ab:10:1:1,silence:ab:5:1:2",
    ],
    "arbiter": [
        "coinbase/arbiter-store,1,20,kill_arbiter:ab:15:1:1,loss:ab:5:2:2,date_turn:ab:0:1:3",
        "binance/arbiter-store,2,20,full_disk:ab:15:1:670,flip:a:5:8:2,freeze_node:ab:8:1:3",
        "coinbase/arbiter-subscriber,4,20,loss:ab:5:2:1,wild_time:a:8:1:2,kill_node:ab:15:1:3",
        "text_ids/arbiter-subscriber,6,20,clock_step:a:5:1:1,freeze_arbiter:ab:10:1:2,"
        "stop_arbiter:ab:15:1:3",
    ],
    "plant": [
        f"moldudp64/subscriber,3,20,{MISHAPS},loss:ab:19:2:1,failover:ab:8:1:2",
        "moldudp64/subscriber,4,16,second_loader:ab:4:2:1,flip:a:9:2:2,wild_id:a:12:1:3,"
        "wild_time:a:6:1:4",
        "moldudp64/subscriber,5,16,date_turn:ab:0:1:1,clock_step:a:9:1:3",
        "iex-tp/subscriber,7,16,kill_loader:ab:10:2:1,slow_consumer:ab:4:1:2,silence:a:6:1:3,"
        "slow_server:ab:5:2:4",
        "iex-tp/subscriber,8,16,restart:ab:9:1:1,old_session:a:5:2:2,wrong_server:ab:6:2:3",
        "mdp3/subscriber,10,16,kill_processor:ab:14:1:1,freeze_loader:ab:9:1:2,path_loss:ab:4:2:3",
        "mdp3/subscriber,11,16,freeze_processor:ab:6:1:1,path_flip:ab:9:2:2,foreign:a:5:1:3",
        "moldudp64/subscriber,5,16,dead_server:ab:5:8:2",
    ],
    "handler": [
        f"moldudp64/handler-process,1,20,{MISHAPS},loss:ab:19:2:1,freeze:ab:6:1:2",
        "moldudp64/handler-process,2,16,slow_consumer:ab:0:1:1,silence:a:9:1:2",
        "moldudp64/handler-process,3,16,wrong_server:ab:6:2:1,full_disk:ab:9:1:2",
        "iex-tp/handler-process,4,16,flip:a:5:2:1,wild_id:a:9:1:2,wild_time:a:12:1:3,kill:ab:0:1:4",
        "iex-tp/handler-process,5,16,restart:ab:9:1:1,old_session:a:5:2:2,slow_server:ab:6:2:3",
        "mdp3/handler-process,6,16,loss:ab:6:3:1,clock_step:a:9:1:2",
        "mdp3/handler-process,7,16,foreign:a:5:2:1",
        "mdp3/handler-process,8,16,dead_server:ab:9:2:1",
    ],
    "load": [
        "moldudp64/load-process,1,20,kill:ab:0:1:1,full_disk:ab:0:1:2",
        "mdp3/load-process,2,20,second_loader:ab:0:1:1",
        "iex-tp/load-process,3,20,terminate:ab:0:1:1,freeze:ab:0:1:2",
    ],
}


@pytest.mark.slow
def test_fixed_schedules_pass(monkeypatch, tmp_path_factory):
    need(sys.platform == "linux", "the live processes need Linux")
    need_program("cc", "gcc")
    need_program("setpriv", "util-linux")
    if sys.dont_write_bytecode:  # Compiling would double the time that each process takes to start.
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
    # The short runs come last, so that no worker is left idle for long.
    texts = [text for family in reversed(SCHEDULES.values()) for text in family]
    with ProcessPoolExecutor(AT_ONCE, multiprocessing.get_context("spawn")) as pool:
        verdicts = list(pool.map(judge, map(Schedule.parse, texts)))
    failures = [str(failure) for failure in verdicts if failure]
    assert not failures, "\n".join(failures)


def test_the_fixed_schedules_cover_each_source_and_sink_and_each_kind_of_fault():
    scenarios = {scenario.name: scenario for scenario in SCENARIOS if scenario.is_live}
    tried = {name: [Schedule.parse(text) for text in texts] for name, texts in SCHEDULES.items()}
    used = [scenarios[each.scenario] for family in tried.values() for each in family]
    assert {each.source for each in used} == {each.source for each in scenarios.values()}
    assert {each.sink for each in used} == {each.sink for each in scenarios.values()}
    # An arbiter merges regions as a TradeStream does, so it need not meet each region's fault.
    tried["arbiter"] += tried["trade_stream"]
    for family in tried.values():
        possible = {kind for each in family for kind in scenarios[each.scenario].faults}
        assert {fault.kind for each in family for fault in each.faults} == possible


def failing_until(scale, *, is_late):
    def play(schedule, run_pace):
        run_pace.was_late = is_late
        if run_pace.scale < scale:
            raise Violation(2, "a loss")
        return run_pace.scale

    return pace.patiently(play)


def test_a_failure_counts_only_if_the_referee_was_on_time(monkeypatch):
    monkeypatch.setattr(pace, "today", lambda: None)
    assert failing_until(9, is_late=True)(None) == 9
    with pytest.raises(Violation):
        failing_until(9, is_late=False)(None)
    with pytest.raises(pace.TooSlowToJudge):
        failing_until(1_000, is_late=True)(None)


def test_a_long_round_makes_the_referee_late_unless_it_had_paused(monkeypatch):
    clock = SimpleNamespace(sleep=lambda _: None, monotonic=iter([0, 0.1, 5, 6]).__next__)
    monkeypatch.setattr(pace, "time", clock)
    run_pace = pace.Pace(scale=1)
    run_pace.end_round()
    run_pace.end_round()
    run_pace.pause()
    run_pace.end_round()
    assert not run_pace.was_late
    run_pace.end_round()
    assert run_pace.was_late
