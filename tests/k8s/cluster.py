"""Drives the lab's cluster and the stand-in device plugin, from inside the lab."""

import base64
import http.client
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from harness import REPO, wait_until

HERE = Path(__file__).resolve().parent
LAB = Path(os.environ.get("LAB", "/no/lab"))
CHART = REPO / "deploy/helm/sickbay"
DEVICE_PLUGINS = Path("/var/lib/kubelet/device-plugins")
PROXY_SOCKET = DEVICE_PLUGINS / "sickbay/registration.sock"
RUNTIME_RECORDS = Path("/run/runtime")
API_PORT = 6443
NODE_IP = "192.0.2.1"
REAL_NODE = "real1"
GPU_RESOURCE = "nvidia.com/gpu"

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}

KUBECONFIG = """\
apiVersion: v1
kind: Config
current-context: lab
contexts:
- name: lab
  context:
    cluster: lab
    user: lab
clusters:
- name: lab
  cluster:
    server: https://127.0.0.1:{port}
    certificate-authority-data: {authority}
users:
- name: lab
  user:
    {credentials}
"""


def in_lab():
    return Path("/run/k8s-lab-isolated").exists()


def require_lab():
    if not in_lab():
        raise RuntimeError("not inside a lab; use tests/k8s/run")


@cache
def client_tls():
    return ssl.create_default_context(cafile=LAB / "ca.crt")


def connect_to_api(timeout=30):
    require_lab()
    api = http.client.HTTPSConnection("127.0.0.1", API_PORT, timeout=timeout, context=client_tls())
    api.connect()
    return api


def poll(condition):
    """wait_until(), but slower, so as to leave the API server some processor time."""
    return wait_until(condition, pause=0.05)


def run(*command):
    """Returns what it prints. It must succeed."""
    process = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert process.returncode == 0, f"{command}: {process.stdout}{process.stderr}"
    return process.stdout


def accepts_connections(path):
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) == 0


def pod_path(name, namespace):
    return f"/api/v1/namespaces/{namespace}/pods/{name}"


def version(raw):
    """The lab has one etcd, so the versions of all its objects are in the order of their writes."""
    return int(raw["metadata"]["resourceVersion"])


class NodeView:
    """A Node as it was when it was read."""

    def __init__(self, raw):
        self.raw = raw
        self.labels = raw["metadata"].get("labels", {})
        self.annotations = raw["metadata"].get("annotations", {})
        self.taints = raw["spec"].get("taints", [])

    def condition(self, kind):
        conditions = self.raw["status"].get("conditions", [])
        return next((condition for condition in conditions if condition["type"] == kind), None)

    def allocatable(self, resource=GPU_RESOURCE):
        return int(self.raw["status"].get("allocatable", {}).get(resource, 0))

    def capacity(self, resource=GPU_RESOURCE):
        return int(self.raw["status"].get("capacity", {}).get(resource, 0))


class PodView:
    """A Pod as it was when it was read. `env` and `log` are those of its first container."""

    def __init__(self, raw):
        self.raw = raw
        self.name = raw["metadata"]["name"]
        self.uid = raw["metadata"]["uid"]
        self.phase = raw["status"]["phase"]
        self.node = raw["spec"].get("nodeName")
        self.container = raw["spec"]["containers"][0]["name"]
        conditions = raw["status"].get("conditions", [])
        self.ready = any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)

    @property
    def env(self):
        return json.loads((RUNTIME_RECORDS / self.uid / f"{self.container}.json").read_text())

    @property
    def log(self):
        files = sorted(Path("/var/log/pods").glob(f"*_{self.uid}/{self.container}/*.log"))
        lines = (line for file in files for line in file.read_text().splitlines(keepends=True))
        return "".join(line.partition(" stdout F ")[2] for line in lines)


class Cluster:
    """The administrator's client. Any thread may use it."""

    def __init__(self):
        require_lab()
        self.token = (LAB / "admin.token").read_text().strip()
        self.ca = LAB / "ca.crt"
        self.client_cert = LAB / "client.crt"
        self.client_key = LAB / "client.key"
        self.idle = []  # (connection, when it was last used)

    @contextmanager
    def connection(self):
        """Reuses one if it can: a TLS handshake costs more than most requests. The API server
        closes a connection that has been idle for 90 seconds."""
        api = None
        with suppress(IndexError):
            api, last_used = self.idle.pop()
        if not api or time.monotonic() - last_used > 30:
            api = connect_to_api()
        yield api
        self.idle.append((api, time.monotonic()))

    def request(self, method, path, body=None, kind=None, token=None):
        """Returns the status code and the decoded answer. `kind` is that of a patch."""
        headers = {
            "Authorization": f"Bearer {token or self.token}",
            "Content-Type": PATCH_TYPES[kind or "merge"]
            if method == "PATCH"
            else "application/json",
        }
        with self.connection() as api:
            api.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            response = api.getresponse()
            text = response.read().decode()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(text) if is_json else text

    def require(self, method, path, body=None, **options):
        status, answer = self.request(method, path, body, **options)
        assert status < 300, f"{method} {path}: {status} {answer}"
        return answer

    def get(self, path, token=None):
        return self.require("GET", path, token=token)

    def post(self, path, body, token=None):
        return self.require("POST", path, body, token=token)

    def put(self, path, body, token=None):
        return self.require("PUT", path, body, token=token)

    def patch(self, path, body, kind="merge", token=None):
        return self.require("PATCH", path, body, kind=kind, token=token)

    def delete(self, path, token=None):
        return self.require("DELETE", path, token=token)

    def exists(self, path):
        return self.request("GET", path)[0] == 200

    def discard(self, path):
        """Deletes it without a grace period, if it is there."""
        status, answer = self.request("DELETE", f"{path}?gracePeriodSeconds=0")
        assert status < 300 or status == 404, answer

    def watch(self, collection, since, seconds=40, **selectors):
        """Yields every event after the version `since`. The API server ends a watch that falls
        behind, without an error, so this begins again from the last event."""
        headers = {"Authorization": f"Bearer {self.token}"}
        deadline = time.monotonic() + seconds
        while (left := int(deadline - time.monotonic())) > 0:
            query = {"watch": 1, "resourceVersion": since, "timeoutSeconds": left, **selectors}
            with closing(connect_to_api(timeout=left + 20)) as api:
                api.request("GET", f"{collection}?{urlencode(query)}", None, headers)
                for line in api.getresponse():
                    event = json.loads(line)
                    assert event.get("type") in ("ADDED", "MODIFIED", "DELETED"), event
                    since = version(event["object"])
                    yield event

    def first_change(self, path, since, condition):
        """Waits for the first version of an object that meets the condition and is later than the
        version `since`. It is found even if the object has changed again."""
        collection, _, name = path.rpartition("/")
        for event in self.watch(collection, since, fieldSelector=f"metadata.name={name}"):
            if condition(event["object"]):
                return event["object"]
        raise AssertionError(f"{path} did not change as expected")

    def kubectl(self, *args):
        return run("kubectl", *args)

    def helm(self, *args):
        return run("helm", *args)

    def add_node(self, name, gpus=0, labels=None, ready=True):
        """Adds a Node that has no kubelet. Pods are bound to it, and stay Pending."""
        resources = {"cpu": "64", "memory": "256Gi", "pods": "110"}
        if gpus:
            resources[GPU_RESOURCE] = str(gpus)
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        condition = {
            "type": "Ready",
            "status": str(ready),
            "lastHeartbeatTime": now,
            "lastTransitionTime": now,
        }
        # With the beta label and the annotation, the controllers have nothing to add later.
        metadata = {
            "name": name,
            "labels": {
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "beta.kubernetes.io/os": "linux",
                **(labels or {}),
            },
            "annotations": {"node.alpha.kubernetes.io/ttl": "0"},
        }
        status = {"capacity": resources, "allocatable": resources, "conditions": [condition]}
        node = self.post("/api/v1/nodes", {"metadata": metadata, "status": status})
        if ready:  # admission gives every new Node the not-ready taint
            node = self.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": None}})
        return NodeView(node)

    def node(self, name=REAL_NODE):
        return NodeView(self.get(f"/api/v1/nodes/{name}"))

    def events(self, kind, name, namespace="default"):
        """The events about one object, whoever wrote them."""
        query = urlencode(
            {"fieldSelector": f"involvedObject.kind={kind},involvedObject.name={name}"}
        )
        return self.get(f"/api/v1/namespaces/{namespace}/events?{query}")["items"]

    def run_pod(self, name, resources=None, tolerations=(), namespace="default", **spec):
        """Creates a pod that runs no process, and does not wait. Keywords go into its spec."""
        container = {"name": "main", "image": "workload:1", "resources": {"limits": resources}}
        spec = {
            "containers": [container],
            "tolerations": list(tolerations),
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            **spec,
        }
        pod = {"metadata": {"name": name}, "spec": spec}
        return PodView(self.post(f"/api/v1/namespaces/{namespace}/pods", pod))

    def give_controller(self, name):
        """Its controller is an object that exists, so the pod is neither collected nor replaced."""
        account = self.get("/api/v1/namespaces/default/serviceaccounts/default")["metadata"]
        owner = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "default"}
        owner |= {"uid": account["uid"], "controller": True}
        self.patch(pod_path(name, "default"), {"metadata": {"ownerReferences": [owner]}})

    def pod(self, name, namespace="default"):
        return PodView(self.get(pod_path(name, namespace)))

    def pods(self, namespace="default", labels=""):
        query = urlencode({"labelSelector": labels})
        found = self.get(f"/api/v1/namespaces/{namespace}/pods?{query}")["items"]
        return [PodView(pod) for pod in found]

    def token_for(self, node):
        """A token such as the agent's pod on that node has. With None, one bound to no pod."""
        spec = {}
        if node:
            name = f"token-{node}"
            if not self.exists(pod_path(name, "sickbay")):
                placement = {"nodeName": node, "tolerations": [{"operator": "Exists"}]}
                self.run_pod(name, namespace="sickbay", serviceAccountName="sickbay", **placement)
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": name}
        path = "/api/v1/namespaces/sickbay/serviceaccounts/sickbay/token"
        return self.post(path, {"spec": spec})["status"]["token"]

    def kubeconfig(self, path, token, port=API_PORT):
        """Writes one and returns its path. With no token, it has the client certificate."""

        def inline(file):
            return base64.b64encode(file.read_bytes()).decode()

        credentials = f"token: {token}"
        if not token:
            credentials = (
                f"client-certificate-data: {inline(self.client_cert)}\n"
                f"    client-key-data: {inline(self.client_key)}"
            )
        text = KUBECONFIG.format(port=port, authority=inline(self.ca), credentials=credentials)
        Path(path).write_text(text)
        return path

    def install_chart(self, *args):
        """Installs or upgrades it, for nodes labelled lab=agent, and waits for its policy."""
        release = ("sickbay", CHART, "--namespace", "sickbay", "--create-namespace")
        self.helm("upgrade", "--install", *release, "--set-string", "nodeSelector.lab=agent", *args)
        token = self.token_for(None)
        path = "/api/v1/nodes/policy-probe"

        def refused_by_policy():
            _, answer = self.request("PATCH", f"{path}/status?dryRun=All", {}, token=token)
            return "ValidatingAdmissionPolicy" in answer.get("message", "")

        self.add_node("policy-probe")
        try:
            poll(refused_by_policy)
        finally:
            self.discard(path)

    def start_kubelet(self):
        """Returns once this kubelet takes device plugins and has reported real1 as Ready."""

        def ready_condition():
            status, node = self.request("GET", f"/api/v1/nodes/{REAL_NODE}")
            if status != 200:
                return None
            node = NodeView(node)
            if any(taint["key"] == "node.kubernetes.io/not-ready" for taint in node.taints):
                return None
            return node.condition("Ready")

        before = ready_condition()
        run(HERE / "lab", "start-kubelet", LAB)
        poll(lambda: accepts_connections(DEVICE_PLUGINS / "kubelet.sock"))
        poll(lambda: (now := ready_condition()) and now != before and now["status"] == "True")

    def stop_kubelet(self):
        """The Node stays Ready, and its containers go on running."""
        run(HERE / "lab", "stop-kubelet", LAB)

    def wipe_kubelet(self):
        """Stops it and its containers, and removes real1 from the disk and from the cluster."""
        run(HERE / "lab", "wipe-node", LAB)
        self.discard(f"/api/v1/nodes/{REAL_NODE}")
        self.discard(f"/apis/storage.k8s.io/v1/csinodes/{REAL_NODE}")
        self.discard(f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{REAL_NODE}")


class FakePlugin:
    """Runs fake_plugin.py. Leaving a `with` block kills it."""

    def __init__(self, folder, resources, kubelet_socket=None, retry_s=30):
        require_lab()
        self.folder = folder / "vendor"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.output = self.folder / "output"
        self.kubelet_socket = kubelet_socket
        self.retry_s = retry_s
        self.process = None
        self.write("resources.json", json.dumps(resources))
        self.write("journal", "")

    def write(self, name, text):
        (self.folder / "new").write_text(text)
        (self.folder / "new").rename(self.folder / name)

    def start(self):
        """Returns once it serves or has exited; it may not have registered yet."""
        env = dict(os.environ)
        if self.kubelet_socket is not None:
            env["KUBELET_SOCKET"] = str(self.kubelet_socket)
        command = [sys.executable, HERE / "fake_plugin.py", self.folder, str(self.retry_s)]
        starts = self.starts
        with self.output.open("a") as output:
            self.process = subprocess.Popen(
                command, env=env, bufsize=0, stdin=subprocess.PIPE, stdout=output, stderr=output
            )
        wait_until(lambda: self.starts > starts or not self.running)
        return self

    def stop(self):
        self.end(signal.SIGTERM)

    def kill(self):
        """Leaves its sockets behind."""
        self.end(signal.SIGKILL)

    def end(self, how):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(timeout=30)
            self.process.stdin.close()

    def reconfigure(self, resources):
        starts = self.starts
        self.write("resources.json", json.dumps(resources))
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.starts > starts or not self.running)

    def mark_unhealthy(self, device):
        """Makes it report this device as Unhealthy, until its servers next start."""
        self.process.stdin.write(f"{device}\n".encode())

    def lose_gpu(self, mode="fail"):
        """Until restore_gpu(), it cannot start, and GetPreferredAllocation fails or hangs."""
        assert mode in ("fail", "hang")
        self.write("lost", mode)

    def restore_gpu(self):
        (self.folder / "lost").unlink(missing_ok=True)

    def noted(self, kind):
        lines = (line.partition(" ") for line in (self.folder / "journal").read_text().splitlines())
        return [rest for word, _, rest in lines if word == kind]

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def starts(self):
        return len(self.noted("start"))

    @property
    def registrations(self):
        """The resource name of each registration that was accepted."""
        return self.noted("registered")

    @property
    def calls(self):
        return self.noted("call")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
