"""Listed mounts and files. The Slurm lab has those that are really full, or really stalled."""

import os
import subprocess

import pytest

from harness import BUILD, environment
from machines import faults

SCRATCH = "mounts: [{path: /scratch}]"


def test_a_listed_mount_that_is_absent_though_its_folder_is_there(cpu):
    (cpu.root / "scratch").mkdir()
    assert faults(cpu.check_with(SCRATCH)) == [("mount.absent", "mount/scratch", "unhealthy")]
    cpu.mount("/scratch")
    result = cpu.check_with(SCRATCH)
    assert (result.findings, result.coverage["mounts"]) == ([], "ok")


@pytest.mark.parametrize("mib, status", [(3, "healthy"), (17, "unknown")])
def test_a_long_mount_table_is_not_judged_in_part(cpu, mib, status):
    overlay = f"rw - overlay overlay rw,lowerdir={'x' * 4096}"
    cpu.mounts |= {f"/var/lib/containers/{i}": overlay for i in range(256 * mib)}
    cpu.mount("/scratch")
    result = cpu.check_with(SCRATCH)
    assert (result.json["status"], result.findings) == (status, [])


def test_a_mount_may_be_late_while_the_node_boots(cpu):
    cpu.boot(uptime=20)
    assert faults(cpu.check_with(SCRATCH)) == [("mount.absent", "mount/scratch", "unknown")]


@pytest.mark.parametrize("trigger", ["/home", "/home/ada"])
def test_an_idle_automount_is_no_fault(cpu, trigger):
    cpu.mount(trigger, "autofs", "/etc/auto.home")
    assert cpu.check_with("mounts: [{path: /home/ada, type: nfs4}]").findings == []


@pytest.mark.parametrize(
    "entry, modes, fstab, status",
    [
        ("", ("rw", "ro"), "", "unhealthy"),  # as errors=remount-ro leaves it
        ("", ("rw", "rw,emergency_ro"), "", "unhealthy"),  # and as newer kernels do
        ("", ("ro", "ro"), "/dev/md0 /scratch xfs defaults 0 0", "unhealthy"),
        ("", ("ro", "ro"), "/dev/md0\t/scratch xfs noatime,ro 0 0", None),
        ("", ("ro", "ro"), "#/dev/md0 /scratch xfs ro 0 0", "degraded"),
        ("mode: rw", ("ro", "ro"), "/dev/md0 /scratch xfs ro 0 0", "unhealthy"),
        ("mode: ro", ("ro", "ro"), "", None),
        ("mode: any", ("rw", "ro"), "", None),
    ],
)
def test_read_only(cpu, entry, modes, fstab, status):
    cpu.mount("/scratch", mode=modes[0], super_mode=modes[1])
    cpu.put("etc", fstab=fstab)
    found = faults(cpu.check_with(f"mounts: [{{path: /scratch, {entry}}}]"))
    assert found == ([("mount.read-only", "mount/scratch", status)] if status else [])


def test_a_mount_that_was_seen_writable_becomes_read_only(cpu):
    cpu.mount("/scratch")
    cpu.watch(text=SCRATCH)
    cpu.mount("/scratch", mode="ro")
    assert faults(cpu.watch(text=SCRATCH)) == [("mount.read-only", "mount/scratch", "unhealthy")]


@pytest.mark.parametrize(
    "passes, fails, rule, status",
    [
        ("type: 'nfs*'", "type: lustre", "mount.wrong", "unhealthy"),
        ("source: '/^filer:/'", "source: '!filer*'", "mount.wrong", "unhealthy"),
        ("options: ['/relatime/']", "options: ['*', '/nosuid/']", "mount.wrong", "unhealthy"),
        ("mode: rw", "mode: ro", "mount.wrong", "unhealthy"),
        ("size: 1M", "size: 900P", "mount.wrong", "unhealthy"),
        ("free: 1", "free: 900P", "mount.full", "degraded"),
        ("used: ..100%", "used: ..1, status: unhealthy", "mount.full", "unhealthy"),
    ],
)
def test_what_a_mount_should_be(cpu, passes, fails, rule, status):
    cpu.mount("/my data", "nfs4", "filer:/export")
    assert cpu.check_with(f"mounts: [{{path: /my data/, {passes}}}]").findings == []
    found = faults(cpu.check_with(f"mounts: [{{path: /my data, {fails}}}]"))
    assert found == [(rule, "mount/my data", status)]


def test_no_mount_table_is_blind(cpu):
    cpu.mounts = {}
    result = cpu.check_with(SCRATCH)
    assert (result.json["status"], result.coverage["mounts"]) == ("unknown", "blind")


@pytest.mark.parametrize(
    "entry, evidence",
    [
        ("path: /etc/passwd, is: [regular, readable], contains: ['/^root:/', '!/toor/']", None),
        ("path: /etc/shadow", "/etc/shadow does not exist"),
        ("path: /etc/passwd, is: [directory, sticky, nonempty]", "is not: directory, sticky"),
        ("path: /etc/passwd, contains: ['/^slurm:/']", "do not match /^slurm:/"),
        ("path: /etc/passwd, contains: ['!ada:*']", "do not match !ada:*"),
    ],
)
def test_files(cpu, entry, evidence):
    cpu.put("etc", passwd="root:x:0:0::/root:/bin/sh\nada:x:1000:1000::/home/ada:/bin/sh")
    result = cpu.check_with(f"files: [{{{entry}}}]")
    assert result.json["status"] == ("unhealthy" if evidence else "healthy")
    assert not evidence or evidence in result.finding(rule="file.wrong")["evidence"][0]


def test_a_long_source_is_matched_whole(cpu):
    cpu.mount("/scratch", "lustre", ":".join(f"10.20.30.{i}@o2ib" for i in range(16)) + ":/scratch")
    assert cpu.check_with("mounts: [{path: /scratch, source: '*:/scratch'}]").findings == []
    found = faults(cpu.check_with("mounts: [{path: /scratch, source: '*:/home'}]"))
    assert found == [("mount.wrong", "mount/scratch", "unhealthy")]


@pytest.mark.parametrize("target", ["/lustre/scratch", "lustre/scratch", "etc/../also/./scratch"])
def test_a_file_behind_a_link_belongs_to_the_mount_that_has_it(cpu, target):
    cpu.mount("/lustre", "lustre", "10.0.0.1@o2ib:/fs")
    cpu.put("etc", hostname="n1")
    cpu.put("lustre/scratch", ok="")
    (cpu.root / "scratch").symlink_to(target)
    (cpu.root / "also").symlink_to("lustre")
    assert (
        cpu.check_with("files: [{path: /scratch/ok}, {path: /scratch, is: symlink}]").findings == []
    )
    (cpu.root / "lustre/scratch/stale").symlink_to("stale")  # an error, as a stale handle is
    found = faults(cpu.check_with("files: [{path: /scratch/stale}]"))
    assert found == [("mount.stalled", "mount/lustre", "degraded")]


def test_a_link_to_itself_is_not_followed_for_ever(cpu):
    (cpu.root / "loop").symlink_to("loop")
    evidence = cpu.check_with("files: [{path: /loop}]").finding(rule="mount.stalled")["evidence"]
    assert "/loop returns an error" in evidence[0]


def test_a_file_with_a_status_has_it_when_its_server_gives_an_error(cpu):
    cpu.mount("/lustre", "lustre", "10.0.0.1@o2ib:/fs")
    (cpu.root / "lustre/stale").symlink_to("stale")
    assert faults(cpu.check_with("files: [{path: /lustre/stale, status: unhealthy}]")) == [
        ("file.wrong", "file/lustre/stale", "unhealthy"),
        ("mount.stalled", "mount/lustre", "degraded"),
    ]


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to give up root's rights")
@pytest.mark.parametrize(
    "kind, mode, bits, lacks",
    [
        ("xfs", "rw", 0o700, None),
        ("xfs", "ro", 0o700, "writable"),
        ("xfs", "rw", 0o600, "executable"),
        ("xfs", "rw,noexec", 0o700, "executable"),
        ("nfs4", "rw", 0o700, "writable, executable"),  # the server decides
    ],
)
def test_the_units_few_rights_do_not_fail_what_root_could_do(cpu, kind, mode, bits, lacks):
    cpu.mount("/spool", kind, mode=mode)
    cpu.put("spool", hook="")
    os.chown(cpu.root / "spool/hook", 64030, 64030)
    os.chmod(cpu.root / "spool/hook", bits)
    cpu.apply()
    settings = cpu.settings("files: [{path: /spool/hook, is: [readable, writable, executable]}]")
    confined = ("setpriv", "--bounding-set=-all,+dac_read_search", BUILD / "sickbay")
    result = subprocess.run(
        [*confined, "check", *cpu.options, *settings],
        env={**environment(), **cpu.env},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == (1 if lacks else 0), result.stdout + result.stderr
    assert not lacks or f"/spool/hook is not: {lacks}\n" in result.stdout


@pytest.mark.parametrize(
    "path, learned",
    [("/boot", False), ("/boot/efi", False), ("/bootstrap", True), ("/runs", True)],
)
def test_only_the_systems_own_mounts_are_skipped(cpu, path, learned):
    cpu.mount(path)
    assert (f'"{path}"' in cpu.run("config", "learn", "--config", "/dev/null").out) == learned
