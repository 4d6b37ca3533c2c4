"""The agent's socket, its HTTP pages, its log and its signals."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from agent import SICKBAYD, Agent
from harness import BUILD, GPU, REPO, SICKBAY, Node, environment, sickbay, suspend, wait_until, xid


def test_status_with_no_agent_is_unknown(node):
    result = node.run("status", "--json")
    assert (result.code, result.coverage) == (2, {"agent": "blind"})
    assert [node.run(name).code for name in ("history", "explain", "clear", "pause")] == [3] * 4


def test_an_agent_that_does_not_answer_is_unknown(node, agent):
    suspend(agent.start().process.pid)
    result = node.check()
    assert (result.code, "did not answer" in result.out) == (2, True)


def test_watch_prints_each_change(node, agent):
    agent.start()
    command = [SICKBAY, "status", "--watch", "--json", *node.options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as watch:
        assert json.loads(watch.stdout.readline())["status"] == "healthy"
        node.write_log(xid(79))
        assert json.loads(watch.stdout.readline())["status"] == "unhealthy"
        agent.stop()
    assert watch.returncode == 2


def test_explain(node, agent):
    node.write_log(xid(109))
    agent.start()
    node.run("silence", "gpu.xid", "--for", "2h", "--reason", "known bug")
    agent.wait_for_events("action")
    text = node.run("explain").out
    parts = [xid(109), "gpu.xid", "Xid Catalog", "inferred", "24 clean hours", "known bug", "until"]
    assert [part for part in parts if part not in text] == []
    assert node.run("explain", f"gpu/{GPU}", "--json").json["findings"][0]["state"] == "silenced"
    assert "Basis" in node.run("explain", "nvme.lost").out


def test_clear_records_who_and_why_and_a_lasting_cause_comes_back(node, agent):
    node.write_log(xid(79))
    node.gpus[GPU]["remap_failed"] = 1
    agent.start()
    result = node.run("clear", "--reason", "swapped\x1b[2J", env={"SUDO_USER": "admin"})
    assert "cleared 2 findings; n1 is now unhealthy" in result.out
    assert agent.status().finding(state="active")["rule"] == "gpu.remap-failed"

    (event,) = agent.wait_for_events("action")
    assert (event["detail"]["uid"], event["detail"]["reason"]) == (os.geteuid(), "swapped\\x1b[2J")
    assert [e["detail"]["status"] for e in agent.events("node-status")] == ["unhealthy"]


def test_clear_reads_the_node_again_first(node, agent):
    node.gpus[GPU]["ecc"] = 1
    agent.start("recovery.probation=1h")
    node.gpus[GPU]["ecc"] = 0
    assert "is now healthy" in node.run("clear").out


def test_silence(node, agent):
    node.write_log(xid(79))
    agent.start()
    assert "is now healthy" in node.run("silence", "gpu.xid", "--for", "2h").out
    assert agent.status().finding(xid=79)["state"] == "silenced"
    assert "is now unhealthy" in node.run("silence", "gpu.xid", "--for", "0").out


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["silence", "gpu.xdi", "--for", "1h"], "nearest rule is gpu.xid"),
        (["silence", "gpu.xid"], "--for"),
        (["silence", "gpu.xid", "--for", "soon"], "soon"),
        (["pause", "--for", "999d"], "at most 7d"),
        (["clear", ""], "is not a rule"),
        (["clear", "a", "b"], "does not take"),
        (["history", "--limit", "0"], "--limit"),
    ],
)
def test_a_bad_request(node, agent, args, cause):
    agent.start()
    result = node.run(*args)
    assert (result.code, cause in result.err, agent.events("action")) == (3, True, [])


def test_history_filters(node, agent):
    node.write_log(xid(79), xid(48))
    agent.start()
    assert len(node.run("history").out.splitlines()) == 3
    (line,) = node.run("history", "gpu.xid.48", "--since", "1h").out.splitlines()
    assert "finding-active" in line and "Xid 48" in line
    assert "node-status" in node.run("history", "--limit", "1").out


def test_another_user_may_read_but_not_change():
    if os.geteuid() != 0:
        pytest.skip("only root can be another user")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.chmod(folder, 0o755)
        node = Node(Path(folder), gpus=1)
        node.write_log(xid(79))
        agent = Agent(node)
        stack.callback(agent.stop)
        agent.start()
        other = {"program": shutil.copy(SICKBAY, folder), "user": 65534}
        for args in (
            ["clear"],
            ["pause"],
            ["resume"],
            ["accept"],
            ["silence", "gpu.xid", "--for=1h"],
        ):
            result = node.run(*args, **other)
            assert (result.code, "permission denied" in result.err) == (3, True)
        assert [node.run(name, **other).code for name in ("status", "check", "history")] == [
            1,
            1,
            0,
        ]


@pytest.mark.parametrize(
    "request_", [[], {}, {"command": "x"}, {"command": "status", "format": "x"}]
)
def test_invalid_requests_on_the_socket(agent, request_):
    assert "error" in agent.start().ask(request_)


def test_bundle(node, agent):
    node.write_log(xid(79))
    agent.start()
    path = node.folder / "ticket.tar.gz"
    assert node.run("bundle", path, "--set", "fleet.url=https://u:secret@fleet.example").code == 0
    with tarfile.open(path) as archive:
        files = {Path(m.name).name: archive.extractfile(m).read().decode() for m in archive}
    assert json.loads(files["report.json"])["status"] == "unhealthy"
    assert all(xid(79) in files[name] for name in ("explain.txt", "history.jsonl", "kernel.log"))
    assert "secret" not in files["settings.yaml"] and "Linux" in files["system.txt"]
    assert node.run("bundle", path).code == 3


def test_http(node, agent):
    node.write_log(xid(79))
    agent.start()
    assert json.loads(agent.get("/api/v1/report?x=1").text)["nodes"] == agent.status().json["nodes"]
    assert (agent.get("/healthz").status, agent.get("/healthz", "HEAD").text) == (200, "")
    assert (agent.get("/clear").status, agent.get("/metrics", "POST").status) == (404, 405)


def test_metrics_pass_promtool(node, agent):
    node.write_log(xid(79), 'nfs: server a"b\\\x01 not responding')
    response = agent.start().get("/metrics")
    assert "version=0.0.4" in response.getheader("Content-Type")
    for line in (
        'sickbay_node_status{node="n1",status="unhealthy"} 1',
        'sickbay_node_status{node="n1",status="healthy"} 0',
        f'pci="{GPU}",uuid="{node.gpus[GPU]["uuid"]}",status="unhealthy"}} 1',
        f'rule="gpu.xid",subject="gpu/{GPU}",code="79",status="unhealthy",state="active"',
        'source="nvml",state="ok"} 1',
        "sickbay_probe_duration_seconds{",
    ):
        assert line in response.text

    promtool = os.environ.get("PROMTOOL") or shutil.which("promtool")
    if not promtool:
        pytest.skip("no promtool: see docs/development.md")
    checked = subprocess.run([promtool, "check", "metrics"], input=response.text, text=True)
    assert checked.returncode == 0


def test_slow_and_numerous_clients_delay_nothing(node, agent):
    agent.start()
    with ExitStack() as clients:
        for _ in range(300):
            slow = clients.enter_context(socket.create_connection(("127.0.0.1", agent.port)))
            slow.sendall(b"GET /metr")
            clients.enter_context(agent.connect())
        node.write_log(xid(79))
        agent.reaches("unhealthy")
        assert agent.get("/healthz").status == 200
        assert len(os.listdir(f"/proc/{agent.process.pid}/fd")) < 160


def test_a_log_that_nobody_reads_stops_nothing(node, agent):
    reader, writer = os.pipe()
    with open(reader), open(writer, "w") as stderr:
        agent.start(stderr=stderr)
        node.write_log(*(xid(200 + i, "x" * 300) for i in range(200)))
        agent.finds(xid=399)


def test_a_busy_port_does_not_stop_the_judging(agent):
    with socket.create_server(("127.0.0.1", agent.port)):
        assert agent.start().status().code == 0
    assert "Address already in use" in agent.output.read_text()


def test_sighup_takes_good_settings_and_refuses_bad(node, agent):
    config = node.folder / "sickbay.yaml"
    config.write_text("xid: {enforce: [13]}\n")
    agent.start(args=["--config", config])

    config.write_text("xid: {enforec: []}\n")
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "keeping the old settings" in agent.output.read_text())
    node.write_log(xid(13))
    agent.reaches("unhealthy")

    config.write_text("patterns: [{name: fan, match: 'fan failed'}]\n")
    agent.process.send_signal(signal.SIGHUP)
    assert agent.reaches("healthy").finding(xid=13)["count"] == 1
    node.write_log("fan failed")
    agent.reaches("degraded")


@pytest.mark.parametrize(
    ("args", "cause"),
    [([], "another agent"), (["--set", "nope=1"], "nope"), (["status"], "sickbay")],
)
def test_it_refuses_to_start(node, agent, args, cause):
    agent.start()
    result = sickbay("--config", os.devnull, *node.options, *args, program=SICKBAYD)
    assert (result.code, cause in result.err, agent.status().code) == (3, True, 0)


def test_it_notifies_systemd_when_ready_and_alive(node, agent):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(node.folder / "notify"))
        systemd.settimeout(30)
        agent.spawn(env={"NOTIFY_SOCKET": str(node.folder / "notify")})
        states = iter(lambda: systemd.recv(64), None)
        assert b"READY=1" in states and agent.answers()
        agent.reaches("healthy")
        assert b"WATCHDOG=1" in states


@pytest.mark.parametrize("name", ["sickbayd", "sickbay-fleet"])
def test_systemd_accepts_the_unit(tmp_path, name):
    if not shutil.which("systemd-analyze"):
        pytest.skip("no systemd-analyze")
    text = (REPO / f"deploy/systemd/{name}.service").read_text()
    unit = tmp_path / f"{name}.service"
    unit.write_text(text.replace("ExecStart=", f"ExecStart={BUILD}/"))
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (checked.returncode, unit.name in checked.stderr) == (0, False), checked.stderr


def test_it_takes_over_a_socket_that_is_about_to_close(agent):
    with socket.socket(socket.AF_UNIX) as dying:
        dying.bind(str(agent.socket))
        dying.listen()
        dying.settimeout(30)
        agent.spawn()
        dying.accept()[0].close()
    wait_until(agent.answers)
    agent.reaches("healthy")
