import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fleet import Postgres, Server


@pytest.fixture(scope="session")
def postgres():
    if not os.environ.get("POSTGRES_BIN"):
        pytest.skip("no PostgreSQL: set POSTGRES_BIN to what tools/find-postgres prints")
    with closing(Postgres(os.environ["POSTGRES_BIN"])) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "fleet.db"
    return request.getfixturevalue("postgres").create()


@pytest.fixture
def sql(database):
    """Runs a query, or a script, directly on the database."""

    def run(text):
        if not isinstance(database, Path):
            return Postgres.run(database, text)
        with closing(sqlite3.connect(database, timeout=30)) as connection:
            execute = connection.execute if text.startswith("SELECT") else connection.executescript
            return execute(text).fetchall()

    return run


@pytest.fixture
def servers(tmp_path):
    """Makes servers, not yet started, which must end cleanly."""
    made = []

    def make(database=tmp_path / "fleet.db"):
        made.append(Server(tmp_path, database))
        return made[-1]

    yield make
    for server in made:
        server.stop()


@pytest.fixture
def server(servers, database):
    """A running server, on each kind of database in turn."""
    return servers(database).start()
