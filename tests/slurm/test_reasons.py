"""What Slurm itself does to a drain and its reason. test_drainer.c has the many cases."""

import os
import shutil

import pytest
from slurm import FAKE_JOB, waiting_for_fuse
from slurm_node import poll

from fake_repair import OFF_THE_BUS, QUICK
from harness import GPU, wait_until, xid

REBOOT = (*QUICK, "repair.reboot=true")
FEW_GPUS = "gres/gpu count reported lower than configured (1 < 2)"
RETURNED = "no longer drained by sickbay"


def lose_gpu(slurm, fake):
    fake.set_gpu(live=15)
    slurm.remove_gpu(fake.agent.name)


def restore_gpu(slurm, fake):
    fake.set_gpu(live=0)
    slurm.restore_gpu(fake.agent.name)


def actions(agent):
    return [event["event-type"].removeprefix("action-") for event in agent.events("action-")]


def read_slurm(agent):
    """Makes an unhealthy node's agent read its state, without the wait of up to 10 s."""
    agent.ask({"command": "admit"})


@pytest.mark.slurm_version
def test_a_node_loses_a_gpu_and_its_reason_and_is_repaired_and_returned(slurm, fakes, tmp_path):
    overwrites = slurm.version != "22.05"
    fake = fakes("n1")
    n1 = fake.agent.start(*REBOOT)
    script = f"until [ -e {tmp_path}/end ]; do sleep 0.1; done"
    slurm.wait_running(slurm.submit(script, node="n1"))
    lose_gpu(slurm, fake)
    fake.wait_for_event("the reboot waits: the node is in use by")
    slurm.restart_slurmd("n1")
    assert "invalid_reg" in slurm.node("n1").state
    (tmp_path / "end").touch()
    fake.has_run("reboot")
    assert (f"; Slurm reported: {FEW_GPUS}" in n1.reason) == overwrites

    # At boot, slurmd starts first before the GPU is ready, and then again.
    n1.kill()
    slurm.restart_slurmd("n1", "-b")
    restore_gpu(slurm, fake)
    slurm.boot("n1")
    assert slurm.node("n1").state == {"idle", "drain"}
    assert (n1.reason == FEW_GPUS) == overwrites
    fake.boot(*REBOOT)
    n1.is_resumed()

    job = slurm.run("srun", "-w", "n1", "--gres=gpu:2", "printenv", "CUDA_VISIBLE_DEVICES")
    assert (job.stdout, fake.ran) == ("0,1\n", ["reboot"])
    n1.wait_for_events("action-undrain")
    assert actions(n1) == ["drain", *["take-over"] * overwrites, "reboot", "undrain"]


def test_a_drain_by_slurm_for_a_lost_gpu_is_taken_over_and_ends_when_slurm_allows(slurm, fakes):
    fake = fakes("n1")
    n1 = fake.agent.start()
    n1.shows(lambda result: result.coverage.get("slurm") == "ok")
    n1.stop()
    lose_gpu(slurm, fake)
    slurm.restart_slurmd("n1")
    assert n1.reason == FEW_GPUS
    assert n1.start().is_drained_for("gpu.lost certain").endswith(FEW_GPUS)

    restore_gpu(slurm, fake)
    assert "restart slurmd" in n1.is_drained_for("recovered, but")
    slurm.restart_slurmd("n1")
    n1.is_resumed()
    assert GPU in n1.wait_for_events("action-undrain")[0]["message"]


def test_an_administrators_reason_between_ours_and_slurms_keeps_the_node_out(slurm, n1):
    n1.start().node.write_log(OFF_THE_BUS)
    n1.is_drained_for("gpu.xid")
    slurm.drain("n1", "new cables")
    read_slurm(n1)
    n1.stop()
    slurm.remove_gpu("n1")
    slurm.restart_slurmd("n1")
    slurm.restore_gpu("n1")
    slurm.restart_slurmd("n1")

    n1.start().ask({"command": "clear"})
    n1.stop()
    assert n1.run_hook("health").returncode == 0
    assert slurm.node("n1") == ({"idle", "drain"}, FEW_GPUS)


def test_a_mark_is_written_back_after_a_task_could_not_be_killed(slurm, n1, stallfs):
    with slurm.configured("UnkillableStepTimeout=1\n"):
        slurm.restart_slurmd("n1")  # or it might start the job before it has read that
        job = slurm.submit(f"exec {FAKE_JOB} work {stallfs.path}/data", node="n1")
        slurm.wait_running(job)
        n1.node.write_log(OFF_THE_BUS)
        n1.run_hook("health")
        n1.is_drained_for("gpu.xid")
        stallfs.stall_reads()
        poll(lambda: waiting_for_fuse("alice"))
        # A task can be killed until stallfs has taken its request. It takes them in order.
        os.statvfs(stallfs.path)
        slurm.run("scancel", job)
        poll(lambda: n1.reason == "Kill task failed")
        stallfs.answer()
    n1.run_hook("health")
    assert n1.is_drained_for("gpu.xid").endswith("; Slurm reported: Kill task failed")


def test_a_mark_left_by_a_resume_holds_no_place_and_lifts_no_later_down(
    slurm, slurm_nodes, tmp_path, monkeypatch
):
    n1, n2 = slurm_nodes("n1"), slurm_nodes("n2")
    mark = "sickbay: gpu.xid inferred state=probation budget=granted subject=gpu; Xid 109"
    slurm.drain("n1", mark)
    slurm.resume("n1")
    n2.start().node.write_log(xid(109))
    n2.is_drained_for("gpu.xid inferred code=109 remedy=reset-gpu from=event budget=granted")
    n2.ask({"command": "clear"})
    n2.is_resumed()
    assert (slurm.node("n1").reason, slurm.node("n2").reason) == (mark, RETURNED)

    slurm.stop_slurmd("n1")
    # The short MessageTimeout is for the controller. The test's own commands keep the usual one.
    monkeypatch.setenv("SLURM_CONF", str(shutil.copy(slurm.conf, tmp_path)))
    with slurm.configured("SlurmdTimeout=3\nMessageTimeout=2\n"):
        poll(lambda: n1.reason == f"{mark} : Not responding")
    n1.start()
    poll(lambda: n1.reason == "Not responding")
    assert n1.status().findings == [] and "down" in slurm.node("n1").state


@pytest.mark.slurm_version
def test_a_diskless_node_that_comes_back_after_its_reboot_timed_out_returns(slurm, fakes):
    fake = fakes("n1")
    n1 = fake.agent.start(*REBOOT)
    fake.node.write_log(OFF_THE_BUS)
    fake.has_run("reboot")
    n1.kill()
    slurm.stop_slurmd("n1")
    with slurm.configured("ResumeTimeout=1\n"):
        wait_until(lambda: n1.reason.endswith(" : reboot timed out"), pause=0.2, timeout=90)
    assert ("drain" in slurm.node("n1").state) == (slurm.version != "22.05")

    slurm.restart_slurmd("n1", "-b")
    assert "down" in slurm.node("n1").state
    fake.boot(*REBOOT, diskless=True)
    n1.is_resumed()
    assert "reboot for gpu.xid.79" in fake.node.run("explain").out
    assert fake.ran == ["reboot"]


@pytest.mark.slurm_version
def test_a_node_that_is_powered_down_is_not_rebooted_and_is_checked_when_it_is_on(slurm, fakes):
    fake = fakes("n1")
    job = slurm.submit(f"exec {FAKE_JOB} idle", node="n1")
    slurm.wait_running(job)
    n1 = fake.agent.start(*REBOOT)
    fake.node.write_log(OFF_THE_BUS)
    n1.is_drained_for("gpu.xid")
    with slurm.configured("SuspendTimeout=600\n"):
        slurm.run("scontrol", "update", "nodename=n1", "state=power_down_asap")
        fake.wait_for_event("the reboot waits: Slurm's power saving is turning the node off or on")
        slurm.run("scancel", job)
        poll(lambda: "powering_down" in slurm.node("n1").state)
        read_slurm(n1)
        poll(lambda: slurm.node("n1").reason in (RETURNED, ""))  # 22.05 removes it
        assert "drain" not in slurm.node("n1").state
        n1.stop()
        slurm.stop_slurmd("n1")
        slurm.resume("n1")  # ends the wait for SuspendTimeout

    slurm.run("scontrol", "update", "nodename=n1", "state=power_up")
    poll(lambda: "powering_up" in slurm.node("n1").state)
    fake.boot(*REBOOT, "recovery.probation=1h")
    assert " state=probation " in n1.is_drained_for("gpu.xid")
    slurm.boot("n1")
    n1.ask({"command": "clear"})
    n1.is_resumed()
    assert fake.ran == [] and "reboot" not in actions(n1)


@pytest.mark.slurm_version
def test_a_diskless_node_is_not_rebooted_if_slurm_could_remove_its_mark(slurm, fakes):
    fake = fakes("n1")
    fake.set_state_filesystem("tmpfs")
    with slurm.configured("ReturnToService=2\n"):
        fake.agent.start(*REBOOT)
        fake.node.write_log(OFF_THE_BUS)
        if slurm.version != "22.05":
            fake.has_run("reboot")
            return
        fake.wait_for_event("the reboot waits: nothing would count it")
        assert fake.ran == []
    fake.has_run("reboot")
