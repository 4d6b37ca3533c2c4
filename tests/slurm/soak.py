"""Runs a plan's rounds on the lab's nodes, and checks the invariants as it goes."""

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

TIMEOUT_S = 150  # an agent that is refused by the budget waits longer before each retry
# Allowed growth after the warm-up. The GPU probe and the host reader are short-lived children.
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
        """Runs the scenarios together. Each goes on when the Wait that it has yielded is met."""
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
                        wait.invariant,
                        self.seconds < deadline,
                        f"timed out waiting until {wait.what}",
                    )
                    waits[scenario] = wait, deadline

    def warm_up(self):
        """Fills the long-lived agent's buffers and caches, so that they do not count as a leak."""
        for node in self.nodes.values():
            node.start()
        self.long_lived.flood_log()
        self.long_lived.flood_log()
        self.interleave(self.take_warm_footprint())

    def take_warm_footprint(self):
        long_lived = self.long_lived
        lines = (
            long_lived.machine.log.read_bytes().count(b"\n") - 2
        )  # the two overlong lines do not count
        yield Wait(
            HARNESS,
            "a flood is read",
            lambda: long_lived.agent.metric("kernel_log_lines_total") >= lines,
        )
        yield Wait(HARNESS, "the agents are idle", self.agents_are_idle)
        self.warm = long_lived.footprint()
        self.note(long_lived.name, f"after the warm-up: {self.warm}")

    def run_round(self, round_):
        self.note("soak", "a new round")
        drained = [name for name, case in round_.cases.items() if case.is_admins]
        for name, case in round_.cases.items():
            self.nodes[name].begin_round(case)
        for name in drained:
            self.slurm.drain(name, ADMINS_REASON)

        scenarios = [Scenario(self, node).steps() for node in self.nodes.values()]
        self.interleave(*scenarios, self.stop_scheduler(round_.outage))
        self.interleave(self.end_round(drained))

    def stop_scheduler(self, outage):
        nodes = [node for node in self.nodes.values() if node.case.fault]
        if not outage or not nodes:
            return
        stages = ("fixed",) if outage.stage == "fixed" else ("faulty", "out", "fixed")
        while not any(node.stage in stages for node in nodes):
            yield pause(0.01)  # the scenarios' own Waits limit this loop
        yield pause(outage.delay)
        with self.slurm.controller_stopped():
            self.note("slurm", "is stopped")
            yield pause(outage.seconds)
        self.note("slurm", "goes on")

    def agents_are_idle(self):
        """No agent has a Slurm command running, whose effect could show in the next round."""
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

    def end_round(self, drained):
        yield Wait(
            NO_HEALTHY_NODE_DRAINED,
            "every node is usable and has no mark",
            lambda: self.agents_are_idle() and self.shows_only(drained),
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
        self.note(self.long_lived.name, f"after the round: {now}")

    def describe(self):
        """Prints each node's state and the end of its agent's log, to explain a failure."""
        for node in self.nodes.values():
            print(f"--- {node.name} is {node.stage}, in {node.case}")
            if node.agent.process and node.agent.process.poll() is None:
                print(node.footprint())
            lines = node.agent.output.read_text().splitlines()
            for line in [line for line in lines if "nfs.outage" not in line][-40:]:
                print(line[line.find('"message"') :][:160] if line.startswith("{") else line)
