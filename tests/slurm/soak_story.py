"""One node's part in a round. A story yields a Wait wherever it must let the others go on."""

import time

from soak_ledger import has_place, is_confirmed
from soak_patient import SPARE_GPU
from soak_promises import NEVER_BLIND, NO_FAULT_MISSED, NONE_LEFT_OUT, REMEMBERS, RIG, Wait, keep

from harness import GPU


def pause(seconds):
    end = time.monotonic() + seconds
    return Wait(RIG, "a pause ends", lambda: time.monotonic() >= end)


class Story:
    def __init__(self, soak, patient):
        self.soak, self.patient = soak, patient
        self.case, self.ailment = patient.case, patient.case.ailment

    def note(self, step):
        self.soak.note(self.patient.name, step)

    def wait(self, promise, what, condition):
        return Wait(promise, f"{self.patient.name} {what}", condition)

    @property
    def reason(self):
        return self.soak.ledger.reasons[self.patient.name]

    def finding(self, **fields):
        return self.patient.finding(self.ailment.rule, status="unhealthy", **fields)

    def tell(self):
        if not self.ailment:
            yield from self.turn(self.case.onset)
            yield from self.turn(self.case.recovery)
            return
        yield from self.turn(self.case.onset, self.fall_ill, self.leave_service)
        if not self.ailment.certain:
            yield from self.outlast_rivals()
        yield from self.turn(self.case.recovery, self.cure, self.return_to_service)

    def turn(self, turn, change=tuple, outcome=tuple):
        """Makes the change amid the turn's troubles, and waits for its outcome."""
        patient = self.patient
        if "full disk" in turn.troubles:
            yield from self.fill_disk()
        if "stuck driver" in turn.troubles:
            yield from self.stick_driver()
        if "log flood" in turn.troubles:
            self.note("log flood")
            patient.flood_log()
        yield from change()
        if "log flood" in turn.troubles:
            patient.flood_log()

        yield pause(turn.delay)
        if "clock jump" in turn.troubles:
            self.note(f"clock jump to {turn.offset:+} s")
            patient.clock.set(turn.offset)
            yield self.wait(RIG, "shows that time", lambda: patient.clock.is_used_by(patient.agent))
        if "kill -9" in turn.troubles:
            self.note("kill -9")
            patient.agent.kill()
            patient.start()
            keep(REMEMBERS, patient.coverage("agent") == "ok", f"{patient.name} lost its history")

        if patient.stage == "ill":
            yield self.wait(NO_FAULT_MISSED, f"reports {self.ailment.name}", self.finding)
        if "stuck driver" in turn.troubles:
            self.note("the driver answers again")
            patient.set_reading(SPARE_GPU, "live", 0)
        yield from outcome()
        if "full disk" in turn.troubles:
            self.note("the disk has room again")
            patient.free_disk()
            yield self.wait(NEVER_BLIND, "saves again", lambda: patient.coverage("history") == "ok")

    def fill_disk(self):
        def is_felt():
            self.patient.fill_disk()  # the agent may have made room
            self.patient.log_noise(100)
            return self.patient.coverage("history") == "blind"

        self.note("full disk")
        yield self.wait(NEVER_BLIND, "reports its full disk", is_felt)

    def stick_driver(self):
        self.note("stuck driver")
        self.patient.set_reading(SPARE_GPU, "live", "hang")
        yield self.wait(
            NEVER_BLIND, "reports its stuck driver", lambda: self.patient.finding("gpu.probe-stuck")
        )

    def enter(self, stage):
        self.soak.check()  # what has happened so far is judged by the stage in which it did
        self.patient.stage = stage

    def fall_ill(self):
        self.enter("ill")
        self.note(f"falls ill with {self.ailment.name}")
        if self.case.cure == "reset":
            self.patient.shop.hold()
        if self.ailment.line:
            self.patient.node.write_log(self.ailment.line)
        else:
            self.patient.set_reading(GPU, *self.ailment.reading)
        return ()  # nothing to wait for

    def is_out(self):
        """Or is rightly left in, because another has the place."""
        if self.case.is_admins or is_confirmed(self.reason):
            return True
        may_wait = not self.ailment.certain and self.soak.ledger.having(has_place)
        return may_wait and not self.reason and self.finding(held_back=True)

    def is_handed_over(self):
        return self.patient.finding("repair.handed-over")

    def leave_service(self):
        yield self.wait(NO_FAULT_MISSED, "is drained, or held back for cause", self.is_out)
        self.enter("out")
        if not self.reason:
            self.note("is held back")
        if self.case.cure == "reset":
            yield from self.reset()

    def outlast_rivals(self):
        """Whoever has the place keeps it until the others have been refused."""
        patients = self.soak.patients.values()
        rivals = [p for p in patients if p.case.ailment and not p.case.ailment.certain]
        yield self.wait(
            NO_FAULT_MISSED,
            "sees its rivals drained or held back",
            lambda: all(rival.stage in ("out", "cured") for rival in rivals),
        )
        if self.case.queues:
            yield self.wait(NO_FAULT_MISSED, "gets a place", lambda: has_place(self.reason))

    def reset(self):
        """The command has been held until now, so the onset's kill may have fallen within it."""
        patient = self.patient
        yield self.wait(NONE_LEFT_OUT, "is reset", lambda: patient.resets or self.is_handed_over())
        self.enter("cured")
        self.note("is reset" if patient.resets else "is mended by hand")
        patient.set_reading(GPU, "ecc", 0)
        patient.shop.let_go()

    def cure(self):
        self.enter("cured")
        if self.case.cure != "reset":
            self.note(f"is cured: {self.case.cure}")
        if self.case.cure == "mend":
            self.patient.set_reading(GPU, self.ailment.reading[0], 0)
        elif self.case.cure == "reboot":
            self.patient.reboot()
        elif self.case.cure == "clear":
            yield from self.clear()

    def clear(self):
        agent = self.patient.agent

        def is_taken():
            """One that has just started says to try again."""
            return "error" not in agent.ask({"command": "clear"})

        yield self.wait(NONE_LEFT_OUT, "takes a clear", is_taken)
        agent.ask({"command": "history", "limit": 1})  # answered after the write, so a kill is safe

    def may_hand_over(self):
        """A kill or a timeout loses a reset's result, and a jump makes the log's line look old."""
        troubles = {*self.case.onset.troubles, *self.case.recovery.troubles}
        attempts = self.patient.shop.explained()["attempts"]
        return troubles & {"kill -9", "clock jump"} or any(a["failed"] for a in attempts)

    def return_to_service(self):
        if self.case.cure == "reset" and self.ailment.line:
            yield self.wait(
                NONE_LEFT_OUT,
                "is cured by its reset, or handed over",
                lambda: not self.finding() or self.is_handed_over(),
            )
            if self.finding():
                keep(NONE_LEFT_OUT, self.may_hand_over(), "a node was handed over for no cause")
                self.note("was handed over, and is cleared")
                yield from self.clear()
        yield self.wait(NONE_LEFT_OUT, "is back in service", self.is_back)

    def is_back(self):
        is_fit = self.patient.report()["status"] in ("healthy", "degraded")
        return is_fit and (self.case.is_admins or not self.reason)
