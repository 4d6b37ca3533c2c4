"""What Slurm waits for: the prolog with an agent, and a reading of many processes."""

import resource
import statistics
import subprocess
from pathlib import Path

from bench_agent import running
from measure import Command, Table, medians

from harness import BUILD, SICKBAY, environment

PROCESSES = 2000
JOBS = 50


def prolog(folder: Path, table: Table) -> None:
    """On a healthy node, where the agent answers without asking a controller."""
    with running(folder) as agent:
        command = [SICKBAY, "slurm", "prolog", "--config", "/dev/null", *agent.node.options]
        ours, bare = medians([command, ["true"]], 201)
    table.add("prolog, with an agent", ours * 1000, 5, "ms", f"true {bare * 1000:.1f} ms")


def cpu_seconds(command: Command) -> float:
    """Includes the CPU time of the children that the command has waited for."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, stdout=subprocess.PIPE, env=environment(), check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def sweep(table: Table) -> None:
    sleepers = [
        subprocess.Popen(["sleep", "120"], env=environment({"SLURM_JOB_ID": str(1 + i % JOBS)}))
        for i in range(PROCESSES)
    ]
    try:
        ours = [
            SICKBAY,
            "jobs",
            "--json",
            "--offline",
            "--window",
            "100ms",
            "--config",
            "/dev/null",
        ]
        rounds = [(cpu_seconds(ours), cpu_seconds([BUILD / "tests/bare_sweep"])) for _ in range(15)]
    finally:
        for sleeper in sleepers:
            sleeper.kill()
            sleeper.wait()
    mine, bare = (statistics.median(times) for times in zip(*rounds, strict=True))
    baseline = f"{mine * 1000:.0f} ms of CPU, a bare loop {bare * 1000:.0f} ms"
    table.add(f"sweep of {PROCESSES} processes", mine / bare, 1.5, "x", baseline)


def run(folder: Path, table: Table) -> None:
    prolog(folder / "prolog", table)
    sweep(table)
