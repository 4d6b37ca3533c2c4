"""Credentials, and an API server that is down, slow or says no."""

import json
import shutil
import subprocess
import threading
import time

import pytest
from cluster import API_PORT, poll
from member import OUR_TAINT

from harness import xid


def is_mark(request):
    return request.method == "PATCH" and "/status" not in request.path


def refuse_next_mark(relay, answer):
    """Not the next request: a certain finding starts a count of marks, at a random moment."""
    answers = [answer]
    relay.requests.clear()
    relay.intercept = lambda request: answers.pop() if is_mark(request) and answers else None


def test_a_healthy_node_keeps_one_watch_and_asks_nothing_more(member, relay):
    member.connect_to(relay.port)
    member.join()
    member.label({"somebody": "else"})
    time.sleep(6)  # three rounds of the probe
    assert sorted(request.method for request in relay.requests) == ["GET", "GET", "PATCH", "PATCH"]
    (watch,) = (request for request in relay.requests if "watch=true" in request.path)
    assert int(watch.path.rpartition("timeoutSeconds=")[2]) >= 300


def test_judging_goes_on_while_it_is_down_and_the_node_converges(member, relay):
    member.connect_to(relay.port)
    relay.down()
    member.start()
    assert f"127.0.0.1:{relay.port}" in member.coverage_becomes("kubernetes", "blind")
    assert member.status().json["status"] == "healthy"
    member.node.write_log(xid(79))
    member.reaches("unhealthy")

    relay.up()
    member.gets_tainted()
    member.coverage_becomes("kubernetes", "ok")
    relay.down()
    member.clear()
    member.coverage_becomes("kubernetes", "blind")
    relay.up()
    assert not member.returns().taints


def test_judging_goes_on_while_a_write_hangs(member, relay):
    member.connect_to(relay.port)
    member.join()
    let_go = threading.Event()
    relay.intercept = lambda request: let_go.wait(60) and None
    relay.requests.clear()
    member.node.write_log(xid(79))
    (hanging,) = poll(lambda: [request for request in relay.requests if is_mark(request)])

    member.node.write_log(xid(48))
    member.finds(xid=48)
    assert hanging.status is None
    let_go.set()
    member.node_shows(lambda node: "code=48" in node.annotations.get("sickbay/marks", ""))


def test_a_conflict_loses_nobodys_taint(cluster, member, relay):
    member.connect_to(relay.port)
    member.join()
    theirs = []

    def write_first(request):
        if is_mark(request) and len(theirs) < 8:
            theirs.append({"key": f"example.com/t{len(theirs)}", "effect": "NoSchedule"})
            cluster.patch(member.path, {"spec": {"taints": theirs}})

    relay.intercept = write_first
    member.node.write_log(xid(79))
    assert member.gets_tainted().taints == [*theirs, OUR_TAINT]
    assert [request.status for request in relay.requests].count(409) == 8


def test_it_waits_for_as_long_as_a_429_asks(member, relay):
    member.connect_to(relay.port)
    member.join()
    too_many = (429, {"Retry-After": 2}, {"kind": "Status", "message": "Too many requests"})
    refuse_next_mark(relay, too_many)
    member.node.write_log(xid(79))
    member.gets_tainted()
    refused, then = [request for request in relay.requests if request.method == "PATCH"][:2]
    assert (refused.status, then.time - refused.time >= 2) == (429, True)


def test_conditions_are_kept_while_marks_are_refused(member, relay):
    member.connect_to(relay.port)
    member.join()
    denied = (403, {}, {"kind": "Status", "message": "a webhook says no"})
    relay.intercept = lambda request: denied if is_mark(request) else None
    member.node.write_log(xid(79))
    member.condition_becomes("True")
    assert "a webhook says no" in member.coverage_becomes("kubernetes", "blind")
    relay.intercept = None
    member.gets_tainted()


def test_events_wait_out_a_server_error(member, relay):
    member.connect_to(relay.port)
    member.join()
    relay.intercept = lambda request: (500, {}, "broken") if request.method == "POST" else None
    member.node.write_log(xid(79))
    poll(lambda: [request.status for request in relay.requests].count(500) >= 2)
    relay.intercept = None
    poll(lambda: member.reasons() == ["GPUUnreachable", "Tainted"])


def test_a_watch_that_has_expired_is_begun_again(cluster, member, relay):
    gone = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410}}) + "\n"
    relay.intercept = lambda request: (200, {}, gone) if "watch=" in request.path else None
    member.connect_to(relay.port)
    member.join().node.write_log(xid(79))
    member.gets_tainted()
    relay.intercept = None
    cluster.patch(member.path, {"spec": {"taints": None}})
    member.gets_tainted()


def test_a_watch_that_is_forbidden_is_reported_once(member, relay):
    denied = (403, {}, {"kind": "Status", "message": "cannot watch"})
    relay.intercept = lambda request: denied if "watch=" in request.path else None
    member.connect_to(relay.port)
    member.start()
    poll(lambda: [request.status for request in relay.requests].count(403) >= 4)
    told = [e["message"] for e in member.events("source-") if e["detail"]["source"] == "kubernetes"]
    assert len(told) == 1 and "cannot watch" in told[0]


def write_kubeconfig(member, server, user):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": server}],
        "users": [{"name": "u", "user": user}],
    }
    member.kubeconfig.write_text(json.dumps(config))


def server(cluster, host="127.0.0.1", port=API_PORT, **more):
    return {"server": f"https://{host}:{port}/", "certificate-authority": str(cluster.ca), **more}


def test_a_rotated_token_is_used_at_once(cluster, member, relay):
    token = member.node.folder / "token"
    token.write_text(cluster.token_for("n1") + "\n")
    write_kubeconfig(member, server(cluster, port=relay.port), {"tokenFile": "token"})
    member.join()
    token.write_text(rotated := cluster.token_for("n1"))
    assert rotated != relay.requests[0].token
    relay.requests.clear()
    member.node.write_log(xid(79))
    member.gets_tainted()
    assert {request.token for request in relay.requests} == {rotated}


def test_client_certificates_inline_or_in_files(cluster, member):
    cluster.kubeconfig(member.kubeconfig, None)
    member.join().stop()
    shutil.copy(cluster.client_key, member.node.folder / "key")
    user = {"client-certificate": str(cluster.client_cert), "client-key": "key"}
    write_kubeconfig(member, server(cluster, "localhost", **{"tls-server-name": "127.0.0.1"}), user)
    member.start().node.write_log(xid(79))
    member.gets_tainted()


def test_a_credential_plugin_is_run_again_when_its_token_is_refused(cluster, member, relay):
    plugin = member.node.folder / "plugin"
    plugin.write_text("""#!/bin/sh
echo "$KUBERNETES_EXEC_INFO" >>"$1"
printf '{"status": {"token": "%s"}}' "$TOKEN"
""")
    plugin.chmod(0o755)
    runs = member.node.folder / "runs"
    user = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "./plugin",
        "args": [str(runs)],
        "env": [{"name": "TOKEN", "value": cluster.token_for("n1")}],
    }
    write_kubeconfig(member, server(cluster, port=relay.port), {"exec": user})
    member.join()
    before = runs.read_text().splitlines()
    assert json.loads(before[0])["kind"] == "ExecCredential"

    refuse_next_mark(relay, (401, {}, {}))
    member.node.write_log(xid(79))
    poll(lambda: len(member.reasons()) == 2)
    poll(lambda: any("sickbay/mark" in request.path for request in relay.requests))
    # The Events and the count of marks each have a connection, and so a run, of their own.
    assert len(runs.read_text().splitlines()) == len(before) + 3


@pytest.mark.parametrize("wrong", ["authority", "name"])
def test_a_server_that_fails_verification_gets_no_request(cluster, member, relay, wrong):
    stranger = member.node.folder / "stranger.crt"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=stranger -keyout /dev/null -out"
    subprocess.run([*make.split(), stranger], check=True, capture_output=True)
    more = {
        "authority": {"certificate-authority": str(stranger)},
        "name": {"tls-server-name": "other.example"},
    }[wrong]
    write_kubeconfig(member, server(cluster, port=relay.port, **more), {"token": "secret"})
    assert "certificate" in member.start().coverage_becomes("kubernetes", "blind")
    assert relay.requests == []


ALLOWED = [
    ("", {"metadata": {"labels": {"sickbay/mark": "certain"}}}),
    ("", {"spec": {"taints": [OUR_TAINT], "unschedulable": True}}),
    ("/status", {"status": {"conditions": [{"type": "GPUUnhealthy", "status": "True"}]}}),
]
REFUSED = [
    ("", {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}),
    ("", {"metadata": {"annotations": {"example.com/a": "b"}}}),
    ("", {"metadata": {"finalizers": ["example.com/stay"]}}),
    ("", {"spec": {"taints": [{**OUR_TAINT, "effect": "NoExecute"}]}}),
    ("", {"spec": {"providerID": "other://1"}}),
    ("/status", {"status": {"allocatable": {"nvidia.com/gpu": "64"}}}),
    ("/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
]


def test_the_chart_confines_an_agent_to_our_fields_of_its_own_node(cluster, member):
    cluster.add_node("n2")
    token = cluster.token_for("n1")

    def patch(node, part, body):
        path = f"/api/v1/nodes/{node}{part}?dryRun=All"
        return cluster.request("PATCH", path, body, "strategic", token)[0]

    assert [patch("n1", *change) for change in ALLOWED] == [200] * len(ALLOWED)
    assert [patch("n2", *change) for change in ALLOWED] == [403] * len(ALLOWED)
    assert [patch("n1", *change) for change in REFUSED] == [403] * len(REFUSED)

    event = {
        "metadata": {"name": "e"},
        "involvedObject": {"kind": "Node", "name": "n2"},
        "source": {"host": "n1"},
    }
    for method, path, body in [
        ("POST", "/api/v1/namespaces/default/events", event),
        ("DELETE", member.path, None),
        ("GET", "/api/v1/secrets", None),
    ]:
        assert cluster.request(method, path, body, token=token)[0] == 403
