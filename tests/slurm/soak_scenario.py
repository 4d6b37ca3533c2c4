"""One node's part in a round. A scenario yields a Wait wherever the others must run."""

import time

from soak_drain_log import has_place, is_confirmed
from soak_invariants import (
    BLINDNESS_REPORTED,
    HARNESS,
    NO_FAULT_MISSED,
    NO_HEALTHY_NODE_DRAINED,
    STATE_KEPT,
    Wait,
    require,
)
from soak_node import SPARE_GPU

from harness import GPU


def pause(seconds):
    end = time.monotonic() + seconds
    return Wait(HARNESS, "a pause ends", lambda: time.monotonic() >= end)


class Scenario:
    def __init__(self, soak, node):
        self.soak, self.node = soak, node
        self.case, self.fault = node.case, node.case.fault

    def note(self, step):
        self.soak.note(self.node.name, step)

    def wait(self, invariant, what, condition):
        return Wait(invariant, f"{self.node.name} {what}", condition)

    @property
    def reason(self):
        return self.soak.drain_log.reasons[self.node.name]

    def finding(self, **fields):
        return self.node.finding(self.fault.rule, status="unhealthy", **fields)

    def steps(self):
        if not self.fault:
            yield from self.phase(self.case.onset)
            yield from self.phase(self.case.recovery)
            return
        yield from self.phase(self.case.onset, self.inject_fault, self.leave_service)
        if not self.fault.certain:
            yield from self.wait_for_competitors()
        yield from self.phase(self.case.recovery, self.fix, self.return_to_service)

    def phase(self, phase, change=tuple, outcome=tuple):
        """Makes the change during the phase's disruptions, and waits for its outcome."""
        node = self.node
        if "full disk" in phase.disruptions:
            yield from self.fill_disk()
        if "stuck driver" in phase.disruptions:
            yield from self.hang_driver()
        if "log flood" in phase.disruptions:
            self.note("log flood")
            node.flood_log()
        yield from change()
        if "log flood" in phase.disruptions:
            node.flood_log()

        yield pause(phase.delay)
        if "clock jump" in phase.disruptions:
            self.note(f"clock jump to {phase.offset:+} s")
            node.clock.set(phase.offset)
            yield self.wait(HARNESS, "shows that time", lambda: node.clock.is_used_by(node.agent))
        if "kill -9" in phase.disruptions:
            self.note("kill -9")
            node.agent.kill()
            node.start()
            require(STATE_KEPT, node.coverage("agent") == "ok", f"{node.name} lost its history")

        if node.stage == "faulty":
            yield self.wait(NO_FAULT_MISSED, f"reports {self.fault.name}", self.finding)
        if "stuck driver" in phase.disruptions:
            self.note("the driver answers again")
            node.set_reading(SPARE_GPU, "live", 0)
        yield from outcome()
        if "full disk" in phase.disruptions:
            self.note("the disk has room again")
            node.free_disk()
            yield self.wait(
                BLINDNESS_REPORTED, "saves again", lambda: node.coverage("history") == "ok"
            )

    def fill_disk(self):
        self.note("full disk")
        yield self.wait(BLINDNESS_REPORTED, "reports its full disk", self.node.reports_full_disk)

    def hang_driver(self):
        self.note("stuck driver")
        self.node.set_reading(SPARE_GPU, "live", "hang")
        yield self.wait(
            BLINDNESS_REPORTED,
            "reports its stuck driver",
            lambda: self.node.finding("gpu.probe-stuck"),
        )

    def enter(self, stage):
        self.soak.check()  # check the changes so far against the stage that is ending
        self.node.stage = stage

    def inject_fault(self):
        self.enter("faulty")
        self.note(f"gets {self.fault.name}")
        if self.case.fix == "reset":
            self.node.fake.hold()
        if self.fault.line:
            self.node.machine.write_log(self.fault.line)
        else:
            self.node.set_reading(GPU, *self.fault.reading)
        return ()  # nothing to wait for

    def is_out(self):
        """Also true if it is held back because another node has the budget's only place."""
        if self.case.is_admins or is_confirmed(self.reason):
            return True
        may_wait = not self.fault.certain and self.soak.drain_log.having(has_place)
        return may_wait and not self.reason and self.finding(held_back=True)

    def is_handed_over(self):
        return self.node.finding("repair.handed-over")

    def leave_service(self):
        yield self.wait(NO_FAULT_MISSED, "is drained, or held back for cause", self.is_out)
        self.enter("out")
        if not self.reason:
            self.note("is held back")
        if self.case.fix == "reset":
            yield from self.reset()

    def wait_for_competitors(self):
        """The node with the budget's place keeps it until the others have been refused."""
        nodes = self.soak.nodes.values()
        competitors = [p for p in nodes if p.case.fault and not p.case.fault.certain]
        yield self.wait(
            NO_FAULT_MISSED,
            "sees the other inferred faults drained or held back",
            lambda: all(competitor.stage in ("out", "fixed") for competitor in competitors),
        )
        if self.case.queues:
            yield self.wait(NO_FAULT_MISSED, "gets a place", lambda: has_place(self.reason))

    def reset(self):
        """The reset command is held until now, so the agent may have been killed while it ran."""
        node = self.node
        yield self.wait(
            NO_HEALTHY_NODE_DRAINED, "is reset", lambda: node.resets or self.is_handed_over()
        )
        self.enter("fixed")
        self.note("is reset" if node.resets else "is fixed by hand")
        node.set_reading(GPU, "ecc", 0)
        node.fake.release()

    def fix(self):
        self.enter("fixed")
        if self.case.fix != "reset":
            self.note(f"is fixed: {self.case.fix}")
        if self.case.fix == "restore":
            self.node.set_reading(GPU, self.fault.reading[0], 0)
        elif self.case.fix == "reboot":
            self.node.reboot()
        elif self.case.fix == "clear":
            yield from self.clear()

    def clear(self):
        agent = self.node.agent

        def is_taken():
            """An agent that has just started answers that we must try again."""
            return "error" not in agent.ask({"command": "clear"})

        yield self.wait(NO_HEALTHY_NODE_DRAINED, "takes a clear", is_taken)

    def may_hand_over(self):
        """A kill or a timeout loses a reset's result, and a clock jump makes the Xid look old."""
        disruptions = {*self.case.onset.disruptions, *self.case.recovery.disruptions}
        attempts = self.node.fake.explained()["attempts"]
        return disruptions & {"kill -9", "clock jump"} or any(a["failed"] for a in attempts)

    def return_to_service(self):
        if self.case.fix == "reset" and self.fault.line:
            yield self.wait(
                NO_HEALTHY_NODE_DRAINED,
                "is fixed by its reset, or handed over",
                lambda: not self.finding() or self.is_handed_over(),
            )
            if self.finding():
                require(
                    NO_HEALTHY_NODE_DRAINED,
                    self.may_hand_over(),
                    "a node was handed over for no cause",
                )
                self.note("was handed over, and is cleared")
                yield from self.clear()
        yield self.wait(NO_HEALTHY_NODE_DRAINED, "is back in service", self.is_back)

    def is_back(self):
        is_usable = self.node.report()["status"] in ("healthy", "degraded")
        return is_usable and (self.case.is_admins or not self.reason)
