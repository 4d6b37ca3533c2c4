"""The wall clock may be set at any moment. That changes no timeout and deletes no history."""

import pytest

from fake_repair import DOUBLE_BIT, FakeRepair
from harness import GPU, xid
from wallclock import DAY, WallClock


@pytest.fixture
def clock(node):
    node.boot()
    clock = WallClock(node.folder)
    clock.set(DAY)
    return clock


def test_a_stuck_gpu_does_not_hide_the_next(node, agent, clock):
    node.gpus[GPU]["live"] = "hang"
    node.gpus["0000:3c:00.0"]["live"] = 15
    agent.start(env=clock.env).finds(rule="gpu.lost")
    assert clock.is_used_by(agent)


def test_a_running_command_does_not_delay_the_agents_stop(node, agent, clock):
    fake = FakeRepair(agent)
    fake.hold()
    agent.start(*fake.settings("reset"), env=clock.env)
    assert clock.is_used_by(agent)
    node.write_log(DOUBLE_BIT)
    fake.has_run(f"reset {GPU}")
    try:
        agent.stop()
    finally:
        fake.release()
    assert agent.process.returncode == 0


def test_a_stop_is_clean_when_the_clock_runs_ahead_during_it(agent, clock):
    clock.set(-DAY)
    agent.start(env=clock.env)
    assert clock.is_used_by(agent)
    agent.stop()
    assert agent.process.returncode == 0


@pytest.mark.parametrize("when", ["running", "stopped", "rebooting"])
def test_a_clock_that_jumps_far_ahead_erases_no_history(node, agent, clock, when):
    node.write_log(xid(13))
    agent.start(env=clock.env)
    if when != "running":
        agent.stop()
    clock.set(100 * DAY)
    if when == "rebooting":
        node.boot()
    for code in (31, 43):  # the second start finds rows of the new date
        if agent.process.poll() is not None:
            agent.start(env=clock.env)
        node.write_log(xid(code))
        agent.finds(xid=code)
        assert clock.is_used_by(agent)
        agent.stop()
    assert [event["detail"]["xid"] for event in agent.events("finding-active")] == [13, 31, 43]


def test_a_jump_erases_no_history_that_has_no_saved_clock_readings(node, agent, clock):
    node.write_log(xid(13))
    agent.start().stop()
    agent.query(
        "UPDATE checkpoints SET body = json_remove(body, '$.place.wall_ms', '$.place.boot_ms')"
    )
    clock.set(100 * DAY)
    assert clock.is_used_by(agent.start(env=clock.env))
    agent.stop()
    assert len(agent.events("finding-active")) == 1
