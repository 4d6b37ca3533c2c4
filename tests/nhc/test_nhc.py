"""config import-nhc: what it prints, and what the imported settings find on a node."""

import os
import random
import re

import pytest

from harness import REPO, sickbay
from nhc_node import CONF, NhcNode, import_nhc

SAMPLE = CONF.read_text()
ETH = "* || check_hw_eth lo\n"


@pytest.fixture
def node(tmp_path):
    return NhcNode(tmp_path)


def imported(conf):
    """The imported settings must be valid, and their comments must match stderr."""
    result = import_nhc(conf)
    assert result.code == 0, result.err
    assert sickbay("config", "check", "-", stdin=result.out.encode()).err == ""
    assert result.out.startswith("".join(f"# {row}\n" for row in result.err.splitlines()))
    return result


def settings(conf):
    return "\n".join(row for row in imported(conf).out.splitlines() if row and row[0] != "#")


def left_out(conf):
    rows = re.findall(r"^line (\d+): not translated: (.*)", imported(conf).err, re.M)
    return {int(number): why for number, why in rows}


def differences(conf, line=1):
    rows = re.findall(r"^lines? ([\d, ]+): differs: (.*)", imported(conf).err, re.M)
    return " ".join(text for numbers, text in rows if str(line) in numbers.split(", "))


def faults(result):
    return {(f["rule"], f["status"]) for f in result.findings if f["status"] != "healthy"}


def everywhere(*checks):
    return "".join(f"* || check_{check}\n" for check in checks)


def test_every_line_of_the_sample_is_translated_or_listed():
    assert set(left_out(SAMPLE)) == {1, 18, 23, 24, 25}
    assert imported(SAMPLE).err.startswith("From NHC: 22 lines translated")
    assert sickbay("config", "import-nhc", CONF).out == imported(SAMPLE).out


def test_the_sample_passes_a_good_node(node):
    result = node.check_by(SAMPLE)
    assert (result.code, result.node["status"], result.findings) == (0, "healthy", [])
    assert {result.coverage[name] for name in ("mounts", "services", "commands")} == {"ok"}


BREAKAGES = {
    "a second socket": (lambda n: n.cpus((0, 0), (1, 0)), "cpu.missing"),
    "a core short": (lambda n: n.cpus((0, 0), (0, 0)), "cpu.missing"),
    "a thread too many": (lambda n: n.cpus((0, 0), (0, 1), (0, 1)), "cpu.missing"),
    "too little memory": (lambda n: n.memory(MemTotal=23505000), "memory.missing"),
    "too much memory": (lambda n: n.memory(MemTotal=25981000), "memory.missing"),
    "too much swap": (lambda n: n.memory(SwapTotal=65 << 20), "host.limit"),
    "no free memory": (lambda n: n.memory(MemAvailable=1023, SwapFree=9999), "host.limit"),
    "the load at its limit": (lambda n: n.write("proc/loadavg", "500.00 1 1"), "host.limit"),
    "no interface": (lambda n: n.remove("sys/class/net/lo"), "port.down"),
    "a read-only root": (lambda n: n.mount("/", "ext4", "ro"), "mount.read-only"),
    "another type": (lambda n: n.mount("/dev/shm", "ext4"), "mount.wrong"),
    "no mount": (lambda n: n.mount("/dev/pts", None), "mount.absent"),
    "no sticky bit": (lambda n: (n.root / "var/tmp").chmod(0o777), "file.wrong"),
    "an empty file": (lambda n: (n.root / "etc/group").write_text(""), "file.wrong"),
    "no device": (lambda n: n.remove("dev/zero"), "file.wrong"),
    "no line for root": (lambda n: n.write("etc/passwd", "toor:x:0:0:"), "file.wrong"),
    "no slurmd": (lambda n: n.remove("proc/21"), "process.missing"),
    "a user's munged": (lambda n: n.start(20, "munged", uid=1000), "process.missing"),
}


@pytest.mark.parametrize("why", BREAKAGES)
def test_the_sample_fails_a_broken_node(node, why):
    damage, rule = BREAKAGES[why]
    damage(node)
    result = node.check_by(SAMPLE)
    assert (result.code, faults(result)) == (1, {(rule, "unhealthy")})


@pytest.mark.parametrize(
    ("passing", "failing", "rule"),
    [
        ("hw_physmem 24g 24g 1g", "hw_physmem 24g 24g 100m", "memory.missing"),
        ("hw_physmem 24681188 24681188", "hw_physmem 24681189 30g", "memory.missing"),
        ("hw_swap_free 0", "hw_swap_free 1MB", "host.limit"),
        ("hw_mem_free 8g", "hw_mem_free 9g", "host.limit"),
        ("ps_loadavg '' 3 2", "ps_loadavg '' 3 1", "host.limit"),
        ("hw_ib 200", "hw_ib 400", "port.slow"),
        ("hw_ib 200 mlx5_0:1", "hw_ib 200 mlx5_1:1", "port.down"),
        ("fs_mount /home fs:/home nfs '*vers=3*'", "fs_mount /home fs:/old", "mount.wrong"),
        ("fs_mount -o '!/soft/' /home", "fs_mount -o /vers/ -o /soft/ -f /home", "mount.wrong"),
        ("fs_mount_ro -t 'nfs*' -f /home", "fs_mount_ro -f /home -f /", "mount.wrong"),
        ("fs_mount_rw /", "fs_mount_rw /home fs:/home nfs", "mount.read-only"),
        ("fs_size / 1m", "fs_size / 1k 2k", "mount.wrong"),
        ("fs_free /data 1k", "fs_free /data 900p", "mount.full"),
        ("fs_free / 0%", "fs_free / 100%", "mount.full"),
        ("fs_used / 900p", "fs_used / 2k", "mount.full"),
        ("fs_inodes / 1", "fs_inodes / '' 2", "mount.wrong"),
        ("fs_ifree /data 1", "fs_ifree /data 900t", "mount.inodes"),
        ("fs_iused / 900t", "fs_iused / 2", "mount.inodes"),
        ("file_test -f /etc/group", "file_test -d /etc/group", "file.wrong"),
        ("file_contents /etc/group '!/^x/'", "file_contents /etc/group '!root*'", "file.wrong"),
        ("ps_service -d munged munge", "ps_service munge", "process.missing"),
        ("ps_service urmd", "ps_service slurm", "process.missing"),
        ("ps_service -u root sshd", "ps_service -u 7 sshd", "process.missing"),
        ("ps_service -d sshd: sshd", "ps_service -d listener: sshd", "process.missing"),
        ("ps_service -m '/urmd$/' s", "ps_service -m '/-D$/' s", "process.missing"),
        ("ps_service -m '/sbin/s*d' s", "ps_service -m '*D' s", "process.missing"),
        ("ps_service -f -m '*d -D' s", "ps_service -f slurmd", "process.missing"),
        ("ps_daemon slurmd root -D", "ps_daemon slurmd root -x", "process.missing"),
        ("cmd_status -r 1 false", "cmd_status false", "command.failed"),
        ("cmd_output -m 'a;b' -e 'echo a;b'", "cmd_output -m /b/ echo a", "command.failed"),
        ("cmd_output -r 1 -m '!/x/' cat /x", "cmd_output -m '*' false", "command.failed"),
    ],
)
def test_each_check_passes_and_fails(node, passing, failing, rule):
    node.write("proc/loadavg", "9.00 2.99 1.00 1/100 999")
    node.infiniband("mlx5_0", 200)
    node.infiniband("mlx5_1", 10, "1: DOWN")
    node.mount("/home", "nfs", "ro,vers=3", "fs:/home")
    node.mount("/data", "nfs")
    node.start(30, "sshd: /usr/sbin/sshd listener:")
    assert left_out(everywhere(passing)) == left_out(everywhere(failing)) == {}
    assert faults(node.check_by(everywhere(passing))) == set()
    assert faults(node.check_by(everywhere(failing))) == {(rule, "unhealthy")}


def test_mcelog_makes_corrected_errors_unhealthy(node):
    node.write("sys/devices/system/edac/mc/mc0/ce_count", "10")
    node.write("sys/devices/system/edac/mc/mc0/seconds_since_reset", "9000")
    assert faults(node.check_by(ETH)) == {("memory.error-rate", "degraded")}
    assert faults(node.check_by(everywhere("hw_mcelog"))) == {("memory.error-rate", "unhealthy")}


def test_nvsmi_healthmon_is_built_in(node):
    conf = everywhere("nvsmi_healthmon")
    assert (settings(conf), left_out(conf)) == ("", {})
    assert "gpu.expect" in differences(conf)
    node.plug("0000:3b:00.0", driver=None)
    assert node.check_by(conf).node["status"] == "unhealthy"


def test_what_only_warned_is_degraded(node):
    conf = everywhere("fs_mount_rw -0 -f /gone", "ps_service -0 gone")
    assert faults(node.check_by(conf)) == {
        ("mount.absent", "degraded"),
        ("process.missing", "degraded"),
    }


@pytest.mark.parametrize("order", [1, -1])
def test_a_warning_line_does_not_override_a_failing_line(node, order):
    conf = everywhere(*("fs_mount -0 -f /gone", "fs_mount_rw -f /gone")[::order])
    assert faults(node.check_by(conf)) == {("mount.absent", "unhealthy")}
    assert "-0" in differences(conf, 2)


def test_what_nhc_failed_at_once_still_fails_at_once(node):
    (node.folder / "state").mkdir()
    assert node.check_by(SAMPLE).code == 0
    node.remove("proc/20")
    node.remove("sys/class/net/lo")
    assert faults(node.check_by(SAMPLE)) == {
        ("process.missing", "unhealthy"),
        ("port.down", "unhealthy"),
    }


def test_a_missing_command_is_unknown_and_that_is_listed(node):
    conf = everywhere("cmd_status /no/such")
    assert faults(node.check_by(conf)) == {("command.broken", "unknown")}
    assert "unknown" in differences(conf)


def test_a_daemon_is_not_found_in_our_own_arguments(node):
    """Uses the real /proc. The machine may have just booted, so the grace period is off."""
    conf = everywhere(f"ps_daemon absent-{os.getpid()}")
    result = node.check_by(conf, "root=/", "recovery.grace=0")
    assert ("process.missing", "unhealthy") in faults(result)


# The eight cases that NHC passes without a warning.


def test_silent_pass_missing_file(tmp_path):
    result = sickbay("config", "import-nhc", tmp_path / "nhc.conf")
    assert (result.code, result.out) == (3, "")
    assert "nhc.conf" in result.err
    assert sickbay("check", "--config", tmp_path / "sickbay.yaml").code == 3


def test_silent_pass_one_bar():
    assert "| for ||" in left_out(ETH + "* | check_hw_eth eth9\n")[2]


@pytest.mark.parametrize("line", ["check_hw_eth eth9\n", " || check_hw_eth eth9\n"])
def test_silent_pass_no_target(line):
    assert "no target" in left_out(ETH + line)[2]


def test_silent_pass_comma_in_a_range(node):
    conf = "{n[1-2,5]} || check_hw_eth eth9\n"
    assert "NHC cannot read this host list" in differences(conf)
    assert [node.check_by(conf, f"node=n{i}").code for i in (1, 3, 5)] == [1, 0, 1]


def test_silent_pass_no_final_newline(node):
    conf = ETH + "* || check_hw_eth eth9"
    assert "no newline" in differences(conf, 2)
    assert "no newline" not in differences(conf, 1)
    assert node.check_by(conf).finding(rule="port.down")["subject"] == "port/eth9"


def test_silent_pass_misspelt_check():
    assert "nearest is check_fs_mount_rw" in left_out(everywhere("fs_mont_rw -f /"))[1]


@pytest.mark.parametrize("path", ["/absent", "/tmp"])
def test_silent_pass_space_of_no_mount(node, path):
    conf = everywhere(f"fs_free {path} 1%")
    assert "no mount point" in differences(conf)
    assert faults(node.check_by(conf)) == {("mount.absent", "degraded")}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("targets", ["* * *", "* n1 n1", "n1 n1 *", "n1 * n1"])
def test_a_mount_that_any_line_requires_must_be_there(node, targets, order):
    checks = ("fs_free /a 1%", "fs_used /a 99%", "fs_mount /a")
    lines = [f"{t} || check_{c}\n" for t, c in zip(targets.split(), checks, strict=True)]
    assert faults(node.check_by("".join(lines[::order]))) == {("mount.absent", "unhealthy")}


def test_a_file_with_only_negated_matches_may_be_absent(node):
    forbids = "file_contents /log '!/error/'"
    assert faults(node.check_by(everywhere(forbids))) == {("file.wrong", "degraded")}
    assert node.check_by(everywhere(forbids, "file_test -f /log")).code == 1
    node.write("log", "an error")
    assert faults(node.check_by(everywhere(forbids))) == {("file.wrong", "unhealthy")}


def test_silent_pass_link_down(node):
    """As in NHC, the port only has to exist. But once it has been up, going down is a fault."""
    conf = everywhere("hw_eth eth0")
    at_once = "rules=[{name: port.down, window: 0s}]"
    (node.folder / "state").mkdir()
    node.write("sys/class/net/eth0/device/class", "0x020000")
    for state, found in ("down", set()), ("up", set()), ("down", {("port.down", "unhealthy")}):
        node.write("sys/class/net/eth0/operstate", state)
        assert faults(node.check_by(conf, at_once)) == found


@pytest.mark.parametrize(
    ("target", "inside", "outside"),
    [
        ("gpu*", "gpu1", "cpu1"),
        ("!gpu*", "cpu1", "gpu1"),
        ("n?.lab", "n1.lab", "n12.lab"),
        ("n[0-3a]", "na", "n4"),
        ("n[01-20]", "n2", "n15"),
        ("n[!0-3].x", "n4.x", "n4-x"),
        ("/^(a|b)[0-9]+$/", "b12", "c12"),
        ("!/^login/", "n1", "login2"),
        ("{n[01-20],m3}", "m3", "n21"),
        ("!{n[01-20],m3}", "n21", "m3"),
    ],
)
def test_targets(node, target, inside, outside):
    conf = f"{target} || check_hw_eth eth9\n"
    assert [node.check_by(conf, f"node={name}").code for name in (inside, outside)] == [1, 0]


def test_a_group_keeps_what_every_node_must_pass(node):
    conf = "n1 || check_file_test -r /tmp\nn1 || check_hw_physmem 1g 99g\n" + everywhere(
        "file_test -f /tmp", "hw_physmem 30g 999g"
    )
    assert faults(node.check_by(conf)) == {
        ("file.wrong", "unhealthy"),
        ("memory.missing", "unhealthy"),
    }


def test_groups_that_may_overlap_are_pointed_out():
    conf = "gpu* || check_ps_loadavg 9\ncpu* || check_ps_loadavg 8\n*1 || check_ps_loadavg 7\n"
    assert "later group" not in differences(conf, 2)
    assert "later group" in differences(conf, 3)


@pytest.mark.parametrize(
    ("checks", "expected"),
    [
        (["fs_used / 95%"], 'used: "..94%"'),
        (["fs_iused / 2k"], 'used_inodes: "..1999"'),
        (["fs_free / 2048"], 'free: "2M.."'),
        (["fs_free / 3%", "fs_free // 5%", "fs_free / 4%"], '{path: "/", free: "5%..", status'),
        (["fs_mount_rw /a", "fs_mount /a"], '{path: "/a", mode: "rw"}'),
        (["cmd_status id a", "cmd_status id b"], '{name: "id-2", run: "id b"'),
        (["cmd_status -t 9 id"], 'timeout: "9s"'),
        (["hw_eth \\\n  eth0;"], 'name: "eth0"'),
        ([r"file_contents /a '/b\\.c\.d/'"], r'["/b\\.c.d/"]'),
    ],
)
def test_what_is_written(checks, expected):
    assert expected in settings(everywhere(*checks))


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("* || check_ps_loadavg $((2*HW_CORES))", "expand $((2*HW_CORES))"),
        ('* || check_file_test -r "$HOME/a"', "expand $HOME"),
        ("* || check_fs_mount_rw -f /s{1,2}", "expand {1,2}"),
        ("* || check_hw_eth a || true", "shell code"),
        ("* || modprobe ib_umad", "shell code"),
        ("* || export TIMEOUT=60", "host.timeout"),
        ('* || HOSTNAME="$HOSTNAME_S"', "the setting node"),
        ("* || check_hw_eth 'a", "not closed"),
        ("* ||", "no check"),
        ("@compute@ || check_hw_eth a", "target"),
        ("/(/ || check_hw_eth a", "target"),
        ("* || check_hw_physmem 1.5g 2g", "not a size"),
        ("* || check_hw_physmem 2g", "takes MIN MAX"),
        ("* || check_hw_physmem 2g 1g", "expect.memory"),
        ("* || check_hw_ib 100 mlx5_0", "DEVICE:PORT"),
        ("* || check_fs_mount_rw -t nfs", "no mount"),
        ("* || check_fs_mount_rw -x -f /a", "no option -x"),
        ("* || check_fs_mount_rw -f /a -f b", "absolute path"),
        ("* || check_fs_mount_ro -f /a -f /", "cannot be joined"),
        ("* || check_fs_free / 1g", "cannot be joined"),
        ("* || check_file_test -! -e /etc/nologin", "test -!"),
        ("* || check_ps_service -k telnetd", "forbids"),
        ("* || check_ps_service -u '!root' sshd", "pattern"),
        ("* || check_cmd_status -t 5", "takes"),
        ("* || check_hw_eth a\0b", "NUL"),
        pytest.param("* || check_hw_eth " + "a" * 5000, "4096 bytes", id="long"),
    ],
)
def test_a_line_left_out_says_why_and_sets_nothing(line, why):
    before = everywhere("fs_mount_rw /", "fs_free / 1%")
    assert why in left_out(f"{before}{line}\n")[3]
    assert settings(f"{before}{line}\n") == settings(before)


def test_repairs_are_listed_as_dropped():
    conf = everywhere("ps_service -r sshd", "fs_mount_rw -r -f /")
    assert "Nothing is started" in differences(conf, 1)
    assert "Nothing is mounted" in differences(conf, 2)


def test_input_is_never_run_or_read_as_yaml(node):
    touch = f"touch {node.folder}/ran"
    conf = f"* || {touch}\n" + everywhere(
        f"hw_eth `{touch}`",
        f"hw_eth $({touch})",
        f"ps_service -e '{touch}' munged",
        f"""cmd_output -m "*it's; touch*" echo '$({touch})' '`{touch}`' "it's; {touch}" """,
        "nothing \rdry_run: true\u2028dry_run: true\x85dry_run: true\x1b[2J\udcff",
        """file_contents /etc/group '!"]}, dry_run: true #'""",
    )
    assert set(left_out(conf)) == {1, 2, 3, 6}
    assert imported(conf).out.replace("\n", "").isprintable()
    assert faults(node.check_by(conf)) == set()
    assert not (node.folder / "ran").exists()


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t "),
        lambda text: text.replace(" || ", "||"),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", "  # it's $5 || so\n"),
        lambda text: text.replace("\n", "\n \n  # * || check_hw_eth x\n   "),
    ],
)
def test_line_endings_blanks_and_comments_change_nothing(saved):
    assert "slurmd" in settings(SAMPLE)
    assert settings(saved(SAMPLE)) == settings(SAMPLE)
    assert list(left_out(saved(SAMPLE)).values()) == list(left_out(SAMPLE).values())


def test_damaged_lines_still_give_valid_settings():
    rng = random.Random(1)
    for _ in range(30):
        data = bytearray(SAMPLE.encode() * 8)
        for _ in range(200):
            data[rng.randrange(len(data))] = rng.choice(b"\0\xff\xc3\\'\"[]{}!*/%-09 \n|$#,")
        assert "mounts:" in settings(bytes(data))


@pytest.mark.parametrize(
    ("form", "most"), [("* || check_cmd_status id {}", 32), ("n* || check_fs_mount /{}", 256)]
)
def test_lines_past_a_limit_of_the_settings_are_listed(form, most):
    conf = "".join(form.format(i) + "\n" for i in range(most + 1))
    assert list(left_out(conf)) == [most + 1]


@pytest.mark.parametrize(
    ("conf", "why"),
    [
        ("", "no checks"),
        ("# * || check_hw_eth lo\n* || export A=1\n", "no checks"),
        (SAMPLE.encode("utf-16"), "UTF-16"),
        (ETH * 2001, "2000 lines"),
        (ETH + "#" * (1 << 20), "limit"),
    ],
    ids=["empty", "variables", "utf-16", "lines", "bytes"],
)
def test_files_that_are_refused(conf, why):
    result = import_nhc(conf)
    assert (result.code, result.out) == (3, "")
    assert why in result.err


@pytest.mark.parametrize("words", [[], [CONF, "--json"], [CONF, "--set", "node=a"], [REPO]])
def test_bad_usage(words):
    result = sickbay("config", "import-nhc", *words)
    assert (result.code, result.out) == (3, "")


def test_the_manual_names_every_check():
    names = re.findall(r'^    \{"(\w+)",', (REPO / "src/nhc/checks.c").read_text(), re.M)
    manual = (REPO / "docs/slurm.md").read_text()
    assert len(names) == 46 + 32  # NHC's own, and third-party checks
    assert [name for name in names if f"`{name}`" not in manual] == []
