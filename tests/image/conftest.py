import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cluster import Cluster, in_lab, poll, run
from release import CTR, Release

from harness import SICKBAY

PODS = "app.kubernetes.io/name=sickbay"


@pytest.fixture(scope="session")
def image_folder():
    if not os.environ.get("LAB_IMAGE"):
        pytest.skip("needs LAB_IMAGE from tools/find-image, which needs root")
    return Path(os.environ["LAB_IMAGE"])


@pytest.fixture(scope="session")
def cluster(image_folder):
    """The lab's cluster. Its one node has a kubelet, containerd and the image."""
    if not in_lab():
        reason = os.environ.get("LAB_MISSING", "start these tests with tests/k8s/run")
        pytest.skip(f"no Kubernetes lab: {reason}")
    cluster = Cluster()
    cluster.start_kubelet()
    for name in ("pause.tar", "sickbay.tar"):
        run(*CTR, "images", "import", image_folder / name)
    return cluster


@pytest.fixture
def release(cluster, tmp_path):
    """A release of the chart that is not yet installed. Nothing of it stays on the node."""
    release = Release(cluster, tmp_path)
    yield release
    # pytest shows these two if the test has failed.
    subprocess.run(["kubectl", "-n", release.namespace, "describe", "pods"])
    subprocess.run(["kubectl", "-n", release.namespace, "logs", "-l", PODS, "--tail=50"])
    release.uninstall("--ignore-not-found", "--no-hooks")
    poll(lambda: not cluster.pods(release.namespace))
    run(SICKBAY, "release", "--config", os.devnull, "--for", "0")
    shutil.rmtree("/var/lib/sickbay", ignore_errors=True)
