"""replay on a month of 1,000 nodes' histories, compared with only reading them."""

import json
import random
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

from measure import Table, peak_mib

from agent import Agent
from harness import SICKBAY, Node, environment
from histories import DAY, History, Template

NODES = 1000
DAYS = 30


def write_month(template: Template, folder: Path, number: int) -> Path:
    """An Xid a day, nearly all of them an application's, and a reboot every ten days."""
    rng = random.Random(number)
    history = History(template, f"n{number}")
    for day in range(DAYS):
        code = rng.choices([13, 31, 43, 94, 109, 79], [40, 30, 25, 3, 1.5, 0.5])[0]
        history.xid(day * DAY + rng.randrange(10, DAY - 100), code)
        if (day + number) % 10 == 0:
            history.reboot((day + 1) * DAY - 50)
    return history.save(folder, DAYS * DAY)


def parse_all(paths: list[Path]) -> int:
    rows = 0
    for path in paths:
        with closing(sqlite3.connect(path)) as database:
            rows += sum(
                1
                for (body,) in database.execute("SELECT body FROM observations")
                if json.loads(body)
            )
    return rows


def run(folder: Path, table: Table) -> None:
    agent = Agent(Node(folder, gpus=8))
    agent.start().reaches("healthy")
    agent.stop()
    template = Template(agent)
    paths = [write_month(template, folder, number) for number in range(NODES)]
    words = ["--config", "/dev/null", "--set", "xid.enforce=94", "--against", "/dev/null"]

    start = time.perf_counter()
    rows = parse_all(paths)
    parsed = time.perf_counter()
    command = [SICKBAY, "replay", "--json", *words, *paths]
    result = subprocess.run(command, capture_output=True, check=True, env=environment())
    replayed = time.perf_counter()
    new, old = json.loads(result.stdout)["policies"]
    assert len(new["nodes"]) == NODES and new["gpu_hours"] > old["gpu_hours"] > 0

    size = sum(path.stat().st_size for path in paths) / 2**20
    baseline = f"Python parses the {rows} rows once in {parsed - start:.1f} s"
    table.add("replay, two policies: time", replayed - parsed, 60, "s", baseline)
    memory = peak_mib(command)
    table.add("replay, two policies: memory", memory, 512, "MiB", f"histories {size:.0f} MiB")
