import os
import re

import pytest
from slurm import Slurm, StallFs, in_lab
from slurm_node import SlurmNode

from fake_repair import FakeRepair


@pytest.fixture(scope="session", autouse=True)
def slurm():
    """The lab's cluster. Outside a lab, every test is skipped."""
    if not in_lab():
        reason = os.environ.get("LAB_MISSING", "start these tests with tests/slurm/run")
        pytest.skip(f"no Slurm lab: {reason}")
    return Slurm()


@pytest.fixture
def tmp_path(tmp_path):
    """As pytest's own, but the lab's users may write to it."""
    tmp_path.parent.chmod(0o755)
    tmp_path.chmod(0o777)
    return tmp_path


@pytest.fixture(autouse=True)
def clean_up(slurm):
    """Runs after stallfs is closed: a process that waits for it cannot be killed."""
    yield
    log = (slurm.lab / "log/slurmctld.log").read_text()
    print(*re.findall(r".*\bn[1-3\[].*", log)[-25:], sep="\n")  # what happened to the nodes
    slurm.reset()


@pytest.fixture
def stallfs(clean_up, tmp_path):
    """A filesystem that every node sees, and that works until a test stalls it."""
    filesystem = StallFs(tmp_path)
    yield filesystem
    filesystem.close()


@pytest.fixture
def slurm_nodes(slurm, clean_up, tmp_path):
    """Makes SlurmNodes, whose agents are not yet started and must end cleanly."""
    made = []

    def make(name):
        made.append(SlurmNode(slurm, tmp_path, name))
        return made[-1]

    yield make
    for slurm_node in made:
        slurm_node.stop()


@pytest.fixture
def n1(slurm_nodes):
    return slurm_nodes("n1")


@pytest.fixture
def fakes(slurm_nodes, slurm):
    """Makes FakeRepairs. A SlurmNode shares the lab's /proc, so each gets its own boot id."""
    made = []

    def make(name):
        fake = FakeRepair(slurm_nodes(name))
        (fake.node.root / "proc").unlink()
        fake.node.boot()
        made.append(fake)
        cases = (f"{s.agent.name}) echo reboot >>{s.folder}/ran ;;" for s in made)
        slurm.set_hook("reboot", f"case $(hostname) in {' '.join(cases)} esac")
        return fake

    yield make
    for fake in made:
        fake.agent.stop()
        if any(word.startswith("reboot") for word in slurm.node(fake.agent.name).state):
            slurm.boot(fake.agent.name)
