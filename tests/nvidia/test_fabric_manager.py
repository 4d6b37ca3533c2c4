"""Blackwell boards, whose NVSwitches are not on the PCI bus."""

import pytest

from machines import FABRIC_MANAGER_PID, GPUS, HCAS, INFINIBAND, MELLANOX, faults

B200, B300, GB200, GB300 = "0x2901", "0x3182", "0x2941", "0x31c2"
MISSING = [("gpu.fabric-manager", "gpu", "unhealthy")]


def set_product_data(node, pci, name, field):
    """A PCI VPD: the product's name, one read-only field, and the end tag."""
    resources = (b"\x82", name), (b"\x90", b"VA" + bytes([len(field)]) + field)
    data = b"".join(tag + len(body).to_bytes(2, "little") + body for tag, body in resources)
    (node.devices / pci / "vpd").write_bytes(data + b"\x78")


def make_blackwell(node, gpu, has_bridge=True, is_readable=True):
    for link in (node.root / "sys/bus/pci/drivers/nvidia-nvswitch").iterdir():
        node.unplug(link.name)
        link.unlink()
    for pci in GPUS:
        node.put(node.devices / pci, device=gpu)
    bridge = [f"0000:d0:00.{i}" for i in range(4 * has_bridge)]
    for pci in bridge:
        node.add_device(pci, (MELLANOX, 0x1021), INFINIBAND, lanes=2, driver="mlx5_core")
    for pci in (*HCAS, *bridge) if is_readable else ():
        field = b"MLX:MN=MLNX:" + (b"SMDL=SW_MNG" if pci in bridge[:2] else b"MODL=CX755106A")
        set_product_data(node, pci, b"NVIDIA ConnectX-7", field)


@pytest.mark.parametrize("gpu", [B200, B300])
@pytest.mark.parametrize("maker", ["Supermicro", "Amazon EC2"])
def test_it_must_run_where_the_bridge_is(hgx, gpu, maker):
    make_blackwell(hgx, gpu)
    hgx.put("sys/class/dmi/id", sys_vendor=maker)
    assert hgx.check().findings == []
    hgx.end(FABRIC_MANAGER_PID)
    assert faults(hgx.check()) == MISSING


@pytest.mark.parametrize(
    "gpu, maker, has_bridge, is_readable, found",
    [
        pytest.param(GB200, "Supermicro", False, True, [], id="GB200"),
        pytest.param(GB300, "Supermicro", False, False, [], id="GB300, not root"),
        pytest.param(B200, "QEMU", False, True, [], id="a guest whose host runs it"),
        pytest.param(B200, "QEMU", False, False, [], id="that guest, not root"),
        pytest.param(B200, "Supermicro", False, True, [], id="a guest that does not show it"),
        pytest.param(B200, "Supermicro", True, False, MISSING, id="a real machine, not root"),
    ],
)
def test_a_node_without_it(hgx, gpu, maker, has_bridge, is_readable, found):
    make_blackwell(hgx, gpu, has_bridge, is_readable)
    hgx.put("sys/class/dmi/id", sys_vendor=maker)
    hgx.end(FABRIC_MANAGER_PID)
    result = hgx.check()
    assert (faults(result), result.code) == (found, len(found))
