"""Inferred findings take nodes out only within the budget."""

import time
from concurrent.futures import ThreadPoolExecutor

from cluster import poll
from k8s_node import TaintWatch, count_reasons, nodes_by_reason

from harness import wait_until, xid

FATAL_PCIE = (
    "pcieport 0000:17:00.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible"
)


def test_forty_agents_with_one_inferred_fault_settle_within_the_budget(cluster, k8s_nodes):
    nodes = [k8s_nodes(f"n{i}", gpus=1) for i in range(40)]
    for k8s_node in nodes:
        k8s_node.spawn()
    poll(lambda: count_reasons(cluster) == {"GPUsFit": 40})
    taints = TaintWatch(cluster)

    for k8s_node in nodes:
        k8s_node.node.write_log(xid(109))
    # On a busy machine the agents collide more often, and each collision doubles their wait.
    wait_until(lambda: count_reasons(cluster) == {"GPUNeedsReset": 2, "HeldBack": 38}, timeout=130)
    out = nodes_by_reason(cluster)["GPUNeedsReset"]
    poll(lambda: len(taints.changes) >= 2)
    time.sleep(8)  # in which all the others ask again
    assert sorted(taints.changes) == [(name, True) for name in out]
    assert taints.is_alive()

    others = [k8s_node for k8s_node in nodes if k8s_node.name not in out]
    held = others[0]
    assert held.status().finding(xid=109)["held_back"]
    assert held.view().condition("GPUUnhealthy")["status"] == "Unknown"
    assert (held.metric("held_back"), held.metric("tainted")) == (1, 0)
    # An agent whose first count timed out gives that as the cause.
    causes = (k8s_node.wait_for_events("budget-held-back")[0]["message"] for k8s_node in others)
    assert any("of a pool of 40" in cause for cause in causes)

    # Certain findings do not wait, however many they are.
    certain = others[:5]
    for k8s_node in certain:
        k8s_node.node.write_log(xid(79))
    expected = {"GPUNeedsReset": 2, "GPUUnreachable": 5, "HeldBack": 33}
    poll(lambda: count_reasons(cluster) == expected)
    poll(lambda: certain[0].metric("budget_exceeded") == 1)
    assert not certain[0].status().finding(xid=109)["held_back"]


def fill_pool(cluster, count, pool="gpu", place=None, ready=True):
    labels = {"sickbay/pool": pool}
    if place:
        labels |= {"sickbay/mark": "inferred", f"sickbay/{place}.inferred": "true"}
    names = [f"{pool}-{place}-{ready}-{i}".lower() for i in range(count)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda name: cluster.add_node(name, labels=labels, ready=ready), names))
    return names


def test_one_rule_has_half_the_budget_and_a_place_that_comes_free_is_taken(cluster, k8s_node):
    fill_pool(cluster, 5)
    fill_pool(cluster, 3, "cpu", "pcie.fatal")
    (first, _) = fill_pool(cluster, 2, place="gpu.xid")
    k8s_node.start_healthy("kubernetes.cordon=true").node.write_log(xid(109))
    k8s_node.condition_becomes("Unknown", "HeldBack")
    assert k8s_node.view().raw["spec"] == {}

    cluster.discard(f"/api/v1/nodes/{first}")
    fill_pool(cluster, 1, place="nic.failed")
    assert k8s_node.gets_tainted().labels["sickbay/gpu.xid.inferred"] == "true"


def test_another_rule_may_have_the_other_half(cluster, k8s_node):
    fill_pool(cluster, 5)
    fill_pool(cluster, 2, place="gpu.xid")
    k8s_node.start_healthy().node.write_log(xid(109), FATAL_PCIE)
    assert k8s_node.gets_tainted().labels["sickbay/rule"] == "pcie.fatal"


def test_nodes_that_are_off_do_not_enlarge_the_pool(cluster, k8s_node):
    fill_pool(cluster, 8, ready=False)
    fill_pool(cluster, 1, place="nic.failed")
    k8s_node.start_healthy().node.write_log(xid(109))
    k8s_node.condition_becomes("Unknown", "HeldBack")
    assert "of a pool of 2" in k8s_node.wait_for_events("budget-held-back")[0]["message"]


def test_an_agent_that_counts_too_many_marks_removes_its_own_and_never_taints(
    cluster, k8s_node, relay
):
    k8s_node.connect_to(relay.port)
    k8s_node.start_healthy()
    others = []

    def race(request):
        if b"gpu.xid.inferred" in request.body and not others:
            others.extend(fill_pool(cluster, 1, place="gpu.xid"))

    relay.intercept = race
    k8s_node.node.write_log(xid(109))
    k8s_node.condition_becomes("Unknown", "HeldBack")
    k8s_node.node_shows(lambda node: "sickbay/mark" not in node.labels)
    assert others and not [request for request in relay.requests if b'"taints"' in request.body]
    counted = [request for request in relay.requests if "sickbay/mark" in request.path]
    assert all("PartialObjectMetadataList" in request.accept for request in counted)
    assert not any("resourceVersion" in request.path for request in counted)


def test_a_count_that_cannot_be_read_holds_the_finding_back(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_healthy()
    relay.intercept = lambda request: (500, {}, {}) if "labelSelector" in request.path else None
    k8s_node.node.write_log(xid(109))
    k8s_node.condition_becomes("Unknown", "HeldBack")
    assert not k8s_node.view().taints
    relay.intercept = None
    k8s_node.gets_tainted()


def test_marks_are_counted_past_the_first_page(cluster, k8s_node):
    fill_pool(cluster, 260, place="nic.failed")
    k8s_node.start_healthy().node.write_log(xid(109))
    k8s_node.condition_becomes("Unknown", "HeldBack")
    assert (
        "pool of 261, others have 260" in k8s_node.wait_for_events("budget-held-back")[0]["message"]
    )


def test_a_reboot_does_not_take_out_a_node_that_was_held_back(cluster, k8s_node):
    (other,) = fill_pool(cluster, 1, place="gpu.xid")
    k8s_node.start_healthy().node.write_log(xid(109))
    k8s_node.condition_becomes("Unknown", "HeldBack")
    k8s_node.stop()
    cluster.discard(f"/api/v1/nodes/{other}")
    k8s_node.node.boot()
    k8s_node.start("recovery.probation=3s").condition_becomes("False")
    assert k8s_node.events("budget-granted") == []


def test_a_node_that_is_created_again_asks_for_its_place_again(cluster, k8s_node):
    cluster.kubeconfig(k8s_node.kubeconfig, cluster.token)
    k8s_node.start_healthy().node.write_log(xid(109))
    k8s_node.gets_tainted()
    cluster.discard(k8s_node.path)
    fill_pool(cluster, 1, place="gpu.xid")
    cluster.add_node(k8s_node.name)
    k8s_node.condition_becomes("Unknown", "HeldBack")


def test_a_pending_mark_that_is_refused_is_retried_more_slowly_and_reported(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    k8s_node.start_healthy()
    denied = (403, {}, {"message": "a webhook says no"})
    relay.intercept = lambda request: denied if b"gpu.xid.inferred" in request.body else None
    k8s_node.node.write_log(xid(109))
    first, _, third = poll(
        lambda: (no := [r for r in relay.requests if r.status == 403])[2:] and no
    )
    assert third.time - first.time >= 2 + 4
    told = [e["event-type"] for e in k8s_node.events("source-") if "kubernetes" in e["message"]]
    assert told == ["source-blind"]


def test_conditions_that_are_refused_do_not_block_the_taint(k8s_node, relay):
    k8s_node.connect_to(relay.port)
    relay.intercept = lambda request: (403, {}, {}) if "/status" in request.path else None
    k8s_node.start().node.write_log(xid(109))
    k8s_node.gets_tainted()
