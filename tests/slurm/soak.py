"""Plays a plan's rounds on the lab's pool, and watches the promises meanwhile."""

import time
from contextlib import ExitStack, closing

from soak_ledger import Ledger
from soak_promises import (
    ADMINS_REASON,
    FLAT,
    NONE_LEFT_OUT,
    RIG,
    Wait,
    check_change,
    check_resets,
    keep,
)
from soak_story import Story, pause

PATIENCE = 150  # a claim's back-off grows for as long as anything holds it up
# Above what the agent had when it was warm. A probe and a reader of the host come and go.
SLACK = {"KiB": 1024, "descriptors": 2, "threads": 1, "children": 2}


class Soak:
    def __init__(self, slurm, patients, veteran):
        self.slurm = slurm
        self.patients = {patient.name: patient for patient in patients}
        self.veteran = self.patients[veteran]
        self.ledger = Ledger(slurm, self.patients)
        self.began = time.monotonic()
        self.warm = None

    @property
    def seconds(self):
        return time.monotonic() - self.began

    def note(self, who, step):
        print(f"{self.seconds:7.1f} {who:5} {step}", flush=True)

    def check(self):
        for name, was, reason in self.ledger.changes():
            self.note("slurm", f"{name}: {reason.partition(' subject=')[0] or 'resumed'}")
            check_change(self.ledger, self.patients[name], was, reason)
        for patient in self.patients.values():
            check_resets(patient)

    def interleave(self, *stories):
        """Takes each story on to its next Wait, whenever its last is over."""
        with ExitStack() as stack:
            waits = {stack.enter_context(closing(story)): (pause(0), 0) for story in stories}
            while waits:
                time.sleep(0.1)
                for story, (wait, deadline) in list(waits.items()):
                    self.check()
                    while wait and wait.condition():
                        wait, deadline = next(story, None), self.seconds + PATIENCE
                    if not wait:
                        del waits[story]
                        continue
                    keep(wait.promise, self.seconds < deadline, f"it never came that {wait.what}")
                    waits[story] = wait, deadline

    def warm_up(self):
        """A flood fills the veteran's buffers and caches, which is no leak."""
        for patient in self.patients.values():
            patient.start()
        self.veteran.flood_log()
        self.veteran.flood_log()
        self.interleave(self.take_warm_footprint())

    def take_warm_footprint(self):
        veteran = self.veteran
        lines = veteran.node.log.read_bytes().count(b"\n") - 2  # but for the overlong ones
        yield Wait(
            RIG, "a flood is read", lambda: veteran.agent.metric("kernel_log_lines_total") >= lines
        )
        yield Wait(RIG, "the agents are at rest", self.is_at_rest)
        self.warm = veteran.footprint()
        self.note(veteran.name, f"is warm: {self.warm}")

    def play(self, round_):
        self.note("soak", "a new round")
        drained = [name for name, case in round_.cases.items() if case.is_admins]
        for name, case in round_.cases.items():
            self.patients[name].admit(case)
        for name in drained:
            self.slurm.drain(name, ADMINS_REASON)

        stories = [Story(self, patient).tell() for patient in self.patients.values()]
        self.interleave(*stories, self.stop_scheduler(round_.outage))
        self.interleave(self.rest(drained))

    def stop_scheduler(self, outage):
        patients = [patient for patient in self.patients.values() if patient.case.ailment]
        if not outage or not patients:
            return
        stages = ("cured",) if outage.stage == "cured" else ("ill", "out", "cured")
        while not any(patient.stage in stages for patient in patients):
            yield pause(0.01)  # their own Waits bound this
        yield pause(outage.delay)
        with self.slurm.controller_stopped():
            self.note("slurm", "is stopped")
            yield pause(outage.seconds)
        self.note("slurm", "goes on")

    def is_at_rest(self):
        """No write is on its way, that could land in the next round."""
        asks = {"sinfo", "squeue", "scontrol"}
        return all(
            patient.report()["status"] in ("healthy", "degraded")
            and patient.coverage("slurm") == "ok"
            and not asks & set(patient.commands())
            for patient in self.patients.values()
        )

    def shows_only(self, drained):
        self.check()
        return self.ledger.having(bool) == drained

    def rest(self, drained):
        yield Wait(
            NONE_LEFT_OUT,
            "every node is fit and has no mark",
            lambda: self.is_at_rest() and self.shows_only(drained),
        )
        for patient in self.patients.values():
            shown, logged = patient.agent.reason, self.ledger.reasons[patient.name]
            keep(RIG, shown == logged, f"sinfo shows {shown!r}, and the log {logged!r}")
            patient.admit(None)
            patient.rotate_log()
        for name in drained:
            self.slurm.resume(name)
        yield Wait(NONE_LEFT_OUT, "the administrator's nodes are back", lambda: self.shows_only([]))

        limits = {what: self.warm[what] + slack for what, slack in SLACK.items()}
        limits["KiB"] += self.warm["KiB"] // 2  # a sanitizer's own tables grow for a while
        now = {}

        def is_flat():
            now.update(self.veteran.footprint())
            return all(now[what] <= limit for what, limit in limits.items())

        yield Wait(FLAT, f"{self.veteran.name} is within {limits}", is_flat)
        self.note(self.veteran.name, f"is at rest: {now}")

    def describe(self):
        """What a failure needs beside the steps."""
        for patient in self.patients.values():
            print(f"--- {patient.name} is {patient.stage}, in {patient.case}")
            if patient.agent.process and patient.agent.process.poll() is None:
                print(patient.footprint())
            lines = patient.agent.output.read_text().splitlines()
            for line in [line for line in lines if "nfs.outage" not in line][-40:]:
                print(line[line.find('"message"') :][:160] if line.startswith("{") else line)
