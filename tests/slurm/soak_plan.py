"""What a soak does. It depends only on the seed, so a longer run begins like a shorter one."""

import random
from typing import NamedTuple

from fake_repair import DOUBLE_BIT, OFF_THE_BUS
from harness import xid
from wallclock import DAY, HOUR

POOL = ("n1", "n2", "n3")
ROUNDS_IN_CYCLE = 4
RETURNS_MAX = 2  # returns to service between two `clear`s. More would reach the agent's limits
DRAWS_MAX = 1_000_000


class Fault(NamedTuple):
    name: str
    rule: str
    certain: bool
    fixes: tuple  # of "restore", "reset", "reboot" and "clear"
    line: str = ""  # what the kernel logs
    reading: tuple = ()  # or the name and value of a reading of the stand-in GPU


LOCKUP = "NMI watchdog: Watchdog detected hard LOCKUP on cpu 3"
BY_HAND = ("reboot", "clear")
LOST = Fault("a lost GPU", "gpu.lost", True, ("restore",), reading=("live", 15))
FAULTS = (
    LOST,
    Fault("Xid 79", "gpu.xid", True, BY_HAND, line=OFF_THE_BUS),
    Fault("Xid 48", "gpu.xid", True, ("reset",), line=DOUBLE_BIT),
    Fault("an ECC count", "gpu.ecc", True, ("reset",), reading=("ecc", 1)),
    Fault("a failing call", "gpu.unresponsive", False, ("restore",), reading=("live", 999)),
    Fault("a hard lockup", "kernel.hard-lockup", False, BY_HAND, line=LOCKUP),
)
# The agent takes 40 s to confirm it, which is too long for the first cycle.
HUNG_CALL = Fault(
    "a call that hangs", "gpu.probe-stuck", False, ("restore",), reading=("live", "hang")
)
HARMLESS = xid(13, "Graphics Exception on channel")

DISRUPTIONS = ("full disk", "stuck driver", "log flood", "clock jump", "kill -9")
OFFSETS = (-3650 * DAY, -2 * DAY, -HOUR, HOUR, 2 * DAY, 400 * DAY)


class Phase(NamedTuple):
    """The disruptions at the time when a node's fault begins, or when it is fixed."""

    disruptions: tuple
    delay: float  # seconds from that time to the clock jump and the kill
    offset: int  # of the clock, if it jumps


class Case(NamedTuple):
    """One node's part in a round."""

    fault: Fault | None
    fix: str | None
    is_admins: bool  # an administrator has the node drained throughout
    queues: bool  # if held back, it stays faulty until it has a place in the budget
    onset: Phase
    recovery: Phase


class Outage(NamedTuple):
    stage: str  # the scheduler stops once any node is "faulty", or "fixed"
    delay: float
    seconds: float


class Round(NamedTuple):
    cases: dict
    outage: Outage | None


def is_killed_with_unsaved_cure(case):
    """Only the saved state can say that a logged fault was cleared."""
    return case.fix == "clear" and {"full disk", "kill -9"} <= set(case.recovery.disruptions)


def has_everything(rounds):
    cases = [case for round_ in rounds for case in round_.cases.values()]
    phases = [phase for case in cases if case.fault for phase in (case.onset, case.recovery)]
    offsets = [phase.offset for phase in phases if "clock jump" in phase.disruptions]
    inferred = [
        [case for case in round_.cases.values() if case.fault and not case.fault.certain]
        for round_ in rounds
    ]
    return (
        {case.fault for case in cases} >= {None, *FAULTS}
        and {case.fix for case in cases} >= {"restore", "reset", "reboot", "clear"}
        and {disruption for phase in phases for disruption in phase.disruptions} == set(DISRUPTIONS)
        and any({"full disk", "kill -9"} <= set(phase.disruptions) for phase in phases)
        and any(is_killed_with_unsaved_cure(case) for case in cases)
        and min(offsets) < 0 < max(offsets)
        and any(case.is_admins for case in cases)
        and any(len(competitors) > 1 for competitors in inferred)
        and any(round_.outage for round_ in rounds)
    )


class Plan:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.long_lived = self.random.choice(POOL)  # never restarted, so that a leak can add up
        self.returns = dict.fromkeys(POOL, 0)
        self.is_first = True

    def next_cycle(self):
        """A few rounds that together have every fault, fix and disruption."""
        for _ in range(DRAWS_MAX):
            returns = dict(self.returns)
            rounds = [self._draw_round(returns) for _ in range(ROUNDS_IN_CYCLE)]
            if has_everything(rounds):
                self.returns, self.is_first = returns, False
                return rounds
        raise AssertionError("no cycle has everything")

    def _draw_round(self, returns):
        draw = self.random
        is_long = not self.is_first and draw.random() < 0.2  # so that Slurm's commands time out
        seconds = draw.uniform(12, 25) if is_long else draw.uniform(2, 4)
        outage = Outage(draw.choice(("faulty", "fixed")), draw.uniform(0, 2), seconds)
        cases = {name: self._draw_case(name, returns) for name in POOL}
        return Round(cases, outage if draw.random() < 0.5 else None)

    def _draw_case(self, name, returns):
        draw = self.random
        fault = draw.choice((None, LOST, *FAULTS))
        if not self.is_first and draw.random() < 0.03:
            fault = HUNG_CALL
        fix = fault and draw.choice(fault.fixes)
        if fault and returns[name] == RETURNS_MAX:
            fault, fix = draw.choice([a for a in FAULTS if "clear" in a.fixes]), "clear"
        if fix == "reboot" and name == self.long_lived:
            fix = "clear"
        if fault:
            returns[name] = 0 if fix == "clear" else returns[name] + 1

        barred = {"kill -9"} if name == self.long_lived else set()
        if fault is HUNG_CALL:
            barred.add("stuck driver")
        onset, recovery = self._draw_phase(barred), self._draw_phase(barred)
        is_admins = fault is LOST and draw.random() < 0.5
        return Case(fault, fix, is_admins, draw.random() < 0.4, onset, recovery)

    def _draw_phase(self, barred):
        draw = self.random
        odds = dict(zip(DISRUPTIONS, (0.2, 0.12, 0.2, 0.3, 0.4), strict=True))
        disruptions = tuple(t for t in DISRUPTIONS if draw.random() < odds[t] and t not in barred)
        return Phase(
            disruptions, draw.choice((0.05, 0.5, 2.5)) * draw.random(), draw.choice(OFFSETS)
        )
