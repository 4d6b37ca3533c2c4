"""PCIe links and devices, NVLinks and their fabric."""

import os
import shutil
import time

import pytest

import machines
from machines import DRIVE, GPUS, HCAS, NIC, SWITCH, UPSTREAM, faults

HOST_SOURCES = ("pcie", "network", "memory", "disks", "sensors", "mounts", "services", "commands")
AT_ONCE = "rules: [{name: pcie.narrowed, window: 0s}]"
NARROWED = [("pcie.narrowed", f"gpu/{GPUS[0]}", "unhealthy")]


@pytest.mark.parametrize(
    "make, read",
    [
        (machines.hgx, "pcie network memory disks sensors services"),
        (machines.cloud_vm, "pcie network memory disks"),
        (machines.cpu_node, "pcie network memory disks"),
    ],
)
def test_a_good_machine_is_healthy_with_no_settings(tmp_path, make, read):
    node = make(tmp_path)
    for result in node.check(), node.watch(), node.watch():
        assert (result.code, result.json["status"], result.findings) == (0, "healthy", [])
        assert [s for s in HOST_SOURCES if result.coverage.get(s) == "ok"] == read.split()


@pytest.mark.parametrize(
    "link, subjects",
    [
        (HCAS[1], [f"pci/{HCAS[1]}"]),
        (DRIVE, [f"pci/{DRIVE}"]),
        (UPSTREAM, [f"gpu/{GPUS[0]}", f"pci/{HCAS[0]}"]),
    ],
)
def test_a_link_narrower_than_it_has_been_is_unhealthy_over_a_reboot(hgx, link, subjects):
    hgx.watch()
    hgx.boot()
    hgx.set_lanes(link, 2)
    result = hgx.watch()
    assert faults(result) == [("pcie.narrowed", subject, "unhealthy") for subject in subjects]
    assert link in result.findings[0]["evidence"][0]
    assert "has 2 lanes; it has had" in result.findings[0]["evidence"][0]

    hgx.set_lanes(link, 4 if link == DRIVE else 16)
    assert faults(hgx.watch()) == []


@pytest.mark.parametrize(
    "load, gigatransfers, is_fault",
    [
        (0, 2.5, False),
        (0, 32, False),
        (3, 2.5, False),
        (97, 32, True),
        (97, 2.5, True),  # a bad link can be slow as well
        (None, 2.5, False),  # MIG gives no load
        (None, 32, True),
    ],
)
def test_a_gpus_lost_lanes_count_only_under_load(hgx, load, gigatransfers, is_fault):
    hgx.watch()
    hgx.set_link(GPUS[0], 8, gigatransfers)
    hgx.gpus[GPUS[0]] |= {"lanes": 8, "max_lanes": 16} | ({} if load is None else {"load": load})
    assert faults(hgx.watch(text=AT_ONCE)) == NARROWED * is_fault

    shutil.rmtree(hgx.folder / "state")
    stated = f"devices: [{{pci: '{GPUS[0]}', lanes: 16}}]"
    assert faults(hgx.check_with(stated)) == NARROWED * is_fault
    assert faults(hgx.check()) == [("pcie.narrow", f"gpu/{GPUS[0]}", "degraded")] * is_fault


def test_a_gpus_loss_of_lanes_must_last(hgx):
    briefly = "rules: [{name: pcie.narrowed, window: 100ms}]"
    hgx.gpus[GPUS[0]]["load"] = 100
    for lanes in 16, 8, 16, 8:
        time.sleep(0.1)
        hgx.set_link(GPUS[0], lanes)
        assert hgx.watch(text=briefly).findings == []
    time.sleep(0.1)
    assert hgx.watch().findings == []
    result = hgx.watch(text=briefly)
    assert faults(result) == NARROWED
    assert "has 8 lanes; it has had 16" in result.findings[0]["evidence"][0]


@pytest.mark.parametrize("gigatransfers, stays", [(32, True), (2.5, False)])
def test_a_narrow_gpu_does_not_return_because_its_jobs_have_left(hgx, gigatransfers, stays):
    hgx.gpus[GPUS[0]]["load"] = 100
    hgx.watch()
    hgx.set_link(GPUS[0], 8)
    hgx.watch(text=AT_ONCE)
    hgx.gpus[GPUS[0]]["load"] = 0
    hgx.set_link(GPUS[0], 8, gigatransfers)
    assert faults(hgx.watch()) == NARROWED
    hgx.boot()  # a link that saves power may have been repaired, and only a job can show it
    assert hgx.watch().json["status"] == ("unhealthy" if stays else "healthy")
    hgx.set_link(GPUS[0], 16)
    assert hgx.watch().json["status"] == "healthy"


@pytest.mark.parametrize("silent_end", [HCAS[0], "0000:12:01.0"])
def test_a_link_is_not_narrow_unless_both_ends_give_their_width(hgx, silent_end):
    hgx.set_link(HCAS[0], 8)
    hgx.put(hgx.devices / silent_end, max_link_width=255)
    hgx.set_lanes(NIC, 8)  # no port above it is shown
    assert hgx.check().findings == []


@pytest.mark.parametrize(
    "maker, features, is_virtual",
    [("Amazon EC2", "0000", True), ("Nutanix", "0000,009F", True), ("Supermicro", "0000", False)],
)
def test_no_link_is_narrow_under_a_hypervisor(hgx, maker, features, is_virtual):
    hgx.put("sys/class/dmi/id", sys_vendor=maker)
    modalias = f"cpu:type:x86,ven0000fam0006mod009F:feature:,{features},00C0"
    hgx.put("sys/devices/system/cpu", modalias=modalias)
    hgx.set_link(GPUS[0], 8)
    hgx.gpus[GPUS[0]]["load"] = 100
    assert hgx.check().json["status"] == ("healthy" if is_virtual else "degraded")


def test_a_speed_lowered_at_idle_is_no_fault(hgx):
    hgx.watch()
    hgx.put(hgx.devices / GPUS[0], current_link_speed="2.5 GT/s PCIe")
    assert hgx.watch().findings == []


def test_a_link_that_was_always_narrow_is_degraded_unless_its_slot_is(hgx):
    hgx.set_lanes(GPUS[0], 8)
    for _ in range(2):
        assert faults(hgx.watch()) == [("pcie.narrow", f"gpu/{GPUS[0]}", "degraded")]
    hgx.put(hgx.devices / "0000:12:00.0", max_link_width=8)
    assert faults(hgx.watch()) == []


def test_stated_lanes_need_no_baseline_and_allow_a_narrow_slot(hgx):
    hgx.set_lanes(GPUS[0], 8)
    assert hgx.check_with(f"devices: [{{pci: '{GPUS[0]}', lanes: 8}}]").findings == []
    result = hgx.check_with(f"devices: [{{pci: '{GPUS[0]}', lanes: 16}}]")
    assert faults(result) == NARROWED


@pytest.mark.parametrize("width", [0, 63, 255, "Unknown"])
def test_a_link_that_gives_no_width_is_neither_narrow_nor_recovered(hgx, width):
    hgx.watch()
    hgx.set_lanes(GPUS[0], width)
    assert hgx.watch().findings == []
    hgx.set_lanes(GPUS[0], 8)
    hgx.watch(text=AT_ONCE)
    hgx.set_lanes(GPUS[0], width)
    assert faults(hgx.watch()) == [("pcie.narrowed", f"gpu/{GPUS[0]}", "unhealthy")]


@pytest.mark.parametrize("device", [NIC, DRIVE, SWITCH])
def test_a_device_that_has_gone_is_named_until_it_is_accepted(hgx, device):
    hgx.watch()
    hgx.unplug(device)
    hgx.boot()
    assert faults(hgx.watch()) == [("pcie.missing", f"pci/{device}", "unhealthy")]
    assert hgx.run("accept").code == 0
    assert faults(hgx.watch()) == []


def test_a_device_may_be_late_while_the_node_boots(hgx):
    hgx.watch()
    hgx.unplug(DRIVE)
    hgx.boot(uptime=10)
    assert faults(hgx.watch()) == [("pcie.missing", f"pci/{DRIVE}", "unknown")]


def test_a_device_that_its_driver_has_dropped(hgx):
    at_once = "rules: [{name: pcie.unbound, window: 0s}]"
    assert hgx.watch(text=at_once).findings == []  # though one NIC has never had a driver
    (hgx.devices / DRIVE / "driver").unlink()
    assert hgx.watch().findings == []
    assert faults(hgx.watch(text=at_once)) == [("pcie.unbound", f"pci/{DRIVE}", "unhealthy")]
    hgx.link(hgx.devices / DRIVE / "driver", "sys/bus/pci/drivers/vfio-pci")
    assert faults(hgx.watch(text=at_once)) == []


def test_cloud_volumes_do_not_make_up_for_a_stated_drive(vm):
    assert faults(vm.check("expect.nvmes=1")) == [("pcie.missing", "pci/nvme", "unhealthy")]


def test_a_device_that_moves_on_the_bus_is_not_missing(hgx):
    hgx.watch()
    hgx.unplug(DRIVE)
    hgx.add_nvme("nvme0", "0000:a2:00.0")
    hgx.boot()
    assert hgx.watch().findings == []


def test_a_cloud_volume_or_a_virtual_function_may_go(vm):
    function = vm.add_device("0000:00:10.1", (machines.INTEL, 0x1234), machines.ETHERNET)
    vm.link(vm.devices / function / "physfn", vm.path_of("0000:00:05.0"))
    vm.watch()
    vm.unplug(function)
    vm.unplug(machines.VM_VOLUME)
    assert vm.watch().findings == []


@pytest.mark.parametrize(
    "text, subject",
    [("expect: {nics: 11}", "pci/nic"), ("devices: [{pci: '0000:ee:00.0'}]", "pci/0000:ee:00.0")],
)
def test_a_stated_device_is_missing_with_no_baseline(hgx, text, subject):
    assert faults(hgx.check_with(text)) == [("pcie.missing", subject, "unhealthy")]


def test_a_fatal_error_counts_once_and_clearing_it_holds(hgx):
    hgx.fail_fatally(UPSTREAM)
    for _ in range(2):
        finding = hgx.watch().finding(subject=f"pci/{UPSTREAM}", status="unhealthy")
        assert finding["count"] == 1
    assert hgx.run("clear", finding["id"]).code == 0
    assert faults(hgx.watch()) == []
    hgx.fail_fatally(UPSTREAM)
    assert hgx.watch().json["status"] == "unhealthy"


def test_corrected_errors_matter_only_when_they_grow_fast(hgx):
    hgx.set_aer(NIC, corrected=50000)
    hgx.watch()
    hgx.set_aer(NIC, corrected=50005)
    assert hgx.watch().findings == []
    hgx.set_aer(NIC, corrected=51000)
    assert faults(hgx.watch()) == [("pcie.error-rate", f"pci/{NIC}", "degraded")]


def test_an_attribute_that_cannot_be_read_is_blind_and_clears_nothing(hgx):
    hgx.watch()
    hgx.set_lanes(NIC, 4)
    hgx.watch()
    (hgx.devices / NIC / "current_link_width").unlink()
    (hgx.devices / NIC / "current_link_width").mkdir()
    result = hgx.watch()
    assert result.coverage["pcie"] == "blind"
    assert faults(result) == [("pcie.narrowed", f"pci/{NIC}", "unhealthy")]


def test_an_attribute_that_cannot_be_read_is_named_and_the_rest_is_read(hgx):
    (hgx.devices / NIC / "current_link_width").unlink()
    os.mkfifo(hgx.devices / NIC / "current_link_width")
    with open(hgx.devices / NIC / "current_link_width", "r+b", buffering=0):
        result = hgx.check()
    assert (result.json["status"], result.coverage["network"]) == ("unknown", "ok")
    assert f"{NIC}/current_link_width" in result.out


def test_nvlinks_that_were_up_and_are_down(hgx):
    hgx.watch()
    hgx.gpus[GPUS[3]]["links_down"] = 0b100100
    finding = hgx.watch().finding(rule="gpu.nvlink-down", subject=f"gpu/{GPUS[3]}")
    assert (finding["status"], finding["evidence"][0][-6:]) == ("unhealthy", "n: 2 5")


def test_with_no_baseline_fewer_nvlinks_than_its_peers_is_degraded(hgx):
    hgx.gpus[GPUS[3]]["links_down"] = 1
    assert faults(hgx.check()) == [("gpu.nvlink-down", f"gpu/{GPUS[3]}", "degraded")]
    assert hgx.check("expect.nvlinks=18").gpus[GPUS[3]] == "unhealthy"


def test_nvlinks_may_train_after_a_boot(hgx):
    hgx.watch()
    hgx.boot(uptime=30)
    hgx.end(machines.FABRIC_MANAGER_PID)
    for gpu in hgx.gpus.values():
        gpu.update(links_down=2**18 - 1, fabric=2)
    assert [fault for fault in faults(hgx.watch()) if fault[2] != "unknown"] == []


@pytest.mark.parametrize("has_switches", [False, True])
def test_mig_turns_off_a_gpus_nvlinks_and_those_that_lead_straight_to_it(hgx, has_switches):
    for gpu in hgx.gpus.values():
        gpu["fabric"] = 3 if has_switches else 0
    hgx.watch()
    hgx.gpus[GPUS[0]].update(mig0="MIG-1", links_down=2**18 - 1, fabric=1)
    hgx.gpus[GPUS[1]]["links_down"] = 0b11
    assert (
        faults(hgx.watch()) == [("gpu.nvlink-down", f"gpu/{GPUS[1]}", "unhealthy")] * has_switches
    )


def test_mig_on_another_gpu_explains_no_link_that_was_down_before(hgx):
    hgx.gpus[GPUS[1]]["fabric"] = 0
    hgx.watch()
    hgx.gpus[GPUS[1]]["links_down"] = 0b11
    hgx.watch()
    hgx.gpus[GPUS[7]].update(mig0="MIG-1", links_down=2**18 - 1)
    assert faults(hgx.watch()) == [("gpu.nvlink-down", f"gpu/{GPUS[1]}", "unhealthy")]


def test_a_gpu_that_does_not_join_its_fabric(hgx):
    hgx.gpus[GPUS[0]]["fabric"] = 2
    assert faults(hgx.check()) == [("gpu.fabric-down", f"gpu/{GPUS[0]}", "degraded")]
    assert faults(hgx.watch()) == [("gpu.fabric-down", f"gpu/{GPUS[0]}", "degraded")]
    result = hgx.watch(text="rules: [{name: gpu.fabric-down, window: 0s}]")
    assert faults(result) == [("gpu.fabric-down", f"gpu/{GPUS[0]}", "unhealthy")]


def test_a_registration_that_failed(hgx):
    hgx.gpus[GPUS[0]]["fabric"] = 273
    assert faults(hgx.check()) == [("gpu.fabric-failed", f"gpu/{GPUS[0]}", "unhealthy")]


def test_fabric_manager_is_needed_only_with_nvswitches_and_no_user_can_pose_as_it(hgx):
    hgx.end(machines.FABRIC_MANAGER_PID)
    hgx.start(3000, "nv-fabricmanager", uid=1000)
    assert faults(hgx.check()) == [("gpu.fabric-manager", "gpu", "unhealthy")]
    hgx.start(3000, "nv-fabricmanager", uid=998)
    assert hgx.check().findings == []
    hgx.end(3000)
    for link in (hgx.root / "sys/bus/pci/drivers/nvidia-nvswitch").iterdir():
        link.unlink()
    assert hgx.check().findings == []
