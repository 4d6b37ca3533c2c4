"""Runs a real Prometheus during a test."""

import http.client
import json
import os
import shutil
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest

from agent import free_port
from harness import wait_until

PLACES = os.pathsep.join([os.environ["PATH"], os.path.dirname(os.environ.get("PROMTOOL", "/"))])


class Prometheus:
    """A real server, which scrapes `targets` (host:port) as job "sickbay" each second."""

    def __init__(self, folder, targets, rule_files=()):
        self.program = shutil.which("prometheus", path=PLACES)
        if not self.program:
            pytest.skip("there is no prometheus beside promtool; install the package prometheus")
        self.folder = folder / "prometheus"
        self.folder.mkdir()
        self.port = free_port()
        self.process = None
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(Path(file).resolve()) for file in rule_files],
            "scrape_configs": [
                {"job_name": "sickbay", "static_configs": [{"targets": list(targets)}]}
            ],
        }
        (self.folder / "config.yaml").write_text(json.dumps(config))

    def start(self):
        command = [
            self.program,
            f"--config.file={self.folder}/config.yaml",
            f"--storage.tsdb.path={self.folder}/data",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]
        with (self.folder / "output").open("a") as output:
            self.process = subprocess.Popen(command, stderr=output)
        wait_until(self.is_ready, pause=0.05)
        return self

    def is_ready(self):
        assert self.process.poll() is None, (self.folder / "output").read_text()
        with suppress(OSError):
            return self.get("/-/ready")[0] == 200

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def get(self, path):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as client:
            client.request("GET", path)
            response = client.getresponse()
            return response.status, response.read()

    def data(self, path):
        status, body = self.get(path)
        assert status == 200, body
        return json.loads(body)["data"]

    def alerts(self):
        """Returns the pending and firing alerts, each with its labels, annotations and state."""
        return self.data("/api/v1/alerts")["alerts"]

    def query(self, expression):
        return self.data(f"/api/v1/query?{urlencode({'query': expression})}")["result"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
