"""scan reads kernel logs in all common formats."""

import csv
import gzip
import json

import pytest

from harness import CASES, GPU, dmesg, sickbay, xid

LOST = xid(79, "GPU has fallen off the bus.")
EXPECTED = list(csv.DictReader((CASES / "expected.tsv").read_text().splitlines(), delimiter="\t"))


def cell(text):
    return set() if text == "-" else set(text.split(","))


def test_every_case_has_an_expectation():
    assert {row["file"] for row in EXPECTED} == {path.name for path in CASES.glob("*.log")}


SAVED_AS = {
    "plain": lambda data: data,
    "gzip": gzip.compress,
    "gzip-members": lambda data: gzip.compress(data[:70]) + gzip.compress(data[70:]),
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "no-last-newline": lambda data: data.rstrip(b"\n"),
    "no-break-spaces": lambda data: data.replace(b" ", b"\xc2\xa0"),
    "blank-lines": lambda data: data.replace(b"\n", b"\n\n"),
    "ticket": lambda data: b"Hello,\n\n```\n" + data + b"```\nThanks\n",
    "quoted": lambda data: b"".join(b"> " + line for line in data.splitlines(True)),
    "indented": lambda data: b"".join(b"    " + line for line in data.splitlines(True)),
    "numbered": lambda data: b"".join(b"%d:%s" % row for row in enumerate(data.splitlines(True))),
    "after-a-crash": lambda data: b"\0" * 5000 + data,
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["file"][:2])
def test_case(scan, row, form):
    result = scan(SAVED_AS[form]((CASES / row["file"]).read_bytes()))
    assert {str(f["xid"]) for f in result.findings if "xid" in f} == cell(row["xids"])
    out = {pci[:-2] for pci, status in result.gpus.items() if status == "unhealthy"}
    assert out == cell(row["pci"])
    assert result.code == (1 if row["out_of_service"] == "yes" else 0)


AT = "2026-06-08T10:17:02Z"
FORMATS = [
    ("4,5122,7741902671,-;{}", "log", None),
    ("4,5122,7741902671,-,caller=T291;{}", "log", None),
    ("[ 1843.308145] {}", "log", None),
    ("[1843.308145] {}", "log", None),
    ("[ 1843.308145] [  T291] {}", "log", None),
    ("[ 1843.308145][    C3] {}", "log", None),
    ("[ 1843.308145 <    0.000012>] {}", "log", None),
    ("[Mon Jun  8 10:17:02 2026] {}", "log", AT),
    ("[Mon Jun 8 10:17:02 2026] {}", "log", AT),
    ("[lun. juin  8 10:17:02 2026] {}", "log", None),
    ("[一 6月  8 10:17:02 2026] {}", "log", None),
    ("kern  :warn  : [ 1843.308145] {}", "log", None),
    ("kern  :warn  : [Mon Jun  8 10:17:02 2026] {}", "log", AT),
    ("[  +0.100000] {}", "log", None),
    ("kern  :err   : [  +0.000001] [Mon Jun  8 10:17:02 2026] [T88870] {}", "log", AT),
    ("[ 1843.308145] [Mon Jun  8 10:17:02 2026] {}", "log", AT),
    ("2026-06-08T10:17:02,402117+00:00 {}", "log", AT),
    ("kern  :err   : 2026-06-08T12:17:02,402117+02:00 {}", "log", AT),
    ("<4>[ 1843.308145] {}", "log", None),
    ("{}", "log", None),
    ("\x1b[32m[ 1843.308145] \x1b[0m\x1b[1m{}\x1b[0m", "log", None),
    ("Okt 21 16:37:44 n1 kernel: {}", "n1", None),
    (" 9月 21 16:37:44 n1 kernel: {}", "n1", None),
    ("2026-06-08T12:17:02+0200 n1 kernel: {}", "n1", AT),
    ("2026-06-08T05:17:02.118204-05:00 n1 kernel: [  312.804117] {}", "n1", AT),
    ("2026-06-08 10:17:02 n1 kernel: {}", "n1", AT),
    ("2026-06-08T10:17:02Z kernel: {}", "log", AT),
    ("Jun  8 2026 10:17:02 n1 kern.warn kernel: {}", "n1", AT),
    ("Mon 2026-06-08 10:17:02 UTC n1 kernel: {}", "n1", AT),
    ("Mon 2026-06-08 10:17:02 GMT n1 kernel: {}", "n1", AT),
    ("1780913822.000000 n1 kernel: {}", "n1", AT),
    ("[ 1843.308145] n1 kernel: {}", "n1", None),
    ("[ 1843.308145] kernel: {}", "log", None),
    ("kernel: {}", "log", None),
    ("[2026-06-08 10:17:02] [ 1843.308145] {}", "log", AT),
    ("[2026-06-08 10:17:02] n1 kernel: {}", "n1", AT),
    ("2026-06-08T10:17:02Z n1 kernel[0]: {}", "n1", AT),
    ('<4>1 2026-06-08T10:17:02Z n1 kernel - - [meta sequenceId="1"] {}', "n1", AT),
    ("<4>1 2026-06-08T10:17:02Z n1 kernel - - - {}", "n1", AT),
    ("192.0.2.11: kern: warning: [2026-06-08T10:17:02.30418225Z]: {}", "192.0.2.11", AT),
    ("2001:db8::1: kern:     err: [2026-06-08T10:17:02.3Z]: {}", "2001:db8::1", AT),
    ("n1: [ 1843.308145] {}", "n1", None),
    ("messages:2026-06-08T10:17:02Z n1 kernel: {}", "n1", AT),
    ("/var/log/kern.log.1:88:2026-06-08T10:17:02Z n1 kernel: {}", "n1", AT),
    ("n1/dmesg.txt:[ 1843.308145] {}", "n1/dmesg.txt", None),
    ("    12\t[ 1843.308145] {}", "log", None),
    ("> > - `[ 1843.308145] {}`", "log", None),
]


@pytest.mark.parametrize(("template", "name", "time"), FORMATS)
def test_prefix(scan, template, name, time):
    result = scan([template.format(LOST)])
    finding = result.finding(xid=79, subject=f"gpu/{GPU}")
    assert (result.code, result.node["name"], finding["first_seen"]) == (1, name, time)


@pytest.mark.parametrize("template", ["Feb 28 10:17:02 n1 kernel: {}", "[Feb28 10:17] {}"])
def test_a_date_with_no_year_is_the_latest_that_has_passed(scan, template):
    report = scan([template.format(LOST)])
    seen, now = report.finding(xid=79)["first_seen"], report.json["time"]
    year = int(now[:4]) - (now[5:16] < "02-27T10:17")
    assert seen.startswith(f"{year}-02-28T10:17")


def test_a_time_with_no_zone_is_local(scan):
    result = scan([f"[Mon Jun  8 12:17:02 2026] {LOST}"], env={"TZ": "CET-1CEST,M3.5.0,M10.5.0"})
    assert result.finding(xid=79)["first_seen"] == AT


def journal(message, **fields):
    entry = {"_TRANSPORT": "kernel", "_HOSTNAME": "n1", "__REALTIME_TIMESTAMP": "1780913822000000"}
    return json.dumps({**entry, **fields, "MESSAGE": message})


@pytest.mark.parametrize("message", [LOST, [*LOST.encode(), 0xFF, 0x1B]])
def test_journal_json(scan, message):
    result = scan([journal(message)])
    assert (result.node["name"], result.finding(xid=79)["first_seen"]) == ("n1", AT)


@pytest.mark.parametrize(
    "line",
    [
        "NVRM: Xid (0000:3b:00): 79, old",
        "NVRM: Xid (PCI:0000:3B:00): 79, pid=12, capitals",
        "NVRM: Xid (PCI:0000:3b:00 GPU-I:01): 79, pid='<unknown>', name=<unknown>, MIG",
        "NVRM: Xid (PCI:0000:3b:00 GPU-I:01 GPU-CI:00): 79, MIG",
        "NVRM: Xid (PCI:0000:3b:00): 79",
    ],
)
def test_each_drivers_format(scan, line):
    assert scan(dmesg(line)).finding(xid=79)["subject"] == f"gpu/{GPU}"


OFF_BUS = [
    "NVRM: The NVIDIA GPU 0009:ca:00.0",
    "NVRM: (PCI ID: 10de:26b5) installed in this system has",
    "NVRM: fallen off the bus and is not responding to commands.",
]


@pytest.mark.parametrize(
    "lines",
    [
        dmesg(*OFF_BUS),
        OFF_BUS,
        ["Apr  7 06:22:03 n1 kernel: " + "#012".join(OFF_BUS)],
        ["4,1,5,-;" + "\\x0a".join(OFF_BUS)],
        [journal("\n".join(OFF_BUS))],
        ["Apr  7 06:22:03 n1 kernel: " + ("\n" + " " * 27).join(OFF_BUS)],
    ],
)
def test_a_message_of_several_lines(scan, lines):
    assert scan(lines).finding(rule="gpu.lost")["subject"] == "gpu/0009:ca:00.0"


@pytest.mark.parametrize(
    "lines",
    [
        [f"Apr  7 06:22:03 n1 python[41]: {LOST}"],
        [f"Apr  7 06:22:03 n1 kernel[41]: {LOST}"],
        [f"Apr  7 06:22:03 n1 app: Apr  7 06:22:03 n1 kernel: {LOST}"],
        [f"Apr  7 06:22:03 n1 app: hello#012Apr  7 06:22:03 n1 kernel: {LOST}"],
        ["Apr  7 06:22:03 n1 app[4]: hello", " " * 27 + f"[ 1843.308145] {LOST}"],
        ["Apr  7 06:22:03 n1 app[4]: hello", " " * 27, " " * 27 + LOST],
        ["n1: Apr  7 06:22:03 n1 app[4]: hi", "n1: " + " " * 27, "n1: " + " " * 27 + LOST],
        [f"12,5122,7741902671,-;{LOST}"],
        [f"<12>[ 1843.308145] {LOST}"],
        [f"user  :warn  : [ 1843.308145] {LOST}"],
        [f"192.0.2.11: user: warning: [2026-06-08T10:17:02Z]: {LOST}"],
        [journal(LOST, _TRANSPORT="syslog", SYSLOG_IDENTIFIER="kernel")],
        [journal(LOST, SYSLOG_FACILITY="1")],
        dmesg(f'audit: type=1400 name="/tmp/{LOST}"'),
        dmesg("NVRM: Xid (PCI:[412]: segfault at 0 ip 00007f"),
        [f"4,1,5,-;process 'a' launched '/x\\x0a{LOST}' with NULL argv"],
        [*dmesg("process 'a' launched '/x"), " " * 15 + LOST],
    ],
)
def test_only_the_kernels_own_message_counts(scan, lines):
    assert scan(lines).findings == []
    assert scan([*lines, *dmesg("usb 1-1: new device")]).code == 0


def test_a_process_name_cannot_change_an_xid(scan):
    result = scan(dmesg(xid(13, "pid=7, name=:af:00): 79, x, Graphics Exception")))
    assert [(f["xid"], f["subject"]) for f in result.findings] == [(13, f"gpu/{GPU}")]


@pytest.mark.parametrize(
    "lines",
    [
        [f'level=warn msg="{LOST}"'],
        ["[ 1843.308145] NVRM: Xid", LOST[10:]],
        [f"n1: NVRM: Attempting to remove device {GPU} with non-zero usage count!"],
    ],
)
def test_a_fault_in_an_unknown_format_is_not_healthy(scan, lines):
    result = scan(lines)
    assert (result.code, result.finding(rule="log.unread")["status"]) == (2, "unknown")


def test_a_central_syslog_gives_a_result_for_each_host(scan):
    result = scan(
        [
            "Apr  7 06:22:01 n10 sshd[1]: session opened",
            f"Apr  7 06:22:02 n2 kernel: {xid(13)}",
            f"Apr  7 06:22:03 n3 kernel: {OFF_BUS[0]}",
            "Apr  7 06:22:03 n2 kernel: NVRM: The NVIDIA GPU 0000:01:00.0",
            f"Apr  7 06:22:03 n3 kernel: {OFF_BUS[2]}",
        ]
    )
    assert list(result.statuses.items()) == [
        ("n3", "unhealthy"),
        ("n2", "healthy"),
        ("n10", "healthy"),
    ]
    assert result.json["nodes"][0]["gpus"][0]["pci"] == "0009:ca:00.0"


def test_repeats_are_one_finding_with_a_count(scan):
    result = scan(
        [
            f"2026-04-07T06:22:01Z n1 kernel: {xid(13)}",
            f"2026-04-07T06:22:02Z n1 kernel: message repeated 40 times: [ {xid(13)}]",
            "2026-04-07T06:22:03Z n1 last message repeated 9 times",
            "2026-04-07T06:22:04Z n1 cron[1]: hello",
            "2026-04-07T06:22:05Z n1 last message repeated 1000 times",
        ]
    )
    (finding,) = result.findings
    assert finding["count"] == 50
    assert (finding["first_seen"][11:], finding["last_seen"][11:]) == ("06:22:01Z", "06:22:03Z")


@pytest.mark.parametrize("operands", [["-"], []])
def test_standard_input(operands):
    result = sickbay("scan", "--json", *operands, stdin=gzip.compress(f"{LOST}\n".encode()))
    assert (result.code, result.node["name"]) == (1, "stdin")


def test_files_that_share_a_name_are_different_nodes(tmp_path):
    for name, code in (("a", 79), ("b", 13)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "dmesg").write_text(xid(code) + "\n")
    result = sickbay("scan", "--json", "a/dmesg", "b/dmesg", cwd=tmp_path)
    assert result.statuses == {"a/dmesg": "unhealthy", "b/dmesg": "healthy"}


def test_a_ticket_that_quotes_syslog_and_dmesg_is_one_event(scan):
    result = scan([f"Apr  7 06:22:01 n1 kernel: {LOST}", "and dmesg has:", *dmesg(LOST)])
    assert (result.node["name"], result.finding(xid=79)["count"]) == ("n1", 1)


def test_a_sites_own_pattern(scan):
    pattern = "patterns=[{name: raid, match: 'md/raid1:(?<subject>\\w+): Disk', status: unhealthy}]"
    result = scan(dmesg("md/raid1:md0: Disk failure", "x md/raid1:md1: Disk"), "--set", pattern)
    (finding,) = result.findings
    assert (finding["rule"], finding["subject"]) == ("site.raid", "site/md0")
    assert (result.code, finding["certain"]) == (1, False)


def test_a_runaway_pattern_is_stopped_and_reported(scan):
    result = scan(dmesg("a" * 60 + "cb"), "--set", "patterns=[{name: slow, match: '(a|aa)+b'}]")
    assert (result.code, result.findings[0]["rule"]) == (2, "log.unread")


def test_a_mails_header_names_no_host(scan):
    assert scan(["Jul 2 04:55 Alice wrote: see below", *dmesg(LOST)]).node["name"] == "log"


FATAL = "nvidia 0000:3b:00.{}: PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible"
NON_FATAL = "mlx5_core 0000:c1:00.0: PCIe Bus Error: severity=Uncorrected (Non-Fatal), type=x"
RECOVERY = "pcieport 0000:3a:00.0: AER: device recovery {}"


@pytest.mark.parametrize(
    ("messages", "code"),
    [
        ([FATAL.format(0), FATAL.format(1), RECOVERY.format("successful")], 0),
        ([FATAL.format(0), RECOVERY.format("failed"), RECOVERY.format("successful")], 1),
        ([FATAL.format(0), NON_FATAL, RECOVERY.format("successful")], 1),
    ],
)
def test_a_pcie_recovery_is_credited_to_its_own_device(scan, messages, code):
    assert scan(dmesg(*messages)).code == code


def test_a_bug_report_says_which_part_is_not_judged():
    assert (
        "nvidia-smi output is not judged"
        in sickbay("scan", CASES / "02-bug-report-xid79-repeated.log").out
    )
    assert "nvidia-smi" not in sickbay("scan", CASES / "14-dmesg-nvme-lost.log").out


USER_LINES = [f"Apr  7 06:22:0{i} n{i} sshd[1]: session opened" for i in (1, 2)]


@pytest.mark.parametrize(
    "lines",
    [
        USER_LINES,
        [f"Apr  7 06:22:01 n1 unknown: {LOST}"],
        ["14,1,5000000,-;systemd[1]: Started Journal Service."],
        ['{"_TRANSPORT": "syslog", "_HOSTNAME": "n1", "MESSAGE": "session opened"}'],
    ],
)
def test_a_log_with_no_kernel_line_is_unknown(scan, node, lines):
    result = scan(lines)
    assert set(result.statuses.values()) == {"unknown"} and "journalctl -k" in result.out
    assert node.check("kernel_log=-", stdin="\n".join(lines).encode()).code == 2


def test_a_kernel_line_covers_only_the_hosts_of_its_own_file(scan, tmp_path):
    kernel = "Apr  7 06:22:03 n1 kernel: usb 1-1: new device"
    assert scan([*USER_LINES, kernel]).statuses == {"n1": "healthy", "n2": "healthy"}
    (tmp_path / "kern.log").write_text(kernel + "\n")
    assert scan(USER_LINES, tmp_path / "kern.log").statuses == {"n1": "healthy", "n2": "unknown"}


@pytest.mark.parametrize("stamp", ["Apr  7 06:22:03", "2026-04-07T06:22:03.1+00:00"])
@pytest.mark.parametrize(
    "message",
    [
        LOST,
        "nvidia-nvswitch0: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 3",
        "nvme nvme0: Removing after probe failure status: -19",
        "pcieport 0000:00:03.0: DPC: containment event, status:0x1f11",
        "watchdog: Watchdog detected hard LOCKUP on cpu 3",
    ],
)
def test_a_fault_with_no_tag_may_be_the_kernels_or_a_users(scan, stamp, message):
    harmless = [f"{message.split()[0]} nothing of note"] * 3  # log_skip could learn these
    lines = [f"{stamp} n1 {text}" for text in ("kernel: usb 1-1: new", *harmless, message)]
    assert scan(lines[:-1]).code == 0
    result = scan(lines)
    assert (result.statuses, result.finding()["evidence"]) == ({"n1": "unknown"}, [message])


@pytest.mark.parametrize("ending", [b"", b"\n\n", b" \r\n  ", b"\n" * 300_000], ids=len)
def test_blank_lines_at_the_end_do_not_hide_when_the_log_ends(scan, ending):
    log = b"Apr  7 06:00:00 n1 kernel: nfs: server a not responding\n"
    log += b"Apr  7 09:00:00 n1 kernel: usb 1-1: new device\n"
    assert scan(log + ending).finding(rule="nfs.outage")["state"] == "history"
