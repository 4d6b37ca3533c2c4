import os
import signal

import pytest
from cluster import REAL_NODE, Cluster, in_lab, pod_path
from k8s_node import K8sNode
from relay import Relay


@pytest.fixture(scope="session", autouse=True)
def cluster():
    """The lab's cluster. Outside a lab, every test is skipped."""
    if not in_lab():
        reason = os.environ.get("LAB_MISSING", "start these tests with tests/k8s/run")
        pytest.skip(f"no Kubernetes lab: {reason}")
    return Cluster()


@pytest.fixture(scope="session")
def chart(cluster):
    """The installed chart. Its agent runs only on nodes labelled lab=agent."""
    cluster.install_chart()


@pytest.fixture(autouse=True)
def clean_up(cluster):
    """Removes the Nodes and Pods that the test made, and every Event."""

    def listed(kind):
        return [item["metadata"] for item in cluster.get(f"/api/v1/{kind}")["items"]]

    kept = {item["uid"] for item in listed("nodes") + listed("pods")}
    yield
    # Nodes go first, or a DaemonSet would replace its pods.
    for node in listed("nodes"):
        if node["uid"] not in kept:
            cluster.discard(f"/api/v1/nodes/{node['name']}")
    for pod in listed("pods"):
        if pod["uid"] not in kept:
            cluster.discard(pod_path(pod["name"], pod["namespace"]))
    for namespace in {event["namespace"] for event in listed("events")}:
        cluster.discard(f"/api/v1/namespaces/{namespace}/events")


@pytest.fixture
def kubelet(cluster):
    """The name of a Ready node with a real kubelet, which has never seen a plugin or a pod."""
    try:
        cluster.start_kubelet()
        yield REAL_NODE
    finally:
        cluster.wipe_kubelet()


@pytest.fixture
def k8s_nodes(cluster, chart, tmp_path):
    """Makes K8sNodes, whose agents are not yet started and must end cleanly."""
    nodes = []

    def make(name, gpus=4, labels=None, add=True):
        if add:
            cluster.add_node(name, gpus, labels)
        nodes.append(K8sNode(cluster, tmp_path, name, gpus))
        return nodes[-1]

    yield make
    running = [each for each in nodes if each.process and each.process.poll() is None]
    for k8s_node in running:
        k8s_node.process.terminate()
    for k8s_node in nodes:
        if k8s_node.process and k8s_node.process.wait(timeout=60) != -signal.SIGKILL:
            assert k8s_node.process.returncode == 0, k8s_node.output.read_text()


@pytest.fixture
def k8s_node(k8s_nodes):
    """The node n1, which has four GPUs and no kubelet."""
    return k8s_nodes("n1")


@pytest.fixture
def relay():
    with Relay() as relay:
        yield relay
