"""Runs the real programs against a node made of files and the stand-in driver."""

import json
import os
import shutil
import signal
import subprocess
import time
import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SICKBAY_BUILD", REPO / "build"))
SICKBAY = BUILD / "sickbay"
CASES = REPO / "tests/cases/kernel-log"

GPU = "0000:3b:00.0"
BANNER = "Linux version 6.8.0-45-generic (buildd@builder) #45 SMP"
DRIVER_LOAD = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.158.01"


def xid(code, text="Ch 00000008", gpu=GPU):
    return f"NVRM: Xid (PCI:{gpu[:-2]}): {code}, {text}"


def recovery(old, new, gpu=GPU):
    return xid(154, f"GPU recovery action changed from 0x{old} (A) to 0x{new} (B)", gpu)


def dmesg(*messages, start=1000):
    return [f"[{start + i:5}.000000] {message}" for i, message in enumerate(messages)]


def wait_until(condition, pause=0.01, timeout=40):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return value


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def suspend(pid):
    """Sends SIGSTOP, and waits: the other threads go on until one of them has taken the signal."""

    def stopped():
        with suppress(FileNotFoundError, ProcessLookupError):  # a thread has just ended
            return all(") T " in stat.read_text() for stat in threads.glob("*/stat"))
        return False

    threads = Path(f"/proc/{pid}/task")
    os.kill(pid, signal.SIGSTOP)
    wait_until(stopped)


class Result:
    def __init__(self, process):
        self.code = process.returncode
        self.out = process.stdout.decode()
        self.err = process.stderr.decode()

    @cached_property
    def json(self):
        return json.loads(self.out)

    @property
    def node(self):
        (node,) = self.json["nodes"]
        return node

    @property
    def findings(self):
        return self.node["findings"]

    @property
    def statuses(self):
        return {node["name"]: node["status"] for node in self.json["nodes"]}

    @property
    def gpus(self):
        return {gpu["pci"]: gpu["status"] for gpu in self.node["gpus"]}

    @property
    def coverage(self):
        return {source["source"]: source["state"] for source in self.node["coverage"]}

    def matching(self, **fields):
        return [f for f in self.findings if all(f.get(k) == v for k, v in fields.items())]

    def finding(self, **fields):
        """Returns the only finding that has these fields."""
        found = self.matching(**fields)
        assert len(found) == 1, (fields, self.findings)
        return found[0]


def environment(extra=None):
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return {**kept, "TZ": "UTC", "ASAN_OPTIONS": "exitcode=99", **(extra or {})}


def sickbay(*args, stdin=b"", env=None, program=SICKBAY, timeout=60, **kwargs):
    """Runs sickbay without this machine's own settings."""
    if args and args[0] != "config" and "--config" not in args:
        args = (args[0], "--config", os.devnull, *args[1:])
    if args and args[0] == "check":
        args = ("check", "--set", "socket=/no/agent", "--set", "state_dir=/no/state", *args[1:])
    process = subprocess.run(
        [program, *args],
        input=stdin,
        capture_output=True,
        env=environment(env),
        timeout=timeout,
        **kwargs,
    )
    assert 0 <= process.returncode <= 3, process.stderr.decode(errors="replace")
    return Result(process)


class Node:
    """Change `gpus` or `driver`, which tests/standin/nvml.c describes, and then apply()."""

    def __init__(self, folder, gpus):
        self.folder = folder
        self.root = folder / "root"
        self.devices = self.root / "sys/bus/pci/devices"
        self.log = folder / "kernel.log"
        self.calls = folder / "nvml.calls"
        self.library = BUILD / "tests/nvml-current/libnvidia-ml.so.1"
        self.driver = {}
        self.gpus = {}

        self.log.write_text("")
        self.plug("0000:00:00.0", vendor="0x8086", kind="0x060000", driver=None)
        for i in range(gpus):
            pci = f"0000:{0x3B + i:02x}:00.0"
            self.plug(pci)
            self.gpus[pci] = {
                "uuid": f"GPU-{i:08x}-90de-4b16-a7c3-5e28d4f0b961",
                "celsius": 40,
                **dict.fromkeys(("ecc", "remap_pending", "remap_failed", "recovery"), 0),
            }

    def plug(self, pci, vendor="0x10de", kind="0x030200", driver="nvidia"):
        device = self.devices / pci
        device.mkdir(parents=True)
        (device / "vendor").write_text(vendor + "\n")
        (device / "class").write_text(kind + "\n")
        if driver:
            (device / "driver").symlink_to(f"../../drivers/{driver}")

    def unplug(self, pci):
        shutil.rmtree(self.devices / pci)

    def boot(self, uptime=9000, hardware="one"):
        for name, text in {
            "proc/sys/kernel/random/boot_id": uuid.uuid4(),
            "proc/uptime": f"{uptime}.00 0.00",
            "sys/class/dmi/id/product_uuid": hardware,
        }.items():
            path = (self.root / name).resolve()
            assert path.is_relative_to(self.folder.resolve()), f"{path} is this machine's own"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")

    def write_log(self, *messages):
        with self.log.open("a") as log:
            log.writelines(f"4,1,5000000,-;{message}\n" for message in messages)

    def apply(self):
        lines = [self.driver, *({"pci": pci, **gpu} for pci, gpu in self.gpus.items())]
        words = (" ".join(f"{key}={value}" for key, value in line.items()) for line in lines)
        (self.folder / "nvml.new").write_text("".join(line + "\n" for line in words))
        (self.folder / "nvml.new").rename(self.folder / "nvml")

    @property
    def env(self):
        return {"NVML_STANDIN": str(self.folder / "nvml")}

    @property
    def options(self):
        settings = {
            "node": "n1",
            "root": self.root,
            "kernel_log": self.log,
            "gpu.nvml_library": self.library,
            "state_dir": self.folder / "state",
            "socket": self.folder / "sock",
        }
        return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]

    def run(self, *args, env=None, **kwargs):
        self.apply()
        env = {**self.env, **(env or {})}
        return sickbay(args[0], *self.options, *args[1:], env=env, **kwargs)

    def check(self, *settings, **kwargs):
        words = (word for setting in settings for word in ("--set", setting))
        return self.run("check", "--json", *words, **kwargs)
