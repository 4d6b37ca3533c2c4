"""Repair under systemd, with real reboots."""

import json
from datetime import datetime

import pytest
from machine import PATIENT

from harness import GPU

PROBATION_S = 10
ON_SLURM = {"slurm": {"enabled": True}}

# As a network filesystem is, it is mounted late in the boot, and unmounted early in the shutdown.
LATE_MOUNT = """
[Unit]
Before=remote-fs.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -c 'sleep 3; mkdir -p /scratch; mount -t tmpfs tmpfs /scratch'
ExecStop=umount /scratch
[Install]
WantedBy=remote-fs.target
"""
NEEDS_MOUNT = {
    "mounts": [{"path": "/scratch"}],
    "commands": [{"name": "a", "run": "mountpoint /scratch", "codes": "exact", "timeout": "2m"}],
}


def configure(machine, settings, **repair):
    recovery = {"probation": f"{PROBATION_S}s"}
    machine.configure(
        PATIENT | settings | {"repair": {"interval": "1s", **repair}, "recovery": recovery}
    )


def start(machine, settings, **repair):
    machine.install("sickbay")
    configure(machine, settings, **repair)
    machine.start_agent("slurm.conf", "repair.conf")
    machine.expect("healthy", by=[machine.status])


def keep_history_in_memory(machine):
    machine.write("/etc/fstab", "tmpfs /var/lib/sickbay tmpfs mode=700\n")
    machine.run("mount --mkdir /var/lib/sickbay")


def logged(machine, prefix):
    """The events whose type starts so, from the journal, which has those of every boot."""
    log = machine.run("journalctl --sync; journalctl -u sickbayd -o cat | grep event-type")
    events = map(json.loads, log.splitlines())
    return [event for event in events if event["event-type"].startswith(prefix)]


def actions(machine):
    return [event["event-type"].removeprefix("action-") for event in logged(machine, "action-")]


def returns_after_one_reboot(machine):
    machine.await_reboot()
    machine.slurm.await_state("idle")
    machine.await_event("action-undrain")
    # The agent takes the drain over again each time that Slurm replaces its reason.
    taken = [kind for kind in actions(machine) if kind != "take-over"]
    assert taken == ["drain", "reboot", "undrain"]
    assert machine.slurm.log.count("reboot request queued") == 1

    probation, resume = (
        datetime.fromisoformat(logged(machine, kind)[-1]["datetime"])
        for kind in ("finding-probation", "action-undrain")
    )
    assert (resume - probation).total_seconds() > PROBATION_S - 1
    explained = machine.sickbay("explain", "--json").json["repair"]
    assert [attempt["step"] for attempt in explained["attempts"]] == ["reboot"]

    machine.slurm.submit("touch /tmp/ran", "--gres=gpu:1")
    machine.await_true("[ -e /tmp/ran ]")


@pytest.mark.parametrize("history", ["disk", "tmpfs"])
def test_a_fault_drains_the_node_and_one_reboot_returns_it(machine, history):
    if history == "tmpfs":
        keep_history_in_memory(machine)
    machine.write("/etc/systemd/system/scratch.service", LATE_MOUNT)
    machine.run("systemctl enable --now scratch")
    start(machine, ON_SLURM | NEEDS_MOUNT, reboot=True)

    job = machine.slurm.submit("exec sleep 1000")
    machine.await_true("pidof sleep")
    machine.break_card()
    assert machine.slurm.await_state("mixed", "drain").startswith("sickbay: pcie.fatal ")
    machine.await_true(f"sickbay history | grep 'the reboot waits: .* in use by job {job}'")
    machine.slurm.run("scancel", job)

    returns_after_one_reboot(machine)
    assert {event["detail"]["rule"] for event in logged(machine, "finding-")} == {"pcie.fatal"}
    assert "take-over" not in actions(machine)
    assert ("action-reboot" in machine.run("sickbay history")) == (history == "disk")


def test_a_fault_that_outlasts_the_reboot_gets_no_second_one_though_the_history_is_lost(machine):
    keep_history_in_memory(machine)
    start(machine, ON_SLURM, reboot=True, settle="0s")
    machine.set_gpu("live=15")
    machine.run("cp /run/nvml /etc/nvml")
    machine.await_reboot()
    machine.await_true("sickbay status | grep 'gpu.lost.* is still there after a reboot'")
    assert machine.slurm.await_state("idle", "drain").startswith("sickbay: gpu.lost ")
    assert actions(machine) == ["drain", "reboot"]


def test_a_node_that_loses_its_gpu_returns_though_slurm_replaces_the_reason(machine):
    start(machine, ON_SLURM)
    machine.set_gpu("live=15")
    assert machine.slurm.await_state("idle", "drain").startswith("sickbay: gpu.lost ")

    # Until the next boot, slurmd finds no GPU.
    machine.run("touch /run/empty; mount --bind /run/empty /etc/slurm/gres.conf")
    machine.run("systemctl restart slurmd")
    machine.slurm.await_state("idle", "drain", "invalid_reg")
    assert "gres/gpu count reported lower than configured" in machine.slurm.log

    configure(machine, ON_SLURM, reboot=True)
    machine.run("systemctl reload sickbayd")
    returns_after_one_reboot(machine)
    assert "take-over" in actions(machine)


def test_the_manuals_commands_reset_prove_and_reboot_a_node_with_no_scheduler(machine):
    outside = "systemd-run --wait --pipe --collect -p RuntimeMaxSec=14min"
    machine.write(
        "/reset",
        "echo reset $1 >>/ran; while [ -e /run/held ]; do sleep 1; done\n"
        "cp /etc/nvml /run/nvml.new; mv /run/nvml.new /run/nvml\n",
    )
    machine.run("systemctl disable --now slurmd; touch /run/held")
    start(
        machine,
        {"gpu": PATIENT["gpu"] | {"interval": "1s"}},
        reset_gpu=True,
        reset_command=f"{outside} sh /reset $SICKBAY_GPUS",
        reboot=True,
        reboot_command="systemctl reboot",
        proof_command=f"{outside} sh -c 'echo proof >>/ran'",
    )

    machine.run("systemd-run --unit=holder --uid=alice sh -c 'exec sleep 1000 </dev/nvidia0'")
    machine.await_true("pidof sleep")
    machine.set_gpu("remap_pending=1 recovery=1")
    machine.await_true("sickbay history | grep 'waits: .* in use by sleep'")
    machine.run("systemctl stop holder")
    machine.await_true("[ -e /ran ]")
    machine.run("systemctl restart sickbayd; rm /run/held")
    machine.await_event("compute-node-health-check")
    machine.expect("healthy", by=[machine.status])
    assert machine.run("cat /ran").splitlines() == [f"reset {GPU}", "proof"]

    machine.set_gpu("live=15")
    machine.await_reboot()
    machine.expect("healthy", by=[machine.status])
    assert actions(machine) == ["reset-gpu", "proof", "reboot", "proof"]
