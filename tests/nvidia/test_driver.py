"""What real drivers do: where they are, how they start and list processes, and what they refuse."""

import fcntl
import os
import re
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import machines
from agent import age_by
from gpu_jobs import start_job
from harness import GPU, Node, dmesg, is_running, sickbay, wait_until, xid
from machines import faults
from metrics import equip

NO_PERMISSION = 4
AMD, DISPLAY, VGA, ACCELERATOR = "0x1002", "0x038000", "0x030000", "0x120000"


def detail(result, source):
    (row,) = (row for row in result.node["coverage"] if row["source"] == source)
    return row["detail"]


def calls(node):
    return [line.split() for line in node.calls.read_text().splitlines()]


@pytest.mark.parametrize(
    "folder",
    [
        "usr/lib/nvidia/tesla",
        "usr/local/glibc/usr/lib",
        "usr/local/lib",
        "var/lib/nvidia/lib64",
        "usr/lib",
    ],
)
def test_the_library_is_found_on_the_host(node, folder):
    (node.root / folder).mkdir(parents=True)
    shutil.copy(node.library, node.root / folder)
    node.library = node.library.name
    assert node.check().coverage["nvml"] == "ok"


def test_check_waits_for_a_start_that_is_longer_than_its_timeout(tmp_path):
    node = Node(tmp_path, gpus=8)
    node.driver["start_ms"] = 8500
    assert node.check().code == 0


def check_for_9_s(node, meanwhile):
    """Checks, and calls `meanwhile` once the default gpu.timeout has passed."""
    node.apply()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(sickbay, "check", "--json", *node.options, env=node.env)
        time.sleep(9.5)
        meanwhile()
        return result.result()


@pytest.mark.parametrize("starter", ["driver", "another GPU"])
def test_a_reading_that_a_start_has_delayed_is_not_stuck(node, starter):
    def answer():
        for gpu in node.gpus.values():
            gpu.pop("live", None)
            gpu.pop("nvmlDeviceGetHandleByIndex_v2", None)
        node.apply()

    node.gpus[GPU]["live"] = "hang"
    if starter == "driver":
        node.driver["start_ms"] = 7000
    else:
        node.gpus["0000:3c:00.0"]["nvmlDeviceGetHandleByIndex_v2"] = "hang"
    assert check_for_9_s(node, answer).code == 0


@pytest.fixture
def state_lock(node):
    """Holds the lock, as a check does while it waits for the driver to start."""
    (node.folder / "state").mkdir()
    with open(node.folder / "state/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock


def test_a_check_waits_for_one_whose_driver_is_starting(node, state_lock):
    assert check_for_9_s(node, state_lock.close).code == 0


def test_the_agent_waits_for_a_check_whose_driver_is_starting(node, agent, state_lock):
    """tests/agent/test_store_thread.c has the full length of the wait."""
    agent.spawn()
    time.sleep(1)
    state_lock.close()
    wait_until(agent.answers)
    agent.reaches("healthy")


def prolog(node, *settings):
    words = (word for s in ("slurm.bin_dir=/no/slurm", *settings) for word in ("--set", s))
    return node.run("slurm", "prolog", "--json", *words).json


def test_the_prolog_does_not_wait_for_a_start(node):
    """srun abandons a launch after 20 s."""
    node.driver["start_ms"] = 19_000
    answer = prolog(node)
    assert (answer["admit"], answer["status"]) == (True, "unknown")


@pytest.mark.parametrize("stuck", [False, True])
def test_prologs_take_a_node_out_for_a_stuck_probe_but_not_for_slow_starts(node, stuck):
    if stuck:
        node.gpus[GPU]["live"] = "hang"
    else:
        node.driver["start_ms"] = 28_000
    prolog(node, "gpu.timeout=2s")
    age_by(node, 300)
    with open(node.folder / "state/probe.lock", "w") as lock:
        if stuck:
            fcntl.flock(lock, fcntl.LOCK_EX)
        assert prolog(node, "gpu.timeout=1s")["status"] == ("unhealthy" if stuck else "unknown")


def test_a_set_timeout_limits_the_start_and_the_finding_names_persistence_mode(node):
    node.driver["start_ms"] = 50_000
    result = node.check("gpu.timeout=3s")
    (evidence,) = result.finding(rule="gpu.probe-stuck", status="unknown")["evidence"]
    assert "within 3s; without persistence mode" in evidence


@pytest.mark.parametrize("call", ["nvmlInit_v2", "nvmlDeviceGetHandleByIndex_v2"])
def test_a_start_gets_10_s_for_each_gpu_before_it_is_a_fault(hgx, call):
    def status_after(seconds):
        age_by(hgx, seconds)
        return hgx.watch("gpu.timeout=1s").json["status"]

    (hgx.driver if call == "nvmlInit_v2" else hgx.gpus[machines.GPUS[0]])[call] = "hang"
    hgx.watch("gpu.timeout=1s")
    assert (status_after(45), status_after(75)) == ("unknown", "unhealthy")


def test_a_pause_ends_both_probes(node, agent):
    node.calls.touch()
    agent.start().reaches("healthy")
    node.driver["nvmlInit_v2"] = "hang"
    node.apply()
    node.write_log("NVRM: API mismatch: the client has the version 470.57.02, but")
    wait_until(lambda: node.calls.read_text().count("nvmlInit_v2") == 2)
    assert node.run("pause", "--for", "30m").code == 0
    assert [is_running(pid) for pid, name, _ in calls(node) if "Init" in name] == [False, False]


@pytest.mark.parametrize(
    ("call", "field", "rule"),
    [
        ("nvmlDeviceGetSramEccErrorStatus", "THRESHOLD_SRM", "gpu.sram-limit"),
        ("nvmlDeviceGetUnrepairableMemoryFlag_v1", "MEMORY_UNREPAIRABLE_FLAG", "gpu.unrepairable"),
        ("nvmlDeviceGetGpuFabricInfoV", "FABRIC_MANAGER_STATUS", "gpu.fabric-failed"),
    ],
)
def test_coverage_names_a_forbidden_reading_and_its_rule(node, call, field, rule):
    assert "refused" not in equip(node).run("check").out
    node.gpus[GPU][call] = NO_PERMISSION
    words = f"NVML refused DCGM_FI_DEV_{field}, so {rule} is not checked"
    assert words in node.run("check").out
    assert words in detail(node.check(), "gpu_metrics") and node.check().code == 0
    assert "refused" not in node.run("check", "--set", "gpu.profile=baseline").out


@pytest.mark.parametrize("word", ["channel_repair", "tpc_repair"])
def test_a_pending_channel_or_tpc_repair_lasts_until_a_reset(hgx, word):
    gpu = hgx.gpus[machines.GPUS[0]]
    gpu[word] = 1
    hgx.write_log(xid(160, gpu=machines.GPUS[0]))
    assert hgx.watch().finding(rule="gpu.repair-pending", status="unhealthy")["certain"]
    gpu[word] = 0
    assert faults(hgx.watch()) == []


def test_a_refused_repair_status_is_named_and_clears_nothing(hgx):
    gpu = hgx.gpus[machines.GPUS[0]]
    gpu.update(channel_repair=1, nvmlDeviceGetRepairStatus=NO_PERMISSION)
    result = hgx.watch()
    assert result.code == 0 and "refused nvmlDeviceGetRepairStatus" in detail(result, "nvml")
    del gpu["nvmlDeviceGetRepairStatus"]
    assert hgx.watch().code == 1
    gpu["nvmlDeviceGetRepairStatus"] = NO_PERMISSION
    assert hgx.watch().finding(rule="gpu.repair-pending")["state"] == "active"


def test_xid_160_alone_is_a_pending_repair_that_keeps_the_gpu_in_service(scan):
    assert faults(scan(dmesg(xid(160)))) == [("gpu.repair-pending", f"gpu/{GPU}", "degraded")]
    assert faults(scan(dmesg(xid(160)), "--set", "xid.ignore=160")) == []


def test_the_drivers_thermal_slowdown_counts_only_if_it_lasts(hgx):
    hgx.gpus[machines.GPUS[0]]["reasons"] = 0x20
    assert faults(hgx.check()) == faults(hgx.watch()) == []
    result = hgx.watch(text="rules: [{name: gpu.thermal-slowdown, window: 0s}]")
    assert faults(result) == [("gpu.thermal-slowdown", f"gpu/{machines.GPUS[0]}", "degraded")]


@pytest.mark.parametrize("version", ["470.256.02", "535.54.03", "535.86.10", "535.104.05"])
def test_every_process_of_a_gpu_is_read(node, version):
    node.driver["version"] = version
    start_job(equip(node), 12, GPU)
    start_job(node, 13)
    node.gpus[GPU]["user2"] = 113
    assert node.run("gpus", "--json").json["gpus"][0]["owners"] == ["job/12", "job/13"]


def test_each_event_causes_a_full_reading_of_the_gpu(node, agent):
    def whole_readings():
        return node.calls.read_text().count(f"nvmlDeviceGetUUID {GPU}")

    os.mkfifo(node.folder / "nvml.events")
    node.calls.touch()
    node.gpus[GPU]["events"] = 0xFFFF
    agent.start().reaches("healthy")
    for event in 0x2, 0x100, 0x400, 0x800, 0x8000:
        before = whole_readings()
        (node.folder / "nvml.events").write_text(f"{GPU} {event} 0\n")
        wait_until(lambda before=before: whole_readings() > before)


def test_an_idle_agent_does_not_repeat_what_seldom_changes(node, agent):
    """bench/bench_agent.py counts a whole minute. Here each round also reads the metrics."""

    def counts():
        return Counter(name for _, name, pci in calls(node) if pci == GPU)

    equip(node).calls.touch()
    began = time.monotonic()
    agent.start("gpu.interval=1s")
    wait_until(lambda: counts()["nvmlDeviceGetPowerUsage"] >= 3)
    agent.stop()
    slow_turns = 1 + (time.monotonic() - began) // 30
    found = {re.sub(r"^nvmlDeviceGet|_v\d$", "", name): n for name, n in counts().items()}
    fixed = ["HandleByIndex", "PciInfo", "UUID", "Name", "MaxPcieLinkWidth"]
    assert [found[name] for name in fixed] == [1] * len(fixed)
    slow = ["SramEccErrorStatus", "MigMode", "GpuFabricInfoV", "RetiredPagesPendingStatus"]
    assert all(found[name] <= slow_turns for name in slow), found
    assert found["EncoderUtilization"] == 1  # which no rule reads


def test_reading_remaps_from_fields_needs_no_more_calls(node):
    """As with MIG, or before Ampere. Two more calls per reading would exceed 1,000 a minute."""
    node.calls.touch()
    node.gpus[GPU] |= {"nvmlDeviceGetRemappedRows": 3, "remap_failed": 1}
    assert node.check().finding(rule="gpu.remap-failed")["subject"] == f"gpu/{GPU}"
    asked = Counter(pci for _, name, pci in calls(node) if name == "nvmlDeviceGetFieldValues")
    assert asked[GPU] == asked["0000:3c:00.0"]


def add_amd(node, number, device="0x74a1", kind=ACCELERATOR, driver="amdgpu"):
    pci = f"0000:{0x80 + number:02x}:00.0"
    node.plug(pci, AMD, kind, driver)
    (node.devices / pci / "device").write_text(f"{device}\n")


@pytest.mark.parametrize(
    "gpu",
    [
        {},
        {"device": "0x740f", "kind": DISPLAY},
        {"device": "0x74b5", "kind": DISPLAY},
        {"device": "0x7fff"},
        {"driver": None},
    ],
)
def test_amds_compute_gpus_are_unknown_unless_none_is_expected(tmp_path, gpu):
    node = Node(tmp_path, gpus=0)
    for number in range(8):
        add_amd(node, number, **gpu)
    for result in node.check(), node.check("gpu.expect=8"):
        assert (result.code, result.findings) == (2, [])
        assert detail(result, "pci").startswith("8 AMD Instinct GPUs, which sickbay cannot judge")
    assert node.check("gpu.expect=0").code == 0
    assert node.check("gpu.expect=9").finding(rule="gpu.missing")


@pytest.mark.parametrize(
    "gpu",
    [
        pytest.param({"device": "0x744c", "kind": VGA}, id="radeon"),
        pytest.param({"device": "0x164e", "kind": DISPLAY}, id="integrated"),
        pytest.param({"device": "0x515e", "kind": VGA, "driver": "radeon"}, id="bmc"),
        pytest.param({"driver": "vfio-pci"}, id="for-a-guest"),
    ],
)
def test_amds_other_gpus_are_ignored(node, gpu):
    add_amd(node, 0, **gpu)
    assert node.check().code == 0


def test_the_agent_reports_amds_compute_gpus_as_unknown(node, agent):
    add_amd(node, 0)
    result = agent.start().shows(lambda result: result.coverage.get("pci") == "blind")
    assert result.code == 2 and "1 AMD Instinct GPU," in detail(result, "pci")
