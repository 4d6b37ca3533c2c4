"""config import-nhc: the checks that Azure and DeepOps add to NHC, on a node like Azure's."""

import pytest

from harness import REPO, xid
from machines import INFINIBAND, MELLANOX, Machine, faults
from nhc_node import import_nhc

AZURE = (REPO / "tests/cases/field/23-nhc-azure.conf").read_text()
MORE = """\
* || check_nvme_count 2
* || check_gpu_xid
* || check_gpu_ecc 20000000 10000
* || check_gpu_clock_throttling
* || check_nvlink_status
* || check_ib_link_flapping
* || check_nv_drv_version 570.158
* || check_hw_eth ib0
* || check_ipoib_up ib0
"""
MICROSOFT = 0x1414
GPUS = [f"{i + 1:04x}:00:00.0" for i in range(8)]
DRIVES = ["3532:00:00.0", "78a8:00:00.0"]


@pytest.fixture
def azure(tmp_path):
    """A node with two local drives, a network drive and an unused Docker bridge."""
    node = Machine(tmp_path, "Microsoft Corporation", gib=1870, sockets=2, threads=96)
    cpus = (f"processor\t: {i}\nphysical id\t: {i % 2}\ncore id\t\t: {i // 2}\n" for i in range(96))
    node.put("proc", cpuinfo="\n".join(cpus))
    for pci in GPUS:
        node.add_gpu(pci, model="NVIDIA_H100_80GB_HBM3", links=18, fabric=3)
    for i in range(2):
        hca = node.add_device(f"010{i + 1}:00:00.0", (MELLANOX, 0x101E), INFINIBAND, lanes=0)
        node.add_rdma(f"mlx5_ib{i}", hca)
        node.add_interface(f"ib{i}", hca, type=32)
        node.add_nvme(f"nvme{i}", DRIVES[i], (MICROSOFT, 0xB111), lanes=0)
    node.add_nvme("nvme2", "c05b:00:00.0", (MICROSOFT, 0x00A9), lanes=0)
    node.add_interface("eth0", None)
    node.add_interface("docker0", None, operstate="down")
    node.put("proc/driver/nvidia", version="NVRM version: NVIDIA UNIX Kernel Module  570.158.01")
    return node


def settings(conf):
    result = import_nhc(conf)
    assert "; 0 not translated" in result.err
    return result.out


def test_docker0_may_be_down_and_the_gpus_are_counted(azure):
    assert "\ngpu:\n  expect: 8\n" in settings(AZURE)
    result = azure.check_with(settings(AZURE))
    assert (result.json["status"], result.findings) == ("healthy", [])


def test_a_good_node_passes_them_all(azure):
    result = azure.check_with(settings(AZURE + MORE))
    assert (result.json["status"], result.findings) == ("healthy", [])


def lose_gpu(node):
    node.unplug(GPUS[7])
    del node.gpus[GPUS[7]]


def change_gpu(**readings):
    return lambda node: node.gpus[GPUS[0]].update(readings)


BREAKAGES = {
    "no docker0": (lambda n: n.remove_class("net", "docker0"), "port.down"),
    "ib0 down": (lambda n: n.set_interface("ib0", operstate="down"), "port.down"),
    "a slow port": (lambda n: n.set_port("mlx5_ib1", gbps=200), "port.slow"),
    "seven GPUs": (lose_gpu, "gpu.missing"),
    "one drive": (lambda n: n.unplug(DRIVES[0]), "pcie.missing"),
    "an Xid": (lambda n: n.write_log(xid(119, gpu=GPUS[0])), "gpu.xid"),
    "a failed remap": (change_gpu(remap_failed=1), "gpu.remap-failed"),
    "a link down": (change_gpu(links_down=1), "gpu.nvlink-down"),
    "another driver": (lambda n: n.put("proc/driver/nvidia", version="NVRM 550.1"), "file.wrong"),
}


@pytest.mark.parametrize("why", BREAKAGES)
def test_a_broken_node_fails_with_no_history(azure, why):
    damage, rule = BREAKAGES[why]
    damage(azure)
    found = faults(azure.check_with(settings(AZURE + MORE)))
    assert [fault[::2] for fault in found] == [(rule, "unhealthy")]


def test_throttling_only_warns_as_it_did(azure):
    azure.gpus[GPUS[0]]["reasons"] = 0x40
    found = faults(azure.check_with(settings(MORE)))
    assert [fault[::2] for fault in found] == [("gpu.slowdown", "degraded")]


@pytest.mark.parametrize("arguments, window, fails_at", [("", "1d", 5), ("6 2", "6h", 2)])
def test_flapping_fails_at_the_threshold(azure, arguments, window, fails_at):
    text = settings(f"* || check_ib_link_flapping {arguments}\n")
    assert f'window: "{window}"' in text
    for losses in 0, fails_at - 1, fails_at:
        azure.count_on_port("mlx5_ib0", link_downed=losses)
        assert azure.watch(text=text).code == (losses == fails_at)


def test_a_group_has_its_own_count(azure):
    text = settings(
        "n1 || check_nv_gpu_count 9\nn1 || check_nvme_count 2\nm* || check_gpu_count 4\n"
    )
    assert faults(azure.check_with(text)) == [("gpu.missing", "gpu", "unhealthy")]


@pytest.mark.parametrize(
    "check, why",
    [
        ("gpu_count 8 rocm", "AMD's GPUs"),
        ("gpu_count", "takes COUNT"),
        ("gpu_count eight", "not a whole number"),
        ("gpu_count 4", "its gpu.expect, 4, cannot be joined with another line's 8"),
        ("ib_link_flapping 24 0", "1 or more"),
        ("ib_link_flapping 999", "window"),
        ("nccl_allreduce 460.0 1 16G $ROOT/topology.xml", "would disturb jobs"),
        ("gpu_persistence", "changes no GPU's settings"),
        ("num_nvme_devices 10", "the nearest is check_num_nvme_devs"),
    ],
)
def test_a_line_left_out_says_why(check, why):
    result = import_nhc(f"{AZURE}* || check_{check}\n")
    assert why in result.err.split("line 8: not translated: ")[1].splitlines()[0]
    assert result.out.split("\n\n")[1] == settings(AZURE).split("\n\n")[1]
