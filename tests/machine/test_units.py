"""The systemd units, with their hardening. What works from root's shell must work under them."""

import re

import pytest
from guest import CARD
from machine import DROP_INS, PATIENT
from qemu import TIMEOUT_S

from harness import REPO, wait_until

SITE = """
mkdir -p /scratch /usr/lib/modules/site
mount -t tmpfs -o mode=700,uid=alice tmpfs /scratch
echo licensed | runuser -u alice -- sh -c 'umask 077; cat >/home/alice/key'
touch /tmp/marker /usr/lib/modules/site/nvidia.ko
"""

PASSING_COMMANDS = {
    "netlink": "ip link show eth0",
    "write": "touch /scratch/probe",
    "as-user": "runuser -u bob true",
    "pci-registers": f"[ $(cat /sys/bus/pci/devices/{CARD}/config | wc -c) -gt 64 ]",
    "munge": "scontrol ping",
}

# Each list ends with a check that fails, to show that the source was judged.
CHECKS = {
    "mounts": [
        {"path": "/", "mode": "rw"},
        {"path": "/scratch", "mode": "rw", "type": "tmpfs", "used": "..95%"},
        {"path": "/shared", "type": "9p"},
        {"path": "/absent", "status": "degraded"},
    ],
    "files": [
        {"path": "/home/alice/key", "is": ["readable", "writable"], "contains": ["licensed"]},
        {"path": "/scratch", "is": ["writable"]},
        {"path": "/tmp/marker"},
        {"path": "/usr/lib/modules/site/nvidia.ko"},
        {"path": "/dev/nvidia0", "is": ["character", "writable"]},
        {"path": "/proc/sys/kernel/hostname", "is": ["writable"], "contains": ["n1"]},
        {"path": "/etc/absent", "status": "degraded"},
    ],
    "processes": [
        {"name": "slurmd", "user": "root"},
        {"name": "munged", "user": "munge", "match": "*/munged*"},
        {"name": "absent", "status": "degraded"},
    ],
    "commands": [
        {"name": name, "run": run, "codes": "exact", "timeout": "2m", "status": "degraded"}
        for name, run in (PASSING_COMMANDS | {"failing": "echo broken; exit 7"}).items()
    ],
}
FAILING = (
    ("mount.absent", "mount/absent", 1),
    ("file.wrong", "file/etc/absent", 1),
    ("process.missing", "process/absent", 1),
    ("command.failed", "command/failing", 1),
)
ON_SLURM = {"slurm": {"enabled": True}, "jobs": {"interval": "3s"}}


@pytest.fixture(scope="module")
def installed(module_machine):
    module_machine.install("sickbay", "sickbay-fleet")
    module_machine.run(SITE)
    return module_machine


@pytest.fixture
def node(installed):
    """With no agent running, and no history or drop-in."""
    yield installed
    installed.run("systemctl stop sickbayd sickbay-fleet")
    installed.run(f"rm -rf {DROP_INS} /var/lib/sickbay /run/sickbay")


def unit_property(node, name):
    return node.run(f"systemctl show --value --property={name} sickbayd")


def readings(result):
    """What each source found. A check and the agent describe the kernel log differently."""
    coverage = (source for source in result.node["coverage"] if source["source"] != "kernel_log")
    return {source["source"]: (source["state"], source["detail"]) for source in coverage}


@pytest.mark.parametrize("drop_ins", [(), ("slurm.conf", "repair.conf")], ids=["alone", "drop-ins"])
def test_the_agent_reads_what_a_shell_reads(node, drop_ins):
    node.configure(PATIENT | CHECKS | (ON_SLURM if drop_ins else {}))
    node.start_agent(*drop_ins)
    status = node.run(f"cat /proc/{unit_property(node, 'MainPID')}/status")
    assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status

    shell, agent = node.expect("degraded", *FAILING, by=[node.check, node.status])
    assert shell.coverage.items() <= agent.coverage.items()
    assert readings(shell).items() <= readings(agent).items()
    assert {source for source, state in shell.coverage.items() if state == "ok"} >= {
        *("kernel_log", "nvml", "gpu_metrics", "pcie", "network", "memory", "disks", "sensors"),
        *("mounts", "services", "commands"),
    }
    assert agent.finding(rule="command.failed")["evidence"] == ["exit 7: broken"]
    for source in ("history", "slurm", "jobs") if drop_ins else ("history",):
        node.await_source(source)
    assert "The commands" not in node.run("journalctl --sync; journalctl --identifier=systemd")


@pytest.mark.parametrize(
    "line", ["InaccessiblePaths=/usr/bin/systemd-run", "UnsetEnvironment=SICKBAY_SANDBOXED"]
)
def test_commands_run_in_the_sandbox_if_systemd_run_fails_or_the_site_says_so(node, line):
    node.write(f"{DROP_INS}/test.conf", f"[Service]\n{line}\n")
    command = {"name": "where", "run": "grep NoNewPrivs /proc/self/status; exit 1", "timeout": "2m"}
    node.configure(PATIENT | {"commands": [command]})
    node.start_agent()
    (agent,) = node.expect("degraded", ("command.failed", "command/where", 1), by=[node.status])
    assert re.search(r"NoNewPrivs:.+1$", agent.finding(rule="command.failed")["evidence"][0])


def test_a_late_command_is_killed_and_a_replaced_agent_still_runs_its_commands(node):
    command = {"name": "late", "run": "echo >>/runs; exec sleep 1000", "timeout": "1s"}
    node.configure({"commands": [command], "host": {"command_interval": "1s"}})
    node.start_agent()
    node.run("cp /usr/bin/sickbayd /usr/bin/new && mv /usr/bin/new /usr/bin/sickbayd; : >/runs")
    node.await_true("[ $(wc -l </runs) -ge 3 ]")
    node.await_true("sickbay status | grep 'it did not end within 1s'")
    node.stop_agent()
    node.await_true("! pidof sleep && ! systemctl list-units --all | grep 'The commands'")


def test_it_sees_processes_that_proc_hides(node):
    node.run("mount -o remount,hidepid=invisible,gid=4 /proc")
    try:
        node.configure(PATIENT | {key: CHECKS[key] for key in ("mounts", "processes")})
        node.start_agent()
        node.expect("degraded", FAILING[0], FAILING[2], by=[node.check, node.status])
    finally:
        node.run("mount -o remount,hidepid=off,gid=0 /proc")


def test_it_follows_mounts_and_reloads_its_settings(node):
    node.configure(PATIENT)
    node.start_agent()
    node.run("mkdir /home/bob/late")
    node.configure(PATIENT | {"mounts": [{"path": "/home/bob/late", "size": "..1M"}]})
    node.run("systemctl reload sickbayd")
    node.expect("unhealthy", ("mount.absent", "mount/home/bob/late", 1), by=[node.status])
    node.run("mount -t tmpfs -o size=1M tmpfs /home/bob/late")
    node.expect("healthy", by=[node.status])
    node.stop_agent()  # the mount is busy while the agent probes it
    node.run("umount /home/bob/late")


def test_the_server_gets_the_agents_report_and_asks_slurm(node):
    token = "0123456789abcdef" * 4
    node.run(f"mkdir -p /etc/sickbay; umask 077; echo {token} >/etc/sickbay/fleet.token")
    node.write("/etc/sickbay/fleet.env", "OPTIONS=--listen 0.0.0.0:9743 --slurm\n")
    fleet = {"url": "http://n1:9743", "token_file": "/etc/sickbay/fleet.token", "interval": "1s"}
    idle = {"name": "IdleNodes", "pattern": '{ $.event-type = "compute-node-idle-time" }'}
    node.configure(PATIENT | {"fleet": fleet, "events": {"metrics": [idle]}})
    node.run("systemctl enable --now sickbay-fleet")
    node.start_agent()

    curl = f"curl -sS -H 'Authorization: Bearer {token}' n1:9743/metrics"
    node.await_true(f"{curl} | grep -x 'sickbay_fleet_nodes{{status=.healthy.}} 1'")
    node.await_true(f"{curl} | grep 'metric=.IdleNodes.}} [1-9]'")


def test_the_watchdog_restarts_a_frozen_agent(node):
    node.configure(PATIENT)
    node.start_agent("slurm.conf", "repair.conf")
    frozen = unit_property(node, "MainPID")
    node.run(f"kill -STOP {frozen}")
    wait_until(lambda: unit_property(node, "MainPID") not in (frozen, "0"), 2, TIMEOUT_S)
    assert "Watchdog timeout" in node.run("journalctl --sync; journalctl -u sickbayd")
    node.expect("healthy", by=[node.status])
    assert node.attempt(f"kill -0 {frozen}")[0] != 0


def test_the_manual_has_the_figures_of_systemd_analyze(node):
    rows = re.findall(
        r"^\| `(\S+\.service)`(.*)\| ([\d.]+ \w+) \|$",
        (REPO / "docs/security.md").read_text(),
        re.M,
    )
    assert len(rows) == 4
    for unit, drop_ins, figure in rows:
        node.run(f"rm -rf {DROP_INS}")
        node.add_drop_ins(*re.findall(r"\w+\.conf", drop_ins))
        node.run("systemctl daemon-reload")
        printed = node.run(f"systemd-analyze security {unit} | tail -n 1")
        assert f"level for {unit}: {figure}" in printed


def test_it_starts_beside_a_stalled_mount_and_sees_the_job_that_waits_there(node):
    node.configure(PATIENT | ON_SLURM)
    node.run("mkdir /stalls; systemd-run --unit=stallfs stallfs /stalls /run/stallfs.log")
    node.await_true("[ -e /stalls/data ]")
    job = node.slurm.submit("exec /usr/local/bin/fake_job work /stalls/data")
    node.await_true("pidof fake_job")
    try:
        node.run("systemctl kill --signal=USR1 stallfs")
        node.start_agent("slurm.conf")
        stalled = node.await_event("job-stalled")["detail"]
        (in_shell,) = node.sickbay("jobs", "--json").json["jobs"]
        for seen in stalled, in_shell:
            assert (seen["job_id"], seen["state"]) == (job, "stalled")
            assert seen["filesystem"] == "/stalls"
    finally:
        node.run("systemctl stop stallfs; umount --lazy --no-canonicalize /stalls")
        node.slurm.run("scancel", job)
        node.slurm.await_state("idle")


def test_it_reads_overwritten_lines_from_the_journal(node):
    """The last test, because the card stays broken."""
    node.configure(PATIENT)
    node.break_card()
    node.flood_log_slowly()
    node.start_agent()
    node.await_source("kernel_log")
    fatal = ("pcie.fatal", f"pci/{CARD}", 1)
    for result in node.expect("unhealthy", fatal, by=[node.check, node.status]):
        assert "(Fatal)" in result.finding(rule="pcie.fatal")["evidence"][0]
        assert result.coverage["kernel_log"] == "ok"
