"""A cure that an actor can see outlasts a kill -9, whatever the history's disk does."""

import resource
import shutil
from contextlib import contextmanager

import pytest

from harness import BANNER, wait_until, xid

LONG_PROBATION = "recovery.probation=1h"


def state_of_fault(agent):
    return agent.status().finding(xid=79)["state"]


def restart(agent, *settings):
    agent.kill()
    agent.start(LONG_PROBATION, *settings)


@contextmanager
def failed_disk(agent):
    """No file in state_dir can be opened, as when its filesystem has been shut down."""
    folder = agent.database.parent
    away = folder.rename(folder.with_name("away"))
    folder.touch()
    yield
    folder.unlink()
    away.rename(folder)


def slow_disk(agent):
    return agent.history_write_locked()


@pytest.mark.parametrize("trouble", [slow_disk, failed_disk])
@pytest.mark.parametrize(
    ("command", "state", "event"),
    [
        ({"command": "clear"}, "history", "action-clear"),
        (
            {"command": "silence", "target": "gpu.xid", "for_ms": 10**7},
            "silenced",
            "action-silence",
        ),
    ],
)
def test_a_command_outlasts_a_kill(node, agent, trouble, command, state, event):
    agent.start().reaches("healthy")
    node.write_log(xid(79))
    agent.wait_for_events("finding-active")
    with trouble(agent):
        assert agent.ask(command)["status"] == "healthy"
        agent.kill()
    restart(agent)
    assert state_of_fault(agent) == state
    assert len(agent.wait_for_events(event)) == len(agent.events("finding-active")) == 1
    wait_until(lambda: not list(node.folder.glob("unsaved-*")))


def test_the_end_of_a_probation_outlasts_a_kill(node, agent):
    node.boot()
    node.write_log(xid(79))
    agent.start().stop()
    node.boot()
    node.write_log(BANNER)
    agent.start(LONG_PROBATION).stop()
    with slow_disk(agent):
        agent.start().reaches("healthy")
        agent.kill()
    restart(agent)
    assert state_of_fault(agent) == "history"


def test_an_agent_that_starts_on_the_failed_disk_has_the_cure(node, agent):
    node.write_log(xid(79))
    agent.start().wait_for_events("finding-active")
    with failed_disk(agent):
        agent.ask({"command": "clear"})
        restart(agent)
        assert state_of_fault(agent) == "history"
    agent.shows(lambda result: result.coverage["history"] == "ok")
    assert state_of_fault(agent) == "history"
    assert len(agent.wait_for_events("action-clear")) == 1


def test_a_history_that_cannot_be_read_at_the_start_undoes_no_cure(node, agent):
    node.write_log(xid(79), xid(48))
    agent.start().ask({"command": "clear", "target": "gpu.xid.79"})
    agent.stop()
    with agent.history_locked():
        agent.start()
        assert (state_of_fault(agent), agent.status().code) == ("history", 1)
        assert agent.ask({"command": "clear"})["status"] == "unknown"
    assert agent.reaches("healthy").finding(xid=48)["state"] == "history"


def test_an_agent_with_no_history_keeps_a_cure(node, agent):
    node.write_log(xid(79))
    agent.start("state_dir=/dev/null/state").ask({"command": "clear"})
    restart(agent, "state_dir=/dev/null/state")
    assert state_of_fault(agent) == "history"
    node.write_log(xid(79))
    agent.reaches("unhealthy")


def test_another_state_dir_does_not_get_the_cure(node, agent):
    node.write_log(xid(79))
    agent.start("state_dir=/dev/null/state").ask({"command": "clear"})
    restart(agent)
    assert state_of_fault(agent) == "active"


@pytest.mark.parametrize("first", ["agent", "check"])
def test_deleting_state_dir_makes_a_new_node_despite_an_unsaved_copy(node, agent, first):
    node.boot()
    node.write_log(xid(79))
    agent.start().wait_for_events("finding-active")
    with slow_disk(agent):
        agent.ask({"command": "silence", "target": "gpu.xid", "for_ms": 10**7})
        agent.kill()
    assert list(node.folder.glob("unsaved-*"))
    shutil.rmtree(agent.database.parent)
    if first == "check":
        agent.database.parent.mkdir()
        assert node.check().finding(xid=79)["state"] == "active"
    agent.start()
    assert state_of_fault(agent) == "active"
    assert agent.events("action-silence") == []


@pytest.mark.parametrize("spoil", [lambda f: f.chmod(0o666), lambda f: f.write_text('{"checkp')])
def test_a_copy_that_is_damaged_or_that_others_could_write_is_ignored(node, agent, spoil):
    node.write_log(xid(79))
    agent.start("state_dir=/dev/null/state").ask({"command": "clear"})
    agent.kill()
    (copy,) = node.folder.glob("unsaved-*.json")
    spoil(copy)
    restart(agent, "state_dir=/dev/null/state")
    assert state_of_fault(agent) == "active"


def test_a_cure_on_a_full_disk_outlasts_a_reboot(node, agent):
    node.boot()
    node.write_log(xid(79))
    agent.start().wait_for_events("finding-active")
    backup = agent.database.with_name("checkpoint.json")
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (backup.stat().st_size, -1))
    agent.ask({"command": "clear"})
    wait_until(lambda: '"ending":"cleared"' in backup.read_text())
    agent.kill()
    for copy in node.folder.glob("unsaved-*"):  # /run is empty after a boot
        copy.unlink()
    node.boot()
    restart(agent)
    assert state_of_fault(agent) == "history"
    assert len(agent.wait_for_events("history-restored")) == 1


def test_a_clear_with_no_agent_works_while_the_history_cannot_be_written(node, agent):
    node.write_log(xid(79))
    agent.start().stop()
    with slow_disk(agent):
        cleared = node.run("clear")
        assert (cleared.code, "not saved" in cleared.err) == (0, True)
    assert node.check().finding(xid=79)["state"] == "history"
    assert len(agent.events("action-clear")) == 1
    assert not list(node.folder.glob("unsaved-*"))
