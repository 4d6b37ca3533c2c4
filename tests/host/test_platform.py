"""Memory, CPUs, NVMe controllers, heat and power."""

import pytest

from machines import GPUS, faults


def test_an_uncorrected_memory_error(cpu):
    cpu.set_edac(uncorrected=1)
    assert faults(cpu.check()) == [("memory.uncorrected", "memory/MC0", "unhealthy")]


def test_an_error_that_is_also_in_the_log_is_one_finding(cpu):
    cpu.watch()
    cpu.write_log("EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (channel:1)")
    cpu.set_edac(uncorrected=1)
    assert cpu.watch().finding(rule="memory.uncorrected")["count"] == 1


@pytest.mark.parametrize(
    "corrected, days, is_high", [(1, 0.001, False), (900, 300, False), (900, 30, True)]
)
def test_corrected_errors_are_divided_by_the_counters_age(cpu, corrected, days, is_high):
    cpu.set_edac(corrected=corrected, days=days)
    assert faults(cpu.check()) == [("memory.error-rate", "memory/MC0", "degraded")] * is_high


def test_a_burst_of_corrected_errors_on_an_old_node(cpu):
    cpu.set_edac(corrected=5, days=300)
    cpu.watch()
    cpu.set_edac(corrected=6, days=300)
    assert cpu.watch().findings == []
    cpu.set_edac(corrected=50, days=300)
    assert faults(cpu.watch()) == [("memory.error-rate", "memory/MC0", "degraded")]


@pytest.mark.parametrize("gib, is_missing", [(250.2, False), (235, True)])
def test_a_lost_module_is_a_fault_and_memory_that_a_new_kernel_reserves_is_not(
    cpu, gib, is_missing
):
    cpu.watch()
    cpu.boot()
    cpu.set_memory(gib)
    assert faults(cpu.watch()) == [("memory.missing", "memory", "unhealthy")] * is_missing


def test_a_gpus_memory_is_not_the_hosts_as_on_grace(cpu):
    nodes = "sys/devices/system/node"
    cpu.put(nodes, has_cpu="0", has_memory="0-1")
    cpu.put(f"{nodes}/node0", cpulist="0-63", meminfo=f"Node 0 MemTotal: {251 << 20} kB")
    cpu.put(f"{nodes}/node1", cpulist="", meminfo=f"Node 1 MemTotal: {95 << 20} kB")
    cpu.set_memory(251 + 95)
    cpu.watch()
    cpu.put(nodes, has_memory="0")
    cpu.set_memory(251)
    assert cpu.watch().findings == []


@pytest.mark.parametrize("control", ["off", "notsupported"])  # the latter, by the firmware
def test_cores_are_missing_unless_smt_was_turned_off(cpu, control):
    cpu.watch()
    cpu.set_cpus(2, 32)
    assert faults(cpu.watch()) == [("cpu.missing", "cpu", "unhealthy")]
    cpu.put("sys/devices/system/cpu/smt", control=control)
    assert faults(cpu.watch()) == []


def test_a_virtual_machine_may_be_resized_between_boots(vm):
    vm.watch()
    vm.set_memory(120)
    vm.set_cpus(1, 8)
    vm.boot()
    assert vm.watch().findings == []


@pytest.mark.parametrize(
    "key, passes, fails, rule",
    [
        ("sockets", "2", "4", "cpu.missing"),
        ("cores", "32..32", "..31", "cpu.missing"),
        ("threads", "64", "128", "cpu.missing"),
        ("memory", "250G", "256GiB", "memory.missing"),
        ("swap", "..0", "1G", "host.limit"),
        ("free_memory", "8G", "5%", "host.limit"),
        ("free_total", "8192M", "9G", "host.limit"),
        ("load1", "..1.5", "..1.4", "host.limit"),
        ("load15", "..2%", "..1%", "host.limit"),
    ],
)
def test_stated_amounts(cpu, key, passes, fails, rule):
    assert cpu.check(f"expect.{key}={passes}").findings == []
    finding = cpu.check(f"expect.{key}={fails}").finding(rule=rule, status="unhealthy")
    assert f"expect.{key} is {fails}" in finding["evidence"][0]


def test_an_amount_that_cannot_be_read_is_not_zero(cpu):
    cpu.watch()
    (cpu.root / "proc/meminfo").unlink()
    assert cpu.watch().findings == []
    result = cpu.watch("expect.memory=250G")
    assert (result.json["status"], result.findings) == ("unknown", [])


@pytest.mark.parametrize(
    "state, transport, is_fault",
    [("dead", "pcie", True), ("resetting", "pcie", False), ("dead", "tcp", False)],
)
def test_a_dead_nvme_controller(cpu, state, transport, is_fault):
    cpu.put("sys/class/nvme/nvme0", state=state, transport=transport)
    assert faults(cpu.check()) == [("nvme.dead", "nvme/nvme0", "unhealthy")] * is_fault


@pytest.mark.parametrize(
    "attribute, channel",
    [
        ("fan1_alarm", "fan1"),
        ("fan2_fault", "fan2"),
        ("in1_alarm", "in1"),
        ("temp3_crit_alarm", "temp3"),
        ("power1_crit_alarm", "power1"),
        ("power1_cap_alarm", None),
        ("intrusion0_alarm", None),
    ],
)
def test_hardware_monitors_alarms(hgx, attribute, channel):
    hgx.put("sys/class/hwmon/hwmon1", **{attribute: 1})
    found = [("sensor.alarm", f"sensor/pmbus/hwmon1/{channel}", "degraded")]
    assert faults(hgx.check()) == (found if channel else [])


@pytest.mark.parametrize(
    "reasons, is_fault", [(0x4, False), (0x8 | 0x40, True), (0x8 | 0x80, True)]
)
def test_a_hardware_slowdown_or_power_brake_and_not_a_power_cap(hgx, reasons, is_fault):
    hgx.gpus[GPUS[0]]["reasons"] = reasons
    assert hgx.check().gpus[GPUS[0]] == ("degraded" if is_fault else "healthy")


def test_a_source_whose_rules_are_all_off_is_not_blind(cpu):
    cpu.put("sys/class/hwmon/hwmon0", name="nvme", temp1_alarm="junk")
    assert cpu.check().coverage["sensors"] == "blind"
    assert cpu.check_with("rules: [{name: sensor.alarm, mode: off}]").json["status"] == "healthy"
