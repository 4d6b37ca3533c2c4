"""Drills, with the chart's own rights and with fewer."""

import shutil
from contextlib import contextmanager

import pytest
from cluster import GPU_RESOURCE, PROXY_SOCKET, FakePlugin, poll
from k8s_node import OUR_TAINT

from drills import drill, drilling, held, outcome
from harness import xid

ROLE = "/apis/rbac.authorization.k8s.io/v1/clusterroles/sickbay"
PROXY = "kubernetes.proxy_device_plugin=true"
EVERY_STEP = ["detected", "condition", "taint", "back in service"]


def marks(node):
    return node.annotations.get("sickbay/marks", "")


def has_no_marks(node):
    ours = {key for key in (*node.labels, *node.annotations) if key.startswith("sickbay/")}
    return (ours, node.taints, node.raw["spec"].get("unschedulable")) == (
        {"sickbay/pool"},
        [],
        None,
    )


@contextmanager
def without_patch(cluster, k8s_node, resource):
    def may_patch():
        path = f"{k8s_node.path}{resource.removeprefix('nodes')}?dryRun=All"
        return cluster.request("PATCH", path, {}, token=token)[0] == 200

    token = cluster.token_for(k8s_node.name)
    rules = cluster.get(ROLE)["rules"]
    fewer = [
        {**rule, "verbs": ["get", "list", "watch"]} if rule["resources"] == [resource] else rule
        for rule in rules
    ]
    cluster.patch(ROLE, {"rules": fewer})
    try:
        poll(lambda: not may_patch())
        yield
    finally:
        cluster.delete(ROLE)  # Helm would not upgrade rules that somebody else has written
        cluster.install_chart()
        poll(may_patch)


def test_a_drill_withdraws_a_gpu_from_a_real_kubelet_and_spares_its_pod(
    cluster, kubelet, k8s_nodes, tmp_path
):
    real_node = k8s_nodes(kubelet, add=False).start_probed(PROXY)
    real_node.condition_becomes("False")
    with FakePlugin(tmp_path, {GPU_RESOURCE: real_node.uuids}, PROXY_SOCKET).start():
        real_node.node_shows(lambda node: node.allocatable() == 4)
        cluster.run_pod("train", {GPU_RESOURCE: 4})
        poll(lambda: cluster.pod("train").phase == "Running")

        timeline = drill(real_node, "gpu-lost")
        assert timeline.passed == [*EVERY_STEP[:3], "allocatable", "back in service"]
        assert timeline.details["allocatable"] == "fell from 4 to 3"
        assert has_no_marks(node := real_node.view()) and node.allocatable() == 4

        poll(lambda: {"GPUsFit", "GPURestored", "Untainted"} <= set(real_node.reasons()))
        ours = [e for e in cluster.events("Node", kubelet) if e["source"]["component"] == "sickbay"]
        assert len(ours) == 6 and all("drill" in event["message"].lower() for event in ours)
        assert all(event["detail"]["drill"] for event in real_node.events("action-"))
        assert "sickbay" not in [
            e["source"].get("component") for e in cluster.events("Pod", "train")
        ]
        assert cluster.pod("train").phase == "Running"

        real_node.stop()
        real_node.node_shows(lambda node: node.allocatable() == 0)
        real_node.start(PROXY, "kubernetes.scope=gpu").node_shows(
            lambda node: node.allocatable() == 4
        )
        timeline = drill(real_node, "xid", "79")
        assert timeline.passed == ["detected", "condition", "allocatable", "back in service"]
        assert "kubernetes.scope is gpu" in timeline.details["taint"]


def test_a_long_drill_does_not_raise_kubernetes_overcount(k8s_node):
    timeline = drill(
        k8s_node.start_healthy(), "gpu-lost", "--for=17s"
    )  # kubernetes.overcount takes 15
    assert timeline.passed == EVERY_STEP and timeline.json["steps"][-1]["seconds"] >= 17
    assert [e["detail"]["rule"] for e in k8s_node.events("finding-active")] == ["gpu.lost"]


def test_a_dry_run_has_nothing_to_read_back(k8s_node):
    k8s_node.start("dry_run=true").reaches("healthy")
    timeline = drill(k8s_node, "gpu-lost")
    assert (timeline.failed, timeline.details["taint"]) == ([], "dry_run is on")


def test_inferred_drills_go_through_the_budget(cluster, k8s_node):
    k8s_node.start_healthy()
    timeline = drill(k8s_node, "link-down")
    assert timeline.passed == EVERY_STEP
    assert timeline.details["condition"] == "HostUnhealthy is True (DrillPortFailed)"
    assert drill(k8s_node, "stall").passed == ["detected"]

    taken = {"sickbay/mark": "inferred", "sickbay/gpu.probe-stuck.inferred": "true"}
    cluster.add_node("other", labels={"sickbay/pool": "gpu", **taken})
    timeline = drill(k8s_node, "driver-hang")
    assert timeline.failed == ["taint"] and "is held back" in timeline.details["taint"]
    assert timeline.details["condition"] == "GPUUnhealthy is Unknown (DrillHeldBack)"


@pytest.mark.parametrize(("resource", "step"), [("nodes", "taint"), ("nodes/status", "condition")])
def test_a_lost_permission_fails_its_step(cluster, k8s_node, resource, step):
    k8s_node.start_healthy().node_shows(has_no_marks)
    with without_patch(cluster, k8s_node, resource):
        timeline = drill(k8s_node, "xid", "79", "--timeout=8s")
    assert timeline.failed == [step] and "HTTP 403" in timeline.details[step]
    assert has_no_marks(k8s_node.view())


def test_the_command_lifts_the_drill_of_an_agent_that_is_killed(k8s_node):
    k8s_node.start_healthy("kubernetes.cordon=true")
    k8s_node.condition_becomes("False", kind="HostUnhealthy")
    with drilling(k8s_node, "gpu-lost", "--for=1h") as command:
        k8s_node.condition_becomes("True", "DrillGPUUnreachable")
        node = k8s_node.gets_tainted()
        assert node.labels["sickbay/drill"] == "true" and " drill=2" in marks(node)
        k8s_node.kill()
        assert outcome(command).failed[-1] == "back in service"
    node = k8s_node.node_shows(has_no_marks)  # a controller has its own taint for a cordon
    assert node.condition("GPUUnhealthy")["reason"] == "CoverageLost"
    assert node.condition("HostUnhealthy")["status"] == "False"


def test_an_agent_with_no_history_lifts_a_drill_and_adopts_nothing(k8s_node):
    k8s_node.start_healthy()
    with held(k8s_node, "gpu-lost"):
        k8s_node.gets_tainted()
        k8s_node.kill()
    shutil.rmtree(k8s_node.node.folder / "state")
    k8s_node.start("recovery.probation=1h").node_shows(has_no_marks)
    k8s_node.condition_becomes("False")
    assert k8s_node.events("finding-") == []


def test_a_real_fault_outlives_the_drill_and_the_agent(k8s_node):
    k8s_node.start_healthy()
    with drilling(k8s_node, "gpu-lost", "--for=1h") as command:
        k8s_node.gets_tainted()
        k8s_node.node.write_log(xid(48))
        k8s_node.condition_becomes("True", "GPUMemoryError")
        node = k8s_node.node_shows(lambda node: marks(node).startswith("gpu.xid certain code=48"))
        assert "sickbay/drill" not in node.labels
        poll(lambda: [e for e in k8s_node.events("action-taint") if "drill" not in e["detail"]])
        k8s_node.kill()
        assert "a real fault: gpu.xid.48" in outcome(command).details["back in service"]
    assert OUR_TAINT in k8s_node.view().taints
    k8s_node.start().node_shows(
        lambda node: "drill=" not in marks(node) and OUR_TAINT in node.taints
    )
