"""--slurm, with a stand-in for scontrol. The Slurm lab has the real one."""

import time

import pytest

from fleet import heartbeat
from harness import wait_until

SCONTROL = """#!/bin/sh
cd "$(dirname "$0")"
case "$*" in
*config) cat config ;;
*nodes) cat nodes ;;
*"hostnames login[1,2],n9") printf 'login1\\nlogin2\\nn9\\n' ;;
*) exit 1 ;;
esac
"""


@pytest.fixture
def start(servers, tmp_path):
    def with_nodes(states, *args, excluded="(null)"):
        (tmp_path / "scontrol").write_text(SCONTROL)
        (tmp_path / "scontrol").chmod(0o755)
        (tmp_path / "config").write_text(
            f"Configuration\nSuspendExcNodes = {excluded}\nSuspendTime = 600 sec\n"
        )
        (tmp_path / "nodes").write_text(
            "".join(
                f"NodeName={name}\n   State={state}\n   LastBusyTime={int(time.time()) - 60}\n\n"
                for name, state in states.items()
            )
        )
        settings = (f"--set=slurm.bin_dir={tmp_path}", "--set=fleet.interval=200ms")
        return servers().start("--slurm", *settings, *args)

    return with_nodes


def test_a_set_with_a_count_leaves_the_other_exclusions_in_force(start):
    static = (
        "{name: Static, pattern: '{ $.detail.node-type = static }', value: $.detail.count,"
        " statistic: Maximum}"
    )
    server = start(
        dict.fromkeys(("login1", "login2", "n1", "n3", "n5", "n9"), "IDLE"),
        f"--set=events.metrics=[{static}]",
        excluded="n[1,3-4]:2,login[1,2],n5:1,n9",
    )
    wait_until(lambda: server.total("MaxDynamicNodeIdleTime"))
    assert server.total("Static") == 3


SILENT, NO_START = "SlurmNodeNotRespondingErrors", "InstanceBootstrapTimeoutErrors"


@pytest.mark.parametrize(
    "state, reason, counted",
    [
        ("DOWN", "Not responding {}", SILENT),
        ("DOWN+DRAIN", "ask bob@site : fan : Not responding {}", SILENT),
        ("DOWN+DRAIN", "fan {}\n          ticket 7 : Not responding", SILENT),
        ("DOWN", "Not responding : ResumeTimeout reached {}", NO_START),
        ("DOWN", "reboot requested : reboot issued : reboot timed out {}", NO_START),
        ("DOWN", "Not responding : reboot issued : reboot complete {}", None),
        ("DOWN", "fan {}\n   Comment=was : Not responding", None),
        ("IDLE", "fan : Not responding {}", None),
        # The second reboot of a node: Slurm renews the time, but adds no part twice.
        ("DOWN+REBOOT_ISSUED", "reboot requested : reboot issued : reboot timed out {}", None),
    ],
)
def test_the_last_part_of_a_reason_says_why_a_node_is_down(start, state, reason, counted):
    reason = reason.format(f"[slurm@{int(time.time())}]")
    server = start({"n1": f"{state}\n   Reason={reason}", "n2": "IDLE"})
    wait_until(lambda: server.total("MaxDynamicNodeIdleTime"))
    totals = {metric: server.total(metric) for metric in (SILENT, NO_START) if server.total(metric)}
    assert totals == ({counted: 1} if counted else {})


def test_a_powered_down_node_is_gone_whatever_its_agent_knows_of_slurm(start):
    server = start({"off": "IDLE+CLOUD+POWERED_DOWN", "on": "IDLE"})
    names = ("off.lab", "on", "unlisted")
    server.send(*({**heartbeat(name, interval_ms=1), "scheduler": "none"} for name in names))
    wait_until(lambda: server.statuses() == {"on": "unknown", "unlisted": "unknown"})


def test_with_a_followed_log_slurm_is_asked_only_which_nodes_are_gone(start, tmp_path):
    server = start({"off": "IDLE+POWERED_DOWN", "on": "IDLE"}, "--follow", tmp_path / "events")
    server.send(heartbeat("off", interval_ms=1))
    wait_until(lambda: server.statuses() == {})
    assert server.total("MaxDynamicNodeIdleTime") is None
