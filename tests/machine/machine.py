"""A whole compute node: the virtual machine of tests/vm, with Debian 13, systemd and slurmd.
Slurm's controller runs outside it, in private namespaces, and so outlives the node's reboots."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from guest import SETTINGS, Guest
from qemu import ENDS_WITH_US, TIMEOUT_S, output

from harness import BUILD, REPO, is_running, wait_until

HERE = Path(__file__).parent
DROP_INS = "/etc/systemd/system/sickbayd.service.d"

# Settings with which the agent notices a change soon, and nothing times out on a slow machine.
PATIENT = SETTINGS | {"host": SETTINGS["host"] | {"interval": "3s"}}

# The lab's files go in once, so that a reboot keeps what a test has changed.
INIT = """
mount -t ext4 /dev/vda /mnt
[ -d /mnt/shared ] || { first=yes; mkdir /mnt/shared; }
mount -t 9p -o trans=virtio,msize=262144 shared /mnt/shared
[ -z "$first" ] || cp -R /mnt/shared/files/* /mnt
ip address add 192.0.2.11/24 dev eth0; ip link set eth0 up
exec switch_root /mnt /sbin/init
"""

MASKED = (
    "slurmctld.service",
    "getty.target",  # it would wait for udev, which is left out to save time
    "systemd-modules-load.service",  # the initrd has loaded them
    # These would only take time.
    "timers.target",
    "ldconfig.service",
    "systemd-journal-catalog-update.service",
)

STAND_INS = {
    "tests/nvml-current/libnvidia-ml.so.1": "usr/lib/x86_64-linux-gnu",
    "tests/fake_job": "usr/local/bin",
    "tests/stallfs": "usr/local/bin",
}


def package(name):
    """The newest that `make deb` has built."""
    return max((BUILD / "packages").glob(f"{name}_*.deb"), key=os.path.getmtime)


class Controller:
    """Its commands are not emulated, so they are quick."""

    def __init__(self, folder, root, files):
        self.folder = folder
        namespaces = ("--mount", "--net", "--pid", "--uts", "--ipc", "--fork", "--kill-child")
        with (folder / "controller.log").open("w") as log:
            self.process = subprocess.Popen(
                [*ENDS_WITH_US, "unshare", *namespaces, HERE / "controller", root, files],
                cwd=folder,
                env={"PATH": "/usr/sbin:/usr/bin"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.enter = ("nsenter", f"--target={self.process.pid}", "--net")
        wait_until(lambda: "Running as primary" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    @property
    def log(self):
        return (self.folder / "controller.log").read_text()

    def run(self, *words, user="root", stdin=""):
        inside = (*self.enter, "--mount", "--uts", "chroot", f"--userspec={user}:{user}")
        command = (*inside, self.folder / "controller", *words)
        return output(*command, input=stdin, env={"PATH": "/usr/sbin:/usr/bin"}).strip()

    def node(self):
        """The state, such as {"idle", "drain"}, and the reason."""
        state, reason = self.run("sinfo", "-hN", "-O", "StateComplete:|,Reason:").split("|", 1)
        return set(state.split("+")), "" if reason == "none" else reason

    def await_state(self, *state):
        """Returns the reason."""
        wait_until(lambda: self.node()[0] == set(state), pause=0.2, timeout=TIMEOUT_S)
        return self.node()[1]

    def submit(self, script, *options, user="alice"):
        """Submits shell text as a batch job, and returns its id."""
        words = ("sbatch", "--parsable", "--output=/dev/null", "--chdir=/", *options)
        return self.run(*words, user=user, stdin=f"#!/bin/sh\n{script}\n")

    def stop(self):
        pid = self.process.pid
        inside = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        self.process.kill()
        self.process.wait()
        print(self.log)  # pytest shows it if the test has failed
        wait_until(lambda: not any(map(is_running, inside)))


class Machine(Guest):
    """The node n1, with a stand-in GPU and the users alice and bob. The folder `shared` is its
    /shared. If it reboots where a test does not call await_reboot(), the test fails."""

    modules = (*Guest.modules, "9p", "9pnet_virtio", "autofs4", "fuse")
    init = INIT
    kernel_arguments = (
        *Guest.kernel_arguments,
        "norandmaps systemd.show_status=no systemd.wants=lab-shell.service",
        *(f"systemd.mask={unit}" for unit in MASKED),
    )
    hardware = (
        *("-m", "1024", "-smp", "2", "-netdev", "tap,id=cable,ifname=tap0,script=no,downscript=no"),
        *("-fsdev", "local,id=shared,path=shared,security_model=none"),
        *("-device", "virtio-9p-pci,fsdev=shared,mount_tag=shared,addr=6"),
    )

    def __init__(self, folder, kernel, debian):
        self.shared = folder / "shared"
        files = shutil.copytree(HERE / "files", self.shared / "files")
        for program, place in STAND_INS.items():
            output("install", "-D", "-t", files / place, BUILD / program)
        output("chmod", "-R", "go=rX", self.shared)
        output("cp", "--sparse=always", debian / "disk", folder / "state")
        self.slurm = Controller(folder, debian / "root", files)
        self.launcher = self.slurm.enter
        super().__init__(folder, kernel, ())

    def await_boot(self):
        super().await_boot()
        self.run("systemctl is-system-running --wait || { systemctl --failed; false; }")

    def await_reboot(self):
        """Waits until the guest restarts itself, and has booted."""
        self.process.wait(TIMEOUT_S)
        assert (self.folder / "kernel.log").read_text().split()[-2:] == ["Restarting", "system"]
        self.power_on()
        self.await_boot()

    def reboot(self):
        self.shell.socket.sendall(b"systemctl reboot\n")
        self.await_reboot()

    def stop(self):
        with suppress(AssertionError, AttributeError, OSError):  # it may not be running
            self.shell.socket.settimeout(30)
            print(self.run("journalctl -q -u 'sickbay*' -u slurmd -n 200"))
        super().stop()
        self.slurm.stop()

    def attempt(self, line):
        """In a subshell of sh, with no terminal. A line may have 4,000 bytes."""
        return super().attempt(
            f"out=$(eval {shlex.quote(line)} </dev/null 2>&1); code=$?; "
            """printf '%s\\n' "$out"; (exit $code)"""
        )

    def send(self, path):
        """Copies a file to the guest, and returns its path there."""
        shutil.copy(path, self.shared)
        return f"/shared/{path.name}"

    def write(self, path, text):
        (self.shared / "text").write_text(text)
        self.run(f"install -D -m 644 /shared/text {path}")

    def install_command(self, *names):
        """Shell text that installs our packages. With MACHINE_FRESH set, it then replaces their
        programs and units with those of the build folder and the tree."""
        command = f"dpkg --install {' '.join(self.send(package(name)) for name in names)}"
        if os.environ.get("MACHINE_FRESH"):
            for place, paths in {
                "bin": (BUILD / name for name in ("sickbay", "sickbayd", "sickbay-fleet")),
                "lib/systemd/system": REPO.glob("deploy/systemd/*.service"),
                "share/sickbay": REPO.glob("deploy/systemd/*.conf"),
            }.items():
                command += f" && cp {' '.join(map(self.send, paths))} /usr/{place}"
        return command

    def install(self, *names):
        self.run(self.install_command(*names))

    def configure(self, settings):
        self.write("/etc/sickbay/sickbay.yaml", json.dumps(settings))

    def add_drop_ins(self, *names):
        for name in names:
            self.run(f"install -D -m 644 -t {DROP_INS} /usr/share/sickbay/{name}")

    def start_agent(self, *drop_ins):
        """Enables and starts the unit, with drop-ins such as "slurm.conf"."""
        self.add_drop_ins(*drop_ins)
        self.run("systemctl enable --now sickbayd")  # which also reloads the units

    def await_source(self, name):
        wait_until(lambda: self.status().coverage.get(name) == "ok", 0.5, TIMEOUT_S)

    def events(self, prefix=""):
        """Those in the agent's history whose type starts so."""
        events = self.sickbay("history", "--json").json["events"]
        return [event for event in events if event["event-type"].startswith(prefix)]

    def await_event(self, event_type):
        """Returns the first of that type."""
        return wait_until(lambda: self.events(event_type), 0.5, TIMEOUT_S)[0]

    def stop_agent(self):
        self.run("systemctl stop sickbayd")

    def set_gpu(self, words=""):
        """Adds words of tests/standin/nvml.c to a healthy GPU's, until the next boot."""
        self.run(f"sed '$s/^/{words} /' /etc/nvml >/run/nvml.new && mv /run/nvml.new /run/nvml")
