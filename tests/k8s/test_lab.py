"""The lab is isolated from its machine, its watches miss nothing, and its kubelet hands out
devices."""

import os
from pathlib import Path

from cluster import GPU_RESOURCE, FakePlugin, poll, run, version


def test_the_lab_cannot_change_its_machine():
    assert run("stat", "--file-system", "--format=%T", "/proc/sys") == "tmpfs\n"
    for path in ("/sys", "/sys/fs/cgroup"):
        assert os.statvfs(path).f_flag & os.ST_RDONLY
    assert not os.path.exists("/dev/kmsg") or os.path.samefile("/dev/kmsg", "/dev/null")

    inner_uid, outer_uid, count = Path("/proc/self/uid_map").read_text().split()
    assert (inner_uid, count) == ("0", "1")
    assert outer_uid != "0"


def test_a_watch_that_the_server_ends_misses_nothing(cluster):
    def watches_ended():
        lines = cluster.get("/metrics").splitlines()
        return [line for line in lines if line.startswith("apiserver_terminated_watchers_total")]

    def write(number):
        annotations = {"number": str(number), "filling": "x" * 200_000}
        cluster.patch("/api/v1/nodes/n1", {"metadata": {"annotations": annotations}})

    events = cluster.watch("/api/v1/nodes", version(cluster.add_node("n1").raw), seconds=180)
    numbers = (event["object"]["metadata"]["annotations"].get("number") for event in events)
    write(0)
    assert "0" in numbers

    # Nothing reads the watch now, so its buffers fill.
    before, written = watches_ended(), 0
    while watches_ended() == before:
        assert written < 500
        for _ in range(75):
            write(written := written + 1)
    assert all(str(number) in numbers for number in range(1, written + 1))
    events.close()


def test_a_gpu_pod_gets_the_device_that_the_plugin_prefers(cluster, kubelet, tmp_path):
    with FakePlugin(tmp_path, {GPU_RESOURCE: ["GPU-a", "GPU-b", "GPU-c"]}).start():
        poll(lambda: cluster.node(kubelet).allocatable(GPU_RESOURCE) == 3)
        cluster.run_pod("train", {GPU_RESOURCE: 1})
        poll(lambda: cluster.pod("train").phase == "Running")
        assert cluster.pod("train").env["NVIDIA_VISIBLE_DEVICES"] == "GPU-c"
