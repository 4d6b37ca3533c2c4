import machines
import pytest
from harness import Node, sickbay

from agent import Agent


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
