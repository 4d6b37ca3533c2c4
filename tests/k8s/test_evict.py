"""sickbay-fleet evicts for a Node that asks, with no more rights than the chart gives it."""

import json
from contextlib import ExitStack

import pytest
from cluster import CHART, pod_path, poll

from fleet import Server, heartbeat

ACCOUNT = "/api/v1/namespaces/sickbay/serviceaccounts/sickbay-fleet"
MARK = "gpu.xid certain code=79 remedy=reboot from=event boot=5be0a9d3 subject=gpu/0000:3b:00.0"
DRILL = MARK.replace(" subject=", " drill=1 subject=")
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
DAEMON_SETS = "/apis/apps/v1/namespaces/default/daemonsets"


class Account:
    """The server's, from a chart whose pod is placed nowhere."""

    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.manifests = {evict: folder / f"{evict}.yaml" for evict in (False, True)}
        part = ("--namespace", "sickbay", "--show-only", "templates/fleet.yaml")
        values = "fleet.enabled=true,fleet.secret=f,fleet.postgresql=true,fleet.nodeSelector.lab=no"
        for evict, manifest in self.manifests.items():
            choice = f"{values},fleet.evict={json.dumps(evict)}"
            manifest.write_text(cluster.helm("template", "sickbay", CHART, *part, "--set", choice))
        cluster.kubectl("apply", "-f", self.manifests[False])
        self.token = cluster.post(f"{ACCOUNT}/token", {"spec": {}})["status"]["token"]
        self.install(evict=True)

    def install(self, evict):
        self.cluster.kubectl("apply", "-f", self.manifests[evict])
        status = 200 if evict else 403
        poll(lambda: self.cluster.request("GET", "/api/v1/pods", token=self.token)[0] == status)


@pytest.fixture(scope="module")
def account(cluster, chart, tmp_path_factory):
    account = Account(cluster, tmp_path_factory.mktemp("account"))
    yield account
    cluster.kubectl("delete", "-f", account.manifests[True])


class Ward:
    """The Nodes n1 and n2, and servers that reach them through the relay. With no kubelet, an
    evicted pod stays to be looked at."""

    def __init__(self, cluster, token, relay, folder, stack):
        self.cluster, self.relay, self.folder, self.stack = cluster, relay, folder, stack
        self.kubeconfig = cluster.kubeconfig(folder / "kubeconfig", token, relay.port)
        for name in ("n1", "n2"):
            cluster.add_node(name)

    def serve(self, *settings, evict=True):
        ours = (f"kubernetes.kubeconfig={self.kubeconfig}", "fleet.interval=200ms")
        words = (f"--set={one}" for one in (*ours, *["fleet.evict=true"] * evict, *settings))
        self.server = self.stack.enter_context(Server(self.folder, self.folder / "fleet.db"))
        self.server.start(*words).send(heartbeat("n1"), heartbeat("n2"))
        return self.server

    def run(self, *names, node="n1", phase="Running", **metadata):
        ready = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
        for name in names:
            self.cluster.run_pod(name, nodeName=node, terminationGracePeriodSeconds=3600)
            self.cluster.patch(pod_path(name, "default"), {"metadata": metadata})
            self.cluster.patch(f"{pod_path(name, 'default')}/status", {"status": ready})

    def create(self, path, name, spec):
        self.cluster.post(path, {"metadata": {"name": name}, "spec": spec})
        self.stack.callback(self.cluster.discard, f"{path}/{name}")

    def ask(self, pods="all", marks=MARK, label="evicting"):
        annotations = {"sickbay/evict": pods, "sickbay/marks": marks}
        metadata = {"labels": {"sickbay/repair": label}, "annotations": annotations}
        self.cluster.patch("/api/v1/nodes/n1", {"metadata": metadata})

    def settle(self):
        """Waits until a whole poll has begun and ended."""

        def polls():
            paths = [request.path for request in self.relay.requests]
            return sum("/nodes?" in path and "fieldSelector" not in path for path in paths)

        begun = polls()
        poll(lambda: polls() >= begun + 2)

    def evicted(self):
        return {
            pod.name
            for pod in self.cluster.pods()
            for condition in pod.raw["status"].get("conditions", [])
            if condition.get("reason") == "EvictionByEvictionAPI"
        }

    def attempts(self):
        return [each for each in self.relay.requests if each.method != "GET"]

    def events(self):
        return self.server.get("node", name="n1")["events"][::-1]

    def story(self):
        """Each event on n1's page, oldest first, as its pod and what is in the way."""
        return [(each["detail"].get("pod"), each["detail"].get("reason")) for each in self.events()]


@pytest.fixture
def ward(cluster, account, relay, tmp_path):
    with ExitStack() as stack:
        yield Ward(cluster, account.token, relay, tmp_path, stack)


def test_all_of_a_nodes_work_goes_and_nothing_else(ward, cluster):
    labels = {"app": "driver"}
    pod = {"nodeSelector": {"kubernetes.io/hostname": "n1"}}
    pod["containers"] = [{"name": "main", "image": "driver:1"}]
    template = {"metadata": {"labels": labels}, "spec": pod}
    ward.create(DAEMON_SETS, "driver", {"selector": {"matchLabels": labels}, "template": template})
    poll(lambda: [pod.node for pod in cluster.pods(labels="app=driver")] == ["n1"])
    mirror = {"name": "static", "annotations": {"kubernetes.io/config.mirror": "1"}}
    cluster.post(
        "/api/v1/namespaces/default/pods", {"metadata": mirror, "spec": {**pod, "nodeName": "n1"}}
    )
    ward.run("a", "b")
    ward.run("done", phase="Succeeded")
    ward.run("failed", phase="Failed")
    ward.run("elsewhere", node="n2")

    ward.serve()
    ward.ask()
    poll(lambda: ward.evicted() >= {"a", "b"})
    ward.settle()
    assert [each.json["metadata"]["name"] for each in ward.attempts()] == ["a", "b"]
    assert ward.story() == [("default/a", None), ("default/b", None)]
    assert ward.events()[0]["event-type"] == "eviction-requested"
    assert ward.events()[0]["message"] == "evicting default/a from n1, which is to be repaired"


def test_only_named_pods_go_and_only_the_nodes_own(ward):
    ward.run("bad", "bad-too", "ba")
    ward.run("elsewhere", node="n2")
    ward.serve()
    ward.ask("default/elsewhere\nother/ba\nba\n../../nodes/n2\n\ndefault/bad\n")
    ward.settle()
    assert (ward.evicted(), len(ward.attempts())) == ({"bad"}, 1)


def test_a_disruption_budget_holds_until_it_is_lifted(ward, cluster):
    ward.run("guarded", labels={"app": "db"})
    ward.run("plain")
    ward.create(BUDGETS, "db", {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}})
    ward.serve()
    ward.ask()
    poll(lambda: sum(each.status == 429 for each in ward.attempts()) >= 3)
    assert ward.evicted() == {"plain"}
    story = [("default/guarded", None), ("default/guarded", "disruption-budget")]
    assert ward.story() == [*story, ("default/plain", None)]
    blocked = ward.events()[1]
    assert (blocked["event-type"], blocked["level"]) == ("eviction-blocked", "WARNING")
    assert "disruption budget db" in blocked["message"]

    cluster.patch(f"{BUDGETS}/db", {"spec": {"minAvailable": 0}})
    poll(lambda: ward.evicted() == {"plain", "guarded"})


def test_a_node_needs_the_label_and_a_real_mark(ward):
    ward.run("a")
    ward.serve()
    ward.ask(label="rebooting")
    ward.settle()
    assert ward.story() == []
    for marks in (None, "not a mark", DRILL):
        ward.ask(marks=marks)
        ward.settle()
    assert (ward.attempts(), set(ward.story())) == ([], {(None, "unmarked")})

    ward.ask(marks=f"{DRILL}\n{MARK}")
    poll(lambda: ward.evicted() == {"a"})


def test_it_is_off_by_default_and_a_dry_run_only_tells(ward):
    ward.run("a")
    server = ward.serve("kubernetes.enabled=true", evict=False)
    ward.ask()
    ward.settle()
    server.stop()
    server = ward.serve("dry_run=true")
    ward.settle()
    (event,) = ward.events()
    assert event["message"].startswith("dry run: would evict default/a")
    assert ward.attempts() == []

    server.stop()
    ward.serve()
    poll(lambda: ward.evicted() == {"a"})
    assert [each["detail"]["dry_run"] for each in ward.events()] == [True, False]


def test_a_missing_right_is_named(ward, account, cluster):
    ward.run("a")
    ward.stack.callback(account.install, evict=True)
    account.install(evict=False)
    ward.serve()
    ward.ask()
    ward.settle()
    assert ward.story() == [(None, "forbidden")]
    assert 'cannot list resource "pods"' in ward.events()[0]["message"]

    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/sickbay-fleet"
    cluster.patch(role, [{"op": "add", "path": "/rules/-", "value": rule}], kind="json")
    poll(lambda: ("default/a", "forbidden") in ward.story())
    assert 'cannot create resource "pods/eviction"' in ward.events()[-1]["message"]
    assert ward.evicted() == set()

    account.install(evict=True)
    poll(lambda: ward.evicted() == {"a"})


def test_a_pod_that_is_replaced_meanwhile_is_spared(ward, cluster):
    def replace(request):
        if request.method == "POST":
            cluster.discard(pod_path("a", "default"))
            ward.run("a", node="n2")

    ward.run("a")
    ward.relay.intercept = replace
    ward.serve()
    ward.ask()
    ward.settle()
    assert ([each.status for each in ward.attempts()], ward.evicted()) == ([409], set())
    assert ward.story() == [("default/a", None)]


def test_a_node_that_is_back_in_service_meanwhile_keeps_its_new_work(ward):
    def come_back(request):
        if "/pods?" in request.path:
            ward.ask(None, None, None)
            ward.run("new")

    ward.relay.intercept = come_back
    ward.serve()
    ward.ask()
    ward.settle()
    assert [pod.name for pod in ward.cluster.pods()] == ["new"]
    assert (ward.attempts(), ward.story()) == ([], [])


def test_an_eviction_is_on_record_first_and_once_despite_kill_9_and_replicas(ward):
    def kill(request):
        if request.method == "POST":
            server.kill()
            return 503, {}, ""
        return None

    ward.run("a", "b")
    server = ward.serve()
    ward.relay.intercept = kill
    ward.ask()
    poll(lambda: any(each.status for each in ward.attempts()))
    ward.relay.intercept = None

    with ward.serve(evict=False):
        assert (ward.story(), ward.evicted()) == ([("default/a", None)], set())
    ward.ask(label=None)
    ward.serve()
    ward.serve()
    ward.ask()
    poll(lambda: ward.evicted() == {"a", "b"})
    assert ward.story() == [("default/a", None), ("default/b", None)]
