"""Credentials, and an API server that is down, is slow or refuses requests."""

import json
import shutil
import subprocess
import threading
import time

import pytest
from cluster import API_PORT, poll
from k8s_node import OUR_TAINT, SLINKY_REASON

from harness import xid


def is_mark(request):
    return request.method == "PATCH" and "/status" not in request.path


def refuse_next_mark(relay, answer):
    """Not the next request: a certain finding starts a count of marks, at a random moment."""
    answers = [answer]
    relay.requests.clear()
    relay.intercept = lambda request: answers.pop() if is_mark(request) and answers else None


def test_the_first_report_waits_2_seconds_for_the_first_probe(k8s_node, relay):
    k8s_node.node.driver["start_ms"] = 700
    k8s_node.connect_to(relay.port)
    began = time.monotonic()
    k8s_node.start_healthy()
    assert all(request.time > began + 2 for request in relay.requests if b"Unknown" in request.body)


def test_a_healthy_node_keeps_one_watch_and_asks_nothing_more(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_probed().condition_becomes("False")
    k8s_node.label({"somebody": "else"})
    time.sleep(6)  # three rounds of the probe
    assert sorted(request.method for request in relay.requests) == ["GET", "GET", "PATCH", "PATCH"]
    (watch,) = (request for request in relay.requests if "watch=true" in request.path)
    assert int(watch.path.rpartition("timeoutSeconds=")[2]) >= 300


def test_judging_goes_on_while_it_is_down_and_the_node_converges(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    relay.down()
    k8s_node.start()
    assert f"127.0.0.1:{relay.port}" in k8s_node.coverage_becomes("kubernetes", "blind")
    k8s_node.reaches("healthy")
    k8s_node.node.write_log(xid(79))
    k8s_node.reaches("unhealthy")

    relay.up()
    k8s_node.gets_tainted()
    k8s_node.coverage_becomes("kubernetes", "ok")
    relay.down()
    k8s_node.clear()
    k8s_node.coverage_becomes("kubernetes", "blind")
    relay.up()
    assert not k8s_node.is_back_in_service().taints


def test_judging_goes_on_while_a_write_hangs(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_healthy()
    let_go = threading.Event()
    relay.intercept = lambda request: let_go.wait(60) and None
    relay.requests.clear()
    k8s_node.node.write_log(xid(79))
    (hanging,) = poll(lambda: [request for request in relay.requests if is_mark(request)])

    k8s_node.node.write_log(xid(48))
    k8s_node.finds(xid=48)
    assert hanging.status is None
    let_go.set()
    k8s_node.node_shows(lambda node: "code=48" in node.annotations.get("sickbay/marks", ""))


def test_a_conflict_loses_no_other_writers_taint(cluster, k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_healthy()
    theirs = []

    def write_first(request):
        if is_mark(request) and len(theirs) < 8:
            theirs.append({"key": f"example.com/t{len(theirs)}", "effect": "NoSchedule"})
            cluster.patch(k8s_node.path, {"spec": {"taints": theirs}})

    relay.intercept = write_first
    k8s_node.node.write_log(xid(79))
    assert k8s_node.gets_tainted().taints == [*theirs, OUR_TAINT]
    assert [request.status for request in relay.requests].count(409) == 8


def test_it_waits_for_as_long_as_a_429_asks(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_probed().condition_becomes("False")
    too_many = (429, {"Retry-After": 2}, {"kind": "Status", "message": "Too many requests"})
    refuse_next_mark(relay, too_many)
    k8s_node.node.write_log(xid(79))
    k8s_node.gets_tainted()
    refused, then = [request for request in relay.requests if request.method == "PATCH"][:2]
    assert (refused.status, then.time - refused.time >= 2) == (429, True)


def test_conditions_are_kept_while_marks_are_refused(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_healthy()
    denied = (403, {}, {"kind": "Status", "message": "a webhook says no"})
    relay.intercept = lambda request: denied if is_mark(request) else None
    k8s_node.node.write_log(xid(79))
    k8s_node.condition_becomes("True")
    assert "a webhook says no" in k8s_node.coverage_becomes("kubernetes", "blind")
    relay.intercept = None
    k8s_node.gets_tainted()


def test_events_wait_out_a_server_error(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_probed().condition_becomes("False")
    relay.intercept = lambda request: (500, {}, "broken") if request.method == "POST" else None
    k8s_node.node.write_log(xid(79))
    poll(lambda: [request.status for request in relay.requests].count(500) >= 2)
    relay.intercept = None
    poll(lambda: k8s_node.reasons() == ["GPUUnreachable", "Tainted"])


def test_a_watch_that_has_expired_is_begun_again(cluster, k8s_node, relay):
    gone = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410}}) + "\n"
    relay.intercept = lambda request: (200, {}, gone) if "watch=" in request.path else None
    k8s_node.connect_to(relay.port)
    k8s_node.start_healthy().node.write_log(xid(79))
    k8s_node.gets_tainted()
    relay.intercept = None
    cluster.patch(k8s_node.path, {"spec": {"taints": None}})
    k8s_node.gets_tainted()


def test_a_watch_that_is_forbidden_is_reported_once(k8s_node, relay):
    def refusals():
        return [request.status for request in relay.requests].count(403)

    def deny_watch(request):
        if "watch=" not in request.path:
            return None
        if refusals() == 2:
            time.sleep(3.5)  # as a busy server may
        return 403, {}, {"kind": "Status", "message": "cannot watch"}

    relay.intercept = deny_watch
    k8s_node.connect_to(relay.port)
    k8s_node.start()
    poll(lambda: refusals() >= 4)
    told = [
        e["message"] for e in k8s_node.events("source-") if e["detail"]["source"] == "kubernetes"
    ]
    assert len(told) == 1 and "cannot watch" in told[0]
    relay.intercept = None
    k8s_node.coverage_becomes("kubernetes", "ok")


def write_kubeconfig(k8s_node, server, user):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": server}],
        "users": [{"name": "u", "user": user}],
    }
    k8s_node.kubeconfig.write_text(json.dumps(config))


def server(cluster, host="127.0.0.1", port=API_PORT, **more):
    return {"server": f"https://{host}:{port}/", "certificate-authority": str(cluster.ca), **more}


def test_a_rotated_token_is_used_at_once(cluster, k8s_node, relay):
    token = k8s_node.node.folder / "token"
    token.write_text(cluster.token_for("n1") + "\n")
    write_kubeconfig(k8s_node, server(cluster, port=relay.port), {"tokenFile": "token"})
    k8s_node.start_probed().condition_becomes("False")
    poll(lambda: any("watch=true" in request.path for request in relay.requests))
    token.write_text(rotated := cluster.token_for("n1"))
    assert rotated != relay.requests[0].token
    relay.requests.clear()
    k8s_node.node.write_log(xid(79))
    k8s_node.gets_tainted()
    assert {request.token for request in relay.requests} == {rotated}


def test_client_certificates_inline_or_in_files(cluster, k8s_node):
    cluster.kubeconfig(k8s_node.kubeconfig, None)
    k8s_node.start_healthy().stop()
    shutil.copy(cluster.client_key, k8s_node.node.folder / "key")
    user = {"client-certificate": str(cluster.client_cert), "client-key": "key"}
    write_kubeconfig(
        k8s_node, server(cluster, "localhost", **{"tls-server-name": "127.0.0.1"}), user
    )
    k8s_node.start().node.write_log(xid(79))
    k8s_node.gets_tainted()


def test_a_credential_plugin_is_run_again_when_its_token_is_refused(cluster, k8s_node, relay):
    plugin = k8s_node.node.folder / "plugin"
    plugin.write_text("""#!/bin/sh
echo "$KUBERNETES_EXEC_INFO" >>"$1"
printf '{"status": {"token": "%s"}}' "$TOKEN"
""")
    plugin.chmod(0o755)
    runs = k8s_node.node.folder / "runs"
    user = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "./plugin",
        "args": [str(runs)],
        "env": [{"name": "TOKEN", "value": cluster.token_for("n1")}],
    }
    write_kubeconfig(k8s_node, server(cluster, port=relay.port), {"exec": user})
    k8s_node.start_probed().condition_becomes("False")
    before = runs.read_text().splitlines()
    assert json.loads(before[0])["kind"] == "ExecCredential"

    refuse_next_mark(relay, (401, {}, {}))
    k8s_node.node.write_log(xid(79))
    poll(lambda: len(k8s_node.reasons()) == 2)
    poll(lambda: any("sickbay/mark" in request.path for request in relay.requests))
    # The Events and the count of marks each have a connection, and so a run, of their own.
    assert len(runs.read_text().splitlines()) == len(before) + 3


@pytest.mark.parametrize("wrong", ["authority", "name"])
def test_a_server_that_fails_verification_gets_no_request(cluster, k8s_node, relay, wrong):
    stranger = k8s_node.node.folder / "stranger.crt"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=stranger -keyout /dev/null -out"
    subprocess.run([*make.split(), stranger], check=True, capture_output=True)
    more = {
        "authority": {"certificate-authority": str(stranger)},
        "name": {"tls-server-name": "other.example"},
    }[wrong]
    write_kubeconfig(k8s_node, server(cluster, port=relay.port, **more), {"token": "secret"})
    assert "certificate" in k8s_node.start().coverage_becomes("kubernetes", "blind")
    assert relay.requests == []


ALLOWED = [
    ("", {"metadata": {"labels": {"sickbay/mark": "certain"}}}),
    ("", {"spec": {"taints": [OUR_TAINT], "unschedulable": True}}),
    ("/status", {"status": {"conditions": [{"type": "GPUUnhealthy", "status": "True"}]}}),
]
REFUSED = [
    ("", {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}),
    ("", {"metadata": {"annotations": {"example.com/a": "b"}}}),
    ("", {"metadata": {"annotations": {SLINKY_REASON: "not ours"}}}),
    ("", {"metadata": {"finalizers": ["example.com/stay"]}}),
    ("", {"spec": {"taints": [{**OUR_TAINT, "effect": "NoExecute"}]}}),
    ("", {"spec": {"providerID": "other://1"}}),
    ("/status", {"status": {"allocatable": {"nvidia.com/gpu": "64"}}}),
    ("/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
]


def test_the_chart_confines_an_agent_to_our_fields_of_its_own_node(cluster, k8s_node):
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
        ("DELETE", k8s_node.path, None),
        ("GET", "/api/v1/secrets", None),
    ]:
        assert cluster.request(method, path, body, token=token)[0] == 403
