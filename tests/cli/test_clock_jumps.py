"""No wait of the agent's goes by the wall clock, which may be set at any moment."""

import pytest
from harness import GPU
from wallclock import DAY, WallClock
from workshop import DOUBLE_BIT, Workshop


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


def test_a_command_that_goes_on_does_not_hold_up_the_agents_stop(node, agent, clock):
    shop = Workshop(agent)
    shop.hold()
    agent.start(*shop.settings("reset"), env=clock.env)
    assert clock.is_used_by(agent)
    node.write_log(DOUBLE_BIT)
    shop.has_run(f"reset {GPU}")
    try:
        agent.stop()
    finally:
        shop.let_go()
    assert agent.process.returncode == 0


def test_a_stop_is_clean_when_the_clock_runs_ahead_during_it(agent, clock):
    clock.set(-DAY)
    agent.start(env=clock.env)
    assert clock.is_used_by(agent)
    agent.stop()
    assert agent.process.returncode == 0
