"""The alert rules, the systemd unit and the manual's list of metrics."""

import re
import subprocess
import sys

from support.commands import run
from support.needs import ROOT, need_program
from tickweave._monitor.catalog import CATALOG

EXAMPLES = ROOT / "docs/examples"
RULES = (EXAMPLES / "alerts.yml").read_text()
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
    text = (EXAMPLES / "tickweave@.service").read_text()
    unit = tmp_path / "tickweave@loader.service"
    unit.write_text(text.replace("/opt/tickweave/bin/tickweave", f"{sys.executable} -m tickweave"))
    command = need_program("systemd-analyze", "systemd"), "verify", unit
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "tickweave" not in done.stdout + done.stderr
