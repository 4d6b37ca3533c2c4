"""Timing, peak memory, and the table of results."""

import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from harness import environment

Command = Sequence[str | Path]


class Table:
    def __init__(self) -> None:
        self.missed = 0

    def add(self, what: str, value: float, limit: float, unit: str, baseline: str) -> None:
        self.missed += value > limit
        verdict = "MISSED" if value > limit else "ok"
        print(
            f"{what:<40}{value:8.2f} {unit:<7} limit {limit:<5g}{verdict:<8}{baseline}", flush=True
        )


def seconds(command: Command, env: dict[str, str] | None = None) -> float:
    """Output goes to a pipe, because grep stops at its first match when given /dev/null."""
    start = time.perf_counter()
    process = subprocess.run(command, capture_output=True, env=environment(env))
    elapsed = time.perf_counter() - start
    assert process.returncode in (0, 1), (command, process.stderr)
    return elapsed


def medians(
    commands: Sequence[Command], runs: int, env: dict[str, str] | None = None
) -> list[float]:
    """Alternates between the commands, after one round to warm the cache."""
    rounds = [[seconds(command, env) for command in commands] for _ in range(runs + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def peak_mib(command: Command) -> float:
    timed = ["/usr/bin/time", "-f", "%M", *command]
    process = subprocess.run(timed, capture_output=True, text=True, env=environment())
    return int(process.stderr.split()[-1]) / 1024
