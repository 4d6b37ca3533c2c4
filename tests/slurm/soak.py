"""Plays a plan's rounds on the lab's pool, and watches the promises meanwhile."""

import time
from contextlib import ExitStack, closing

from soak_drain_log import DrainLog
from soak_invariants import (
    ADMINS_REASON,
    HARNESS,
    NO_HEALTHY_NODE_DRAINED,
    NO_LEAK,
    Wait,
    check_change,
    check_resets,
    require,
)
from soak_scenario import Scenario, pause

TIMEOUT_S = 150  # a claim's back-off grows for as long as anything holds it up
# Above what the agent had when it was warm. A probe and a reader of the host come and go.
SLACK = {"KiB": 1024, "descriptors": 2, "threads": 1, "children": 2}


class Soak:
    def __init__(self, slurm, nodes, long_lived):
        self.slurm = slurm
        self.nodes = {node.name: node for node in nodes}
        self.long_lived = self.nodes[long_lived]
        self.drain_log = DrainLog(slurm, self.nodes)
        self.began = time.monotonic()
        self.warm = None

    @property
    def seconds(self):
        return time.monotonic() - self.began

    def note(self, who, step):
        print(f"{self.seconds:7.1f} {who:5} {step}", flush=True)

    def check(self):
        for name, was, reason in self.drain_log.changes():
            self.note("slurm", f"{name}: {reason.partition(' subject=')[0] or 'resumed'}")
            check_change(self.drain_log, self.nodes[name], was, reason)
        for node in self.nodes.values():
            check_resets(node)

    def interleave(self, *scenarios):
        """Takes each story on to its next Wait, whenever its last is over."""
        with ExitStack() as stack:
            waits = {
                stack.enter_context(closing(scenario)): (pause(0), 0) for scenario in scenarios
            }
            while waits:
                time.sleep(0.1)
                for scenario, (wait, deadline) in list(waits.items()):
                    self.check()
                    while wait and wait.condition():
                        wait, deadline = next(scenario, None), self.seconds + TIMEOUT_S
                    if not wait:
                        del waits[scenario]
                        continue
                    require(
                        wait.invariant, self.seconds < deadline, f"it never came that {wait.what}"
                    )
                    waits[scenario] = wait, deadline

    def warm_up(self):
        """A flood fills the veteran's buffers and caches, which is no leak."""
        for node in self.nodes.values():
            node.start()
        self.long_lived.flood_log()
        self.long_lived.flood_log()
        self.interleave(self.take_warm_footprint())

    def take_warm_footprint(self):
        long_lived = self.long_lived
        lines = long_lived.machine.log.read_bytes().count(b"\n") - 2  # but for the overlong ones
        yield Wait(
            HARNESS,
            "a flood is read",
            lambda: long_lived.agent.metric("kernel_log_lines_total") >= lines,
        )
        yield Wait(HARNESS, "the agents are at rest", self.is_at_rest)
        self.warm = long_lived.footprint()
        self.note(long_lived.name, f"is warm: {self.warm}")

    def play(self, round_):
        self.note("soak", "a new round")
        drained = [name for name, case in round_.cases.items() if case.is_admins]
        for name, case in round_.cases.items():
            self.nodes[name].begin_round(case)
        for name in drained:
            self.slurm.drain(name, ADMINS_REASON)

        scenarios = [Scenario(self, node).steps() for node in self.nodes.values()]
        self.interleave(*scenarios, self.stop_scheduler(round_.outage))
        self.interleave(self.rest(drained))

    def stop_scheduler(self, outage):
        nodes = [node for node in self.nodes.values() if node.case.fault]
        if not outage or not nodes:
            return
        stages = ("cured",) if outage.stage == "cured" else ("ill", "out", "cured")
        while not any(node.stage in stages for node in nodes):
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
            node.report()["status"] in ("healthy", "degraded")
            and node.coverage("slurm") == "ok"
            and not asks & set(node.commands())
            for node in self.nodes.values()
        )

    def shows_only(self, drained):
        self.check()
        return self.drain_log.having(bool) == drained

    def rest(self, drained):
        yield Wait(
            NO_HEALTHY_NODE_DRAINED,
            "every node is fit and has no mark",
            lambda: self.is_at_rest() and self.shows_only(drained),
        )
        for node in self.nodes.values():
            shown, logged = node.agent.reason, self.drain_log.reasons[node.name]
            require(HARNESS, shown == logged, f"sinfo shows {shown!r}, and the log {logged!r}")
            node.begin_round(None)
            node.rotate_log()
        for name in drained:
            self.slurm.resume(name)
        yield Wait(
            NO_HEALTHY_NODE_DRAINED,
            "the administrator's nodes are back",
            lambda: self.shows_only([]),
        )

        limits = {what: self.warm[what] + slack for what, slack in SLACK.items()}
        limits["KiB"] += self.warm["KiB"] // 2  # a sanitizer's own tables grow for a while
        now = {}

        def is_flat():
            now.update(self.long_lived.footprint())
            return all(now[what] <= limit for what, limit in limits.items())

        yield Wait(NO_LEAK, f"{self.long_lived.name} is within {limits}", is_flat)
        self.note(self.long_lived.name, f"is at rest: {now}")

    def describe(self):
        """What a failure needs beside the steps."""
        for node in self.nodes.values():
            print(f"--- {node.name} is {node.stage}, in {node.case}")
            if node.agent.process and node.agent.process.poll() is None:
                print(node.footprint())
            lines = node.agent.output.read_text().splitlines()
            for line in [line for line in lines if "nfs.outage" not in line][-40:]:
                print(line[line.find('"message"') :][:160] if line.startswith("{") else line)
