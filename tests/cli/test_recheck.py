"""A check beside an agent, with settings of its own."""

import json
import shutil

import pytest
from test_privacy import BOB, LINES, NAME, PID, SETTINGS, ask_as

import machines
from agent import Agent
from harness import BUILD, GPU, sickbay, wait_until, xid
from metrics import Exporter, equip
from users import as_user, shared_agent

OWN_LINE = "the site's own daemon has given up"
PATTERN = "patterns=[{name: own, match: the site's own daemon, status: unhealthy}]"
LONG_PROBATION = "recovery.probation=1h"


def active(result):
    return sorted(f["rule"] for f in result.matching(state="active"))


def settings_file(node, text, name="mine.yaml"):
    (node.folder / name).write_text(text)
    return ("--config", str(node.folder / name))


@pytest.fixture
def server(cpu):
    """The agent of a node with a mount, not yet started."""
    cpu.mount("/scratch")
    agent = Agent(cpu)
    yield agent
    agent.stop()


def test_gpu_expect_applies_and_changes_nothing(node, agent):
    agent.start()
    events = agent.events()
    assert node.check("gpu.expect=8").finding()["rule"] == "gpu.missing"
    assert node.run("check", *settings_file(node, "gpu: {expect: 8}")).code == 1
    assert node.run("check", "--format=nagios", "--set", "gpu.expect=8").code == 2
    assert sickbay("check", "--set", f"socket={agent.socket}", "--set", "gpu.expect=8").code == 1
    assert node.check("gpu.expect=4").code == 0
    assert (agent.status().findings, agent.events()) == ([], events)


@pytest.mark.parametrize(
    ("lines", "agents", "ours", "was", "now"),
    [
        ([], "gpu.expect=8", "gpu.expect=4", "unhealthy", "healthy"),
        ([], "gpu.expect=8", "gpu.expect=null", "unhealthy", "healthy"),
        ([xid(79)], "", "xid.ignore=[79]", "unhealthy", "healthy"),
        ([xid(79)], "xid.ignore=[79]", "xid.ignore=[]", "healthy", "unhealthy"),
        ([xid(31)], "", "xid.enforce=[31]", "healthy", "unhealthy"),
        (
            [xid(999)],
            "xid.unclassified=degraded",
            "xid.unclassified=healthy",
            "degraded",
            "healthy",
        ),
        ([xid(79)], "", "rules=[{name: gpu.xid, mode: report}]", "unhealthy", "degraded"),
        ([xid(79)], "rules=[{name: gpu.xid, mode: off}]", "rules=[]", "healthy", "unhealthy"),
        ([OWN_LINE], "", PATTERN, "healthy", "unhealthy"),
        ([OWN_LINE], PATTERN, "patterns=[]", "unhealthy", "healthy"),
        ([OWN_LINE], PATTERN, PATTERN.replace("daemon", "demon"), "unhealthy", "healthy"),
        ([], "", "groups=[{nodes: n1, gpu.expect: 8}]", "healthy", "unhealthy"),
        ([], "", "kernel_log=/no/such", "healthy", "unknown"),
        ([], "", "gpu.nvml_library=/no/such.so", "healthy", "unknown"),
    ],
)
def test_stricter_and_laxer(node, agent, lines, agents, ours, was, now):
    node.write_log(*lines)
    agent.start(LONG_PROBATION, *filter(None, [agents])).reaches(was)
    result = node.check(ours)
    assert (result.json["status"], result.err) == (now, "")
    assert agent.status().json["status"] == was


@pytest.mark.parametrize(
    ("setting", "rule"),
    [
        ("mounts=[{path: /data}]", "mount.absent"),
        ("mounts=[{path: /scratch, type: ext4}]", "mount.wrong"),
        ("files=[{path: /etc/none}]", "file.wrong"),
        ("processes=[{name: munged}]", "process.missing"),
        ("ports=[{name: ib7}]", "port.down"),
        ("devices=[{pci: '0000:ee:00.0'}]", "pcie.missing"),
        ("expect.memory=9TiB..", "memory.missing"),
        ("commands=[{name: a, run: exit 2}]", "command.failed"),
    ],
)
def test_the_rest_of_the_node(server, setting, rule):
    node = server.node
    server.start().reaches("healthy")
    assert active(node.check(setting)) == [rule]
    server.stop()
    server.start(LONG_PROBATION, setting).finds(rule=rule)
    assert node.check(setting.partition("=")[0] + "=null").json["status"] == "healthy"


def test_another_root(server, tmp_path):
    (tmp_path / "other").mkdir()
    other = machines.cpu_node(tmp_path / "other")
    other.apply()
    server.start("mounts=[{path: /scratch}]").reaches("healthy")
    assert active(server.node.check(f"root={other.root}")) == ["mount.absent"]


def test_the_device_plugins_variables(node, agent):
    node.write_log(xid(79))
    agent.start()
    assert node.check(env={"DP_DISABLE_HEALTHCHECKS": "79"}).code == 0
    agent.stop()
    agent.start(env={"DP_DISABLE_HEALTHCHECKS": "79"}).reaches("healthy")
    assert node.check("gpu.expect=4").code == 0
    assert node.check(env={"DP_DISABLE_HEALTHCHECKS": ""}).code == 1


def test_a_file_takes_the_place_of_the_agents_file(node, agent):
    node.write_log(xid(79))
    agents = settings_file(node, "xid: {ignore: [79]}", "agents.yaml")
    agent.start(args=agents).reaches("healthy")
    assert node.run("check", *agents).code == 0
    assert node.run("check", *settings_file(node, "cluster: other")).code == 0
    assert node.run("check", "--set", "gpu.expect=4").code == 0
    assert node.run("check", *settings_file(node, "gpu: {expect: 4}")).code == 1


def test_a_limit_on_sightings(node, agent):
    node.write_log(*["EDAC MC0: 1 CE memory read error on DIMM_A1 (channel:0 slot:0)"] * 3)
    agent.start().reaches("healthy")
    assert node.check("rules=[{name: memory.corrected, limit: 2}]").json["status"] == "degraded"


def test_what_the_agent_knows_is_kept(node, agent):
    other = "rules=[{name: nvme.reset, mode: report}]"
    agent.start(LONG_PROBATION)
    gpu = node.gpus.pop(GPU)
    node.unplug(GPU)
    node.apply()
    agent.finds(rule="gpu.missing")
    assert "gpu.missing" in active(node.check(other))

    node.gpus = {GPU: gpu, **node.gpus}
    node.plug(GPU)
    node.apply()
    agent.shows(lambda result: not active(result))
    assert node.check(other).finding(rule="gpu.missing")["state"] == "probation"
    assert node.check("recovery.probation=0s").code == 0

    node.run("clear")
    node.run("silence", "gpu.missing", "--for=1h")
    assert node.check("gpu.expect=8").finding(subject="gpu")["state"] == "silenced"


def test_another_log_adds_findings_but_not_those_that_were_cleared(node, agent):
    node.write_log(xid(79))
    agent.start()
    assert node.check("kernel_log=/dev/null").finding()["xid"] == 79
    node.run("clear")
    assert node.check("kernel_log=-", stdin=node.log.read_bytes()).code == 0
    piped = node.check("kernel_log=-", stdin=f"[ 1000.000000] {xid(48)}\n".encode())
    assert (piped.code, piped.finding(state="active")["xid"]) == (1, 48)


def test_metrics(node, agent):
    def promotion(test):
        return f"gpu.promote=[{{name: hot, {test}, models: all, status: unhealthy}}]"

    equip(node)
    agent.start().shows(lambda result: result.coverage.get("gpu_metrics") == "ok")
    hot = "field: DCGM_FI_DEV_GPU_TEMP, above: 30"
    assert node.check(promotion(f"{hot}, window: 0s")).code == 1
    assert node.check(promotion("field: DCGM_FI_DEV_GPU_TEMP, above: 90, window: 5m")).code == 0
    refused = node.check(promotion(f"{hot}, window: 5m"))
    assert (refused.code, "cannot apply gpu.promote" in refused.err) == (3, True)

    exporter = Exporter(4)
    exporter.values[0]["ROW_REMAP_FAILURE"] = 1
    try:
        assert active(node.check(exporter.setting)) == ["gpu.remap-failed"]
    finally:
        exporter.close()


def test_a_promoted_field_that_the_agent_does_not_read(node, agent):
    equip(node).gpus[GPU]["video"] = 50
    node.calls.touch()
    agent.start("gpu.interval=1s")
    wait_until(lambda: node.calls.read_text().count(f"nvmlDeviceGetPowerUsage {GPU}") >= 3)
    busy = "name: busy, field: DCGM_FI_DEV_ENC_UTIL, above: 40, window: 0s"
    result = node.check(f"gpu.promote=[{{{busy}, models: all, status: unhealthy}}]")
    assert (result.code, [f["subject"] for f in result.findings]) == (1, [f"gpu/{GPU}"])


@pytest.mark.parametrize("condition", ["paused", "stuck"])
def test_no_probe_starts_while_the_agent_is(node, agent, condition):
    copy = node.folder / "other-driver"
    library = shutil.copy(BUILD / "tests/nvml-old/libnvidia-ml.so.1", node.folder)
    agent.start()
    shutil.copy(node.folder / "nvml", copy)

    def probes():
        calls = node.folder / "other-driver.calls"
        calls.write_text("")
        result = node.check(f"gpu.nvml_library={library}", env={"NVML_STANDIN": str(copy)})
        return result.code, bool(calls.read_text())

    assert probes() == (0, True)
    if condition == "paused":
        node.run("pause")
    else:
        node.gpus[GPU]["live"] = "hang"
        node.apply()
        agent.finds(rule="gpu.probe-stuck")
    assert probes() == (2, False)


def test_equal_or_idle_settings_take_the_quick_path(node, agent):
    marker = node.folder / "ran"
    command = f"commands=[{{name: a, run: echo >> {marker}}}]"
    agent.start("gpu.expect=4", command).shows(lambda result: "commands" in result.coverage)
    runs = marker.read_text()
    result = node.check("gpu.expect=4", command, "state_dir=/none", "cluster=x", "gpu.timeout=1s")
    assert (result.code, result.err, marker.read_text()) == (0, "", runs)


def test_other_commands_apply_the_settings_or_name_them(node, agent):
    agent.start()
    assert "gpu.missing" in node.run("explain", "--set", "gpu.expect=8").out
    for words in (["status"], ["gpus"], ["slurm", "prolog"]):
        result = node.run(*words, "--set", "gpu.expect=8", "--set", "gpu.timeout=1s")
        assert (result.code, "uses the agent's own gpu.expect;" in result.err) == (0, True), words
    assert node.run("status").err == ""


def test_without_root():
    with shared_agent() as agent:
        node = agent.node
        node.write_log(OWN_LINE)
        node.log.chmod(0o600)
        (node.root / "secret").write_text("token\n")
        (node.root / "secret").chmod(0o600)
        needs_root = "{name: a, run: test $(id -u) = 0 || exit 2}"
        secret = "{path: /secret, contains: [token]}"
        agent.start(f"commands=[{needs_root}]", f"files=[{secret}]").reaches("healthy")
        bob = as_user(node, BOB)

        assert active(node.check("gpu.expect=8", **bob)) == ["gpu.missing"]
        whoami = "{name: b, run: id -u; exit 1}"
        result = node.check(f"commands=[{needs_root}, {whoami}]", **bob)
        assert result.finding()["evidence"] == [f"exit 1: {BOB}"]
        assert node.check(f"files=[{secret}, {{path: /sys}}]", **bob).code == 0
        guess = node.check("files=[{path: /secret, contains: [t*]}]", **bob)
        assert (guess.code, guess.coverage["mounts"]) == (2, "blind")

        refused = node.check(PATTERN, **bob)
        assert (refused.code, refused.out, "cannot apply patterns" in refused.err) == (3, "", True)
        assert node.check(PATTERN, "gpu.expect=8", **bob).code == 1


def test_a_users_snapshot_names_no_process_or_secret():
    with shared_agent() as agent:
        agent.node.write_log(*LINES)
        url = f"gpu.exporter_url=http://127.0.0.1:{agent.port}/metrics"
        agent.start(*SETTINGS, url).finds(rule="command.failed")
        request = {"command": "status", "recheck": True, "settings": {"digests": {"rules": 1}}}
        ours, theirs = json.dumps(agent.ask(request)), ask_as(agent, BOB, request)
        assert NAME in ours and f'"value": {PID}' in ours
        assert "gpu.xid" in theirs and NAME not in theirs and f":{PID}}}" not in theirs
        assert "127.0.0.1" not in json.dumps(json.loads(theirs)["snapshot"]["settings"])
