"""A node and an agent that other users can reach. Only root can run a program as one of them."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from agent import Agent
from harness import SICKBAY, Node


@contextmanager
def shared_agent(make_node=lambda folder: Node(folder, gpus=4)):
    """Yields an agent that has not been started."""
    if os.geteuid() != 0:
        pytest.skip("only root can be another user")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        shutil.copy(SICKBAY, folder)
        agent = Agent(make_node(Path(folder)))
        try:
            yield agent
        finally:
            agent.stop()


def as_user(node, uid):
    """The arguments with which Node.run() and Node.check() run as that user."""
    return {"program": node.folder / "sickbay", "user": uid, "group": uid, "extra_groups": []}
