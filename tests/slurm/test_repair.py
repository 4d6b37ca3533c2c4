"""Repair on a real Slurm. Its RebootProgram and the reset command only write to a file."""

import time

import pytest
from controller_load import WHOLE_TABLE, ControllerLoad
from slurm import FAKE_JOB
from slurm_node import poll

from fake_repair import DOUBLE_BIT, OFF_THE_BUS, QUICK
from harness import GPU

REBOOT = (*QUICK, "repair.reboot=true")


def show_steps(fake, slurm):
    """Adds the lab's slurmstepds, of every node, to the node's own /proc."""
    for pid in slurm.run("pgrep", "-x", "slurmstepd").stdout.split():
        (fake.node.root / f"proc/{pid}").symlink_to(f"/proc/{pid}")


def test_a_diskless_node_reboots_after_its_job_stays_drained_and_stops_at_the_cap(fakes, slurm):
    fake = fakes("n1")
    n1 = fake.agent.start(*REBOOT, "repair.attempts=1")
    job = slurm.submit(f"exec {FAKE_JOB} idle", node="n1")
    slurm.wait_running(job)
    show_steps(fake, slurm)
    slurm.run("sinfo")  # from here on, a request for this node alone may show it as mixed
    fake.node.write_log(OFF_THE_BUS)
    fake.wait_for_event(f"the reboot waits: the node is in use by job {job}")
    assert (fake.ran, slurm.job(job)["JobState"]) == ([], "RUNNING")

    slurm.run("scancel", job)
    fake.has_run("reboot")
    n1.kill()
    slurm.boot("n1")
    assert slurm.node("n1").state == {"idle", "drain"}
    fake.boot(*REBOOT, "repair.attempts=1", diskless=True)
    n1.is_resumed()
    assert "reboot for gpu.xid.79" in fake.node.run("explain").out

    fake.node.write_log(OFF_THE_BUS)
    assert fake.wait_for_handover().endswith("has used all its attempts for 7 days")
    assert fake.ran == ["reboot"]


@pytest.mark.slurm_version
def test_a_node_that_a_restarted_controller_refuses_is_rebooted(fakes, slurm):
    fake = fakes("n1")
    n1 = fake.agent.start()
    fake.node.write_log(OFF_THE_BUS)
    n1.is_drained_for("gpu.xid")
    n1.stop()
    slurm.remove_gpu("n1")
    slurm.stop_slurmd("n1")  # if it answered the new controller, the node would be idle
    slurm.run("scontrol", "reconfigure")
    slurm.restart_slurmd("n1")
    assert "invalid_reg" in slurm.node("n1").state

    n1.start(*REBOOT)
    fake.has_run("reboot")
    n1.kill()
    slurm.restore_gpu("n1")
    slurm.boot("n1")
    assert slurm.node("n1").state == {"idle", "drain"}
    fake.boot(*REBOOT)
    n1.is_resumed()


def test_jobs_are_evicted_after_the_deadline_and_the_gpu_is_reset(fakes, slurm):
    fake = fakes("n1")
    fake.agent.start(*fake.settings("reset"), "repair.evict=true", "repair.evict_after=2s")
    jobs = [
        slurm.submit(f"exec {FAKE_JOB} idle", option, node=node)
        for option, node in (("--requeue", "n1"), ("--no-requeue", "n1"), ("--requeue", "n2"))
    ]
    for job in jobs:
        slurm.wait_running(job)
    show_steps(fake, slurm)
    load = ControllerLoad(slurm)
    fake.hold()
    began = time.monotonic()
    fake.node.write_log(DOUBLE_BIT)
    fake.wait_for_event("evicting the node's work for gpu.xid.48")
    assert time.monotonic() - began > 2

    fake.has_run(f"reset {GPU}")
    assert [slurm.job(job)["JobState"] for job in jobs] == ["PENDING", "CANCELLED", "RUNNING"]
    assert " repair=resetting " in fake.agent.reason
    fake.release()
    fake.agent.is_resumed()
    assert load.counts()[WHOLE_TABLE] == 0


@pytest.mark.slurm_version
def test_a_job_with_no_step_here_delays_a_repair_and_is_evicted(fakes, slurm):
    fake = fakes("n2")
    job = slurm.submit(f"exec {FAKE_JOB} idle", "--nodelist=n[1-2]", "--requeue")
    assert slurm.wait_running(job)["BatchHost"] == "n1"
    load = ControllerLoad(slurm)
    fake.agent.start(*fake.settings("reset"))
    fake.hold()
    fake.node.write_log(DOUBLE_BIT)
    fake.wait_for_event("the reset waits: the node is in use by a job that has no step here")
    assert (fake.ran, load.counts()[WHOLE_TABLE]) == ([], 0)

    fake.agent.stop()
    fake.agent.start(*fake.settings("reset"), "repair.evict=true", "repair.evict_after=1s")
    fake.has_run(f"reset {GPU}")
    assert (slurm.job(job)["Restarts"], load.counts()[WHOLE_TABLE]) == ("1", 1)
    fake.release()
    fake.agent.is_resumed()


@pytest.mark.parametrize(
    ("words", "state"),
    [(("scontrol", "suspend"), "SUSPENDED"), (("scancel", "--signal=STOP"), "STOPPED")],
)
def test_suspended_and_stopped_jobs_are_evicted_too(fakes, slurm, words, state):
    fake = fakes("n1")
    fake.agent.start(*fake.settings("reset"), "repair.evict=true", "repair.evict_after=1s")
    options = ("--requeue", "--no-requeue")
    jobs = [slurm.submit(f"exec {FAKE_JOB} idle", option, node="n1") for option in options]
    for job in jobs:
        slurm.wait_running(job)
        slurm.run(*words, job)
    poll(lambda: all(slurm.job(job)["JobState"] == state for job in jobs))
    show_steps(fake, slurm)

    fake.hold()
    fake.node.write_log(DOUBLE_BIT)
    fake.has_run(f"reset {GPU}")
    assert [slurm.job(job)["JobState"] for job in jobs] == ["PENDING", "CANCELLED"]
    fake.release()
    fake.agent.is_resumed()


def test_one_node_is_repaired_at_a_time(fakes):
    both = [fakes("n1"), fakes("n2")]
    for fake in both:
        fake.hold()
        fake.agent.start(*fake.settings("reset"))
    for fake in both:
        fake.node.write_log(DOUBLE_BIT)

    (first,) = poll(lambda: [fake for fake in both if fake.ran])
    (second,) = (fake for fake in both if fake is not first)
    second.wait_for_event("as many nodes as repair.nodes allows are in repair")
    time.sleep(2)
    assert second.ran == []
    first.release()
    second.release()
    second.has_run(f"reset {GPU}")


def test_a_node_that_an_administrator_has_drained_is_left_alone(fakes, slurm):
    fake = fakes("n1")
    slurm.drain("n1", "new cables")
    fake.agent.start(*REBOOT)
    fake.node.write_log(OFF_THE_BUS)
    fake.wait_for_event("the reboot waits: somebody else has taken the node out")
    assert (fake.ran, slurm.node("n1")) == ([], ({"idle", "drain"}, "new cables"))
