"""The Prometheus alerts fire when they should, and each has a runbook."""

import os
import re
import subprocess

import pytest
import yaml

from harness import REPO

RULES = REPO / "deploy/prometheus/sickbay.rules.yaml"
CASES = REPO / "deploy/prometheus/sickbay.test.yaml"
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]


@pytest.mark.parametrize(
    "args",
    [("check", "rules", "--lint-fatal", RULES), ("test", "rules", CASES)],
    ids=["check", "test"],
)
def test_promtool_passes(args):
    promtool = os.environ.get("PROMTOOL")
    if not promtool:
        pytest.skip("no promtool: set PROMTOOL to what tools/find-promtool prints")
    process = subprocess.run([promtool, *args], capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stdout + process.stderr


def test_each_alert_has_a_case_that_fires_and_one_that_does_not():
    tests = yaml.safe_load(CASES.read_text())["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", [])]
    covered = {(case["alertname"], bool(case["exp_alerts"])) for case in cases}
    assert covered == {(alert["alert"], fires) for alert in ALERTS for fires in (True, False)}


def test_each_alert_links_its_own_section_of_the_runbooks():
    sections = re.findall(r"^## (\w+)$", (REPO / "docs/runbooks.md").read_text(), re.M)
    assert sections == [alert["alert"] for alert in ALERTS]
    links = [alert["annotations"]["runbook_url"] for alert in ALERTS]
    assert links == [f"docs/runbooks.md#{section.lower()}" for section in sections]
