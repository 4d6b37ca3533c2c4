"""What the kernel's buffer has overwritten is read from a real journald."""

import shutil
from pathlib import Path

import pytest
from guest import CARD, verdict
from qemu import TIMEOUT_S

from harness import wait_until

JOURNALD = Path("/lib/systemd/systemd-journald")
FATAL = ("pcie.fatal", f"pci/{CARD}", 1)


@pytest.fixture
def guest(boot):
    if not JOURNALD.exists():
        pytest.skip("needs systemd's journald and journalctl")
    guest = boot(JOURNALD, shutil.which("journalctl"))
    guest.configure(probation="1h")
    guest.run("tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id")
    guest.run("mount -t cgroup2 none /sys/fs/cgroup")  # without which journald does not start
    guest.journald = guest.run("systemd-journald 2>/dev/null & echo $!")
    guest.await_true("journalctl -k 2>&1 | grep -q 'Linux version'")
    return guest


def log_coverage(result):
    (source,) = (source for source in result.node["coverage"] if source["source"] == "kernel_log")
    return source["state"], "lost" in source["detail"]


def test_the_journal_fills_a_gap_as_far_as_it_has_it(guest):
    guest.start_agent()
    guest.expect("healthy")
    guest.run(f"kill -STOP {guest.agent}")
    guest.break_card()
    guest.run("echo 'NVRM: Xid (PCI:0000:3b:00): 79, forged' >/dev/kmsg")
    guest.flood_log_slowly()
    guest.run(f"kill -CONT {guest.agent}")
    for result in guest.expect("unhealthy", FATAL):
        assert "(Fatal)" in result.finding(rule="pcie.fatal")["evidence"][0]
        assert log_coverage(result) == ("ok", False)

    # What was read before the gap is not read again, so it stays cleared.
    with_state = [guest.watch, guest.status]
    guest.send_command("clear")
    guest.stop_agent()
    guest.flood_log_slowly()
    guest.start_agent()
    for result in guest.expect("healthy", by=with_state):
        assert log_coverage(result) == ("ok", False)

    guest.stop_agent()
    guest.run(f"kill -STOP {guest.journald}")
    guest.flood_log()
    guest.run(f"kill -CONT {guest.journald}; journalctl --sync")
    guest.start_agent()
    for result in guest.expect("unknown", by=with_state):
        assert log_coverage(result) == ("blind", True)


def test_a_fault_counts_once_though_its_counter_is_read_before_its_line(guest):
    guest.start_agent()
    guest.expect("healthy")
    guest.run(f"kill -STOP {guest.agent}")
    guest.break_card()
    guest.flood_log_slowly()
    delay = """printf '#!/bin/sh\\nsleep 3\\nexec /bin/journalctl "$@"\\n'"""
    guest.run(f"mkdir -p /sbin && {delay} >/sbin/journalctl && chmod +x /sbin/journalctl")
    guest.run(f"kill -CONT {guest.agent}")
    wait_until(lambda: "(Fatal)" in guest.status().out, pause=0.2, timeout=TIMEOUT_S)
    assert verdict(guest.status()) == ("unhealthy", [FATAL])
