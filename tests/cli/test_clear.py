"""After `sickbay clear`, a finding that is based on a counter counts only what is new."""

import pytest

from agent import Agent
from machines import GPUS, NIC, faults

COUNTERS = {
    "port.flapping": (lambda node, n: node.count_on_port("mlx5_0", link_downed=n), 3),
    "port.errors": (lambda node, n: node.count_on_port("mlx5_0", symbol_error=n), 121),
    "pcie.error-rate": (lambda node, n: node.set_aer(NIC, corrected=n), 63),
    "memory.error-rate": (lambda node, n: node.set_edac(0, corrected=n), 10),
    "gpu.pcie-replays": (lambda node, n: node.gpus[GPUS[0]].update(replays=n), 100),
}
LONG_WINDOW = "rules: [{name: pcie.error-rate, window: 1h}]"


def rules_found(node):
    return [rule for rule, *_ in faults(node.watch(text=LONG_WINDOW))]


@pytest.mark.parametrize("rule", COUNTERS)
def test_only_new_growth_counts(hgx, rule):
    count, too_many = COUNTERS[rule]
    hgx.watch(text=LONG_WINDOW)
    for total in too_many, 2 * too_many + 1:
        count(hgx, total)
        assert rules_found(hgx) == [rule]
        assert hgx.run("clear", rule, *hgx.settings(LONG_WINDOW)).code == 0
        assert rules_found(hgx) == []
        count(hgx, total + 1)
        assert rules_found(hgx) == []


def test_the_counts_of_other_findings_are_kept(hgx):
    hgx.watch()
    hgx.count_on_port("mlx5_0", link_downed=3, symbol_error=100)
    hgx.count_on_port("mlx5_1", link_downed=2)
    hgx.watch()
    hgx.run("clear")
    hgx.count_on_port("mlx5_0", symbol_error=200)
    hgx.count_on_port("mlx5_1", link_downed=3)
    assert faults(hgx.watch()) == [
        ("port.errors", "port/mlx5_0:1", "degraded"),
        ("port.flapping", "port/mlx5_1:1", "unhealthy"),
    ]


def test_falls_that_we_counted_ourselves_are_cleared(vm):
    for up in True, False, True, False, True, False, True:
        vm.set_port("efa_0", up, gbps=100)
        result = vm.watch()
    assert faults(result) == [("port.flapping", "port/efa_0:1", "unhealthy")]
    vm.run("clear")
    assert faults(vm.watch()) == []


def test_an_agent_clears_a_flapping_port(cpu):
    agent = Agent(cpu)
    try:
        agent.start("host.interval=1s").reaches("healthy")
        cpu.count_on_port("mlx5_0", link_downed=3)
        agent.finds(rule="port.flapping", state="active")
        cpu.run("clear", "port.flapping")
        assert agent.status().json["status"] == "healthy"
        cpu.count_on_port("mlx5_0", link_downed=6)
        assert "3 losses" in agent.finds(rule="port.flapping", state="active").out
    finally:
        agent.stop()
