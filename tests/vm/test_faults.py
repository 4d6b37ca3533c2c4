"""Faults in a real kernel, as a check with no state, a check with state and the agent see them."""

from unittest.mock import ANY

from guest import CARD, SPARE_PORT, SSD, verdict

OOPS = ("kernel.oops", "kernel", 1)
RETIRED_PAGE = ("mce.recovered", "host", 1)


def announced(guest):
    """The subject of each finding that the agent has reported as active, in order."""
    events = guest.sickbay("history", "--json").json["events"]
    return [e["detail"]["subject"] for e in events if e["event-type"] == "finding-active"]


def test_the_untouched_machine_is_healthy_with_no_finding(guest):
    for result in guest.expect("healthy"):
        assert (result.code, result.findings) == (0, [])
        read = {source for source, state in result.coverage.items() if state == "ok"}
        assert read >= {"kernel_log", "pcie", "network", "memory", "disks", "sensors"}

    guest.run("echo 'NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.' >/dev/kmsg")
    for result in guest.expect("healthy"):  # the kernel marks a line that it did not write
        assert result.findings == []


def test_fatal_pcie_errors(guest):
    guest.break_spares_link()
    for result in guest.expect("healthy"):
        finding = result.finding(rule="pcie.fatal")
        assert (finding["subject"], finding["state"]) == (f"pci/{SPARE_PORT}", "history")

    fatal = ("pcie.fatal", f"pci/{CARD}", 1)
    guest.break_card()
    guest.expect("unhealthy", fatal)
    guest.stop_agent()
    guest.start_agent()
    guest.expect("unhealthy", fatal)
    assert announced(guest).count(f"pci/{CARD}") == 1

    guest.reboot()
    guest.expect("healthy")


def test_uncorrected_memory_errors(guest):
    guest.break_unused_memory()
    guest.expect("degraded", RETIRED_PAGE)

    bad_module = ("memory.uncorrected", "memory", 1)
    guest.break_used_memory()
    guest.expect(
        "unhealthy", bad_module, ("mce.uncorrected", "host", 1), ("mce.recovered", "host", 2)
    )

    guest.reboot()
    guest.expect("unhealthy", bad_module, by=[guest.watch, guest.status])
    guest.send_command("clear")
    guest.expect("healthy")


def test_a_pulled_drive(guest):
    with_state = [guest.watch, guest.status]
    guest.pull_ssd()
    guest.expect("unhealthy", ("pcie.missing", f"pci/{SSD}", 1), by=with_state)
    assert guest.check("--set", "expect.nvmes=2").finding(rule="pcie.missing")

    guest.reboot()
    guest.expect("unhealthy", ("pcie.missing", f"pci/{SSD}", 2), by=with_state)
    guest.send_command("accept")
    guest.expect("healthy")


def test_a_state_dir_that_turns_read_only_is_not_taken_for_a_new_node(guest):
    guest.pull_ssd()
    guest.run("mount --bind /var/lib/checks /var/lib/checks")
    guest.run("mount -o remount,bind,ro /var/lib/checks")
    result = guest.watch()  # checkpoint.json still has the drive
    assert verdict(result) == ("unhealthy", [("pcie.missing", f"pci/{SSD}", 1)])
    assert result.coverage["history"] == "blind"

    guest.run("mount --bind /var/lib /mnt && rm /mnt/checks/checkpoint.json /no/unsaved-*")
    result = guest.watch()
    assert (result.json["status"], result.coverage["history"]) == ("unknown", "blind")


def test_a_flapping_link(guest):
    def flap():
        guest.set_cable(plugged=False)
        guest.set_cable(plugged=True)

    with_state = [guest.watch, guest.status]
    flap()
    guest.expect("healthy")
    for _ in range(3):
        flap()
    logged = ("port.link-lost", "port/eth0", ANY)  # the first after a boot may not count
    guest.expect("degraded", logged, by=[guest.check])
    guest.expect("unhealthy", logged, ("port.flapping", "port/eth0", 1), by=with_state)
    guest.send_command("clear")
    guest.expect("healthy", by=with_state)


def test_an_oops(guest):
    guest.oops()
    for result in guest.expect("unhealthy", OOPS):
        assert "Oops: 0000 [#1]" in "".join(result.finding(rule="kernel.oops")["evidence"])
    guest.send_command("clear")
    guest.expect("healthy", by=[guest.watch, guest.status])
    guest.oops()
    guest.expect("unhealthy", ("kernel.oops", "kernel", 2))
