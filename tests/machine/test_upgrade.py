"""An upgrade of a drained node from the last release's package, as docs/install.md describes it."""

from pathlib import Path

from machine import DROP_INS, PATIENT, package
from qemu import TIMEOUT_S, output

from harness import REPO, wait_until

SETTINGS = PATIENT | {
    "cluster": "upgraded",
    "slurm": {"enabled": True},
    "files": [{"path": "/absent", "status": "degraded"}],
}
RULES = ("file.wrong", "gpu.lost", "pcie.fatal")


def findings(machine):
    """Those that the test causes. The release also gives the broken card a false pcie.narrow."""
    return {
        found["rule"]: (found["id"], found["state"], found["count"], found["first_seen"])
        for found in machine.status().findings
        if found["rule"] in RULES
    }


def await_finding(machine, rule):
    wait_until(lambda: rule in findings(machine), 0.5, TIMEOUT_S)


def resumes(machine):
    return machine.slurm.log.count("update_node: node n1 state set to IDLE")


def install(machine, deb):
    """Returns the checksum of the agent that is installed."""
    machine.run(f"apt install --yes {machine.send(deb)}")
    return machine.run("md5sum </usr/bin/sickbayd")


def running_agent(machine):
    return machine.run("md5sum </proc/$(systemctl show --value --property=MainPID sickbayd)/exe")


def test_an_upgrade_keeps_the_history_the_settings_and_an_open_drain(machine):
    old_agent = install(machine, Path(output(REPO / "tools/find-release").strip()))
    machine.configure(SETTINGS)
    machine.start_agent("slurm.conf")
    await_finding(machine, "file.wrong")
    machine.run("sickbay silence file.wrong --for 1d")

    # A probe finds one fault. The other is in the kernel's log, and must not be counted again.
    machine.set_gpu("live=15")
    machine.slurm.await_state("idle", "drain")
    machine.break_card()
    await_finding(machine, "pcie.fatal")
    machine.await_event("action-drain")
    machine.slurm.submit("touch /var/tmp/ran")

    settings = f"md5sum /etc/sickbay/* {DROP_INS}/*"
    old_settings = machine.run(settings)
    old_findings, old_history = findings(machine), machine.events()

    new_agent = install(machine, package("sickbay"))
    assert running_agent(machine) == new_agent != old_agent
    machine.await_source("slurm")
    machine.await_source("nvml")
    assert machine.run(settings) == old_settings
    assert findings(machine) == old_findings
    assert machine.events()[: len(old_history)] == old_history
    assert machine.run("stat -c %a /var/lib/sickbay/history.db") == "600"
    state, reason = machine.slurm.node()
    assert state == {"idle", "drain"} and reason.startswith("sickbay: gpu.lost ")

    # The release kept no record of a drain. The new agent needs one when Slurm replaces the reason.
    machine.run("touch /run/empty; mount --bind /run/empty /etc/slurm/gres.conf")
    machine.run("systemctl restart slurmd")
    machine.slurm.await_state("idle", "drain", "invalid_reg")
    machine.await_event("action-take-over")
    assert resumes(machine) == 0
    machine.run("[ ! -e /var/tmp/ran ]")

    machine.reboot()
    machine.await_true("[ -e /var/tmp/ran ]")
    assert machine.await_event("action-undrain")["cluster-name"] == SETTINGS["cluster"]
    actions = [event["event-type"].removeprefix("action-") for event in machine.events("action-")]
    assert actions == ["silence", "drain", "take-over", "undrain"]
    assert resumes(machine) == 1
