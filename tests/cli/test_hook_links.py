"""Which hook a link to sickbay is, when Slurm runs it with no arguments."""

import subprocess

import pytest

from harness import SICKBAY, environment

EPILOG = "the epilog needs SLURM_JOB_ID"


@pytest.mark.parametrize(
    "name, context, code, message",
    [
        ("00-sickbay", "epilog_slurmd", 0, EPILOG),
        ("sickbay-slurm-check.sh", "epilog_slurmd", 0, EPILOG),
        ("sickbay-slurm-epilog", "prolog_slurmd", 0, EPILOG),
        # A job's tasks inherit this value.
        ("sickbay", "prolog_task", 3, "name a command"),
        # The health check is given no context. Slurm only logs its failure.
        ("50-sickbay", "", 3, "name a command"),
        ("sickbay-slurm-check", "", 3, "slurm needs health, prolog or epilog"),
    ],
)
def test_the_name_decides_and_then_slurms_context(tmp_path, name, context, code, message):
    (tmp_path / name).symlink_to(SICKBAY)
    env = environment({"SLURM_SCRIPT_CONTEXT": context})
    run = subprocess.run([tmp_path / name], env=env, capture_output=True, text=True)
    assert (run.returncode, message in run.stderr) == (code, True)
