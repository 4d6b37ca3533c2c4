"""Living beside the GPU Operator."""

import time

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


def test_it_lets_go_of_the_driver_while_the_labels_show_a_change(member):
    member.label({f"{DEPLOY}nvsm": "paused-for-mig-change"})  # which nothing ever puts back
    member.join()
    for labels in CHANGES:
        wait_until(member.children)
        member.label(labels)
        assert "GPU Operator" in member.condition_becomes("Unknown", "DriverNotReady")["message"]
        wait_until(lambda: not member.children())
        assert member.metric("driver_maintenance") == 1
        member.label(dict.fromkeys(labels))
        member.condition_becomes("False")
    assert "Tainted" not in member.reasons()


def test_a_restart_during_an_upgrade_does_not_touch_the_driver(member):
    member.join().label(CHANGES[0])
    member.condition_becomes("Unknown")
    member.stop()
    member.node.calls.touch()
    member.start().node.write_log("NVRM: API mismatch: the client has the version 580.1, but")
    time.sleep(2.5)
    assert (member.node.calls.read_text(), member.status().json["status"]) == ("", "unknown")


def test_a_driver_that_is_being_built_is_unknown_however_long_that_takes(member):
    member.label({f"{DEPLOY}driver": "true"})
    member.node.driver["nvmlInit_v2"] = NOT_LOADED
    member.start("recovery.grace=0")
    assert "being installed" in member.condition_becomes("Unknown", "DriverNotReady")["message"]
    time.sleep(4.5)  # past the budget's wait, and another probe
    assert (member.view().taints, member.events("finding-")) == ([], [])

    # Once the Operator has called it ready, a driver that is not there is a fault.
    ready = member.node.root / "run/nvidia/validations/driver-ready"
    ready.parent.mkdir(parents=True)
    ready.touch()
    member.condition_becomes("True", "GPUDriverFailed")

    # And the taint must not stand in the way of the next build.
    ready.unlink()
    poll(lambda: not member.view().taints)
    member.node.driver.clear()
    member.node.apply()
    member.condition_becomes("False")


def test_what_was_seen_during_the_build_is_not_held_against_the_driver(member):
    member.label({f"{DEPLOY}driver": "true"})
    member.node.driver["nvmlInit_v2"] = MISMATCH
    member.start().condition_becomes("Unknown", "DriverNotReady")
    member.node.driver.clear()
    member.node.apply()
    member.label({f"{DEPLOY}driver": "pre-installed"})
    member.condition_becomes("False")
    assert member.events("finding-") == []


def test_the_node_is_tainted_while_the_operators_label_may_not_be_changed(member):
    member.label({f"{DEPLOY}device-plugin": "true", "nvidia.com/mig.config.state": "pending"})
    member.start("kubernetes.withdraw_by_label=true", "kubernetes.scope=gpu")
    member.node.write_log(xid(79))
    assert member.gets_tainted().labels[f"{DEPLOY}device-plugin"] == "true"
