"""check with an imported nhc.conf, compared with no settings and with a shell that only reads."""

from pathlib import Path

from measure import Table, medians

from harness import SICKBAY
from nhc_node import CONF, NhcNode

READS = """cd "$0"
cat proc/cpuinfo proc/meminfo proc/loadavg proc/1/mountinfo sys/class/net/lo/operstate
df -k . dev/shm; df -i .; ls -ldL tmp var/tmp etc/passwd etc/group dev/null dev/zero
grep ^root: etc/passwd; grep -x -e slurmd -e munged proc/[0-9]*/comm"""


def run(folder: Path, table: Table) -> None:
    node = NhcNode(folder)
    for pid in range(1000, 1500):
        node.start(pid, "sleep 1")
    for old, pid, program in ((20, 2000, "munged"), (21, 2001, "slurmd")):  # found last
        node.remove(f"proc/{old}")
        node.start(pid, program)
    conf = "".join(line for line in CONF.read_text().splitlines(True) if "check_cmd_" not in line)
    assert node.check_by(conf).node["status"] == "healthy"

    check = [SICKBAY, "check", *node.options, "--config"]
    commands = [[*check, node.adopt(conf)], [*check, "/dev/null"], ["sh", "-c", READS, node.root]]
    ours, bare, shell = (time * 1000 for time in medians(commands, runs=101, env=node.env))
    baseline = f"no settings {bare:.2f} ms; a shell's reads {shell:.2f} ms"
    table.add("check, imported nhc.conf: time", ours, 20, "ms", baseline)
