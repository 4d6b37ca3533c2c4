"""Runs the real sickbay-fleet and a real PostgreSQL, and builds the events that nodes send."""

import http.client
import json
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path
from urllib.parse import urlencode

from agent import free_port
from harness import BUILD, environment, wait_until

SICKBAY_FLEET = BUILD / "sickbay-fleet"
TOKEN = "the-token"


def ago(**span):
    return (datetime.now(timezone.utc) - timedelta(**span)).isoformat(timespec="milliseconds")


def event(kind, node="n1", time=None, machine=None, cluster="default", **detail):
    return {
        "id": uuid.uuid4().hex,
        "datetime": time or ago(),
        "version": 0,
        "scheduler": "slurm",
        "cluster-name": cluster,
        "node-role": "ComputeFleet",
        "component": "sickbay",
        "level": "INFO",
        "instance-id": machine or f"machine-{node}",
        "event-type": kind,
        "message": f"{node}: {kind}",
        "compute": {"name": node},
        "detail": detail,
    }


def finding(xid=79, gpu=0, **fields):
    subject = f"gpu/0000:{gpu:02x}:00.0"
    return {
        "id": f"gpu.xid.{xid}@{subject}",
        "rule": "gpu.xid",
        "subject": subject,
        "xid": xid,
        "status": "unhealthy",
        "state": "active",
        "certain": True,
        "held_back": False,
        "remedy": "reboot",
        "summary": f"Xid {xid}",
        "evidence": [f"NVRM: Xid (PCI:0000:{gpu:02x}:00): {xid}, pid=4112, name=python3"],
        "next_step": "Reboot the node.",
        "clears": "A reboot.",
        **fields,
    }


def heartbeat(node="n1", findings=(), gpus=8, interval_ms=60000, serials=(), status=None, **where):
    report = {
        "name": node,
        "status": status or (findings[0]["status"] if findings else "healthy"),
        "gpus": [
            {"pci": f"0000:{i:02x}:00.0", "uuid": f"GPU-{node}-{i}", "status": "healthy"}
            for i in range(gpus)
        ],
        "coverage": [
            {"source": source, "state": "ok", "detail": None}
            for source in ("kernel_log", "pci", "nvml", "gpu_metrics", "agent", "history")
        ],
        "findings": list(findings),
    }
    for gpu, serial in zip(report["gpus"], serials, strict=False):
        gpu["serial"] = serial
    beat = event("heartbeat", node, **where)
    beat["detail"] = {"interval_ms": interval_ms, "node": report}
    return beat


def as_lines(*events):
    return "".join(json.dumps(one) + "\n" for one in events).encode()


class Server:
    def __init__(self, folder, database):
        self.database = database
        self.port = free_port()
        self.output = folder / f"fleet-{self.port}.log"
        self.token_file = folder / "token"
        self.token_file.write_text(TOKEN + "\n")
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def command(self, *args):
        places = ("--listen", f"127.0.0.1:{self.port}", "--db", self.database)
        return [SICKBAY_FLEET, "--config", os.devnull, *places, *args]

    def start(self, *args, guarded=True, env=None, **kwargs):
        self.output.write_text("")
        token = ("--token-file", self.token_file) if guarded else ()
        with self.output.open("a") as output:
            command = self.command(*token, *args)
            self.process = subprocess.Popen(command, env=environment(env), stderr=output, **kwargs)
        wait_until(self.serves)
        return self

    def serves(self):
        assert self.process.poll() is None, self.output.read_text()
        return "serving" in self.output.read_text()

    def refusal(self, *args):
        """Returns the error message of a server that fails to start."""
        done = subprocess.run(self.command(*args), capture_output=True, text=True, timeout=30)
        assert done.returncode == 3, done.stderr
        return done.stderr

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            self.process.wait(timeout=30)
        assert not self.process or self.process.returncode == 0, self.output.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def ask(self, method, path, body=None, token=TOKEN, **headers):
        if token:
            headers["Authorization"] = f"Bearer {token}"
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as client:
            client.request(method, path, body, headers)
            response = client.getresponse()
            response.text = response.read().decode()
        if response.headers["Content-Type"] == "application/json":
            response.json = json.loads(response.text)
        return response

    def post(self, body, **kwargs):
        return self.ask("POST", "/api/v1/events", body, **kwargs)

    def send(self, *events):
        response = self.post(as_lines(*events))
        assert (response.status, response.json.get("errors")) == (200, []), response.text
        return response.json

    def get(self, route, since=None, **parameters):
        query = urlencode({**({"from": since} if since else {}), **parameters})
        response = self.ask("GET", f"/api/v1/{route}?{query}")
        assert response.status == 200, response.text
        return response.json

    def total(self, metric, **parameters):
        return self.get("metrics", **parameters)["metrics"][metric]["total"]

    def statuses(self):
        return {node["name"]: node["status"] for node in self.get("report")["nodes"]}


class Postgres:
    """A server on a private socket. PostgreSQL refuses root, so root runs it as `nobody`."""

    def __init__(self, programs, standby_of=None):
        self.folder = Path(tempfile.mkdtemp(prefix="sickbay-pg.", dir="/tmp"))
        self.programs = Path(programs)
        self.identity = {"cwd": self.folder}
        if os.geteuid() == 0:
            self.identity.update(user=65534, group=65534, extra_groups=[])
            os.chown(self.folder, 65534, 65534)
            if "build" in self.programs.parts:  # the user `nobody` may not have access there
                unpacked = self.programs.parents[3]
                copy = shutil.copytree(unpacked, self.folder / "usr", symlinks=True)
                self.programs = copy / self.programs.relative_to(unpacked)
        make = [self.programs / "initdb", "-A", "trust", "-E", "UTF8", "--no-locale"]
        if standby_of:
            make = [self.programs / "pg_basebackup", "-h", standby_of.folder, "-R", "-c", "fast"]
        subprocess.run(
            [*make, "-U", "test", "-N", "-D", "data"],
            check=True,
            capture_output=True,
            **self.identity,
        )
        self.start()

    def start(self):
        command = [self.programs / "postgres", "-D", "data", "-k", self.folder, "-h", ""]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stderr=log, **self.identity)
        state = self.folder / "data/postmaster.pid"
        wait_until(lambda: state.exists() and {"ready", "standby"} & set(state.read_text().split()))

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.wait(timeout=60)

    def close(self):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def uri(self, name):
        return f"postgresql:///{name}?host={self.folder}&user=test"

    def create(self):
        name = f"d{uuid.uuid4().hex}"
        self.run(self.uri("postgres"), f"CREATE DATABASE {name}")
        return self.uri(name)

    @staticmethod
    def run(uri, script):
        import psycopg2

        with closing(psycopg2.connect(uri)) as connection, connection.cursor() as cursor:
            connection.autocommit = True
            cursor.execute(script)
            return cursor.fetchall() if cursor.description else []
