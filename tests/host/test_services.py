"""Required processes, and the site's own commands."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent import Agent
from harness import is_running, sickbay, wait_until
from machines import faults


def command(run, **fields):
    return json.dumps({"commands": [{"name": "mine", "run": run, **fields}]})


@pytest.mark.parametrize(
    "entry, process, is_found",
    [
        ("name: slurmd", {"name": "slurmd"}, True),
        ("name: slurmd", {"name": "slurmd-wlm"}, True),
        ("name: slurmd-wlm", {"name": "slurmd-wlm"}, True),
        ("name: slurmd", {"name": "slurmdbd"}, False),
        ("name: slurmd", {"name": "slurmd", "state": "Z"}, False),
        ("name: nvidia-persistenced", {"name": "nvidia-persistenced"}, True),
        ("name: sshd, user: root", {"name": "sshd", "uid": 1000}, False),
        ("name: sshd, user: '1000'", {"name": "sshd", "uid": 1000}, True),
        ("name: a, match: '/agent.py -d$/'", {"name": "py", "words": ["agent.py", "-d"]}, True),
        ("name: a, match: '/agent.py -d$/'", {"name": "a"}, False),
    ],
)
def test_a_required_process(cpu, entry, process, is_found):
    cpu.start(700, **process)
    found = faults(cpu.check_with(f"processes: [{{{entry}}}]"))
    assert [fault[::2] for fault in found] == [("process.missing", "unhealthy")] * (not is_found)


@pytest.mark.parametrize("passwd", ["etc/passwd", "usr/lib/passwd"])
@pytest.mark.parametrize("user", ["munge", "daemon"])
def test_a_user_is_the_hosts(cpu, passwd, user):
    """This machine's own passwd has the second, under another number."""
    folder, name = passwd.rsplit("/", 1)
    cpu.put(folder, **{name: f"{user}2:x:5:5::/:/bin/false\n{user}:x:612:7::/:/bin/false"})
    text = f"processes: [{{name: munged, user: {user}}}]"
    cpu.start(700, "munged", uid=612)
    assert cpu.check_with(text).json["status"] == "healthy"
    cpu.start(700, "munged", uid=1)
    assert faults(cpu.check_with(text)) == [("process.missing", "process/munged", "unhealthy")]


def test_a_user_that_only_the_container_has_is_unknown(cpu):
    cpu.start(700, "munged", uid=1)
    result = cpu.check_with("processes: [{name: munged, user: daemon}]")
    assert result.json["status"] == "unknown" and "give the uid" in result.out


def test_our_own_processes_are_no_match(node):
    """On this machine's real proc/, where the pattern is in our own command line."""
    (node.root / "proc").symlink_to("/proc")
    result = node.check(f"processes=[{{name: a, match: /{uuid.uuid4()}/}}]")
    assert result.matching(rule="process.missing")


def test_a_process_may_restart(cpu):
    text = "processes: [{name: munged}]"
    cpu.start(700, "munged")
    cpu.watch(text=text)
    cpu.end(700)
    assert cpu.watch(text=text).findings == []
    time.sleep(1.1)
    result = cpu.watch(text="processes: [{name: munged, window: 1s}]")
    assert faults(result) == [("process.missing", "process/munged", "unhealthy")]


def test_processes_that_are_hidden_from_us_are_not_missing(cpu):
    cpu.end(1)
    result = cpu.check_with("processes: [{name: munged}]")
    assert (result.json["status"], result.findings) == ("unknown", [])


@pytest.mark.parametrize(
    "fields, statuses",
    [
        ({}, "healthy degraded unhealthy unknown"),
        ({"codes": "npd"}, "healthy unhealthy unknown unknown"),
        ({"codes": "exact", "exit": 1}, "unhealthy healthy unhealthy unhealthy"),
        ({"status": "degraded"}, "healthy degraded degraded unknown"),
    ],
)
def test_exit_codes(cpu, fields, statuses):
    results = [cpu.check_with(command(f"exit {code}", **fields)) for code in range(4)]
    assert [result.json["status"] for result in results] == statuses.split()


def test_its_first_line_is_the_evidence_and_stays_text(cpu):
    result = cpu.check_with(command(r"printf 'on %s\033[2J\nmore' $SICKBAY_NODE >&2; exit 2"))
    (evidence,) = result.finding(rule="command.failed", subject="command/mine")["evidence"]
    assert evidence.startswith("exit 2: on n1")
    assert "\033" not in evidence and "more" not in evidence


@pytest.mark.parametrize("word, status", [("active", "healthy"), ("failed", "unhealthy")])
def test_its_output_may_decide(cpu, word, status):
    result = cpu.check_with(command(f"echo one; echo {word}", output=["active"]))
    assert result.json["status"] == status


@pytest.mark.parametrize("run", ["/no/such/script", "/dev/null", "kill -9 $$"])
def test_one_that_is_missing_or_killed_is_unknown(cpu, run):
    result = cpu.check_with(command(run, codes="exact"))
    assert faults(result) == [("command.broken", "command/mine", "unknown")]


@pytest.mark.parametrize("run", ["sleep 50 & echo $! >{}; wait", "yes & echo $! >{}; wait"])
def test_one_that_is_late_is_unknown_and_leaves_nothing_running(cpu, tmp_path, run):
    result = cpu.check_with(command(run.format(tmp_path / "pid"), timeout="1s"))
    assert result.finding(status="unknown")["evidence"] == ["it did not end within 1s"]
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_checks_that_overlap_run_it_one_at_a_time(cpu):
    cpu.apply()
    args = ("check", *cpu.options, *cpu.settings(command("sleep 3.5", timeout="6s")))
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: sickbay(*args, env=cpu.env).code, range(2))) == [0, 0]


def test_a_timeout_does_not_clear_a_failure(cpu):
    cpu.watch(text=command("exit 2"))
    result = cpu.watch(text=command("sleep 50", timeout="200ms"))
    assert ("command.failed", "command/mine", "unhealthy") in faults(result)


def test_the_agent_follows_a_command_and_a_link_and_stores_no_repeats(cpu, tmp_path):
    flag = tmp_path / "broken"
    agent = Agent(cpu)
    args = cpu.settings(command(f"test ! -e {flag}", codes="npd"))

    def stores_nothing():
        before = agent.query("SELECT count(*) FROM observations")
        time.sleep(2.5)
        return agent.query("SELECT count(*) FROM observations") == before

    try:
        agent.start("host.interval=1s", "host.command_interval=1s", args=args).reaches("healthy")
        flag.touch()
        cpu.set_lanes("0000:41:00.0", 1)
        agent.finds(rule="command.failed", status="unhealthy")
        agent.finds(rule="pcie.narrowed", status="unhealthy")
        flag.unlink()
        cpu.set_lanes("0000:41:00.0", 4)
        agent.reaches("healthy")
        wait_until(stores_nothing)
    finally:
        agent.stop()
