"""The man pages, the completions and the example match the programs."""

import os
import pty
import re
import select
import subprocess

import pytest
from installs import run

from harness import BUILD, REPO, SICKBAY, environment, sickbay

MANUAL = BUILD / "manual"
EXAMPLE = MANUAL / "sickbay.example.yaml"
COMMANDS = re.findall(r"^  (\S+)", run(SICKBAY, "--help"), re.M)
KEYS = re.findall(r"^\| `(\S+)`", run(BUILD / "reference", "settings").split("\n## ")[0], re.M)


def page(name):
    """The page's words, as man shows them."""
    shown = subprocess.run(
        ["man", "--warnings", "--local-file", MANUAL / name],
        env=environment({"MANWIDTH": "2000", "LC_ALL": "C.UTF-8"}),
        capture_output=True,
        text=True,
    )
    assert (shown.returncode, shown.stderr) == (0, "")
    return " ".join(shown.stdout.split())


@pytest.mark.parametrize(
    ("program", "section", "commands"),
    [("sickbay", 1, COMMANDS), ("sickbayd", 8, [""]), ("sickbay-fleet", 8, [""])],
)
def test_a_page_has_every_line_of_the_help(program, section, commands):
    text = page(f"{program}.{section}")
    assert commands
    for command in commands:
        for line in run(BUILD / program, *command.split(), "--help").splitlines():
            assert " ".join(line.removeprefix("Usage:").replace("`", "").split()) in text


def test_every_setting_is_in_the_page_and_the_example():
    assert "budget.nodes" in KEYS
    assert set(KEYS) <= set(page("sickbay.yaml.5").split())
    assert re.findall(r"^#(\S+):", EXAMPLE.read_text(), re.M) == KEYS


def in_force(settings):
    assert sickbay("config", "check", "-", stdin=settings.encode()).code == 0
    return sickbay("config", "show", "--json", "-", stdin=settings.encode()).json


def test_the_example_gives_the_defaults_with_or_without_its_comment_signs():
    example = EXAMPLE.read_text()
    assert in_force(example) == in_force(re.sub(r"(?m)^#(?=\S)", "", example)) == in_force("")


def test_the_site_at_the_head_of_the_example_is_valid():
    assert in_force(EXAMPLE.read_text().replace("#     ", "")) != in_force("")


def test_a_template_with_an_unknown_marker_is_refused():
    template = (REPO / "packaging/manual/sickbay.1.in").read_text().replace("@man ", "@mna ")
    done = subprocess.run(
        [BUILD / "write-manual", "-"], input=template.encode(), capture_output=True
    )
    assert done.returncode == 1 and b"@mna commands@" in done.stderr


SHELLS = {
    "bash": ("--norc", "source {share}/bash-completion/completions/sickbay"),
    "zsh": ("-f", "fpath+=({share}/zsh/site-functions); autoload compinit; compinit -u -D"),
}


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], 30)[0], seen
        seen += os.read(terminal, 4096).decode()
    return found


@pytest.fixture(scope="module", params=SHELLS)
def complete(request, tmp_path_factory):
    """Types a line and Tab into a real shell, and returns the last word that is then run."""
    home = tmp_path_factory.mktemp("home")
    (home / "kern.log").touch()
    run("cmake", "--install", BUILD, "--prefix", home / ".local")
    bare, setup = SHELLS[request.param]
    terminal, theirs = pty.openpty()
    shell = subprocess.Popen(
        ["setsid", "--ctty", request.param, bare, "-i"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        cwd=home,
        env=environment({"HOME": home, "TERM": "vt100", "PS1": "ready>"}),
    )

    def enter(line):
        os.write(terminal, f"{line}\n".encode())
        return read_until(terminal, r"(?s)<<([^$\n]*)>>.*ready>")[1]

    read_until(terminal, "ready>")
    programs = ("sickbay", "sickbayd", "sickbay-fleet")
    echoes = "".join(name + '() { echo "<<${@: -1}>>"; }; ' for name in programs)
    enter(f"{echoes} {setup.format(share=home / '.local/share')}; sickbay begun")
    yield lambda line: enter(line + "\t")
    shell.kill()
    shell.wait()
    os.close(terminal)
    os.close(theirs)


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("sickbay sca", "scan"),
        ("sickbay --vers", "--version"),
        ("sickbay scan ke", "kern.log"),
        ("sickbay scan --json ke", "kern.log"),
        ("sickbay check ke", "ke"),
        ("sickbay status --wa", "--watch"),
        ("sickbay check --wa", "--wa"),
        ("sickbay config imp", "import-nhc"),
        ("sickbay config import-nhc ke", "kern.log"),
        ("sickbay slurm pro", "prolog"),
        ("sickbay check --config ke", "kern.log"),
        ("sickbay events --from ke", "ke"),
        ("sickbay check --set budget.n", "budget.nodes="),
        ("sickbay check --set kernel_log=ke", "kernel_log=kern.log"),
        ("sickbayd --set dry_run=true --con", "--config"),
        ("sickbay-fleet --tls-key ke", "kern.log"),
    ],
)
def test_tab(complete, typed, completed):
    assert complete(typed) == completed


def test_every_command_has_its_options_completed(complete):
    for command in COMMANDS:
        assert complete(f"sickbay {command} --hel") == "--help", command
