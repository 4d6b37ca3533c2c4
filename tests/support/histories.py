"""Writes histories of any length, from what a real agent stored."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime, timezone

START = datetime(2026, 3, 1, tzinfo=timezone.utc)
START_MS = int(START.timestamp()) * 1000
MINUTE, HOUR, DAY = 60, 3600, 86400


def stamp(seconds):
    return f"{datetime.fromtimestamp(START.timestamp() + seconds, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"


class Template:
    """The tables, latest readings and checkpoint of a stopped agent."""

    def __init__(self, agent):
        tables = "SELECT sql FROM sqlite_master WHERE sql NOT NULL AND name NOT LIKE 'sqlite%'"
        self.schema = ";".join(sql for (sql,) in agent.query(tables))
        seen = [json.loads(body) for (body,) in agent.query("SELECT body FROM observations")]
        self.watch = seen[0]
        self.latest = {
            row["source"]: row for row in seen if row["kind"] not in ("watch", "tick", "xid")
        }
        self.checkpoint = agent.query("SELECT body FROM checkpoints ORDER BY seq")[-1][0]


class History:
    """Times are seconds from START. As in a real history, each event is between two ticks, and
    is followed by every source's next reading."""

    def __init__(self, template, name):
        self.template = template
        self.name = name
        self.rows = []
        self.boot = 1
        self.booted = -9000
        self.add(0, template.watch)
        self.read(0, template.latest.values())

    def clocks(self, at):
        return {"time_ms": START_MS + at * 1000, "uptime_ms": (at - self.booted) * 1000}

    def add(self, at, row):
        self.rows.append({**row, "boot": self.boot, **self.clocks(at)})

    def tick(self, at):
        self.add(at, {"kind": "tick", "source": "agent"})

    def read(self, at, rows):
        for row in rows:
            self.add(at, row)
        self.tick(at)

    def event(self, at, row):
        self.tick(at)
        self.read(at, [row])
        self.tick(at + 2)
        self.read(at + 2, [row for row in self.template.latest.values() if row.get("count")])
        return self

    def xid(self, at, code, gpu="0000:3b:00.0", **more):
        text = f"NVRM: Xid (PCI:{gpu[:-2]}): {code}, Ch 00000008"
        line = {"kind": "xid", "source": "kernel_log", "count": 1, "text": text}
        return self.event(at, {**line, "pci": gpu, "code": code, **more})

    def reboot(self, at):
        self.tick(at)
        self.boot += 1
        self.booted = at - 9000
        self.add(at, {**self.template.watch, "afresh": 0, "rebooted": 1})
        self.read(at, self.template.latest.values())
        return self

    def save(self, folder, until):
        checkpoint = json.loads(self.template.checkpoint)
        end = self.clocks(until)
        checkpoint["judge"]["name"] = self.name
        checkpoint["judge"]["watch"] = {
            "on": 1,
            "uptime_ms": end["uptime_ms"],
            "tick_wall_ms": end["time_ms"],
        }
        path = folder / f"{self.name}.db"
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(
                f"PRAGMA synchronous = OFF; PRAGMA user_version = 1; BEGIN; {self.template.schema}"
            )
            database.executemany(
                "INSERT INTO observations (time_ms, body) VALUES (?, ?)",
                (
                    (row.get("time_ms", 0), json.dumps(row, separators=(",", ":")))
                    for row in self.rows
                ),
            )
            database.execute(
                "INSERT INTO checkpoints VALUES (1, ?, ?, ?)",
                (end["time_ms"], len(self.rows), json.dumps(checkpoint)),
            )
        return path
