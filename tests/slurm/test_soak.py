"""The invariants hold through random faults and disruptions.

SOAK_SEED chooses them. SOAK_SECONDS is the least time to go on for; one cycle is always run.
The steps are printed, which pytest shows on a failure, or with -s as they are taken."""

import os
from contextlib import ExitStack, closing

import pytest
from soak import Soak
from soak_node import SoakNode
from soak_plan import POOL, Plan

SEED = int(os.environ.get("SOAK_SEED") or 1)
SECONDS = int(os.environ.get("SOAK_SECONDS") or 0)


@pytest.fixture
def nodes(slurm_nodes):
    with ExitStack() as stack:
        yield [stack.enter_context(closing(SoakNode(slurm_nodes(name)))) for name in POOL]


def test_the_invariants_hold_through_a_soak(slurm, nodes):
    print(f"\nSOAK_SEED={SEED} SOAK_SECONDS={SECONDS}")
    plan = Plan(SEED)
    soak = Soak(slurm, nodes, plan.long_lived)
    try:
        soak.warm_up()
        while plan.is_first or soak.seconds < SECONDS:
            for round_ in plan.next_cycle():
                soak.run_round(round_)
    except Exception:
        soak.describe()
        raise
    for node in nodes:
        node.agent.stop()  # a sanitizer reports its leaks now
    soak.check()
