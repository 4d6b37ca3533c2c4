"""The chart's server, run from the image as its own user."""

import http.client
import re
from contextlib import closing

import pytest
from cluster import REAL_NODE

from fleet import TOKEN, as_lines, heartbeat


@pytest.fixture
def volume(cluster, tmp_path):
    """An empty volume that belongs to root, as a new disk does."""
    (tmp_path / "volume").mkdir()
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [REAL_NODE]}
    spec = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(tmp_path / "volume")},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    cluster.post("/api/v1/persistentvolumes", {"metadata": {"name": "fleet"}, "spec": spec})
    return tmp_path / "volume"


def test_the_server_stores_events_and_serves_its_pages(cluster, volume, release):
    def ask(path, body=None):
        with closing(http.client.HTTPConnection(address, 9743, timeout=60)) as client:
            client.request("POST" if body else "GET", path, body, authorization)
            response = client.getresponse()
            assert response.status == 200, path
            return response.read().decode()

    tokens = (f"--from-literal=token={TOKEN}", "--from-literal=read-token=to-read")
    cluster.kubectl("-n", release.namespace, "create", "secret", "generic", "fleet", *tokens)
    pod = release.install({"fleet": {"enabled": True, "secret": "fleet"}}).ready_pod("fleet")
    address = pod.view.raw["status"]["podIP"]
    authorization = {"Authorization": f"Bearer {TOKEN}"}

    process = pod.run("cat", "/proc/1/status")
    for line in (r"Name:\tsickbay-fleet", r"Uid:(\t65534){4}", r"CapEff:\t0+", r"Seccomp:\t2"):
        assert re.search(f"^{line}$", process, re.M), process

    ask("/api/v1/events", as_lines(heartbeat("far-away")))
    assert "far-away" in ask("/api/v1/report")
    assert (volume / "fleet.db").stat().st_uid == 65534

    files = re.findall(r'(?:src|href)="([^"]+)"', ask("/"))
    served = {name: ask(f"/{name}") for name in files}
    assert "var uPlot=" in served["uPlot.js"]
