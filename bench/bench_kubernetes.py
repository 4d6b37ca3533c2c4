"""The agent against the lab's real API server: how soon it acts, and what it costs."""

import statistics
import time
from contextlib import ExitStack
from pathlib import Path

from bench_agent import cpu_seconds, memory_mib
from cluster import Cluster
from k8s_node import OUR_TAINT, K8sNode, TaintWatch, count_reasons
from measure import Table
from relay import Relay

from harness import wait_until, xid

SAMPLES = 30
SLOW_SAMPLES = 5  # for what takes seconds
PAUSE_S = 1.5  # so that the agent's limit on writes is never reached
IDLE_S = 120


def fault_to_taint(k8s_node: K8sNode, table: Table) -> None:
    """The baseline is the same taint, written by a client that has nothing to judge."""
    cluster = k8s_node.cluster
    cluster.add_node("plain")
    taints = TaintWatch(cluster)

    def milliseconds(cause) -> float:
        time.sleep(PAUSE_S / 2)
        count, start = len(taints.changes), time.perf_counter()
        cause()
        wait_until(lambda: len(taints.changes) > count)
        return (taints.times[count] - start) * 1000

    def patch(value):
        return lambda: cluster.patch("/api/v1/nodes/plain", {"spec": {"taints": value}})

    ours, plain = [], []
    for _ in range(SAMPLES):
        ours.append(milliseconds(lambda: k8s_node.node.write_log(xid(79))))
        milliseconds(k8s_node.clear)
        plain.append(milliseconds(patch([OUR_TAINT])))
        milliseconds(patch(None))
    for name, pick in (("median", statistics.median), ("worst", max)):
        baseline = f"a bare PATCH {pick(plain):.0f} ms"
        table.add(f"kubernetes, Xid 79 to taint: {name}", pick(ours), 250, "ms", baseline)

    lost = []
    for i in range(SLOW_SAMPLES):
        time.sleep(2 * i / SLOW_SAMPLES)  # so that the losses fall at all points between two probes
        lost.append(milliseconds(k8s_node.lose_gpu) / 1000)
        k8s_node.restore_gpu()
        milliseconds(k8s_node.clear)
    baseline = f"a bare PATCH {max(plain):.0f} ms; it probes every 2 s"
    table.add("kubernetes, lost GPU to taint: worst", max(lost), 5, "s", baseline)


def forty_agents(cluster: Cluster, folder: Path, table: Table) -> None:
    """All get one inferred fault at once. The baseline is a certain one, which needs no budget."""
    nodes = []

    def worst_seconds(code: int, settled: dict[str, int]) -> float:
        seconds = []
        for _ in range(SLOW_SAMPLES):
            wait_until(lambda: count_reasons(cluster) == {"GPUsFit": 40})
            start = time.perf_counter()
            for k8s_node in nodes:
                k8s_node.node.write_log(xid(code))
            wait_until(lambda: count_reasons(cluster) == settled, timeout=130)
            seconds.append(time.perf_counter() - start)
            for k8s_node in nodes:
                k8s_node.clear()
            time.sleep(PAUSE_S)
        return max(seconds)

    with ExitStack() as agents:
        for name in (f"pool{i}" for i in range(40)):
            cluster.add_node(name, gpus=1)
            nodes.append(K8sNode(cluster, folder, name, gpus=1).start())
            agents.callback(nodes[-1].stop)
        inferred = worst_seconds(109, {"GPUNeedsReset": 2, "HeldBack": 38})
        baseline = f"with a certain fault {worst_seconds(79, {'GPUUnreachable': 40}):.1f} s"
    table.add("kubernetes, 40 agents settle: worst", inferred, 15, "s", baseline)


def idle(k8s_node: K8sNode, relay: Relay, table: Table) -> None:
    pids = [k8s_node.process.pid, k8s_node.probe_pid()]
    at_start, before = len(relay.requests), cpu_seconds(pids)
    time.sleep(IDLE_S)
    rate = (len(relay.requests) - at_start) / IDLE_S * 60
    share = (cpu_seconds(pids) - before) / IDLE_S * 100
    table.add("kubernetes, idle: requests", rate, 1, "/min", f"{at_start} at the start")
    table.add("kubernetes, idle: CPU", share, 0.1, "% core", "as without it")
    table.add("kubernetes, idle: PSS", memory_mib(pids, "Pss:"), 18, "MiB", "10 without libcurl")


def run(folder: Path, table: Table) -> None:
    cluster = Cluster()
    cluster.install_chart()
    cluster.add_node("n1", gpus=8)
    k8s_node = K8sNode(cluster, folder, "n1", gpus=8)
    with Relay() as relay:
        try:
            fault_to_taint(k8s_node.start_healthy(), table)
            k8s_node.stop()
            k8s_node.connect_to(relay.port)
            k8s_node.start_healthy().coverage_becomes("kubernetes", "ok")
            time.sleep(5)
            idle(k8s_node, relay, table)
        finally:
            k8s_node.stop()
    for name in ("n1", "plain"):
        cluster.discard(f"/api/v1/nodes/{name}")
    forty_agents(cluster, folder, table)
