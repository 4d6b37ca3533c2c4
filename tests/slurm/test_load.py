"""The controller is asked for one node's jobs one by one, and never for its whole job table."""

import json
import subprocess

import pytest
from controller_load import ONE_JOB, WHOLE_TABLE, ControllerLoad, SqueueLog
from slurm import FAKE_JOB, sleeping_workers
from slurm_node import QUICK, poll

from gpu_jobs import start_job
from harness import SICKBAY

WORK = f"{FAKE_JOB} work {FAKE_JOB}"
JOBS = (SICKBAY, "jobs", "--config", "/dev/null", "--window", "100ms")


def wait_for_worker(slurm, job):
    """Returns the job's own id. During an exec, it has no environment to show its node."""
    own_id = slurm.wait_running(job)["JobId"]
    poll(lambda: sleeping_workers(own_id))
    return own_id


def start(slurm, script, *options):
    return wait_for_worker(slurm, slurm.submit(script, *options, node="n1"))


@pytest.mark.slurm_version
def test_a_sweep_asks_only_for_what_may_have_changed(slurm, slurm_nodes, tmp_path):
    idle = start(slurm, f"exec {FAKE_JOB} idle")
    array = slurm.submit(f"exec {WORK}", "--array=0-1", node="n1")
    tasks = [wait_for_worker(slurm, f"{array}_{i}") for i in range(2)]
    slurm.submit("true", "--hold")
    load = ControllerLoad(slurm)

    empty, busy = (SqueueLog(slurm, tmp_path / name) for name in ("empty", "busy"))
    n2 = slurm_nodes("n2").start(*QUICK, empty.setting)
    poll(lambda: "sickbay_jobs_stalled{" in n2.get("/metrics").text)
    assert empty.path.read_text() == ""
    n2.stop()

    unknown = ("env", "SLURM_JOB_ID=999999", FAKE_JOB, "idle")
    with subprocess.Popen(slurm.command(*unknown, user="bob", node="n1")) as orphan:
        try:
            n1 = slurm_nodes("n1").start(*QUICK, busy.setting)
            poll(lambda: "999999" in busy.jobs() and busy.jobs()[-3:] == [idle] * 3)
        finally:
            orphan.kill()
    assert set(busy.jobs()) == {idle, *tasks, "999999"} and busy.jobs().count("999999") == 1

    asked = busy.jobs().count(tasks[0])
    slurm.run("scontrol", "suspend", f"{array}_0")
    poll(lambda: busy.jobs().count(tasks[0]) > asked)

    parts = ("--nodelist=n3", ":", "--nodelist=n1")
    mixed = slurm.submit(f"srun --het-group=1 {WORK}", "--job-name=parts", *parts)

    def names():
        report = json.loads(n1.jobs().stdout)
        return {job["id"]: job["name"] for job in report["jobs"] if job["name"]}

    poll(lambda: set(names()) == {idle, f"{array}_0", f"{array}_1", f"{mixed}+1"})
    assert load.counts()[ONE_JOB] > 0 and load.counts()[WHOLE_TABLE] == 0
    slurm.run("squeue", "--nodelist=n1")
    assert load.counts()[WHOLE_TABLE] == 1


def test_jobs_are_found_by_their_cgroups_and_other_nodes_jobs_are_orphans(slurm, node):
    v1, v2 = (start(slurm, f"exec {FAKE_JOB} idle", "--job-name=sim") for _ in range(2))
    elsewhere = slurm.submit(f"exec {FAKE_JOB} idle", node="n2")
    slurm.wait_running(elsewhere)
    for pid, job in enumerate((v1, v2, elsewhere), 20):
        start_job(node, job, pid=pid)
        (node.root / f"proc/{pid}/environ").unlink()
    (node.root / "proc/20/cgroup").write_text(f"4:freezer:/slurm/uid_1000/job_{v1}/step_0")
    start_job(node, 2**31, pid=30)  # only in an environment; squeue fails for this id
    (node.root / "proc/30/cgroup").unlink()

    settings = ("--set", "node=n1", "--set", f"slurm.conf={slurm.conf}")
    report = node.run("jobs", "--json", "--window", "100ms", *settings).json
    found = {job["id"]: (job["name"], job["mapped_by"]) for job in report["jobs"]}
    assert found == dict.fromkeys((v1, v2), ("sim", "cgroup"))
    assert [orphan["job_id"] for orphan in report["orphans"]] == [elsewhere]


@pytest.mark.slurm_version
def test_jobs_says_where_to_run_it_on_a_login_node(slurm):
    job = start(slurm, f"exec {FAKE_JOB} idle")
    shell = {"SLURM_JOB_ID": job}  # as under salloc
    said = slurm.run(*JOBS, user="alice", env=shell).stdout
    sentence, command = said.split(": ")
    assert sentence == "ctl is not a Slurm compute node. Run this on a job's node"
    report = json.loads(slurm.run(*JOBS, "--json").stdout)
    assert (report["compute_node"], report["jobs"], report["error"]) == (False, [], None)

    words = command.replace("JOB", job).split()
    assert slurm.run(*words, user="alice").stdout.startswith("n1: 1 job\n")
    assert slurm.run(*JOBS, node="n2").stdout == "n2: 0 jobs\n"
    slurm.run("salloc", "--no-shell", "--nodelist=n2", user="alice")
    assert "allocated to a job that has no process here" in slurm.run(*JOBS, node="n2").stdout
