"""The Slurm controller's work for one agent, as sdiag counts it. Runs in the Slurm lab."""

import time
from pathlib import Path

from controller_load import WHOLE_TABLE, ControllerLoad, SqueueLog
from measure import Table
from slurm import FAKE_JOB, Slurm
from slurm_node import SlurmNode, poll

PENDING = 10_000
SWEEPS = 20
OFTEN = ("jobs.interval=100ms", "jobs.window=500ms")


def start_jobs(slurm: Slurm) -> str:
    """Three working jobs and an idle one on n1. Returns the idle one."""
    scripts = [f"exec {FAKE_JOB} work {FAKE_JOB}"] * 3 + [f"exec {FAKE_JOB} idle"]
    jobs = [slurm.submit(script, node="n1") for script in scripts]
    for job in jobs:
        slurm.wait_running(job)
    return jobs[-1]


def fill_queue(slurm: Slurm) -> None:
    """Each sbatch makes a record of its own, which the tasks of a pending array would not."""
    submit = f"seq {PENDING} | xargs -P4 -n1 sbatch --quiet --hold --chdir=/ --wrap=true -J"
    slurm.run("sh", "-c", submit, user="bob", timeout=1800)
    assert len(set(slurm.run("squeue", "-h", "-tPD", "-o%A").stdout.split())) == PENDING


def watch(slurm: Slurm, folder: Path, idle: str) -> tuple[float, float, int]:
    """Returns the requests and milliseconds for each sweep, and the requests for the whole table.
    Every sweep asks for the idle job, so that counts the sweeps."""
    folder.mkdir()
    log, agent = SqueueLog(slurm, folder / "bin"), SlurmNode(slurm, folder, "n1")
    load = ControllerLoad(slurm)
    agent.start(*OFTEN, log.setting)
    try:
        for sweep in range(SWEEPS):
            poll(lambda sweep=sweep: log.jobs().count(idle) > sweep)
    finally:
        agent.stop()
    sweeps, counts = log.jobs().count(idle), load.counts()
    return counts.total() / sweeps, load.milliseconds() / sweeps, counts[WHOLE_TABLE]


def watch_empty_node(slurm: Slurm, folder: Path) -> int:
    """Returns the requests about jobs."""
    agent, load = SlurmNode(slurm, folder, "n2"), ControllerLoad(slurm)
    agent.start(*OFTEN)
    try:
        poll(lambda: "sickbay_jobs_stalled{" in agent.get("/metrics").text)
        time.sleep(3)
    finally:
        agent.stop()
    return sum(count for name, count in load.counts().items() if "JOB" in name)


def run(folder: Path, table: Table) -> None:
    slurm = Slurm()
    idle = start_jobs(slurm)
    short_requests, short_ms, _ = watch(slurm, folder / "short", idle)
    fill_queue(slurm)
    requests, ms, tables = watch(slurm, folder / "long", idle)
    on_empty_node = watch_empty_node(slurm, folder)

    load = ControllerLoad(slurm)
    for _ in range(5):
        slurm.run("squeue", "--states=all", "--nodelist=n1")
    bare_ms, bare = load.milliseconds() / 5, load.counts()

    baseline = f"squeue --nodelist {bare[WHOLE_TABLE] / 5:g} each time"
    table.add("controller: whole job tables", tables, 0, "", baseline)
    table.add("controller: job requests, empty node", on_empty_node, 0, "", baseline)
    baseline = f"no queue {short_requests:.1f}, squeue --nodelist {bare.total() / 5:g}"
    table.add("controller: requests for a sweep", requests, 5, "", baseline)
    baseline = f"{ms:.2f} ms, no queue {short_ms:.2f} ms, squeue --nodelist {bare_ms:.1f} ms"
    table.add("controller: time for a sweep", 100 * ms / bare_ms, 10, "%", baseline)
