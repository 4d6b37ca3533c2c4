import os
import shutil
import tempfile

import pytest

import machines
from agent import Agent
from harness import Node, sickbay

MEMORY_FOLDER = "/dev/shm"
# An agent waits on real timers, and an HGX server's sysfs tree has a thousand files.
SLOW_FIXTURES = {"agent", "hgx"}


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="leave out tests of agents and HGX servers"
    )
    parser.addoption("--shard", metavar="K/N", help="run every Nth test, beginning with the Kth")


def pytest_configure():
    """Keeps temporary files in memory, which halves the time of a test that writes a sysfs tree.
    A container's /dev/shm is often too small, or may not hold programs."""
    if "TMPDIR" not in os.environ and os.access(MEMORY_FOLDER, os.W_OK):
        space = os.statvfs(MEMORY_FOLDER)
        if space.f_bavail * space.f_frsize > 2 << 30 and not space.f_flag & os.ST_NOEXEC:
            tempfile.tempdir = MEMORY_FOLDER


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items[:] = [item for item in items if SLOW_FIXTURES.isdisjoint(item.fixturenames)]
    if shard := config.getoption("shard"):
        first, step = map(int, shard.split("/"))
        if not 1 <= first <= step:
            raise pytest.UsageError(f"--shard={shard}: K must be from 1 to N")
        items[:] = items[first - 1 :: step]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"


@pytest.fixture(scope="session", autouse=True)
def no_agent_when_quick(pytestconfig):
    """With --quick, skips a test that starts an agent without the `agent` fixture."""
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            patch.setattr(Agent, "spawn", lambda *_, **__: pytest.skip("it starts an agent"))
        yield


@pytest.fixture
def tmp_path(tmp_path, request):
    """As pytest's own, but emptied if the test passes. Left until a later run, all the tests' sysfs
    trees can take minutes to delete."""
    failures = request.session.testsfailed
    yield tmp_path
    if request.session.testsfailed == failures:
        shutil.rmtree(tmp_path, ignore_errors=True)
        tmp_path.mkdir(exist_ok=True)  # or the next test might get the same path


@pytest.fixture
def node(tmp_path):
    """A healthy node with four GPUs."""
    return Node(tmp_path, gpus=4)


@pytest.fixture
def scan(tmp_path):
    """Scans lines, or bytes, saved as a file called `log`."""

    def run(content, *args, **kwargs):
        if not isinstance(content, bytes):
            content = "".join(line + "\n" for line in content).encode()
        (tmp_path / "log").write_bytes(content)
        return sickbay("scan", "--json", tmp_path / "log", *args, **kwargs)

    return run


@pytest.fixture
def agent(node):
    """The node's agent, not yet started. It must end cleanly."""
    agent = Agent(node)
    yield agent
    agent.stop()


@pytest.fixture
def hgx(tmp_path):
    return machines.hgx(tmp_path)


@pytest.fixture
def vm(tmp_path):
    return machines.cloud_vm(tmp_path)


@pytest.fixture
def cpu(tmp_path):
    return machines.cpu_node(tmp_path)
