"""The agent in front of the vendor's device plugin, with a real kubelet."""

import itertools
import time

import grpc
import pytest
import wire
from cluster import DEVICE_PLUGINS, GPU_RESOURCE, PROXY_SOCKET, FakePlugin, poll

from harness import GPU, xid

PROXY = "kubernetes.proxy_device_plugin=true"
MIG_RESOURCE = "nvidia.com/mig-1g.10gb"
PLUGIN = "/v1beta1.DevicePlugin/"
ANY_TAINT = [{"operator": "Exists"}]


@pytest.fixture
def real_node(kubelet, k8s_nodes):
    return k8s_nodes(kubelet, add=False)


@pytest.fixture
def fake_plugin(real_node, tmp_path):
    with FakePlugin(tmp_path, {GPU_RESOURCE: real_node.uuids}, PROXY_SOCKET) as fake_plugin:
        yield fake_plugin


def offers(k8s_node, count, resource=GPU_RESOURCE):
    return k8s_node.node_shows(lambda node: node.allocatable(resource) == count)


def devices_of_new_pod(cluster, name, count, tolerations=ANY_TAINT):
    cluster.run_pod(name, {GPU_RESOURCE: count}, tolerations)
    assert poll(lambda: (phase := cluster.pod(name).phase) != "Pending" and phase) == "Running"
    return sorted(cluster.pod(name).env["NVIDIA_VISIBLE_DEVICES"].split(","))


def resource_socket():
    (path,) = (path for path in PROXY_SOCKET.parent.glob("*.sock") if len(path.stem) == 16)
    return path


def test_exactly_the_bad_gpu_goes_with_its_replicas_and_mig_devices(real_node, tmp_path):
    first, second, third, fourth = real_node.node.gpus
    real_node.node.gpus[third] |= {"mig0": "MIG-a", "mig2": "MIG-b", "mig6": "MIG-c"}
    real_node.node.gpus[fourth] |= {"mig1": "MIG-d"}
    resources = {
        GPU_RESOURCE: [f"{uuid}::{i}" for uuid in real_node.uuids[:2] for i in range(5)],
        MIG_RESOURCE: ["MIG-a", "MIG-b", "MIG-c::0", "MIG-c::1", "MIG-d"],
    }

    def allocatable(gpus, migs):
        node = real_node.node_shows(
            lambda n: (n.allocatable(), n.allocatable(MIG_RESOURCE)) == (gpus, migs)
        )
        assert (node.capacity(), node.capacity(MIG_RESOURCE)) == (10, 5)

    real_node.start_healthy(PROXY)
    with FakePlugin(tmp_path, resources, PROXY_SOCKET).start() as fake_plugin:
        allocatable(10, 5)
        real_node.lose_gpu(second)
        allocatable(5, 5)
        real_node.lose_gpu(third)
        allocatable(5, 1)
        assert real_node.metric("gpus_withdrawn") == 2

        # A lost GPU cannot be asked for its MIG devices, so they must be remembered.
        real_node.stop()
        allocatable(0, 0)
        real_node.start(PROXY)
        allocatable(5, 1)

        real_node.restore_gpu(second)
        real_node.restore_gpu(third)
        allocatable(10, 5)
        assert fake_plugin.starts == 1
    poll(lambda: len(real_node.events("action-restore")) >= 2)
    told = [event["event-type"] for event in real_node.events("action-")]
    assert (told.count("action-withdraw"), told.count("action-restore")) == (2, 2)


def test_our_verdict_applies_only_to_a_gpu_that_we_can_see(real_node, tmp_path):
    real_node.start_healthy(PROXY)
    with FakePlugin(
        tmp_path, {GPU_RESOURCE: [*real_node.uuids, "GPU-unseen"]}, PROXY_SOCKET
    ).start() as fake_plugin:
        offers(real_node, 5)
        fake_plugin.mark_unhealthy(real_node.uuids[0])
        fake_plugin.mark_unhealthy("GPU-unseen")
        offers(real_node, 4)
        real_node.ask({"command": "pause", "for_ms": 60000})
        offers(real_node, 3)
        real_node.ask({"command": "resume"})
        offers(real_node, 4)


def test_a_held_back_finding_withdraws_nothing(cluster, real_node, fake_plugin):
    taken = {"sickbay/pool": "gpu", "sickbay/mark": "inferred", "sickbay/gpu.xid.inferred": "true"}
    cluster.add_node("other", labels=taken)
    real_node.start_healthy(PROXY)
    fake_plugin.start()
    offers(real_node, 4)
    real_node.node.write_log(xid(109))
    real_node.condition_becomes("Unknown", "HeldBack")
    assert devices_of_new_pod(cluster, "all", 4, ()) == real_node.uuids


def test_a_dry_run_passes_on_the_health_that_the_plugin_reports(cluster, real_node, fake_plugin):
    real_node.start(PROXY, "dry_run=true").node.write_log(xid(79))
    poll(PROXY_SOCKET.exists)
    fake_plugin.start()
    assert "would withdraw GPU" in real_node.wait_for_events("action-withdraw")[0]["message"]
    offers(real_node, 4)
    fake_plugin.mark_unhealthy(real_node.uuids[1])
    offers(real_node, 3)
    assert real_node.uuids[0] in devices_of_new_pod(cluster, "rest", 3)


def test_it_survives_restarts_in_any_order(cluster, real_node, fake_plugin):
    real_node.start_healthy(PROXY).node.write_log(xid(79))
    fake_plugin.start()
    offers(real_node, 3)
    parts = {
        "kubelet": (cluster.stop_kubelet, cluster.start_kubelet),
        "vendor": (fake_plugin.kill, fake_plugin.start),
        "agent": (real_node.kill, lambda: real_node.start(PROXY)),
    }
    for order in itertools.permutations(parts):
        for name in order:
            parts[name][0]()
        for name in order:
            parts[name][1]()
            if name == "kubelet" and order[-1] != name:
                offers(real_node, 0)
        poll(lambda: real_node.coverage("device_plugin").get("detail") == "4 devices")
        time.sleep(1.2)  # so that the Node's status comes from this kubelet
        offers(real_node, 3)
    assert devices_of_new_pod(cluster, "rest", 3) == real_node.uuids[1:]


def test_the_plugin_is_not_restarted_while_it_could_not_start(cluster, real_node, fake_plugin):
    real_node.start_healthy(PROXY)
    fake_plugin.start()
    offers(real_node, 4)
    real_node.lose_gpu()
    fake_plugin.lose_gpu()
    offers(real_node, 3)

    cluster.stop_kubelet()
    cluster.start_kubelet()
    assert not (DEVICE_PLUGINS / "nvidia-gpu.sock").exists()
    offers(real_node, 3)
    real_node.stop()
    offers(real_node, 0)
    real_node.start(PROXY)
    offers(real_node, 3)

    assert (fake_plugin.running, fake_plugin.starts) == (True, 1)
    assert devices_of_new_pod(cluster, "one", 1)[0] in real_node.uuids[1:]
    assert "GetPreferredAllocation" in fake_plugin.calls


def test_a_plugin_that_changes_its_resources_or_bypasses_the_proxy(
    real_node, fake_plugin, tmp_path
):
    real_node.start_healthy(PROXY)
    fake_plugin.start()
    offers(real_node, 4)
    fake_plugin.reconfigure({f"{GPU_RESOURCE}.shared": [f"{uuid}::0" for uuid in real_node.uuids]})
    offers(real_node, 4, f"{GPU_RESOURCE}.shared")
    offers(real_node, 0)

    fake_plugin.stop()
    with FakePlugin(tmp_path / "direct", {f"{GPU_RESOURCE}.shared": ["a", "b"]}).start():
        assert "KUBELET_SOCKET" in real_node.coverage_becomes("device_plugin", "blind")
        offers(real_node, 2, f"{GPU_RESOURCE}.shared")


def test_calls_are_forwarded_and_a_preference_is_given_when_the_plugin_has_none(
    real_node, fake_plugin
):
    real_node.start_healthy(PROXY)
    fake_plugin.start()
    offers(real_node, 4)
    a, b, c, d = real_node.uuids

    def prefer():
        request = {1: [{1: [a, b, c, d], 2: [b], 3: 2}, {1: [c], 3: 1}]}
        answer = wire.call(
            resource_socket(), PLUGIN + "GetPreferredAllocation", request, answer_s=20
        )
        return [sorted(each.texts(1)) for each in answer.messages(1)]

    poll(lambda: prefer() == [[b, d], [c]])  # the agent waits only 3 seconds for the plugin
    for mode in ("fail", "hang"):
        fake_plugin.lose_gpu(mode)
        assert prefer() == [[a, b], [c]]

    wire.call(resource_socket(), PLUGIN + "PreStartContainer", {1: ["x" * 100] * 3000})
    assert "PreStartContainer" in fake_plugin.calls
    with pytest.raises(grpc.RpcError, match="unknown device"):
        wire.call(resource_socket(), PLUGIN + "Allocate", {1: {1: "GPU-other"}})


def test_bad_registrations_are_refused_with_their_cause(real_node, fake_plugin):
    real_node.start_healthy(PROXY)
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
    fake_plugin.start()
    offers(real_node, 4)


def test_scope_gpu_taints_only_for_what_is_not_confined_to_withdrawn_gpus(
    cluster, real_node, fake_plugin
):
    real_node.start_healthy(PROXY, "kubernetes.scope=gpu")
    fake_plugin.start()
    offers(real_node, 4)
    real_node.node.write_log(xid(79))
    real_node.condition_becomes("True")
    assert not offers(real_node, 3).taints
    assert devices_of_new_pod(cluster, "rest", 3, ()) == real_node.uuids[1:]

    real_node.stop()
    real_node.start(PROXY, "kubernetes.scope=gpu").coverage_becomes("device_plugin", "ok")
    assert "Tainted" not in real_node.reasons()
    real_node.node.write_log("nvme nvme0: Removing after probe failure status: -19")
    real_node.gets_tainted()


def test_scope_gpu_taints_when_the_plugin_bypasses_the_proxy(real_node, tmp_path):
    real_node.start_healthy(PROXY, "kubernetes.scope=gpu")
    with FakePlugin(tmp_path, {GPU_RESOURCE: real_node.uuids}).start():
        offers(real_node, 4)
        real_node.node.write_log(xid(79))
        real_node.gets_tainted()


def test_the_pods_on_a_bad_gpu_are_named_once_even_with_no_proxy(cluster, real_node, tmp_path):
    real_node.start_healthy()
    with FakePlugin(tmp_path, {GPU_RESOURCE: real_node.uuids}).start():
        offers(real_node, 4)
        assert real_node.uuids[0] not in devices_of_new_pod(cluster, "unaffected", 3)
        assert devices_of_new_pod(cluster, "affected", 1) == real_node.uuids[:1]
        real_node.node.write_log(xid(79))

        def warnings(pod):
            return [e for e in cluster.events("Pod", pod) if e["reason"] == "GPUUnreachable"]

        real_node.finds(xid=79, pods=["default/affected"])
        assert "Pod:  default/affected" in real_node.node.run("status").out
        (event,) = poll(lambda: warnings("affected"))
        assert (event["type"], event["involvedObject"]["uid"]) == (
            "Warning",
            cluster.pod("affected").uid,
        )
        assert GPU in event["message"]

        real_node.stop()
        real_node.start().finds(xid=79, pods=["default/affected"])
        time.sleep(0.5)
        assert (len(warnings("affected")), warnings("unaffected")) == (1, [])


def test_with_gkes_device_ids_a_pod_is_traced_to_a_lost_gpu(cluster, real_node, tmp_path):
    for minor, gpu in zip((2, 0, 3, 1), real_node.node.gpus.values(), strict=True):
        gpu["minor"] = minor
    real_node.start_healthy()
    with FakePlugin(tmp_path, {GPU_RESOURCE: ["nvidia0", "nvidia2/vgpu0"]}).start():
        offers(real_node, 2)
        pods = {devices_of_new_pod(cluster, name, 1)[0]: f"default/{name}" for name in "ab"}
        real_node.lose_gpu()
        real_node.finds(rule="gpu.lost", pods=[pods["nvidia2/vgpu0"]])
        real_node.kill()
        real_node.start().finds(rule="gpu.lost", pods=[pods["nvidia2/vgpu0"]])


def test_a_gpu_that_has_moved_to_another_address_is_still_withdrawn(real_node, fake_plugin):
    moved = "0000:5b:00.0"
    real_node.start_healthy(PROXY).stop()
    real_node.node.unplug(GPU)
    real_node.node.plug(moved)
    real_node.node.gpus[moved] = real_node.node.gpus.pop(GPU)
    real_node.node.boot()
    real_node.start(PROXY).node.write_log(xid(79, gpu=moved))
    fake_plugin.start()
    offers(real_node, 3)


def test_gpus_are_offered_while_the_api_server_hangs_and_a_dry_runs_place_is_gone(
    real_node, fake_plugin, relay
):
    real_node.connect_to(relay.port)
    real_node.start(PROXY, "dry_run=true").node.write_log(xid(109))
    real_node.wait_for_events("budget-granted")
    fake_plugin.start()  # now, because the request that hangs is given up after 10 seconds
    offers(real_node, 4)
    real_node.stop()
    offers(real_node, 0)

    relay.intercept = lambda request: time.sleep(60)
    real_node.start(PROXY)
    assert real_node.node_shows(lambda node: node.allocatable()).allocatable() == 4
    assert real_node.coverage("kubernetes")["state"] != "blind"  # the first request is still out


def test_a_pod_is_warned_of_a_drivers_fault_once_the_api_server_is_back(
    cluster, real_node, fake_plugin, relay
):
    real_node.connect_to(relay.port)
    real_node.start_healthy(PROXY)
    fake_plugin.start()
    offers(real_node, 4)
    devices_of_new_pod(cluster, "train", 1)
    real_node.stop()
    relay.down()
    real_node.node.driver["nvmlInit_v2"] = 18
    real_node.start(PROXY).finds(rule="driver.mismatch", pods=["default/train"])
    relay.up()
    poll(lambda: "GPUDriverFailed" in {event["reason"] for event in cluster.events("Pod", "train")})
