"""Faults whose log lines are lost, but which the kernel's counters and flags still show."""

import os

import pytest

from machines import DRIVE, GPUS, HCAS, faults

ROOT_PORT, SWITCH_PORT = "0000:10:01.0", "0000:12:01.0"  # above HCAS[0]
MACHINE_CHECK, BAD_PAGE, OOPS, SOFT_LOCKUP = 1 << 4, 1 << 5, 1 << 7, 1 << 14
PAGE_KIB = os.sysconf("SC_PAGESIZE") // 1024


def fatal_lines(device):
    return (
        f"pcieport {ROOT_PORT}: AER: Uncorrected (Fatal) error message received from {device}",
        f"mlx5_core {device}: AER: PCIe Bus Error: severity=Uncorrected (Fatal), "
        "type=Inaccessible, (Unregistered Agent ID)",
    )


RECOVERED = f"pcieport {SWITCH_PORT}: AER: device recovery successful"


def count_oopses(node, count):
    node.put("proc/sys/kernel", tainted=OOPS if count else 0)
    node.put("sys/kernel", oops_count=count)


def count_fatal_errors(node, count):
    node.put(node.devices / ROOT_PORT, aer_rootport_total_err_fatal=count)
    node.set_command(HCAS[0], 0)


# Each row: a function that sets the counter, one fault's log lines, its rule and its status.
COUNTERS = {
    "root port": (count_fatal_errors, fatal_lines(HCAS[0]), "pcie.fatal", "unhealthy"),
    "oops": (count_oopses, ["Oops: 0000 [#1] PREEMPT SMP PTI"], "kernel.oops", "unhealthy"),
    "hard lockup": (
        lambda node, count: node.put("sys/kernel", hardlockup_count=count),
        ["NMI watchdog: Watchdog detected hard LOCKUP on cpu 3"],
        "kernel.hard-lockup",
        "unhealthy",
    ),
    "retired pages": (
        lambda node, count: node.set_memory(2015, corrupted_kib=count * PAGE_KIB),
        ["Memory failure: 0x12345: recovery action for free buddy page: Recovered"],
        "mce.recovered",
        "degraded",
    ),
    "RAID": (
        lambda node, count: node.put("sys/block/md127/md", degraded=count, array_state="clean"),
        ["md/raid:md127: Disk failure on sdb, disabling device."],
        "raid.degraded",
        "degraded",
    ),
    "EDAC": (
        lambda node, count: node.set_edac(uncorrected=count),
        ["EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (channel:1)"],
        "memory.uncorrected",
        "unhealthy",
    ),
}
each_counter = pytest.mark.parametrize(
    "count, lines, rule, status", COUNTERS.values(), ids=COUNTERS
)


def seen(result):
    """The rule, status and count of each finding that is active."""
    return [(f["rule"], f["status"], f["count"]) for f in result.matching(state="active")]


@each_counter
def test_a_fault_stays_cleared_until_its_counter_grows(hgx, count, lines, rule, status):
    count(hgx, 1)
    for result in hgx.check(), hgx.watch(), hgx.watch():
        assert seen(result) == [(rule, status, 1)]
    for command in "clear", "accept":
        assert hgx.run(command).code == 0
        assert hgx.watch().json["status"] == "healthy"
    count(hgx, 2)
    assert seen(hgx.watch()) == [(rule, status, 2)]


@each_counter
def test_a_fault_in_both_log_and_counter_counts_once(hgx, count, lines, rule, status):
    hgx.write_log(*lines)
    count(hgx, 1)
    for result in hgx.check(), hgx.watch(), hgx.watch():
        assert seen(result) == [(rule, status, 1)]
    assert hgx.run("clear").code == 0
    assert hgx.watch().json["status"] == "healthy"
    count(hgx, 2)  # and this line is lost
    assert hgx.watch().json["status"] == status


@each_counter
def test_a_line_of_the_last_boot_does_not_hide_a_count(hgx, count, lines, rule, status):
    hgx.write_log(*lines)
    hgx.watch()
    hgx.run("clear")
    hgx.boot()
    count(hgx, 1)
    assert hgx.watch().json["status"] == status


@each_counter
def test_a_count_is_reported_when_its_rule_is_turned_on(hgx, count, lines, rule, status):
    count(hgx, 1)
    assert seen(hgx.watch(f"rules=[{{name: {rule}, mode: off}}]")) == []
    assert seen(hgx.watch()) == [(rule, status, 1)]


def test_a_counter_that_was_reset_still_reports_new_errors(cpu):
    cpu.set_edac(uncorrected=3)
    cpu.watch()
    cpu.run("clear")
    cpu.set_edac(uncorrected=0)
    assert faults(cpu.watch()) == []
    cpu.set_edac(uncorrected=1)
    assert seen(cpu.watch()) == [("memory.uncorrected", "unhealthy", 4)]


@pytest.mark.parametrize("device", [HCAS[0], SWITCH_PORT, ROOT_PORT])
def test_fatal_errors_that_the_log_shows_to_have_recovered_are_history(hgx, device):
    for _ in range(2):
        hgx.fail_fatally(device, recovers=True)
        hgx.write_log(*fatal_lines(device), RECOVERED)
        assert hgx.watch().json["status"] == "healthy"
    assert [finding["state"] for finding in hgx.check("state_dir=/none").findings] == ["history"]


def test_an_error_under_another_root_port_does_not_hide_a_count(hgx):
    hgx.write_log(*fatal_lines(HCAS[1]), RECOVERED)
    hgx.fail_fatally(HCAS[1], recovers=True)
    hgx.fail_fatally(GPUS[0])
    assert faults(hgx.check()) == [("pcie.fatal", f"pci/{ROOT_PORT}", "unhealthy")]


def test_an_error_of_a_switch_port_is_not_also_reported_for_the_root_port(hgx):
    hgx.fail_fatally(SWITCH_PORT)
    assert faults(hgx.check()) == [("pcie.fatal", f"pci/{SWITCH_PORT}", "unhealthy")]


@pytest.mark.parametrize("command, status", [(0x406, "degraded"), (0xFFFF, "unhealthy")])
def test_with_its_lines_lost_a_device_that_works_again_stays_in_service(hgx, command, status):
    hgx.fail_fatally(HCAS[0])
    hgx.set_command(HCAS[0], command)
    assert faults(hgx.check()) == [("pcie.fatal", f"pci/{ROOT_PORT}", status)]


def test_a_fatal_error_of_a_device_that_has_left_the_bus(hgx):
    hgx.fail_fatally(DRIVE)
    hgx.unplug(DRIVE)
    assert faults(hgx.check()) == [("pcie.fatal", "pci/0000:a0:01.0", "unhealthy")]
    hgx.write_log(*fatal_lines(DRIVE))
    assert faults(hgx.check()) == [("pcie.fatal", f"pci/{DRIVE}", "unhealthy")]


@pytest.mark.parametrize(
    "taint, found",
    [
        (OOPS, [("kernel.oops", "kernel", "unhealthy")]),  # an old kernel has no oops_count
        (MACHINE_CHECK, [("mce.recovered", "host", "degraded")]),
        (BAD_PAGE, [("kernel.bad-page", "kernel", "degraded")]),
        (SOFT_LOCKUP, []),  # it may be months old
        (sum(1 << bit for bit in (0, 1, 2, 3, 6, *range(8, 14), *range(15, 20))), []),
    ],
)
def test_the_kernels_taint_flags(cpu, taint, found):
    cpu.put("proc/sys/kernel", tainted=taint)
    assert faults(cpu.check()) == faults(cpu.watch()) == found


def test_a_machine_check_that_the_log_shows_to_be_worse_is_one_finding(cpu):
    cpu.put("proc/sys/kernel", tainted=MACHINE_CHECK)
    cpu.write_log("mce: Uncorrected hardware memory error in user-access at 12345000")
    assert faults(cpu.check()) == [("memory.uncorrected", "memory", "unhealthy")]


def test_a_soft_lockup_counts_if_its_flag_is_new(cpu):
    cpu.watch()
    cpu.put("proc/sys/kernel", tainted=SOFT_LOCKUP)
    for _ in range(2):
        assert seen(cpu.watch()) == [("kernel.soft-lockup", "degraded", 1)]


@pytest.mark.parametrize("health, is_fault", [("LBUG", True), ("healthy", False)])
def test_an_lbug_is_read_from_lustres_health_file(cpu, health, is_fault):
    cpu.put("sys/fs/lustre", health_check=health)
    assert faults(cpu.check()) == [("lustre.bug", "lustre", "unhealthy")] * is_fault


def test_an_array_that_is_rebuilt_ends_its_finding(cpu):
    for missing, status in (1, "degraded"), (0, "healthy"), (1, "degraded"):
        cpu.put("sys/block/md127/md", degraded=missing, array_state="clean")
        assert cpu.watch().json["status"] == status


def add_disk(node, name, is_remote):
    host = "platform/host3/session1" if is_remote else "pci0000:00/0000:00:17.0/ata1/host0"
    node.put(f"sys/devices/{host}/block/{name}", dev="8:16")
    node.link(f"sys/class/block/{name}", f"sys/devices/{host}/block/{name}")


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_broken_array_is_a_fault_unless_its_disks_are_remote(cpu, is_remote):
    add_disk(cpu, "sdb", is_remote)
    array = "sys/devices/virtual/block/md0"
    cpu.put(f"{array}/md", array_state="broken")
    cpu.link(f"{array}/slaves/sdb", "sys/class/block/sdb")
    for folder in "sys/block", "sys/class/block":
        cpu.link(f"{folder}/md0", array)
    assert faults(cpu.check()) == [("raid.failed", "raid/md0", "unhealthy")] * (not is_remote)


@pytest.mark.parametrize(
    "change, rules",
    [
        ({}, ["filesystem.error", "filesystem.stopped"]),
        ({"errors": "continue"}, ["filesystem.error"]),
        ({"time": 999}, []),  # before the boot
        ({"log": "kernel.log"}, []),  # the log is complete, so the error was on another node
        ({"device": "loop3"}, []),
        ({"is_remote": True}, []),
    ],
)
def test_an_error_that_ext4_has_recorded(cpu, change, rules):
    case = {"device": "sdb", "is_remote": False, "time": 1001, "errors": "remount-ro", "log": "no"}
    case |= change
    add_disk(cpu, case["device"], case["is_remote"])
    cpu.put("proc", stat="cpu  1 2 3 4\nbtime 1000")
    cpu.put(f"sys/fs/ext4/{case['device']}", errors_count=7, last_error_time=case["time"])
    cpu.put(f"proc/fs/ext4/{case['device']}", options=f"rw\nbsddf\nerrors={case['errors']}")
    result = cpu.check(f"kernel_log={cpu.folder / case['log']}")
    assert [rule for rule, _, _ in faults(result)] == rules


@pytest.mark.parametrize(
    "entry, expires",
    [("xfs/sdb", False), ("ext4/sdb", False), ("btrfs/1f/devices/sdb", False), ("xfs/sdc", True)],
)
def test_a_stopped_filesystem_expires_only_if_it_is_no_longer_mounted(cpu, entry, expires):
    add_disk(cpu, "sdb", is_remote=False)
    cpu.put(f"sys/fs/{entry}")
    cpu.write_log("XFS (sdb): Filesystem has been shut down due to log error (0x2).")
    finding = cpu.watch().finding(rule="filesystem.stopped")
    assert ("24 clean hours" in finding["clears"]) == expires


@pytest.mark.parametrize(
    "line", ["Oops: 0000 [#1] SMP", f"mlx5_core {HCAS[0]}: health recovery failed"]
)
def test_a_finding_that_does_not_expire_does_not_say_that_it_will(hgx, line):
    hgx.write_log(line)
    for _ in range(2):  # the second check reads it from the history
        (finding,) = hgx.watch().findings
        assert finding["clears"].endswith("of probation. Or sickbay clear.")
