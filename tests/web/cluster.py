"""A real sickbay-fleet, and one day of a small cluster's events to send to it."""

import json
import os
import socket
import subprocess
import time
import urllib.request

from browser import HOSTILE

from agent import free_port
from harness import BUILD, GPU, environment, wait_until

HOUR = 3600
ODD_NAME = "n<x-hostile>&page=repairs#"


class Server:
    def __init__(self, *args):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        command = [BUILD / "sickbay-fleet", "--config", os.devnull, *args]
        self.process = subprocess.Popen(
            [*command, "--listen", f"127.0.0.1:{self.port}"], env=environment()
        )

    def __enter__(self):
        wait_until(self.answers)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def answers(self):
        assert self.process.poll() is None
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def post(self, events):
        body = "\n".join(map(json.dumps, events)).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}api/v1/events", body) as response:
            assert json.load(response)["errors"] == []


def ago(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds))


def event(node, kind, age, detail, message="", cluster="east"):
    return {
        "datetime": ago(age),
        "cluster-name": cluster,
        "component": "sickbay",
        "instance-id": f"machine-{node}",
        "compute": {"name": node},
        "event-type": kind,
        "message": message,
        "detail": detail,
    }


def heartbeat(node, status="healthy", findings=(), serial=None, cluster="east"):
    gpu = {"pci": GPU, "uuid": f"GPU-{node}", "serial": serial or f"S-{node}", "status": status}
    blind = [{"source": "nvml", "state": "blind", "detail": HOSTILE}] * (status == "unknown")
    report = {"status": status, "gpus": [gpu], "findings": findings, "coverage": blind}
    return event(node, "heartbeat", 0, {"interval_ms": 600_000, "node": report}, cluster=cluster)


def finding(**changes):
    return {
        "id": "f1",
        "rule": "gpu.xid",
        "xid": 79,
        "subject": f"gpu/{GPU}",
        "status": "unhealthy",
        "state": "active",
        "certain": True,
        "first_seen": ago(HOUR),
        "remedy": "reboot",
        "summary": "GPU fell off the bus",
        "evidence": ["NVRM: Xid 79"],
        "next_step": "Reboot the node.",
        "clears": "A reboot clears it.",
        **changes,
    }


def outages(node, fault):
    """One of two hours, and one that began an hour ago."""
    kinds = [("finding-active", 10), ("finding-cleared", 8), ("finding-active", 1)]
    return [event(node, kind, hours * HOUR, fault, fault["summary"]) for kind, hours in kinds]


def stall(node, age, filesystem="/scratch"):
    detail = {"node": node, "filesystem": filesystem, "start": ago(age), "end": ago(age - 120)}
    return event(node, "stall-ended", age - 120, detail)


def sample_events():
    """Of n0 to n39, n1 is degraded, n2 blind and n3 out; n7 is a bad client; half see a storm."""
    texts = dict.fromkeys(("rule", "summary", "next_step", "clears"), HOSTILE)
    odd = finding(**texts, evidence=[HOSTILE], certain=False)
    return [
        *outages("n3", finding()),
        *outages(ODD_NAME, odd),
        event(ODD_NAME, HOSTILE, 60, {}, message={"toString": HOSTILE}),
        heartbeat("n1", "degraded"),
        heartbeat("n2", "unknown"),
        heartbeat("n3", "unhealthy", [finding()]),
        heartbeat(ODD_NAME, "unhealthy", [odd], serial=HOSTILE),
        heartbeat("w1", cluster="west"),
        *[heartbeat(f"n{i}") for i in (0, *range(4, 40))],
        *[stall("n7", hours * HOUR + 1800) for hours in range(1, 23, 2)],
        *[stall(f"n{i}", 12 * HOUR) for i in range(20, 40)],
        stall(ODD_NAME, 5 * HOUR, filesystem=HOSTILE),
    ]
