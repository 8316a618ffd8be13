"""The alert rules, the systemd unit and the manual's list of metrics."""

import json
import re
import shlex
import signal
import subprocess
import sys

from support.commands import run
from support.live import free_addresses
from support.needs import ROOT, need_program
from tickweave._monitor.catalog import CATALOG
from tickweave._simulation.processes import Processes, to_toml

EXAMPLES = ROOT / "docs/examples"
RULES = (EXAMPLES / "alerts.yml").read_text()
UNIT = (EXAMPLES / "tickweave@.service").read_text()
PROGRAM = "/opt/tickweave/bin/tickweave"
MANUAL = (ROOT / "docs/monitoring.md").read_text()


def test_each_rule_is_valid_and_fires_only_when_it_should():
    promtool = need_program("promtool", "prometheus")
    run(promtool, "check", "rules", EXAMPLES / "alerts.yml")
    run(promtool, "test", "rules", EXAMPLES / "alerts_test.yml")
    tested = re.findall(r"alertname: (\w+)", (EXAMPLES / "alerts_test.yml").read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", RULES))


def test_the_rules_name_only_metrics_of_the_catalog():
    assert set(re.findall(r"tickweave_(\w+)", RULES)) <= {entry.name for entry in CATALOG}


def test_the_manual_lists_every_metric_and_rule():
    names = [entry.name for entry in CATALOG] + re.findall(r"alert: Tickweave(\w+)", RULES)
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "tickweave@loader.service"
    unit.write_text(UNIT.replace(PROGRAM, f"{sys.executable} -m tickweave"))
    command = need_program("systemd-analyze", "systemd"), "verify", unit
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "tickweave" not in done.stdout + done.stderr


def test_the_units_command_runs_and_its_signal_stops_it(tmp_path):
    settings = dict(re.findall(r"^(Exec\w+|KillSignal)=(.*)", UNIT, re.MULTILINE))
    command = settings.pop("ExecStart").replace("/etc/tickweave", str(tmp_path))
    program, *arguments = shlex.split(command.replace("%i", "loader"))
    assert (program, settings) == (PROGRAM, {})  # so systemd runs nothing else, and sends SIGTERM
    line, path, server = free_addresses(3)
    tables = {
        "channel": [{"protocol": "moldudp64", "lines": [line]}],
        "partition": [{"name": "all", "lines": [path], "retransmit": [server]}],
    }
    (tmp_path / "loader.toml").write_text(to_toml("loader", tables))
    with Processes(tmp_path) as processes:
        processes.start("loader", *arguments)
        processes.wait_to_say("loader", "is running")
        processes.named["loader"].send_signal(signal.SIGTERM)
        assert processes.named["loader"].wait(30) == 0
        log = [json.loads(each) for each in processes.log("loader").splitlines()]
    assert log[-1]["message"] == "the loader has stopped"
