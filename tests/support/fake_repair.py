"""Stand-ins for the commands that reset, reboot and prove a node. They touch only files."""

import os

from harness import GPU, wait_until, xid

QUICK = ("repair.interval=200ms", "repair.settle=300ms", "recovery.grace=0")
DOUBLE_BIT = xid(48, "An uncorrectable double bit error (DBE) has been detected on GPU")
OFF_THE_BUS = xid(79, "GPU has fallen off the bus.")


class FakeRepair:
    """Each command logs that it ran, waits between hold() and release(), and runs its script."""

    def __init__(self, agent):
        self.agent = agent
        self.node = agent.node
        self.folder = self.node.folder / "fake_repair"
        self.folder.mkdir()
        (self.folder / "ran").touch()
        for step in ("reset", "reboot", "proof"):
            self.set_script(step, "true")
        if not (self.node.root / "proc").is_symlink():
            self.set_state_filesystem(None)

    def set_state_filesystem(self, filesystem):
        """Writes the node's own mount table, because the tests' folder may be on a tmpfs."""
        device = self.node.folder.stat().st_dev
        row = f"30 1 {os.major(device)}:{os.minor(device)} / /var rw shared:1 - {filesystem} x rw\n"
        table = self.node.root / "proc/self/mountinfo"
        table.parent.mkdir(parents=True, exist_ok=True)
        table.write_text(row if filesystem else "")

    def set_script(self, step, shell_text):
        (self.folder / step).write_text(shell_text)

    def hold(self):
        (self.folder / "held").touch()

    def release(self):
        (self.folder / "held").unlink()

    def command(self, step):
        wait = "for i in $(seq 1200); do [ -e held ] && sleep 0.05; done"
        line = f"cd {self.folder}; echo {step} $SICKBAY_GPUS >>ran; {wait}; . ./{step}"
        return f"repair.{step}_command={line}"

    def settings(self, *steps):
        switches = {"reset": "repair.reset_gpu=true", "reboot": "repair.reboot=true"}
        return (*QUICK, *map(self.command, steps), *(switches[s] for s in steps if s in switches))

    @property
    def ran(self):
        return (self.folder / "ran").read_text().splitlines()

    def has_run(self, *lines):
        wait_until(lambda: len(self.ran) >= len(lines))
        assert self.ran == list(lines)

    def explained(self):
        return self.agent.ask({"command": "explain"})["repair"]

    def reaches(self, phase):
        wait_until(lambda: self.explained()["phase"] == phase, pause=0.05)

    def wait_for_event(self, words):
        """Waits for an event with these words, and returns it."""

        def found():
            return next((e for e in self.agent.events() if words in e["message"]), None)

        try:
            return wait_until(found, pause=0.1)
        except AssertionError:
            raise AssertionError([event["message"] for event in self.agent.events()]) from None

    def wait_for_handover(self):
        result = self.agent.finds(rule="repair.handed-over", state="active")
        return result.finding(rule="repair.handed-over")["evidence"][0]

    def boot(self, *settings, diskless=False):
        """Simulates a reboot: kills the agent, empties the kernel log and starts the agent."""
        self.agent.kill()
        self.node.log.unlink()
        self.node.log.touch()
        self.node.boot()
        for file in self.agent.database.parent.iterdir() if diskless else ():
            file.unlink()
        self.agent.start(*settings)

    def set_gpu(self, **readings):
        self.node.gpus[GPU].update(readings)
        self.node.apply()

    def add_process(self, pid, name, *files, uid=0):
        """Returns the process's fd folder."""
        folder = self.node.root / f"proc/{pid}/fd"
        folder.mkdir(parents=True)
        (folder.parent / "status").write_text(f"Name:\t{name}\nUid:\t{uid}\t{uid}\n")
        (folder.parent / "exe").symlink_to(f"/usr/bin/{name}")
        (folder.parent / "maps").touch()
        for i, file in enumerate(files):
            (folder / str(i)).symlink_to(file)
        return folder

    def number_gpus(self):
        for minor, pci in enumerate(self.node.gpus):
            folder = self.node.root / "proc/driver/nvidia/gpus" / pci
            folder.mkdir(parents=True)
            (folder / "information").write_text(f"Model: \t\t H100\nDevice Minor: \t {minor}\n")
