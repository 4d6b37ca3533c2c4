"""sickbay-fleet, with the chart's own rights, tells a deleted Node from a silent one."""

import pytest
from cluster import CHART, poll

from fleet import Server, heartbeat

ACCOUNT = "/api/v1/namespaces/sickbay/serviceaccounts/sickbay-fleet"
ENABLED = "fleet.enabled=true,fleet.secret=fleet"


@pytest.fixture
def token(cluster, chart, tmp_path):
    """The server's credentials, from a chart whose pod fits no node."""
    values = f"{ENABLED},fleet.postgresql=true,fleet.nodeSelector.lab=none"
    part = ("--namespace", "sickbay", "--show-only", "templates/fleet.yaml")
    manifest = tmp_path / "fleet.yaml"
    manifest.write_text(cluster.helm("template", "sickbay", CHART, *part, "--set", ENABLED))
    cluster.kubectl("apply", "--dry-run=server", "-f", manifest)
    manifest.write_text(cluster.helm("template", "sickbay", CHART, *part, "--set", values))
    cluster.kubectl("apply", "-f", manifest)
    yield cluster.post(f"{ACCOUNT}/token", {"spec": {}})["status"]["token"]
    cluster.kubectl("delete", "-f", manifest)


def test_a_deleted_node_is_gone(cluster, token, tmp_path):
    kubeconfig = cluster.kubeconfig(tmp_path / "kubeconfig", token)
    settings = (
        "kubernetes.enabled=true",
        f"kubernetes.kubeconfig={kubeconfig}",
        "fleet.interval=1s",
    )
    for name in ("n1", "n2"):
        cluster.add_node(name)
    server = Server(tmp_path, tmp_path / "fleet.db").start(*(f"--set={one}" for one in settings))
    try:
        beats = (heartbeat(name, interval_ms=1) for name in ("n1", "n2"))
        server.send(*({**beat, "scheduler": "kubernetes"} for beat in beats))
        server.send(heartbeat("in-slurm", interval_ms=1))
        cluster.delete("/api/v1/nodes/n2")
        poll(lambda: server.statuses() == {"in-slurm": "unknown", "n1": "unknown"})
        assert server.get("node", name="n2")["gone"]["reason"] == "its Node was deleted"
    finally:
        server.stop()
