"""Conditions, the taint and Events, beside other writers."""

import shutil
import signal
import time

import pytest
from cluster import poll
from member import OUR_TAINT, TAINT, our_traces

from harness import GPU, xid

THEIRS = {"key": "example.com/repair", "value": "fan", "effect": "NoSchedule"}
PLUGIN_LABEL = "nvidia.com/gpu.deploy.device-plugin"


def test_a_fault_marks_the_node_and_its_end_lifts_the_mark(cluster, member):
    condition = {"type": "KernelDeadlock", "status": "False"}
    cluster.patch(member.path, {"spec": {"taints": [THEIRS]}})
    cluster.patch(f"{member.path}/status", {"status": {"conditions": [condition]}}, "strategic")
    member.label({"sickbay/enabled": "by-the-admin"})
    member.join()
    host = member.condition_becomes("False", kind="HostUnhealthy")

    member.node.write_log(xid(79))
    member.condition_becomes("True", "GPUUnreachable")
    node = member.view()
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
    assert member.metric("tainted") == 1
    poll(lambda: member.reasons() == ["GPUUnreachable", "Tainted"])
    assert "tainted the node for gpu.xid.79" in cluster.kubectl("describe", "node", "n1")
    assert "tainted the node" in member.node.run("explain", "gpu.xid").out
    assert member.events("action-taint")[0]["scheduler"] == "kubernetes"

    member.clear()
    node = member.returns()
    assert node.taints == [THEIRS]
    assert our_traces(node) == ["sickbay/enabled", "sickbay/pool", "GPUUnhealthy", "HostUnhealthy"]
    assert node.condition("KernelDeadlock") and node.condition("Ready")
    poll(lambda: member.reasons() == ["GPUUnreachable", "GPUsFit", "Tainted", "Untainted"])


def test_a_node_with_no_gpus_has_its_own_pool_and_the_host_condition(enrol):
    member = enrol("n1", gpus=0).join()
    assert member.condition_becomes("False")["reason"] == "NoGPUs"
    member.node.write_log("nvme nvme0: Removing after probe failure status: -19")
    assert "nvme0" in member.condition_becomes("True", "DiskFailed", "HostUnhealthy")["message"]
    node = member.gets_tainted()
    assert (node.labels["sickbay/pool"], node.condition("GPUUnhealthy")["status"]) == (
        "cpu",
        "False",
    )


def test_what_cannot_be_seen_is_unknown_and_takes_nothing_out(member):
    member.join()
    member.ask({"command": "pause", "for_ms": 60000})
    member.condition_becomes("Unknown", "Paused")
    member.ask({"command": "resume"})
    member.condition_becomes("False")
    member.node.driver["nvmlDeviceGetCount_v2"] = 4
    member.node.apply()
    assert "NO_PERMISSION" in member.condition_becomes("Unknown", "CoverageLost")["message"]
    assert not member.view().taints


def test_marks_that_another_writer_drops_come_back(cluster, member):
    member.join("kubernetes.cordon=true").node.write_log(xid(79))
    member.condition_becomes("True")
    before = our_traces(member.view())

    labels = dict.fromkeys(key for key in member.view().labels if key.startswith("sickbay/"))
    spec = {"taints": [THEIRS], "unschedulable": None}
    cluster.patch(member.path, {"metadata": {"labels": labels, "annotations": None}, "spec": spec})
    ready = {"type": "Ready", "status": "True"}
    cluster.patch(f"{member.path}/status", {"status": {"conditions": [ready]}})

    node = member.node_shows(lambda node: our_traces(node) == before)
    assert THEIRS in node.taints and node.raw["spec"]["unschedulable"]


def test_an_administrators_cordon_and_taint_are_never_lifted(cluster, member):
    by_hand = {"key": TAINT, "value": "by-hand", "effect": "NoSchedule"}
    cluster.patch(member.path, {"spec": {"unschedulable": True, "taints": [by_hand]}})
    member.join("kubernetes.cordon=true").node.write_log(xid(79))
    member.condition_becomes("True")
    assert "sickbay/mark" in member.view().labels
    member.clear()
    node = member.returns()
    assert by_hand in node.taints and node.raw["spec"]["unschedulable"]


def test_a_reload_moves_the_taint_to_its_new_key_and_our_cordon_goes_with_it(member):
    settings = member.node.folder / "settings.yaml"
    settings.write_text("kubernetes: {cordon: true}\n")
    member.start(args=("--config", settings)).node.write_log(xid(79))
    assert member.gets_tainted().raw["spec"]["unschedulable"]

    settings.write_text("kubernetes: {taint_key: example.com/gpu}\n")
    member.process.send_signal(signal.SIGHUP)
    moved = [{**OUR_TAINT, "key": "example.com/gpu"}]
    assert "unschedulable" not in member.node_shows(lambda node: node.taints == moved).raw["spec"]


def test_a_dry_run_says_what_it_would_do_and_writes_nothing(member, relay):
    member.connect_to(relay.port)
    member.start("dry_run=true", "kubernetes.cordon=true").node.write_log(xid(109))
    poll(lambda: member.events("action-condition"))
    member.clear()
    poll(lambda: len(member.events("action-condition")) == 2)
    told = [event for event in member.events("action-") if event["detail"].get("dry_run")]
    assert [event["message"].partition(" gpu.xid.109")[0] for event in told] == [
        "would taint the node for",
        "would cordon the node for",
        "would set GPUUnhealthy to True (GPUNeedsReset)",
        "would untaint the node after",
        "would uncordon the node after",
        "would set GPUUnhealthy to False (GPUsFit)",
    ]
    assert {request.method for request in relay.requests} == {"GET"}


def test_a_restart_repeats_nothing(member, relay):
    member.connect_to(relay.port)
    member.join().node.write_log(xid(109))
    poll(lambda: member.reasons() == ["GPUNeedsReset", "Tainted"])
    member.kill()
    relay.requests.clear()
    member.start().coverage_becomes("kubernetes", "ok")
    time.sleep(2.5)  # past the budget's wait
    assert [request for request in relay.requests if request.method != "GET"] == []


def test_a_node_that_is_made_anew_is_marked_again(cluster, member):
    member.join().node.write_log(xid(79))
    member.gets_tainted()
    member.cluster.kubeconfig(member.kubeconfig, cluster.token)  # ours is bound to the old Node
    cluster.discard(member.path)
    assert "no Node named n1" in member.coverage_becomes("kubernetes", "blind")
    cluster.add_node("n1", ready=False)
    member.gets_tainted()


def forget(member):
    """As a diskless node does."""
    member.kill()
    shutil.rmtree(member.node.folder / "state")
    member.node.log.write_text("")


@pytest.mark.parametrize("code", [79, 109])
def test_an_agent_with_no_history_keeps_the_mark_until_a_reboot(member, relay, code):
    member.connect_to(relay.port)
    member.join().node.write_log(xid(code))
    member.condition_becomes("True")
    marks = member.view().annotations["sickbay/marks"]

    forget(member)
    relay.requests.clear()
    finding = member.start().status().finding(xid=code)
    assert (finding["state"], finding["subject"]) == ("active", f"gpu/{GPU}")
    assert (finding["certain"], finding["held_back"]) == (code == 79, False)
    time.sleep(2.5)  # past probation
    assert member.gets_tainted().annotations["sickbay/marks"] == marks
    assert not [request for request in relay.requests if b'"taints"' in request.body]

    forget(member)
    member.node.boot()
    assert member.start("recovery.probation=2s").status().finding(xid=code)["state"] == "probation"
    assert not member.returns().taints


def test_a_gpu_that_a_reboot_did_not_bring_back_is_missed_with_no_history(member):
    member.join().node.write_log(xid(79))
    member.condition_becomes("True")
    forget(member)
    member.node.boot()
    member.node.unplug(GPU)
    del member.node.gpus[GPU]
    member.start()
    assert member.node_shows(lambda node: node.labels["sickbay/rule"] == "gpu.missing").taints
    member.ask({"command": "accept"})
    member.returns()


def test_what_ended_while_the_api_server_was_away_is_not_adopted(member, relay):
    member.connect_to(relay.port)
    member.join().node.write_log(xid(79))
    member.gets_tainted()
    relay.down()
    member.clear()
    member.stop()
    relay.up()
    member.start()
    assert not member.returns().taints


@pytest.mark.parametrize(
    ("label", "while_bad"), [("true", "false"), ("false", "false"), (None, None)]
)
def test_withdrawal_by_the_operators_label(cluster, enrol, label, while_bad):
    cluster.install_chart("--set", "settings.kubernetes.withdraw_by_label=true")
    try:
        member = enrol("n1", labels={PLUGIN_LABEL: label} if label else {})
        probe = {"metadata": {"labels": {PLUGIN_LABEL: "probe"}}}
        token = cluster.token_for("n1")
        poll(
            lambda: (
                cluster.request("PATCH", f"{member.path}?dryRun=All", probe, token=token)[0] == 200
            )
        )
        member.join("kubernetes.withdraw_by_label=true", "kubernetes.scope=gpu")
        member.node.write_log(xid(79))
        member.condition_becomes("True")
        node = member.view()
        assert node.labels.get(PLUGIN_LABEL) == while_bad
        assert bool(node.taints) == (label != "true")
        assert member.metric("gpus_withdrawn") == (4 if label == "true" else 0)
        member.clear()
        assert member.returns().labels.get(PLUGIN_LABEL) == label
    finally:
        cluster.install_chart()


def test_allocatable_that_disagrees_is_reported_with_its_fix(cluster, enrol):
    def offer(member, capacity, allocatable):
        counts = {"capacity": capacity, "allocatable": allocatable}
        status = {key: {"nvidia.com/gpu": str(count)} for key, count in counts.items()}
        cluster.patch(f"{member.path}/status", {"status": status})

    right, over, under = (enrol(name).join() for name in ("right", "over", "under"))
    offer(right, 8, 6)
    offer(under, 4, 3)
    for member in (right, over):
        member.node.write_log(xid(79))

    finding = over.finds(rule="kubernetes.overcount").finding(rule="kubernetes.overcount")
    assert finding["evidence"] == ["allocatable is 4 of 4; with 3 of 4 GPUs fit it should be 3"]
    assert "kubernetes.proxy_device_plugin" in finding["next_step"]
    assert "Restart" in under.reaches("degraded").finding(rule="kubernetes.undercount")["next_step"]
    poll(lambda: under.reasons() == ["GPUCountDisagrees"])
    assert [finding["rule"] for finding in right.status().findings] == ["gpu.xid"]

    offer(under, 4, 4)
    under.reaches("healthy")
