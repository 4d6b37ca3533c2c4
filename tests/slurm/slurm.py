"""Drives the lab's Slurm and its stalling filesystem, from inside the lab."""

import os
import pwd
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from harness import BUILD, is_running, suspend, wait_until

FAKE_JOB = BUILD / "tests/fake_job"
STALLFS = BUILD / "tests/stallfs"
LAB = Path(__file__).with_name("lab")
NODES = ("n1", "n2", "n3", "c1")
USERS = ("alice", "bob")


def in_lab():
    return Path("/run/slurm-lab-isolated").exists()


def processes_of(user):
    """The pids of a user's processes in the lab."""
    owner = f"\nUid:\t{pwd.getpwnam(user).pw_uid}\t"
    pids = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if owner in (folder / "status").read_text(errors="replace"):
                pids.append(int(folder.name))
    return pids


def waiting_for_fuse(user):
    count = 0
    for pid in processes_of(user):
        with suppress(OSError):
            count += Path(f"/proc/{pid}/wchan").read_text() == "request_wait_answer"
    return count


def sleeping_workers(job_id):
    """The pids of that job's fake_job processes that are asleep now."""
    variable = f"SLURM_JOB_ID={job_id}".encode()
    pids = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            asleep = b" (fake_job) S " in (folder / "stat").read_bytes()
            if asleep and variable in (folder / "environ").read_bytes().split(b"\0"):
                pids.append(int(folder.name))
    return pids


def placed_on(node):
    return [f"--nodelist={node}", f"--partition={'cloud' if node == 'c1' else 'lab'}"]


class NodeState(NamedTuple):
    state: set  # such as {"idle", "drain"}
    reason: str  # empty if there is none


class Slurm:
    FAKE_JOB = FAKE_JOB

    def __init__(self):
        assert in_lab()
        self.lab = Path(os.environ["LAB"])
        self.conf = self.lab / "slurm.conf"
        self.bin = Path("/usr/bin")
        self.version = re.search(r"\d+\.\d+", self.run("sinfo", "--version").stdout)[0]
        self.without_gpu = set()  # the nodes that lost one in this test

    def command(self, *words, user=None, node=None):
        """The command line that runs `words` as that user, on that node."""
        prefix = []
        if node:
            prefix += ["nsenter", f"--uts={self.lab}/uts/{node}", "env", f"SLURMD_NODENAME={node}"]
        if user:
            prefix += ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "env"]
            prefix += [f"HOME={pwd.getpwnam(user).pw_dir}", f"USER={user}", f"LOGNAME={user}"]
        return [*prefix, *map(str, words)]

    def run(self, *words, user=None, node=None, check=True, stdin="", env=None, timeout=60):
        """Returns a CompletedProcess with text. `env` adds to the environment."""
        process = subprocess.run(
            self.command(*words, user=user, node=node),
            input=stdin,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or process.returncode == 0, (words, process.stdout, process.stderr)
        return process

    def submit(self, script, *options, user="alice", node=None):
        """Submits shell text as a batch job, to run on `node` if given, and returns its id."""
        defaults = ["--parsable", "--output=/dev/null", "--chdir=/"]
        if node:
            defaults += placed_on(node)
        script = f"#!/bin/sh\n{script}\n"
        return self.run("sbatch", *defaults, *options, user=user, stdin=script).stdout.strip()

    def job(self, job_id):
        """The fields of `scontrol show job`. Name one task of an array, as in "12_2"."""
        line = self.run("scontrol", "--oneliner", "show", "job", job_id).stdout.replace("\n", " ")
        assert line.count("JobState=") == 1
        _, *parts = re.split(r"(?:^| +)([A-Z][\w/:]*)=", line.strip())
        return dict(zip(parts[::2], parts[1::2], strict=True))

    def wait_running(self, job_id):
        """Waits until the prolog is over and the job's script has a process. Returns job()."""

        def started():
            job = self.job(job_id)
            if job["JobState"] != "RUNNING":
                return None
            listing = ("scontrol", "listpids", job["JobId"])
            pids = self.run(*listing, node=job["BatchHost"], check=False).stdout
            return re.search(r"^ *[1-9]\d* +\d+ +batch +0 ", pids, re.MULTILINE) and job

        return wait_until(started, pause=0.05)

    def node(self, name):
        listing = self.run("sinfo", "-hN", "-n", name, "-O", "StateComplete:|,Reason:").stdout
        state, reason = listing.removesuffix("\n").split("|", 1)
        return NodeState(set(state.lower().split("+")), "" if reason == "none" else reason)

    def drain(self, name, reason):
        self.run("scontrol", "update", f"nodename={name}", "state=drain", f"reason={reason}")

    def resume(self, name, check=True):
        """As an administrator does it. On 24.11 the reason stays."""
        self.run("scontrol", "update", f"nodename={name}", "state=resume", check=check)

    def set_hook(self, name, shell_text):
        """Sets the health, prolog, epilog, reboot, suspend or resume hook of every node."""
        draft = self.lab / "hooks/draft"
        draft.write_text(f"#!/bin/sh\n{shell_text}\n")
        draft.chmod(0o755)
        draft.rename(draft.with_name(name))

    def remove_gpu(self, name):
        """Slurm notices when the node's slurmd next starts."""
        (self.lab / f"gpus/{name}/gpu1").unlink()
        self.without_gpu.add(name)

    def restore_gpu(self, name):
        with suppress(FileExistsError):
            (self.lab / f"gpus/{name}/gpu1").symlink_to("/dev/null")

    def slurmd_runs(self, name):
        with suppress(FileNotFoundError):
            return is_running(self.slurmd_pid(name))
        return False

    def slurmd_pid(self, name):
        """The file is empty for a moment when slurmd reads slurm.conf again."""
        return int(wait_until((self.lab / f"spool/{name}.pid").read_text))

    def stop_slurmd(self, name):
        """22.05 misses a SIGTERM that comes while it reads slurm.conf again."""

        def has_ended():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            return not is_running(pid)

        pid = self.slurmd_pid(name)
        wait_until(has_ended, pause=0.1)

    def restart_slurmd(self, name, *options):
        """Starts it, whether or not it runs, and waits until the controller has heard of that."""

        def start_time():
            return re.search(
                r"SlurmdStartTime=\S+", self.run("scontrol", "show", "node", name).stdout
            )[0]

        if self.slurmd_runs(name):
            self.stop_slurmd(name)
        before = start_time()
        time.sleep(2)  # the controller ignores a boot that rounds to before its request
        self.run(LAB, "slurmd", self.lab, name, *options)
        wait_until(lambda: start_time() != before, pause=0.1)

    def boot(self, name):
        """Restarts the node's slurmd, which tells the controller that the node has booted."""
        self.restart_slurmd(name, "-b")
        wait_until(lambda: not self.node(name).state & {"down", "reboot_issued"}, pause=0.1)

    def wrap(self, folder, command, shell_text):
        """Gives a setting for the real commands, of which one runs the text first."""
        for name in ("sinfo", "squeue", "scontrol", "srun"):
            first = shell_text if name == command else ""
            (folder / name).write_text(f'#!/bin/sh\n{first}\nexec {self.bin / name} "$@"\n')
            (folder / name).chmod(0o755)
        return f"slurm.bin_dir={folder}"

    def reconfigure(self, text):
        """Replaces slurm.conf. A slurmd may be reading the file, and dies if it finds it empty."""
        draft = self.conf.with_suffix(".new")
        draft.write_text(text)
        draft.chmod(0o644)
        draft.rename(self.conf)
        self.run("scontrol", "reconfigure")

    @contextmanager
    def configured(self, lines):
        """Adds lines to slurm.conf for a while."""
        original = self.conf.read_text()
        try:
            self.reconfigure(original + lines)
            # 24.11 starts its controller again, which then has to hear from each node.
            for name in filter(self.slurmd_runs, NODES):
                wait_until(lambda name=name: "unknown" not in self.node(name).state, pause=0.05)
            yield
        finally:
            self.reconfigure(original)

    @contextmanager
    def nodes_not_responding(self):
        """Every node is down. With timeouts this short, a busy one could go down in any case."""
        slurmds = [self.slurmd_pid(name) for name in NODES]
        with self.configured("SlurmdTimeout=3\nMessageTimeout=2\n"):
            for slurmd in slurmds:
                suspend(slurmd)
            try:
                wait_until(lambda: all("down" in self.node(name).state for name in NODES), 0.2)
                yield
            finally:
                for slurmd in slurmds:
                    os.kill(slurmd, signal.SIGCONT)

    @contextmanager
    def controller_stopped(self):
        pid = int((self.lab / "slurmctld.pid").read_text())
        suspend(pid)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def reset(self):
        """Leaves no hook, job, reason or process of a user, and every node idle with its GPUs."""
        for hook in (self.lab / "hooks").iterdir():
            hook.unlink()
        for name in self.without_gpu:
            self.restore_gpu(name)
        for name in NODES:
            if name in self.without_gpu or not self.slurmd_runs(name):
                self.restart_slurmd(name, "-b")
        self.without_gpu.clear()
        wait_until(self._clear_jobs, pause=0.05)
        wait_until(self._restore_nodes, pause=0.05)

    def _clear_jobs(self):
        jobs = set(self.run("squeue", "-ha", "-o", "%F").stdout.split())
        if jobs:
            self.run("scancel", *jobs, check=False)
        pids = [pid for user in USERS for pid in processes_of(user)]
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not jobs and not pids

    def _restore_nodes(self):
        """A command fails if the state has changed since it was read. The caller repeats this."""
        restored = True
        for name in NODES:
            state, reason = self.node(name)
            idle = state - {"cloud"} == {"idle"}
            if state & {"drain", "down", "fail"}:
                self.resume(name, check=False)
            elif idle and reason:  # the start of a job removes it
                self.run(
                    "srun", *placed_on(name), "--chdir=/", "--immediate=10", "true", check=False
                )
            restored &= idle and not reason
        return restored


class StallFs:
    """A mount of tests/standin/stallfs.c, which lasts for at most 100 seconds."""

    def __init__(self, folder):
        self.path = folder / "stallfs"
        self.log = folder / "stallfs.log"
        self.path.mkdir()
        self.server = subprocess.Popen([STALLFS, self.path, self.log], stdout=subprocess.PIPE)
        assert self.server.stdout.readline() == b"mounted\n"

    def _change(self, number):
        self.server.send_signal(number)
        assert self.server.stdout.readline() == b"changed\n"

    def stall(self):
        self._change(signal.SIGUSR1)

    def stall_reads(self):
        self._change(signal.SIGHUP)

    def answer(self):
        self._change(signal.SIGUSR2)

    def close(self):
        """Releases every waiter with an error."""
        self.server.kill()
        self.server.communicate()
        subprocess.run(["umount", "--lazy", "--no-canonicalize", self.path], check=True)
