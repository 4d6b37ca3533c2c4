"""The help lists every command in a group, fits a terminal, and has examples that run."""

import re
import shlex
import subprocess

import pytest

from examples import run_examples
from harness import BUILD, REPO, SICKBAY

SOURCES = "".join(path.read_text() for path in REPO.glob("src/**/cmd_*.c"))
COMMANDS = sorted(re.findall(r"^const struct command (\w+)_command =", SOURCES, re.M))


def help_of(program, *command):
    return subprocess.check_output([program, *command, "--help"], text=True)


def examples_of(command):
    """Without sudo, and without the sbatch that wraps one."""
    block = re.search(r"^Examples:\n((?:  .*\n)*)", help_of(SICKBAY, command), re.M)[1]
    lines = (line.strip().removeprefix("sudo ") for line in block.splitlines())
    return [
        shlex.split(line)[-1].removeprefix("exec ") if line.startswith("sbatch") else line
        for line in lines
    ]


def test_every_command_is_in_one_group():
    groups = re.findall(r"^\w.*:\n((?:  .*\n)+)", help_of(SICKBAY), re.M)
    assert len(groups) > 1
    assert sorted(re.findall(r"^  (\w+)  +\w", "".join(groups), re.M)) == COMMANDS


def test_the_overview_is_short_and_says_where_to_begin():
    overview = help_of(SICKBAY)
    assert len(overview.splitlines()) <= 40
    assert "sudo sickbay check" in overview


def test_no_line_is_wider_than_80_columns():
    helps = [help_of(BUILD / program) for program in ("sickbay", "sickbayd", "sickbay-fleet")]
    helps += [help_of(SICKBAY, command) for command in COMMANDS]
    assert [line for line in "".join(helps).splitlines() if len(line) > 80] == []


def test_the_overview_gives_the_paths_of_the_installed_guides(tmp_path):
    install = ["cmake", "--install", BUILD, "--component", "node", "--prefix", tmp_path]
    subprocess.run(install, check=True, capture_output=True)
    guides = re.findall(r"\S+\.md", help_of(tmp_path / "bin/sickbay"))
    manual = tmp_path / "share/doc/sickbay/docs"
    assert guides == [str(manual / "start-slurm.md"), str(manual / "start-kubernetes.md")]
    assert all((manual / guide).is_file() for guide in guides)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_examples_that_run(command, tmp_path):
    examples = examples_of(command)
    assert examples and all(line.startswith(f"sickbay {command}") for line in examples)
    run_examples(examples, tmp_path)
