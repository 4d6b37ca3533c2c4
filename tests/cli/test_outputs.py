"""What people and other tools see."""

import os
import pty
import subprocess

import pytest

from harness import GPU, SICKBAY, environment, sickbay, xid

LOGS = {
    "healthy": xid(13),
    "degraded": "nfs: server a|b not responding",
    "unknown": "NVRM: Xid (PCI:0000:3b:00): garbled",
    "unhealthy": xid(79),
}


def test_the_reports_shape(node):
    node.write_log(xid(79))
    result = node.check()
    assert set(result.json) == {"schema", "time", "status", "nodes"}
    assert (result.json["schema"], result.json["status"]) == (1, "unhealthy")
    assert {"name", "status", "gpus", "findings", "coverage"} <= set(result.node)
    assert result.findings == [
        {
            "id": f"gpu.xid.79@gpu/{GPU}",
            "rule": "gpu.xid",
            "subject": f"gpu/{GPU}",
            "xid": 79,
            "status": "unhealthy",
            "state": "active",
            "certain": True,
            "held_back": False,
            "count": 1,
            "first_seen": None,
            "last_seen": None,
            "remedy": "reboot",
            "summary": "Xid 79: GPU fell off the bus",
            "evidence": [xid(79)],
            "next_step": "Reboot the node. If it happens again, check the GPU's seating and power.",
            "clears": "A reboot.",
        }
    ]


def test_text_gives_the_verdict_then_evidence_and_the_next_step(node):
    node.write_log(xid(79))
    lines = [line.strip() for line in node.run("check").out.splitlines()]
    assert lines[:3] == [
        "n1: unhealthy (GPUs: 1 unhealthy, 3 healthy)",
        f"unhealthy  gpu/{GPU}: Xid 79: GPU fell off the bus",
        f"> {xid(79)}",
    ]
    assert lines[3].startswith("Next: Reboot") and len(lines) == 5


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(node, env, coloured):
    node.apply()
    terminal, device = pty.openpty()
    env = environment({**node.env, **env})
    subprocess.run([SICKBAY, "check", *node.options], stdout=device, env=env, check=True)
    assert (b"\x1b[" in os.read(terminal, 4096)) == coloured
    os.close(terminal)
    os.close(device)


@pytest.mark.parametrize(
    ("status", "code", "word"),
    [
        ("healthy", 0, "OK"),
        ("degraded", 1, "WARNING"),
        ("unhealthy", 2, "CRITICAL"),
        ("unknown", 3, "UNKNOWN"),
    ],
)
def test_nagios(node, status, code, word):
    node.write_log(LOGS[status])
    result = node.run("check", "--format", "nagios")
    assert (result.code, result.out.count("|")) == (code, 1)
    assert result.out.startswith(f"SICKBAY {word} - n1: ")
    assert f"unhealthy_nodes={int(code == 2)};" in result.out.splitlines()[0]


@pytest.mark.parametrize(
    ("status", "code"), [("healthy", 0), ("degraded", 0), ("unhealthy", 1), ("unknown", 2)]
)
def test_npd(node, status, code):
    node.write_log(LOGS[status].replace("a|b", "é" * 60))
    result = node.run("check", "--format", "npd")
    assert (result.code, result.out.count("\n")) == (code, 1)
    assert 1 < len(result.out.encode()) <= 80


@pytest.mark.parametrize(("form", "code"), [("nagios", 3), ("npd", 2)])
@pytest.mark.parametrize(
    "args", [["check", "--set", "nope=1"], ["check", "--nope"], ["scan", "nope"]]
)
def test_a_plugin_reports_its_own_failure_as_unknown(form, code, args):
    result = sickbay(*args, "--format", form)
    assert (result.code, "nope" in result.out) == (code, True)


@pytest.mark.parametrize("command", [[], ["check"], ["scan"], ["xid"], ["config", "check"]])
def test_help(command):
    result = sickbay(*command, "--help")
    assert (result.code, f"Usage: sickbay {''.join(command[:1])}" in result.out) == (0, True)
