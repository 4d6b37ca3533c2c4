"""A server with 10,000 nodes and a million events, compared with SQLite alone on the same data."""

import json
import os
import re
import socket
import sqlite3
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from measure import Table

from fleet import TOKEN, Postgres, Server, ago, as_lines, event, finding, heartbeat

NODES = 10_000
STORED = 1_000_000
LIVE = 100_000
MONTH_S = 30 * 86400
UNLIMITED = ("--set", "fleet.max_rate=10000000")

# A node's fault and its end, in ten events. An agent sends a heartbeat with each batch.
FAULT = [
    ("finding-active", finding()),
    ("node-status", {"status": "unhealthy", "was": "healthy", "relapses": 0}),
    ("action-drain", {"rule": "gpu.xid", "dry_run": False}),
    ("job-stalled", {"job_id": "4711", "filesystem": "/scratch"}),
    ("action-requeue", {"job_id": "4711", "dry_run": False}),
]
RECOVERY = [
    ("node-rebooted", {"boot_id": "5be0a9d3"}),
    ("finding-probation", finding(state="probation")),
    ("finding-cleared", finding(state="history")),
    ("node-status", {"status": "healthy", "was": "unhealthy", "relapses": 0}),
    ("action-undrain", {"rule": "gpu.xid", "dry_run": False}),
]


def template(steps: list, *more: dict) -> bytes:
    events = [{**event(kind, "NODE", "TIME"), "detail": detail} for kind, detail in steps]
    return as_lines(*({**one, "id": f"BATCH-{i}"} for i, one in enumerate(events)), *more)


def batch(templates: list[bytes], number: int, seconds_ago: float) -> bytes:
    """Successive numbers give a fault for each node, and then a recovery for each node."""
    text = templates[number // NODES % 2].replace(b"NODE", b"n%d" % (number * 7919 % NODES))
    return text.replace(b"BATCH", b"%d" % number).replace(
        b"TIME", ago(seconds=seconds_ago).encode()
    )


def fill(server: Server, events: int) -> None:
    server.send(*(heartbeat(f"n{i}") for i in range(NODES // 2)))
    server.send(*(heartbeat(f"n{i}") for i in range(NODES // 2, NODES)))
    templates, batches = [template(FAULT), template(RECOVERY)], events // len(FAULT)

    def send(first: int) -> None:
        numbers = range(first, first + 1000)
        body = b"".join(batch(templates, i, MONTH_S * (1 - i / batches)) for i in numbers)
        assert server.post(body).json["accepted"] == 1000 * len(FAULT)

    for first in range(0, batches, 1000):
        send(first)


def live_batches(first: int) -> list[bytes]:
    templates = [
        template(FAULT, heartbeat("NODE", [finding()], time="TIME")),
        template(RECOVERY, heartbeat("NODE", time="TIME")),
    ]
    return [batch(templates, first + i, 0) for i in range(LIVE // len(FAULT))]


def events_a_second(server: Server, bodies: list[bytes]) -> float:
    """As agents do it: each batch on a connection of its own."""
    head = f"POST /api/v1/events HTTP/1.0\r\nAuthorization: Bearer {TOKEN}\r\n".encode()

    def send(share: list[bytes]) -> None:
        for body in share:
            with socket.create_connection(("127.0.0.1", server.port)) as client:
                client.sendall(b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body))
                assert b'"accepted": 6' in client.recv(4096, socket.MSG_WAITALL)

    start = time.perf_counter()
    with ThreadPoolExecutor(200) as pool:
        list(pool.map(send, (bodies[i::200] for i in range(200))))
    return LIVE / (time.perf_counter() - start)


def bare_events_a_second(path: Path, bodies: list[bytes]) -> float:
    with closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE e (id UNIQUE, body)")
        start = time.perf_counter()
        for first in range(0, len(bodies), 100):
            lines = b"".join(bodies[first : first + 100]).splitlines()
            rows = ((json.loads(line)["id"], line) for line in lines)
            database.executemany("INSERT OR IGNORE INTO e VALUES (?, ?)", rows)
            database.commit()
        return LIVE / (time.perf_counter() - start)


def median_seconds(work) -> float:
    def timed() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(timed() for _ in range(5))


def peak_mib(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


def on_sqlite(server: Server, table: Table, folder: Path) -> None:
    idle = peak_mib(server)
    fill(server, STORED - LIVE)
    bodies = live_batches((STORED - LIVE) // len(FAULT))
    rate = events_a_second(server, bodies)
    bare = bare_events_a_second(folder / "bare.db", bodies)
    baseline = f"{rate:.0f} events a second; bare SQLite inserts {bare:.0f}"
    table.add("fleet: time for 5,000 events", 5000 / rate, 1, "s", baseline)

    assert server.get("overview")["nodes"]["total"] == NODES
    assert server.total("GpuFaults", since="31d") == STORED // 10
    with closing(sqlite3.connect(server.database)) as database:
        assert database.execute("SELECT count(*) FROM events").fetchone() == (STORED,)
        by_type = "SELECT type, count(*) FROM events GROUP BY type"
        theirs = median_seconds(lambda: database.execute(by_type).fetchall())
    for span in ("24h", "30d"):
        ours = median_seconds(lambda s=span: [server.get(r, s) for r in ("overview", "metrics")])
        baseline = f"bare SQLite counts them by type in {theirs:.2f} s"
        table.add(f"fleet: overview of {span}", ours, 1, "s", baseline)
    for route in ("report", "repairs", "stalls"):
        server.get(route)
    table.add("fleet: memory", peak_mib(server), 200, "MiB", f"idle {idle:.0f} MiB")


def on_postgres(server: Server, table: Table) -> None:
    """Only the live events. Its rate is limited by round trips, and has no target."""
    fill(server, 0)
    rate = events_a_second(server, live_batches(0))
    overview = median_seconds(lambda: [server.get(route) for route in ("overview", "metrics")])
    figures = f"{rate:.0f} events a second; overview of {LIVE:,} in {overview:.2f} s"
    table.add("fleet, on PostgreSQL: memory", peak_mib(server), 200, "MiB", figures)


def run(folder: Path, table: Table) -> None:
    with Server(folder, folder / "fleet.db").start(*UNLIMITED) as server:
        on_sqlite(server, table, folder)
    if os.environ.get("POSTGRES_BIN"):
        with (
            closing(Postgres(os.environ["POSTGRES_BIN"])) as postgres,
            Server(folder, postgres.create()).start(*UNLIMITED) as server,
        ):
            on_postgres(server, table)
