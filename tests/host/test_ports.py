"""InfiniBand, RoCE, EFA and Ethernet ports."""

import time

import pytest

from machines import ETHERNET, HCAS, INFINIBAND, MELLANOX, NIC, faults

AT_ONCE = "rules: [{name: port.down, window: 0s}]"


def test_a_port_that_was_up_must_stay_down_for_the_window(hgx):
    hgx.watch()
    hgx.set_port("mlx5_3", up=False)
    assert hgx.watch().findings == []
    time.sleep(1.1)
    assert hgx.watch().findings == []
    result = hgx.watch(text="rules: [{name: port.down, window: 1s}]")
    assert faults(result) == [("port.down", "port/mlx5_3:1", "unhealthy")]
    hgx.set_port("mlx5_3")
    assert faults(hgx.watch()) == []


def test_ethernet_and_efa_ports_that_stay_down(vm):
    vm.watch()
    vm.set_port("efa_0", up=False)
    vm.set_interface("ens5", operstate="down")
    assert faults(vm.watch(text=AT_ONCE)) == [
        ("port.down", "port/efa_0:1", "unhealthy"),
        ("port.down", "port/ens5", "unhealthy"),
    ]


def test_a_port_that_does_not_come_up_after_a_reboot(cpu):
    cpu.watch()
    cpu.set_port("mlx5_0", up=False)
    cpu.boot(uptime=20)
    assert faults(cpu.watch()) == [("port.down", "port/mlx5_0:1", "unknown")]
    cpu.boot(uptime=900)
    assert faults(cpu.watch()) == [("port.down", "port/mlx5_0:1", "unhealthy")]


def test_an_rdma_port_that_vanishes(cpu):
    cpu.watch()
    cpu.remove_class("infiniband", "mlx5_0")
    assert faults(cpu.watch(text=AT_ONCE)) == [("port.down", "port/mlx5_0:1", "unhealthy")]


def test_a_port_that_was_never_cabled_is_no_fault_whatever_it_counts(cpu):
    cpu.watch(text=AT_ONCE)
    cpu.count_on_port("mlx5_1", link_downed=40, symbol_error=9000)
    assert cpu.watch(text=AT_ONCE).findings == []


def test_virtual_functions_and_pods_interfaces_come_and_go(hgx):
    for pci, kind, parent in ("0000:14:00.1", INFINIBAND, HCAS[0]), ("0000:b1:01.0", ETHERNET, NIC):
        hgx.add_device(pci, (MELLANOX, 0x1234), kind)
        hgx.link(hgx.devices / pci / "physfn", hgx.path_of(parent))
    hgx.add_rdma("mlx5_8", "0000:14:00.1")
    hgx.add_interface("eth0v0", "0000:b1:01.0")
    hgx.add_interface("cali4f2a", None)
    hgx.watch()
    hgx.set_port("mlx5_8", up=False)
    for name in "eth0v0", "cali4f2a":
        hgx.set_interface(name, operstate="down", carrier_down_count=30)
    assert hgx.watch(text=AT_ONCE).findings == []
    hgx.remove_class("infiniband", "mlx5_8")
    hgx.remove_class("net", "cali4f2a")
    assert hgx.watch(text=AT_ONCE).findings == []


def test_one_port_of_a_bond_is_degraded_and_all_of_them_unhealthy(cpu):
    cpu.add_rdma("irdma1", "0000:31:00.1", gbps=25)
    cpu.watch()
    cpu.set_interface("eno1", operstate="down")
    cpu.set_port("irdma1", up=False)
    assert faults(cpu.watch(text=AT_ONCE)) == [
        ("port.down", "port/eno1", "degraded"),
        ("port.down", "port/irdma1:1", "degraded"),
    ]
    for name in "eno0", "bond0":
        cpu.set_interface(name, operstate="down")
    assert cpu.watch(text=AT_ONCE).json["status"] == "unhealthy"


def test_a_cloud_may_withdraw_its_virtual_function(vm):
    function = vm.add_device("8a3c:00:02.0", (MELLANOX, 0x101A), ETHERNET, lanes=0)
    vm.add_rdma("mlx5_0", function)
    vm.watch()
    vm.remove_class("infiniband", "mlx5_0")
    vm.unplug(function)
    assert vm.watch(text=AT_ONCE).findings == []


def test_a_ports_fault_stays_if_it_vanishes_or_cannot_be_read(hgx):
    hgx.watch()
    hgx.set_interface("eth0", operstate="down")
    hgx.set_port("mlx5_0", up=False)
    found = faults(hgx.watch(text=AT_ONCE))
    hgx.remove_class("net", "eth0")
    (hgx.root / "sys/class/infiniband/mlx5_0/ports/1/state").unlink()
    assert len(found) == 2 and faults(hgx.watch(text=AT_ONCE)) == found


@pytest.mark.parametrize("count, status", [("count: 7", "healthy"), ("", "unhealthy")])
def test_a_pattern_replaces_what_is_remembered_only_with_a_count(hgx, count, status):
    hgx.watch()
    hgx.set_port("mlx5_0", up=False)
    hgx.set_port("mlx5_1", gbps=200)
    text = f"{AT_ONCE}\nports: [{{name: 'mlx5_*', gbps: 200, {count}}}]"
    assert hgx.watch(text=text).json["status"] == status


def test_a_lower_rate(hgx):
    hgx.watch()
    hgx.set_port("mlx5_0", gbps=200)
    hgx.set_interface("eth0", speed=25000)
    result = hgx.watch()
    assert faults(result) == [
        ("port.slow", "port/eth0", "degraded"),
        ("port.slow", "port/mlx5_0:1", "unhealthy"),
    ]
    assert "mlx5_0:1 runs at 200 Gb/s; it has run at 400" in result.out


def test_the_third_loss_in_an_hour_is_flapping_though_none_was_seen(hgx):
    hgx.count_on_port("mlx5_0", link_downed=100)
    hgx.watch()
    hgx.count_on_port("mlx5_0", link_downed=102)
    hgx.set_interface("eth0", carrier_down_count=3)
    assert hgx.watch().findings == []
    hgx.count_on_port("mlx5_0", link_downed=103)
    hgx.set_interface("eth0", carrier_down_count=4)
    assert faults(hgx.watch()) == [
        ("port.flapping", "port/eth0", "unhealthy"),
        ("port.flapping", "port/mlx5_0:1", "unhealthy"),
    ]


def test_efa_keeps_no_count_and_we_count_its_lost_links(vm):
    for _ in range(3):
        vm.set_port("efa_0", gbps=100)
        assert vm.watch().findings == []
        vm.set_port("efa_0", up=False)
        result = vm.watch()
    assert faults(result) == [("port.flapping", "port/efa_0:1", "unhealthy")]


def test_link_errors_count_and_congestion_and_a_reset_counter_do_not(hgx):
    hgx.count_on_port("mlx5_0", symbol_error=60000)
    hgx.watch()
    hgx.count_on_port("mlx5_0", symbol_error=3, port_xmit_discards=10**6)
    hgx.put("sys/class/net/eth0/statistics", rx_dropped=10**6)
    assert hgx.watch().findings == []
    hgx.count_on_port("mlx5_0", symbol_error=100, port_rcv_errors=100)
    hgx.put("sys/class/net/eth0/statistics", rx_crc_errors=500)
    assert faults(hgx.watch()) == [
        ("port.errors", "port/eth0", "degraded"),
        ("port.errors", "port/mlx5_0:1", "degraded"),
    ]


def refuse_counters(node, device):
    """A namespace's file answers a read with EINVAL, as a restricted function's counters do."""
    for counter in (node.root / f"sys/class/infiniband/{device}/ports/1/counters").iterdir():
        counter.unlink()
        counter.symlink_to("/proc/self/ns/uts")


def test_counters_that_refuse_are_left_alone_until_the_next_boot(hgx):
    refuse_counters(hgx, "mlx5_0")
    assert hgx.watch().json["status"] == "healthy"
    hgx.count_on_port("mlx5_0", link_downed="a read would show", symbol_error="a read would show")
    hgx.count_on_port("mlx5_1", link_downed=3)
    result = hgx.watch()
    assert result.coverage["network"] == "ok"
    assert faults(result) == [("port.flapping", "port/mlx5_1:1", "unhealthy")]
    hgx.boot()
    assert hgx.watch().coverage["network"] == "blind"
    refuse_counters(hgx, "mlx5_0")
    hgx.watch()
    hgx.count_on_port("mlx5_0", link_downed="a read would show")
    assert hgx.watch().coverage["network"] == "ok"


def test_the_first_refusal_ends_the_reading_of_a_ports_counters(hgx):
    refuse_counters(hgx, "mlx5_0")
    hgx.count_on_port("mlx5_0", symbol_error="a read would show")
    assert hgx.check().coverage["network"] == "ok"


@pytest.mark.parametrize(
    "entry, found",
    [
        ("{name: 'mlx5_0:1', gbps: 200}", None),
        ("{name: bond0}", None),
        ("{name: 'mlx5_*', gbps: 200}", None),
        ("{name: 'mlx5_*', count: 2}", ("port.down", "port/mlx5_*", "unhealthy")),
        ("{name: 'mlx5_0:1', gbps: 400}", ("port.slow", "port/mlx5_0:1", "unhealthy")),
        ("{name: ib9, status: degraded}", ("port.down", "port/ib9", "degraded")),
    ],
)
def test_stated_ports_need_no_baseline(cpu, entry, found):
    assert faults(cpu.check_with(f"ports: [{entry}]")) == ([found] if found else [])


def test_a_stated_rate_that_cannot_be_read_is_unknown(vm):
    result = vm.check_with("ports: [{name: ens5, gbps: 100}]")
    assert (result.json["status"], result.coverage["network"]) == ("unknown", "blind")


def test_what_was_learned_distinguishes_one_port_of_a_bond_from_all(cpu):
    learned = cpu.run("config", "learn", "--config", "/dev/null").out
    cpu.set_interface("eno1", operstate="down")
    assert faults(cpu.check_with(learned)) == [("port.down", "port/eno1", "degraded")]
    for name in "eno0", "bond0":
        cpu.set_interface(name, operstate="down")
    assert cpu.check_with(learned).json["status"] == "unhealthy"


def test_a_bond_can_be_held_to_a_rate(cpu):
    stated = "ports: [{name: bond0, gbps: 50}]"
    cpu.set_interface("bond0", speed=50000)
    assert cpu.check_with(stated).json["status"] == "healthy"
    cpu.set_interface("bond0", speed=25000)
    assert faults(cpu.check_with(stated)) == [("port.slow", "port/bond0", "unhealthy")]
