"""The manual's commands, programs and files work as they are printed, on generated data."""

import asyncio
import json
import lzma
import random
import re
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from collections import Counter
from contextlib import ExitStack, chdir
from pathlib import Path

import aiohttp
import pytest
from xopen import xopen

from support import itch
from support.commands import run, tickweave
from support.framings import MDP3
from support.live import eventually
from support.namespaces import entered, namespace
from support.needs import ROOT, need_program
from support.pcaps import START_NS, A, B, ethernet, pcap
from support.publishing import make_certificate
from support.scraping import get
from support.venues import Venue, heartbeat, match
from tickweave import Handler, get_include, get_library, load, read_store
from tickweave._cli.run import read_role
from tickweave._simulation.processes import Processes
from tickweave._simulation.staged_exchange import StagedExchange

PAGES = {
    path.stem: path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
}
# CI itself runs make, and make installs with pip.
COMMAND = re.compile(r"(\$ )?(tickweave |make |pip install \.( |$))")


def blocks(page, kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def commands(page):
    text = "".join(blocks(page, "(?:sh|console)")).replace("\\\n", "")
    return re.findall(r"^(?:\$ )?tickweave (.*)", text, re.MULTILINE)


def write_inputs(folder):
    """Every file that a command in the manual names, but for those that the demo leaves."""
    (folder / "raw").mkdir()
    for name, place in ("a", A), ("b", B):
        packets = itch.line(itch.busy_day(300), random.Random(name))
        data = pcap([(time_ns, ethernet(place, packet)) for time_ns, packet in packets])
        (folder / f"line-{name}.pcap.xz").write_bytes(lzma.compress(data))
        (folder / f"{name.upper()}.pcap").write_bytes(data)
    with xopen(folder / "raw/day.pcap.zst", "wb") as file:
        file.write(data)
    for region in "tokyo", "virginia":
        (folder / f"{region}.csv").write_text(
            "symbol,sequence_id,last,receipt_time\nX,1,9.5,1772461800\n"
        )
    row = "2026-03-02 09:30:00,2026-03-02 09:30:01,X,9.5,100"
    (folder / "taq.csv").write_text(f"Time,SIP Time,Symbol,Price,Qty\n{row}\n")


def write_store(folder):
    StagedExchange("iex", "iex-tp", 100, 1000).run_offline(folder)
    load(folder / "iex.pcap", store=folder / "store", feed="iex")
    load(folder / "raw/day.pcap.zst", store=folder / "store", feed="itch")
    trades = read_store(folder / "store", feed="itch").to_pylist()
    volume = sum(row["size"] for row in trades if row["symbol"] == "AAA")
    (folder / "closing.csv").write_text(f"symbol,volume\nAAA,{volume}\n")


@pytest.mark.parametrize("page", sorted(set(filter(commands, PAGES)) - {"simulate", "monitoring"}))
@pytest.mark.slow
def test_commands(page, tmp_path):
    write_inputs(tmp_path)
    if page in ("verify", "vwap"):
        write_store(tmp_path)
    if page == "sources":
        dbn = tmp_path / "day.mbo.dbn.zst"
        assert tickweave("export", tmp_path / "A.pcap", "--schema", "mbo", "--out", dbn)[0] == 0
    for words in commands(page):
        if not words.startswith("simulate"):
            assert run(
                "sh", "-c", f"{shlex.quote(sys.executable)} -m tickweave {words}", cwd=tmp_path
            )


def test_the_backtest(tmp_path):
    write_inputs(tmp_path)
    [program] = blocks("backtests", "python title=\\S+")
    assert "[Level(price=" in run(sys.executable, "-c", program, cwd=tmp_path)


def test_the_quotes_and_bars(tmp_path):
    write_inputs(tmp_path)
    [program] = blocks("books-and-bars", "python title=\\S+")
    assert "bid_px_00" in run(sys.executable, "-c", program, cwd=tmp_path)


@pytest.fixture
def alone(tmp_path):
    """Processes in a namespace with no way out, where the manual's ports are free."""
    with ExitStack() as stack:
        inside = stack.enter_context(namespace())
        run(*inside, "ip", "link", "set", "lo", "up")
        stack.enter_context(entered(inside))
        stack.enter_context(chdir(tmp_path))
        yield stack.enter_context(Processes(tmp_path))


def start_program(processes, name, text):
    with (processes.folder / f"{name}.log").open("wb") as log:
        process = subprocess.Popen([sys.executable, "-u", "-c", text], stdout=log, stderr=log)
    processes.named[name] = processes.enter_context(process)
    processes.callback(process.kill)


def play(processes, words):
    processes.start("exchange", *shlex.split(words.replace("--start-after 5", "--start-after 0")))
    processes.wait_to_say("exchange", "playing")


def test_the_simulators_commands(alone, tmp_path):
    write_inputs(tmp_path)
    for words in commands("simulate"):
        play(alone, words)
        alone.kill("exchange")


def test_the_readmes_handler_and_then_its_plant_with_a_subscriber(alone, tmp_path):
    play(alone, commands("README")[-1])
    for number, program in enumerate(blocks("handler", "python title=\\S+")):
        start_program(alone, name := f"handler-{number}", program)
        alone.wait_to_say(name, "[Level(price=")
        alone.kill(name)
    for name, text in zip(["loader", "processor"], blocks("plant", "toml"), strict=True):
        (tmp_path / f"{name}.toml").write_text(text)
    check, start = map(shlex.split, commands("monitoring"))
    assert tickweave(*check) == (0, "it is a valid loader\n", "")
    alone.start("loader", *start)
    alone.start("processor", "run", "processor.toml")
    start_program(alone, "subscriber", *blocks("subscribing", "python title=\\S+"))
    alone.wait_to_say("subscriber", "SIM1 99.")
    value = json.loads(get("127.0.0.1:8765", "/values")[1])["values"][0]
    shown = json.loads(*blocks("subscribing", "json"))
    assert shown.keys() == value.keys()
    assert shown["rolling"]["300"].keys() == value["rolling"]["300"].keys()


async def first_frame(url):
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as websocket:
        return await websocket.receive_json(timeout=30)


def test_the_trade_stream_and_then_an_ingest_node_with_its_arbiter(alone, tmp_path):
    venue = alone.enter_context(Venue())

    def local(text):
        return re.sub(r'"wss://[^"]*"', f'"{venue.url("a")}"', text).replace(
            "time.sleep(60)",
            """while str(stream.status()["regions"]).count("'ACTIVE'") < 2: time.sleep(0.01)""",
        )

    venue.greetings["a"] = [match(7), lambda: heartbeat(7)]  # the trade is too old to be life
    start_program(alone, "stream", local(*blocks("regions", "python title=\\S+")))
    alone.wait_to_say("stream", "'two': {'status': 'ACTIVE'")
    assert alone.log("stream").count("Trade(symbol='BTC-USD', trade_id=7") == 1
    venue.greetings.clear()
    for name, text in zip(["ingest", "arbiter"], blocks("regions", "toml"), strict=True):
        (tmp_path / f"{name}.toml").write_text(local(text))
        alone.start(name, "run", f"{name}.toml", under=["env", "PYTHONUNBUFFERED=1"])
    frame = (
        '{"e": "trade", "t": 3, "s": "BTCUSDT", "p": "1", "q": "2", "T": 1772461800000, "m": true}'
    )
    eventually(lambda: venue.send("a", [frame]) or "symbol='BTCUSDT'" in alone.log("arbiter"))
    hello = asyncio.run(first_frame("ws://127.0.0.1:8801/relay"))
    no_clock = {"clock_domain": None, "clock_accuracy_ns": None}
    symbols = {"symbols": {"binance": ["BTCUSDT", "ETHUSDT"]}}
    assert hello == json.loads(*blocks("relay", "json")) | no_clock | symbols


def test_the_other_files(tmp_path):
    for text in blocks("handler", "toml") + blocks("relay", "toml"):
        assert Handler(tomllib.loads(text)["channel"]).phase == "STOPPED"
    made = make_certificate(tmp_path)
    Path(made["certificate"]).replace(tmp_path / "server.pem")
    Path(made["key"]).replace(tmp_path / "server.key")
    (tmp_path / "token").write_text("a-token")
    partition = blocks("plant", "toml")[1].partition("[vwap]")[0]
    (tmp_path / "role.toml").write_text(partition + blocks("subscribing", "toml")[0])
    read_role(tmp_path / "role.toml").check_host()
    (tmp_path / "prometheus.yml").write_text(*blocks("monitoring", "yaml"))
    promtool = need_program("promtool", "prometheus")
    assert "SUCCESS" in run(
        promtool, "check", "config", "--syntax-only", tmp_path / "prometheus.yml"
    )


FRAME = ethernet(A, MDP3.pack(7, [b"one message"], sent_ns=START_NS))
# What the fragments on the native page take for granted, and the end of each: what they found.
AROUND_C = """
#include <stdio.h>
#include <stdlib.h>
#include <tickweave/feed.h>
#define your_memory(size, alignment) aligned_alloc(alignment, size)
int main(void) {
    uint8_t frame[2048];
    uint32_t length = fread(frame, 1, sizeof frame, fopen("frame", "rb"));
    int64_t received_ns = %d;
    size_t i = 0, received = 1;
    tw_feed_packet packets[32];
    %s
    printf("%%d %%d", count, (int)verdicts[0].first);
    return status;
}
"""
AROUND_CAPTURE_LOOP = """
#include <tickweave/python.h>
void quote(void *strategy, tw_name symbol, int64_t bid, int64_t ask);
size_t receive(tw_feed_packet *packets);
%s
void loop(PyObject *handler, void *strategy, tw_feed_packet *packets) {
    %s
}
"""
AROUND_CYTHON = """
import tickweave
feed = tickweave.Feed([{"protocol": "mdp3", "lines": 2}])
cdef enum: ROOM = 1024
cdef tw.tw_feed_packet packets[1]
cdef tw.tw_feed_verdict verdicts[ROOM]
cdef int count, received = 1
cdef bytes frame = open("frame", "rb").read()
packets[0] = tw.tw_feed_packet(<char*>frame, %d, len(frame), 0, 0, 0)
%s
print(count, verdicts[0].first)
"""


def compile_c(folder, *arguments):
    (folder / "frame").write_bytes(FRAME)
    run(need_program("cc"), "-I", get_include(), *arguments, get_library(), cwd=folder)


def test_the_fragment_of_c_judges_a_frame(tmp_path):
    (tmp_path / "burst.c").write_text(AROUND_C % (START_NS, blocks("native", "c")[0]))
    compile_c(tmp_path, "-Wall", "-Werror", "-o", "burst", "burst.c")
    assert run(tmp_path / "burst", cwd=tmp_path) == "1 7"


def test_the_fragment_of_a_capture_loop_compiles(tmp_path):
    callback, _, loop = blocks("native", "c")[1].partition("\n\n")
    (tmp_path / "loop.c").write_text(AROUND_CAPTURE_LOOP % (callback, loop))
    includes = "-I", get_include(), "-I", sysconfig.get_path("include")
    run(need_program("cc"), *includes, "-Wall", "-Werror", "-c", "loop.c", cwd=tmp_path)
    assert (tmp_path / "loop.o").exists()


def test_the_fragment_of_cython_judges_a_frame(tmp_path):
    [fragment] = blocks("native", "cython")
    imports, _, body = fragment.partition("\n")
    (tmp_path / "loop.pyx").write_text(imports + AROUND_CYTHON % (START_NS, body))
    run(sys.executable, "-m", "cython", "-3", "-I", ROOT / "src", "loop.pyx", cwd=tmp_path)
    headers = sysconfig.get_path("include")
    compile_c(tmp_path, "-shared", "-fPIC", "-I", headers, "-o", "loop.so", "loop.c")
    assert run(sys.executable, "-c", "import loop", cwd=tmp_path) == "1 7\n"


def test_no_snippet_escapes():
    """Plain Python and commands are run wherever they are. Each other kind needs a test here."""
    others, targets = Counter(), set()
    for page, text in PAGES.items():
        for kind, body in re.findall(r"^ *```(.*?)\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
            lines = body.replace("\\\n", "").splitlines()
            if kind in ("sh", "console"):
                assert all(map(COMMAND.match, lines)), page
                targets.update(re.findall(r"^make \w+", body, re.MULTILINE))
            elif not kind:  # a diagram
                assert not any(map(COMMAND.match, lines)), page
            elif kind != "python":
                others[f"{page} {kind.split()[0]}"] += 1
    assert targets <= set(re.findall(r"^make \w+", (ROOT / ".ci/run").read_text(), re.MULTILINE))
    assert others == {
        "backtests python": 1,
        "books-and-bars python": 1,
        "handler python": 2,
        "handler toml": 1,
        "monitoring yaml": 1,
        "native c": 2,
        "native cython": 1,
        "plant toml": 2,
        "regions python": 1,
        "regions toml": 2,
        "relay json": 1,
        "relay toml": 1,
        "store python": 5,  # in store/test_loading.py and store/test_selections.py
        "subscribing json": 1,
        "subscribing python": 1,
        "subscribing toml": 1,
    }
