"""check, against the stand-in driver."""

import datetime
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import (
    BANNER,
    BUILD,
    DRIVER_LOAD,
    GPU,
    SICKBAY,
    Node,
    environment,
    is_running,
    wait_until,
    xid,
)

SECOND = "0000:3c:00.0"
BRIEF = "gpu.timeout=3500ms"

HOST = {"pcie": "ok", **dict.fromkeys(("network", "memory", "disks", "sensors"), "absent")}


def only(node, pci, status):
    return {**dict.fromkeys(node.gpus, "healthy"), pci: status}


def test_a_healthy_node(node):
    result = node.check()
    assert (result.code, result.findings) == (0, [])
    assert result.coverage == {
        **HOST,
        "kernel_log": "ok",
        "pci": "ok",
        "nvml": "ok",
        "gpu_metrics": "ok",
    }
    assert result.node["gpus"] == [
        {"pci": pci, "uuid": gpu["uuid"], "status": "healthy"} for pci, gpu in node.gpus.items()
    ]


@pytest.mark.parametrize(
    ("change", "rule", "remedy", "certain"),
    [
        ({"live": 15}, "gpu.lost", "reboot", True),
        ({"nvmlDeviceGetHandleByIndex_v2": 15}, "gpu.lost", "reboot", True),
        ({"nvmlDeviceGetRemappedRows": 15}, "gpu.lost", "reboot", True),
        ({"nvmlDeviceGetHandleByIndex_v2": 999}, "gpu.unresponsive", "reboot", False),
        ({"live": 999}, "gpu.unresponsive", "reboot", False),
        ({"live": 16}, "gpu.reset-required", "reset-gpu", True),
        ({"nvmlDeviceGetHandleByIndex_v2": 8}, "gpu.power", "inspect", True),
        ({"nvmlDeviceGetTotalEccErrors": 14}, "gpu.device-error", "inspect", True),
        ({"ecc": 2}, "gpu.ecc", "reset-gpu", True),
        ({"remap_pending": 1}, "gpu.repair-pending", "reset-gpu", True),
        ({"retiring": 1}, "gpu.repair-pending", "reset-gpu", True),
        ({"remap_failed": 1}, "gpu.remap-failed", "replace", True),
        ({"remap_failed": 1, "nvmlDeviceGetRemappedRows": 3}, "gpu.remap-failed", "replace", True),
        ({"recovery": 1}, "gpu.recovery-action", "reset-gpu", True),
        ({"recovery": 2}, "gpu.recovery-action", "reboot", True),
    ],
)
def test_one_gpus_fault(node, change, rule, remedy, certain):
    node.gpus[SECOND].update(change)
    result = node.check()
    (finding,) = result.findings
    assert (finding["rule"], finding["remedy"], finding["certain"]) == (rule, remedy, certain)
    assert (result.code, result.gpus) == (1, only(node, SECOND, "unhealthy"))


def test_a_gpu_that_the_driver_dropped(node):
    del node.gpus[SECOND]
    result = node.check()
    assert result.finding(rule="gpu.unlisted")["certain"]
    assert (result.code, result.gpus) == (1, only(node, SECOND, "unhealthy"))


@pytest.mark.parametrize("driver", [{}, {"nvmlInit_v2": 28}])
def test_no_devices_while_on_the_bus(node, driver):
    node.gpus, node.driver = {}, driver
    result = node.check()
    assert (result.code, list(result.gpus.values())) == (1, ["unhealthy"] * 4)


def test_a_gpu_that_left_the_bus(node):
    node.unplug(SECOND)
    assert node.check().finding(rule="gpu.vanished")["subject"] == f"gpu/{SECOND}"


def test_fewer_gpus_than_expected(node):
    assert node.check("gpu.expect=4").code == 0
    result = node.check("gpu.expect=8")
    assert (result.code, result.finding(rule="gpu.missing")["certain"]) == (1, False)


@pytest.mark.parametrize(("code", "rule"), [(18, "driver.mismatch"), (9, "driver.not-loaded")])
def test_a_driver_that_refuses(node, code, rule):
    node.driver["nvmlInit_v2"] = code
    result = node.check()
    assert (result.code, result.finding(rule=rule)["certain"]) == (1, code == 18)


def test_a_gpu_lost_in_the_middle_of_a_check(node):
    node.calls.touch()
    node.gpus[SECOND]["nvmlDeviceGetTotalEccErrors"] = "hang"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(node.check)
        wait_until(lambda: f"nvmlDeviceGetTotalEccErrors {SECOND}" in node.calls.read_text())
        node.gpus[SECOND]["nvmlDeviceGetTotalEccErrors"] = 15
        node.apply()
    assert running.result().finding(rule="gpu.lost")["subject"] == f"gpu/{SECOND}"


def test_a_call_that_never_returns(node):
    node.calls.touch()
    node.gpus[GPU]["nvmlDeviceGetRemappedRows"] = "hang"
    node.write_log(xid(13, gpu=SECOND))
    result = node.check()

    (evidence,) = result.finding(rule="gpu.probe-stuck")["evidence"]
    assert evidence == f"nvmlDeviceGetRemappedRows on GPU {GPU} did not return within 8s"
    assert (result.code, result.gpus) == (2, only(node, GPU, "unknown"))
    assert result.finding(xid=13)["subject"] == f"gpu/{SECOND}"
    wait_until(lambda: not is_running(node.calls.read_text().split()[0]))


def test_a_hang_does_not_hide_another_gpus_fault(node):
    node.gpus[GPU]["live"] = "hang"
    node.gpus[SECOND]["live"] = 15
    result = node.check(BRIEF)
    assert (result.code, result.gpus[GPU], result.gpus[SECOND]) == (1, "unknown", "unhealthy")


def test_a_driver_that_hangs_at_once(node):
    node.driver["nvmlInit_v2"] = "hang"
    result = node.check(BRIEF)
    assert "nvmlInit_v2" in result.finding(rule="gpu.probe-stuck")["evidence"][0]
    assert (result.code, set(result.gpus.values())) == (2, {"unknown"})


def test_the_probe_ends_with_its_parent(node):
    node.calls.touch()
    node.driver["nvmlInit_v2"] = "hang"
    node.apply()
    with subprocess.Popen([SICKBAY, "check", *node.options], env=environment(node.env)) as check:
        wait_until(node.calls.read_text)
        check.kill()
    wait_until(lambda: not is_running(node.calls.read_text().split()[0]))


@pytest.mark.parametrize(("behaviour", "cause"), [("crash", "died in"), (4, "NO_PERMISSION")])
def test_a_probe_that_cannot_see_is_unknown(node, behaviour, cause):
    node.gpus[SECOND]["live"] = behaviour
    result = node.check()
    assert (result.code, result.coverage["nvml"], result.gpus[GPU]) == (2, "blind", "healthy")
    assert cause in result.out


def test_gpus_with_no_library_are_unknown(node):
    result = node.check("gpu.nvml_library=/no/such.so")
    assert (result.code, result.coverage["nvml"], "/no/such.so" in result.out) == (2, "blind", True)


def test_a_job_that_sees_only_its_own_gpu_finds_no_fault_in_the_rest(node):
    (node.root / "dev").mkdir()
    for name in ("nvidiactl", "nvidia0"):
        (node.root / "dev" / name).touch()
    node.gpus = {GPU: node.gpus[GPU]}
    result = node.check()
    assert (result.code, result.findings, result.gpus[GPU]) == (2, [], "healthy")


@pytest.mark.parametrize("setup", ["no-library", "no-driver", "no-devices"])
def test_a_node_without_gpus_is_healthy(tmp_path, setup):
    node = Node(tmp_path, gpus=0)
    node.plug("0000:01:00.0", kind="0x068000")  # an NVSwitch
    node.plug("0000:02:00.0", vendor="0x1a03", kind="0x030000", driver="ast")
    if setup == "no-library":
        node.library = "libabsent.so.1"
    if setup == "no-driver":
        node.driver["nvmlInit_v2"] = 9
    result = node.check()
    assert (result.code, result.gpus) == (0, {})
    assert result.coverage == {**HOST, "kernel_log": "ok", "pci": "absent", "nvml": "absent"}
    assert node.check("gpu.expect=1").code == 1


@pytest.mark.parametrize(
    "gpu",
    [
        pytest.param({"celsius": 40, "ecc": 0, "retiring": 0}, id="t4"),
        pytest.param({"celsius": 40}, id="geforce"),
        pytest.param({"celsius": 40, "nvmlDeviceGetMemoryInfo": 4}, id="mig"),
        pytest.param({}, id="vgpu"),
        pytest.param({"celsius": 40, "nvmlDeviceGetFieldValues": 2}, id="field-unknown"),
        pytest.param({"celsius": 40, "nvmlDeviceGetTemperatureV": "flaky"}, id="one-failure"),
    ],
)
def test_a_gpu_that_lacks_a_feature_is_healthy(node, gpu):
    node.gpus[GPU] = gpu
    result = node.check()
    assert (result.code, result.findings, result.gpus[GPU]) == (0, [], "healthy")


def test_an_older_driver_is_probed_with_what_it_has(node):
    node.library = BUILD / "tests/nvml-old/libnvidia-ml.so.1"
    assert node.check().gpus == only(node, GPU, "healthy")
    node.gpus[GPU]["live"] = 15
    assert node.check().gpus == only(node, GPU, "unhealthy")


def test_gpus_that_are_not_the_drivers(node):
    node.plug("0000:af:00.0", driver="vfio-pci")
    node.plug("0000:3b:00.4")
    (node.devices / "0000:3b:00.4/physfn").symlink_to(f"../{GPU}")
    result = node.check("gpu.expect=5")
    assert (result.code, result.findings) == (0, [])


@pytest.mark.parametrize(
    "message",
    [
        "NVRM: API mismatch: the client has the version 470.57.02, but",
        f"NVRM: GPU {GPU}: RmInitAdapter failed! (0x24:0x72:1568)",
    ],
)
def test_a_message_that_a_job_can_cause_ends_if_the_probe_works(node, message):
    node.write_log(message)
    result = node.check()
    assert (result.code, result.findings[0]["state"]) == (0, "history")


@pytest.mark.parametrize(
    "message", [xid(109), f"NVRM: Attempting to remove device {GPU} with non-zero usage count!"]
)
def test_a_logged_fault_stays_though_the_probe_works(node, message):
    node.write_log(message)
    assert node.check().gpus == only(node, GPU, "unhealthy")
    node.write_log(BANNER)
    assert node.check().code == 0


def test_a_contained_error_leaves_its_gpu_in_service(node):
    node.gpus[GPU].update(ecc=1, remap_pending=1)
    node.write_log(xid(94, "Contained: SM (0x1). RST: No, D-RST: No"))
    result = node.check()
    assert (result.code, result.gpus) == (0, only(node, GPU, "degraded"))

    node.gpus[SECOND]["ecc"] = 1
    assert node.check().gpus[SECOND] == "unhealthy"
    assert node.check("kernel_log=/no/such").code == 2


def test_xid_159_is_harmless_without_uvm(node):
    node.write_log(xid(159))
    (node.root / "sys/module/nvidia").mkdir(parents=True)
    assert node.check().code == 0
    (node.root / "sys/module/nvidia_uvm").mkdir()
    assert node.check().code == 1


@pytest.mark.parametrize(("minutes", "status"), [(5, "degraded"), (90, "healthy")])
def test_an_old_stall_stops_counting(node, minutes, status):
    then = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(minutes=minutes)
    node.log.write_text(f"{then.isoformat()} other kernel: nfs: server s not responding\n")
    assert node.check().statuses == {"n1": status}


def test_without_permission_to_read_the_log():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        node = Node(Path(folder), gpus=1)
        node.library = shutil.copy(node.library, folder)
        node.log.chmod(0)
        user = 65534 if os.geteuid() == 0 else None
        result = node.check(program=shutil.copy(SICKBAY, folder), user=user)
    assert (result.code, result.coverage["kernel_log"]) == (2, "blind")
    assert "Permission denied; run as root" in result.out
    assert result.gpus == {GPU: "healthy"}


def test_a_log_that_would_block_is_not_waited_for(node):
    node.log.unlink()
    os.mkfifo(node.log)
    assert node.check().coverage["kernel_log"] == "blind"


def test_a_wrong_root_is_unknown(node):
    result = node.check("root=/no/such")
    assert (result.code, result.coverage["pci"]) == (2, "blind")


def test_the_kernels_own_log_is_read_or_the_cause_is_given(node):
    try:
        os.close(os.open("/dev/kmsg", os.O_RDONLY))
        expected = "ok"
    except OSError:
        expected = "blind"
    assert node.check("kernel_log=/dev/kmsg").coverage["kernel_log"] == expected


def test_a_contained_error_explains_no_ecc_count_after_a_driver_reload(node):
    node.write_log(xid(94), DRIVER_LOAD)
    node.gpus[GPU]["ecc"] = 5
    assert node.check().finding(status="unhealthy")["rule"] == "gpu.ecc"


def test_a_gpu_handed_over_to_vfio_has_left_its_driver(node):
    node.plug("0000:af:00.0", driver="vfio-pci")
    node.write_log("NVRM: Attempting to remove device 0000:af:00.0 with non-zero usage count!")
    assert node.check().code == 0


def test_an_empty_pipe_is_not_an_empty_log(node):
    assert node.check("kernel_log=-").coverage["kernel_log"] == "blind"
