"""A site that adds the hooks as docs/slurm.md says keeps its own, and gets sickbay's too."""

import json
import re
import shutil
from pathlib import Path

import pytest
from slurm import FAKE_JOB
from slurm_node import poll

from harness import BUILD, REPO, SICKBAY, Node

pytestmark = pytest.mark.slurm_version

KEYS = {"prolog": "Prolog", "epilog": "Epilog", "health": "HealthCheckProgram"}
BIN = Path("/usr/local/bin")


def blocks_under(title):
    """The manual's shell commands, and its lines for slurm.conf, under that heading."""
    section = (REPO / "docs/slurm.md").read_text().split(f"# {title}\n")[1].split("\n##")[0]
    blocks = dict(re.findall(r"^```(\w*)\n(.*?)^```", section, re.M | re.S))
    return blocks.get("sh", ""), blocks.get("", "").splitlines()


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Site:
    """sickbay is installed, with no agent. n1 is unhealthy while the file `needed` is missing."""

    def __init__(self, slurm, folder):
        self.slurm = slurm
        self.calls = folder / "calls"
        self.calls.touch()
        node = Node(folder, gpus=0)
        (node.root / "proc").symlink_to("/proc")
        self.needed = node.root / "needed"
        self.needed.touch()
        settings = {
            "root": str(node.root),
            "kernel_log": str(node.log),
            "gpu.nvml_library": "/none",
            "state_dir": str(folder / "other-nodes"),
            "socket": "/none",
            "slurm.conf": str(slurm.conf),
            "recovery.probation": "1s",
            "groups": [
                {"nodes": "n1", "state_dir": str(folder / "n1"), "files": [{"path": "/needed"}]}
            ],
        }
        Path("/etc/sickbay").mkdir(exist_ok=True)
        Path("/etc/sickbay/sickbay.yaml").write_text(json.dumps(settings))
        for program in BUILD.glob("sickbay*"):
            (BIN / program.name).symlink_to(program)

        self.lines = slurm.conf.read_text().splitlines()
        for key in KEYS.values():
            self.remove_line(key)

    def remove_line(self, key):
        self.lines = [line for line in self.lines if not line.startswith(f"{key}=")]

    def add_own(self, hook, path, pattern=None):
        """The site's own script. A health check always fails, and a prolog for bob's jobs."""
        status = {"health": "false", "prolog": '[ "$SLURM_JOB_USER" != bob ]', "epilog": "true"}
        record = f"echo {hook}:$SLURMD_NODENAME:$SLURM_JOB_ID >>{self.calls}"
        write_script(Path(path), f"{record}\n{status[hook]}")
        self.lines.append(f"{KEYS[hook]}={pattern or path}")

    def follow(self, commands, lines):
        """Runs the commands, and sets the hooks' lines."""
        self.slurm.run("bash", "-ec", f'sudo() {{ "$@"; }}\n{commands}')
        for line in lines:
            self.remove_line(line.split("=")[0])
            self.lines.append(line)

    def reconfigure(self, health_interval):
        self.remove_line("HealthCheckInterval")
        self.slurm.reconfigure("\n".join([*self.lines, f"HealthCheckInterval={health_interval}\n"]))

    def assert_sickbays_hooks_run(self):
        """Returns the job that the prolog refused."""
        slurm = self.slurm
        self.reconfigure(health_interval=0)  # or the health check might drain before the prolog

        def leftovers_are_reported():
            """slurmd reads the new lines a moment after the controller, so it may take two jobs."""
            leave = f"setsid --fork {FAKE_JOB} idle <&- >&- 2>&-"
            slurm.run("srun", "-w", "n1", "sh", "-c", leave, user="alice")
            poll(lambda: slurm.node("n1") == ({"idle"}, ""))
            history = slurm.run(SICKBAY, "history", "--set", "node=n1", check=False)
            return "left 1 process" in history.stdout

        poll(leftovers_are_reported)

        self.needed.unlink()
        refused = slurm.submit("true", node="n1")
        poll(lambda: slurm.job(refused)["Restarts"] == "1")
        assert slurm.node("n1").reason.startswith("sickbay: file.wrong")
        slurm.run("scancel", refused)

        self.needed.touch()
        self.reconfigure(health_interval=2)
        poll(lambda: "drain" not in slurm.node("n1").state)  # only the health check resumes
        return refused

    def assert_own_prolog_and_epilog_run(self, job):
        poll(
            lambda: {f"prolog:n1:{job}", f"epilog:n1:{job}"} <= set(self.calls.read_text().split())
        )
        self.slurm.submit("true", user="bob", node="n1")
        poll(lambda: self.slurm.node("n1").reason.startswith("Prolog error"))


@pytest.fixture
def site(slurm, clean_up, tmp_path):
    """Covers /etc and /usr/local/bin for the whole lab, because slurmd runs the hooks."""
    for folder in ("upper", "work"):
        (tmp_path / folder).mkdir()
    for name in ("hosts", "passwd", "group"):  # the lab's own, which the overlay would hide
        shutil.copy(f"/etc/{name}", tmp_path / "upper")
    layers = f"lowerdir=/etc,upperdir={tmp_path}/upper,workdir={tmp_path}/work"
    slurm.run("mount", "-t", "overlay", "-o", layers, "overlay", "/etc")
    slurm.run("mount", "-t", "tmpfs", "tmpfs", BIN)
    original = slurm.conf.read_text()
    yield Site(slurm, tmp_path)
    slurm.reconfigure(original)
    # A hook that started without its settings would check this machine.
    for program in BIN.iterdir():
        program.unlink()
    poll(lambda: not slurm.run("pgrep", "sickbay", check=False).stdout)
    slurm.run("umount", "--lazy", BIN, "/etc")


def test_a_site_whose_hooks_are_patterns(site):
    for hook in ("prolog", "epilog"):
        site.add_own(hook, f"/etc/slurm/{hook}.d/10-site", f"/etc/slurm/{hook}.d/*")
    site.follow(*blocks_under("If the hook is a pattern"))
    _, lines = blocks_under("If you don't have the hook")
    site.follow("", [line for line in lines if line.startswith("HealthCheck")])
    site.assert_own_prolog_and_epilog_run(site.assert_sickbays_hooks_run())


def test_a_site_whose_hooks_are_programs(site):
    for hook in KEYS:
        site.add_own(hook, f"/etc/slurm/{hook}.sh")
    commands, lines = blocks_under("If the hook is one program")
    site.follow(commands, lines)
    for_epilog = [line.replace("Prolog", "Epilog").replace("prolog", "epilog") for line in lines]
    site.follow(commands.replace("prolog", "epilog"), for_epilog)
    site.assert_own_prolog_and_epilog_run(site.assert_sickbays_hooks_run())
    assert "health:n1:" in site.calls.read_text().split()


def test_a_site_with_no_hooks(site):
    site.follow(*blocks_under("If you don't have the hook"))
    site.assert_sickbays_hooks_run()
