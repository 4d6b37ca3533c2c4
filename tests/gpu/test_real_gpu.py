"""Read-only checks of a real, healthy GPU, compared with the output of nvidia-smi."""

import os
import shutil
import subprocess

import pytest

import recordings
from agent import Agent
from harness import sickbay, wait_until


@pytest.fixture(scope="module", autouse=True)
def need_a_gpu():
    cause = "nvidia-smi is not on the path"
    if shutil.which("nvidia-smi"):
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60)
        if listed.returncode == 0 and "GPU 0" in listed.stdout:
            return
        cause = f"nvidia-smi says: {(listed.stdout + listed.stderr).strip()}"
    pytest.exit(f"these tests need a node with an NVIDIA GPU; {cause}", returncode=1)


def query(*fields):
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader"]
    text = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    return [line.split(", ") for line in text.splitlines()]


@pytest.fixture(scope="module")
def result():
    return sickbay("check", "--json", "--set", "kernel_log=/dev/null", "--set", "gpu.timeout=50s")


def test_each_gpu_is_reported_with_its_own_address(result):
    found = {gpu["uuid"]: (gpu["pci"], gpu["status"]) for gpu in result.node["gpus"]}
    for uuid, bus_id in query("uuid", "pci.bus_id"):
        domain, rest = bus_id.lower().split(":", 1)
        assert found[uuid] == (f"{int(domain, 16):04x}:{rest}", "healthy")


def test_the_drivers_version_is_read(result):
    assert query("driver_version")[0][0] in result.out


def test_there_is_no_false_alarm(result):
    assert result.findings == []


def test_a_missing_gpu_is_reported():
    assert sickbay("check", "--json", "--set", "gpu.expect=64").finding(rule="gpu.missing")


@pytest.mark.parametrize("profile", ["baseline", "extended-health", "deep-diagnostics"])
def test_each_profile_is_covered(profile):
    settings = ("--set", "kernel_log=/dev/null", "--set", f"gpu.profile={profile}")
    assert sickbay("check", "--json", *settings).coverage["gpu_metrics"] == "ok"


def test_the_table_agrees_with_nvidia_smi():
    table = sickbay("gpus", "--json", "--set", "socket=/no/agent").json["gpus"]
    found = {gpu["uuid"]: gpu for gpu in table}
    for uuid, name, lanes, celsius in query(
        "uuid", "name", "pcie.link.width.current", "temperature.gpu"
    ):
        assert (found[uuid]["model"], found[uuid]["pcie_lanes"]) == (name, int(lanes))
        assert abs(found[uuid]["celsius"] - int(celsius)) < 10


def test_the_drivers_answers_are_saved_as_a_profile_that_plays_back(tmp_path, capsys):
    (name, version), *_ = query("name", "driver_version")
    user = "root" if os.geteuid() == 0 else "an ordinary user"
    profile = recordings.record(tmp_path / "real", f"{name} with driver {version}, as {user}")
    with capsys.disabled():
        print(f"\nsaved {recordings.save(profile)}")
    played = recordings.lay_out(tmp_path / "played", profile)
    assert recordings.verdicts(played) == profile["expected"]


def test_the_agent_probes_on_while_it_waits_for_events(tmp_path):
    node = recordings.lay_out(tmp_path / "node", recordings.record(tmp_path / "real", "a test"))
    node.library = "libnvidia-ml.so.1"
    agent = Agent(node).start()
    try:
        agent.reaches("healthy")
        first = agent.metric("probe_timestamp_seconds")
        wait_until(lambda: agent.metric("probe_timestamp_seconds") > first + 5, pause=0.5)
        assert agent.events("finding") == []
    finally:
        agent.stop()
