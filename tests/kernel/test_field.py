"""Kernel logs modelled on field reports, read by scan, check and the agent."""

import csv
import os
import re
import time

import pytest

from harness import BANNER, DRIVER_LOAD, GPU, REPO, dmesg, xid

FIELD = REPO / "tests/cases/field"
EXPECTED = list(csv.DictReader((FIELD / "expected.tsv").read_text().splitlines(), delimiter="\t"))
STAMP = re.compile(r"\[[^]]*\] |\w{3} [ \d]\d [\d:]{8} \S+ kernel: (\[[\d.]+\] )?| {15}")
HUNG = "07-hung-in-nvidia.log"

every_case = pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["file"][:-4])


def messages(name):
    return [STAMP.sub("", line, count=1) for line in (FIELD / name).read_text().splitlines()]


def journal(lines, ago=0):
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - ago))
    return [f"{stamp} n1 kernel: {line}" for line in lines]


def append(node, lines):
    with node.log.open("a") as log:
        log.writelines(line + "\n" for line in lines)


def active(result):
    """The findings that give the node its status."""
    found = (f for f in result.matching(state="active") if f["status"] != "healthy")
    return {(f["rule"], f["subject"]): f["status"] for f in found}


def assert_expected(result, row):
    assert result.node["status"] == row["status"]
    if row["rule"] != "-":
        assert active(result)[row["rule"], row["subject"]] == row["status"]


def test_every_case_has_an_expectation():
    assert {row["file"] for row in EXPECTED} == {path.name for path in FIELD.glob("*.log")}


FORMS = {
    "as-it-is": lambda name: (FIELD / name).read_bytes(),
    "dmesg-t": messages,
    "journal": lambda name: journal(messages(name)),
    "kmsg": lambda name: [f"4,{i},{i}000,-;{line}" for i, line in enumerate(messages(name))],
}


@pytest.mark.parametrize("form", FORMS)
@every_case
def test_scan(scan, row, form):
    assert_expected(scan(FORMS[form](row["file"])), row)


def set_up_driver(node, row):
    if row["file"] == HUNG:  # a stuck driver also hangs the probe
        node.gpus[GPU]["live"] = "hang"


@every_case
def test_check(node, row):
    set_up_driver(node, row)
    append(node, journal(messages(row["file"])))
    assert_expected(node.check(*["gpu.timeout=200ms"] * (row["file"] == HUNG)), row)


@every_case
def test_agent(node, agent, row):
    set_up_driver(node, row)
    agent.start()
    if row["file"] == HUNG:
        agent.finds(rule="gpu.probe-stuck")
    else:
        agent.reaches("healthy")
    append(node, journal([*messages(row["file"]), xid(13)]))
    agent.finds(xid=13)
    assert_expected(agent.reaches(row["status"]), row)


def trace(*frames):
    start = "INFO: task python3:612 blocked for more than 120 seconds."
    return [start, "Call Trace:", " <TASK>", " schedule+0x33/0x110", *frames, " </TASK>"]


def amazon_drive(number, device="8061"):
    """The lines that the kernel logs when it finds a drive on EC2. An EBS volume is device 8061."""
    address = f"0000:00:1{number}.0"
    found = f"pci {address}: [1d0f:{device}] type 00 class 0x010802"
    return [found, f"nvme nvme{number}: pci function {address}"]


IN_NVIDIA = " os_acquire_mutex+0x35/0x60 [nvidia]"
IN_UVM = " uvm_va_space_destroy+0x1e/0x40 [nvidia_uvm]"
EVICTED = "LustreError: 167-0: fs-OST0001-osc-ff: This client was evicted by fs-OST0001; in"
STUCK = (
    "LustreError: 9:0:(import.c:354:ptlrpc_invalidate_import()) "
    "fs-OST0001_UUID: timeout waiting for callback (1 != 0)"
)
RESTORED = "Lustre: fs-OST000{}-osc-ff: Connection restored to 192.0.2.1@o2ib"
BLOCKLISTED = "ceph: mds0 session blocklisted"
REFUSED = "nvidia: probe of 0000:13:00.0 failed with error -1"
PROBING = "nvidia-nvlink: Nvlink Core is being initialized, major device number 234"
AMD = "amdgpu 0000:26:00.0: amdgpu: "
AMD_STARTS = "[drm] initializing kernel modesetting (IP DISCOVERY 0x1002:0x{} 0x1002:0x0C34 0x02)."
RESET_FAILED = [AMD + "GPU reset begin!", AMD + "GPU reset(2) failed"]
READ_ONLY = "EXT4-fs ({}): Remounting filesystem read-only"
ISCSI = ["scsi host9: iSCSI Initiator over TCP/IP", "sd 9:0:0:0: [sdd] Attached SCSI disk"]
OFFLINE = "sd 4:0:0:1: rejecting I/O to offline device"
IO_ERROR = "blk_update_request: I/O error, dev sdb, sector 9 op 0x1:(WRITE)"
NVME_LOST = "nvme nvme{}: Removing after probe failure status: -19"
OOPS = "Oops: 0000 [#1] SMP NOPTI"
DOWN = "mlx5_core 0000:9b:00.0 ens{}: Link down"
TEARDOWN = xid(45, "pid=7, name={}, Ch 00000001{}")

SCENARIOS = {
    "a deadlock stays": (trace(IN_NVIDIA), {"gpu.driver-hung"}),
    "a driver reload ends a deadlock": ([*trace(IN_NVIDIA), DRIVER_LOAD], set()),
    "a reboot ends a deadlock": ([*trace(IN_UVM), *trace(IN_NVIDIA), BANNER], set()),
    "a wait in UVM": (trace(IN_UVM, IN_NVIDIA), {"kernel.module-hung"}),
    "a wait for NFS beneath the driver": (trace(" nfs_wait+0x1/0x2 [nfs]", IN_NVIDIA), set()),
    "a stale word on the stack": (trace(" ?" + IN_NVIDIA), set()),
    "a frame of a later trace": ([*trace(), "Call Trace:", IN_NVIDIA], set()),
    "the frames of Linux 3.10": (trace(" [<ffffffffa09c376e>]" + IN_NVIDIA), {"gpu.driver-hung"}),
    "an oops beneath the driver": (
        [OOPS, "RIP: 0010:kfree+0x5/0x9", "Call Trace:", IN_UVM],
        {"kernel.oops", "driver.oops"},
    ),
    "an oops on arm64": (
        ["Internal error: Oops: 0000000096000004 [#1] SMP", "pc :" + IN_NVIDIA],
        {"kernel.oops", "driver.oops"},
    ),
    "a warning in the driver": (["WARNING: CPU: 2", "RIP: 0010:" + IN_NVIDIA.strip()], set()),
    "an eviction stays": ([EVICTED, RESTORED.format(2)], {"lustre.evicted"}),
    "a reconnection ends an eviction": ([EVICTED, *[STUCK] * 4, RESTORED.format(1)], set()),
    "an unmount ends an eviction": ([EVICTED, "Lustre: Unmounted fs-client"], set()),
    "another filesystem's unmount does not": (
        [EVICTED, "Lustre: Unmounted f-client"],
        {"lustre.evicted"},
    ),
    "a blocklisted client stays": ([BLOCKLISTED], {"ceph.evicted"}),
    "a blocklisted client reconnects": (
        [BLOCKLISTED, "ceph: auto reconnect after blocklisted"],
        set(),
    ),
    "a refused GPU stays after that driver load": (
        [PROBING, REFUSED, DRIVER_LOAD],
        {"gpu.refused"},
    ),
    "the next driver load ends it": ([PROBING, REFUSED, DRIVER_LOAD, PROBING, DRIVER_LOAD], set()),
    "an old card for the screen": (
        ["NVRM: ignoring the legacy GPU 0000:13:00.0", REFUSED],
        {"display.failed"},
    ),
    "a second reset works": ([*RESET_FAILED, AMD + "GPU reset(3) succeeded!"], set()),
    "another GPU's reset works": (
        [*RESET_FAILED, AMD.replace("26", "46") + "GPU reset(3) succeeded!"],
        {"amdgpu.failed", "amdgpu.resetting"},
    ),
    "a Radeon, by its class": (
        ["pci 0000:26:00.0: [1002:744c] type 00 class 0x030000", *RESET_FAILED],
        {"display.failed", "amdgpu.resetting"},
    ),
    "a Radeon, by its ring": (
        ["[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, signaled", *RESET_FAILED],
        {"display.failed", "amdgpu.resetting"},
    ),
    "a Radeon, by its id": (
        [AMD_STARTS.format("731F"), AMD + "Fatal error during GPU init"],
        {"display.failed"},
    ),
    "an Instinct, by its id": (
        [AMD_STARTS.format("740F"), AMD + "Fatal error during GPU init"],
        {"amdgpu.failed"},
    ),
    "an Instinct, after a Radeon has started": (
        [AMD_STARTS.format("731F"), AMD.replace("26", "03") + "VRAM: 512M", *RESET_FAILED],
        {"amdgpu.failed", "amdgpu.resetting"},
    ),
    "an Instinct beside a Radeon": (
        ["pci 0000:03:00.0: [1002:744c] type 00 class 0x030000", *RESET_FAILED],
        {"amdgpu.failed", "amdgpu.resetting"},
    ),
    "a partition of an iSCSI volume": ([*ISCSI, READ_ONLY.format("sdd1")], set()),
    "a local disk beside it": ([*ISCSI, READ_ONLY.format("sdda")], {"filesystem.stopped"}),
    "a local disk that took its name": (
        [*ISCSI, "sd 0:0:3:0: [sdd] Attached SCSI disk", READ_ONLY.format("sdd")],
        {"filesystem.stopped"},
    ),
    "the same after a reboot": ([*ISCSI, BANNER, READ_ONLY.format("sdd")], {"filesystem.stopped"}),
    "a volume whose attachment is gone": (
        ["sd 4:0:0:1: [sdb] tag#0 FAILED Result: hostbyte=DID_OK", READ_ONLY.format("sdb")],
        set(),
    ),
    "a volume that is being detached": (
        ["sd 4:0:0:1: [sdb] Synchronizing SCSI cache", READ_ONLY.format("sdb")],
        set(),
    ),
    "a volume that is offline": ([OFFLINE, IO_ERROR, READ_ONLY.format("sdb")], set()),
    "a local disk's error some time after that": (
        [OFFLINE, "eth0: renamed from veth1", IO_ERROR, READ_ONLY.format("sdb")],
        {"disk.error", "filesystem.stopped"},
    ),
    "a volume whose session has timed out": (
        [
            "sd 5:0:0:0: [sdb] tag#9 FAILED Result: hostbyte=DID_TRANSPORT_FAILFAST driverbyte=0",
            READ_ONLY.format("sdb"),
        ],
        set(),
    ),
    "a cloud volume that was unmounted after it failed": (
        [
            READ_ONLY.format("nvme2n1"),
            "XFS (nvme3n1): Log I/O Error Detected. Shutting down filesystem",
            "BTRFS info (device nvme4n1 state EA): forced readonly",
            "EXT4-fs (nvme2n1): unmounting filesystem.",
            "XFS (nvme3n1): Unmounting Filesystem",
            "BTRFS info (device nvme4n1 state EA): last unmount of filesystem 1",
        ],
        set(),
    ),
    "an EBS volume that fails to attach": (
        [*amazon_drive(0), *amazon_drive(1), NVME_LOST.format(1)],
        set(),
    ),
    "an EBS volume that is detached by force": (
        [
            *amazon_drive(0),
            *amazon_drive(1, "0065"),
            "nvme nvme1: I/O 5 QID 1 timeout, reset controller",
            READ_ONLY.format("nvme1n1"),
        ],
        set(),
    ),
    "an EBS volume that the node booted with": (
        [amazon_drive(1)[0], *amazon_drive(0), amazon_drive(1)[1], NVME_LOST.format(1)],
        {"nvme.lost"},
    ),
    "an EBS volume that is there at the next boot": (
        [*amazon_drive(0), *amazon_drive(1), BANNER, *amazon_drive(1), NVME_LOST.format(1)],
        {"nvme.lost"},
    ),
    "the first drive, though the log shows no boot": (
        [*amazon_drive(1), *amazon_drive(0), NVME_LOST.format(0)],
        {"nvme.lost"},
    ),
    "an instance's own drive": (
        [*amazon_drive(0), *amazon_drive(1, "cd01"), NVME_LOST.format(1)],
        {"nvme.lost"},
    ),
    "a volume over NVMe/TCP": (
        [
            "nvme nvme4: Reconnecting in 10 seconds...",
            "block nvme4n1: no available path - failing I/O",
            READ_ONLY.format("nvme4n1"),
        ],
        set(),
    ),
    "a rebuilt mirror": (
        ["md/raid1:md0: Disk failure on sdb, disabling device.", "md: md0: recovery done."],
        set(),
    ),
    "a cause that needs a reboot": (
        [TEARDOWN.format("a", " caused by previous Xid 79")],
        {"gpu.xid"},
    ),
    "a cause that is the job's": ([TEARDOWN.format("a", " caused by previous Xid 31")], set()),
    "a cause in a process's name": ([TEARDOWN.format(" caused by previous Xid 79", "")], set()),
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_what_is_left_two_hours_later(scan, scenario):
    lines, rules = SCENARIOS[scenario]
    result = scan([*journal(lines, ago=7200), *journal(["eth0: renamed from veth1"])])
    assert {rule for rule, _ in active(result)} == rules


@pytest.mark.parametrize("order", [1, -1])
def test_an_xid_45_does_not_count_a_logged_cause_again(scan, order):
    words = "RLW_RXPIPE Nonfatal XC0 i0 Link 13 (0x0409a0c2 0x00000008 0x00000001)"
    lines = [xid(145, words), TEARDOWN.format("a", " caused by previous Xid 145")]
    finding = scan(dmesg(*lines[::order])).finding(xid=145)
    assert (finding["status"], finding["count"]) == ("healthy", 1)


def test_a_stall_in_the_driver_ends_when_the_probe_succeeds(node):
    append(node, journal(trace(IN_NVIDIA), ago=7200))
    result = node.check()
    assert result.node["status"] == "healthy"
    assert result.finding(rule="gpu.driver-hung")["state"] == "history"


def test_a_refused_gpu_is_history_once_it_responds(node):
    node.write_log(f"nvidia: probe of {GPU} failed with error -1")
    assert node.check().finding(rule="gpu.refused")["state"] == "history"


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ([BANNER, *[DOWN.format(1)] * 3], "healthy"),
        ([BANNER, *[DOWN.format(1)] * 4], "degraded"),
        ([DOWN.format(port) for port in range(8)], "healthy"),
        (["cni0: port 1(veth1) entered disabled state", "veth1: Link down"] * 9, "healthy"),
    ],
)
def test_only_a_third_loss_of_one_link_counts(scan, lines, status):
    assert scan(journal(lines)).node["status"] == status


@pytest.mark.parametrize(("uptime", "status"), [(20, "healthy"), (900, "degraded")])
def test_a_first_loss_is_ignored_only_during_the_boot(scan, uptime, status):
    lines = dmesg(BANNER, start=0) + dmesg(*[DOWN.format(1)] * 3, start=uptime)
    assert scan(lines).node["status"] == status


@pytest.mark.parametrize(("uptime", "rule"), [(40, "nvme.lost"), (6296, "volume.error")])
def test_with_no_earlier_disk_the_uptime_shows_that_a_volume_was_attached(scan, uptime, rule):
    result = scan(dmesg(*amazon_drive(1), NVME_LOST.format(1), start=uptime))
    assert [finding["rule"] for finding in result.findings] == [rule]


@pytest.mark.parametrize(("uptime", "rule"), [(20, "nvme.lost"), (60, "volume.error")])
def test_a_volume_attached_before_any_work_is_the_nodes_own(scan, uptime, rule):
    attached = dmesg(*amazon_drive(1), NVME_LOST.format(1), start=uptime)
    result = scan([*dmesg(*amazon_drive(0), start=1), *attached])
    assert [finding["rule"] for finding in result.findings] == [rule]


@pytest.mark.parametrize("sign", ["a heading", "the uptime", "another file"])
def test_a_boot_with_no_banner_lists_the_nodes_own_drives_again(scan, tmp_path, sign):
    before, after = amazon_drive(0), [*amazon_drive(1), NVME_LOST.format(1)]
    if sign == "a heading":
        result = scan([*journal(before, ago=60), "-- Reboot --", *journal(after)])
    elif sign == "the uptime":
        result = scan([*dmesg(*before, start=9000), *dmesg(*after, start=40)])
    else:
        (tmp_path / "other").write_text("\n".join([*journal(after, ago=30), ""]))
        result = scan([*journal(before, ago=60), *journal(["a later line"])], tmp_path / "other")
    assert [finding["rule"] for finding in result.findings] == ["nvme.lost"]


def test_a_boot_with_no_banner_forgets_remote_volumes(scan):
    result = scan([*journal(ISCSI, ago=60), "-- Reboot --", *journal([READ_ONLY.format("sdd")])])
    assert [finding["rule"] for finding in result.findings] == ["filesystem.stopped"]


def test_the_refused_gpu_is_named_within_one_record(scan):
    start = "NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:"
    result = scan([f"4,5,6000,-;{start}\\x0aNVRM: BAR1 is 0M @ 0x0 (PCI:{GPU})"])
    assert active(result) == {("gpu.refused", f"gpu/{GPU}"): "unhealthy"}


@pytest.mark.parametrize(("gap", "status"), [(600, "degraded"), (86400, "healthy")])
def test_losses_that_are_far_apart_are_no_flapping_even_with_no_dates(scan, gap, status):
    lines = [dmesg(DOWN.format(1), start=gap * i)[0] for i in range(1, 7)]
    assert scan(lines).node["status"] == status


@pytest.mark.parametrize(("cpus", "status"), [([1, 2, 3, 4], "degraded"), ([3] * 3, "unhealthy")])
def test_a_cpu_that_stays_stuck_differs_from_a_paused_machine(scan, cpus, status):
    lines = (f"watchdog: BUG: soft lockup - CPU#{cpu} stuck for 900s! [a:1]" for cpu in cpus)
    assert scan(dmesg(*lines)).node["status"] == status


@pytest.mark.parametrize(
    ("lines", "state"),
    [
        (lambda mce: journal([mce + "be00000000800400"]), "history"),
        (lambda mce: journal([BANNER, mce + "bc00000000010090"]), "history"),
        (lambda mce: dmesg(mce + "bc00000000010090", start=9), "history"),
        (lambda mce: dmesg(mce + "be00000000800400", start=95), "history"),
        (lambda mce: dmesg(mce + "be00000000800400", start=9000), "active"),
        (lambda mce: journal([BANNER], ago=900) + journal([mce + "bc00000000010090"]), "active"),
        (lambda mce: dmesg(mce.replace(": 0 ", " Exception: 5 ") + "b" * 16, start=9), "active"),
    ],
)
def test_which_boot_a_machine_check_belongs_to(scan, lines, state):
    result = scan(lines("mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 4: "))
    assert result.finding(rule="mce.uncorrected")["state"] == state


def add_block_device(node, name, place):
    device = node.root / "sys/devices" / place / name
    device.mkdir(parents=True)
    (node.root / "sys/class/block").mkdir(parents=True, exist_ok=True)
    (node.root / "sys/class/block" / name).symlink_to(device)
    return device


@pytest.fixture
def disks(node):
    """Adds local and remote disks to sysfs."""
    add_block_device(node, "sda", "pci0000:00/0000:00:17.0/ata1/host0/target0:0:0/0:0:0:0/block")
    iscsi = add_block_device(node, "sdd", "platform/host9/session3/target9:0:0/9:0:0:0/block")
    mapped = add_block_device(node, "dm-3", "virtual/block")
    (mapped / "slaves").mkdir()
    (mapped / "slaves/sdd").symlink_to(iscsi)
    for number, place in (1, "pci0000:00/0000:5e:00.0/nvme"), (4, "virtual/nvme-fabrics/ctl"):
        controller = node.root / "sys/devices" / place / f"nvme{number}"
        controller.mkdir(parents=True)
        (controller / "transport").touch()
        space = add_block_device(node, f"nvme{number}n1", f"virtual/nvme-subsystem/nvme-s{number}")
        (space.parent / controller.name).symlink_to(controller)
    return iscsi


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("sdd", "volume.error"),
        ("dm-3", "volume.error"),
        ("nvme4n1", "volume.error"),
        ("nvme1n1", "filesystem.stopped"),
        ("sda", "filesystem.stopped"),
    ],
)
def test_on_the_node_sysfs_shows_which_disks_are_remote(node, disks, name, rule):
    node.write_log("sd 4:0:0:1: [sda] tag#0 FAILED Result", READ_ONLY.format(name))
    assert [finding["rule"] for finding in node.check().findings] == [rule]


@pytest.mark.parametrize("name", ["nvme1n1", "dm-4"])
def test_on_the_node_the_log_shows_which_drive_is_an_attached_volume(node, disks, name):
    members = add_block_device(node, "dm-4", "virtual/block") / "slaves"
    members.mkdir()
    (members / "nvme1n1").symlink_to(node.root / "sys/class/block/nvme1n1")
    append(node, dmesg(*amazon_drive(1), READ_ONLY.format(name)))
    assert [finding["rule"] for finding in node.check().findings] == ["volume.error"]


@pytest.mark.parametrize(("reboots", "rule"), [(False, "volume.error"), (True, "nvme.lost")])
def test_an_attached_volume_is_remembered_until_a_reboot(node, agent, reboots, rule):
    node.boot()
    append(node, dmesg(*amazon_drive(1)))
    agent.start().reaches("healthy")
    agent.stop()
    if reboots:
        node.boot()
    agent.start().reaches("healthy")
    append(node, dmesg(NVME_LOST.format(1), start=2000))
    result = agent.shows(lambda result: result.findings)
    assert [finding["rule"] for finding in result.findings] == [rule]


def test_a_remote_root_filesystem_is_the_nodes_own(node, disks):
    number = node.root.stat().st_dev
    (disks / "dev").write_text(f"{os.major(number)}:{os.minor(number)}\n")
    node.write_log(*ISCSI, READ_ONLY.format("sdd"))
    assert node.check().node["status"] == "unhealthy"


@pytest.mark.parametrize(
    ("kind", "rule"), [("0x030000", "display.failed"), ("0x120000", "amdgpu.failed")]
)
def test_on_the_node_sysfs_shows_which_amd_gpus_are_for_graphics(node, kind, rule):
    node.plug("0000:26:00.0", vendor="0x1002", kind=kind, driver="amdgpu")
    node.write_log(AMD + "GPU reset(2) failed")
    assert node.check().finding(state="active", rule=rule)


def test_a_site_pattern_also_matches_a_built_in_message(scan):
    pattern = "patterns=[{name: raid, match: 'md/raid1:\\w+: Disk failure', status: unhealthy}]"
    result = scan(dmesg("md/raid1:md0: Disk failure on sdb, disabling device."), "--set", pattern)
    assert {rule for rule, _ in active(result)} == {"site.raid", "raid.degraded"}


def left_out():
    table = (REPO / "docs/node.md").read_text().split("## Left out")[1]
    cells = (line.split(" | ")[0] for line in table.splitlines() if line.startswith("| `"))
    return [sample for cell in cells for sample in re.findall(r"`([^`]+)`", cell)]


def test_the_messages_that_the_manual_leaves_out_give_no_finding(scan):
    assert len(left_out()) > 60
    result = scan(dmesg(*left_out() * 12))
    assert (result.node["status"], result.findings) == ("healthy", [])
