"""End to end: the chart's own pod, a real kubelet, scheduler and Prometheus."""

import json
import subprocess
import time

import pytest
from cluster import (
    CHART,
    GPU_RESOURCE,
    NODE_IP,
    PROXY_SOCKET,
    REAL_NODE,
    FakePlugin,
    NodeView,
    pod_path,
    poll,
    version,
)
from k8s_node import GPU_IS_LOST, OUR_TAINT, our_marks

from harness import GPU, Node, xid
from prometheus import Prometheus


@pytest.fixture
def machine(cluster, kubelet, chart, tmp_path):
    """The one stand-in GPU of real1, on which the chart's agent runs with the proxy."""
    machine = Node(tmp_path, gpus=1)
    machine.apply()
    values = {
        "settings": {
            "root": str(machine.root),
            "kernel_log": str(machine.log),
            "gpu": {"nvml_library": str(machine.library), "export": True, "interval": "1s"},
            "recovery": {"probation": "3s"},
            "kubernetes": {"proxy_device_plugin": True},
        },
        "tolerations": [],
        "extraEnv": [{"name": name, "value": value} for name, value in machine.env.items()],
        "extraVolumes": [{"name": "machine", "hostPath": {"path": str(tmp_path)}}],
        "extraVolumeMounts": [{"name": "machine", "mountPath": str(tmp_path)}],
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    cluster.install_chart("--values", tmp_path / "values.json")
    cluster.patch(f"/api/v1/nodes/{kubelet}", {"metadata": {"labels": {"lab": "agent"}}})
    poll(lambda: PROXY_SOCKET.exists())
    yield machine
    cluster.wipe_kubelet()
    cluster.install_chart("--reset-values")


def agents(cluster):
    return cluster.pods("sickbay", "app.kubernetes.io/component=agent")


def is_out(node):
    return OUR_TAINT in node.taints and node.condition("GPUUnhealthy")["status"] == "True"


def is_on_probation(raw_node):
    return "probation" in NodeView(raw_node).condition("GPUUnhealthy")["message"]


def is_bound(raw_pod):
    return "nodeName" in raw_pod["spec"]


def test_a_lost_gpu_stops_receiving_pods_and_comes_back_by_itself(cluster, machine, tmp_path):
    uuid = machine.gpus[GPU]["uuid"]
    rules = [CHART / "files/sickbay.rules.yaml"]
    with (
        Prometheus(tmp_path, [f"{NODE_IP}:9742"], rules).start() as prometheus,
        FakePlugin(tmp_path, {GPU_RESOURCE: [uuid]}, PROXY_SOCKET).start() as fake_plugin,
    ):
        poll(lambda: cluster.node().allocatable() == 1)
        poll(lambda: (cluster.node().condition("GPUUnhealthy") or {}).get("status") == "False")
        (agent,) = agents(cluster)

        # The GPU is lost, and the kernel says nothing.
        machine.gpus[GPU]["live"] = GPU_IS_LOST
        machine.apply()
        fake_plugin.lose_gpu()
        node = poll(lambda: is_out(node := cluster.node()) and node)
        condition = node.condition("GPUUnhealthy")
        assert condition["reason"] == "GPUUnreachable"
        assert all(word in condition["message"] for word in (GPU, uuid, "remedy reboot"))
        assert node.condition("Ready")["status"] == "True"

        poll(lambda: cluster.node().allocatable() == 0)
        assert cluster.node().capacity() == 1
        cluster.run_pod("train", {GPU_RESOURCE: 1})
        poll(lambda: "FailedScheduling" in {e["reason"] for e in cluster.events("Pod", "train")})

        (alert,) = poll(lambda: [a for a in prometheus.alerts() if a["state"] == "firing"])
        assert alert["labels"]["alertname"] == "NodeHasUnreachableGPU"
        assert (alert["labels"]["node"], alert["labels"]["uuid"]) == ("real1", uuid)
        assert (cluster.pod("train").phase, cluster.pod("train").node) == ("Pending", None)

        # The GPU works again, and its probation begins.
        node, pod = cluster.node().raw, cluster.pod("train").raw
        del machine.gpus[GPU]["live"]
        machine.apply()
        fake_plugin.restore_gpu()
        node = cluster.first_change(f"/api/v1/nodes/{REAL_NODE}", version(node), is_on_probation)
        pod = cluster.first_change(pod_path("train", "default"), version(pod), is_bound)
        assert version(node) < version(pod)
        poll(lambda: cluster.pod("train").phase == "Running")
        assert cluster.pod("train").env["NVIDIA_VISIBLE_DEVICES"] == uuid
        assert not cluster.node().taints
        poll(lambda: not prometheus.alerts())

        # Its series name the pod.
        owned = 'DCGM_FI_DEV_GPU_TEMP{namespace="default",pod="train"}'
        assert poll(lambda: prometheus.query(owned))[0]["metric"]["UUID"] == uuid

        # A contained error, for which the vendor's plugin would retire the GPU, changes nothing.
        fake_plugin.mark_unhealthy(uuid)
        machine.write_log(xid(94))
        poll(lambda: prometheus.query('sickbay_finding{code="94"}'))
        time.sleep(2.5)  # two of the kubelet's reports
        node = cluster.node()
        assert (node.allocatable(), node.taints) == (1, [])
        assert node.condition("GPUUnhealthy")["status"] == "False"

        # A hung context switch, which the vendor's plugin would ignore, withdraws it.
        machine.write_log(xid(109))
        poll(lambda: is_out(node := cluster.node()) and node.allocatable() == 0)
        assert cluster.node().labels["sickbay/mark"] == "inferred"

        (same,) = agents(cluster)
        assert (same.uid, same.raw["status"]["containerStatuses"][0]["restartCount"]) == (
            agent.uid,
            0,
        )
        assert fake_plugin.starts == 1


def test_the_chart_upgrades_on_a_marked_node_and_uninstalls_cleanly(cluster, machine):
    machine.write_log(xid(79))
    poll(lambda: OUR_TAINT in cluster.node().taints)
    (old,) = agents(cluster)
    cordon = ("--reuse-values", "--set", "settings.kubernetes.cordon=true")
    cluster.install_chart(*cordon)
    poll(lambda: cluster.node().raw["spec"].get("unschedulable"))
    poll(lambda: old.uid not in [pod.uid for pod in agents(cluster)])

    variable = {"name": "KUBELET_SOCKET", "value": str(PROXY_SOCKET)}
    template = {
        "metadata": {"labels": {"app": "plugin"}},
        "spec": {
            "nodeSelector": {"no": "node"},
            "containers": [{"name": "plugin", "image": "plugin:1", "env": [variable]}],
        },
    }
    sets = "/apis/apps/v1/namespaces/default/daemonsets"
    spec = {"selector": {"matchLabels": {"app": "plugin"}}, "template": template}
    cluster.post(sets, {"metadata": {"name": "vendor"}, "spec": spec})
    try:
        helm = subprocess.run(
            ["helm", "uninstall", "sickbay", "--namespace", "sickbay"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert helm.returncode == 0, helm.stdout
        assert "default/vendor still points at sickbay's proxy" in helm.stdout
        assert [e["reason"] for e in cluster.events("DaemonSet", "vendor")] == ["ProxyRemoved"]
    finally:
        cluster.discard(f"{sets}/vendor")
    node = cluster.node()
    assert (our_marks(node), node.raw["spec"].get("unschedulable")) == ([], None)
    assert node.condition("Ready")
