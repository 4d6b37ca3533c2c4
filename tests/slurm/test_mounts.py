"""Mounts that are really stalled, full or read-only."""

import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from slurm_node import poll

from machines import NIC, cpu_node, faults

PATIENT = "host.timeout=30s"


def probes():
    """A probe's process has the name of its lock, which begins with "sickbay:"."""
    names = []
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if "State:\tZ" not in name.with_name("status").read_text():
                names.append(name.read_text())
    return [name for name in names if name.startswith("sickbay:")]


@pytest.fixture
def small(tmp_path):
    path = tmp_path / "small"
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m,nr_inodes=20", "none", path], check=True)
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)


def test_check_names_a_stalled_mount_in_time_and_ten_runs_leave_one_process(n1, stallfs, small):
    mounts = f"mounts=[{{path: {stallfs.path}}}, {{path: {small}}}]"
    assert n1.node.check(mounts, PATIENT).findings == []
    stallfs.stall()
    seconds = []
    for timeout in ["host.timeout=6s"] + [PATIENT] * 9:
        began = time.monotonic()
        result = n1.node.check(mounts, timeout)
        seconds.append(time.monotonic() - began)
        (finding,) = result.findings
        assert (finding["rule"], finding["status"], result.code) == ("mount.stalled", "degraded", 0)
        assert finding["evidence"][0].startswith(f"{stallfs.path} does not respond")
    # The first run waits for its timeout. The others find its probe stuck, and do not.
    first, *later = seconds
    assert 6 <= first < 18 and statistics.median(later) < 4 and max(later) < 30
    poll(lambda: len(probes()) == 1)

    stallfs.answer()
    poll(lambda: not probes())
    assert n1.node.check(mounts, PATIENT).findings == []


def test_the_agent_drains_nothing_for_a_stall_and_sees_it_pass(n1, stallfs):
    n1.start(f"mounts=[{{path: {stallfs.path}}}]", "host.timeout=500ms", "host.interval=1s")
    n1.reaches("healthy")
    stallfs.stall()
    n1.finds(rule="mount.stalled", status="degraded")
    n1.shows(lambda result: "an earlier probe is still stuck" in result.out)
    assert n1.reason == ""
    stallfs.answer()
    n1.reaches("healthy")


def test_a_sysfs_attribute_that_hangs_is_named_and_the_rest_is_read(hgx, stallfs):
    attribute = hgx.devices / NIC / "current_link_width"
    attribute.unlink()
    attribute.symlink_to(stallfs.path / "width")
    stallfs.stall_reads()
    result = hgx.check("host.timeout=10s")
    assert (result.json["status"], result.coverage["network"]) == ("unknown", "ok")
    assert f"{NIC}/current_link_width did not end in time" in result.out
    stallfs.answer()
    poll(lambda: not probes())


def test_a_mount_that_only_our_sandbox_has_is_absent(n1, tmp_path):
    line = n1.hook_line("prolog", f"mounts=[{{path: {tmp_path}}}]")
    line = f"mount --bind {tmp_path} {tmp_path}\n{line}"
    n1.slurm.run("unshare", "--mount", "sh", "-c", line, node="n1", check=False)
    assert n1.reason.startswith("sickbay: mount.absent")


@pytest.mark.parametrize("ranges, status", [("", "unhealthy"), ("free_inodes: 1", "degraded")])
def test_the_status_set_for_a_file_servers_inodes_does_not_apply_to_its_space(
    tmp_path, small, ranges, status
):
    (tmp_path / "host").mkdir()
    node = cpu_node(tmp_path / "host")
    node.mount("/home", "nfs4", "filer:/home")
    (node.root / "home").rmdir()
    (node.root / "home").symlink_to(small)
    with suppress(OSError):
        (small / "big").write_bytes(bytes(2 << 20))
    result = node.check_with(f"mounts: [{{path: /home, status: unhealthy, {ranges}}}]")
    assert faults(result) == [("mount.full", "mount/home", status)]


@pytest.mark.parametrize("rule", ["mount.full", "mount.inodes", "mount.read-only"])
def test_a_listed_mount_needs_no_limits(n1, small, rule):
    (n1.node.folder / "state").mkdir()
    listed = f"mounts=[{{path: {small}}}]"
    assert n1.node.check(listed).findings == []
    with suppress(OSError):
        if rule == "mount.full":
            (small / "big").write_bytes(bytes(2 << 20))
        for i in range(30 if rule == "mount.inodes" else 0):
            (small / str(i)).touch()
    if rule == "mount.read-only":
        subprocess.run(["mount", "-o", "remount,ro", small], check=True)
    assert [fault[::2] for fault in faults(n1.node.check(listed))] == [(rule, "unhealthy")]
