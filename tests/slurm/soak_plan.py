"""What a soak does, drawn from its seed alone. So a longer run begins as the shorter one did."""

import random
from typing import NamedTuple

from harness import xid
from wallclock import DAY, HOUR
from workshop import DOUBLE_BIT, OFF_THE_BUS

POOL = ("n1", "n2", "n3")
ROUNDS_IN_CHAPTER = 4
RETURNS_MAX = 2  # in a row with no `clear`. More would use up its repairs and relapses
DRAWS_MAX = 1_000_000


class Ailment(NamedTuple):
    name: str
    rule: str
    certain: bool
    cures: tuple  # of "mend", "reset", "reboot" and "clear"
    line: str = ""  # what the kernel logs
    reading: tuple = ()  # or the stand-in GPU's word and its value


LOCKUP = "NMI watchdog: Watchdog detected hard LOCKUP on cpu 3"
BY_HAND = ("reboot", "clear")
LOST = Ailment("a lost GPU", "gpu.lost", True, ("mend",), reading=("live", 15))
AILMENTS = (
    LOST,
    Ailment("Xid 79", "gpu.xid", True, BY_HAND, line=OFF_THE_BUS),
    Ailment("Xid 48", "gpu.xid", True, ("reset",), line=DOUBLE_BIT),
    Ailment("an ECC count", "gpu.ecc", True, ("reset",), reading=("ecc", 1)),
    Ailment("a failing call", "gpu.unresponsive", False, ("mend",), reading=("live", 999)),
    Ailment("a hard lockup", "kernel.hard-lockup", False, BY_HAND, line=LOCKUP),
)
# It takes the agent 40 s to be sure of it, which is too long for the first chapter.
WEDGED = Ailment("a call that hangs", "gpu.probe-stuck", False, ("mend",), reading=("live", "hang"))
HARMLESS = xid(13, "Graphics Exception on channel")

TROUBLES = ("full disk", "stuck driver", "log flood", "clock jump", "kill -9")
OFFSETS = (-3650 * DAY, -2 * DAY, -HOUR, HOUR, 2 * DAY, 400 * DAY)


class Turn(NamedTuple):
    """What goes wrong around a node's falling ill, or around its cure."""

    troubles: tuple
    delay: float  # from that change to the jump and the kill
    offset: int  # of the clock, if it jumps


class Case(NamedTuple):
    """One node's part in a round."""

    ailment: Ailment | None
    cure: str | None
    is_admins: bool  # an administrator has the node drained throughout
    queues: bool  # if held back, it stays ill until it has a place
    onset: Turn
    recovery: Turn


class Outage(NamedTuple):
    stage: str  # the scheduler stops once any node is "ill", or "cured"
    delay: float
    seconds: float


class Round(NamedTuple):
    cases: dict
    outage: Outage | None


def has_everything(rounds):
    cases = [case for round_ in rounds for case in round_.cases.values()]
    turns = [turn for case in cases if case.ailment for turn in (case.onset, case.recovery)]
    offsets = [turn.offset for turn in turns if "clock jump" in turn.troubles]
    inferred = [
        [case for case in round_.cases.values() if case.ailment and not case.ailment.certain]
        for round_ in rounds
    ]
    return (
        {case.ailment for case in cases} >= {None, *AILMENTS}
        and {case.cure for case in cases} >= {"mend", "reset", "reboot", "clear"}
        and {trouble for turn in turns for trouble in turn.troubles} == set(TROUBLES)
        and any({"full disk", "kill -9"} <= set(turn.troubles) for turn in turns)
        and min(offsets) < 0 < max(offsets)
        and any(case.is_admins for case in cases)
        and any(len(rivals) > 1 for rivals in inferred)
        and any(round_.outage for round_ in rounds)
    )


class Plan:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.veteran = self.random.choice(POOL)  # never restarted, so that a leak can add up
        self.returns = dict.fromkeys(POOL, 0)
        self.is_first = True

    def next_chapter(self):
        """A few rounds that between them have every ailment, cure and trouble."""
        for _ in range(DRAWS_MAX):
            returns = dict(self.returns)
            rounds = [self._draw_round(returns) for _ in range(ROUNDS_IN_CHAPTER)]
            if has_everything(rounds):
                self.returns, self.is_first = returns, False
                return rounds
        raise AssertionError("no chapter has everything")

    def _draw_round(self, returns):
        draw = self.random
        is_long = not self.is_first and draw.random() < 0.2  # so that Slurm's commands time out
        seconds = draw.uniform(12, 25) if is_long else draw.uniform(2, 4)
        outage = Outage(draw.choice(("ill", "cured")), draw.uniform(0, 2), seconds)
        cases = {name: self._draw_case(name, returns) for name in POOL}
        return Round(cases, outage if draw.random() < 0.5 else None)

    def _draw_case(self, name, returns):
        draw = self.random
        ailment = draw.choice((None, LOST, *AILMENTS))
        if not self.is_first and draw.random() < 0.03:
            ailment = WEDGED
        cure = ailment and draw.choice(ailment.cures)
        if ailment and returns[name] == RETURNS_MAX:
            ailment, cure = draw.choice([a for a in AILMENTS if "clear" in a.cures]), "clear"
        if cure == "reboot" and name == self.veteran:
            cure = "clear"
        if ailment:
            returns[name] = 0 if cure == "clear" else returns[name] + 1

        barred = {"kill -9"} if name == self.veteran else set()
        if ailment is WEDGED:
            barred.add("stuck driver")
        onset, recovery = self._draw_turn(barred), self._draw_turn(barred)
        # With the disk full and the mark lifted, nothing would remember that it was cured.
        if "kill -9" in recovery.troubles:
            troubles = tuple(trouble for trouble in recovery.troubles if trouble != "full disk")
            recovery = recovery._replace(troubles=troubles)
        is_admins = ailment is LOST and draw.random() < 0.5
        return Case(ailment, cure, is_admins, draw.random() < 0.4, onset, recovery)

    def _draw_turn(self, barred):
        draw = self.random
        odds = dict(zip(TROUBLES, (0.2, 0.12, 0.2, 0.3, 0.4), strict=True))
        troubles = tuple(t for t in TROUBLES if draw.random() < odds[t] and t not in barred)
        return Turn(troubles, draw.choice((0.05, 0.5, 2.5)) * draw.random(), draw.choice(OFFSETS))
