"""runtime.py SOCKET: the container runtime of the lab's kubelet (CRI v1).

A container whose image has "sickbay" in its name really runs, from SICKBAY_BUILD, with its own
root directory and the mounts that the kubelet asks for. It shares the lab's network, pids and
user. Any other container is only a record. The environment of each is kept in
/run/runtime/POD_UID/CONTAINER.json.

The field numbers are those of runtime/v1/api.proto in k8s.io/cri-api.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from datetime import datetime
from pathlib import Path

import grpc
from cluster import API_PORT, NODE_IP, RUNTIME_RECORDS, require_lab
from wire import serve

from harness import BUILD

SANDBOX_READY, SANDBOX_STOPPED = 0, 1
CREATED, RUNNING, EXITED = 0, 1, 2

IMAGE_ENV = {"PATH": f"{BUILD}:/usr/sbin:/usr/bin:/sbin:/bin", "ASAN_OPTIONS": "exitcode=99"}
# There is no kube-proxy to serve the API's cluster address.
API_ENV = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(API_PORT)}

# Run in a new mount namespace. Arguments: (SOURCE TARGET ro|rw)... -- COMMAND...
ENTER_ROOT = r"""
set -eu
root=/run/runtime/root
mkdir -p $root
mount -t tmpfs --make-unbindable tmpfs $root # or a bind of / would take it in
mkdir -p $root/{dev,etc,run,tmp,var}
ln -s ../run $root/var/run
ln -s /proc/self/fd $root/dev/fd
cp /etc/{passwd,group,ld.so.cache} $root/etc

bind() {
    if [[ -d $1 ]]; then
        mkdir -p "$root$2"
    elif [[ ! -e $root$2 ]]; then
        install -D /dev/null "$root$2"
    fi
    mount --rbind "$1" "$root$2"
    [[ $3 == rw ]] || mount -o remount,bind,ro "$root$2"
}

for path in /usr /bin /sbin /lib* /proc /sys /dev/{null,zero,random,urandom,kmsg}; do
    if [[ -L $path ]]; then
        cp -P $path $root$path
    elif [[ -e $path ]]; then
        bind $path $path rw
    fi
done
while [[ $1 != -- ]]; do
    bind "$1" "$2" "$3"
    shift 3
done
exec chroot $root "${@:2}"
"""


class Sandbox:
    def __init__(self, config):
        self.id = uuid.uuid4().hex
        self.config = config
        self.labels = config.all(6)
        self.state = SANDBOX_READY
        self.created = time.time_ns()
        self.pod_uid = config.message(1).text(2)
        self.log_folder = Path(config.text(3))

    def summary(self):
        return {
            1: self.id,
            2: self.config.all(1),  # metadata
            3: self.state,
            4: self.created,
            5: self.labels,
            6: self.config.all(7),  # annotations
        }

    def status(self):
        # The kubelet replaces a sandbox whose namespaces are not those it asked for.
        namespaces = self.config.message(8).message(2).all(1)
        return {
            **self.summary(),
            5: {1: NODE_IP},
            6: {1: {2: namespaces}},
            7: self.labels,
            8: self.config.all(7),
        }


class Container:
    """One that is only a record."""

    def __init__(self, sandbox, config):
        self.id = uuid.uuid4().hex
        self.sandbox = sandbox
        self.config = config
        self.name = config.message(1).text(1)
        self.image = config.message(2).text(1)
        self.env = config.map(6)
        self.labels = config.all(9)
        self.log = sandbox.log_folder / config.text(11)
        self.state = CREATED
        self.created = time.time_ns()
        self.started = self.finished = self.exit_code = 0

    def start(self):
        record = RUNTIME_RECORDS / self.sandbox.pod_uid / f"{self.name}.json"
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(self.env))
        self.log.touch()
        self.started, self.state = time.time_ns(), RUNNING

    def stop(self, grace_s):
        if self.state != EXITED:
            self.finish(0)

    def finish(self, exit_code):
        self.exit_code, self.finished, self.state = exit_code, time.time_ns(), EXITED

    def summary(self):
        return {
            1: self.id,
            2: self.sandbox.id,
            3: self.config.all(1),  # metadata
            4: {1: self.image},
            5: self.image,
            6: self.state,
            7: self.created,
            8: self.labels,
            9: self.config.all(10),  # annotations
        }

    def status(self):
        reason = "Error" if self.exit_code else "Completed"
        return {
            1: self.id,
            2: self.config.all(1),  # metadata
            3: self.state,
            4: self.created,
            5: self.started,
            6: self.finished,
            7: self.exit_code,
            8: {1: self.image},
            9: self.image,
            10: reason if self.state == EXITED else "",
            12: self.labels,
            13: self.config.all(10),  # annotations
            14: self.config.all(7),  # mounts
            15: str(self.log),
        }


class RealContainer(Container):
    """One that is a process."""

    process = None

    def command_line(self):
        mounts = [(str(BUILD), str(BUILD), "ro")]
        for mount in self.config.messages(7):
            mounts.append((mount.text(2), mount.text(1), "ro" if mount.integer(3) else "rw"))
        mounts.sort(key=lambda mount: Path(mount[1]).parts)  # parents first
        env = {**IMAGE_ENV, **self.env, **API_ENV}
        return [
            *("unshare", "--mount", "--propagation=slave", "bash", "-c", ENTER_ROOT, "enter-root"),
            *(word for mount in mounts for word in mount),
            *("--", "env", "-i", *(f"{name}={value}" for name, value in env.items())),
            *(self.config.texts(3) or ["sickbayd"]),
            *self.config.texts(4),
        ]

    def start(self):
        super().start()
        self.process = subprocess.Popen(
            self.command_line(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        threading.Thread(target=self.copy_output, daemon=True).start()
        self.waiter = threading.Thread(target=self.await_exit, daemon=True)
        self.waiter.start()

    def copy_output(self):
        with self.log.open("ab", buffering=0) as log:
            for line in self.process.stdout:
                log.write(f"{datetime.now().astimezone().isoformat()} stdout F ".encode() + line)
                # The kubelet removes the pod's log with the pod.
                os.write(sys.stdout.fileno(), f"{self.name}: ".encode() + line)

    def await_exit(self):
        code = self.process.wait()
        self.finish(code if code >= 0 else 128 - code)

    def stop(self, grace_s):
        if not self.process:
            return super().stop(grace_s)
        self.process.terminate()
        self.waiter.join(grace_s)
        self.process.kill()
        self.waiter.join()


def select(table, wanted, labels_field):
    """The sandboxes or containers that pass the id, state and labels of a filter."""
    return [
        item
        for item in list(table.values())
        if wanted.text(1) in ("", item.id)
        and (2 not in wanted or wanted.message(2).integer(1) == item.state)
        and set(wanted.all(labels_field)) <= set(item.labels)
    ]


class Runtime:
    """Has a method for each call that needs more than an empty answer."""

    def __init__(self):
        self.sandboxes = {}
        self.containers = {}

    def answer(self, method, request, context):
        if method == "ExecSync":  # an empty answer would pass every exec probe
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "the lab's runtime has no exec")
        if not hasattr(self, method):
            return {}
        try:
            return getattr(self, method)(request) or {}
        except KeyError as unknown:
            context.abort(grpc.StatusCode.NOT_FOUND, f"{unknown} not found")

    def Version(self, request):
        return {1: "0.1.0", 2: "lab", 3: "0.1.0", 4: "v1"}

    def Status(self, request):
        return {1: {1: [{1: "RuntimeReady", 2: True}, {1: "NetworkReady", 2: True}]}}

    def RuntimeConfig(self, request):
        return {1: {1: 1}}  # the cgroupfs driver

    def ImageFsInfo(self, request):
        usage = {1: time.time_ns(), 2: {1: "/var/lib"}, 3: {1: 1}, 4: {1: 1}}
        return {1: usage, 2: usage}

    # An image's id is its name, because CreateContainer is given the id.
    def ImageStatus(self, request):
        return {1: {1: request.message(1).text(1), 4: 1}}

    def PullImage(self, request):
        return {1: request.message(1).text(1)}

    def RunPodSandbox(self, request):
        sandbox = Sandbox(request.message(1))
        self.sandboxes[sandbox.id] = sandbox
        return {1: sandbox.id}

    def PodSandboxStatus(self, request):
        return {1: self.sandboxes[request.text(1)].status()}

    def ListPodSandbox(self, request):
        return {1: [found.summary() for found in select(self.sandboxes, request.message(1), 3)]}

    def StopPodSandbox(self, request):
        if sandbox := self.sandboxes.get(request.text(1)):
            for container in list(self.containers.values()):
                if container.sandbox is sandbox:
                    container.stop(0)
            sandbox.state = SANDBOX_STOPPED

    def RemovePodSandbox(self, request):
        self.sandboxes.pop(request.text(1), None)

    def CreateContainer(self, request):
        config = request.message(2)
        kind = RealContainer if "sickbay" in config.message(2).text(1) else Container
        container = kind(self.sandboxes[request.text(1)], config)
        self.containers[container.id] = container
        return {1: container.id}

    def StartContainer(self, request):
        self.containers[request.text(1)].start()

    def ContainerStatus(self, request):
        return {1: self.containers[request.text(1)].status()}

    def ListContainers(self, request):
        wanted = request.message(1)
        found = select(self.containers, wanted, 4)
        return {1: [one.summary() for one in found if wanted.text(3) in ("", one.sandbox.id)]}

    def StopContainer(self, request):
        if container := self.containers.get(request.text(1)):
            container.stop(grace_s=request.integer(2))

    def RemoveContainer(self, request):
        if container := self.containers.pop(request.text(1), None):
            container.stop(0)


def main(socket):
    require_lab()
    ending = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    runtime = Runtime()
    server = serve(socket, runtime.answer)
    while not ending.wait(0.05):  # Python runs signal handlers only in this thread
        pass
    server.stop(None)
    for container in list(runtime.containers.values()):
        container.stop(0)


if __name__ == "__main__":
    main(sys.argv[1])
