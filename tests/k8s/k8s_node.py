"""A cluster node with the real agent on it, which has no more rights than the chart gives."""

import threading
import time
from contextlib import closing

from cluster import API_PORT, NodeView, poll, version

from agent import Agent
from harness import GPU, Node

TAINT = "sickbay/unhealthy"
OUR_TAINT = {"key": TAINT, "value": "by-sickbay", "effect": "NoSchedule"}
SLINKY_REASON = "nodeset.slinky.slurm.net/node-cordon-reason"
GPU_IS_LOST = 15


def our_marks(node):
    """Our labels, annotations, conditions and taints on a NodeView."""
    keys = [key for key in (*node.labels, *node.annotations) if key.startswith("sickbay/")]
    conditions = [kind for kind in ("GPUUnhealthy", "HostUnhealthy") if node.condition(kind)]
    return (
        keys + conditions + [taint for taint in node.taints if taint.get("value") == "by-sickbay"]
    )


def nodes_by_reason(cluster):
    """The nodes under each reason that GPUUnhealthy gives."""
    found = {}
    for node in cluster.get("/api/v1/nodes")["items"]:
        reasons = (c["reason"] for c in node["status"]["conditions"] if c["type"] == "GPUUnhealthy")
        found.setdefault(next(reasons, None), []).append(node["metadata"]["name"])
    return found


def count_reasons(cluster):
    time.sleep(0.2)  # a list of all Nodes is costly, so polling is slow
    return {reason: len(names) for reason, names in nodes_by_reason(cluster).items()}


class TaintWatch(threading.Thread):
    """Every change of our taint on any node, as (node, whether it is there now). It must begin
    while no node has the taint, and ends when a node is deleted."""

    def __init__(self, cluster):
        super().__init__(daemon=True)
        self.changes = []
        self.times = []  # of time.perf_counter()
        nodes = cluster.get("/api/v1/nodes")
        assert not any(OUR_TAINT in NodeView(node).taints for node in nodes["items"])
        self.events = cluster.watch("/api/v1/nodes", version(nodes), seconds=3600)
        self.start()

    def run(self):
        tainted = set()
        with closing(self.events):
            for event in self.events:
                if event["type"] == "DELETED":
                    return
                name = event["object"]["metadata"]["name"]
                now = OUR_TAINT in NodeView(event["object"]).taints
                if now != (name in tainted):
                    tainted ^= {name}
                    self.times.append(time.perf_counter())
                    self.changes.append((name, now))


class K8sNode(Agent):
    """An agent on fake hardware. Its Node must exist already."""

    def __init__(self, cluster, folder, name, gpus=4):
        (folder / name).mkdir()
        super().__init__(Node(folder / name, gpus))
        self.node.boot()
        self.cluster = cluster
        self.name = name
        self.path = f"/api/v1/nodes/{name}"
        self.kubeconfig = self.node.folder / "kubeconfig"
        self.uuids = [gpu["uuid"] for gpu in self.node.gpus.values()]
        self.connect_to(API_PORT)

    def connect_to(self, port):
        self.cluster.kubeconfig(self.kubeconfig, self.cluster.token_for(self.name), port)

    def spawn(self, *settings, **kwargs):
        ours = ("kubernetes.enabled=true", f"kubernetes.kubeconfig={self.kubeconfig}")
        super().spawn(f"node={self.name}", *ours, *settings, **kwargs)

    def start_healthy(self, *settings):
        """Starts the agent, and waits until it has set GPUUnhealthy to False."""
        self.start(*settings)
        self.condition_becomes("False")
        return self

    def start_probed(self, *settings):
        """Starts the agent, and gives it its kubeconfig only once it is healthy. For tests that
        count writes or Events: a first probe that takes over 2 seconds is reported as Unknown."""
        hidden = self.kubeconfig.rename(self.kubeconfig.with_suffix(".hidden"))
        self.start(*settings).reaches("healthy")
        hidden.rename(self.kubeconfig)
        return self

    def view(self):
        return self.cluster.node(self.name)

    def node_shows(self, condition):
        return poll(lambda: condition(node := self.view()) and node)

    def condition_becomes(self, status, reason=None, kind="GPUUnhealthy"):
        def fits(node):
            condition = node.condition(kind) or {}
            return condition.get("status") == status and reason in (None, condition["reason"])

        return self.node_shows(fits).condition(kind)

    def gets_tainted(self):
        return self.node_shows(lambda node: OUR_TAINT in node.taints)

    def is_back_in_service(self):
        self.condition_becomes("False")
        return self.node_shows(lambda node: "sickbay/mark" not in node.labels)

    def label(self, labels):
        self.cluster.patch(self.path, {"metadata": {"labels": labels}})

    def lose_gpu(self, gpu=GPU):
        self.node.gpus[gpu]["live"] = GPU_IS_LOST
        self.node.apply()

    def restore_gpu(self, gpu=GPU):
        del self.node.gpus[gpu]["live"]
        self.node.apply()

    def clear(self):
        assert "done" in self.ask({"command": "clear"})

    def reasons(self):
        """The reasons of our Events on the Node."""
        events = self.cluster.events("Node", self.name)
        return sorted(e["reason"] for e in events if e["source"].get("component") == "sickbay")

    def coverage(self, source):
        found = [each for each in self.status().node["coverage"] if each["source"] == source]
        return found[0] if found else {"state": None}

    def coverage_becomes(self, source, state):
        return poll(lambda: (found := self.coverage(source))["state"] == state and found)["detail"]
