"""Installs the chart with the built image, and runs commands in its pods."""

import json
import os
import shutil
import subprocess

from cluster import CHART, poll

from harness import Result

REPOSITORY = "localhost/sickbay"
CTR = (f"{os.environ.get('LAB_IMAGE')}/bin/ctr", "--address=/run/cri.sock", "--namespace=k8s.io")


def in_pod(path):
    """Where the agent sees a file of its node."""
    return f"/host{path}"


def install_driver(node, root):
    """Puts the stand-in where a driver's package puts its library."""
    folder = root / "usr/lib/x86_64-linux-gnu"
    folder.mkdir(parents=True)
    shutil.copy(node.library, folder)


def hardware_values(node):
    """Points the agent at a Node's files, which it reaches through the chart's own mount."""
    node.apply()
    return {
        "settings": {"root": in_pod(node.root), "kernel_log": in_pod(node.log)},
        "extraEnv": [{"name": name, "value": in_pod(path)} for name, path in node.env.items()],
    }


class Pod:
    def __init__(self, view, namespace):
        self.view = view
        self.namespace = namespace

    def attempt(self, *command, stdin=""):
        words = ["kubectl", "-n", self.namespace, "exec", "-i", self.view.name, "--", *command]
        return Result(subprocess.run(words, input=stdin.encode(), capture_output=True, timeout=120))

    def run(self, *command):
        result = self.attempt(*command)
        assert result.code == 0, result.out + result.err
        return result.out

    def status_shows(self, condition):
        def fits():
            self.last_status = self.attempt("sickbay", "status", "--json")
            return self.last_status.out and condition(self.last_status)

        try:
            poll(fits)
        except AssertionError:
            raise AssertionError(self.last_status.out + self.last_status.err) from None


class Release:
    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.folder = folder
        self.namespace = "default"

    def install(self, values, *options):
        file = self.folder / "values.json"
        file.write_text(json.dumps({"image": {"repository": REPOSITORY}, **values}))
        self.cluster.helm("install", "sickbay", CHART, "-n", self.namespace, "-f", file, *options)
        return self

    def uninstall(self, *options):
        self.cluster.helm("uninstall", "sickbay", "-n", self.namespace, *options)

    def ready_pod(self, component="agent"):
        """Waits until the pod has passed the chart's probes."""

        def ready():
            pods = self.cluster.pods(self.namespace, f"app.kubernetes.io/component={component}")
            return [pod for pod in pods if pod.ready]

        (view,) = poll(ready)
        return Pod(view, self.namespace)
