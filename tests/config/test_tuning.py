"""Tuning rules, settings for groups of nodes, and `config learn`."""

import json

import pytest

import machines
from harness import sickbay, xid
from machines import GPUS, faults


def listed(*args):
    return {rule["rule"]: rule for rule in sickbay("rules", "--json", *args).json["rules"]}


def test_every_rule_is_listed_with_its_default_basis_and_remedy():
    rules = listed()
    assert {"gpu.xid", "port.down", "mount.stalled", "command.failed"} <= rules.keys()
    assert all(rule["status"] and rule["basis"] and rule["remedy"] for rule in rules.values())
    assert rules["port.down"]["defaults"]["window"] == "4m"
    text = sickbay("rules").out
    assert all(f"{name}: " in text for name in rules)


@pytest.mark.parametrize(
    "change, status",
    [("mode: on", "unhealthy"), ("mode: report", "degraded"), ("mode: off", "healthy")],
)
@pytest.mark.parametrize("rule", ["nvme.dead", "gpu.xid", "gpu.ecc"])
def test_any_rule_can_be_off_or_only_report(hgx, rule, change, status):
    if rule == "nvme.dead":
        hgx.put("sys/class/nvme/nvme0", state="dead")
    elif rule == "gpu.xid":
        hgx.write_log(xid(48, gpu=GPUS[0]))
    else:
        hgx.gpus[GPUS[0]]["ecc"] = 2
    result = hgx.check_with(f"rules: [{{name: {rule}, {change}}}]")
    assert (result.json["status"], len(result.findings)) == (status, status != "healthy")


def test_turning_a_rule_off_lifts_its_finding(cpu):
    cpu.put("sys/class/nvme/nvme0", state="dead")
    assert cpu.watch().json["status"] == "unhealthy"
    assert cpu.watch(text="rules: [{name: nvme.dead, mode: off}]").json["status"] == "healthy"


def test_a_rule_can_be_retuned(cpu):
    cpu.set_edac(corrected=5)
    assert cpu.check().findings == []
    result = cpu.check_with("rules: [{name: memory.error-rate, limit: 4, status: unhealthy}]")
    assert result.finding(rule="memory.error-rate", status="unhealthy")["certain"] is False


@pytest.mark.parametrize(
    "text, cause",
    [
        ("rules: [{name: port.dwon}]", 'no rule "port.dwon"; the nearest is port.down'),
        ("rules: [{name: nvme.dead, limit: 3}]", "nvme.dead has no limit"),
        ("rules: [{name: port.errors, window: 0s}]", "needs a window of 1s or more"),
        ("rules: [{name: command.broken, status: unhealthy}]", "takes no status"),
        ("expect: {memory: lots}", "expect.memory"),
        ("expect: {threads: 8..4}", "expect.threads"),
        ("mounts: [{path: scratch}]", "path"),
        ("mounts: [{path: /a}, {path: /a/}]", "an earlier entry has this path"),
        ("ports: [{name: '/(/'}]", "name"),
        ("commands: [{name: a}]", "run"),
        ("events: {metrics: [{name: Mine, panel: P, pattern: '{ $.a == }'}]}", "column"),
        ("groups: [{expect: {cores: 4}}]", "nodes"),
        ("groups: [{nodes: 'n[1-'}]", "nodes"),
        ("groups: [{nodes: other, expect: {croes: 4}}]", "expect.cores"),
        ("groups: [{nodes: other, rules: [{name: port.dwon}]}]", "port.dwon"),
        ("groups: [{nodes: '*', groups: []}]", "groups"),
        (json.dumps({"files": [{"path": f"/{i}"} for i in range(300)]}), "256"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_settings_name_their_cause_whichever_node_they_are_for(text, cause):
    result = sickbay("config", "check", "-", stdin=text.encode())
    assert (result.code, cause in result.err) == (1, True), result.err


@pytest.mark.parametrize(
    "nodes, members, others",
    [
        ("gpu[01-08,12]", "gpu01 gpu08.example.org gpu12", "gpu1 gpu09 gpu012 xgpu01"),
        ("r[1-2]n[9-10],login*", "r1n9 r2n10 login login2", "r3n9 r1n1"),
        ("*,!n[2-3]", "n1 n20", "n2 n3"),
        ("!n1", "n2", "n1"),
        ("/^(a|b)[0-9]$/", "a1 b2", "c1 a11"),
    ],
)
def test_which_nodes_a_group_has(nodes, members, others):
    text = json.dumps({"groups": [{"nodes": nodes, "gpu": {"expect": 8}}]}).encode()
    for name in [*members.split(), *others.split()]:
        shown = sickbay("config", "show", "-", "--set", f"node={name}", stdin=text).out
        assert ("\n  expect: 8" in shown) == (name in members.split()), name


def test_groups_extend_lists_and_replace_other_values_except_from_set(cpu):
    cpu.mount("/a")
    text = """
        expect: {threads: 999}
        mounts: [{path: /a, type: nfs}, {path: /b}]
        groups:
          - {nodes: "n[1-4]", expect: {threads: 64}, mounts: [{path: /a, status: degraded}]}
          - {nodes: "n*", mounts: [{path: /c}]}
          - {nodes: "gpu*", mounts: [{path: /d}], gpu: {expect: 8}}
    """
    assert faults(cpu.check_with(text)) == [
        ("mount.absent", "mount/b", "unhealthy"),
        ("mount.absent", "mount/c", "unhealthy"),
        ("mount.wrong", "mount/a", "degraded"),
    ]
    assert cpu.watch("expect.threads=65", text=text).matching(rule="cpu.missing")


def test_shown_settings_read_back_the_same(tmp_path):
    text = b"""
        ports: [{name: "mlx5_*", count: 8, gbps: 400}]
        commands: [{name: a, run: "echo 'a: b' # c", output: ["!/x/"]}]
        groups: [{nodes: "n[1-2]", expect: {memory: 1T}, mounts: [{path: /a, used: ..95%}]}]
    """
    shown = sickbay("config", "show", "-", "--set", "node=n1", stdin=text).out
    again = sickbay("config", "show", "--json", "-", stdin=shown.encode()).json
    first = sickbay("config", "show", "--json", "-", "--set", "node=n1", stdin=text).json
    assert "..95%" in shown
    assert json.dumps(again).count("..95%") == json.dumps(first).count("..95%") == 2


@pytest.mark.parametrize("make", [machines.hgx, machines.cloud_vm, machines.cpu_node])
def test_a_node_passes_what_was_learned_from_it(tmp_path, make):
    node = make(tmp_path)
    learned = node.run("config", "learn", "--config", "/dev/null")
    assert (learned.code, learned.err) == (0, "")
    result = node.check_with(learned.out)
    assert (result.json["status"], result.findings) == ("healthy", [])


def test_what_was_learned_protects_a_diskless_node(hgx):
    hgx.mount("/scratch")
    learned = hgx.run("config", "learn", "--config", "/dev/null").out
    del hgx.mounts["/scratch"], hgx.gpus[GPUS[7]]
    hgx.unplug(GPUS[7])
    hgx.unplug(machines.DRIVE)
    hgx.set_lanes(machines.UPSTREAM, 8)
    hgx.set_port("mlx5_2", up=False)
    hgx.set_port("mlx5_3", gbps=200)
    hgx.set_memory(1950)
    hgx.set_cpus(2, 220)
    assert hgx.check().json["status"] == "degraded"
    assert {rule for rule, _, _ in faults(hgx.check_with(learned))} == {
        *("gpu.missing", "pcie.missing", "pcie.narrowed", "port.down", "port.slow"),
        *("memory.missing", "cpu.missing", "mount.absent"),
    }


def test_learning_from_an_unhealthy_node_fails(hgx):
    hgx.put("sys/class/nvme/nvme0", state="dead")
    learned = hgx.run("config", "learn", "--config", "/dev/null")
    assert (learned.code, "NVMe controller is dead" in learned.err) == (1, True)
