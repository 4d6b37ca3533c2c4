"""A port is the same port under a new name, or at a new address."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from machines import ETHERNET, HCAS, INFINIBAND, MELLANOX, faults

AT_ONCE = "rules: [{name: port.down, window: 0s}]"


def rename(node, kind, **names):
    """All at once, so that two can change places."""
    folder = node.root / "sys/class" / kind
    paths = {new: (folder / old).resolve() for old, new in names.items()}
    for old in names:
        (folder / old).unlink()
    for new, path in paths.items():
        node.link(folder / new, path.rename(path.with_name(new)))


def forget_addresses(node):
    """Leaves the history as the releases that knew ports by name wrote it."""
    with closing(sqlite3.connect(node.folder / "state/history.db")) as database, database:
        for seq, body in database.execute("SELECT seq, body FROM checkpoints").fetchall():
            checkpoint = json.loads(body)
            for norm in checkpoint["judge"]["norms"]:
                norm["name"] = re.sub(r" @\S+", "", norm["name"])
            database.execute(
                "UPDATE checkpoints SET body = ? WHERE seq = ?", (json.dumps(checkpoint), seq)
            )


@pytest.fixture(params=["by address", "by name"])
def remember(request):
    def watch(node):
        assert node.watch().findings == []
        if request.param == "by name":
            forget_addresses(node)

    return watch


@pytest.mark.parametrize("reboots", [False, True])
def test_renamed_ports_are_still_watched(hgx, remember, reboots):
    remember(hgx)
    if reboots:
        hgx.boot()
    rename(hgx, "infiniband", mlx5_0="ibp20s0", mlx5_1="ibp36s0")
    rename(hgx, "net", eth0="ens1f0")
    assert hgx.watch(text=AT_ONCE).findings == []
    hgx.set_port("ibp20s0", up=False)
    hgx.set_port("ibp36s0", gbps=200)
    hgx.set_interface("ens1f0", operstate="down")
    assert faults(hgx.watch(text=AT_ONCE)) == [
        ("port.down", "port/ens1f0", "unhealthy"),
        ("port.down", "port/ibp20s0:1", "unhealthy"),
        ("port.slow", "port/ibp36s0:1", "unhealthy"),
    ]


@pytest.mark.parametrize("uptime", [20, 9000])
def test_a_cabled_and_an_uncabled_port_may_exchange_names(cpu, remember, uptime):
    remember(cpu)
    cpu.boot(uptime=uptime)
    rename(cpu, "infiniband", mlx5_0="mlx5_1", mlx5_1="mlx5_0")
    if uptime == 20:
        cpu.set_port("mlx5_1", up=False)
        assert cpu.watch().json["status"] == "unknown"
        cpu.set_port("mlx5_1", gbps=200)
    assert faults(cpu.watch(text=AT_ONCE)) == []


def test_ports_that_exchange_names_keep_their_rates_and_counts(hgx, remember):
    hgx.set_port("mlx5_1", gbps=100)
    hgx.count_on_port("mlx5_1", link_downed=50, symbol_error=9000)
    remember(hgx)
    rename(hgx, "infiniband", mlx5_0="mlx5_1", mlx5_1="mlx5_0")
    assert hgx.watch(text=AT_ONCE).findings == []


def test_a_port_that_comes_back_renamed_and_broken(hgx):
    hgx.watch()
    hgx.boot()
    rename(hgx, "infiniband", mlx5_0="ibp20s0")
    rename(hgx, "net", eth0="ens1f0")
    hgx.set_port("ibp20s0", gbps=100)
    hgx.set_interface("ens1f0", operstate="down")
    assert faults(hgx.watch()) == [
        ("port.down", "port/ens1f0", "unhealthy"),
        ("port.slow", "port/ibp20s0:1", "unhealthy"),
    ]


def test_a_new_name_does_not_clear_a_ports_fault(hgx):
    hgx.watch()
    hgx.set_interface("eth0", operstate="down")
    hgx.watch(text=AT_ONCE)
    rename(hgx, "net", eth0="ens1f0")
    assert faults(hgx.watch()) == [("port.down", "port/ens1f0", "unhealthy")]


def test_a_port_is_missing_though_another_takes_its_name(hgx):
    hgx.watch()
    hgx.boot()
    hgx.remove_class("infiniband", "mlx5_6")
    rename(hgx, "infiniband", mlx5_7="mlx5_6")
    result = hgx.watch()
    assert faults(result) == [("port.down", "port/mlx5_6:1", "unhealthy")]
    assert f"was up at {HCAS[6]}:1" in result.out


@pytest.mark.parametrize("has_vanished", [False, True])
def test_what_was_remembered_is_still_expected(cpu, remember, has_vanished):
    remember(cpu)
    cpu.boot()
    cpu.remove_class("infiniband", "mlx5_0") if has_vanished else cpu.set_port("mlx5_0", up=False)
    assert faults(cpu.watch()) == [("port.down", "port/mlx5_0:1", "unhealthy")]


@pytest.mark.parametrize("name", ["mlx5_0", "ibp21s0"])
def test_a_card_may_move_to_another_address(hgx, name):
    hgx.watch()
    hgx.boot()
    hgx.remove_class("infiniband", "mlx5_0")
    hgx.add_rdma(name, hgx.add_device("0000:15:00.0", (MELLANOX, 0x1021), INFINIBAND))
    assert hgx.watch().findings == []


def test_two_interfaces_of_one_function_are_distinct(hgx):
    function = hgx.add_device("0000:b2:00.0", (MELLANOX, 0x1007), ETHERNET)
    hgx.add_interface("eth4", function, dev_port=0, operstate="down")
    hgx.add_interface("eth5", function, dev_port=1)
    hgx.watch()
    rename(hgx, "net", eth4="ens2", eth5="ens2d1")
    assert hgx.watch(text=AT_ONCE).findings == []


def test_a_name_in_the_settings_is_wanted_as_it_is(hgx):
    rename(hgx, "net", eth0="ens1f0")
    assert faults(hgx.check_with("ports: [{name: eth0}]")) == [
        ("port.down", "port/eth0", "unhealthy")
    ]
