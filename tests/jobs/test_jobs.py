"""sickbay jobs and the agent on a /proc made of files, for the cases that no lab has."""

import csv
import shutil
import signal

import pytest

from harness import GPU, wait_until

V1 = "4:freezer:/slurm/uid_1000/job_12/step_batch\n1:name=systemd:/system.slice/slurmd.service"
V2 = "0::/system.slice/slurmstepd.scope/job_12/step_0/user/task_0"
SLUID = "0::/system.slice/n1_slurmstepd.scope/sEKNKTV3WPV500/step_0"


@pytest.fixture
def process(node):
    def add(pid, name="sim", state="S", parent=1, uid=1000, **files):
        folder = node.root / f"proc/{pid}"
        folder.mkdir(parents=True)
        fields = [pid, f"({name})", state, parent, *[0] * 15, 1, *[0] * 30]
        files = {
            "stat": " ".join(map(str, fields)),
            "status": f"Name:\tx\nUid:\t{uid}\t0\n",
            "wchan": "do_wait",
            **files,
        }
        for file, text in files.items():
            (folder / file).write_text(text)

    add(1, "init", parent=0, uid=0)
    return add


def run_jobs(node):
    return node.run("jobs", "--json", "--offline", "--window", "100ms")


def states(node):
    return [(job["id"], job["state"], job["advice"]) for job in run_jobs(node).json["jobs"]]


@pytest.mark.parametrize(
    ("files", "mapped_by"),
    [
        ({"cgroup": V1, "environ": "SLURM_JOB_ID=99\0"}, "cgroup"),
        ({"cgroup": V2}, "cgroup"),
        ({"cgroup": f"{SLUID}/user/task_0"}, "cgroup"),
        ({"parent": 10, "environ": "SLURM_JOB_ID=99\0"}, "ancestry"),
        ({"environ": "A=b\0SLURM_JOB_ID=12\0"}, "environment"),
        ({"cgroup": "0::/user.slice/user-1000.slice/user@1000.service/slurm/job_12"}, None),
        ({"parent": 11}, None),
        ({"environ": "SLURM_JOB_ID=12;reboot\0"}, None),
    ],
)
def test_a_process_is_mapped_by_the_surest_means(node, process, files, mapped_by):
    process(10, "slurmstepd", uid=0, cmdline="slurmstepd: [12.0]", cgroup=f"{SLUID}/slurm")
    process(11, "slurmstepd", cmdline="slurmstepd: [12.0]")  # a user's
    process(20, "a) D 1 (b", **files)
    found = [(job["id"], job["mapped_by"], job["state"]) for job in run_jobs(node).json["jobs"]]
    assert found == ([("12", mapped_by, "idle")] if mapped_by else [])


@pytest.mark.parametrize(
    ("state", "files", "wait", "unkillable"),
    [
        ("I", {"wchan": "ptlrpc_set_wait"}, "lustre", True),
        (
            "S",
            {
                "wchan": "wait_woken",
                "stack": "[<0>] wait_woken+0x4/0x6\n[<0>] ll_lookup_it+0x1/0x2 [lustre]\n",
            },
            "lustre",
            True,
        ),
        ("D", {"wchan": "rpc_wait_bit_killable"}, "nfs", False),
        ("D", {"wchan": "d_alloc_parallel"}, "other", True),
        ("D", {"wchan": "os_acquire_rwlock_write"}, "nvidia", True),
        ("S", {"wchan": "fuse_dev_do_read.constprop.0"}, None, False),
        ("S", {"wchan": "ll_rw_block"}, None, False),
    ],
)
def test_what_counts_as_a_stall(node, process, state, files, wait, unkillable):
    process(20, state=state, cgroup=V2, **files)
    (job,) = run_jobs(node).json["jobs"]
    assert (job["state"], job["wait"], job["unkillable"]) == (
        "stalled" if wait else "idle",
        wait,
        unkillable,
    )


@pytest.mark.parametrize(
    ("stalled", "idle", "advice"), [(1, 0, "recheck"), (2, 1, "wait"), (2, 2, "recheck")]
)
def test_a_node_is_stalled_when_two_or_more_and_most_of_its_jobs_are(
    node, process, stalled, idle, advice
):
    for i in range(stalled + idle):
        process(20 + i, state="D" if i < stalled else "S", environ=f"SLURM_JOB_ID={i + 1}\0")
    assert [each for _, state, each in states(node) if state == "stalled"] == [advice] * stalled
    assert run_jobs(node).json["node_stalled"] == (advice == "wait")


def test_another_user_cannot_stall_a_job_by_naming_it(node, process):
    process(19, state="D", uid=1001, environ="SLURM_JOB_ID=12\0")
    process(20, cgroup=V2)
    assert states(node) == [("12", "idle", "none")]


@pytest.mark.parametrize(
    ("gpu", "state"),
    [({"load": 80}, "running"), ({"load": 0}, "idle"), ({}, "unknown"), ({"live": 15}, "unknown")],
)
def test_a_job_is_not_idle_if_its_gpu_is_busy_or_unreadable(node, process, gpu, state):
    process(20, cgroup=V2)
    node.gpus[GPU] |= {"user": 20, **gpu}
    assert states(node) == [("12", state, "none")]


@pytest.mark.parametrize("name", ["slurmd", "slurmd-wlm"])
def test_without_a_controller_only_a_host_with_slurmd_has_no_jobs(node, process, name):
    process(10, name)  # a user's
    result = node.run("jobs", "--offline", "--window", "100ms")
    assert result.code == 0 and "does not run slurmd. Run this on a job's node: srun" in result.out
    process(11, name, uid=0)
    assert node.run("jobs", "--offline", "--window", "100ms").out.endswith(": 0 jobs\n")


def test_processes_that_cannot_be_read_are_unknown(node):
    result = run_jobs(node)
    assert (result.code, result.json["jobs"]) == (2, [])
    assert "cannot open proc" in result.json["error"]


@pytest.fixture
def stalled_agent(node, agent, process):
    """It has reported a stall of two jobs, and their long wait. It has no controller."""
    for job in (12, 13):
        process(job, state="D", environ=f"SLURM_JOB_ID={job}\0")
    node.boot()
    start_sweeps(agent)
    wait_until(lambda: len(agent.events("job-long-wait")) == 2, pause=0.1)
    return agent


def start_sweeps(agent):
    slurm = ("slurm.enabled=true", f"slurm.bin_dir={agent.node.folder}/none")
    agent.start(*slurm, "jobs.interval=100ms", "jobs.window=100ms", "jobs.long_wait=1s")


def exported(node):
    return list(csv.DictReader(node.run("stalls", "--export").out.splitlines()))


@pytest.mark.parametrize("how", ["stop", "kill", "reload"])
def test_a_restart_keeps_a_stall_whole_and_repeats_no_event(node, stalled_agent, how):
    agent = stalled_agent
    waited = agent.metric("job_wait_seconds")
    if how == "reload":
        agent.process.send_signal(signal.SIGHUP)
        agent.wait_for_events("settings-reloaded")
    else:
        getattr(agent, how)()
        start_sweeps(agent)
    wait_until(lambda: "sickbay_job_wait_seconds{" in agent.get("/metrics").text)
    assert agent.metric("job_wait_seconds") >= 1
    wait_until(lambda: agent.metric("job_wait_seconds") > waited + 1, pause=0.1)
    (began,) = agent.events("stall-")
    assert [(row["start"], row["end"]) for row in exported(node)] == [
        (began["detail"]["start"], "")
    ]
    assert len(agent.events("job-stalled")) == 2

    # A sweep may see only one of them gone. It then reports the other again, with new advice.
    for job in (12, 13):
        shutil.rmtree(node.root / f"proc/{job}")
    agent.wait_for_events("stall-ended")
    (row,) = exported(node)
    assert (row["start"], row["jobs_hit"]) == (began["detail"]["start"], "2") and row["end"]
    assert len(agent.events("job-long-wait")) == 2
    active = [event["detail"]["rule"] for event in agent.events("finding-active")]
    assert active.count("filesystem.stall") == 1


def test_a_reboot_ends_a_stall_and_jobs_with_the_same_ids_start_anew(node, stalled_agent):
    agent = stalled_agent
    agent.kill()
    node.boot()
    node.check()  # it saves the state too, with the new boot
    start_sweeps(agent)
    wait_until(lambda: len(agent.events("job-long-wait")) == 4, pause=0.1)
    told = [(event["event-type"], event["detail"]["outcome"]) for event in agent.events("stall-")]
    assert told == [("stall-began", ""), ("stall-ended", "unfinished"), ("stall-began", "")]
