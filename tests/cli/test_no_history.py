"""A check gives the same result with and without a state directory."""

import fcntl
import gzip
import os

import pytest

from agent import Agent, age_by
from harness import DRIVER_LOAD, GPU, dmesg, wait_until, xid
from machines import GPUS, faults
from metrics import equip

SLOWDOWN = 0x08
BUG_REPORT = f"""Start of NVIDIA bug report log file.
  journalctl -b -0:
{dmesg(xid(79))[0]}
  journalctl -b -1:
{dmesg(DRIVER_LOAD)[0]}
"""
FIRST = f"gpu/{GPUS[0]}"


def check_both_ways(node, *settings):
    """Checks with no state directory and then with a new one, and returns the second result."""
    without = node.check(*settings)
    assert not (node.folder / "state").exists()
    (node.folder / "state").mkdir()
    saved = node.check(*settings)
    assert (without.code, faults(without), without.gpus) == (saved.code, faults(saved), saved.gpus)
    return saved


@pytest.mark.parametrize("rules", ["[]", "[{name: gpu.slowdown, status: unhealthy}]"])
def test_one_reading_of_a_slowdown_is_degraded(node, rules):
    equip(node).gpus[GPU]["reasons"] = SLOWDOWN
    result = check_both_ways(node, f"rules={rules}")
    assert faults(result) == [("gpu.slowdown", f"gpu/{GPU}", "degraded")]
    assert "not yet confirmed" in result.findings[0]["evidence"][0]


def test_one_reading_of_a_gpu_outside_its_fabric_is_degraded(hgx):
    hgx.gpus[GPUS[0]]["fabric"] = 2
    assert faults(check_both_ways(hgx)) == [("gpu.fabric-down", FIRST, "degraded")]


def test_one_reading_of_stated_lanes_that_are_lost_is_unhealthy(hgx):
    hgx.set_lanes(GPUS[0], 8)
    result = check_both_ways(hgx, f"devices=[{{pci: '{GPUS[0]}', lanes: 16}}]")
    assert (result.code, faults(result)) == (1, [("pcie.narrowed", FIRST, "unhealthy")])


@pytest.mark.parametrize(
    ("setting", "rule"),
    [
        ("rules=[{name: gpu.slowdown, status: unhealthy, window: 1m}]", "gpu.slowdown"),
        ("gpu.promote=[{name: hot, field: DCGM_FI_DEV_GPU_TEMP, above: 30, window: 1m, "
         "models: all, status: unhealthy}]", "site.hot"),
    ],
)  # fmt: skip
def test_a_second_check_confirms_a_fault_only_after_the_window(node, setting, rule):
    def status():
        return node.check(setting).finding(rule=rule, subject=f"gpu/{GPU}")["status"]

    equip(node).gpus[GPU]["reasons"] = SLOWDOWN
    (node.folder / "state").mkdir()
    assert (status(), status()) == ("degraded", "degraded")
    age_by(node, 61)
    assert status() == "unhealthy"


def test_the_agent_reports_nothing_until_a_fault_has_lasted(hgx):
    hgx.gpus[GPUS[0]].update(fabric=2, reasons=SLOWDOWN)
    hgx.set_lanes(GPUS[0], 8)
    agent = Agent(hgx).start(f"devices=[{{pci: '{GPUS[0]}', lanes: 16}}]")
    try:
        wait_until(lambda: {"pcie", "gpu_metrics"} <= agent.status().coverage.keys())
        agent.reaches("healthy")
        assert agent.status().findings == []
    finally:
        agent.stop()


def test_a_driver_that_is_not_loaded_just_after_a_boot_is_unknown(node):
    node.boot(uptime=5)
    node.driver["nvmlInit_v2"] = 9
    assert check_both_ways(node).code == 2


def test_a_compressed_log_is_read(node):
    node.write_log(DRIVER_LOAD, xid(79))
    node.log.write_bytes(gzip.compress(node.log.read_bytes()))
    assert check_both_ways(node).finding(xid=79)["status"] == "unhealthy"


def test_only_a_saved_finding_mentions_probation(node):
    node.gpus[GPU]["live"] = 15
    assert "probation" not in node.check().finding(rule="gpu.lost")["clears"]
    (node.folder / "state").mkdir()
    assert "probation" in node.check().finding(rule="gpu.lost")["clears"]


@pytest.mark.parametrize(
    "command", [("check", "--set", "kernel_log=-"), ("gpus",), ("config", "learn")]
)
def test_a_run_that_saves_nothing_does_not_probe_beside_a_stuck_probe(node, command):
    state = node.folder / "state"
    state.mkdir()
    node.calls.touch()
    with open(state / "probe.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        node.run(*command, "--set", "gpu.timeout=1s", "--config", os.devnull)
    assert node.calls.read_text() == ""
    assert os.listdir(state) == ["probe.lock"]


def test_learn_does_not_wait_for_the_lock_that_an_agent_holds(node, agent):
    agent.start().reaches("healthy")
    result = node.run("config", "learn", "--config", os.devnull)
    assert (result.code, result.err) == (0, "")


@pytest.mark.parametrize(
    "command", [("check", "--set", "kernel_log=-"), ("gpus",), ("config", "learn")]
)
def test_an_agent_whose_socket_is_out_of_reach_is_not_a_stuck_probe(node, agent, command):
    agent.start().reaches("healthy")
    settings = ("--set", "socket=/none", "--config", os.devnull)
    result = node.run(*command, *settings, stdin=dmesg(DRIVER_LOAD)[0].encode() + b"\n")
    assert (result.code, result.err) == (0, "")
    assert "unknown" not in result.out


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("\r".join(dmesg(DRIVER_LOAD, xid(79), DRIVER_LOAD, xid(79), "usb 1-1: new")).encode(), 1),
        ("\ufeff".encode() + dmesg(xid(79))[0].encode() + b"\n", 1),
        (BUG_REPORT.encode(), 1),
        (b"\x00\x01\x02" * 100, 2),
        (b"permission denied", 2),
    ],
    ids=["carriage-returns", "byte-order-mark", "bug-report", "binary", "no-newline"],
)
def test_a_check_reads_a_file_as_scan_does(node, agent, content, code):
    node.log.write_bytes(content)
    assert check_both_ways(node).code == code
    assert node.check().code == code

    # The agent cannot follow such a file, and says so.
    agent.start()
    wait_until(lambda: agent.status().coverage.get("kernel_log") == "blind")
    assert agent.status().code != 0
