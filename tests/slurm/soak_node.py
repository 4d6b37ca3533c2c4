"""A node in a soak: its agent, the ways to give it faults, and its true state."""

import errno
import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from soak_plan import HARMLESS

from fake_repair import FakeRepair
from harness import GPU
from wallclock import WallClock

SPARE_GPU = "0000:3a:00.0"  # its calls can hang. It is read first, so a hang delays the other GPU
DISK_MIB = 16
LOG_ROTATED_AT = 8 << 20
SETTINGS = (
    "recovery.probation=500ms",
    "repair.timeout=6s",
    "history.max_mib=2",
    "jobs.interval=5s",
    "jobs.window=100ms",
)
# ASan keeps freed memory for a while, which would look like a leak.
SMALL_QUARANTINE = ":quarantine_size_mb=1:thread_local_quarantine_size_kb=64"


class SoakNode:
    def __init__(self, slurm_node):
        self.agent, self.machine, self.name = slurm_node, slurm_node.node, slurm_node.name
        self.fake = FakeRepair(slurm_node)
        self.clock = WallClock(self.machine.folder)
        self.disk = self.machine.folder / "state"
        self.noise_lines = 0

        (self.machine.root / "proc").unlink()  # for a boot id of its own
        self.machine.boot()
        self.machine.plug(SPARE_GPU)
        self.machine.gpus = {
            SPARE_GPU: self.machine.gpus[GPU] | {"uuid": "GPU-5ba7e"},
            **self.machine.gpus,
        }
        self.disk.mkdir()
        options = f"size={DISK_MIB}m,mode=700"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", self.disk], check=True)
        self.begin_round(None)

    def begin_round(self, case):
        """With None, begins the pause between two rounds."""
        self.case = case
        self.stage = "healthy"  # then "faulty", "out" (drained or held back) and "fixed"
        self.removals = 0
        self.resets_before = len(self.fake.ran)

    @property
    def resets(self):
        return len(self.fake.ran) - self.resets_before

    def close(self):
        if self.agent.process:
            self.agent.kill()
        (self.fake.folder / "held").unlink(missing_ok=True)
        subprocess.run(["umount", "--lazy", self.disk], check=True)

    def start(self):
        env = self.clock.env
        env["ASAN_OPTIONS"] += SMALL_QUARANTINE
        self.agent.start_answering(*self.fake.settings("reset"), *SETTINGS, env=env)

    def reboot(self):
        self.agent.kill()
        self.machine.log.unlink()
        self.machine.log.touch()
        for copy in self.machine.folder.glob("unsaved-*"):  # /run is empty after a boot
            copy.unlink()
        self.machine.boot()
        self.start()

    def report(self):
        assert self.agent.process.poll() is None, f"the agent of {self.name} has died"
        (node,) = json.loads(self.agent.get("/api/v1/report").text)["nodes"]
        return node

    def finding(self, rule, **fields):
        """The active finding of this rule that has these fields, or None."""
        wanted = {"rule": rule, "state": "active", **fields}.items()
        return next((f for f in self.report()["findings"] if wanted <= f.items()), None)

    def coverage(self, source):
        return {row["source"]: row["state"] for row in self.report()["coverage"]}.get(source)

    def set_reading(self, gpu, word, value):
        self.machine.gpus[gpu][word] = value
        self.machine.apply()

    def fill_disk(self):
        try:
            with (self.disk / "filler").open("ab", buffering=0) as filler:
                for _ in range(DISK_MIB + 2):
                    filler.write(bytes(1 << 20))
        except OSError as error:
            if error.errno == errno.ENOSPC:
                return
            raise
        raise AssertionError("the disk did not fill")

    def reports_full_disk(self):
        self.fill_disk()  # the agent may have made room
        self.log_noise(100)
        return self.coverage("history") == "blind"

    def free_disk(self):
        (self.disk / "filler").unlink()

    def log_noise(self, count):
        """Lines that are all different, and that the history keeps."""
        first, self.noise_lines = self.noise_lines, self.noise_lines + count
        self.machine.write_log(*(f"{HARMLESS} {i}" for i in range(first, self.noise_lines)))

    def flood_log(self):
        self.machine.write_log(*(f"usb 1-1: new device number {i}" for i in range(20_000)))
        self.machine.write_log(*[HARMLESS] * 5000, "x" * 100_000)
        self.machine.write_log(*(f"nfs: server s{i} not responding" for i in range(20)))
        self.log_noise(1000)

    def rotate_log(self):
        if self.machine.log.stat().st_size > LOG_ROTATED_AT:
            self.machine.log.rename(f"{self.machine.log}.1")
            self.machine.log.touch()

    def commands(self):
        """The names of the agent's children, whichever thread started them."""
        names = []
        for listing in Path(f"/proc/{self.agent.process.pid}/task").glob("*/children"):
            with suppress(OSError):
                pids = listing.read_text().split()
                names += [Path(f"/proc/{pid}/comm").read_text().strip() for pid in pids]
        return names

    def footprint(self):
        folder = Path(f"/proc/{self.agent.process.pid}")
        return {
            "KiB": int(re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1]),
            "descriptors": len(os.listdir(folder / "fd")),
            "threads": len(os.listdir(folder / "task")),
            "children": len(self.commands()),
        }
