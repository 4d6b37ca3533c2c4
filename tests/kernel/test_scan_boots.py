"""A fault from an earlier boot is history, and only a real reboot counts as a reboot."""

import gzip
import json

import pytest

from harness import BANNER, CASES, DRIVER_LOAD, dmesg, sickbay, xid

LOST = xid(79)
QUIET = "usb 1-1: new device"


def syslog(minute, message, host="n1"):
    return f"2026-04-07T06:{minute:02}:00Z {host} kernel: {message}"


def entry(minute, boot, message):
    time = str((1780913820 + 60 * minute) * 10**6)
    fields = {"_TRANSPORT": "kernel", "_BOOT_ID": boot * 32, "__REALTIME_TIMESTAMP": time}
    return json.dumps({**fields, "MESSAGE": message})


REBOOTS = {
    "banner": [syslog(1, LOST), syslog(9, BANNER)],
    "journal-marker": [syslog(1, LOST), f"-- Boot {'ab' * 16} --", syslog(9, QUIET)],
    "old-journal-marker": [syslog(1, LOST), "-- Reboot --", syslog(9, QUIET)],
    "boot-id": [entry(1, "a", LOST), entry(9, "b", QUIET)],
    "uptime": [syslog(1, f"[90000.000000] {LOST}"), syslog(9, f"[  100.000000] {QUIET}")],
    "undated-uptime": [*dmesg(LOST), *dmesg(QUIET, start=2)],
    "reversed": [syslog(20, QUIET), syslog(9, BANNER), syslog(1, LOST)],
}


@pytest.mark.parametrize("name", REBOOTS)
def test_an_earlier_boots_fault_is_history(scan, name):
    result = scan(REBOOTS[name])
    assert (result.code, result.finding(xid=79)["state"]) == (0, "history")


NOT_REBOOTS = {
    "another-hosts": [syslog(1, LOST), syslog(9, BANNER, host="n2")],
    "driver-reload": [syslog(1, LOST), syslog(9, DRIVER_LOAD)],
    "reversed": [syslog(20, LOST), syslog(9, BANNER), "-- Reboot --", syslog(1, QUIET)],
    "reversed-dmesg": [*dmesg(LOST), *dmesg(QUIET, start=900)],
    "excerpts": [*dmesg(LOST), "and at start-up:", *dmesg(QUIET, start=2)],
    "out-of-order": [syslog(5, f"[90000.000000] {LOST}"), syslog(5, f"[89990.000000] {QUIET}")],
    "user-banner": [syslog(1, LOST), f"2026-04-07T06:09:00Z n1 app: {BANNER}"],
    "process-as-uptime": [
        syslog(1, f"[90000.000000] {LOST}"),
        syslog(9, "[    0.000000]  invoked oom-killer"),
        syslog(9, "[0.1] a invoked oom-killer"),
    ],
    "proc-version": [*dmesg(LOST), "cat /proc/version", BANNER],
    "early-excerpt": [*dmesg(LOST), *dmesg(DRIVER_LOAD, start=12)],
    "early-driver-load": [*dmesg(xid(119)), "The driver:", *dmesg(DRIVER_LOAD, start=12)],
    "merged-journal": [
        syslog(1, LOST),
        f"-- Boot {'b' * 32} --",
        syslog(2, QUIET, host="n2"),
        f"-- Boot {'a' * 32} --",
        syslog(3, QUIET),
    ],
    "process-as-marker": [LOST, "-- Boot a --[41]: segfault at 0", QUIET],
}


@pytest.mark.parametrize("name", NOT_REBOOTS)
def test_a_fault_stays_active_without_a_reboot(scan, name):
    assert scan(NOT_REBOOTS[name]).code == 1


def test_a_fault_that_returns_after_a_reboot_is_active(scan):
    finding = scan([syslog(1, LOST), syslog(9, BANNER), syslog(20, LOST)]).finding(xid=79)
    assert (finding["state"], finding["count"]) == ("active", 2)


def test_a_driver_reload_ends_a_fault_that_needed_a_reset(scan):
    assert scan(dmesg(xid(119), DRIVER_LOAD)).finding(xid=119)["state"] == "history"


@pytest.mark.parametrize("order", [1, -1])
def test_rotated_logs_in_any_order(tmp_path, order):
    old, new = tmp_path / "kern.log.1.gz", tmp_path / "kern.log"
    old.write_bytes(gzip.compress(f"{syslog(1, LOST)}\n{syslog(2, xid(13))}\n".encode()))
    new.write_text(f"{syslog(9, BANNER)}\n{syslog(20, xid(13))}\n")
    result = sickbay("scan", "--json", *[old, new][::order])
    assert result.finding(xid=79)["state"] == "history"
    assert result.finding(xid=13)["count"] == 2


def test_overlapping_logs_count_an_event_once(tmp_path):
    lines = [syslog(1, LOST), syslog(9, BANNER), syslog(20, xid(48))]
    for name in ("kern.log", "syslog"):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    result = sickbay("scan", "--json", tmp_path / "kern.log", tmp_path / "syslog")
    found = [(f["xid"], f["state"], f["count"]) for f in result.findings]
    assert found == [(48, "active", 1), (79, "history", 1)]


def scan_files(folder, *files):
    for i, lines in enumerate(files):
        (folder / f"log.{i}").write_text("\n".join(lines) + "\n")
    return sickbay("scan", "--json", *sorted(folder.glob("log.*")))


@pytest.mark.parametrize("start", [[], ["2026-04-07T06:08:59Z n1 cron[1]: hello"]])
def test_an_uptime_that_starts_again_in_the_next_file(tmp_path, start):
    before, after = REBOOTS["uptime"]
    assert scan_files(tmp_path, [*start, after], [before]).finding(xid=79)["state"] == "history"


def test_a_reversed_file_that_continues_another_keeps_its_own_reboot(tmp_path):
    old = [syslog(0, f"[89940.000000] {QUIET}")]
    lines = [(20, 660, QUIET), (9, 0, BANNER), (1, 90000, LOST)]
    new = [syslog(minute, f"[{uptime:5}.000000] {text}") for minute, uptime, text in lines]
    assert scan_files(tmp_path, old, new).finding(xid=79)["state"] == "history"


@pytest.mark.parametrize(
    "other",
    [
        dmesg(QUIET, start=2),
        [syslog(2, f"[  160.000000] {QUIET}")],
        [syslog(9, f"[  110.000000] {QUIET}")],
        [syslog(31, f"[ 1900.000000] {QUIET}")],
    ],
    ids=["dmesg", "overlapping", "overlapping-by-another-clock", "rotated"],
)
def test_another_file_of_the_same_boot_is_no_reboot(tmp_path, other):
    log = [syslog(1, f"[  100.000000] {LOST}"), syslog(30, f"[ 1840.000000] {QUIET}")]
    assert scan_files(tmp_path, log, other).code == 1


def test_an_event_in_three_sections_of_a_bug_report_counts_once():
    result = sickbay("scan", "--json", CASES / "02-bug-report-xid79-repeated.log")
    assert (result.node["name"], result.finding(xid=79)["count"]) == ("gpu-a02", 1)


def bug_report(kern_log=(), this_boot=(), last_boot=(), ring=()):
    rule = "_" * 44
    return [
        "Start of NVIDIA bug report log file.  Please include this file",
        "uname: Linux n1.example 6.8.0 #45 SMP x86_64 GNU/Linux",
        rule,
        "*** /var/log/nvidia-installer.log",
        *dmesg(xid(62), start=7),
        rule,
        "Scanning kernel log files for NVIDIA kernel messages:",
        "  /var/log/messages is not readable",
        "  /var/log/kern.log:",
        *kern_log,
        "  journalctl -b -0:",
        *this_boot,
        "  journalctl -b -1:",
        *last_boot,
        rule,
        "dmesg:",
        *ring,
    ]


@pytest.mark.parametrize(
    ("sections", "state"),
    [
        ({"last_boot": [syslog(1, LOST)], "ring": dmesg(QUIET)}, "history"),
        ({"kern_log": [syslog(1, LOST)], "last_boot": [syslog(1, LOST)]}, "history"),
        ({"kern_log": [syslog(1, LOST)], "this_boot": [syslog(9, DRIVER_LOAD)]}, "history"),
        ({"kern_log": [syslog(1, LOST)], "ring": dmesg(BANNER, start=0)}, "history"),
        ({"kern_log": [syslog(1, LOST)], "ring": dmesg(QUIET)}, "active"),
        ({"kern_log": [syslog(1, LOST)], "ring": dmesg(BANNER, LOST, start=0)}, "active"),
        ({"this_boot": [syslog(9, LOST)], "ring": dmesg(BANNER, start=0)}, "active"),
        ({"this_boot": [syslog(9, LOST)], "last_boot": [syslog(1, DRIVER_LOAD)]}, "active"),
    ],
)
def test_a_bug_reports_boots(scan, node, sections, state):
    result = scan(bug_report(**sections))
    (finding,) = result.findings
    assert (result.node["name"], finding["state"], finding["count"]) == ("n1.example", state, 1)
    (finding,) = node.check(f"kernel_log={node.folder / 'log'}").findings
    assert (finding["state"], finding["count"]) == (state, 1)


def test_a_clock_set_back_after_a_boot_hides_nothing(tmp_path):
    (tmp_path / "old").write_text(f"{syslog(1, QUIET)}\n{syslog(30, BANNER)}\n")
    (tmp_path / "new").write_text(f"{syslog(31, QUIET)}\n{syslog(10, LOST)}\n")
    assert sickbay("scan", tmp_path / "old", tmp_path / "new").code == 1


@pytest.mark.parametrize(("uptime", "state"), [(0, "history"), (900, "active")])
def test_a_machine_check_printed_as_the_kernel_starts_is_the_last_boots(scan, uptime, state):
    message = "mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 6: ee0000000040110a"
    assert scan(dmesg(message, start=uptime)).findings[0]["state"] == state


@pytest.mark.parametrize(("day", "status"), [("07", "degraded"), ("20", "healthy")])
def test_a_stall_expires_by_the_end_of_the_log(scan, day, status):
    last = f"2026-04-{day}T06:30:00Z n1 cron[1]: hello"
    assert scan([syslog(1, "nfs: server s not responding"), last]).node["status"] == status


@pytest.mark.parametrize(("step", "status"), [(0, "degraded"), (2, "healthy")])
def test_corrected_errors_count_only_when_they_come_together(scan, step, status):
    message = "n1 kernel: mce: [Hardware Error]: Machine check events logged"
    lines = [f"2026-04-{1 + step * i:02}T06:00:00Z {message}" for i in range(10)]
    assert scan(lines).node["status"] == status
