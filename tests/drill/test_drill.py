"""Drills with no scheduler. tests/k8s and tests/slurm have the rest."""

import os
import shutil
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from agent import Agent
from drills import drill, drilling, held, outcome
from fleet import Server
from harness import GPU, SICKBAY, Node, wait_until, xid

OTHER_GPU = "0000:3d:00.0"
STEPS = ["detected", "condition", "taint", "drain", "allocatable", "fleet", "back in service"]


def is_forgotten(agent):
    agent.shows(lambda result: not result.matching(drill=True))


@pytest.mark.parametrize(
    ("words", "finding", "status", "certain"),
    [
        (["gpu-lost"], f"gpu.lost@gpu/{GPU}", "unhealthy", True),
        (["xid", "79", "0000:3D:00"], f"gpu.xid.79@gpu/{OTHER_GPU}", "unhealthy", True),
        (["xid", "109"], f"gpu.xid.109@gpu/{GPU}", "unhealthy", False),
        (["xid", "13"], f"gpu.xid.13@gpu/{GPU}", "healthy", False),
        (["xid", "9999"], f"gpu.xid.9999@gpu/{GPU}", "unhealthy", False),
        (["driver-hang"], f"gpu.probe-stuck@gpu/{GPU}", "unhealthy", False),
        (["link-down", "ib0"], "port.down@port/ib0", "unhealthy", False),
        (["stall", "/scratch"], "filesystem.stall@filesystem/scratch", "degraded", False),
    ],
)
def test_each_kind_gets_its_rules_verdict_and_leaves_nothing(
    agent, words, finding, status, certain
):
    before = agent.start("recovery.probation=1h").reaches("healthy").node
    timeline = drill(agent, *words)
    found = timeline.json["finding"]
    assert (found["id"], found["status"], found["certain"]) == (f"drill:{finding}", status, certain)
    assert (list(timeline.details), timeline.json["cut_short"]) == (STEPS, None)
    assert timeline.passed == ["detected", "back in service"][: 2 if status == "unhealthy" else 1]
    assert timeline.details["drain"] == "slurm.enabled is off"

    is_forgotten(agent)
    after = agent.status().node
    assert [after[key] for key in ("status", "gpus", "findings")] == ["healthy", before["gpus"], []]


def test_the_timeline_as_text(node, agent):
    agent.start()
    result = node.run("drill", "xid", "79")
    first, *steps, last = result.out.splitlines()
    assert (result.code, last) == (0, "The drill passed.")
    assert first.startswith("Drill of xid on n1. It expires by 2")
    assert [line[10:25].strip() for line in steps] == STEPS
    assert steps[0].endswith("Drill: Xid 79: GPU fell off the bus (unhealthy, certain)")
    assert steps[2].split() == ["taint", "n/a", "kubernetes.enabled", "is", "off"]


def test_the_settings_of_the_agent_decide(node, agent):
    agent.start("xid.enforce=[13]", "rules=[{name: gpu.lost, mode: 'off'}]")
    assert drill(agent, "xid", "13").json["finding"]["status"] == "unhealthy"
    timeline = drill(agent, "gpu-lost")
    assert timeline.failed == ["detected"]
    assert "turn its rule off" in timeline.details["detected"]


def test_it_is_labelled_wherever_it_shows_and_sets_off_no_alert(node, agent):
    agent.start().reaches("healthy")
    earlier = len(agent.events())
    with held(agent, "gpu-lost", user="ann"):
        found = agent.finds(drill=True).finding()
        assert found["evidence"] == [f"simulated in a drill by ann (uid {os.geteuid()})"]
        assert "reboot" not in (found["next_step"] + found["clears"]).lower()
        for words in (
            ["status"],
            ["explain"],
            ["check", "--format=nagios"],
            ["check", "--format=npd"],
        ):
            assert "Drill: GPU fell off the bus" in node.run(*words).out
        lines = agent.get("/metrics").text.splitlines()
        (series,) = (line for line in lines if 'rule="gpu.lost"' in line)
        assert series.startswith("sickbay_finding{") and 'drill="true"' in series
        assert agent.metric("drill") == 1
    is_forgotten(agent)
    assert agent.metric("drill") == 0

    agent.wait_for_events("drill-ended")
    events = agent.events()[earlier:]
    assert [event["event-type"] for event in events] == [
        *("drill-began", "finding-active", "node-status"),
        *("drill-ended", "finding-cleared", "node-status"),
    ]
    assert all(e["detail"]["drill"] and "drill" in e["message"].lower() for e in events)


def test_it_does_not_close_the_driver(node, agent):
    agent.start().reaches("healthy")
    probe = agent.probe_pid()
    node.calls.touch()
    with held(agent, "xid", code=48):  # a real Xid 48 closes the driver, for a reset
        agent.finds(drill=True, remedy="reset-gpu")
        for _ in range(2):
            probed = agent.metric("probe_timestamp_seconds")
            wait_until(lambda last=probed: agent.metric("probe_timestamp_seconds") > last)
    assert "nvmlShutdown" not in node.calls.read_text()
    assert agent.probe_pid() == probe


def test_it_ends_when_its_command_is_killed(agent):
    agent.start("recovery.probation=1h")
    with drilling(agent, "gpu-lost", "--for=1h") as command:
        agent.reaches("unhealthy")
        command.kill()
    agent.reaches("healthy")
    assert "its command has disconnected" in agent.wait_for_events("drill-ended")[0]["message"]


def test_it_may_last_as_long_as_the_limit(agent):
    agent.start()
    with drilling(agent, "gpu-lost", "--for=2h") as command:
        agent.reaches("unhealthy")
        command.kill()


def test_it_expires_under_a_command_that_hangs(agent):
    agent.start("recovery.probation=1h")
    with held(agent, "gpu-lost", for_ms=500):
        assert "expired" in agent.wait_for_events("drill-ended")[0]["message"]
        agent.reaches("healthy")


@pytest.mark.parametrize("restarted", [False, True])
def test_it_does_not_outlive_a_killed_agent(node, agent, restarted):
    agent.start("recovery.probation=1h")
    with drilling(agent, "gpu-lost", "--for=1h") as command:
        agent.wait_for_events("finding-active")
        assert agent.answers()  # so it has answered the command, which asked before
        agent.kill()
        timeline = outcome(command)
    assert timeline.failed[-1] == "back in service"
    if restarted:
        assert agent.start("recovery.probation=1h").status().json["status"] != "unhealthy"
    else:
        assert node.check().code == 0
    assert agent.events("finding-cleared")[0]["detail"]["drill"]


def test_a_real_fault_is_judged_meanwhile_and_outlives_it(node, agent):
    agent.start()
    with drilling(agent, "xid", "79", "--for=1h") as command:
        agent.finds(drill=True)
        node.write_log(xid(79))
        real, made_up = agent.shows(lambda result: len(result.findings) == 2).findings
        assert (real["id"], made_up["id"]) == (f"gpu.xid.79@gpu/{GPU}", f"drill:{real['id']}")
        assert node.run("clear", made_up["id"]).code == 0
        timeline = outcome(command)
    assert timeline.details["back in service"].endswith(f"a real fault: {real['id']}")
    assert timeline.json["cut_short"]
    is_forgotten(agent)
    assert agent.status().finding(state="active", count=1)["id"] == real["id"]
    agent.wait_for_events("drill-ended")
    told = [
        e["detail"] for e in agent.events("node-status") if e["detail"]["status"] == "unhealthy"
    ]
    assert [detail.get("drill") for detail in told] == [True, None]


def test_a_reload_ends_it(agent):
    agent.start()
    with held(agent, "gpu-lost"):
        agent.process.send_signal(signal.SIGHUP)
        assert "settings" in agent.wait_for_events("drill-ended")[0]["message"]
        agent.reaches("healthy")


def test_refusals(node, agent):
    def refusal(*words):
        result = node.run("drill", *words)
        assert (result.code, result.out) == (3, "")
        return result.err

    assert "no agent is listening" in refusal("gpu-lost")
    agent.start()
    for words, cause in [
        ([], "name a drill"),
        (["fire"], "name a drill"),
        (["xid"], "needs a code"),
        (["xid", "-5"], "unknown option"),
        (["xid", "0"], "from 1 to"),
        (["xid", "4294967375"], "from 1 to"),
        (["gpu-lost", "0000:99:00.0"], "has no GPU"),
        (["gpu-lost", "\x1b[2J"], 'has no GPU "\\x1b'),
        (["stall", "/a", "/b"], "does not take"),
        (["stall", "--for=3h"], "at most 2h"),
        (["stall", "--timeout=soon"], "not a time"),
    ]:
        assert cause in refusal(*words)
    assert "error" in agent.ask({"command": "drill", "kind": ["xid"], "for_ms": "long"})
    assert agent.events("drill-") == []

    with held(agent, "stall"):
        assert "another drill is running" in refusal("gpu-lost")
    node.write_log(xid(79))
    agent.reaches("unhealthy")
    assert "has a real fault" in refusal("stall")


def test_a_node_with_no_gpus_has_none_to_lose(tmp_path):
    with ExitStack() as stack:
        agent = Agent(Node(tmp_path, gpus=0))
        stack.callback(agent.stop)
        assert "has no GPU" in agent.start().node.run("drill", "gpu-lost").err
        assert drill(agent, "link-down").passed == ["detected", "back in service"]


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be another user")
def test_another_user_may_not():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        agent = Agent(Node(folder, gpus=1))
        stack.callback(agent.stop)
        other = {"program": shutil.copy(SICKBAY, folder), "user": 65534}
        result = agent.start().node.run("drill", "gpu-lost", **other)
        assert (result.code, "permission denied" in result.err) == (3, True)
        assert agent.events("drill-") == []


@pytest.fixture
def server(agent, tmp_path):
    with Server(tmp_path, tmp_path / "fleet.db") as server:
        agent.node.boot()
        yield server.start()


def test_the_fleet_shows_it_and_counts_it_nowhere(node, agent, server):
    agent.start(f"fleet.url={server.url}", f"fleet.token_file={server.token_file}", "cluster=a &b")
    assert drill(agent, "xid", "79").passed == ["detected", "fleet", "back in service"]
    with held(agent, "gpu-lost"):
        (row,) = wait_until(
            lambda: [r for r in server.get("overview")["attention"] if r["rule"] == "gpu.lost"]
        )
        assert (row["why"], row["remedy"], row["summary"][:6]) == ("drill", None, "Drill:")

    def cleared():
        events = server.get("node", name="n1")["events"]
        return [event["event-type"] for event in events].count("finding-cleared")

    wait_until(lambda: cleared() == 2)
    assert server.get("node", name="n1")["outages"] == []
    assert server.get("repairs", min=1)["nodes"] == []
    assert server.get("overview")["lost"]["causes"] == []
    assert [server.total(name) for name in ("GpuFaults", "FindingsCleared")] == [0, 0]
    node.write_log(xid(79))
    wait_until(lambda: server.total("GpuFaults") == 1)


def test_a_fleet_that_refuses_the_agent_fails_that_step(agent, server, tmp_path):
    (tmp_path / "wrong").write_text("wrong\n")
    agent.start(f"fleet.url={server.url}", f"fleet.token_file={tmp_path / 'wrong'}")
    agent.shows(lambda result: result.coverage.get("fleet") == "blind")
    timeline = drill(
        agent, "gpu-lost", "--timeout=1s", f"--set=fleet.token_file={server.token_file}"
    )
    assert timeline.failed == ["fleet"]
    assert (
        "answered 404; waited 1s; the agent reports: the server answered 401"
        in timeline.details["fleet"]
    )


def test_a_dry_run_does_not_claim_a_return(agent):
    agent.start("dry_run=true").reaches("healthy")
    assert drill(agent, "gpu-lost").passed == ["detected"]
