"""The agent on a node that the GPU Operator manages."""

import time
from datetime import datetime
from functools import partial

from cluster import poll

from harness import wait_until, xid

DEPLOY = "nvidia.com/gpu.deploy."
NOT_LOADED, MISMATCH = 9, 18
CHANGES = [
    {f"{DEPLOY}device-plugin": "paused-for-driver-upgrade"},
    {f"{DEPLOY}operator-validator": "true_paused-for-driver-upgrade"},
    {f"{DEPLOY}dcgm-exporter": "paused-for-mig-change"},
    {"nvidia.com/mig.config.state": "pending"},
    {"nvidia.com/gpu-driver-upgrade-state": "pod-restart-required"},
]


def test_it_closes_the_driver_while_the_labels_show_a_change(k8s_node):
    k8s_node.label({f"{DEPLOY}nvsm": "paused-for-mig-change"})  # the Operator never resets this one
    k8s_node.start_healthy()
    for labels in CHANGES:
        wait_until(k8s_node.children)
        k8s_node.label(labels)
        assert "GPU Operator" in k8s_node.condition_becomes("Unknown", "DriverNotReady")["message"]
        wait_until(lambda: not k8s_node.children())
        assert k8s_node.metric("driver_maintenance") == 1
        k8s_node.label(dict.fromkeys(labels))
        k8s_node.condition_becomes("False")
    assert "Tainted" not in k8s_node.reasons()


def test_a_restart_during_an_upgrade_does_not_touch_the_driver(k8s_node):
    k8s_node.start_healthy().label(CHANGES[0])
    k8s_node.condition_becomes("Unknown")
    k8s_node.stop()
    k8s_node.node.calls.touch()
    k8s_node.start().node.write_log("NVRM: API mismatch: the client has the version 580.1, but")
    time.sleep(2.5)
    assert (k8s_node.node.calls.read_text(), k8s_node.status().json["status"]) == ("", "unknown")


def start_during_a_build(k8s_node, *settings):
    """Returns a function that lists the events of findings. An agent waits only 2 seconds for the
    Node's labels. If they come later, the list leaves out the findings from the time between."""
    waits_until = time.time() + 2
    k8s_node.start_answering(*settings).condition_becomes("Unknown", "DriverNotReady")
    has_labels = time.time()
    return lambda: [
        event
        for event in k8s_node.events("finding-")
        if not waits_until < datetime.fromisoformat(event["datetime"]).timestamp() < has_labels
    ]


def test_a_driver_that_is_being_built_is_unknown_however_long_that_takes(k8s_node):
    k8s_node.label({f"{DEPLOY}driver": "true"})
    k8s_node.node.driver["nvmlInit_v2"] = NOT_LOADED
    findings = start_during_a_build(k8s_node, "recovery.grace=0")
    not_ready = partial(k8s_node.condition_becomes, "Unknown", "DriverNotReady")
    poll(lambda: "being installed" in not_ready()["message"])
    time.sleep(4.5)  # past the budget's wait, and another probe
    assert (k8s_node.view().taints, findings()) == ([], [])

    # Once the Operator has called it ready, a driver that is not there is a fault.
    ready = k8s_node.node.root / "run/nvidia/validations/driver-ready"
    ready.parent.mkdir(parents=True)
    ready.touch()
    k8s_node.condition_becomes("True", "GPUDriverFailed")

    # The taint must not block the next build.
    ready.unlink()
    poll(lambda: not k8s_node.view().taints)
    k8s_node.node.driver.clear()
    k8s_node.node.apply()
    k8s_node.condition_becomes("False")


def test_what_was_seen_during_the_build_raises_no_finding_afterwards(k8s_node):
    k8s_node.label({f"{DEPLOY}driver": "true"})
    k8s_node.node.driver["nvmlInit_v2"] = MISMATCH
    findings = start_during_a_build(k8s_node)
    k8s_node.node.driver.clear()
    k8s_node.node.apply()
    k8s_node.label({f"{DEPLOY}driver": "pre-installed"})
    k8s_node.condition_becomes("False")
    assert findings() == []


def test_the_node_is_tainted_while_the_operators_label_may_not_be_changed(k8s_node):
    k8s_node.label({f"{DEPLOY}device-plugin": "true", "nvidia.com/mig.config.state": "pending"})
    k8s_node.start("kubernetes.withdraw_by_label=true", "kubernetes.scope=gpu")
    k8s_node.node.write_log(xid(79))
    assert k8s_node.gets_tainted().labels[f"{DEPLOY}device-plugin"] == "true"
