"""Counts what the lab's controller is asked, with sdiag."""

import re
from collections import Counter

WHOLE_TABLE = "REQUEST_JOB_INFO"
ONE_JOB = "REQUEST_JOB_INFO_SINGLE"


class ControllerLoad:
    """The requests since it was made. The test's own commands count too."""

    def __init__(self, slurm):
        self.slurm = slurm
        slurm.run("sdiag", "--reset")

    def _by_type(self, figure):
        pattern = rf"^\s*(REQUEST_\w+) +\( *\d+\) .*?\b{figure}:(\d+)"
        rows = re.findall(pattern, self.slurm.run("sdiag").stdout, re.MULTILINE)
        return +Counter({name: int(value) for name, value in rows if name != "REQUEST_STATS_INFO"})

    def counts(self):
        return self._by_type("count")

    def milliseconds(self):
        return self._by_type("total_time").total() / 1000


class SqueueLog:
    """Records each job that a program asks the real squeue for, if it is given `setting`."""

    def __init__(self, slurm, folder):
        folder.mkdir()
        self.path = folder / "log"
        self.path.touch()
        self.setting = slurm.wrap(folder, "squeue", f'echo "$*" >>{self.path}')

    def jobs(self):
        return re.findall(r"--jobs=(\S+)", self.path.read_text())
