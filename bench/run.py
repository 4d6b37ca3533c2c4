"""Measures each speed and memory target, and its baseline. Fails if a target is missed."""

import sys
import tempfile
from pathlib import Path

import bench_agent
import bench_check
import bench_fleet
import bench_jobs
import bench_kubernetes
import bench_nhc
import bench_replay
import bench_scale
import bench_scan
from measure import Table

BENCHES = {
    "scan": bench_scan.run,
    "scale": bench_scale.run,
    "check": bench_check.run,
    "nhc": bench_nhc.run,
    "agent": bench_agent.run,
    "jobs": bench_jobs.run,
    "fleet": bench_fleet.run,
    "replay": bench_replay.run,
    "kubernetes": bench_kubernetes.run,
}


def main(names: list[str]) -> int:
    table = Table()
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            BENCHES[name](Path(folder), table)
    return 1 if table.missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
