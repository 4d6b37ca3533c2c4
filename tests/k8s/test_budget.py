"""Inferred findings take nodes out only within the budget."""

import time
from concurrent.futures import ThreadPoolExecutor

from cluster import poll
from member import Taints

from harness import xid

FATAL_PCIE = (
    "pcieport 0000:17:00.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible"
)


def standings(cluster):
    """The nodes under each reason that GPUUnhealthy gives."""
    found = {}
    for node in cluster.get("/api/v1/nodes")["items"]:
        reasons = (c["reason"] for c in node["status"]["conditions"] if c["type"] == "GPUUnhealthy")
        found.setdefault(next(reasons, None), []).append(node["metadata"]["name"])
    return found


def counts(cluster):
    time.sleep(0.2)
    return {reason: len(names) for reason, names in standings(cluster).items()}


def test_forty_agents_with_one_inferred_fault_settle_within_the_budget(cluster, enrol):
    members = [enrol(f"n{i}", gpus=1) for i in range(40)]
    for member in members:
        member.spawn()
    poll(lambda: counts(cluster) == {"GPUsFit": 40})
    taints = Taints(cluster)

    began = time.monotonic()
    for member in members:
        member.node.write_log(xid(109))
    poll(lambda: counts(cluster) == {"GPUNeedsReset": 2, "HeldBack": 38})
    assert time.monotonic() - began < 15
    out = standings(cluster)["GPUNeedsReset"]
    time.sleep(8)  # in which all the others ask again
    assert sorted(taints.changes) == [(name, True) for name in out]

    held = next(member for member in members if member.name not in out)
    assert held.status().finding(xid=109)["held_back"]
    assert held.view().condition("GPUUnhealthy")["status"] == "Unknown"
    assert (held.metric("held_back"), held.metric("tainted")) == (1, 0)
    assert "of a pool of 40" in held.events("budget-held-back")[0]["message"]

    # Certain findings do not wait, however many they are.
    certain = [member for member in members if member.name not in out][:5]
    for member in certain:
        member.node.write_log(xid(79))
    poll(lambda: counts(cluster) == {"GPUNeedsReset": 2, "GPUUnreachable": 5, "HeldBack": 33})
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


def test_one_rule_has_half_the_budget_and_a_place_that_comes_free_is_taken(cluster, member):
    fill_pool(cluster, 5)
    fill_pool(cluster, 3, "cpu", "pcie.fatal")
    (first, _) = fill_pool(cluster, 2, place="gpu.xid")
    member.join("kubernetes.cordon=true").node.write_log(xid(109))
    member.condition_becomes("Unknown", "HeldBack")
    assert member.view().raw["spec"] == {}

    cluster.discard(f"/api/v1/nodes/{first}")
    fill_pool(cluster, 1, place="nic.failed")
    assert member.gets_tainted().labels["sickbay/gpu.xid.inferred"] == "true"


def test_another_rule_may_have_the_other_half(cluster, member):
    fill_pool(cluster, 5)
    fill_pool(cluster, 2, place="gpu.xid")
    member.join().node.write_log(xid(109), FATAL_PCIE)
    assert member.gets_tainted().labels["sickbay/rule"] == "pcie.fatal"


def test_nodes_that_are_off_do_not_enlarge_the_pool(cluster, member):
    fill_pool(cluster, 8, ready=False)
    fill_pool(cluster, 1, place="nic.failed")
    member.join().node.write_log(xid(109))
    member.condition_becomes("Unknown", "HeldBack")
    assert "of a pool of 2" in member.events("budget-held-back")[0]["message"]


def test_whoever_finds_the_count_over_steps_back_without_having_tainted(cluster, member, relay):
    member.connect_to(relay.port)
    member.join()
    rivals = []

    def race(request):
        if b"gpu.xid.inferred" in request.body and not rivals:
            rivals.extend(fill_pool(cluster, 1, place="gpu.xid"))

    relay.intercept = race
    member.node.write_log(xid(109))
    member.condition_becomes("Unknown", "HeldBack")
    member.node_shows(lambda node: "sickbay/mark" not in node.labels)
    assert rivals and not [request for request in relay.requests if b'"taints"' in request.body]
    counted = [request for request in relay.requests if "sickbay/mark" in request.path]
    assert all("PartialObjectMetadataList" in request.accept for request in counted)
    assert not any("resourceVersion" in request.path for request in counted)


def test_a_count_that_cannot_be_read_holds_the_finding_back(member, relay):
    member.connect_to(relay.port)
    member.join()
    relay.intercept = lambda request: (500, {}, {}) if "labelSelector" in request.path else None
    member.node.write_log(xid(109))
    member.condition_becomes("Unknown", "HeldBack")
    assert not member.view().taints
    relay.intercept = None
    member.gets_tainted()


def test_marks_are_counted_past_the_first_page(cluster, member):
    fill_pool(cluster, 260, place="nic.failed")
    member.join().node.write_log(xid(109))
    member.condition_becomes("Unknown", "HeldBack")
    assert "pool of 261, others have 260" in member.events("budget-held-back")[0]["message"]


def test_a_reboot_does_not_take_out_a_node_that_was_held_back(cluster, member):
    (other,) = fill_pool(cluster, 1, place="gpu.xid")
    member.join().node.write_log(xid(109))
    member.condition_becomes("Unknown", "HeldBack")
    member.stop()
    cluster.discard(f"/api/v1/nodes/{other}")
    member.node.boot()
    member.start("recovery.probation=3s").condition_becomes("False")
    assert member.events("budget-granted") == []


def test_a_node_that_is_made_anew_asks_for_its_place_again(cluster, member):
    cluster.kubeconfig(member.kubeconfig, cluster.token)
    member.join().node.write_log(xid(109))
    member.gets_tainted()
    cluster.discard(member.path)
    fill_pool(cluster, 1, place="gpu.xid")
    cluster.add_node(member.name)
    member.condition_becomes("Unknown", "HeldBack")


def test_a_stake_that_is_refused_backs_off_and_stays_in_view(member, relay):
    member.connect_to(relay.port)
    member.join()
    denied = (403, {}, {"message": "a webhook says no"})
    relay.intercept = lambda request: denied if b"gpu.xid.inferred" in request.body else None
    member.node.write_log(xid(109))
    first, _, third = poll(
        lambda: (no := [r for r in relay.requests if r.status == 403])[2:] and no
    )
    assert third.time - first.time >= 2 + 4
    told = [e["event-type"] for e in member.events("source-") if "kubernetes" in e["message"]]
    assert told == ["source-blind"]


def test_conditions_that_are_refused_do_not_stand_in_the_way(member, relay):
    member.connect_to(relay.port)
    relay.intercept = lambda request: (403, {}, {}) if "/status" in request.path else None
    member.start().node.write_log(xid(109))
    member.gets_tainted()
