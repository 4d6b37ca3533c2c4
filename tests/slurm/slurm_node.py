"""One of the lab's nodes, with stand-in GPUs, on which the real agent or hooks may run."""

import shlex

from agent import Agent
from harness import SICKBAY, Node, wait_until

QUICK = ("jobs.interval=300ms", "jobs.window=500ms", "jobs.confirm=300ms", "jobs.min_age=0")


def poll(condition):
    return wait_until(condition, pause=0.1)


class SlurmNode(Agent):
    def __init__(self, slurm, folder, name):
        (folder / name).mkdir()
        super().__init__(Node(folder / name, gpus=1))
        (self.node.root / "proc").symlink_to("/proc")
        (self.node.root / "run").symlink_to("/run")
        (self.node.root / "tmp").symlink_to("/tmp")
        self.slurm = slurm
        self.name = name
        # The real proc/ may show that this machine has only just booted.
        self.settings = (f"node={name}", f"slurm.conf={slurm.conf}", "recovery.grace=0")

    def spawn(self, *settings, **kwargs):
        super().spawn(*self.settings, "slurm.enabled=true", *settings, **kwargs)

    def hook_line(self, hook, *settings):
        """Shell text that runs the hook on this node alone."""
        self.node.apply()
        settings = (*self.settings, "recovery.probation=1s", *settings)
        words = [SICKBAY, "slurm", hook, "--config", "/dev/null", *self.node.options]
        words += [word for setting in settings for word in ("--set", setting)]
        variables = " ".join(f"{name}={value}" for name, value in self.node.env.items())
        command = shlex.join(map(str, words))
        return f'[ "$SLURMD_NODENAME" = {self.name} ] || exit 0\n{variables} exec {command}'

    def run_hook(self, hook, *settings):
        """Runs it with only the environment that Slurm gives a hook."""
        bare = ("/usr/bin/env", "-i", f"SLURMD_NODENAME={self.name}", "/bin/sh", "-c")
        return self.slurm.run(*bare, self.hook_line(hook, *settings), check=False)

    @property
    def reason(self):
        """Why the node is out of service, or "". Slurm 24.11 still shows it after a resume."""
        state, reason = self.slurm.node(self.name)
        return reason if state & {"drain", "down", "fail"} else ""

    def is_drained_for(self, words):
        return poll(lambda: self.reason.startswith(f"sickbay: {words}") and self.reason)

    def is_resumed(self):
        poll(lambda: not self.slurm.node(self.name).state & {"drain", "down"})

    def jobs(self, user=None):
        words = (SICKBAY, "jobs", "--json", "--config", "/dev/null", "--window", "700ms")
        return self.slurm.run(*words, user=user, node=self.name)
