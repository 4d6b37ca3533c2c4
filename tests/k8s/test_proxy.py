"""The agent in front of the vendor's device plugin, with a real kubelet."""

import itertools
import time

import grpc
import pytest
import wire
from cluster import DEVICE_PLUGINS, GPU_RESOURCE, PROXY_SOCKET, Vendor, poll

from harness import GPU, xid

PROXY = "kubernetes.proxy_device_plugin=true"
MIG_RESOURCE = "nvidia.com/mig-1g.10gb"
PLUGIN = "/v1beta1.DevicePlugin/"
ANY_TAINT = [{"operator": "Exists"}]


@pytest.fixture
def real(kubelet, enrol):
    return enrol(kubelet, add=False)


@pytest.fixture
def vendor(real, tmp_path):
    with Vendor(tmp_path, {GPU_RESOURCE: real.uuids}, PROXY_SOCKET) as vendor:
        yield vendor


def offers(member, count, resource=GPU_RESOURCE):
    return member.node_shows(lambda node: node.allocatable(resource) == count)


def devices_of_new_pod(cluster, name, count, tolerations=ANY_TAINT):
    cluster.run_pod(name, {GPU_RESOURCE: count}, tolerations)
    assert poll(lambda: (phase := cluster.pod(name).phase) != "Pending" and phase) == "Running"
    return sorted(cluster.pod(name).env["NVIDIA_VISIBLE_DEVICES"].split(","))


def front_socket():
    (path,) = (path for path in PROXY_SOCKET.parent.glob("*.sock") if len(path.stem) == 16)
    return path


def test_exactly_the_bad_gpu_goes_with_its_replicas_and_mig_devices(real, tmp_path):
    first, second, third, fourth = real.node.gpus
    real.node.gpus[third] |= {"mig0": "MIG-a", "mig2": "MIG-b", "mig6": "MIG-c"}
    real.node.gpus[fourth] |= {"mig1": "MIG-d"}
    resources = {
        GPU_RESOURCE: [f"{uuid}::{i}" for uuid in real.uuids[:2] for i in range(5)],
        MIG_RESOURCE: ["MIG-a", "MIG-b", "MIG-c::0", "MIG-c::1", "MIG-d"],
    }

    def allocatable(gpus, migs):
        node = real.node_shows(
            lambda n: (n.allocatable(), n.allocatable(MIG_RESOURCE)) == (gpus, migs)
        )
        assert (node.capacity(), node.capacity(MIG_RESOURCE)) == (10, 5)

    real.join(PROXY)
    with Vendor(tmp_path, resources, PROXY_SOCKET).start() as vendor:
        allocatable(10, 5)
        real.lose(second)
        allocatable(5, 5)
        real.lose(third)
        allocatable(5, 1)
        assert real.metric("gpus_withdrawn") == 2

        # A lost GPU cannot be asked for its MIG devices, so they must be remembered.
        real.stop()
        allocatable(0, 0)
        real.start(PROXY)
        allocatable(5, 1)

        real.find(second)
        real.find(third)
        allocatable(10, 5)
        assert vendor.starts == 1
    told = [event["event-type"] for event in real.events("action-")]
    assert (told.count("action-withdraw"), told.count("action-restore")) == (2, 2)


def test_our_verdict_stands_only_for_a_gpu_that_we_can_see(real, tmp_path):
    real.join(PROXY)
    with Vendor(
        tmp_path, {GPU_RESOURCE: [*real.uuids, "GPU-unseen"]}, PROXY_SOCKET
    ).start() as vendor:
        offers(real, 5)
        vendor.condemn(real.uuids[0])
        vendor.condemn("GPU-unseen")
        offers(real, 4)
        real.ask({"command": "pause", "for_ms": 60000})
        offers(real, 3)
        real.ask({"command": "resume"})
        offers(real, 4)


def test_a_held_back_finding_withdraws_nothing(cluster, real, vendor):
    taken = {"sickbay/pool": "gpu", "sickbay/mark": "inferred", "sickbay/gpu.xid.inferred": "true"}
    cluster.add_node("other", labels=taken)
    real.join(PROXY)
    vendor.start()
    offers(real, 4)
    real.node.write_log(xid(109))
    real.condition_becomes("Unknown", "HeldBack")
    assert devices_of_new_pod(cluster, "all", 4, ()) == real.uuids


def test_a_dry_run_passes_the_vendors_word_on(cluster, real, vendor):
    real.start(PROXY, "dry_run=true").node.write_log(xid(79))
    poll(PROXY_SOCKET.exists)
    vendor.start()
    assert "would withdraw GPU" in poll(lambda: real.events("action-withdraw"))[0]["message"]
    offers(real, 4)
    vendor.condemn(real.uuids[1])
    offers(real, 3)
    assert real.uuids[0] in devices_of_new_pod(cluster, "rest", 3)


def test_it_survives_restarts_in_any_order(cluster, real, vendor):
    real.join(PROXY).node.write_log(xid(79))
    vendor.start()
    offers(real, 3)
    parts = {
        "kubelet": (cluster.stop_kubelet, cluster.start_kubelet),
        "vendor": (vendor.kill, vendor.start),
        "agent": (real.kill, lambda: real.start(PROXY)),
    }
    for order in itertools.permutations(parts):
        for name in order:
            parts[name][0]()
        for name in order:
            parts[name][1]()
            if name == "kubelet" and order[-1] != name:
                offers(real, 0)
        poll(lambda: real.coverage("device_plugin").get("detail") == "4 devices")
        time.sleep(1.2)  # so that the Node is of this kubelet
        offers(real, 3)
    assert devices_of_new_pod(cluster, "rest", 3) == real.uuids[1:]


def test_the_vendor_is_not_restarted_while_it_could_not_start(cluster, real, vendor):
    real.join(PROXY)
    vendor.start()
    offers(real, 4)
    real.lose()
    vendor.lose()
    offers(real, 3)

    cluster.stop_kubelet()
    cluster.start_kubelet()
    assert not (DEVICE_PLUGINS / "nvidia-gpu.sock").exists()
    offers(real, 3)
    real.stop()
    offers(real, 0)
    real.start(PROXY)
    offers(real, 3)

    assert (vendor.running, vendor.starts) == (True, 1)
    assert devices_of_new_pod(cluster, "one", 1)[0] in real.uuids[1:]
    assert "GetPreferredAllocation" in vendor.calls


def test_a_vendor_that_changes_its_resources_or_leaves_us(real, vendor, tmp_path):
    real.join(PROXY)
    vendor.start()
    offers(real, 4)
    vendor.reconfigure({f"{GPU_RESOURCE}.shared": [f"{uuid}::0" for uuid in real.uuids]})
    offers(real, 4, f"{GPU_RESOURCE}.shared")
    offers(real, 0)

    vendor.stop()
    with Vendor(tmp_path / "direct", {f"{GPU_RESOURCE}.shared": ["a", "b"]}).start():
        assert "KUBELET_SOCKET" in real.coverage_becomes("device_plugin", "blind")
        assert real.view().allocatable(f"{GPU_RESOURCE}.shared") == 2


def test_calls_are_forwarded_and_a_preference_is_given_when_the_vendor_has_none(real, vendor):
    real.join(PROXY)
    vendor.start()
    offers(real, 4)
    a, b, c, d = real.uuids

    def prefer():
        request = {1: [{1: [a, b, c, d], 2: [b], 3: 2}, {1: [c], 3: 1}]}
        answer = wire.call(front_socket(), PLUGIN + "GetPreferredAllocation", request, answer_s=20)
        return [sorted(each.texts(1)) for each in answer.messages(1)]

    assert prefer() == [[b, d], [c]]
    for mode in ("fail", "hang"):
        vendor.lose(mode)
        assert prefer() == [[a, b], [c]]

    wire.call(front_socket(), PLUGIN + "PreStartContainer", {1: ["x" * 100] * 3000})
    assert "PreStartContainer" in vendor.calls
    with pytest.raises(grpc.RpcError, match="unknown device"):
        wire.call(front_socket(), PLUGIN + "Allocate", {1: {1: "GPU-other"}})


def test_bad_registrations_are_refused_with_their_cause(real, vendor):
    real.join(PROXY)
    poll(PROXY_SOCKET.exists)
    good = {1: "v1beta1", 2: "none.sock", 3: GPU_RESOURCE}
    for change, cause in [
        ({}, "cannot connect"),
        ({1: "v2"}, "only version v1beta1"),
        ({2: "../pod-resources/kubelet.sock"}, "under device-plugins"),
        ({2: "sickbay/registration.sock"}, "under device-plugins"),
        ({3: "x" * 5000}, "not a registration"),
        ({3: "x" * (17 << 20)}, "CANCELLED"),
    ]:
        with pytest.raises(grpc.RpcError, match=cause):
            wire.call(PROXY_SOCKET, "/v1beta1.Registration/Register", good | change)
    vendor.start()
    offers(real, 4)


def test_scope_gpu_taints_only_for_what_is_not_confined_to_withdrawn_gpus(cluster, real, vendor):
    real.join(PROXY, "kubernetes.scope=gpu")
    vendor.start()
    offers(real, 4)
    real.node.write_log(xid(79))
    real.condition_becomes("True")
    assert not offers(real, 3).taints
    assert devices_of_new_pod(cluster, "rest", 3, ()) == real.uuids[1:]

    real.stop()
    real.start(PROXY, "kubernetes.scope=gpu").coverage_becomes("device_plugin", "ok")
    assert "Tainted" not in real.reasons()
    real.node.write_log("nvme nvme0: Removing after probe failure status: -19")
    real.gets_tainted()


def test_scope_gpu_taints_when_the_vendor_does_not_come_through_us(real, tmp_path):
    real.join(PROXY, "kubernetes.scope=gpu")
    with Vendor(tmp_path, {GPU_RESOURCE: real.uuids}).start():
        offers(real, 4)
        real.node.write_log(xid(79))
        real.gets_tainted()


def test_the_pods_on_a_bad_gpu_are_named_once_even_with_no_proxy(cluster, real, tmp_path):
    real.join()
    with Vendor(tmp_path, {GPU_RESOURCE: real.uuids}).start():
        offers(real, 4)
        assert real.uuids[0] not in devices_of_new_pod(cluster, "lucky", 3)
        assert devices_of_new_pod(cluster, "unlucky", 1) == real.uuids[:1]
        real.node.write_log(xid(79))

        def warnings(pod):
            return [e for e in cluster.events("Pod", pod) if e["reason"] == "GPUUnreachable"]

        real.finds(xid=79, pods=["default/unlucky"])
        assert "Pod:  default/unlucky" in real.node.run("status").out
        (event,) = poll(lambda: warnings("unlucky"))
        assert (event["type"], event["involvedObject"]["uid"]) == (
            "Warning",
            cluster.pod("unlucky").uid,
        )
        assert GPU in event["message"]

        real.stop()
        real.start().finds(xid=79, pods=["default/unlucky"])
        time.sleep(0.5)
        assert (len(warnings("unlucky")), warnings("lucky")) == (1, [])


def test_a_gpu_that_has_moved_to_another_address_is_still_withdrawn(real, vendor):
    moved = "0000:5b:00.0"
    real.join(PROXY).stop()
    real.node.unplug(GPU)
    real.node.plug(moved)
    real.node.gpus[moved] = real.node.gpus.pop(GPU)
    real.node.boot()
    real.start(PROXY).node.write_log(xid(79, gpu=moved))
    vendor.start()
    offers(real, 3)


def test_gpus_are_offered_while_the_api_server_hangs_and_a_dry_runs_place_is_gone(
    real, vendor, relay
):
    real.connect_to(relay.port)
    real.start(PROXY, "dry_run=true").node.write_log(xid(109))
    poll(lambda: real.events("budget-granted"))
    real.stop()

    relay.intercept = lambda request: time.sleep(60)
    real.start(PROXY)
    vendor.start()
    assert real.node_shows(lambda node: node.allocatable()).allocatable() == 4
    assert real.coverage("kubernetes")["state"] != "blind"  # the first request is still out


def test_a_pod_is_warned_of_a_drivers_fault_once_the_api_server_is_back(
    cluster, real, vendor, relay
):
    real.connect_to(relay.port)
    real.join(PROXY)
    vendor.start()
    offers(real, 4)
    devices_of_new_pod(cluster, "train", 1)
    real.stop()
    relay.down()
    real.node.driver["nvmlInit_v2"] = 18
    real.start(PROXY).finds(rule="driver.mismatch", pods=["default/train"])
    relay.up()
    poll(lambda: "GPUDriverFailed" in {event["reason"] for event in cluster.events("Pod", "train")})
