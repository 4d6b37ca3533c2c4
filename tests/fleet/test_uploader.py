"""A real agent sends to a real server."""

import signal
import subprocess
import time
from unittest.mock import ANY

import pytest

from agent import Agent
from fake_repair import DOUBLE_BIT, FakeRepair
from fleet import ago, as_lines, event, heartbeat
from harness import GPU, Node, suspend, wait_until, xid


@pytest.fixture
def agent(tmp_path):
    (tmp_path / "node").mkdir()
    agent = Agent(Node(tmp_path / "node", gpus=2))
    agent.node.boot()
    yield agent
    agent.stop()


def settings_for(server):
    return (
        f"fleet.url={server.url}",
        f"fleet.token_file={server.token_file}",
        "fleet.interval=300ms",
    )


def covers(agent, state):
    result = agent.shows(lambda result: result.coverage.get("fleet") == state)
    return next(one["detail"] for one in result.node["coverage"] if one["source"] == "fleet")


def has_all_events(server, agent):
    if "n1" not in server.statuses():
        return False
    stored = server.get("node", name="n1")["events"]
    return sorted(one["id"] for one in stored) == sorted(one["id"] for one in agent.events())


def test_a_fault_reaches_the_fleet_and_silence_makes_the_node_unknown(agent, server):
    agent.start(*settings_for(server))
    wait_until(lambda: server.statuses() == {"n1": "healthy"})
    agent.node.write_log(xid(79))
    wait_until(lambda: server.statuses() == {"n1": "unhealthy"})
    node = server.get("node", machine="one")
    assert node["report"]["findings"] == agent.status().findings
    assert [outage["cause"] for outage in node["outages"]] == ["gpu.xid 79"]
    assert server.get("repairs", min=1)["gpus"][0]["uuid"] == agent.node.gpus[GPU]["uuid"]
    agent.kill()
    wait_until(lambda: server.statuses() == {"n1": "unknown"})


def test_a_node_in_repair_needs_a_person_only_once_it_is_handed_over(agent, server):
    def needs():
        return [(item["node"], item["why"]) for item in server.get("overview")["attention"]]

    fake = FakeRepair(agent)
    fake.set_script("reset", "false")
    fake.hold()
    server.send(heartbeat("n2", status="unknown"))
    agent.start(*settings_for(server), *fake.settings("reset"))
    agent.reaches("healthy")
    agent.node.write_log(DOUBLE_BIT)
    try:
        wait_until(lambda: needs() == [("n2", "blind"), ("n1", "repair")])
    finally:
        fake.release()
    fake.wait_for_handover()
    wait_until(lambda: needs() == [("n1", "remedy"), ("n2", "blind")])


def test_a_stall_reaches_the_fleet_while_it_lasts(agent, server, tmp_path):
    process = agent.node.root / "proc/20"
    process.mkdir()
    (process / "stat").write_text("20 (sim) D 1" + " 0" * 15 + " 1" + " 0" * 30)
    (process / "status").write_text("Name:\tsim\nUid:\t1000\t0\n")
    (process / "wchan").write_text("rpc_wait_bit_killable")
    (process / "cgroup").write_text("0::/system.slice/slurmstepd.scope/job_12/step_0/user/task_0")
    slurm = ("slurm.enabled=true", f"slurm.bin_dir={tmp_path}")  # which has no commands
    agent.start(*settings_for(server), *slurm, "jobs.interval=1s", "jobs.window=100ms")
    wait_until(lambda: server.total("JobsStalled"))
    ((node, filesystem, start, end),) = server.get("stalls", to=ago(minutes=-1))["episodes"]
    assert (node, end) == ("n1", None)
    agent.wait_for_events("stall-began")
    _, exported = agent.node.run("stalls", "--export").out.splitlines()
    assert exported.split(",")[:4] == ["n1", "nfs", ANY, ""]

    (process / "wchan").write_text("do_wait")
    (process / "stat").write_text((process / "stat").read_text().replace(" D ", " S "))
    wait_until(lambda: server.total("FilesystemStalls"))
    (episode,) = server.get("stalls", to=ago(minutes=-1))["episodes"]
    assert episode[:3] == [node, filesystem, start] and episode[3] >= start


def test_the_backlog_outlasts_the_servers_absence_and_the_agents_restarts(agent, servers):
    server = servers()
    shelf = agent.node.folder / "state/fleet.backlog"
    agent.start(*settings_for(server))
    covers(agent, "blind")
    agent.reaches("healthy")
    agent.node.write_log(xid(79))
    wait_until(lambda: shelf.exists() and "finding-active" in shelf.read_text())
    wait_until(lambda: agent.events("finding-active"), pause=0.05)
    agent.kill()

    agent.start(*settings_for(server), "fleet.interval=1h")
    covers(agent, "blind")
    agent.node.write_log(xid(48))
    agent.finds(xid=48)
    agent.stop()

    server.start()
    agent.start(*settings_for(server))
    wait_until(lambda: has_all_events(server, agent) and not shelf.exists(), pause=0.05)
    assert server.total("GpuFaults") == 2


@pytest.mark.parametrize("tear", [b"\0" * 4096, b'{"id": "cut sh'])
def test_a_backlog_torn_by_a_power_cut_costs_no_later_event(agent, servers, tear):
    server = servers().start()
    shelf = agent.node.folder / "state/fleet.backlog"
    shelf.parent.mkdir(exist_ok=True)
    shelf.write_bytes(as_lines(event("job-stalled")) + tear)
    agent.node.write_log(xid(79))
    agent.start(*settings_for(server))
    wait_until(lambda: server.statuses() == {"n1": "unhealthy"})
    wait_until(lambda: has_all_events(server, agent), pause=0.05)
    assert (server.total("JobsStalled"), server.total("GpuFaults")) == (1, 1)


def test_a_server_that_hangs_holds_up_no_verdict(agent, servers):
    server = servers().start()
    agent.start(*settings_for(server))
    covers(agent, "ok")
    suspend(server.process.pid)
    time.sleep(0.7)  # until a heartbeat is being sent
    for code in (79, 48):
        agent.node.write_log(xid(code))
        assert agent.finds(xid=code).coverage["fleet"] == "ok"  # the upload has not timed out
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: has_all_events(server, agent), pause=0.05)


def test_the_backlog_is_bounded_and_keeps_the_latest(agent, servers):
    server = servers()
    agent.start(*settings_for(server))
    backlog = agent.node.folder / "state/fleet.backlog"
    for number in range(500):
        detail = {"job_id": number, "filler": "x" * 3000}
        assert "done" in agent.ask({"command": "leftovers", "message": "left", "detail": detail})
        if number == 0:  # the others then come between two tries
            wait_until(lambda: backlog.exists() and "filler" in backlog.read_text())
    wait_until(lambda: "events were dropped" in covers(agent, "blind"))
    assert backlog.stat().st_size <= 1024 * 1024
    server.start()
    covers(agent, "ok")

    def numbers_up_to_the_last():
        events = server.get("node", name="n1")["events"]
        numbers = sorted(one["detail"]["job_id"] for one in events if "job_id" in one["detail"])
        return 499 in numbers and numbers

    numbers = wait_until(numbers_up_to_the_last, pause=0.1)
    assert 0 < numbers[0] < 300
    assert numbers == list(range(numbers[0], 500))


def test_tls_is_verified_and_a_wrong_token_is_named(agent, servers, tmp_path):
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=fleet"
    files = ("-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key)
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    server = servers().start("--tls-cert", certificate, "--tls-key", key)
    server.url = server.url.replace("http", "https") + "/"

    agent.start(*settings_for(server))
    assert "certificate" in covers(agent, "blind")
    agent.stop()
    server.token_file.write_text("wrong")
    agent.start(*settings_for(server), f"fleet.ca_file={certificate}")
    wait_until(lambda: "check fleet.token_file" in covers(agent, "blind"))
    server.token_file.write_text("the-token")
    covers(agent, "ok")
