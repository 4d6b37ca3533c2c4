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
    """The server's credentials, from a chart whose pod fits no node."""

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


class EvictionSetup:
    """The Nodes n1 and n2, and servers that reach them through the relay. With no kubelet, an
    evicted pod is never removed."""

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

    def run(self, *names, node="n1", phase="Running", controller=True, media=(), **metadata):
        """Each pod has an emptyDir in each of `media`."""
        volumes = [{"name": f"v{i}", "emptyDir": {"medium": m}} for i, m in enumerate(media)]
        huge = any(medium.startswith("HugePages") for medium in media)
        limits = {"hugepages-2Mi": "2Mi", "memory": "1Mi"} if huge else None
        ready = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
        for name in names:
            self.cluster.run_pod(
                name, limits, nodeName=node, terminationGracePeriodSeconds=3600, volumes=volumes
            )
            if controller:
                self.cluster.give_controller(name)
            self.cluster.patch(pod_path(name, "default"), {"metadata": metadata})
            self.cluster.patch(f"{pod_path(name, 'default')}/status", {"status": ready})

    def create(self, path, name, spec):
        self.cluster.post(path, {"metadata": {"name": name}, "spec": spec})
        self.stack.callback(self.cluster.discard, f"{path}/{name}")

    def ask(self, pods="all", marks=MARK, label="evicting", also=None):
        annotations = {"sickbay/evict": pods, "sickbay/evict-also": also, "sickbay/marks": marks}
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

    def history(self):
        """Each event on n1's page, oldest first, as its pod and why it was not evicted."""
        return [(each["detail"].get("pod"), each["detail"].get("reason")) for each in self.events()]


@pytest.fixture
def eviction(cluster, account, relay, tmp_path):
    with ExitStack() as stack:
        yield EvictionSetup(cluster, account.token, relay, tmp_path, stack)


def test_all_of_a_nodes_work_goes_and_nothing_else(eviction, cluster):
    labels = {"app": "driver"}
    pod = {"nodeSelector": {"kubernetes.io/hostname": "n1"}}
    pod["containers"] = [{"name": "main", "image": "driver:1"}]
    template = {"metadata": {"labels": labels}, "spec": pod}
    eviction.create(
        DAEMON_SETS, "driver", {"selector": {"matchLabels": labels}, "template": template}
    )
    poll(lambda: [pod.node for pod in cluster.pods(labels="app=driver")] == ["n1"])
    mirror = {"name": "static", "annotations": {"kubernetes.io/config.mirror": "1"}}
    cluster.post(
        "/api/v1/namespaces/default/pods", {"metadata": mirror, "spec": {**pod, "nodeName": "n1"}}
    )
    eviction.run("a", "b")
    eviction.run("done", phase="Succeeded")
    eviction.run("failed", phase="Failed")
    eviction.run("elsewhere", node="n2")

    eviction.serve()
    eviction.ask()
    poll(lambda: eviction.evicted() >= {"a", "b"})
    eviction.settle()
    assert [each.json["metadata"]["name"] for each in eviction.attempts()] == ["a", "b"]
    assert eviction.history() == [("default/a", None), ("default/b", None)]
    assert eviction.events()[0]["event-type"] == "eviction-requested"
    assert eviction.events()[0]["message"] == "evicting default/a from n1, which is to be repaired"


def test_only_named_pods_go_and_only_the_nodes_own(eviction):
    eviction.run("bad", "bad-too", "ba")
    eviction.run("elsewhere", node="n2")
    eviction.serve()
    eviction.ask("default/elsewhere\nother/ba\nba\n../../nodes/n2\n\ndefault/bad\n")
    eviction.settle()
    assert (eviction.evicted(), len(eviction.attempts())) == ({"bad"}, 1)


def test_nothing_goes_while_a_pod_would_be_lost_or_lose_its_data(eviction):
    eviction.run("bare", controller=False)
    eviction.run("disk", media=["Memory", ""])
    eviction.run("memory", media=["Memory", "HugePages", "HugePages-2Mi"])
    safe = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    eviction.run("safe", controller=False, media=[""], annotations=safe)
    eviction.serve()
    for also in (None, "no-controller", "empty-dir"):
        eviction.ask(also=also)
        eviction.settle()
    assert eviction.attempts() == []
    assert eviction.history() == [("default/bare", "no-controller"), ("default/disk", "empty-dir")]
    assert eviction.events()[0]["message"] == (
        "cannot evict default/bare from n1: it has no controller, and the node's "
        "repair.evict_no_controller is off"
    )

    eviction.ask("default/memory\ndefault/safe")
    poll(lambda: eviction.evicted() == {"memory", "safe"})
    eviction.ask(also="no-controller\nempty-dir")
    poll(lambda: eviction.evicted() == {"memory", "safe", "bare", "disk"})


def test_a_disruption_budget_holds_until_it_is_lifted(eviction, cluster):
    eviction.run("guarded", labels={"app": "db"})
    eviction.run("plain")
    eviction.create(BUDGETS, "db", {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}})
    eviction.serve()
    eviction.ask()
    poll(lambda: sum(each.status == 429 for each in eviction.attempts()) >= 3)
    assert eviction.evicted() == {"plain"}
    history = [("default/guarded", None), ("default/guarded", "disruption-budget")]
    assert eviction.history() == [*history, ("default/plain", None)]
    blocked = eviction.events()[1]
    assert (blocked["event-type"], blocked["level"]) == ("eviction-blocked", "WARNING")
    assert "disruption budget db" in blocked["message"]

    cluster.patch(f"{BUDGETS}/db", {"spec": {"minAvailable": 0}})
    poll(lambda: eviction.evicted() == {"plain", "guarded"})


def test_a_node_needs_the_label_and_a_real_mark(eviction):
    eviction.run("a")
    eviction.serve()
    eviction.ask(label="rebooting")
    eviction.settle()
    assert eviction.history() == []
    for marks in (None, "not a mark", DRILL):
        eviction.ask(marks=marks)
        eviction.settle()
    assert (eviction.attempts(), set(eviction.history())) == ([], {(None, "unmarked")})

    eviction.ask(marks=f"{DRILL}\n{MARK}")
    poll(lambda: eviction.evicted() == {"a"})


def test_it_is_off_by_default_and_a_dry_run_only_reports(eviction):
    eviction.run("a")
    server = eviction.serve("kubernetes.enabled=true", evict=False)
    eviction.ask()
    eviction.settle()
    server.stop()
    server = eviction.serve("dry_run=true")
    eviction.settle()
    (event,) = eviction.events()
    assert event["message"].startswith("dry run: would evict default/a")
    assert eviction.attempts() == []

    server.stop()
    eviction.serve()
    poll(lambda: eviction.evicted() == {"a"})
    assert [each["detail"]["dry_run"] for each in eviction.events()] == [True, False]


def test_a_missing_right_is_named(eviction, account, cluster):
    eviction.run("a")
    eviction.stack.callback(account.install, evict=True)
    account.install(evict=False)
    eviction.serve()
    eviction.ask()
    eviction.settle()
    assert eviction.history() == [(None, "forbidden")]
    assert 'cannot list resource "pods"' in eviction.events()[0]["message"]

    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/sickbay-fleet"
    cluster.patch(role, [{"op": "add", "path": "/rules/-", "value": rule}], kind="json")
    poll(lambda: ("default/a", "forbidden") in eviction.history())
    assert 'cannot create resource "pods/eviction"' in eviction.events()[-1]["message"]
    assert eviction.evicted() == set()

    account.install(evict=True)
    poll(lambda: eviction.evicted() == {"a"})


def test_a_pod_that_is_replaced_meanwhile_is_spared(eviction, cluster):
    def replace(request):
        if request.method == "POST":
            cluster.discard(pod_path("a", "default"))
            eviction.run("a", node="n2")

    eviction.run("a")
    eviction.relay.intercept = replace
    eviction.serve()
    eviction.ask()
    eviction.settle()
    assert ([each.status for each in eviction.attempts()], eviction.evicted()) == ([409], set())
    assert eviction.history() == [("default/a", None)]


def test_a_node_that_is_back_in_service_meanwhile_keeps_its_new_work(eviction):
    def come_back(request):
        if "/pods?" in request.path:
            eviction.ask(None, None, None)
            eviction.run("new")

    eviction.relay.intercept = come_back
    eviction.serve()
    eviction.ask()
    eviction.settle()
    assert [pod.name for pod in eviction.cluster.pods()] == ["new"]
    assert (eviction.attempts(), eviction.history()) == ([], [])


def test_an_eviction_is_on_record_first_and_once_despite_kill_9_and_replicas(eviction):
    def kill(request):
        if request.method == "POST":
            server.kill()
            return 503, {}, ""
        return None

    eviction.run("a", "b")
    server = eviction.serve()
    eviction.relay.intercept = kill
    eviction.ask()
    poll(lambda: any(each.status for each in eviction.attempts()))
    eviction.relay.intercept = None

    with eviction.serve(evict=False):
        assert (eviction.history(), eviction.evicted()) == ([("default/a", None)], set())
    eviction.ask(label=None)
    eviction.serve()
    eviction.serve()
    eviction.ask()
    poll(lambda: eviction.evicted() == {"a", "b"})
    assert eviction.history() == [("default/a", None), ("default/b", None)]
