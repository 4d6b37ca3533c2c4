"""Jobs, stalls and orphans under proctrack/cgroup, as `sickbay jobs` and the agent see them."""

import json
from collections import namedtuple

import pytest
from machine import PATIENT
from qemu import TIMEOUT_S

from harness import wait_until

# The stand-ins end at an alarm, which may come too soon for an emulated machine.
NO_ALARM = "env --ignore-signal=ALRM"
READER = f"{NO_ALARM} /usr/local/bin/fake_job work /stalls/data"
SWEEPS = {"interval": "3s", "min_age": "0s"}

Job = namedtuple("Job", "id worker")


@pytest.fixture(scope="module")
def installed(module_machine):
    module_machine.install("sickbay")
    module_machine.run(f"mkdir /stalls; systemd-run -u stallfs {NO_ALARM} stallfs /stalls /run/out")
    module_machine.await_true("[ -e /stalls/data ]")
    return module_machine


@pytest.fixture
def node(installed):
    """With no job, no agent running and no history."""
    yield installed
    print(installed.run("ps -ww --deselect --ppid 2 -o pid,ppid,user,wchan:20,cgroup:80,args"))
    installed.run("systemctl kill --signal=USR2 stallfs; systemctl stop sickbayd")
    installed.run("rm -rf /var/lib/sickbay /run/sickbay")
    installed.slurm.run("scancel", "--partition=lab")
    installed.slurm.await_state("idle")


def start_agent(node, **jobs):
    node.configure(PATIENT | {"slurm": {"enabled": True}, "jobs": SWEEPS | jobs})
    node.start_agent("slurm.conf")
    node.await_source("jobs")


def start_job(node, command, user="alice"):
    """Starts a job that sleeps, with a worker that runs the command. Only its cgroup links the
    worker to the job: it has no environment, and its parent is process 1."""
    job = node.slurm.submit(
        f"env -i setsid --fork sh -c 'echo $$ >/tmp/worker'$SLURM_JOB_ID'; exec env -i {command}'\n"
        "exec sleep infinity",
        user=user,
    )
    node.await_true(f"cd /proc/$(cat /tmp/worker{job}) && grep -x 'fake_job\\|sleep' comm")
    worker = int(node.run(f"cat /tmp/worker{job}"))
    node.await_true(f"[ $(ps -o ppid= {worker}) = 1 ]")
    assert node.run(f"cat /proc/{worker}/environ") == ""
    assert f"slurmstepd.scope/job_{job}/step_batch/" in node.run(f"cat /proc/{worker}/cgroup")
    return Job(job, worker)


def await_jobs(node, user, states):
    """Waits until `sickbay jobs` gives the user these states, by job. Returns its report."""

    def report():
        print(printed := node.run(f"runuser -u {user} -- sickbay jobs --json"))
        found = json.loads(printed)
        seen = {job["id"]: job["state"] for job in found["jobs"]}
        is_whole = not (found["error"] or found["controller_error"])
        return is_whole and seen == {job.id: state for job, state in states.items()} and found

    return wait_until(report, timeout=TIMEOUT_S)


def fields(job, *keys):
    return tuple(job[key] for key in keys)


def await_details(node, event_type, count):
    """Waits for this many events of the type. Returns the detail of each."""

    def details():
        found = [event["detail"] for event in node.events(event_type)]
        return len(found) >= count and found

    return wait_until(details, 0.5, TIMEOUT_S)


def test_a_process_belongs_to_a_job_while_it_is_in_the_jobs_cgroup(node):
    job = start_job(node, READER)
    for user in "root", "alice":
        (seen,) = await_jobs(node, user, {job: "running"})["jobs"]
        assert fields(seen, "mapped_by", "processes", "name") == ("cgroup", 2, "sbatch")

    # As the manual advises on a login node. The step that asks is not counted.
    step = ("srun", f"--jobid={job.id}", "--overlap", "-N1", "-n1", "sickbay", "jobs", "--json")
    (seen,) = json.loads(node.slurm.run(*step, user="alice"))["jobs"]
    assert fields(seen, "id", "mapped_by", "processes") == (job.id, "cgroup", 2)

    node.run(f"echo {job.worker} >/sys/fs/cgroup/cgroup.procs")
    report = await_jobs(node, "root", {job: "idle"})
    assert (report["jobs"][0]["processes"], report["orphans"]) == (1, [])
    node.run(f"kill {job.worker}")


def test_a_stall_is_found_in_the_jobs_cgroups(node):
    alices, bobs = (start_job(node, READER, user) for user in ("alice", "bob"))
    start_agent(node)
    node.run("systemctl kill --signal=USR1 stallfs")

    as_root = await_jobs(node, "root", {alices: "stalled", bobs: "stalled"})
    as_alice = await_jobs(node, "alice", {alices: "stalled", bobs: "unknown"})
    assert as_root["node_stalled"] and as_alice["node_stalled"]
    swept = await_details(node, "job-stalled", 2)
    assert {job["id"] for job in swept} == {alices.id, bobs.id}
    own = (job for job in as_alice["jobs"] if job["id"] == alices.id)
    for seen in (*as_root["jobs"], *own, *swept):
        assert fields(seen, "mapped_by", "filesystem", "wait") == ("cgroup", "/stalls", "fuse")
        assert fields(seen, "processes", "waiting", "advice") == (2, 1, "wait")
        assert seen["unkillable"]  # Slurm would wait for every process in the cgroup

    node.run("systemctl kill --signal=USR2 stallfs")
    assert {job["id"] for job in await_details(node, "job-recovered", 2)} == {alices.id, bobs.id}
    (stall,) = await_details(node, "stall-ended", 1)
    assert fields(stall, "filesystem", "jobs_hit") == ("/stalls", 2)


def test_what_a_killed_slurmstepd_leaves_in_the_cgroup_is_an_orphan(node):
    node.run("systemd-run --unit=bystander --uid=alice env -i sleep infinity")
    job = start_job(node, "env --ignore-signal=TERM sleep infinity")
    start_agent(node, end_orphans=True)
    node.stop_agent()  # it has seen the job, and must not end the orphan before we have looked

    step = f"/sys/fs/cgroup/system.slice/*slurmstepd.scope/job_{job.id}/step_batch"
    node.run(f"kill -KILL $(cat {step}/slurm/cgroup.procs)")
    node.slurm.run("scancel", job.id)
    node.slurm.await_state("idle")
    left = {(job.id, int(pid)) for pid in node.run(f"cat {step}/user/*/cgroup.procs").split()}
    assert job in left
    for user in "root", "alice":
        orphans = await_jobs(node, user, {})["orphans"]
        assert {fields(orphan, "job_id", "pid") for orphan in orphans} == left

    node.start_agent()
    node.await_true(f"[ ! -e /proc/{job.worker} ]")
    ended = await_details(node, "action-end-orphan", len(left))
    assert sorted(fields(orphan, "job_id", "pid") for orphan in ended) == sorted(left)
    node.run("systemctl is-active bystander")
