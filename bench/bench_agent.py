"""The agent with 8 stand-in GPUs: how soon it reports a fault, and its CPU and memory use."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import Table

from agent import Agent
from harness import GPU, Node, wait_until, xid
from metrics import equip

SAMPLES = 300
IDLE_S = 180  # so that a tick of 10 ms is a small part of the limit


@contextmanager
def running(folder: Path) -> Iterator[Agent]:
    folder.mkdir()
    agent = Agent(equip(Node(folder, gpus=8)))
    os.mkfifo(folder / "nvml.events")
    (folder / "nvml.cost").write_bytes(bytes(8))
    try:
        yield agent.start("recovery.probation=0")
    finally:
        agent.stop()


@contextmanager
def watching(agent: Agent) -> Iterator[Iterator[str]]:
    """The node's status at each change, as sickbay status --watch gets it."""
    with agent.connect() as client, client.makefile() as answers:
        client.sendall(b'{"command": "status", "watch": true}\n')
        statuses = (json.loads(line)["status"] for line in answers)
        assert next(statuses) == "healthy"
        yield statuses


def p99_ms(seconds: list[float]) -> float:
    return statistics.quantiles(seconds, n=100)[98] * 1000


def tail_latencies(log: Path) -> list[float]:
    log.touch()
    seconds = []
    with (
        subprocess.Popen(["tail", "-f", log], stdout=subprocess.PIPE) as tail,
        log.open("ab", 0) as out,
    ):
        assert tail.stdout
        for _ in range(SAMPLES + 1):
            time.sleep(0.01)
            start = time.perf_counter()
            out.write(b"line\n")
            tail.stdout.readline()
            seconds.append(time.perf_counter() - start)
        tail.terminate()
    return seconds[1:]


def line_to_verdict(agent: Agent, table: Table) -> None:
    seconds = []
    with watching(agent) as statuses:
        for _ in range(SAMPLES):
            time.sleep(0.01)
            start = time.perf_counter()
            agent.node.write_log(xid(79))
            assert "unhealthy" in statuses
            seconds.append(time.perf_counter() - start)
            agent.ask({"command": "clear"})
            assert "healthy" in statuses
    baseline = f"tail -f {p99_ms(tail_latencies(agent.node.folder / 'tail.log')):.2f} ms"
    table.add("agent, log line to verdict: p99", p99_ms(seconds), 10, "ms", baseline)


def silent_loss(agent: Agent, table: Table) -> None:
    """Each loss comes just after a probe, which is the worst moment."""
    seconds = []
    with watching(agent) as statuses:
        for _ in range(5):
            agent.node.gpus[GPU]["live"] = 15
            agent.node.apply()
            start = time.perf_counter()
            assert "unhealthy" in statuses
            seconds.append(time.perf_counter() - start)
            del agent.node.gpus[GPU]["live"]
            agent.node.apply()
            agent.ask({"command": "clear"})
            assert "healthy" in statuses
    table.add("agent, silently lost GPU: worst", max(seconds), 2.5, "s", "it probes every 2 s")


def cpu_seconds(pids: list[int]) -> float:
    """Includes ended threads and children. The children's time is only as exact as a tick."""
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    reaped = sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK")
    return reaped + sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def memory_mib(pids: list[int], field: str) -> float:
    words = (Path(f"/proc/{pid}/smaps_rollup").read_text().split() for pid in pids)
    return sum(int(each[each.index(field) + 1]) for each in words) / 1024


def standin_seconds(node: Node) -> float:
    return int.from_bytes((node.folder / "nvml.cost").read_bytes(), sys.byteorder) / 1e9


def idle(agent: Agent, table: Table) -> None:
    time.sleep(5)
    pids = [agent.process.pid, agent.probe_pid()]
    with subprocess.Popen(["tail", "-f", os.devnull]) as tail:
        time.sleep(0.5)
        before = {pid: cpu_seconds([pid]) for pid in (*pids, tail.pid)}
        standin_before = standin_seconds(agent.node)
        agent.node.calls.touch()
        time.sleep(IDLE_S)
        calls = len(agent.node.calls.read_text().splitlines())
        standin = (standin_seconds(agent.node) - standin_before) / IDLE_S
        own, probe, tail_share = (
            (cpu_seconds([pid]) - was) / IDLE_S for pid, was in before.items()
        )
        baseline = f"tail -f {memory_mib([tail.pid], 'Pss:'):.1f} MiB"
        tail.terminate()
    assert agent.probe_pid() == pids[1]
    shares = (
        f"tail -f {tail_share:.3%}; ours {own + probe - standin:.3%}; the stand-in {standin:.3%}"
    )
    table.add("agent, idle: CPU", (own + probe - standin) * 100, 0.05, "% core", shares)
    table.add("agent, idle: NVML calls", calls * 60 / IDLE_S, 1000, "a minute", "8 GPUs")
    table.add("agent, idle: PSS", memory_mib(pids, "Pss:"), 10, "MiB", baseline)


def flood(agent: Agent, table: Table) -> None:
    """The first million fills the buffers and caches; the second must add nothing."""
    sizes = []
    for million in (1, 2):
        lines = (xid(13, f"pid={i}, name=a") if i % 4 else f"usb 1-{i}: new" for i in range(10**6))
        agent.node.write_log(*lines)
        total = million * 10**6
        wait_until(lambda total=total: agent.metric("kernel_log_lines_total") == total, 0.5, 120)
        time.sleep(3)
        sizes.append(memory_mib([agent.process.pid], "Anonymous:"))
    baseline = f"{sizes[0]:.1f} MiB before"
    table.add("agent, a million lines: growth", sizes[1] - sizes[0], 0.25, "MiB", baseline)


def run(folder: Path, table: Table) -> None:
    for measure in (line_to_verdict, silent_loss, idle, flood):
        with running(folder / measure.__name__) as agent:
            measure(agent, table)
