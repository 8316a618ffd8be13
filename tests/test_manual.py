"""The manual's commands, programs and files work as they are printed, on generated data."""

import lzma
import random
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack, chdir
from pathlib import Path

import pytest
from xopen import xopen

from support import itch
from support.commands import run
from support.live import eventually
from support.namespaces import entered, namespace
from support.needs import ROOT, need_program
from support.pcaps import A, B, ethernet, pcap
from support.publishing import make_certificate
from support.venues import Venue, match
from tickweave import Handler, get_include, load, read_store
from tickweave._roles.choosing import read_role
from tickweave._simulation.processes import Processes
from tickweave._simulation.staged_exchange import StagedExchange

PAGES = {
    path.stem: path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
}


def blocks(page, kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def commands(page):
    text = "".join(blocks(page, "(?:sh|console)")).replace("\\\n", "")
    return re.findall(r"^(?:\$ )?tickweave (.*)", text, re.MULTILINE)


def write_inputs(folder):
    """Every file that a command in the manual names."""
    for name in "raw", "demo":
        (folder / name).mkdir()
    for name, place in ("a", A), ("b", B):
        packets = itch.line(itch.busy_day(300), random.Random(name))
        data = pcap([(time_ns, ethernet(place, packet)) for time_ns, packet in packets])
        (folder / f"line-{name}.pcap.xz").write_bytes(lzma.compress(data))
        for path in f"demo/line-{name}.pcap", f"{name.upper()}.pcap", "demo/nasdaq.pcap":
            (folder / path).write_bytes(data)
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


@pytest.mark.parametrize("page", sorted(p for p in PAGES if commands(p) and p != "simulate"))
def test_commands(page, tmp_path):
    write_inputs(tmp_path)
    if page in ("verify", "vwap"):
        write_store(tmp_path)
    for words in commands(page):
        if not words.startswith("simulate"):
            assert run(
                "sh", "-c", f"{shlex.quote(sys.executable)} -m tickweave {words}", cwd=tmp_path
            )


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
    start_program(alone, "handler", *blocks("handler", "python title=\\S+"))
    alone.wait_to_say("handler", "[Level(price=")
    alone.kill("handler")
    for name, text in zip(["loader", "processor"], blocks("plant", "toml"), strict=True):
        (tmp_path / f"{name}.toml").write_text(text)
        alone.start(name, "run", f"{name}.toml")
    start_program(alone, "subscriber", *blocks("subscribing", "python title=\\S+"))
    alone.wait_to_say("subscriber", "SIM1 99.")


def test_the_trade_stream_and_then_an_ingest_node_with_its_arbiter(alone, tmp_path):
    venue = alone.enter_context(Venue())

    def local(text):
        return re.sub(r'"wss://[^"]*"', f'"{venue.url("a")}"', text).replace(
            "sleep(60)", "sleep(1)"
        )

    venue.greetings["a"] = [match(7)]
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


def test_the_fragments_of_c_and_cython_compile(tmp_path):
    arguments = (
        "const uint8_t *frame, int64_t received_ns, uint32_t length, tw_feed_packet *packets"
    )
    (tmp_path / "burst.c").write_text(
        "#include <tickweave/feed.h>\nvoid *your_memory(size_t, size_t);\n"
        f"int loop({arguments}, size_t i, size_t received) {{\n"
        f"{blocks('native', 'c')[0]} return status + count; }}\n"
    )
    run(need_program("cc"), "-Wall", "-Werror", "-I", get_include(), "-c", "burst.c", cwd=tmp_path)
    heading, _, body = blocks("native", "cython")[0].partition("\n")
    names = "cdef enum: ROOM = 64\ncdef tw.tw_feed_packet packets[32]\n"
    names += "cdef tw.tw_feed_verdict verdicts[ROOM]\n"
    (tmp_path / "loop.pyx").write_text(
        f"{heading}\n{names}cdef int count, received\nfeed = None\n{body}"
    )
    run(sys.executable, "-m", "cython", "-3", "-I", ROOT / "src", "loop.pyx", cwd=tmp_path)
