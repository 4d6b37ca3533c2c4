"""Runs the real sickbayd on a Node."""

import http.client
import json
import re
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from harness import BUILD, environment, wait_until

SICKBAYD = BUILD / "sickbayd"
PORTS_GIVEN = set()
STILL_STARTING = re.compile("still being read|first (probe|reading|scrape) has not ended")


def free_port():
    """Never returns a port twice, because the caller may not bind it at once. For a minute the
    kernel gives it to no other process either, because a connection to it is left in TIME_WAIT.
    The caller's server must set SO_REUSEADDR."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
            with socket.create_connection(("127.0.0.1", port)):
                server.accept()[0].close()
        if port not in PORTS_GIVEN:
            PORTS_GIVEN.add(port)
            return port


class Agent:
    def __init__(self, node):
        self.node = node
        self.port = free_port()
        self.output = node.folder / "agent.log"
        self.database = node.folder / "state/history.db"
        self.socket = node.folder / "sock"
        self.process = None

    def spawn(self, *settings, args=(), env=None, stderr=None):
        self.node.apply()
        settings = (f"listen=127.0.0.1:{self.port}", "recovery.probation=1s", *settings)
        words = [word for setting in settings for word in ("--set", setting)]
        with self.output.open("a") as output:
            self.process = subprocess.Popen(
                [SICKBAYD, *(args or ("--config", "/dev/null")), *self.node.options, *words],
                env=environment({**self.node.env, **(env or {})}),
                stderr=stderr or output,
            )

    def start_answering(self, *settings, **kwargs):
        """The agent answers after 2 s even if its first readings have not ended."""
        self.spawn(*settings, **kwargs)
        wait_until(self.answers)
        return self

    def start(self, *settings, **kwargs):
        """Waits until it answers, and shows no source as still starting."""
        self.spawn(*settings, **kwargs)
        wait_until(lambda: (answer := self.answers()) and not STILL_STARTING.search(str(answer)))
        return self

    def answers(self):
        assert self.process.poll() is None, self.output.read_text()
        try:
            return self.ask({"command": "status"})
        except OSError:
            return False

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            assert self.process.wait(timeout=30) == 0, self.output.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(30)
        try:
            client.connect(str(self.socket))
        except OSError:
            client.close()
            raise
        return client

    def ask(self, request):
        with self.connect() as client, client.makefile() as answers:
            client.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(answers.readline())

    def get(self, path, method="GET"):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as client:
            client.request(method, path)
            response = client.getresponse()
            response.text = response.read().decode()
            return response

    def metric(self, name):
        lines = self.get("/metrics").text.splitlines()
        (line,) = (line for line in lines if line.startswith(f"sickbay_{name}{{"))
        return float(line.split()[-1])

    def status(self):
        return self.node.run("status", "--json")

    def reaches(self, status):
        return self.shows(lambda result: result.json["status"] == status)

    def finds(self, **fields):
        return self.shows(lambda result: result.matching(**fields))

    def shows(self, condition):
        return wait_until(lambda: condition(result := self.status()) and result, pause=0.05)

    def events(self, kind=""):
        events = self.node.run("history", "--json").json["events"]
        return [event for event in events if event["event-type"].startswith(kind)]

    def wait_for_events(self, kind):
        """The history can be written later than the status, or the node's marks."""
        try:
            return wait_until(lambda: self.events(kind), pause=0.1)
        except AssertionError:
            raise AssertionError([event["message"] for event in self.events()]) from None

    def logged(self):
        return [json.loads(line) for line in self.output.read_text().splitlines()]

    def children(self):
        pid = self.process.pid
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

    def probe_pid(self):
        """Waits until the probe is the only child. The host reader's child comes and goes."""
        return int(wait_until(lambda: len(pids := self.children()) == 1 and pids)[0])

    @contextmanager
    def history_write_locked(self):
        """The history can be read, but not written."""
        with closing(sqlite3.connect(self.database, timeout=30)) as database:
            database.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def history_locked(self):
        """Locks out readers too. No other connection may be open at the start."""
        with closing(sqlite3.connect(self.database)) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
            yield

    def query(self, sql):
        with closing(sqlite3.connect(self.database, timeout=30)) as database:
            rows = database.execute(sql).fetchall()
            database.commit()
            return rows


def age_by(node, seconds):
    """Makes that much time seem to have passed since the last saved check."""
    age = "'$.judge.watch.age_ms'"
    aged = f"json_set(body, {age}, ifnull(body ->> {age}, 0) + {seconds * 1000})"
    Agent(node).query(f"UPDATE checkpoints SET body = {aged}")
