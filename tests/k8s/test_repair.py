"""Repair on a real Kubernetes, with the chart's rights. The commands only write to a file."""

import time
from contextlib import ExitStack

import pytest
from cluster import GPU_RESOURCE, PROXY_SOCKET, FakePlugin, pod_path, poll, version
from k8s_node import OUR_TAINT
from test_evict import BUDGETS, Account
from test_proxy import PROXY, devices_of_new_pod, offers

from fake_repair import DOUBLE_BIT, OFF_THE_BUS, FakeRepair
from fleet import Server
from harness import GPU

EVICT = ("repair.evict=true", "repair.evict_after=0")
RESET = f"reset {GPU}"


@pytest.fixture(scope="module")
def rights(cluster, chart):
    cluster.install_chart("--set", "settings.repair.reboot=true")
    yield
    cluster.install_chart("--reset-values")


@pytest.fixture
def fakes(cluster, rights, k8s_nodes):
    def make(name, **options):
        k8s_node = k8s_nodes(name, **options)
        if options.get("add", True):  # the pod that its token is bound to stands for a DaemonSet's
            status = f"{pod_path(f'token-{name}', 'sickbay')}/status"
            cluster.patch(status, {"status": {"phase": "Succeeded"}})
        return FakeRepair(k8s_node)

    return make


@pytest.fixture
def server(cluster, rights, tmp_path):
    account = Account(cluster, tmp_path)
    kubeconfig = cluster.kubeconfig(tmp_path / "kubeconfig", account.token)
    settings = (f"kubernetes.kubeconfig={kubeconfig}", "fleet.interval=200ms", "fleet.evict=true")
    with ExitStack() as stack:
        stack.callback(cluster.kubectl, "delete", "-f", account.manifests[True])
        stack.callback(cluster.discard, f"{BUDGETS}/db")
        server = stack.enter_context(Server(tmp_path, tmp_path / "fleet.db"))
        yield server.start(*(f"--set={setting}" for setting in settings))


def holds_repair_slot(node):
    return node["metadata"]["labels"].get("sickbay/repair", "waiting") != "waiting"


def test_a_diskless_node_reboots_once_and_remembers_it(fakes, cluster):
    fake = fakes("n1")
    settings = (*fake.settings("reboot"), "repair.attempts=1")
    n1 = fake.agent.start_healthy(*settings)
    cluster.run_pod("train", nodeName="n1")
    fake.node.write_log(OFF_THE_BUS)
    fake.wait_for_event("the reboot waits: the node is in use by default/train")
    assert "sickbay/evict" not in n1.view().annotations

    fake.hold()
    cluster.discard(pod_path("train", "default"))
    fake.has_run("reboot")
    labels = n1.view().labels
    assert (labels["sickbay/repair"], labels["sickbay/attempts"]) == ("rebooting", "1")
    fake.release()
    fake.boot(*settings, diskless=True)
    assert "sickbay/repair" not in n1.is_back_in_service().labels

    fake.node.write_log(OFF_THE_BUS)
    assert fake.wait_for_handover().endswith("has used all its attempts for 7 days")
    assert fake.ran == ["reboot"]


def test_repair_waits_for_a_cordon_and_for_another_nodes_repair(fakes, cluster):
    fake = fakes("n1")
    n1 = fake.agent.start_healthy(*fake.settings("reset"))
    cluster.add_node("n2", labels={"sickbay/repair": "rebooting"})
    cluster.kubectl("cordon", "n1")
    fake.node.write_log(DOUBLE_BIT)
    fake.wait_for_event("the reset waits: somebody else has cordoned the node")
    cluster.kubectl("uncordon", "n1")
    fake.wait_for_event("as many nodes as repair.nodes allows are in repair")

    n1.kill()
    n1.start(*fake.settings("reset"))
    assert fake.ran == []
    cluster.discard("/api/v1/nodes/n2")
    fake.has_run(RESET)
    n1.is_back_in_service()


def test_only_the_bad_gpus_pod_is_evicted_and_not_against_its_budget(
    cluster, kubelet, fakes, server, tmp_path
):
    fake = fakes(kubelet, add=False)
    settings = (*fake.settings("reset"), *EVICT, PROXY, "repair.scope=gpu", "kubernetes.scope=gpu")
    real_node = fake.agent.start_healthy(*settings)
    with FakePlugin(tmp_path, {GPU_RESOURCE: real_node.uuids}, PROXY_SOCKET).start():
        offers(real_node, 4)
        # Any GPU may be the one left: the agent chooses if the plugin takes over 3 seconds.
        taken = devices_of_new_pod(cluster, "unaffected", 3)
        (bad,) = (pci for pci, gpu in fake.node.gpus.items() if gpu["uuid"] not in taken)
        assert devices_of_new_pod(cluster, "affected", 1) == [fake.node.gpus[bad]["uuid"]]
        cluster.give_controller("affected")
        cluster.patch(pod_path("affected", "default"), {"metadata": {"labels": {"app": "db"}}})
        budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
        cluster.post(BUDGETS, {"metadata": {"name": "db"}, "spec": budget})

        fake.node.write_log(DOUBLE_BIT.replace(GPU[:-2], bad[:-2]))
        node = real_node.node_shows(lambda node: "sickbay/evict" in node.annotations)
        assert node.annotations["sickbay/evict"] == "default/affected"
        assert OUR_TAINT not in node.taints
        real_node.wait_for_events("action-evict")
        real_node.kill()
        real_node.start(*settings)
        time.sleep(2)
        assert (fake.ran, cluster.pod("affected").phase) == ([], "Running")

        cluster.patch(f"{BUDGETS}/db", {"spec": {"minAvailable": 0}})
        fake.has_run(f"reset {bad}")
        assert [pod.name for pod in cluster.pods() if pod.phase == "Running"] == ["unaffected"]
        assert len(real_node.events("action-evict")) == 1
        poll(lambda: "sickbay/evict" not in real_node.is_back_in_service().annotations)


def test_a_pod_that_may_not_be_evicted_is_named_and_nothing_is_evicted_for_it(
    cluster, kubelet, fakes, server
):
    fake = fakes(kubelet, add=False)
    cluster.kubeconfig(fake.agent.kubeconfig, cluster.token)  # a token's own pod would be evicted
    cluster.discard(pod_path(f"token-{kubelet}", "sickbay"))
    settings = (*fake.settings("reboot"), *EVICT)
    real_node = fake.agent.start_healthy(*settings)
    for name, medium in {"bare": "Memory", "disk": "", "memory": "Memory"}.items():
        cluster.run_pod(name, volumes=[{"name": "v", "emptyDir": {"medium": medium}}])
        poll(lambda name=name: cluster.pod(name).node)
        if name != "bare":
            cluster.give_controller(name)
    before = real_node.view().raw

    fake.node.write_log(OFF_THE_BUS)
    waits = "the reboot waits: nothing is evicted until these pods end: "
    bare = "default/bare (it has no controller, and repair.evict_no_controller is off)"
    disk = "default/disk (it has an emptyDir on disk, and repair.evict_empty_dir is off)"
    message = f"{waits}{bare}, {disk}"
    assert fake.wait_for_event(message)["level"] == "WARNING"
    assert real_node.status().node["repair_waiting"] == message
    (event,) = poll(lambda: [e for e in cluster.events("Node", kubelet) if e["message"] == message])
    assert (event["reason"], event["type"]) == ("RepairWaiting", "Warning")

    real_node.stop()
    real_node.start(*settings, "repair.evict_empty_dir=true")
    real_node.shows(lambda result: result.node.get("repair_waiting") == waits + bare)
    assert not any("deletionTimestamp" in pod.raw["metadata"] for pod in cluster.pods())
    last = version(real_node.view().raw)

    real_node.stop()
    real_node.start(*settings, "repair.evict_empty_dir=true", "repair.evict_no_controller=true")
    claimed = cluster.first_change(real_node.path, version(before), holds_repair_slot)
    assert version(claimed) > last
    fake.has_run("reboot")
    assert all(pod.phase in ("Succeeded", "Failed") for pod in cluster.pods())


def test_a_reboot_taints_a_node_that_had_lost_only_a_gpu(kubelet, fakes, tmp_path):
    fake = fakes(kubelet, add=False)
    real_node = fake.agent.start_healthy(*fake.settings("reboot"), PROXY, "kubernetes.scope=gpu")
    with FakePlugin(tmp_path, {GPU_RESOURCE: real_node.uuids}, PROXY_SOCKET).start():
        offers(real_node, 4)
        fake.node.write_log(DOUBLE_BIT)
        real_node.gets_tainted()
