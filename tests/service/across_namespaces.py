"""python across_namespaces.py FOLDER FAULT WORDS...: runs in the processors' namespace.

The words run a command in the loader's. Two paths, a and b, join the two.
"""

import json
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from support.audience import Audience, lossless
from support.statuses import read_status
from tickweave._simulation.processes import Processes, wait_for
from tickweave._simulation.staged_exchange import StagedExchange

folder, fault, beyond = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
exchanges = [
    StagedExchange("nasdaq", "moldudp64", 12_000, 4000, symbols=20),
    StagedExchange("cme", "mdp3", 6000, 2000, symbols=20),
]
partitions = [
    {
        "name": exchange.name,
        "channels": [exchange.name],
        "lines": [
            {"address": f"233.252.0.{2 * index + n}:32000", "interface": path}
            for n, path in enumerate("ab", 1)
        ],
        "retransmit": ["192.0.2.1:32003"],
    }
    for index, exchange in enumerate(exchanges)
]
servers = {"primary": "127.0.0.1:8765", "standby": "127.0.0.1:8766"}
urls = [f"ws://{address}" for address in servers.values()]

SO_RCVBUFFORCE, PROBES = 33, 2000
SEND_PROBES = f"""
import socket, sys
with socket.socket(type=socket.SOCK_DGRAM) as sender:
    for _ in range({PROBES}):
        sender.sendto(b"x", (sys.argv[1], 32009))
"""


def measure_loss(host):
    """The plant's own packets are no measure: on a busy machine they are few and large."""
    arrived = 0
    with socket.socket(type=socket.SOCK_DGRAM) as receiver, suppress(TimeoutError):
        receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
        receiver.bind((host, 32009))
        receiver.settimeout(0.5)
        subprocess.run([*beyond, sys.executable, "-c", SEND_PROBES, host], check=True)
        while receiver.recv(1):
            arrived += 1
    return 1 - arrived / PROBES


def start_processor(name, peer):
    own = {"server": {"listen": servers[name]}, "processor": {"peer": f"http://{servers[peer]}"}}
    processes.run(name, "processor", {"partition": partitions} | own)
    processes.wait_to_say(name, "is running")


def standby_partitions():
    return read_status(servers["standby"])["partitions"].values()


def holds_the_primarys_state():
    audience.read()
    return all((each["peer"] or {}).get("state") == "same" for each in standby_partitions())


loss = [measure_loss(host) for host in ("192.0.2.2", "198.51.100.2")]
with Processes(folder) as processes, Audience(urls, lossless(exchanges)) as audience:
    tables = {"channel": [each.channel() for each in exchanges], "loader": {"allow": "192.0.2.2"}}
    processes.run("loader", "loader", tables | {"partition": partitions}, beyond)
    start_processor("primary", "standby")
    if fault != "late":
        start_processor("standby", "primary")
    processes.wait_to_say("loader", "is running")
    for exchange in exchanges:
        processes.start(exchange.name, *exchange.command(0.05), under=beyond)
    audience.watch_until(0.1 if fault == "late" else 0.4)
    if fault == "late":
        start_processor("standby", "primary")
    if fault != "killed":
        wait_for("equal digests", holds_the_primarys_state)
    if fault != "none":
        processes.kill("primary")
    audience.watch_to_the_end()
    feeds = [each["feed"] for each in standby_partitions()]
    found = {
        "loss": loss,
        "retransmitted": sum(feed["retransmitted"] for feed in feeds),
        "missing": sum(each["missing"] for each in standby_partitions()),
        "began_from": [each["began_from"] for each in standby_partitions()],
        "ever_incomplete": audience.ever_incomplete,
        "updates": audience.count,
    }
print(json.dumps(found))
