"""Compares a replay with what an agent recorded."""

import json
from datetime import datetime


def policy(result, which=0):
    assert result.code == 0, result.err
    return result.json["policies"][which]


def seconds(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def recorded(agent):
    verdicts = []
    for (body,) in agent.query("SELECT body FROM events ORDER BY seq"):
        event = json.loads(body)
        if event["event-type"].startswith(("finding-", "node-status")):
            fields = (event["detail"].get(key) for key in ("id", "state", "status"))
            verdicts.append((seconds(event["datetime"]), *fields))
    return verdicts


def assert_reproduces(result, verdicts):
    (node,) = policy(result)["nodes"]
    got = [(seconds(v["time"]), v.get("id"), v.get("state"), v["status"]) for v in node["verdicts"]]
    assert [verdict[1:] for verdict in got] == [verdict[1:] for verdict in verdicts]
    # A report gives whole seconds, and an event is dated a moment after its tick.
    assert all(0 <= was[0] - now[0] < 1.5 for now, was in zip(got, verdicts, strict=True))
