"""fake_plugin.py FOLDER RETRY_SECONDS: a stand-in for NVIDIA's device plugin, with its quirks.

It follows cmd/nvidia-device-plugin/main.go and internal/plugin/server.go of v0.20.0, and registers
at KUBELET_SOCKET. cluster.FakePlugin drives it, through these files in FOLDER:

    resources.json  {resource name: [device ids]}, read at each start of the servers
    lost            exists while a GPU is lost, and holds "fail" or "hang"
    journal         gets a line for each start, registration and call

Each line of standard input is the id of a device that has had an Xid.
"""

import ctypes
import json
import os
import queue
import select
import signal
import struct
import sys
import time
from pathlib import Path

import grpc
from cluster import DEVICE_PLUGINS, require_lab
from wire import call, serve

OPTIONS = {2: True}  # get_preferred_allocation_available
IN_MOVED_TO, IN_CREATE = 0x80, 0x100
INOTIFY_EVENT = struct.Struct("iIII")


class Files:
    def __init__(self, folder):
        self.folder = folder

    def resources(self):
        return json.loads((self.folder / "resources.json").read_text())

    def lost(self):
        try:
            return (self.folder / "lost").read_text()
        except FileNotFoundError:
            return None

    def note(self, line):
        with (self.folder / "journal").open("a") as journal:
            journal.write(line + "\n")


class Plugin:
    """The server of one resource. It does not notice if its socket is unlinked."""

    def __init__(self, files, resource, ids):
        self.files = files
        self.resource = resource
        self.health = dict.fromkeys(ids, "Healthy")
        self.unhealthy = queue.Queue()  # None ends the streams
        self.socket = DEVICE_PLUGINS / f"nvidia-{resource.partition('/')[2]}.sock"
        self.socket.unlink(missing_ok=True)
        self.server = serve(self.socket, self.answer, streams=["ListAndWatch"])

    def register(self, kubelet_socket):
        request = {1: "v1beta1", 2: self.socket.name, 3: self.resource, 4: OPTIONS}
        call(kubelet_socket, "/v1beta1.Registration/Register", request)
        self.files.note(f"registered {self.resource}")

    def stop(self):
        self.server.stop(None).wait(1)
        self.unhealthy.put(None)
        self.socket.unlink(missing_ok=True)

    def answer(self, method, request, context):
        self.files.note(f"call {method}")
        return getattr(self, method)(request, context)

    def devices(self):
        return {1: [{1: device, 2: health} for device, health in self.health.items()]}

    def GetDevicePluginOptions(self, request, context):
        return OPTIONS

    def ListAndWatch(self, request, context):
        """Each health event reaches one stream only, which its client may have abandoned."""
        yield self.devices()
        while device := self.unhealthy.get():
            self.health[device] = "Unhealthy"
            yield self.devices()
        self.unhealthy.put(None)

    def GetPreferredAllocation(self, request, context):
        while self.files.lost() == "hang" and context.is_active():
            time.sleep(0.02)
        if self.files.lost():
            problem = "error getting list of preferred allocation devices: GPU is lost"
            context.abort(grpc.StatusCode.UNKNOWN, problem)
        return {1: [{1: prefer(container)} for container in request.messages(1)]}

    def Allocate(self, request, context):
        grants = []
        for container in request.messages(1):
            ids = container.texts(1)
            if unknown := [device for device in ids if device not in self.health]:
                problem = f'invalid allocation request for "{self.resource}": unknown device: '
                context.abort(grpc.StatusCode.UNKNOWN, problem + unknown[0])
            gpus = dict.fromkeys(device.partition("::")[0] for device in ids)  # replicas are ID::N
            grants.append({1: {1: "NVIDIA_VISIBLE_DEVICES", 2: ",".join(gpus)}})
        return {1: grants}

    def PreStartContainer(self, request, context):
        return {}


def prefer(container):
    """What must be included, then the last of the rest: a choice that a test can recognise."""
    required = container.texts(2)
    others = sorted(set(container.texts(1)) - set(required))
    wanted = max(container.integer(3) - len(required), 0)
    return required + others[max(len(others) - wanted, 0) :]


class NewFiles:
    """Tells which names are created in a directory, or moved into it."""

    def __init__(self, folder):
        libc = ctypes.CDLL(None, use_errno=True)
        self.fd = libc.inotify_init()
        if libc.inotify_add_watch(self.fd, bytes(folder), IN_CREATE | IN_MOVED_TO) < 0:
            sys.exit(f"failed to create FS watcher for {folder}: {os.strerror(ctypes.get_errno())}")

    def read(self):
        data = os.read(self.fd, 65536)
        while data:
            end = INOTIFY_EVENT.size + INOTIFY_EVENT.unpack_from(data)[3]
            yield os.fsdecode(data[INOTIFY_EVENT.size : end].rstrip(b"\0"))
            data = data[end:]


class Daemon:
    def __init__(self, files, kubelet_socket, retry_s):
        self.files = files
        self.kubelet_socket = kubelet_socket
        self.retry_s = retry_s
        self.retry_at = None
        self.plugins = []

    def stop(self):
        while self.plugins:
            self.plugins.pop().stop()

    def restart(self):
        """As in the real one, a start that succeeds does not cancel a retry that is due."""
        self.stop()
        if self.files.lost():
            sys.exit("error starting plugins: error getting plugins: GPU is lost")
        resources = {name: ids for name, ids in self.files.resources().items() if ids}
        if not resources:
            self.files.note("start")
        for resource, ids in resources.items():
            self.plugins.append(Plugin(self.files, resource, ids))
            if len(self.plugins) == 1:
                self.files.note("start")
            try:
                if self.kubelet_socket:
                    self.plugins[-1].register(self.kubelet_socket)
            except (TimeoutError, grpc.RpcError) as error:
                print(f"Could not register device plugin: {error}", file=sys.stderr)
                self.plugins.pop().stop()
                self.retry_at = time.monotonic() + self.retry_s
                return

    def mark_unhealthy(self, device):
        for plugin in self.plugins:
            if device in plugin.health:
                plugin.unhealthy.put(device)

    def run(self):
        socket = Path(self.kubelet_socket)
        new_files = NewFiles(socket.parent)
        signals = signal_pipe(signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGQUIT)
        xids = sys.stdin.fileno()
        self.restart()
        while True:
            patience = self.retry_at and max(self.retry_at - time.monotonic(), 0)
            ready, _, _ = select.select([new_files.fd, signals, xids], [], [], patience)
            if not ready:
                self.retry_at = None
                self.restart()
            elif signals in ready:
                if os.read(signals, 1)[0] != signal.SIGHUP:
                    return
                self.restart()
            elif new_files.fd in ready:
                for name in new_files.read():
                    if name == socket.name:
                        self.restart()
            elif lines := os.read(xids, 65536):
                for device in lines.decode().split():
                    self.mark_unhealthy(device)
            else:
                return


def signal_pipe(*numbers):
    """Returns a descriptor from which each of these signals can be read as one byte."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return reader


def main(folder, retry_s):
    require_lab()
    kubelet_socket = os.environ.get("KUBELET_SOCKET", str(DEVICE_PLUGINS / "kubelet.sock"))
    daemon = Daemon(Files(Path(folder)), kubelet_socket, float(retry_s))
    try:
        daemon.run()
    finally:
        daemon.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
