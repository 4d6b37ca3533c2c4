"""A node made of files, which passes tests/cases/nhc.conf."""

import os
import shutil

from harness import REPO, Node, sickbay

CONF = REPO / "tests/cases/nhc.conf"
MEMORY = {"MemTotal": 24681188, "MemAvailable": 9000000, "SwapTotal": 0, "SwapFree": 0}
MOUNTS = {
    "/": "ext4",
    "/proc": "proc",
    "/dev": "devtmpfs",
    "/dev/shm": "tmpfs",
    "/dev/pts": "devpts",
}


def import_nhc(conf):
    return sickbay("config", "import-nhc", "-", stdin=os.fsencode(conf))


class NhcNode(Node):
    def __init__(self, folder):
        super().__init__(folder, gpus=0)
        self.boot()
        self.cpus((0, 0), (0, 1))
        self.memory()
        self.write("proc/loadavg", "0.50 0.40 0.30 1/100 999")
        self.write("sys/class/net/lo/operstate", "unknown")
        self.write("etc/passwd", "root:x:0:0:root:/root:/bin/sh")
        self.write("etc/group", "root:x:0:")
        self.mounts = {}
        for path, kind in MOUNTS.items():
            self.mount(path, kind)
        for name in ("tmp", "var/tmp"):
            (self.root / name).mkdir(parents=True)
            (self.root / name).chmod(0o1777)
        for name in ("dev/null", "dev/zero"):
            (self.root / name).symlink_to(f"/{name}")
        for pid, program in ((1, "/sbin/init"), (20, "/sbin/munged"), (21, "/sbin/slurmd -D")):
            self.start(pid, program)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text + "\n")

    def remove(self, name):
        path = self.root / name
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def cpus(self, *places):
        """Each argument is one CPU, as a (socket, core) pair."""
        form = "processor\t: {}\nphysical id\t: {}\ncore id\t\t: {}\n"
        self.write("proc/cpuinfo", "\n".join(form.format(i, *at) for i, at in enumerate(places)))

    def memory(self, **kib):
        self.write("proc/meminfo", "\n".join(f"{k}: {v} kB" for k, v in (MEMORY | kib).items()))

    def mount(self, path, kind, options="rw", source="none"):
        """A kind of None unmounts it."""
        (self.root / path[1:]).mkdir(parents=True, exist_ok=True)
        self.mounts[path] = kind and f"1 1 0:1 / {path} {options} - {kind} {source} {options}"
        self.write("proc/1/mountinfo", "\n".join(filter(None, self.mounts.values())))

    def start(self, pid, command, uid=0):
        self.write(f"proc/{pid}/comm", os.path.basename(command.split()[0])[:15])
        self.write(f"proc/{pid}/status", f"Name:\tx\nState:\tS (sleeping)\nUid:\t{uid}\t{uid}")
        (self.root / f"proc/{pid}/cmdline").write_text(command.replace(" ", "\0") + "\0")

    def infiniband(self, device, gbps, state="4: ACTIVE"):
        self.write(f"sys/class/infiniband/{device}/ports/1/state", state)
        self.write(f"sys/class/infiniband/{device}/ports/1/rate", f"{gbps} Gb/sec (4X HDR)")

    def adopt(self, conf):
        """Imports the nhc.conf text, and returns the path of the settings file."""
        imported = import_nhc(conf)
        assert imported.code == 0, imported.err
        (self.folder / "imported.yaml").write_text(imported.out)
        return self.folder / "imported.yaml"

    def check_by(self, conf, *settings):
        words = (word for setting in settings for word in ("--set", setting))
        return self.run("check", "--json", "--config", self.adopt(conf), *words)
