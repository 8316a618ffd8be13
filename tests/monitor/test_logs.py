"""The log's formats, its limit on repeats, and a standard error that takes nothing."""

import json
import logging
import os
import sys

import pytest

from tickweave import Arbiter
from tickweave._monitor import log_repeats, logs
from tickweave._monitor.log_formats import JsonFormat, TextFormat
from tickweave._monitor.log_repeats import LINES_IN_A_WINDOW, WINDOW_SECONDS, Repeats

FORGERY = "AAA\n2026-01-01T00:00:00.000Z INFO all is well\r\x1b[2J\u2028\x85\udc80"


def warning(text, **fields):
    return logging.makeLogRecord(
        {"name": "tickweave", "levelno": logging.WARNING, "levelname": "WARNING", "msg": text}
        | fields
    )


def failure(text):
    try:
        raise ValueError(text)
    except ValueError:
        return warning(text, exc_info=sys.exc_info())


def test_json_is_one_line_with_the_records_fields():
    record = warning(FORGERY, alarm="GAP", symbol=FORGERY, region=None, role="forged", created=0)
    [line] = JsonFormat("arbiter").format(record).splitlines()
    assert json.loads(line) == {
        "time": "1970-01-01T00:00:00.000Z",
        "level": "WARNING",
        "logger": "tickweave",
        "role": "arbiter",
        "message": FORGERY,
        "alarm": "GAP",
        "symbol": FORGERY,
    }
    [line] = JsonFormat("arbiter").format(failure(FORGERY)).splitlines()
    assert "ValueError" in json.loads(line)["exception"]


def test_in_text_only_a_record_begins_a_line():
    first, *rest = TextFormat().format(failure(FORGERY)).splitlines()
    assert "WARNING AAA\\n2026" in first and first.isprintable()
    assert rest and all(line.startswith("    ") and line.isprintable() for line in rest)


def test_an_arbiters_alarm_carries_its_kind(caplog):
    arbiter = Arbiter(monitor=False)
    for number in 1, 5:
        arbiter.accept("tokyo", "X", number)
    arbiter.get_health()
    assert [json.loads(JsonFormat("").format(r))["alarm"] for r in caplog.records] == ["GAP"]


def test_a_flood_is_held_back_and_counted_without_hiding_other_warnings():
    repeats = Repeats()
    admitted = [repeats.admits(warning(f"{n:,} were lost"), 0) for n in range(2000)]
    assert sum(admitted) == LINES_IN_A_WINDOW
    assert repeats.admits(warning("1 were lost", region="tokyo"), 1)
    assert repeats.admits(warning("the disk is full"), 1)
    assert repeats.close_windows(WINDOW_SECONDS - 1) == []
    [summary] = repeats.close_windows(WINDOW_SECONDS)
    assert "1,999 were lost (the last of 1,990 like it" in TextFormat().format(summary)
    assert repeats.admits(warning("1 were lost"), WINDOW_SECONDS)


def test_one_alarm_on_many_symbols_is_one_flood():
    repeats = Repeats()
    records = [warning("x" * n, alarm="GAP", symbol="x" * n) for n in range(50)]
    assert sum(repeats.admits(each, 0) for each in records) == LINES_IN_A_WINDOW


def test_ever_new_warnings_share_a_limit(monkeypatch):
    monkeypatch.setattr(log_repeats, "MOST_KINDS", 5)
    repeats = Repeats()
    assert sum(repeats.admits(warning("x" * n), 0) for n in range(100)) == 5 + LINES_IN_A_WINDOW


@pytest.mark.parametrize("blocks", [True, False])
def test_a_full_pipe_stalls_nobody_and_each_line_is_written_or_counted(monkeypatch, blocks):
    monkeypatch.setattr(logs, "MOST_WAITING_LINES", 50)
    monkeypatch.setattr(logs, "LAST_WRITING_SECONDS", 0.01)
    reader, writer = os.pipe()
    os.set_blocking(writer, blocks)
    log, lines = logs.QueuedLog(writer, JsonFormat("loader")), []
    for _ in range(500):
        log.handle(warning("x" * 10_000, levelno=logging.INFO))
    log.finish()
    with os.fdopen(reader) as pipe:
        while len(written := [e for e in lines if "dropped" not in e]) < 500 - log.dropped or (
            sum(each.get("dropped", 0) for each in lines) < log.dropped
        ):
            lines.append(json.loads(pipe.readline()))
    os.close(writer)
    assert log.dropped > 0 and len(written) + log.dropped == 500
