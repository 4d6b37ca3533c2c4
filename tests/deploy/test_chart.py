"""What the Helm chart renders, and which values it refuses. No cluster is involved."""

import json
import os
import re
import subprocess

import pytest
import yaml

from harness import REPO, sickbay

CHART = REPO / "deploy/helm/sickbay"
PLATFORMS = sorted(path.name for path in CHART.glob("values*.yaml"))
PROXY = "settings.kubernetes.proxy_device_plugin=true"
LABEL = "settings.kubernetes.withdraw_by_label=true"
FLEET = "fleet.enabled=true,fleet.secret=mine"
GROUP = "settings.groups[0].nodes=n1,settings.groups[0].repair"


class Manifests:
    def __init__(self, text):
        self.objects = {
            (found["kind"], found["metadata"]["name"]): found
            for found in yaml.safe_load_all(text)
            if found
        }

    def get(self, kind, name="sickbay"):
        return self.objects[kind, name]

    @property
    def kinds(self):
        return {kind for kind, _ in self.objects}

    @property
    def agent(self):
        return self.get("DaemonSet")["spec"]["template"]["spec"]

    @property
    def job(self):
        return self.get("Job", "sickbay-release")["spec"]["template"]["spec"]

    @property
    def settings(self):
        return yaml.safe_load(self.get("ConfigMap")["data"]["sickbay.yaml"])

    @property
    def host_paths(self):
        """Maps each path in the agent's container to (the host's path, whether it is writable)."""
        volumes = {volume["name"]: volume.get("hostPath") for volume in self.agent["volumes"]}
        return {
            mount["mountPath"]: (volumes[mount["name"]]["path"], not mount.get("readOnly"))
            for mount in self.agent["containers"][0]["volumeMounts"]
            if volumes[mount["name"]]
        }

    def rights(self, name):
        binding = self.get("ClusterRoleBinding", name)
        assert binding["subjects"] == [{"kind": "ServiceAccount", "name": name, "namespace": "ns"}]
        return {
            f"{verb} {resource}.{group}".rstrip(".")
            for rule in self.get("ClusterRole", binding["roleRef"]["name"])["rules"]
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for verb in rule["verbs"]
        }


@pytest.fixture
def helm(tmp_path):
    program = os.environ.get("HELM")
    if not program:
        pytest.skip("no Helm: install conda-forge's kubernetes-helm, and set HELM to its path")

    def run(*args):
        env = {"HOME": str(tmp_path), "KUBECONFIG": os.devnull}
        return subprocess.run([program, *args], capture_output=True, text=True, env=env, timeout=60)

    return run


@pytest.fixture
def render(helm):
    def run(*values, file="values.yaml", release="sickbay"):
        words = (word for value in values for word in ("--set", value))
        process = helm("template", release, CHART, "-n", "ns", "-f", CHART / file, *words)
        assert process.returncode == 0, process.stderr
        return Manifests(process.stdout)

    return run


@pytest.mark.parametrize("file", PLATFORMS)
def test_lint(helm, file):
    process = helm("lint", "--strict", CHART, "-f", CHART / file)
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("toleration=x", "toleration"),
        ("podMonitor.enable=true", "enable"),
        ("settings.dryrun=true", "dryrun"),
        ("settings.kubernetes.taintKey=a", "taintKey"),
        ("settings.kubernetes.taint_key=a b", "taint_key"),
        ("settings.kubernetes.scope=pod", "scope"),
        ("settings.node=n1", "node"),
        ("settings.repair.reset=true", "reset"),
        ("settings.repair.scope=pod", "scope"),
        (r"resources.limits.nvidia\.com/gpu=1", "nvidia.com/gpu"),
        (f"{PROXY},{LABEL}", "withdraw_by_label"),
    ],
)
def test_the_schema_refuses(helm, values, named):
    process = helm("template", CHART, "--set", values)
    assert process.returncode != 0
    assert "schema" in process.stderr and named in process.stderr


def test_an_exporter_is_reached_at_the_hosts_address(render):
    assert "args" not in render().agent["containers"][0]
    (agent,) = render("exporterPort=19400").agent["containers"]
    assert agent["args"] == ["--set", "gpu.exporter_url=http://$(HOST_IP):19400/metrics"]
    assert agent["env"][1]["valueFrom"]["fieldRef"]["fieldPath"] == "status.hostIP"


@pytest.mark.parametrize("export", [False, True])
def test_an_unused_gpu_does_not_get_the_labels_of_the_agents_pod(render, export):
    chart = render("podMonitor.enabled=true", f"settings.gpu.export={str(export).lower()}")
    (endpoint,) = chart.get("PodMonitor")["spec"]["podMetricsEndpoints"]
    assert ("labeldrop" in [step["action"] for step in endpoint["relabelings"]]) == export


def test_the_schema_has_every_setting():
    def keys(schema, prefix=""):
        for name, inner in schema["properties"].items():
            yield from keys(inner, f"{name}.") if "properties" in inner else [prefix + name]

    schema = json.loads((CHART / "values.schema.json").read_text())["properties"]["settings"]
    page = re.sub(r"(?s)## Each of .*?(?=\n## |\Z)", "", (REPO / "docs/settings.md").read_text())
    documented = set(re.findall(r"^\| `([\w.]+)` \|", page, re.M))
    assert documented - set(keys(schema)) == {"node"}


@pytest.mark.parametrize("file", PLATFORMS)
def test_the_agent_accepts_the_settings(render, file):
    settings = render(file=file).get("ConfigMap")["data"]["sickbay.yaml"]
    assert sickbay("config", "check", "-", stdin=settings.encode()).err == ""


def test_settings_are_merged_and_the_users_override_the_defaults(render):
    assert render("settings.dry_run=true", "settings.kubernetes.cordon=true").settings == {
        "root": "/host",
        "listen": "0.0.0.0:9742",
        "dry_run": True,
        "kubernetes": {"enabled": True, "cordon": True},
    }
    chart = render("settings.kubernetes.enabled=false", "settings.listen=0.0.0.0:19742")
    assert chart.settings["kubernetes"] == {"enabled": False}
    assert chart.agent["containers"][0]["ports"] == [{"name": "http", "containerPort": 19742}]


def test_new_settings_replace_the_pods_and_a_node_never_has_two(render):
    before, after = (render(f"settings.budget.nodes={n}").get("DaemonSet")["spec"] for n in (4, 5))
    assert before["template"] != after["template"]
    assert after["updateStrategy"]["rollingUpdate"]["maxSurge"] == 0


@pytest.mark.parametrize("tolerations", ["tolerations=null", "tolerations[0].key=other"])
@pytest.mark.parametrize("key", [None, "example.com/broken"])
def test_our_own_taint_is_always_tolerated(render, tolerations, key):
    custom = [f"settings.kubernetes.taint_key={key}"] if key else []
    chart = render(tolerations, f"releaseJob.{tolerations}", *custom)
    ours = {"key": key or "sickbay/unhealthy", "operator": "Exists", "effect": "NoSchedule"}
    assert ours in chart.agent["tolerations"]
    assert ours in chart.job["tolerations"]


@pytest.mark.parametrize("file", PLATFORMS)
def test_no_gpu_vendor_software_is_deployed(render, file):
    chart = render(file=file)
    passive = {"ConfigMap", "ServiceAccount", "ClusterRole", "ClusterRoleBinding"}
    passive |= {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}
    passive |= {"SecurityContextConstraints", "PodMonitor", "PrometheusRule", "ResourceQuota"}
    workloads = {(kind, name) for kind, name in chart.objects if kind not in passive}
    assert workloads == {("DaemonSet", "sickbay"), ("Job", "sickbay-release")}

    version = re.search(r"sickbay VERSION (\S+)", (REPO / "CMakeLists.txt").read_text())[1]
    for pod in chart.agent, chart.job:
        assert [container["image"] for container in pod["containers"]] == [f"sickbay:{version}"]
        assert not pod.keys() & {"initContainers", "hostNetwork", "hostPID", "runtimeClassName"}


def test_the_rights_are_exactly_those_used(render):
    shared = {"get nodes", "list nodes", "patch nodes", "patch nodes/status", "create events"}
    chart = render()
    assert not chart.kinds & {"Role", "RoleBinding"}
    assert chart.rights(chart.agent["serviceAccountName"]) == {*shared, "watch nodes", "get pods"}
    assert chart.rights(chart.job["serviceAccountName"]) == {*shared, "list daemonsets.apps"}
    assert render("rbac.readPods=false").rights("sickbay") == {*shared, "watch nodes"}


def test_the_device_plugin_directory_is_mounted_only_for_the_proxy(render):
    always = {
        "/host": ("/", False),
        "/var/lib/sickbay": ("/var/lib/sickbay", True),
        "/run/sickbay": ("/run/sickbay", True),
        "/var/lib/kubelet/pod-resources": ("/k/pod-resources", False),
    }
    plugins = {"/var/lib/kubelet/device-plugins": ("/d", True)}
    assert render(LABEL, "kubeletDir=/k").host_paths == always
    assert render(PROXY, "kubeletDir=/k/", "devicePluginDir=/d").host_paths == always | plugins


def test_the_policies_are_bound_and_name_the_agents_account(render):
    chart = render(release="other")
    account = chart.get("DaemonSet", "other-sickbay")["spec"]["template"]["spec"]
    user = f"'system:serviceaccount:ns:{account['serviceAccountName']}'"
    for name in "other-sickbay-nodes", "other-sickbay-events":
        (match,) = chart.get("ValidatingAdmissionPolicy", name)["spec"]["matchConditions"]
        assert match["expression"].endswith(user)
        binding = chart.get("ValidatingAdmissionPolicyBinding", name)
        assert binding["spec"] == {"policyName": name, "validationActions": ["Deny"]}
    assert "ValidatingAdmissionPolicy" not in render("admissionPolicy.enabled=false").kinds


def test_release_runs_unprivileged_after_an_uninstall_and_leaves_nothing(render):
    chart = render()
    weights = {}
    for kind in "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Job":
        annotations = chart.get(kind, "sickbay-release")["metadata"]["annotations"]
        assert annotations["helm.sh/hook"] == "post-delete"
        assert "hook-succeeded" in annotations["helm.sh/hook-delete-policy"].split(",")
        weights[kind] = int(annotations.get("helm.sh/hook-weight", 0))
    assert weights.pop("Job") > max(weights.values())

    (container,) = chart.job["containers"]
    assert container["command"] == ["sickbay", "release", "--for", "4m"]
    assert container["securityContext"]["runAsUser"] > 0
    assert "volumes" not in chart.job


def test_openshift(render):
    chart = render(file="values-openshift.yaml")
    assert chart.settings["kubernetes"]["proxy_device_plugin"]
    assert {"PodMonitor", "PrometheusRule"} <= chart.kinds
    assert "use securitycontextconstraints.security.openshift.io" in chart.rights("sickbay")
    used = {kind for volume in chart.agent["volumes"] for kind in volume} - {"name"}
    assert used | {"projected"} <= set(chart.get("SecurityContextConstraints")["volumes"])
    assert "runAsUser" not in chart.job["containers"][0]["securityContext"]

    patch = yaml.safe_load((REPO / "deploy/openshift/clusterpolicy-patch.yaml").read_text())["spec"]
    vendors, ours = patch["daemonsets"]["tolerations"]
    assert vendors["key"] == "nvidia.com/gpu" and ours in chart.agent["tolerations"]
    (socket,) = patch["devicePlugin"]["env"]
    assert socket["value"].removesuffix("/sickbay/registration.sock") in chart.host_paths


def test_aks(render):
    chart = render("podMonitor.enabled=true", file="values-aks.yaml")
    kubernetes = chart.settings["kubernetes"]
    assert not kubernetes["proxy_device_plugin"] and not kubernetes["withdraw_by_label"]
    assert chart.get("PodMonitor")["apiVersion"] == "azmonitoring.coreos.com/v1"


@pytest.mark.parametrize("platform", ["gke", "eks"])
def test_a_managed_device_plugin_is_left_alone(render, platform):
    chart = render(file=f"values-{platform}.yaml")
    kubernetes = chart.settings["kubernetes"]
    assert not kubernetes["proxy_device_plugin"] and not kubernetes["withdraw_by_label"]
    assert kubernetes["scope"] == "node"


def test_gke_resets_with_its_own_driver(render):
    repair = render("settings.repair.reset_gpu=true", file="values-gke.yaml").settings["repair"]
    assert repair["reset_command"].startswith("driver=/home/kubernetes/bin/nvidia; exec nsenter")


def test_slinky(render):
    kubernetes = render(file="values-slinky.yaml").settings["kubernetes"]
    assert kubernetes == {"enabled": True, "cordon": True, "slinky_reason": True, "scope": "node"}


def test_a_quota_with_no_limit_names_a_system_priority_class(render):
    for name in ("system-node-critical", "system-cluster-critical"):
        scope = {"scopeName": "PriorityClass", "operator": "In", "values": [name]}
        quota = render(f"priorityClassName={name}", "resourceQuota=null").get("ResourceQuota")
        assert quota["spec"] == {"scopeSelector": {"matchExpressions": [scope]}}
    for value in (
        "priorityClassName=mine",
        "priorityClassName=null",
        "resourceQuota.enabled=false",
    ):
        assert "ResourceQuota" not in render(value).kinds


def test_the_servers_own_pod_does_not_make_a_repair_wait(render):
    pod = render(FLEET).get("Deployment", "sickbay-fleet")["spec"]["template"]["metadata"]
    assert pod["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "true"


def test_the_pod_monitor_finds_the_agents_and_names_their_nodes(render):
    chart = render("podMonitor.enabled=true")
    monitor = chart.get("PodMonitor")["spec"]
    assert monitor["selector"] == chart.get("DaemonSet")["spec"]["selector"]
    (endpoint,) = monitor["podMetricsEndpoints"]
    assert endpoint["port"] == chart.agent["containers"][0]["ports"][0]["name"]
    assert endpoint["honorLabels"]
    assert [step["targetLabel"] for step in endpoint["relabelings"]] == ["node"]


def test_the_prometheus_rule_is_the_rules_file_with_your_links(render):
    url = "https://wiki.example/sickbay"
    chart = render("prometheusRule.enabled=true", f"prometheusRule.runbookUrl={url}")
    rules = (REPO / "deploy/prometheus/sickbay.rules.yaml").read_text()
    expected = yaml.safe_load(rules.replace("docs/runbooks.md", url))
    assert chart.get("PrometheusRule")["spec"] == expected


def test_the_fleet_is_off_by_default_and_the_agents_get_its_url_when_it_is_on(render, helm):
    on = "fleet.enabled=true,fleet.secret=mine"
    assert "Deployment" not in render().kinds and "fleet" not in render().settings
    manifests = render(on, "fleet.tls=true")
    assert manifests.settings["fleet"]["url"] == "https://sickbay-fleet.ns.svc:9743"
    assert sickbay("config", "check", "-", stdin=json.dumps(manifests.settings).encode()).code == 0
    (secret,) = (volume["secret"] for volume in manifests.agent["volumes"] if "secret" in volume)
    assert [item["key"] for item in secret["items"]] == ["token", "ca.crt"]
    assert manifests.rights("sickbay-fleet") == {"list nodes"}
    assert "PersistentVolumeClaim" in manifests.kinds

    assert "PersistentVolumeClaim" not in render(on, "fleet.postgresql=true,fleet.replicas=2").kinds
    for values, named in (("fleet.enabled=true", "secret"), (f"{on},fleet.replicas=2", "postgres")):
        assert f"fleet.{named}" in helm("template", CHART, "--set", values).stderr


def test_only_the_server_may_evict_and_only_when_asked_to(render):
    before, after = render(FLEET), render(FLEET, "fleet.evict=true")
    gained = after.rights("sickbay-fleet") - before.rights("sickbay-fleet")
    assert gained == {"list pods", "create pods/eviction"}
    changed = {key for key, found in after.objects.items() if found != before.objects[key]}
    assert changed == {("ClusterRole", "sickbay-fleet"), ("Deployment", "sickbay-fleet")}

    servers = (chart.get("Deployment", "sickbay-fleet")["spec"] for chart in (before, after))
    was, now = (set(each["template"]["spec"]["containers"][0]["args"]) for each in servers)
    assert now - was == {"--set=fleet.evict=true"}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ("fleet.evict=true", "needs fleet.enabled"),
        (f"{FLEET},settings.repair.evict=true", "needs fleet.evict"),
        (f"{FLEET},{GROUP}.evict=true", "needs fleet.evict"),
        (f"{FLEET},settings.fleet.evict=true", "set fleet.evict"),
    ],
)
def test_eviction_that_could_not_work_is_refused(helm, values, words):
    process = helm("template", CHART, "--set", values)
    assert process.returncode != 0 and words in process.stderr


@pytest.mark.parametrize(
    ("values", "enters", "commands"),
    [
        ("settings.repair.reset_gpu=false,settings.repair.attempts=1", False, set()),
        (f"{FLEET},fleet.evict=true,settings.repair.evict=true", False, set()),
        ("settings.repair.reset_gpu=true", True, {"reset_command"}),
        ("settings.repair.reboot=true", True, {"reboot_command"}),
        ("settings.repair.proof_command=prove", True, {"proof_command"}),
        (f"{GROUP}.reboot=true", True, {"reboot_command"}),
    ],
)
def test_the_agent_enters_the_host_only_for_repair(render, values, enters, commands):
    plain, chart = render("scc.enabled=true"), render("scc.enabled=true", values)
    assert chart.agent.get("hostPID", False) is enters
    assert chart.get("SecurityContextConstraints")["allowHostPID"] is enters
    assert chart.rights("sickbay") - plain.rights("sickbay") == ({"list pods"} if enters else set())
    assert {key for key in chart.settings["repair"] if key.endswith("_command")} == commands


def test_the_repair_commands_are_the_hosts_unless_you_give_yours(render):
    """This test only reads the commands. It must never run them."""
    on = "settings.repair.reset_gpu=true,settings.repair.reboot=true"
    repair = render(on, "settings.gpu.driver_root=/opt/the lab's").settings["repair"]
    assert repair["reboot_command"] == "exec nsenter --target 1 --mount -- systemctl reboot"
    assert repair["reset_command"].split("; ") == [
        r"root='/proc/1/root/opt/the lab'\''s'",
        '[ -x "$root/usr/bin/nvidia-smi" ] || root=/proc/1/root',
        'exec nsenter --target 1 --mount --root="$root" -- '
        'nvidia-smi --gpu-reset -i "$SICKBAY_GPUS"',
    ]

    repair = render(on, "settings.repair.reboot_command=mine").settings["repair"]
    assert repair["reboot_command"] == "mine"
    assert repair["reset_command"].startswith("root='/proc/1/root/run/nvidia/driver';")
