"""Runs sickbay drill against an agent, to its end or in the background."""

import json
import subprocess
from contextlib import contextmanager

from harness import SICKBAY, environment


class Timeline:
    def __init__(self, code, out, err):
        assert code in (0, 1), err
        self.json = json.loads(out)
        self.failed = self.json["failed"]
        self.details = {step["step"]: step["detail"] for step in self.json["steps"]}
        self.passed = [step["step"] for step in self.json["steps"] if step["result"] == "passed"]
        assert (code, self.json["passed"]) == ((1, False) if self.failed else (0, True))
        assert err == (f"sickbay: the drill failed at: {', '.join(self.failed)}\n" * code)


@contextmanager
def drilling(agent, *words):
    """The command gets no scheduler settings, so it must get them from the agent."""
    command = [SICKBAY, "drill", "--json", "--config", "/dev/null", *agent.node.options, *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(), **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def outcome(process):
    out, err = process.communicate(timeout=120)
    return Timeline(process.returncode, out, err)


def drill(agent, *words):
    with drilling(agent, *words) as process:
        return outcome(process)


@contextmanager
def held(agent, kind, **request):
    """Starts a drill through the socket, without the command. It lasts until the block ends."""
    request = {"command": "drill", "kind": kind, "for_ms": 600_000, **request}
    with agent.connect() as client, client.makefile() as answers:
        client.sendall(json.dumps(request).encode() + b"\n")
        ticket = json.loads(answers.readline())
        assert "id" in ticket, ticket
        yield ticket
