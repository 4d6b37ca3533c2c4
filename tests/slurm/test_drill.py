"""Drills that drain."""

import shutil
from functools import partial

from slurm_node import poll

from drills import drill, drilling, held, outcome
from harness import xid

EVERY_STEP = ["detected", "drain", "back in service"]


def test_a_drill_drains_and_resumes_and_costs_no_job(slurm, n1):
    job = slurm.submit("sleep 600", node="n1")
    slurm.wait_running(job)
    n1.start("recovery.probation=1h")
    for words in (["xid", "79"], ["driver-hang"]):
        timeline = drill(n1, *words)
        assert timeline.passed == EVERY_STEP
        assert " drill=2" in timeline.details["drain"] and "; Drill: " in timeline.details["drain"]
        assert "drain" not in slurm.node("n1").state
    assert all(event["detail"]["drill"] for event in n1.wait_for_events("action-"))

    with held(n1, "gpu-lost"):
        n1.is_drained_for("gpu.lost certain drill=")
        assert n1.run_hook("prolog").returncode == 0
    n1.is_resumed()
    assert [slurm.job(job)[key] for key in ("JobState", "Restarts")] == ["RUNNING", "0"]


def test_an_agent_that_may_not_drain_fails_that_step(slurm, n1, tmp_path):
    as_alice = " ".join(slurm.command(slurm.bin / "scontrol", user="alice"))
    n1.start(slurm.wrap(tmp_path, "scontrol", f'exec {as_alice} "$@"'))
    timeline = drill(n1, "gpu-lost", "--timeout=8s")
    assert timeline.failed == ["drain"] and "Invalid user id" in timeline.details["drain"]


def test_a_cloud_node_needs_force(slurm, slurm_nodes):
    c1 = slurm_nodes("c1").start()
    c1.shows(lambda result: result.coverage.get("slurm") == "ok")
    refused = c1.node.run("drill", "gpu-lost")
    assert (refused.code, "needs --force" in refused.err) == (3, True)
    assert drill(c1, "stall").passed == ["detected"]
    assert c1.events("action-") == []
    assert drill(c1, "gpu-lost", "--force").passed == EVERY_STEP
    assert "slurm.drain_cloud" in drill(c1, "xid", "109", "--force").details["drain"]


def test_a_drill_ends_when_the_node_turns_out_to_be_in_the_cloud(slurm_nodes):
    c1 = slurm_nodes("c1").start("slurm.enabled=false")
    with held(c1, "gpu-lost"):
        assert c1.run_hook("prolog").returncode == 0  # from which the agent learns of Slurm
        assert "needs --force" in c1.wait_for_events("drill-ended")[0]["message"]
    assert (c1.reason, c1.events("action-")) == ("", [])


def test_an_administrators_drain_is_left_alone(slurm, n1):
    n1.start()
    with drilling(n1, "gpu-lost", "--for=1h") as command:
        n1.is_drained_for("gpu.lost")
        slurm.drain("n1", "fan")
        n1.kill()
        assert outcome(command).details["back in service"].endswith("out for: fan")
    assert "out of service already: fan" in n1.start().node.run("drill", "gpu-lost").err
    assert n1.reason == "fan"


def test_the_command_a_hook_or_a_new_agent_lifts_a_killed_agents_drill(n1):
    n1.start()
    with drilling(n1, "gpu-lost", "--for=1h") as command:
        n1.is_drained_for("gpu.lost")
        n1.kill()
        assert outcome(command).failed[-1] == "back in service"
    assert n1.reason == ""

    for come_back in (partial(n1.run_hook, "health"), n1.start):
        with held(n1.start(), "gpu-lost"):
            n1.is_drained_for("gpu.lost")
            n1.kill()
        shutil.rmtree(n1.node.folder / "state")
        come_back("recovery.probation=1h")
        n1.is_resumed()
        assert n1.events("finding-") == []


def test_a_real_fault_keeps_the_node_drained_and_refuses_jobs(n1):
    n1.start()
    with held(n1, "xid", code=79):
        n1.is_drained_for("gpu.xid certain drill=")
        n1.node.write_log(xid(109))
        n1.is_drained_for("gpu.xid inferred code=109 remedy=reset-gpu from=event budget=granted")
    poll(lambda: "drill" not in n1.reason.lower())
    assert n1.run_hook("prolog").returncode == 1
    poll(lambda: len(n1.events("action-")) >= 2)
    assert [event["detail"].get("drill") for event in n1.events("action-")] == [True, None]
