"""scan on 500 MB logs, compared with grep."""

import random
from collections.abc import Callable
from pathlib import Path

from measure import Table, medians, peak_mib

from harness import SICKBAY, sickbay, xid

SIZE = 500_000_000
KERNEL = [
    "cni0: port {n}(veth{n:08x}) entered forwarding state",
    "IPv6: ADDRCONF(NETDEV_CHANGE): cali{n:08x}: link becomes ready",
    'audit: type=1400 audit(1780913822.{n}:41): apparmor="STATUS" operation="profile_load"',
    "mlx5_core 0000:2a:00.0 ens2np0: Link up",
    "nvidia-uvm: Loaded the UVM driver, major device number {n}.",
    "NVRM: GPU Board Serial Number: {n}",
    "python[{n}]: segfault at 0 ip 00007f31 sp 00007ffd error 4 in libc.so.6[7f31+195000]",
    "EXT4-fs (nvme0n1p2): re-mounted. Quota mode: none.",
    "eth0: renamed from veth{n:x}",
    "Memory cgroup out of memory: Killed process {n} (trainer) total-vm:91837212kB",
]
USER = [
    "systemd[1]: Started Session {n} of User batch.",
    "slurmd[2211]: launch task StepId={n}.0 request from UID:1000 GID:1000 PORT:41822",
    'kubelet[1932]: I0407 06:22:03.{n} 1932 kubelet.go:2453] "SyncLoop (PLEG): event for pod"',
]


def any_xid(rng: random.Random) -> str:
    gpu = f"0000:{0x3B + rng.randrange(8):02x}:00.0"
    text = f"pid={rng.randrange(10**6)}, name=trainer, Ch 00000008"
    return xid(rng.choice([13, 31, 43, 45, 79, 94, 109]), text, gpu)


def message(rng: random.Random) -> str:
    if rng.random() < 0.001:
        return any_xid(rng)
    return rng.choice(KERNEL).format(n=rng.randrange(10**6))


def central_syslog(rng: random.Random, i: int) -> str:
    text = f"kernel: {message(rng)}" if i % 2 else rng.choice(USER).format(n=i)
    return f"Apr  7 06:{i // 6000 % 60:02}:{i // 100 % 60:02} gpu-{rng.randrange(500):03} {text}"


def kern_log(rng: random.Random, i: int) -> str:
    return f"2026-04-07T06:22:03.{i:06}+00:00 gpu-001 kernel: [90000.{i:06}] {message(rng)}"


def dmesg(rng: random.Random, i: int) -> str:
    return f"[90000.{i:06}] {message(rng)}"


def all_xids(rng: random.Random, i: int) -> str:
    return f"Apr  7 06:22:03 gpu-{i % 20:03} kernel: {any_xid(rng)}"


def write_log(path: Path, make_line: Callable[[random.Random, int], str]) -> int:
    """Returns how many Xids it holds."""
    rng = random.Random(1)
    block = "".join(make_line(rng, i) + "\n" for i in range(100_000)).encode()
    repeats = -(-SIZE // len(block))
    with path.open("wb") as log:
        for _ in range(repeats):
            log.write(block)
    return block.count(b"NVRM: Xid") * repeats


def run(folder: Path, table: Table) -> None:
    log = folder / "log"
    scan, grep = [SICKBAY, "scan", log], ["grep", "-c", "-F", "NVRM: Xid", log]

    for make_line in (central_syslog, kern_log, dmesg, all_xids):
        name = f"scan, {make_line.__name__.replace('_', ' ')}"
        written = write_log(log, make_line)
        nodes = sickbay("scan", "--json", log).json["nodes"]
        assert sum(f["count"] for node in nodes for f in node["findings"]) == written

        if make_line is not all_xids:
            ours, theirs = medians([scan, grep], runs=7)
            baseline = f"{ours:.2f} s; grep {theirs:.2f} s"
            table.add(f"{name}: time", ours / theirs, 3, "x grep", baseline)
        table.add(f"{name}: memory", peak_mib(scan), 16, "MiB", f"grep {peak_mib(grep):.1f} MiB")
