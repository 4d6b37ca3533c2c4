"""Events go in once and come out as metrics, on both databases and with replicas."""

import http.client
import json
import random
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from fleet import ago, as_lines, event, finding, heartbeat
from harness import REPO, sickbay, wait_until
from wallclock import DAY, WallClock

SAMPLE = REPO / "tests/cases/events/cluster.events"
THEN = {"since": "2025-03-01T00:00:00Z", "to": "2025-03-31T00:00:00Z"}
REBOOTS = "events.metrics=[{name: Reboots, pattern: '{ $.event-type = \"node-rebooted\" }'}]"


def totals(answer):
    return {name: metric["total"] for name, metric in answer["metrics"].items()}


def test_the_sample_gives_its_totals_however_often_it_is_sent(server):
    first, again = (server.post(SAMPLE.read_bytes()).json for _ in range(2))
    assert (first["accepted"], first["rejected"], again["duplicates"]) == (59, 1, 59)
    found = totals(server.get("metrics", **THEN))
    for line in SAMPLE.with_name("expected.tsv").read_text().splitlines():
        name, total = line.split("\t")
        assert found[name] == float(total), name
    assert found == totals(sickbay("events", "--json", SAMPLE).json)


def test_a_retry_is_known_by_its_id_or_else_its_content(server):
    one = event("job-stalled")
    nameless = {key: value for key, value in one.items() if key != "id"}
    respelled = json.dumps(nameless, sort_keys=True, separators=(" ,", " : ")).encode()
    assert server.send(one, {**one, "message": "other"}, nameless)["duplicates"] == 1
    assert server.post(respelled).json["duplicates"] == 1
    assert server.send({**nameless, "message": "other"})["accepted"] == 1
    assert server.total("JobsStalled") == 3


def test_a_bad_line_is_rejected_by_number_and_the_rest_are_kept(server):
    huge = event("node-launch-failure-count", count=1e308, **{"failure-type": "ice-failures"})
    bad = [
        b"plain text",
        b"[1]",
        b'{"event-type": "x"}',
        b'{"datetime": "2026-01-01T00:00:00Z"}',
        b'{"event-type": "\xff\x00"}',
        json.dumps(event("x", text="\0")).encode(),
        json.dumps(event("x", text="x" * 300_000)).encode(),
        json.dumps(event("heartbeat", interval_ms=1000)).encode(),
    ]
    good = as_lines(event("job-stalled", "'); DROP TABLE events; --\x1b" + "é" * 5000), huge)
    answer = server.post(b"\r\n" + b"\n".join(bad) + b"\n" + good.strip()).json
    assert [error["line"] for error in answer["errors"]] == list(range(2, 10))
    assert server.send({**huge, "id": "again"})["accepted"] == 1
    assert (answer["accepted"], server.total("JobsStalled")) == (2, 1)
    assert server.post(b"plain text").status == 400


def test_a_line_with_a_nul_after_a_number_is_rejected(server):
    torn = as_lines(event("job-stalled")).replace(b'"version": 0', b'"version": 0\0')
    answer = server.post(as_lines(heartbeat()) + torn).json
    assert server.get("node", name="n1")["events"] == []
    assert [error["line"] for error in answer["errors"]] == [2]


def test_a_range_is_exact_to_the_second(server):
    draw = random.Random(1)
    seconds = [draw.randrange(4 * 3600) for _ in range(1500)] + [3600, 7200]

    def stamp(second):
        return f"2025-03-11T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}Z"

    server.send(*(event("job-stalled", time=stamp(second)) for second in seconds))
    for start, end in [(3600, 7200), *(sorted(draw.sample(seconds, 2)) for _ in range(10))]:
        inside = sum(start <= second < end for second in seconds)
        assert server.total("JobsStalled", since=stamp(start), to=stamp(end)) == inside
        before = sum(second < end for second in seconds)
        assert server.total("JobsStalled", since="90d", to=stamp(end)) == before
    assert server.total("JobsStalled", cluster="other", **THEN) == 0
    raw = server.ask(
        "GET", "/api/v1/metrics?from=1970-01-01T00:00:00Z&to=2025-03-11T02:00:00+01:00"
    )
    assert totals(raw.json)["JobsStalled"] == sum(second < 3600 for second in seconds)
    assert server.ask("GET", "/api/v1/metrics?from=yesterday").status == 400


def test_a_metric_added_later_counts_what_is_stored(servers, database):
    old = servers(database).start()
    old.send(*(event(kind) for kind in ("node-rebooted", "job-stalled") * 2500))
    new = servers(database).start("--set", REBOOTS)
    for server in (new, old, new):
        server.send(event("node-rebooted"), event("job-stalled"))
    new.stop()
    new.start("--set", REBOOTS)
    wait_until(lambda: new.get("metrics")["complete"])
    assert (new.total("Reboots"), new.total("JobsStalled")) == (2503, 2503)


def test_a_replica_killed_under_load_loses_and_doubles_nothing(servers, database, sql):
    doomed, other = (servers(database).start("--set", "fleet.max_rate=999999") for _ in range(2))
    acknowledged, retried, enough = [], [], threading.Event()

    def send_batches(first_choice):
        while not enough.is_set():
            batch = [event("job-stalled") for _ in range(20)]
            try:
                first_choice.send(*batch)
            except (OSError, http.client.HTTPException):
                retried.append(other.send(*batch))
            acknowledged.extend(one["id"] for one in batch)

    with ThreadPoolExecutor(8) as pool:
        work = [pool.submit(send_batches, server) for server in (doomed, other) * 4]
        try:
            wait_until(lambda: len(acknowledged) > 3000)
            doomed.kill()
            wait_until(lambda: len(retried) > 30)
        finally:
            enough.set()
    for sender in work:
        sender.result()
    stored = [json.loads(body)["id"] for (body,) in sql("SELECT body FROM events")]
    assert sorted(stored) == sorted(acknowledged)
    assert doomed.start().total("JobsStalled") == other.total("JobsStalled") == len(stored)


def test_nothing_is_acknowledged_while_postgresql_is_away(servers, postgres):
    server = servers(postgres.create()).start()
    server.send(event("job-stalled"))
    postgres.stop(signal.SIGQUIT)
    refused = event("job-stalled")
    try:
        answer = server.post(as_lines(refused))
        assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
        assert server.ask("GET", "/api/v1/node?name=n1").status == 503
    finally:
        postgres.start()
    assert server.send(refused)["accepted"] == 1
    assert server.total("JobsStalled") == 2


def test_nothing_is_acknowledged_on_a_full_disk(servers):
    server = servers().start()
    limit = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (200_000, limit[1]))
    batch = [event("job-stalled") for _ in range(2000)]
    assert server.post(as_lines(*batch)).status == 503
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limit)
    assert server.send(*batch)["accepted"] == server.total("JobsStalled") == 2000


def test_retention_counts_from_arrival(servers, database, sql):
    server = servers(database).start("--retention", "5s")
    fault = event("finding-active", time=ago(days=200), **finding())
    server.send(fault, heartbeat(findings=[finding()]))
    assert server.total("GpuFaults", since="201d") == 1
    tables = ("events", "points", "nodes", "faults")
    wait_until(lambda: not any(sql(f"SELECT 1 FROM {table}") for table in tables), pause=0.1)
    server.send(event("job-stalled"))
    assert server.total("JobsStalled") == 1


def test_a_clock_that_jumps_far_ahead_erases_nothing(servers, database, sql, tmp_path):
    clock = WallClock(tmp_path)
    server = servers(database)
    for count, days in enumerate((0, 100, 101), 1):
        clock.set(days * DAY)
        server.start(env=clock.env).send(event("job-stalled"))
        server.stop()
        assert len(sql("SELECT 1 FROM events")) == count
    ((first, last),) = sql("SELECT MIN(received_ms), MAX(received_ms) FROM events")
    assert last - first > 100 * DAY * 1000


def test_each_version_goes_on_opening_and_a_newer_one_is_left(servers, database, sql):
    sql((REPO / "tests/cases/fleet/version-1.sql").read_text())
    server = servers(database).start("--retention", "36500d")
    wait_until(lambda: server.get("metrics")["complete"])
    assert server.total("GpuFaults", **THEN) == 1
    node = server.get("node", name="n1", **THEN)
    assert (len(node["events"]), node["outages"][0]["end"]) == (2, "2025-03-11T11:00:00Z")
    assert server.send(*node["events"], event("job-stalled"))["duplicates"] == 2

    server.stop()
    sql("UPDATE notes SET value = '999' WHERE name = 'version'")
    assert "from a newer sickbay" in server.refusal()


def test_files_are_followed_through_rotation_and_a_restart(servers, tmp_path):
    log, once = tmp_path / "clustermgtd.events", tmp_path / "bootstrap_error_msg"
    log.write_bytes(SAMPLE.read_bytes())
    server = servers().start("--follow", log, "--follow", once)
    wait_until(lambda: server.total("IamPolicyErrors", **THEN) == 6)

    log.write_bytes(as_lines(event("job-stalled")))  # as after a copy and truncation
    once.write_bytes(as_lines(event("job-stalled")).strip())
    wait_until(lambda: server.total("JobsStalled") == 2)
    server.stop()
    with log.open("ab") as more:
        more.write(as_lines(event("source-blind")))
    server.start("--follow", log)
    wait_until(lambda: server.total("BlindSources") == 1)
    assert server.total("JobsStalled") == 2


def test_an_expired_event_that_is_followed_again_counts_once(servers, database, sql, tmp_path):
    log = tmp_path / "events"
    old, new = (event("job-stalled", time=f"2025-03-11T09:{minute}:00Z") for minute in (10, 30))
    log.write_bytes(as_lines(old, new))
    server = servers(database).start()
    server.send(old)
    for table in ("events", "points"):
        sql(f"UPDATE {table} SET received_ms = received_ms - {3 * 24 * 3600 * 1000}")
    server.send(new)
    server.stop()

    server.start("--retention", "2d")
    wait_until(lambda: len(sql("SELECT 1 FROM events")) == 1)
    server.stop()
    server.start("--retention", "2d", "--follow", log)
    wait_until(lambda: len(sql("SELECT 1 FROM events")) == 2)
    assert server.total("JobsStalled", **THEN) == 2
