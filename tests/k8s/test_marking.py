"""Conditions, the taint and Events, beside other writers."""

import shutil
import signal
import time

import pytest
from cluster import poll
from k8s_node import OUR_TAINT, SLINKY_REASON, TAINT, our_marks

from harness import GPU, xid

THEIRS = {"key": "example.com/repair", "value": "fan", "effect": "NoSchedule"}
PLUGIN_LABEL = "nvidia.com/gpu.deploy.device-plugin"


def test_a_fault_marks_the_node_and_its_end_lifts_the_mark(cluster, k8s_node):
    condition = {"type": "KernelDeadlock", "status": "False"}
    cluster.patch(k8s_node.path, {"spec": {"taints": [THEIRS]}})
    cluster.patch(f"{k8s_node.path}/status", {"status": {"conditions": [condition]}}, "strategic")
    k8s_node.label({"sickbay/enabled": "by-the-admin"})
    k8s_node.start_probed().condition_becomes("False")
    host = k8s_node.condition_becomes("False", kind="HostUnhealthy")

    k8s_node.node.write_log(xid(79))
    k8s_node.condition_becomes("True", "GPUUnreachable")
    node = k8s_node.view()
    assert node.taints == [THEIRS, OUR_TAINT]
    assert {key: value for key, value in node.labels.items() if key.startswith("sickbay/")} == {
        "sickbay/enabled": "by-the-admin",
        "sickbay/pool": "gpu",
        "sickbay/mark": "certain",
        "sickbay/rule": "gpu.xid",
        "sickbay/subject": "gpu.0000-3b-00.0",
        "sickbay/attempts": "0",
    }
    assert node.condition("HostUnhealthy")["lastTransitionTime"] == host["lastTransitionTime"]
    assert k8s_node.metric("tainted") == 1
    poll(lambda: k8s_node.reasons() == ["GPUUnreachable", "Tainted"])
    assert "tainted the node for gpu.xid.79" in cluster.kubectl("describe", "node", "n1")
    assert k8s_node.wait_for_events("action-taint")[0]["scheduler"] == "kubernetes"
    assert "tainted the node" in k8s_node.node.run("explain", "gpu.xid").out

    k8s_node.clear()
    node = k8s_node.is_back_in_service()
    assert node.taints == [THEIRS]
    assert our_marks(node) == ["sickbay/enabled", "sickbay/pool", "GPUUnhealthy", "HostUnhealthy"]
    assert node.condition("KernelDeadlock") and node.condition("Ready")
    poll(lambda: k8s_node.reasons() == ["GPUUnreachable", "GPUsFit", "Tainted", "Untainted"])


def test_a_node_with_no_gpus_has_its_own_pool_and_the_host_condition(k8s_nodes):
    k8s_node = k8s_nodes("n1", gpus=0).start_healthy()
    assert k8s_node.condition_becomes("False")["reason"] == "NoGPUs"
    k8s_node.node.write_log("nvme nvme0: Removing after probe failure status: -19")
    assert "nvme0" in k8s_node.condition_becomes("True", "DiskFailed", "HostUnhealthy")["message"]
    node = k8s_node.gets_tainted()
    assert (node.labels["sickbay/pool"], node.condition("GPUUnhealthy")["status"]) == (
        "cpu",
        "False",
    )


def test_what_cannot_be_seen_is_unknown_and_takes_nothing_out(k8s_node):
    k8s_node.start_healthy()
    k8s_node.ask({"command": "pause", "for_ms": 60000})
    k8s_node.condition_becomes("Unknown", "Paused")
    k8s_node.ask({"command": "resume"})
    k8s_node.condition_becomes("False")
    k8s_node.node.driver["nvmlDeviceGetCount_v2"] = 4
    k8s_node.node.apply()
    assert "NO_PERMISSION" in k8s_node.condition_becomes("Unknown", "CoverageLost")["message"]
    assert not k8s_node.view().taints


def test_marks_that_another_writer_drops_come_back(cluster, k8s_node):
    k8s_node.start_healthy("kubernetes.cordon=true").node.write_log(xid(79))
    k8s_node.condition_becomes("True")
    before = our_marks(k8s_node.view())

    labels = dict.fromkeys(key for key in k8s_node.view().labels if key.startswith("sickbay/"))
    spec = {"taints": [THEIRS], "unschedulable": None}
    cluster.patch(
        k8s_node.path, {"metadata": {"labels": labels, "annotations": None}, "spec": spec}
    )
    ready = {"type": "Ready", "status": "True"}
    cluster.patch(f"{k8s_node.path}/status", {"status": {"conditions": [ready]}})

    node = k8s_node.node_shows(lambda node: our_marks(node) == before)
    assert THEIRS in node.taints and node.raw["spec"]["unschedulable"]


def test_an_administrators_cordon_and_taint_are_never_lifted(cluster, k8s_node):
    by_hand = {"key": TAINT, "value": "by-hand", "effect": "NoSchedule"}
    cluster.patch(k8s_node.path, {"spec": {"unschedulable": True, "taints": [by_hand]}})
    k8s_node.start_healthy("kubernetes.cordon=true").node.write_log(xid(79))
    k8s_node.condition_becomes("True")
    assert "sickbay/mark" in k8s_node.view().labels
    k8s_node.clear()
    node = k8s_node.is_back_in_service()
    assert by_hand in node.taints and node.raw["spec"]["unschedulable"]


def test_slinky_gets_a_reason_only_with_our_cordon(cluster, k8s_node):
    def fail():
        k8s_node.node.write_log(xid(79))
        return k8s_node.gets_tainted().annotations.get(SLINKY_REASON)

    def recover():
        k8s_node.clear()
        return k8s_node.is_back_in_service().annotations.get(SLINKY_REASON)

    k8s_node.start_healthy("kubernetes.cordon=true", "kubernetes.slinky_reason=true")
    assert (fail(), recover()) == (f"sickbay: gpu.xid.79@gpu/{GPU}", None)
    cluster.patch(k8s_node.path, {"spec": {"unschedulable": True}})
    assert (fail(), recover()) == (None, None)

    theirs = {"metadata": {"annotations": {SLINKY_REASON: "new fans"}}}
    cluster.patch(k8s_node.path, theirs | {"spec": {"unschedulable": None}})
    assert (fail(), recover()) == ("new fans", "new fans")
    for value in (None, "sickbay: other"):
        change = {"metadata": {"annotations": {SLINKY_REASON: value}}}
        token = cluster.token_for("n1")
        assert cluster.request("PATCH", k8s_node.path, change, token=token)[0] == 403


def test_a_reload_moves_the_taint_to_its_new_key_and_our_cordon_goes_with_it(k8s_node):
    settings = k8s_node.node.folder / "settings.yaml"
    settings.write_text("kubernetes: {cordon: true}\n")
    k8s_node.start(args=("--config", settings)).node.write_log(xid(79))
    assert k8s_node.gets_tainted().raw["spec"]["unschedulable"]

    settings.write_text("kubernetes: {taint_key: example.com/gpu}\n")
    k8s_node.process.send_signal(signal.SIGHUP)
    moved = [{**OUR_TAINT, "key": "example.com/gpu"}]
    assert "unschedulable" not in k8s_node.node_shows(lambda node: node.taints == moved).raw["spec"]


def test_a_dry_run_says_what_it_would_do_and_writes_nothing(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_probed("dry_run=true", "kubernetes.cordon=true")
    k8s_node.coverage_becomes("kubernetes", "ok")
    k8s_node.node.write_log(xid(109))
    k8s_node.wait_for_events("action-condition")
    k8s_node.clear()
    poll(lambda: len(k8s_node.events("action-condition")) == 2)
    told = [event for event in k8s_node.events("action-") if event["detail"].get("dry_run")]
    assert [event["message"].partition(" gpu.xid.109")[0] for event in told] == [
        "would taint the node for",
        "would cordon the node for",
        "would set GPUUnhealthy to True (GPUNeedsReset)",
        "would untaint the node after",
        "would uncordon the node after",
        "would set GPUUnhealthy to False (GPUsFit)",
    ]
    assert {request.method for request in relay.requests} == {"GET"}


def test_a_restart_repeats_nothing(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_probed().condition_becomes("False")
    k8s_node.node.write_log(xid(109))
    poll(lambda: k8s_node.reasons() == ["GPUNeedsReset", "Tainted"])
    k8s_node.kill()
    relay.requests.clear()
    k8s_node.start().coverage_becomes("kubernetes", "ok")
    time.sleep(2.5)  # past the budget's wait
    assert [request for request in relay.requests if request.method != "GET"] == []


def test_a_kill_after_a_cure_that_the_history_lacks_does_not_taint_again(k8s_node):
    k8s_node.start_healthy().node.write_log(xid(79))
    k8s_node.gets_tainted()
    k8s_node.wait_for_events("finding-active")
    with k8s_node.history_write_locked():
        k8s_node.clear()
        k8s_node.is_back_in_service()
        k8s_node.kill()
    k8s_node.start().coverage_becomes("kubernetes", "ok")
    assert k8s_node.status().finding(xid=79)["state"] == "history"
    assert not k8s_node.view().taints


def test_a_node_that_is_created_again_is_marked_again(cluster, k8s_node):
    k8s_node.start_healthy().node.write_log(xid(79))
    k8s_node.gets_tainted()
    k8s_node.cluster.kubeconfig(k8s_node.kubeconfig, cluster.token)  # ours is bound to the old Node
    cluster.discard(k8s_node.path)
    poll(lambda: "no Node named n1" in k8s_node.coverage_becomes("kubernetes", "blind"))
    cluster.add_node("n1", ready=False)
    k8s_node.gets_tainted()


def lose_state(k8s_node):
    """As a diskless node does."""
    k8s_node.kill()
    shutil.rmtree(k8s_node.node.folder / "state")
    k8s_node.node.log.write_text("")


@pytest.mark.parametrize("code", [79, 109])
def test_an_agent_with_no_history_keeps_the_mark_until_a_reboot(k8s_node, relay, code):
    k8s_node.connect_to(relay.port)
    k8s_node.start_healthy().node.write_log(xid(code))
    k8s_node.condition_becomes("True")
    marks = k8s_node.view().annotations["sickbay/marks"]

    lose_state(k8s_node)
    relay.requests.clear()
    finding = k8s_node.start().finds(xid=code).finding(xid=code)
    assert (finding["state"], finding["subject"]) == ("active", f"gpu/{GPU}")
    assert (finding["certain"], finding["held_back"]) == (code == 79, False)
    time.sleep(2.5)  # past probation
    assert k8s_node.gets_tainted().annotations["sickbay/marks"] == marks
    assert not [request for request in relay.requests if b'"taints"' in request.body]

    lose_state(k8s_node)
    k8s_node.node.boot()
    finding = k8s_node.start("recovery.probation=1h").finds(xid=code).finding(xid=code)
    assert finding["state"] == "probation"
    lose_state(k8s_node)
    assert not k8s_node.start().is_back_in_service().taints


def test_a_gpu_that_a_reboot_did_not_bring_back_is_missed_with_no_history(k8s_node):
    k8s_node.start_healthy().node.write_log(xid(79))
    k8s_node.condition_becomes("True")
    lose_state(k8s_node)
    k8s_node.node.boot()
    k8s_node.node.unplug(GPU)
    del k8s_node.node.gpus[GPU]
    k8s_node.start()
    assert k8s_node.node_shows(lambda node: node.labels["sickbay/rule"] == "gpu.missing").taints
    k8s_node.ask({"command": "accept"})
    k8s_node.is_back_in_service()


def test_what_ended_while_the_api_server_was_away_is_not_adopted(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_healthy().node.write_log(xid(79))
    k8s_node.gets_tainted()
    relay.down()
    k8s_node.clear()
    k8s_node.stop()
    relay.up()
    k8s_node.start()
    assert not k8s_node.is_back_in_service().taints


@pytest.mark.parametrize(
    ("label", "while_bad"), [("true", "false"), ("false", "false"), (None, None)]
)
def test_withdrawal_by_the_operators_label(cluster, k8s_nodes, label, while_bad):
    cluster.install_chart("--set", "settings.kubernetes.withdraw_by_label=true")
    try:
        k8s_node = k8s_nodes("n1", labels={PLUGIN_LABEL: label} if label else {})
        probe = {"metadata": {"labels": {PLUGIN_LABEL: "probe"}}}
        token = cluster.token_for("n1")
        poll(
            lambda: (
                cluster.request("PATCH", f"{k8s_node.path}?dryRun=All", probe, token=token)[0]
                == 200
            )
        )
        k8s_node.start_healthy("kubernetes.withdraw_by_label=true", "kubernetes.scope=gpu")
        k8s_node.node.write_log(xid(79))
        k8s_node.condition_becomes("True")
        node = k8s_node.view()
        assert node.labels.get(PLUGIN_LABEL) == while_bad
        assert bool(node.taints) == (label != "true")
        assert k8s_node.metric("gpus_withdrawn") == (4 if label == "true" else 0)
        k8s_node.clear()
        assert k8s_node.is_back_in_service().labels.get(PLUGIN_LABEL) == label
    finally:
        cluster.install_chart()


def test_allocatable_that_disagrees_is_reported_with_its_fix(cluster, k8s_nodes):
    def offer(k8s_node, capacity, allocatable):
        counts = {"capacity": capacity, "allocatable": allocatable}
        status = {key: {"nvidia.com/gpu": str(count)} for key, count in counts.items()}
        cluster.patch(f"{k8s_node.path}/status", {"status": status})

    right, over = (k8s_nodes(name).start_healthy() for name in ("right", "over"))
    under = k8s_nodes("under").start_probed()
    under.condition_becomes("False")
    offer(right, 8, 6)
    offer(under, 4, 3)
    for k8s_node in (right, over):
        k8s_node.node.write_log(xid(79))

    finding = over.finds(rule="kubernetes.overcount").finding(rule="kubernetes.overcount")
    assert finding["evidence"] == ["allocatable is 4 of 4; with 3 of 4 GPUs fit it should be 3"]
    assert "kubernetes.proxy_device_plugin" in finding["next_step"]
    assert "Restart" in under.reaches("degraded").finding(rule="kubernetes.undercount")["next_step"]
    poll(lambda: under.reasons() == ["GPUCountDisagrees"])
    assert [finding["rule"] for finding in right.status().findings] == ["gpu.xid"]

    offer(under, 4, 4)
    under.reaches("healthy")
    counts = "SELECT body ->> 'allocatable' FROM observations WHERE body ->> 'advertised'"
    poll(lambda: under.query(counts) == [(4,), (3,), (4,)])  # stored only when they change
