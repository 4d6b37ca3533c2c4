"""Draining and resuming, by the agent and by the hooks."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from slurm import FAKE_JOB, processes_of
from slurm_node import poll

from harness import BUILD, GPU, SICKBAY, xid


def lose(slurm_node, lost=True):
    slurm_node.node.gpus[GPU]["live"] = 15 if lost else 0
    slurm_node.node.apply()


def test_a_drain_and_a_resume_with_an_administrators_drain_untouched(slurm, slurm_nodes):
    ours, theirs = slurm_nodes("n1").start(), slurm_nodes("n2").start()
    slurm.drain("n2", "fan; see sickbay: ticket 7")
    for slurm_node in (ours, theirs):
        lose(slurm_node)
    assert ours.is_drained_for("gpu.lost certain").endswith("; GPU fell off the bus")
    assert ours.wait_for_events("action-drain")[0]["scheduler"] == "slurm"
    assert ours.metric("drained") == 1
    theirs.reaches("unhealthy")

    for slurm_node in (ours, theirs):
        lose(slurm_node, False)
    ours.is_resumed()
    theirs.reaches("healthy")
    assert theirs.reason == "fan; see sickbay: ticket 7"
    assert theirs.events("action-") == []


def test_drains_by_nhc_are_taken_over_only_when_asked_and_lifted_only_if_all_is_well(
    slurm, slurm_nodes
):
    healthy, faulty, unasked = every = [slurm_nodes(name) for name in ("n1", "n2", "n3")]
    for slurm_node in every:
        slurm.drain(slurm_node.name, "NHC: check_fs_mount:  /scratch not mounted")
    faulty.start("slurm.take_over_nhc=true", "mounts=[{path: /scratch}]")
    healthy.start("slurm.take_over_nhc=true")
    unasked.start()

    healthy.is_resumed()
    assert "/scratch not mounted" in healthy.wait_for_events("action-take-over")[0]["message"]
    faulty.finds(rule="node.nhc-drain", state="history")
    faulty.is_drained_for("mount.absent")
    assert unasked.reason.startswith("NHC: ")


def test_a_dry_run_says_once_that_it_would_take_over_from_nhc(slurm, n1):
    reason = "NHC: check_fs_mount:  /scratch not mounted"
    slurm.drain("n1", reason)
    n1.start("dry_run=true", "slurm.take_over_nhc=true")
    assert (
        n1.wait_for_events("action-take-over")[0]["message"]
        == f"would take over the drain for {reason}"
    )

    n1.node.write_log(xid(79))  # which has the drain read again
    n1.wait_for_events("action-drain")
    assert n1.run_hook("prolog").returncode == 0
    assert [event["detail"]["dry_run"] for event in n1.events("action-take-over")] == [True]
    assert n1.reason == reason


@pytest.mark.parametrize("nhc", [False, True])
def test_the_hooks_say_each_thing_once_in_a_dry_run(slurm, n1, nhc):
    def run_thrice():
        for hook in ("health", "prolog", "health"):
            assert n1.run_hook(hook, "dry_run=true", "slurm.take_over_nhc=true").returncode == 0
        return [event["event-type"] for event in n1.events("action-")]

    said = ["action-take-over"] if nhc else []
    if nhc:
        slurm.drain("n1", "NHC: check_fs_mount:  /scratch not mounted")
    assert run_thrice() == said
    lose(n1)
    assert run_thrice() == [*said, "action-drain"]
    lose(n1, False)
    poll(lambda: "action-undrain" in run_thrice())
    assert run_thrice() == [*said, "action-drain", "action-undrain"]
    assert not n1.reason.startswith("sickbay")


def test_a_real_run_drains_after_a_dry_run_has_reported_the_drain(n1):
    def drains():
        return [event["detail"]["dry_run"] for event in n1.events("action-drain")]

    n1.node.write_log(xid(109))
    poll(lambda: n1.run_hook("health", "dry_run=true") and drains())
    for _ in range(2):
        n1.run_hook("health", "dry_run=true")
    assert (drains(), len(n1.events("budget-granted")), n1.reason) == ([True], 1, "")

    poll(lambda: n1.run_hook("health") and n1.reason.startswith("sickbay: gpu.xid inferred"))
    assert drains() == [True, False] and len(n1.events("budget-granted")) == 2


def test_a_dry_run_goes_on_after_a_restart_and_still_adopts_a_real_mark(slurm, n1):
    n1.node.write_log(xid(79))
    n1.start("dry_run=true").wait_for_events("action-drain")
    n1.stop()
    n1.start("dry_run=true").shows(lambda result: result.coverage.get("slurm") == "ok")
    n1.stop()
    assert n1.run_hook("health", "dry_run=true").returncode == 0
    assert len(n1.events("action-drain")) == 1

    mark = "filesystem.bad-client inferred remedy=inspect from=event budget=granted"
    slurm.drain("n1", f"sickbay: {mark} subject=filesystem; it stalls")
    assert n1.run_hook("health", "dry_run=true").returncode == 0
    assert n1.events("finding-active")[-1]["detail"]["rule"] == "filesystem.bad-client"


def test_a_drain_that_an_administrator_has_taken_over_is_not_lifted(slurm, n1):
    n1.start().node.write_log(xid(79))
    n1.is_drained_for("gpu.xid certain code=79")
    slurm.drain("n1", "mine now")
    n1.ask({"command": "clear"})
    n1.shows(lambda result: "taken out by somebody else" in result.out)
    assert n1.reason == "mine now"


def test_an_agent_that_lost_its_state_keeps_a_bad_node_drained(n1):
    n1.start().node.write_log(xid(109))
    reason = n1.is_drained_for(
        "gpu.xid inferred code=109 remedy=reset-gpu from=event budget=granted"
    )
    n1.kill()
    shutil.rmtree(n1.node.folder / "state")
    n1.node.log.write_text("")
    n1.start().finds(xid=109, state="active")
    time.sleep(2.5)  # past probation
    assert n1.reason == reason
    n1.ask({"command": "clear"})
    n1.is_resumed()


def test_inferred_findings_drain_one_node_of_three_and_no_cloud_node(slurm, slurm_nodes):
    every = [slurm_nodes(name).start() for name in ("n1", "n2", "n3", "c1")]
    for slurm_node in every:
        slurm_node.node.write_log(xid(109))

    def settled():
        held = [bool(slurm_node.status().matching(held_back=True)) for slurm_node in every]
        return (
            held.count(True) == 3
            and held == [not slurm_node.reason for slurm_node in every]
            and held
        )

    assert poll(settled)[3]
    cloud = every[3]
    assert "CLOUD" in cloud.wait_for_events("budget-held-back")[0]["message"]
    assert cloud.run_hook("prolog").returncode == 0
    cloud.stop()
    cloud.start("slurm.drain_cloud=true").is_drained_for("gpu.xid inferred")


def test_a_stopped_controller_is_no_fault_and_delays_no_verdict(slurm, n1):
    n1.start().shows(lambda result: result.coverage.get("slurm") == "ok")
    with slurm.controller_stopped():
        n1.node.write_log(xid(79))
        n1.reaches("unhealthy")
        assert n1.events("action-") == []
        n1.ask({"command": "clear"})
        assert n1.run_hook("prolog").returncode == 0
        assert n1.status().json["status"] == "healthy"
        n1.node.write_log(xid(48))
    n1.is_drained_for("gpu.xid certain code=48")


def test_a_dry_run_drains_nothing(n1):
    n1.start("dry_run=true").node.write_log(xid(109))
    assert n1.wait_for_events("action-drain")[0]["message"].startswith("would drain")
    assert (n1.run_hook("prolog").returncode, n1.reason) == (0, "")


def test_the_health_check_alone_drains_and_resumes_even_when_runs_overlap(slurm, n1):
    lose(n1)
    line = n1.hook_line("health")
    with ThreadPoolExecutor(6) as threads:
        runs = list(threads.map(lambda _: slurm.run("sh", "-c", line, node="n1"), range(6)))
    assert [run.stderr for run in runs] == [""] * 6
    assert n1.reason.startswith("sickbay: gpu.lost certain")
    assert len(n1.events("action-drain")) == 1

    lose(n1, False)
    slurm.set_hook("health", line)
    n1.is_resumed()


@pytest.mark.parametrize("agent", [False, True])
def test_the_prolog_refuses_a_job_only_after_draining(slurm, n1, agent):
    if agent:
        n1.start("slurm.enabled=false")
    slurm.set_hook("prolog", n1.hook_line("prolog"))
    n1.node.write_log(xid(79))
    job = slurm.submit("sleep 60", "--exclude=n3")
    assert slurm.wait_running(job)["BatchHost"] == "n2"
    assert n1.reason.startswith("sickbay: gpu.xid certain")


def test_the_prolog_lets_a_job_through_unless_it_can_drain_the_node(slurm, n1):
    n1.node.driver["nvmlInit_v2"] = 4
    assert n1.run_hook("prolog").returncode == 0  # unknown
    n1.node.driver.clear()

    slurm.drain("n2", "sickbay: pcie.fatal inferred")
    n1.node.write_log(xid(109))
    assert n1.run_hook("prolog").returncode == 0
    assert n1.events("budget-held-back")
    assert n1.run_hook("prolog", "slurm.bin_dir=/nowhere").stderr == ""  # it does not ask again

    n1.node.write_log(xid(79))
    for setting, cause in [("slurm.bin_dir=/nowhere", "cannot run"), ("no.such=1", "unknown key")]:
        run = n1.run_hook("prolog", setting)
        assert (run.returncode, cause in run.stderr) == (0, True)
    assert n1.reason == ""
    assert n1.run_hook("prolog").returncode == 1


def test_a_prolog_that_overlaps_another_is_refused_too(slurm, n1, tmp_path):
    asking = tmp_path / "asking"
    n1.start(slurm.wrap(tmp_path, "sinfo", f": >{asking}; /bin/sleep 1")).node.write_log(xid(79))
    n1.wait_for_events("action-drain")
    asking.unlink()
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(n1.ask, {"command": "admit"})
        poll(asking.exists)
        assert n1.run_hook("prolog").returncode == 1
        assert first.result()["admit"] is False


def test_a_mark_that_the_agent_has_not_yet_read_outlasts_another_fault(slurm, n1):
    n1.start().shows(lambda result: result.coverage.get("slurm") == "ok")
    mark = "filesystem.bad-client inferred remedy=inspect from=event budget=granted"
    n1.node.write_log(xid(79))
    n1.is_drained_for("gpu.xid")
    slurm.drain("n1", f"sickbay: {mark} subject=filesystem; it stalls")
    lose(n1)
    poll(lambda: "gpu.lost" in n1.reason)
    assert "filesystem.bad-client" in n1.reason


def test_a_hook_is_run_by_its_name_alone(slurm):
    run = slurm.run(BUILD / "sickbay-slurm-epilog")
    assert "the epilog needs SLURM_JOB_ID" in run.stderr


def test_the_epilog_reports_what_a_job_left_and_exits_0(slurm, n1, tmp_path):
    script = f"(setsid {FAKE_JOB} idle &); until [ -e {tmp_path}/end ]; do sleep 0.1; done"
    job = slurm.submit(script, node="n1")
    slurm.wait_running(job)
    (pid,) = poll(
        lambda: slurm.run("pgrep", "-xu", "alice", "fake_job", check=False).stdout.split()
    )
    n1.node.gpus[GPU] |= {"user": pid, "user_mib": 2048}
    slurm.set_hook("epilog", n1.hook_line("epilog"))
    (n1.node.folder / "state").mkdir()
    (tmp_path / "end").touch()

    (event,) = n1.wait_for_events("job-leftovers")
    assert (
        event["message"]
        == f"job {job} left 1 process and 2048 MiB of GPU memory: fake_job (pid {pid})"
    )
    poll(lambda: slurm.job(job)["JobState"] == "COMPLETED")
    assert n1.reason == "" and int(pid) in processes_of("alice")


def test_only_an_operator_drains_a_bad_client_and_only_a_person_returns_it(slurm, n1, tmp_path):
    rows = [
        f"n1,/scratch,2026-07-{day:02}T01:00:00Z,2026-07-{day:02}T01:10:00Z" for day in range(1, 21)
    ]
    (tmp_path / "stalls.csv").write_text("\n".join(["node,filesystem,start,end", *rows]))
    command = (SICKBAY, "stalls", tmp_path / "stalls.csv", "--nodes=50", "--config", "/dev/null")
    assert "bad_client" in slurm.run(*command).stdout and n1.reason == ""
    assert slurm.run(*command, "--drain").stderr == "sickbay: drained n1\n"

    n1.start().finds(rule="filesystem.bad-client", state="active", held_back=False)
    assert n1.reason.startswith("sickbay: filesystem.bad-client inferred")
    n1.ask({"command": "clear"})
    n1.is_resumed()
