"""sickbay-fleet derives events from the real controller."""

import os
import signal

import pytest
from slurm_node import poll

from fleet import Server, heartbeat
from harness import suspend, wait_until

pytestmark = pytest.mark.slurm_version


@pytest.fixture
def server(slurm, clean_up, tmp_path):
    server = Server(tmp_path, tmp_path / "fleet.db")
    server.options = ("--slurm", "--set", f"slurm.conf={slurm.conf}", "--set=fleet.interval=200ms")
    yield server
    server.stop()


def duplicates(server):
    (line,) = (line for line in server.ask("GET", "/metrics").text.splitlines() if "duplic" in line)
    return int(line.split()[-1])


def polls_again(server):
    before = duplicates(server)
    poll(lambda: duplicates(server) > before + 6)


def test_a_node_that_stops_answering_counts_once_for_each_incident(slurm, server):
    metric = "SlurmNodeNotRespondingErrors"
    # 22.05 does not record why a node that has a reason went down.
    reason, count = ("fan", 3) if slurm.version == "22.05" else ("fan : Not responding", 4)
    slurm.drain("n3", "fan")
    with slurm.nodes_not_responding():
        assert slurm.node("n3").reason == reason
        for _ in range(2):
            polls_again(server.start(*server.options))
            assert server.total(metric) == count
            server.stop()

    slurm.reset()
    server.start(*server.options)
    slurm.drain("n1", "Not responding, says an administrator")
    # Slurm would at once return a node that answers, if its reason were the two words alone.
    slurm.run("scontrol", "update", "nodename=n2", "state=down", "reason=Not responding again")
    poll(lambda: server.total(metric) > count)
    polls_again(server)
    assert server.total(metric) == count + 1


def test_a_reboot_that_times_out_is_counted(slurm, server):
    server.start(*server.options)
    slurm.drain("n2", "fan")
    with slurm.configured("ResumeTimeout=1\n"):
        slurm.run("scontrol", "reboot", "n[1-2]")  # the lab's RebootProgram does nothing
        wait_until(lambda: server.total("InstanceBootstrapTimeoutErrors") == 2, 0.2, timeout=90)
        assert slurm.node("n1").reason == "reboot requested : reboot issued : reboot timed out"
        assert slurm.node("n2").reason == "fan : reboot issued : reboot timed out"
        polls_again(server)
        assert server.total("InstanceBootstrapTimeoutErrors") == 2


def test_idle_time_is_of_the_nodes_that_power_saving_may_take(slurm, server):
    server.start(*server.options)
    assert poll(lambda: server.total("MaxDynamicNodeIdleTime")) < 3600  # a lab lives no longer
    server.stop()

    server.database = server.database.with_name("second.db")
    static = (
        "{name: Static, pattern: '{ $.detail.node-type = static }', value: $.detail.count,"
        " statistic: Maximum}"
    )
    with slurm.configured("SuspendExcNodes=n[1-2]\nSuspendExcParts=cloud\n"):
        server.start(*server.options, "--set", f"events.metrics=[{static}]")
        points = poll(lambda: server.get("metrics")["metrics"]["Static"]["points"])
    assert points[0]["value"] == 3


def test_a_powered_down_node_is_gone_and_one_that_does_not_resume_is_counted(slurm, server):
    server.start(*server.options)
    server.send(*(heartbeat(name, interval_ms=50) for name in ("n1.lab", "n3", "deleted")))
    poll(lambda: server.statuses() == {"n1.lab": "unknown", "n3": "unknown"})

    slurmd = slurm.slurmd_pid("n3")
    with slurm.configured("ResumeTimeout=1\nSuspendTimeout=1\nMessageTimeout=2\n"):
        suspend(slurmd)
        try:
            slurm.run("scontrol", "update", "nodename=n3", "state=power_down")
            poll(lambda: server.statuses() == {"n1.lab": "unknown"})
            poll(lambda: "powered_down" in slurm.node("n3").state)
            slurm.drain("n3", "fan")
            slurm.run("scontrol", "update", "nodename=n3", "state=power_up")
            wait_until(lambda: server.total("InstanceBootstrapTimeoutErrors"), 0.2, timeout=60)
            polls_again(server)
            assert server.total("InstanceBootstrapTimeoutErrors") == 1
            kept = "" if slurm.version == "22.05" else "fan : "
            assert slurm.node("n3").reason == f"{kept}ResumeTimeout reached"
        finally:
            os.kill(slurmd, signal.SIGCONT)
            slurm.restart_slurmd("n3", "-b")
