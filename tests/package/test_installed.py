"""However it was installed, it works for an ordinary user, away from the source tree."""

import shutil
import subprocess

import pytest
from installs import ORDINARY, chown_to_user, run

from agent import free_port
from harness import CASES, GPU, REPO, Node, environment, sickbay, wait_until, xid


@pytest.fixture
def node(open_folder):
    node = Node(open_folder(), gpus=2)
    node.library = shutil.copy(node.library, node.folder)
    chown_to_user(node.folder)
    return node


@pytest.fixture
def ask(prefix, node):
    program = prefix / "bin/sickbay"
    return lambda command: node.run(command, "--json", program=program, cwd="/", **ORDINARY)


def test_check(ask, node):
    assert list(ask("check").gpus.values()) == ["healthy", "healthy"]
    node.write_log(xid(79))
    result = ask("check")
    assert (result.code, result.gpus[GPU]) == (1, "unhealthy")


def test_scan(prefix):
    log = (CASES / "02-bug-report-xid79-repeated.log").read_bytes()
    result = sickbay(
        "scan", "--json", "-", stdin=log, program=prefix / "bin/sickbay", cwd="/", **ORDINARY
    )
    assert (result.code, result.finding(xid=79)["subject"]) == (1, "gpu/0000:4b:00.0")


def test_agent(prefix, ask, node):
    node.apply()
    own = ("--config", "/dev/null", "--set", f"listen=127.0.0.1:{free_port()}", *node.options)
    agent = subprocess.Popen(
        [prefix / "bin/sickbayd", *own], env=environment(node.env), cwd="/", **ORDINARY
    )
    try:
        wait_until(lambda: ask("status").code == 0, pause=0.1)
        node.write_log(xid(79))
        wait_until(lambda: ask("status").matching(xid=79), pause=0.1)
    finally:
        agent.terminate()
        assert agent.wait(timeout=30) == 0


def test_every_program_has_a_page_and_the_hooks_are_there(prefix):
    programs = {program.name for program in (prefix / "bin").iterdir()}
    assert programs >= {f"sickbay-slurm-{hook}" for hook in ("health", "prolog", "epilog")}
    for name in (*programs, "sickbay.yaml"):
        run("man", "--manpath", prefix / "share/man", "--where", name)


@pytest.mark.parametrize("way", ["clone", "deb", "rpm"])
def test_the_server_and_all_of_systemds_files_are_there(request, way):
    prefix = request.getfixturevalue(way)
    assert run(prefix / "bin/sickbay-fleet", "--version").startswith("sickbay-fleet ")
    units = (prefix.parent if way == "deb" else prefix) / "lib/systemd/system"
    for file in (REPO / "deploy/systemd").iterdir():
        folder = prefix / "share/sickbay" if file.suffix == ".conf" else units
        assert (folder / file.name).read_text() == file.read_text()
