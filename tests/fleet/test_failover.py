"""With a URI of several PostgreSQL hosts, the server follows the primary."""

import os
import signal
from contextlib import closing, suppress

import pytest

from fleet import Postgres, as_lines, event
from harness import wait_until

READS = 40  # so that each of the server's threads is likely to answer one


def ask(postgres, query):
    return postgres.run(postgres.uri("postgres"), query)


def uri_of(*hosts):
    return f"postgresql:///postgres?host={','.join(str(host.folder) for host in hosts)}&user=test"


@pytest.fixture
def primary(postgres):
    """A server of this test's own. The shared one only proves that PostgreSQL is there."""
    with closing(Postgres(os.environ["POSTGRES_BIN"])) as server:
        yield server


@pytest.fixture
def standby(primary):
    import psycopg2

    def answers():
        with suppress(psycopg2.OperationalError):
            return ask(server, "SELECT 1")

    with closing(Postgres(os.environ["POSTGRES_BIN"], standby_of=primary)) as server:
        wait_until(answers)
        yield server


def crash(primary):
    primary.stop(signal.SIGQUIT)


def restart_as_standby(primary):
    primary.stop()
    (primary.folder / "data/standby.signal").touch()
    primary.start()


def make_read_only(primary):
    """Its connections stay open."""
    ask(primary, "ALTER SYSTEM SET default_transaction_read_only = on")
    ask(primary, "SELECT pg_reload_conf()")
    wait_until(lambda: ask(primary, "SHOW transaction_read_only") == [("on",)])


def stalls_seen(server):
    return {server.total("JobsStalled") for _ in range(READS)}


@pytest.mark.parametrize("failure", [crash, restart_as_standby, make_read_only])
def test_writes_and_reads_go_to_the_new_primary(servers, primary, standby, failure):
    server = servers(uri_of(primary, standby)).start()
    server.send(event("job-stalled"))
    assert stalls_seen(server) == {1}
    ((written,),) = ask(primary, "SELECT pg_current_wal_lsn()")
    wait_until(lambda: ask(standby, f"SELECT pg_last_wal_replay_lsn() >= '{written}'")[0][0])

    failure(primary)
    second = event("job-stalled")
    assert server.post(as_lines(second)).status == 503
    ask(standby, "SELECT pg_promote()")
    assert server.send(second)["accepted"] == 1
    assert stalls_seen(server) == {2}
    assert ask(standby, "SELECT count(*) FROM events WHERE type = 'job-stalled'") == [(2,)]


def test_a_standby_is_passed_over_unless_the_uri_asks_for_it(servers, primary, standby):
    uri = uri_of(standby, primary)
    assert "read-only transaction" in servers(f"{uri}&target_session_attrs=any").refusal()
    assert servers(uri).start().send(event("job-stalled"))["accepted"] == 1


def test_with_no_primary_the_error_has_each_hosts_reason(servers, primary, standby):
    crash(primary)
    refusal = servers(uri_of(primary, standby)).refusal()
    assert primary.folder.name in refusal and "read-only" in refusal, refusal
