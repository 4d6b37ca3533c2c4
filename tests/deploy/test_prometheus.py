"""A real Prometheus scrapes real agents, and evaluates all that we generate for it."""

import json

import pytest
import yaml

from agent import Agent
from harness import GPU, REPO, Node, sickbay, wait_until
from metrics import H100, equip
from prometheus import Prometheus

# One process runs them all, so that Prometheus is started once.
pytestmark = pytest.mark.xdist_group("prometheus")

# For each node: its profile, the driver's name for the model, our name for it, NVLinks and GPUs.
NODES = {
    "base": ("baseline", H100, "h100", 18, 8),
    "health": ("extended-health", "NVIDIA L40S", "l40s", 0, 2),
    "hopper": ("deep-diagnostics", H100, "h100", 18, 8),
    "volta": ("deep-diagnostics", "Tesla V100-SXM2-32GB", "v100", 6, 1),
    "blackwell": ("deep-diagnostics", "NVIDIA B200", "b200", 18, 1),
    "broken": ("extended-health", "NVIDIA A100-SXM4-80GB", "a100", 12, 2),
}


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "rules.yaml"
    path.write_text(sickbay("profile", "render", "deep-diagnostics", "--format", "prometheus").out)
    return path


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, rules):
    agents = []
    try:
        for name, (profile, product, _, links, gpus) in NODES.items():
            node = equip(Node(tmp_path_factory.mktemp(name), gpus), product, links)
            for gpu in node.gpus.values():
                gpu["uuid"] += name[:2]
            if name == "broken":
                node.gpus[GPU]["remap_failed"] = 1
                del node.gpus["0000:3c:00.0"]["replays"]
            agents.append(Agent(node))
            agents[-1].start(
                f"node={name}", f"gpu.profile={profile}", "gpu.export=true", "gpu.interval=1s"
            )
        targets = [f"127.0.0.1:{agent.port}" for agent in agents]
        with Prometheus(rules.parent, targets, [rules]).start() as server:
            wait_until(lambda: len(server.query("up == 1")) == len(agents), pause=0.2)
            yield server
    finally:
        for agent in agents:
            agent.stop()


@pytest.mark.parametrize("name", list(NODES)[:-1])
def test_the_series_are_as_many_as_predicted(prometheus, name):
    profile, _, model, _, gpus = NODES[name]
    shown = sickbay("profile", "show", profile, "--gpu", model, "--gpus", str(gpus), "--json").json

    def count():
        return len(prometheus.query(f'{{Hostname="{name}", alertname=""}}'))

    found = wait_until(lambda: (now := count()) >= shown["agent_series"] and now, pause=0.2)
    assert found == shown["agent_series"]


@pytest.mark.parametrize(
    "file", sorted((REPO / "deploy/grafana").glob("*.json")), ids=lambda f: f.stem
)
def test_every_query_of_a_dashboard_returns_data(prometheus, file):
    dashboard = json.loads(file.read_text())
    (variable,) = (v for v in dashboard["templating"]["list"] if v["type"] == "query")
    listing = variable["query"].removeprefix("query_result")
    wait_until(
        lambda: {found["metric"]["node"] for found in prometheus.query(listing)} == set(NODES),
        pause=0.2,
    )

    queries = [
        target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])
    ]
    assert len(queries) > 10
    for query in queries:
        text = query.replace("$node", ".+").replace("$__rate_interval", "1m")
        if "_SLOWDOWN_NS" in query:  # which only an exporter supplies
            assert prometheus.query(text) == []
        else:
            wait_until(lambda text=text: prometheus.query(text), pause=0.5, timeout=60)


def test_every_rule_is_evaluated_and_only_the_broken_node_alerts(prometheus, rules):
    def loaded():
        groups = prometheus.data("/api/v1/rules")["groups"]
        return [rule for group in groups for rule in group["rules"]]

    def alerts():
        labels = (alert["labels"] for alert in prometheus.alerts())
        return {(found["alertname"], found.get("Hostname"), found.get("gpu")) for found in labels}

    written = [
        rule for group in yaml.safe_load(rules.read_text())["groups"] for rule in group["rules"]
    ]
    wanted = {("GPURemapFailed", "broken", "0"), ("GPUMetricMissing", "broken", "1")}
    wait_until(lambda: alerts() >= wanted, pause=0.2)
    wait_until(lambda: all(rule["health"] != "unknown" for rule in loaded()), pause=0.2)
    assert [rule["health"] for rule in loaded()] == ["ok"] * len(written)
    too_small_a_profile = {("GPUMetricMissing", "base", str(gpu)) for gpu in range(8)}
    wait_until(lambda: alerts() == wanted | too_small_a_profile, pause=0.2)
