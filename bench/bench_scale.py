"""Each reader of files at a usual size, and at ten times that."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from bench_scan import message
from measure import Table, medians, peak_mib

from harness import REPO, SICKBAY

LINEAR = 12  # the limit on the ratio of the times: 10, plus a margin for a busy machine


def syslog(rng: random.Random, scale: int) -> Iterator[str]:
    for _ in range(200_000 * scale):
        yield f"Apr  7 06:22:03 gpu-{rng.randrange(1000 * scale)} kernel: {message(rng)}"


def scrape(rng: random.Random, scale: int) -> Iterator[str]:
    sample = (REPO / "tests/cases/dcgm/power-capped-under-load.prom").read_text()
    host = sample.partition('Hostname="')[2].partition('"')[0]
    for i in range(100 * scale):
        yield sample.replace(host, f"gpu-{i}")


def events(rng: random.Random, scale: int) -> Iterator[str]:
    lines = (REPO / "tests/cases/events/cluster.events").read_text().splitlines()
    samples = [json.loads(line) for line in lines if line.startswith("{")]
    for i in range(10_000 * scale):
        time = f"2025-03-{rng.randrange(1, 29):02}T09:{rng.randrange(60):02}:10.596+00:00"
        yield json.dumps({**rng.choice(samples), "datetime": time, "id": str(i)})


def episodes(rng: random.Random, scale: int) -> Iterator[str]:
    yield "node,start,end,filesystem"
    for _ in range(5000 * scale):
        hour = f"2026-03-{rng.randrange(1, 29):02}T{rng.randrange(24):02}"
        minute = rng.randrange(55)
        span = f"{hour}:{minute:02}:00Z,{hour}:{minute + 4:02}:00Z"
        yield f"n{rng.randrange(1000 * scale)},{span},/scratch"


def run(folder: Path, table: Table) -> None:
    jobs = (("scan", syslog), ("scan", scrape), ("events", events), ("stalls", episodes))
    for command, make_lines in jobs:
        commands: list[list[str | Path]] = []
        for scale in (1, 10):
            file = folder / f"{make_lines.__name__}-{scale}"
            file.write_text("".join(line + "\n" for line in make_lines(random.Random(1), scale)))
            nodes = [f"--nodes={1000 * scale}"] * (command == "stalls")
            commands.append([SICKBAY, command, "--config", "/dev/null", "--json", *nodes, file])

        name = f"{command}, 10 x the {make_lines.__name__}"
        usual, large = medians(commands, runs=3)
        table.add(f"{name}: time", large / usual, LINEAR, "x", f"{usual:.2f} s, then {large:.2f}")
        usual, large = map(peak_mib, commands)
        table.add(f"{name}: memory", large / usual, 10, "x", f"{usual:.0f} MiB, then {large:.0f}")
