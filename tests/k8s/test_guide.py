"""docs/start-kubernetes.md leads from a cluster without sickbay to a passed drill."""

import json
import re

import pytest
from cluster import REAL_NODE, poll

from guide import follow
from harness import REPO, Node

# Every other command runs as the guide has it, except that Helm also gets the stand-in hardware.
REPLACED = {
    # The reader's choice.
    "NODE=n1": f"NODE={REAL_NODE}",
    # This lab's runtime starts the built programs, and has no exec. tests/image runs these steps.
    'podman build -t "$IMAGE:0.1.0" .': "",
    'podman push "$IMAGE:0.1.0"': "",
    'kubectl -n sickbay exec "$POD" -- sickbay status': 'await_probe; in_pod "$POD" sickbay status',
    'kubectl -n sickbay exec "$POD" -- sickbay drill gpu-lost': (
        'in_pod "$POD" sickbay drill gpu-lost'
    ),
}

SETUP = r"""
helm() { command helm "$@" --values hardware.json; }

# Runs a command with the files and the environment of the agent's container.
in_pod() {
    local pid variables
    test "$(kubectl -n sickbay get "$1" -o 'jsonpath={.spec.containers[*].name}')" = agent
    pid=$(pgrep --oldest --exact sickbayd)
    mapfile -d '' variables </proc/$pid/environ
    nsenter --target $pid --mount --root --wd env -i "${variables[@]}" "${@:2}"
}

# A pod can be ready before its agent's first probe has ended.
await_probe() {
    local deadline=$((SECONDS + 40))
    until [[ $(in_pod "$POD" sickbay status) == *": healthy"* ]] || ((SECONDS >= deadline)); do
        sleep 0.2
    done
}
"""


@pytest.fixture
def without_chart(cluster, chart):
    """Removes the chart that the other tests share, with its namespace, and restores it after."""
    cluster.helm("uninstall", "sickbay", "--namespace", "sickbay", "--no-hooks")
    cluster.delete("/api/v1/namespaces/sickbay")
    yield
    cluster.install_chart("--reset-values")


def test_the_guide_ends_in_a_passed_drill(cluster, without_chart, kubelet, tmp_path):
    node = Node(tmp_path, gpus=1)
    node.boot()
    node.apply()
    hardware = {
        "settings": {
            "root": str(node.root),
            "kernel_log": str(node.log),
            "gpu": {"nvml_library": str(node.library)},
        },
        "extraEnv": [{"name": name, "value": value} for name, value in node.env.items()],
        "extraVolumes": [{"name": "hardware", "hostPath": {"path": str(tmp_path)}}],
        "extraVolumeMounts": [{"name": "hardware", "mountPath": str(tmp_path)}],
    }
    (tmp_path / "hardware.json").write_text(json.dumps(hardware))
    (tmp_path / "deploy").symlink_to(REPO / "deploy")
    poll(lambda: not cluster.exists("/api/v1/namespaces/sickbay"))

    output = follow(
        "start-kubernetes.md", node=kubelet, setup=SETUP, replaced=REPLACED, folder=tmp_path
    )
    assert re.search(r" taint +ok .*The drill passed", output, re.S)
    assert cluster.node().taints == []
    poll(lambda: {"Tainted", "Untainted"} <= {e["reason"] for e in cluster.events("Node", kubelet)})
