"""Bad input gets exit 3 and its cause, and hostile text stays text."""

import bz2
import gzip
import lzma
import random
import subprocess
import unicodedata

import pytest

from harness import SICKBAY, dmesg, environment, sickbay, xid

NOISE = random.Random(1).randbytes(50_000)
QUIET = "".join(line + "\n" for line in dmesg(*(f"usb 1-{i}: new" for i in range(9000)))).encode()
PACKED = gzip.compress(QUIET)

BAD_FILES = {
    "empty": (b"", "is empty"),
    "blank": (b"\n \r\n", "is empty"),
    "empty-gzip": (gzip.compress(b""), "is empty"),
    "noise": (NOISE, "is binary"),
    "short-noise": (NOISE[:200], "is binary"),
    "zeros": (bytes(4096), "is binary"),
    "gzipped-noise": (gzip.compress(NOISE), "is binary"),
    "program": (b"\x7fELF" + QUIET, "is binary"),
    "xz": (lzma.compress(QUIET), "xzcat"),
    "bzip2": (bz2.compress(QUIET), "bzcat"),
    "utf-16": (QUIET.decode().encode("utf-16"), "UTF-16"),
    "cut-gzip": (PACKED[: len(PACKED) // 2], "is truncated"),
    "gzip-with-no-trailer": (PACKED[:-4], "is truncated"),
    "gzip-header-only": (PACKED[:6], "is truncated"),
    "corrupt-gzip": (PACKED[:-8] + bytes(8), "is damaged"),
    "cut-in-the-code": (QUIET + b"[ 9.000000] NVRM: Xid (PCI:0000:3b:00): 13", "is truncated"),
    "cut-in-the-word": (QUIET + b"[ 9.000000] NVRM: Xi", "is truncated"),
    "cut-message": (QUIET + b"NVRM: GPU 0000:3b:00.0: GPU has fallen off th", "is truncated"),
    "cut-bug-report": (b"Start of NVIDIA bug report log file.\nNVRM: x\n", "is truncated"),
    "app-log": (b"2026-07-02 04:55:17,123 INFO trainer: CUDA error\n", "has no line"),
    "cut-json": (b'{"_TRANSPORT": "kernel", "MESSAGE": "NVRM: X', "is truncated"),
    "prose": (b"Dear support,\nour node is slow.\n", "has no line"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file(scan, name):
    content, cause = BAD_FILES[name]
    result = scan(content)
    assert (result.code, result.out) == (3, "")
    assert cause in result.err and "/log " in result.err


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/no/such", "No such file"),
        ("/", "directory"),
        ("/dev/null", "empty"),
        ("/dev/zero", "not"),
    ],
)
def test_a_bad_path(path, cause):
    result = sickbay("scan", path)
    assert (result.code, result.out) == (3, "")
    assert cause in result.err and path in result.err


def test_one_bad_file_does_not_hide_the_others(scan):
    result = scan(dmesg(xid(13)), "/no/such.log")
    assert (result.code, result.json["status"]) == (3, "unknown")
    assert result.statuses == {"such.log": "unknown", "log": "healthy"}


def test_a_fault_before_the_cut_is_still_shown(scan):
    result = scan(gzip.compress(f"{xid(79)}\n".encode()) + PACKED[:500])
    assert (result.code, result.node["status"]) == (3, "unhealthy")
    assert result.coverage == {"kernel_log": "blind"}


@pytest.mark.parametrize("length", [65_000, 65_537, 200_000, 3_000_000])
def test_an_overlong_line_is_one_line(scan, length):
    long = xid(13, "x" * length + xid(48))
    result = scan(dmesg(long, xid(79), long))
    assert [(f["xid"], f["count"]) for f in result.findings] == [(79, 1), (13, 2)]
    assert len(result.out) < 4000


def test_no_line_is_lost_between_blocks(scan):
    lines = dmesg(*(xid(13, "\x1b[0m" + "x" * (i % 97)) for i in range(20_000)))
    assert scan("\r\n".join(lines).encode()).finding(xid=13)["count"] == 20_000


HOSTILE = b'\x1b]0;title\x07\x1b[2J\x08\r\x7f\xc2\x9b\xff\xfe\xed\xa0\x80\xe2\x80\xae"\\%s%n|'


@pytest.mark.parametrize("form", ["text", "json", "nagios", "npd"])
def test_control_characters_never_reach_the_terminal(tmp_path, form):
    path = tmp_path / "a\x1b[2Jb"
    path.write_bytes(
        b"".join(
            b"Apr  7 06:22:03 n" + HOSTILE + b" kernel: " + message + b"\n"
            for message in (xid(79).encode() + HOSTILE, b"nfs: server \x1b\xff not responding")
        )
    )
    result = sickbay("scan", "--format", form, path, tmp_path / "\x1b[2Jgone")
    text = result.out + result.err
    assert "Xid 79" in text or (form == "npd" and "nodes unhealthy" in text)
    assert {c for c in text if unicodedata.category(c).startswith("C")} == {"\n"}
    if form == "json":
        assert len(result.json["nodes"]) == 2


def test_findings_past_the_limit_are_counted_and_an_unhealthy_one_is_kept(scan):
    result = scan(dmesg(*(f"nfs: server s{i} not responding" for i in range(5000)), xid(79)))
    assert (result.code, result.node["left_out"]) == (1, 5000)


def test_hosts_past_the_limit_are_refused(scan):
    result = scan([f"Apr  7 06:22:03 n{i} cron: x" for i in range(100_001)])
    assert (result.code, "limit of 100000 hosts" in result.err) == (3, True)


def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        process = subprocess.run(
            [SICKBAY, "xid"], stdout=full, stderr=subprocess.PIPE, env=environment()
        )
    assert (process.returncode, b"cannot write" in process.stderr) == (3, True)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "name a command"),
        (["chekc"], "nearest is check"),
        (["check", "--jsno"], "--jsno"),
        (["check", "dmesg.log"], "sickbay scan dmesg.log"),
        (["check", "--format", "xml"], "nagios"),
        (["check", "--set"], "needs a value"),
        (["check", "--json", "--format", "text"], "different outputs"),
        (["scan", "--device-plugin-env"], "does not take"),
        (["xid", "seven"], "seven"),
        (["xid", "0"], "0"),
        (["xid", "4294967375"], "4294967375"),
        (["xid", "13", "31"], "one code"),
        (["config"], "check, show, learn or import-nhc"),
    ],
)
def test_bad_usage(args, cause):
    result = sickbay(*args)
    assert (result.code, result.out) == (3, "")
    assert cause in result.err
