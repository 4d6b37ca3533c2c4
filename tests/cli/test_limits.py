"""Past each limit of docs/security.md comes a clear refusal, under a cap on memory and CPU time.

Others are tested with their subjects: findings in test_bad_input.py, the lists of an nhc.conf in
test_nhc.py, metrics in test_events.py, series in test_gpus.py, slow clients in
test_agent_interfaces.py, and a program's output in test_kubernetes_setup.py.
"""

import gzip
import json
import resource
import socket
import struct
import tempfile
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from fleet import Server, as_lines, event
from harness import SICKBAY, dmesg, sickbay, wait_until, xid

KIB, MIB = 1 << 10, 1 << 20
SANITIZED = b"__asan_init" in SICKBAY.read_bytes()


class Cap:
    """AddressSanitizer reserves terabytes of addresses, so there it keeps the cap itself."""

    def __init__(self, mib=256):
        self.limits = {resource.RLIMIT_CPU: 40 if SANITIZED else 10}
        if not SANITIZED:
            self.limits[resource.RLIMIT_AS] = mib * MIB
        options = f"exitcode=99:quarantine_size_mb=8:hard_rss_limit_mb={2 * mib}"
        self.env = {"ASAN_OPTIONS": options, "MALLOC_ARENA_MAX": "1"}

    def apply(self, pid=0):
        for kind, limit in self.limits.items():
            resource.prlimit(pid, kind, (limit, limit))

    def run(self, command, text=""):
        env = {**self.env, "KUBECONFIG": "/dev/stdin"}
        stdin = text if isinstance(text, bytes) else text.encode()
        words = command.split() if isinstance(command, str) else command
        # The cap limits CPU time. On a busy machine, a second of that can take a minute.
        return sickbay(*words, stdin=stdin, env=env, preexec_fn=self.apply, timeout=600)


def each(template, count):
    return "".join(template.replace("@", str(i)) for i in range(count))


def endless(start, filler, mib=512):
    """Gzip that unpacks to so much."""
    return (
        gzip.compress(start.encode()) + gzip.compress(filler.encode() * (MIB // len(filler))) * mib
    )


def in_every_group(settings):
    return f"groups: [&g {{nodes: a, {settings}}}{', *g' * 1000}]"


SETTINGS, LINT, NHC = "config check -", "profile lint -", "config import-nhc -"
STALLS, SCAN = "stalls --export -", "scan --format nagios -"
ROW = "n1,/s,1773480600,"
TAGS = "%TAG !@! a\n"
SERIES = 'DCGM_FI_DEV_GPU_TEMP{gpu="@",UUID="GPU-@",Hostname="%s"} 40\n'

# Each is a command, its input, its exit code and what it must say.
REFUSALS = {
    "settings: size": ("config check /dev/zero", str, 3, "limit of 1024 KiB"),
    "settings: depth": (SETTINGS, lambda: "[" * MIB, 1, "deeper than 16 levels"),
    "settings: anchors": (SETTINGS, lambda: f"[{each('&@ a,', 90_000)}]", 1, "256 anchors"),
    "settings: empty anchors": (SETTINGS, lambda: f"[{each('&@ ,', 110_000)}]", 1, "256 anchors"),
    "settings: directives": (SETTINGS, lambda: each(TAGS, 65_000), 1, "256 %TAG directives"),
    "settings: a value": (SETTINGS, lambda: "root: " + "a" * 4097, 1, "limit of 4096 bytes"),
    "settings: a list": (SETTINGS, lambda: f"xid.ignore: [{'1,' * 1025}]", 1, "1024 entries"),
    "settings: aliased values": (
        SETTINGS,
        lambda: in_every_group(f"xid.ignore: [{'1,' * 1000}]"),
        1,
        "more than 200000 values",
    ),
    "settings: aliased lists in text": (
        SETTINGS,
        lambda: in_every_group(f"xid.ignore: &l '{'1,' * 2000}', xid.enforce: *l"),
        1,
        "more than 200000 values",
    ),
    "settings: aliased text": (
        SETTINGS,
        lambda: in_every_group(
            f"commands: [{{name: a, run: &t {'a' * 900}}}{each(', {name: a@, run: *t}', 90)}]"
        ),
        1,
        "more than 8 MiB of values",
    ),
    "settings: mounts": (
        SETTINGS,
        lambda: f"mounts: [{each('{path: /@},', 257)}]",
        1,
        "256 entries",
    ),
    "settings: commands": (
        SETTINGS,
        lambda: f"commands: [{each('{name: a@, run: a},', 33)}]",
        1,
        "32 entries",
    ),
    "settings: all that is expected": (
        SETTINGS,
        lambda: f"files: [{each('{path: /@, contains: ' + 'a' * 500 + '},', 250)}]",
        1,
        "limit of 100 KiB",
    ),
    "kubeconfig: size": ("release", lambda: "#" * 9 * MIB, 3, "limit of 8192 KiB"),
    "kubeconfig: nodes": ("release", lambda: f"[{'a,' * 4_000_000}]", 3, "more than 500000"),
    "lint: size": ("profile lint /dev/zero", str, 3, "limit of 1024 KiB"),
    "lint: depth": (LINT, lambda: "a: " + "[" * 500_000, 1, "deeper than 32 levels"),
    "lint: directives": (LINT, lambda: "a: b\n...\n" + each(TAGS, 65_000), 1, "256 %TAG"),
    "lint: an expression": (LINT, lambda: "expr: " + "(" * 500_000, 1, "deeper than 128 levels"),
    "lint: errors": (LINT, lambda: "a,b,c\n" * 100_000, 1, "100 or more errors"),
    "nhc: size": ("config import-nhc /dev/zero", str, 3, "limit of 1024 KiB"),
    "nhc: lines": (NHC, lambda: "* || check_hw_eth lo\n" * 2001, 3, "limit of 2000 lines"),
    "nhc: a line": (NHC, lambda: "* || check_hw_eth " + "a" * 5000, 0, "limit of 4096 bytes"),
    "csv: a row": (STALLS, lambda: endless("", "a"), 3, "limit of 64 KiB"),
    "csv: cells": (STALLS, lambda: f"{ROW}\n{ROW}{',a' * 1024}", 3, "limit of 1024 cells"),
    "csv: lines of a row": (STALLS, lambda: endless(f'{ROW}\n"a', "\n"), 3, "never closed"),
    "csv: titles": (STALLS, lambda: endless("", "a\n"), 3, 'line 101: "a" is neither a header'),
    "csv: lines": (STALLS, lambda: endless("", "\n"), 3, "limit of 10000000 lines"),
    "events: size": ("events -", lambda: '{"a":"' + "a" * 2 * MIB, 0, "larger than 1 MiB"),
    "events: depth": ("events -", lambda: '{"a":' * 3000 + "1" + "}" * 3000, 0, "parsing depth"),
    "scan: GPUs of a node": (SCAN, lambda: each(SERIES % "n", 65), 3, "limit of 64 GPUs"),
}

# What is kept until these are passed needs more room.
LARGE_REFUSALS = {
    "csv: episodes": (STALLS, lambda: endless("", ROW + "\n"), 3, "limit of 4000000 episodes"),
    "scan: hosts": (SCAN, lambda: each("Apr  7 06:22:03 n@ a: b\n", 100_001), 3, "100000 hosts"),
    "scan: GPUs": (SCAN, lambda: each(SERIES % "n@", 100_001), 3, "limit of 100000 GPUs"),
}


@pytest.mark.parametrize("name", REFUSALS | LARGE_REFUSALS)
def test_a_file_past_a_limit(name):
    command, make, code, cause = (REFUSALS | LARGE_REFUSALS)[name]
    result = (Cap(1024) if name in LARGE_REFUSALS else Cap()).run(command, make())
    assert (result.code, cause in result.err + result.out) == (code, True), result.err


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("{" + "(" * 1024, "1024 bytes"),
        ("{ $.a = %a% || $.a = %b% || $.a = %c% }", "2 regexes"),
        ("{ $.a[*] = 1 || $.b[*] = 1 || $.c[*] = 1 || $.d[*] = 1 }", "3 wildcard selectors"),
    ],
    ids=["length", "regexes", "wildcards"],
)
def test_a_filter_pattern_past_a_limit(pattern, cause):
    result = Cap().run(["events", "-", "--match", pattern])
    assert (result.code, cause in result.err) == (3, True), result.err


def test_a_line_longer_than_memory_hides_nothing_after_it():
    start, end = dmesg("usb", xid(79))
    log = endless(start, "a", mib=80) + gzip.compress(f"\n{end}\n".encode())
    assert Cap(64).run("scan --json -", log).finding(xid=79)


class EndlessPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with suppress(OSError):
            while True:
                self.wfile.write(b"#" * MIB)


def test_an_exporters_page_that_never_ends(node):
    cap = Cap()
    with HTTPServer(("127.0.0.1", 0), EndlessPage) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            url = f"gpu.exporter_url=http://127.0.0.1:{server.server_port}/metrics"
            result = node.check(url, env=cap.env, preexec_fn=cap.apply)
        finally:
            server.shutdown()
    assert result.coverage["gpu_metrics"] == "blind" and "limit of 64 MiB" in result.out


def start_capped(agent, *settings):
    cap = Cap()
    cap.apply(agent.start(*settings, env=cap.env).process.pid)
    return agent


def is_dropped(client):
    try:
        return client.recv(1) == b""
    except ConnectionResetError:
        return True


@pytest.mark.parametrize("transport", ["socket", "http"])
def test_the_agent_drops_a_long_request_and_the_oldest_of_too_many(agent, transport):
    def connect():
        address = ("127.0.0.1", agent.port)
        client = agent.connect() if transport == "socket" else socket.create_connection(address)
        client.settimeout(8)  # before the deadline would drop it anyway
        return clients.enter_context(client)

    start_capped(agent)
    with ExitStack() as clients:
        talker = connect()
        talker.sendall(b"a" * 8 * KIB)
        assert is_dropped(talker)
        oldest, *_ = (connect() for _ in range(65))
        assert is_dropped(oldest)
        assert agent.get("/healthz").status == 200 and "status" in agent.ask({"command": "status"})


def test_the_agent_refuses_commands_past_their_limits(agent):
    def refusal(command, target="gpu.xid", for_ms=60_000):
        return agent.ask({"command": command, "target": target, "for_ms": for_ms}).get("error")

    start_capped(agent)
    assert "at most 7d" in refusal("pause", for_ms=2**62)
    assert "at most 365d" in refusal("silence", for_ms=2**62)
    assert not any(refusal("silence", f"gpu.xid.{code}") for code in range(1, 65))
    assert "64 silences already" in refusal("silence")


DATA, HEADERS, RST_STREAM, H2_SETTINGS, PING = 0, 1, 3, 4, 6


def frame(kind, stream, body=b"", flags=0):
    return len(body).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + body


def count_resets(client):
    """Those that come before the answer to a ping."""
    client.sendall(frame(PING, 0, bytes(8)))
    kinds = []
    with client.makefile("rb") as frames:
        while PING not in kinds:
            head = frames.read(9)
            frames.read(int.from_bytes(head[:3], "big"))
            kinds.append(head[3])
    return kinds.count(RST_STREAM)


def test_grpc_calls_that_never_end_share_one_limit(agent):
    streams = range(1, 64, 2)
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as client:
        start_capped(
            agent, "kubernetes.proxy_device_plugin=true", f"kubernetes.kubelet_dir={folder}"
        )
        client.settimeout(30)
        client.connect(str(wait_until(lambda: next(Path(folder).glob("*/*/*.sock"), None))))
        client.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(H2_SETTINGS, 0))
        resets = 0
        for stream in streams:
            client.sendall(frame(HEADERS, stream, b"\x83\x86\x84", flags=4))
            for _ in range(9):
                client.sendall(frame(DATA, stream, bytes(16 * KIB)) * 64)
                resets += count_resets(client)
        assert resets == len(streams) - 1
        agent.stop()


class CappedServer(Server):
    cap = Cap()

    def command(self, *args):
        return ["env", *map("=".join, self.cap.env.items()), *super().command(*args)]


@pytest.fixture
def server(tmp_path):
    with CappedServer(tmp_path, tmp_path / "fleet.db") as server:
        yield server.start("--set", "fleet.max_rate=100", preexec_fn=server.cap.apply)


def test_the_fleet_refuses_lines_bodies_and_rates(server):
    deep = '{"a":' * 3000 + "1" + "}" * 3000
    answer = server.post(f"{json.dumps(event('x', text='a' * 256 * KIB))}\n{deep}\n".encode())
    assert answer.status == 400
    assert "longer than 256 KiB" in answer.text and "parsing depth" in answer.text
    assert server.post(b"a" * (16 * MIB + 1)).status == 413
    assert server.post(as_lines(event("x")) * 2000).status == 200
    assert server.post(as_lines(event("x"))).status == 429


def test_the_fleet_refuses_long_headers_and_token_files(server):
    assert server.ask("GET", "/api/v1/report", Padding="a" * 33 * KIB).status == 431
    server.stop()
    assert "limit of 4 KiB" in server.refusal("--token-file", "/dev/zero")
