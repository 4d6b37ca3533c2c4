"""sickbay release."""

import pytest
from k8s_node import OUR_TAINT, SLINKY_REASON, our_marks

from harness import sickbay, xid

THEIRS = {"key": "example.com/repair", "effect": "NoSchedule"}
PLUGIN_LABEL = "nvidia.com/gpu.deploy.device-plugin"


@pytest.fixture
def release(cluster, tmp_path):
    env = {"KUBECONFIG": str(cluster.kubeconfig(tmp_path / "admin", cluster.token))}
    return lambda *args: sickbay("release", *args, env=env)


def test_it_removes_all_of_ours_and_nothing_else(cluster, k8s_nodes, release):
    ours, theirs = k8s_nodes("ours", labels={PLUGIN_LABEL: "true"}), k8s_nodes("theirs")
    cluster.add_node("clean")
    cluster.patch(theirs.path, {"spec": {"unschedulable": True, "taints": [THEIRS]}})
    cluster.kubeconfig(ours.kubeconfig, cluster.token)
    for k8s_node in (ours, theirs):
        k8s_node.start_healthy(
            "kubernetes.cordon=true",
            "kubernetes.slinky_reason=true",
            "kubernetes.withdraw_by_label=true",
        )
        k8s_node.node.write_log(xid(79))
        k8s_node.condition_becomes("True")
        k8s_node.stop()
    assert ours.view().labels[PLUGIN_LABEL] == "false"
    assert SLINKY_REASON in ours.view().annotations

    assert release("--set", "dry_run=true").out == "ours\ntheirs\nwould release 2 nodes\n"
    assert OUR_TAINT in ours.view().taints
    assert release("ours", "--json").json["released"] == ["ours"]
    assert OUR_TAINT in theirs.view().taints
    result = release()
    assert (result.code, result.out, result.err) == (0, "theirs\nreleased 1 node\n", "")

    assert our_marks(ours.view()) == our_marks(theirs.view()) == []
    assert ours.view().labels[PLUGIN_LABEL] == "true"
    assert "unschedulable" not in ours.view().raw["spec"]
    assert SLINKY_REASON not in ours.view().annotations
    assert THEIRS in theirs.view().taints and theirs.view().raw["spec"]["unschedulable"]
    assert ours.view().condition("Ready")
    assert release().out == "released 0 nodes\n"


def test_it_says_so_when_an_agent_still_runs(cluster, k8s_node, release, relay, tmp_path):
    def list_only_when_marked(request):
        """The command itself gives the agent only 2 seconds to mark the Node again."""
        if request.path.startswith("/api/v1/nodes?"):
            k8s_node.node_shows(
                lambda node: "sickbay/pool" in node.labels and node.condition("GPUUnhealthy")
            )

    k8s_node.start_healthy()
    relay.intercept = list_only_when_marked
    kubeconfig = cluster.kubeconfig(tmp_path / "relayed", cluster.token, relay.port)
    result = release("--for", "0", "--set", f"kubernetes.kubeconfig={kubeconfig}")
    assert (result.code, result.err) == (1, "sickbay: n1 is marked again; stop its agent first\n")


def test_it_names_a_node_that_it_may_not_change_or_cannot_find(cluster, k8s_node, release):
    cluster.add_node("n2", labels={"sickbay/pool": "gpu"})
    result = release("--set", f"kubernetes.kubeconfig={k8s_node.kubeconfig}")
    assert result.code == 1 and "n2: PATCH /api/v1/nodes/n2 got HTTP 403" in result.err
    result = release("n3")
    assert (result.code, result.err) == (3, "sickbay: there is no Node named n3\n")
