"""The chart's values for each platform, on an API server that limits priority classes like GKE."""

import pytest
from cluster import CHART, poll

AGENTS = "/apis/apps/v1/namespaces/sickbay/daemonsets/sickbay"
GPU_TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
# The last is always chosen, so the others have been considered when it has its pod.
NODES = {
    "fargate": {"eks.amazonaws.com/compute-type": "fargate"},
    "plain": {},
    "gke-gpu": {"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"},
}


@pytest.fixture(scope="module")
def install(cluster, chart):
    yield cluster.install_chart
    cluster.install_chart("--reset-values")


def test_only_the_charts_namespace_admits_the_agents_priority_class(cluster, chart):
    def create(namespace):
        containers = [{"name": "main", "image": "workload:1"}]
        spec = {"containers": containers, "priorityClassName": "system-node-critical"}
        path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"
        return cluster.request("POST", path, {"metadata": {"name": "p"}, "spec": spec})

    assert "insufficient quota to match these scopes" in create("default")[1]["message"]
    poll(lambda: create("sickbay")[0] == 201)


@pytest.mark.parametrize(
    ("platforms", "chosen"),
    [(["gke"], ["gke-gpu"]), (["eks", "slinky"], ["gke-gpu", "plain"])],
    ids=["gke", "eks-slinky"],
)
def test_agents_are_placed_on_the_platforms_nodes(cluster, install, platforms, chosen):
    install(*(f"--values={CHART}/values-{platform}.yaml" for platform in platforms))
    # With no kubelet, a pod that was placed by the earlier values would never be removed.
    generation = cluster.get(AGENTS)["metadata"]["generation"]
    poll(lambda: cluster.get(AGENTS)["status"].get("observedGeneration") == generation)
    for name, labels in NODES.items():
        cluster.add_node(name, labels=labels)
        change = {"metadata": {"labels": {"lab": "agent"}}, "spec": {"taints": [GPU_TAINT]}}
        cluster.patch(f"/api/v1/nodes/{name}", change)

    def placed():
        pods = cluster.pods("sickbay", "app.kubernetes.io/component=agent")
        return sorted(pod.node or "" for pod in pods)

    poll(lambda: placed() == chosen)
