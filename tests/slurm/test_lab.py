"""The lab itself, so that a failure elsewhere can be blamed on sickbay."""

import pytest
from slurm import FAKE_JOB, waiting_for_fuse

from harness import wait_until


def test_a_user_reaches_a_node_by_srun_and_by_ssh(slurm):
    array = slurm.submit(f"exec {FAKE_JOB} idle", "--array=1-2", "--comment=two words", node="n2")
    job = slurm.wait_running(f"{array}_2")
    assert (job["ArrayTaskId"], job["NodeList"], job["Comment"]) == ("2", "n2", "two words")

    for way in (("srun", "--overlap", f"--jobid={job['JobId']}"), ("ssh", "-oBatchMode=yes", "n2")):
        assert slurm.run(*way, "hostname", user="alice").stdout == "n2\n"


def test_hooks_run_and_a_cloud_node_drains(slurm, tmp_path):
    calls = tmp_path / "calls"
    calls.touch()
    hooks = ("health", "prolog", "epilog")
    for hook in hooks:
        slurm.set_hook(hook, f"echo {hook}@$SLURMD_NODENAME >>{calls}")
    slurm.submit("true", user="bob", node="c1")
    wait_until(lambda: {f"{hook}@c1" for hook in hooks} <= set(calls.read_text().split()))

    assert slurm.node("n1") == ({"idle"}, "")
    slurm.drain("c1", "a | b")
    assert slurm.node("c1").state >= {"cloud", "drain"}
    assert slurm.node("c1").reason == "a | b"
    with slurm.controller_stopped():
        assert slurm.run("timeout", "0.5", "sinfo", check=False).returncode == 124


@pytest.mark.slurm_version
def test_a_node_that_starts_without_a_gpu_is_invalid(slurm):
    job = slurm.run("srun", "-w", "n2", "--gres=gpu:2", "printenv", "CUDA_VISIBLE_DEVICES")
    assert job.stdout == "0,1\n"
    slurm.remove_gpu("n2")
    slurm.restart_slurmd("n2")
    state, reason = slurm.node("n2")
    assert state >= {"drain", "invalid_reg"}
    assert reason == "gres/gpu count reported lower than configured (1 < 2)"


def test_jobs_stall_and_go_on(slurm, stallfs):
    slurm.wait_running(slurm.submit(f"exec {FAKE_JOB} work {stallfs.path}/data"))
    stallfs.stall_reads()
    wait_until(lambda: waiting_for_fuse("alice"))
    slurm.run("stat", "--file-system", stallfs.path)

    ticker = "exec python3 -uc 'import time\nfor i in range(2000): print(i); time.sleep(0.05)'"
    slurm.submit(ticker, "-o", stallfs.path / "log", user="bob")
    wait_until(stallfs.log.read_text)
    stallfs.stall()
    wait_until(lambda: waiting_for_fuse("bob"))

    before = stallfs.log.read_text()
    stallfs.answer()
    wait_until(lambda: stallfs.log.read_text() != before and not waiting_for_fuse("alice"))
