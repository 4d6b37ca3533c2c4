"""docs/start-kubernetes.md, with the image and a real `kubectl exec`."""

import json
import re
import shlex

from cluster import REAL_NODE
from release import CTR, REPOSITORY, hardware_values, install_driver

from guide import follow
from harness import REPO, Node

STATUS = 'kubectl -n sickbay exec "$POD" -- sickbay status'
REPLACED = {
    # The reader's choices.
    "IMAGE=registry.example.com/sickbay": f"IMAGE={REPOSITORY}",
    "NODE=n1": f"NODE={REAL_NODE}",
    # The lab has no network. tools/find-image has run these two, with a file for a registry.
    'podman build -t "$IMAGE:0.1.0" .': "",
    'podman push "$IMAGE:0.1.0"': f'{shlex.join(CTR)} images list -q | grep -Fx "$IMAGE:0.1.0"',
    # A pod can be ready before its agent's first probe has ended.
    STATUS: f"until {STATUS}; do sleep 0.2; done",
}
SETUP = 'helm() { command helm "$@" --values hardware.json; }'


def test_the_guide_ends_in_a_passed_drill(release, tmp_path):
    node = Node(tmp_path, gpus=1)
    node.boot()
    install_driver(node, node.root)
    (tmp_path / "hardware.json").write_text(json.dumps(hardware_values(node)))
    (tmp_path / "deploy").symlink_to(REPO / "deploy")
    release.namespace = "sickbay"

    output = follow(
        "start-kubernetes.md", node=REAL_NODE, setup=SETUP, replaced=REPLACED, folder=tmp_path
    )
    assert re.search(r" taint +ok .*The drill passed", output, re.S)
