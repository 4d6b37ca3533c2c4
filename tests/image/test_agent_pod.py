"""The chart's DaemonSet and release Job, run from the image by a real kubelet and containerd."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from cluster import poll, run
from k8s_node import GPU_IS_LOST, OUR_TAINT, our_marks
from release import hardware_values, in_pod, install_driver

from harness import GPU, Node, sickbay, xid
from machines import GPUS

DRIVER_ROOT = Path("/run/nvidia/driver")


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path, gpus=1)
    node.boot()
    return node


@contextmanager
def new_filesystem(path):
    """Mounts one in the lab, which is the pod's host."""
    path.mkdir(parents=True, exist_ok=True)
    run("mount", "-t", "tmpfs", "tmpfs", path)
    try:
        yield path
    finally:
        run("umount", "--lazy", path)


def working(result):
    return {source for source, state in result.coverage.items() if state == "ok"}


def test_it_reads_a_server_and_marks_it_until_the_chart_is_removed(cluster, release, hgx):
    outside = working(hgx.check())
    assert outside >= {"kernel_log", "pci", "nvml", "gpu_metrics"}
    install_driver(hgx, hgx.root)
    pod = release.install(hardware_values(hgx)).ready_pod()
    inside = outside | {"history", "kubernetes"}
    pod.status_shows(
        lambda result: result.json["status"] == "healthy" and working(result) >= inside
    )

    hgx.write_log(xid(48, gpu=GPUS[0]))
    hgx.gpus[GPUS[1]]["live"] = GPU_IS_LOST
    hgx.apply()
    pod.status_shows(lambda result: result.matching(xid=48) and result.matching(rule="gpu.lost"))
    poll(lambda: OUR_TAINT in cluster.node().taints)
    assert Path("/var/lib/sickbay/history.db").exists()

    release.uninstall()
    assert our_marks(cluster.node()) == []


def test_with_its_own_settings_it_reads_the_real_proc_and_sys(release):
    outside = working(sickbay("check", "--json", "--set", "kernel_log=/dev/null"))
    assert "memory" in outside
    pod = release.install({}).ready_pod()
    pod.status_shows(lambda result: working(result) >= outside - {"kernel_log"})
    # The lab has /dev/null in its place.
    assert pod.attempt("test", "-c", "/dev/kmsg").code == 0
    for path in ("/file", "/host/file"):
        assert "Read-only file system" in pod.attempt("touch", path).err


def test_it_finds_a_driver_that_is_mounted_after_it_has_started(release, node):
    pod = release.install(hardware_values(node)).ready_pod()
    pod.status_shows(lambda result: result.coverage.get("nvml") == "blind")
    with new_filesystem(node.root / DRIVER_ROOT.relative_to("/")) as root:
        install_driver(node, root)
        pod.status_shows(lambda result: result.coverage["nvml"] == "ok")


def test_the_charts_repair_commands_run_the_hosts_programs(release, node, image_folder):
    def stand_in(path, shell, place):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!{shell}\necho {place}: {path.name} "$@"\n')
        path.chmod(0o755)

    def run_command(name):
        return pod.run("env", f"SICKBAY_GPUS={GPU}", "/bin/sh", "-c", commands[name])

    on = "settings.repair.reset_gpu=true,settings.repair.reboot=true"
    pod = release.install(hardware_values(node), "--set", on).ready_pod()
    commands = yaml.safe_load(pod.run("cat", "/etc/sickbay/sickbay.yaml"))["repair"]
    first_in_path = Path(pod.run("printenv", "PATH").split(os.pathsep)[0])

    with new_filesystem(first_in_path), new_filesystem(DRIVER_ROOT):
        for name in ("systemctl", "nvidia-smi"):
            stand_in(first_in_path / name, "/bin/sh", "host")
        assert run_command("reboot_command") == "host: systemctl reboot\n"
        assert run_command("reset_command") == f"host: nvidia-smi --gpu-reset -i {GPU}\n"

        run("cp", image_folder / "bin/busybox", DRIVER_ROOT / "sh")
        stand_in(DRIVER_ROOT / "usr/bin/nvidia-smi", "/sh", "driver")
        assert run_command("reset_command") == f"driver: nvidia-smi --gpu-reset -i {GPU}\n"


def test_it_has_time_zones_and_certificates(release):
    pod = release.install({}).ready_pod()
    line = f"[Mon Jun  8 12:17:02 2026] {xid(79)}\n"
    scanned = pod.attempt("env", "TZ=Asia/Shanghai", "sickbay", "scan", "--json", "-", stdin=line)
    assert scanned.finding(xid=79)["first_seen"] == "2026-06-08T04:17:02Z"
    assert pod.run("cat", "/etc/ssl/certs/ca-certificates.crt").count("BEGIN CERTIFICATE") > 100


def test_its_journalctl_reads_the_hosts_journal(release, node):
    folder = node.root / "var/log/journal" / ("1" * 32)
    folder.mkdir(parents=True)
    entry = f"__REALTIME_TIMESTAMP=1780913822000000\n_BOOT_ID={'2' * 32}\nMESSAGE={xid(79)}\n\n"
    write = ["/lib/systemd/systemd-journal-remote", "--output", folder / "system.journal", "-"]
    subprocess.run(write, input=entry.encode(), check=True)

    pod = release.install({}).ready_pod()
    assert pod.run("journalctl", f"--root={in_pod(node.root)}/", "-o", "cat") == xid(79) + "\n"
    # A host's journal may be compressed in any of these ways.
    assert {"+LZ4", "+XZ", "+ZSTD"} <= set(pod.run("journalctl", "--version").split())
