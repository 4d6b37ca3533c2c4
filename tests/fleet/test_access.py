"""Credentials, TLS and limits."""

import socket
import subprocess
from base64 import b64encode

from fleet import TOKEN, as_lines, event
from harness import BUILD, wait_until

LINE = as_lines(event("job-stalled"))
READS = ("/", "/metrics", "/api/v1/report")


def basic(password):
    return {
        "token": None,
        "Authorization": "Basic " + b64encode(f"me:{password}".encode()).decode(),
    }


def test_each_credential_allows_only_its_own_requests(servers, tmp_path):
    (tmp_path / "reader").write_text("only-reads")
    server = servers().start("--read-token-file", tmp_path / "reader")
    for credential, reads, writes in [
        ({"token": None}, 401, 401),
        ({"token": TOKEN[:-1]}, 401, 401),
        (basic(""), 401, 401),
        ({"token": "only-reads"}, 200, 403),
        (basic("only-reads"), 200, 403),
        (basic(TOKEN), 200, 403),
    ]:
        assert {server.ask("GET", path, **credential).status for path in READS} == {reads}
        assert server.post(LINE, **credential).status == writes
    assert server.total("JobsStalled") == 0
    assert server.ask("GET", "/", token=None).headers["WWW-Authenticate"].startswith("Basic")
    assert "default-src 'none'" in server.ask("GET", "/").headers["Content-Security-Policy"]
    assert server.ask("GET", "/healthz", token=None).status == 200
    assert server.ask("GET", "/api/v1/events").status == 405
    assert server.ask("GET", "/nothing").status == 404


def test_loopback_needs_no_token_but_serves_no_other_sites_page(servers):
    server = servers().start(guarded=False)
    assert server.post(LINE, token=None).status == 200
    assert server.post(LINE, token=None, Origin="https://site.example").status == 403
    assert server.ask("GET", "/api/v1/report", token=None, Host="site.example").status == 403
    server.stop()
    server.start()
    assert server.ask("GET", "/api/v1/report", token=None).status == 200
    assert server.post(LINE, token=None).status == 401


def test_it_refuses_to_start_with_unsafe_or_wrong_options(servers, tmp_path):
    server = servers()
    (tmp_path / "empty").write_text("\n")
    token = ("--token-file", server.token_file)
    for args, words in [
        (("--listen", f"0.0.0.0:{server.port}"), "beyond loopback needs --token-file"),
        (("--token-file", tmp_path / "empty"), "must hold a token"),
        ((*token, "--read-token-file", server.token_file), "must differ"),
        (("--tls-cert", server.token_file), "go together"),
        (("--tls-cert", server.token_file, "--tls-key", server.token_file), "not a certificate"),
        (("--db", server.token_file), "not a database"),
        (("--retention", "0"), "a second at least"),
    ]:
        assert words in server.refusal(*args)
    assert "secret" not in server.refusal("--db", "postgresql://me:secret%zz@/fleet")


def test_size_and_rate_are_refused_quickly(servers):
    server = servers().start("--set", "fleet.max_rate=100")
    too_much = b"x" * (16 * 1024 * 1024 + 1)
    assert server.post(too_much).status == 413
    assert server.post(iter([too_much])).status == 413
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as client:
        headers = (
            f"Authorization: Bearer {TOKEN}\r\nContent-Length: {2**40}\r\nExpect: 100-continue"
        )
        client.sendall(f"POST /api/v1/events HTTP/1.1\r\nHost: x\r\n{headers}\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 413")

    assert server.post(LINE * 1000).status == 200
    refused = server.post(LINE)
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    assert server.total("JobsStalled") == 1
    wait_until(lambda: server.post(LINE).status == 200, pause=0.1)


def test_one_body_of_many_lines_does_not_silence_the_cluster(servers):
    server = servers().start("--set", "fleet.max_rate=100")
    assert server.post(b"not an event\n" * 100_000).status == 400
    assert server.post(LINE).status == 429
    wait_until(lambda: server.post(LINE).status == 200, pause=0.2, timeout=12)


def test_the_other_programs_do_not_link_the_servers_libraries():
    for program in ("sickbay", "sickbayd"):
        linked = subprocess.run(["ldd", BUILD / program], capture_output=True, text=True).stdout
        assert "libjansson" in linked
        assert not any(name in linked for name in ("libpq", "microhttpd", "gnutls"))
