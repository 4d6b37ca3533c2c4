"""Runs example commands of the manual or the help, on a node with an agent."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import tarfile

from agent import Agent
from harness import BUILD, CASES, REPO, Node, environment
from metrics import equip

SAMPLES = REPO / "tests/cases"

# These need what only the labs have, so here each must get as far as saying that.
NEEDS = {
    "sickbay gpus --job": "has not seen job/12",
    "sickbay doctor": "cannot find Slurm's commands",
    "sickbay release": "kubernetes.kubeconfig is not set",
}


def lay_out_files(folder):
    """The files that the examples name."""
    report = CASES / "02-bug-report-xid79-repeated.log"
    (folder / "nvidia-bug-report.log.gz").write_bytes(gzip.compress(report.read_bytes()))
    for name in ("cluster.events", "clustermgtd.events"):
        shutil.copy(SAMPLES / "events/cluster.events", folder / name)
    with tarfile.open(folder / "demo-logs.tar.gz", "w:gz") as archive:
        archive.add(folder / "cluster.events", "logs/cluster.events")
    shutil.copy(SAMPLES / "nhc.conf", folder)
    shutil.copy(report, folder / "kern.log")
    stall = "n1,/scratch,2026-03-11T09:00:00Z,2026-03-11T09:05:00Z"
    (folder / "stalls.csv").write_text(f"node,filesystem,start,end\n{stall}\n")
    (folder / "old.yaml").write_text("")
    (folder / "mine.yaml").write_text("kernel_log: /dev/null\n")
    rule = "{alert: Hot, expr: DCGM_FI_DEV_GPU_TEMP > 90}"
    (folder / "my-alerts.yaml").write_text(f"groups: [{{name: a, rules: [{rule}]}}]\n")


def link_proc(proc):
    """Links this machine's /proc, without any process but pid 1. Others may be Slurm's jobs."""
    proc.mkdir()
    for name in os.listdir("/proc"):
        if name == "1" or not name.isdigit():
            (proc / name).symlink_to(f"/proc/{name}")


def run_examples(commands, tmp_path):
    """Each command starts with sickbay. They run in order, in one folder."""
    node = equip(Node(tmp_path, gpus=4))
    link_proc(node.root / "proc")
    folder = tmp_path / "home"
    folder.mkdir()
    lay_out_files(folder)
    options = shlex.join(map(str, node.options))

    agent = Agent(node).start()
    try:
        for command in commands:
            line = re.sub(r"/etc/sickbay/|/var/log/parallelcluster/", "", command)
            line = line.replace("/var/lib/sickbay", str(node.folder / "state"))
            ours = "" if "import-nhc" in line else options
            alias = f'sickbay() {{ {BUILD / "sickbay"} "$@" {ours}; }}'
            ran = subprocess.run(
                ["bash", "-o", "pipefail", "-c", f"{alias}; {line}"],
                cwd=folder,
                env=environment(node.env),
                capture_output=True,
                text=True,
                timeout=120,
            )
            need = next((words for key, words in NEEDS.items() if command.startswith(key)), None)
            assert need in ran.stderr if need else ran.returncode in (0, 1), (command, ran.stderr)
    finally:
        agent.stop()
