"""sickbay in the virtual machine, and the faults that can be given to it there."""

import json
import re
import shlex
import time
from subprocess import CompletedProcess

from qemu import TIMEOUT_S, VirtualMachine

from harness import Result, wait_until

# The devices of qemu.py, and the root ports above two of them.
SSD, NIC, CARD, SPARE = (f"0000:0{bus}:00.0" for bus in (1, 2, 3, 4))
CARD_PORT, SPARE_PORT = "0000:00:03.0", "0000:00:04.0"

SETTINGS = {
    "gpu": {"timeout": "2m"},
    "host": {"timeout": "2m", "interval": "1s"},
    "recovery": {"grace": "0s", "probation": "1s"},
}
ALONE = ("--set", "socket=/no/agent", "--set", "state_dir=/no/state")
WITH_STATE = ("--set", "socket=/no/agent", "--set", "state_dir=/var/lib/checks")


def verdict(result):
    """The status; then the rule, subject and count of each finding that sets a status."""
    findings = (f for f in result.findings if f["status"] != "healthy" and f["state"] != "history")
    return result.json["status"], sorted((f["rule"], f["subject"], f["count"]) for f in findings)


class Guest(VirtualMachine):
    """sickbay reads it in three independent ways: check(), watch() and status()."""

    def configure(self, **recovery):
        settings = SETTINGS | {"recovery": SETTINGS["recovery"] | recovery}
        self.run("mkdir -p /etc/sickbay /var/lib/checks")
        self.run(f"echo {shlex.quote(json.dumps(settings))} >/etc/sickbay/sickbay.yaml")

    def reboot(self):
        """The agent is not told, and starts again."""
        super().reboot()
        self.configure()
        self.start_agent()

    def sickbay(self, command, *words):
        code, printed = self.attempt(shlex.join(("sickbay", command, *words)))
        return Result(CompletedProcess(words, code, printed.encode(), b""))

    def check(self, *words):
        """A check with no state."""
        return self.sickbay("check", "--json", *ALONE, *words)

    def watch(self):
        """A check with a state_dir."""
        return self.sickbay("check", "--json", *WITH_STATE)

    def status(self):
        """What the agent says."""
        return self.sickbay("status", "--json")

    def start_agent(self):
        """Returns once it has read the kernel log. Until then, status() gives "unknown"."""

        def has_read_log():
            result = self.status()
            return result.coverage.get("agent") == "ok" and "being read" not in result.out

        self.agent = self.run("sickbayd 2>>/var/lib/agent.log & echo $!")
        wait_until(has_read_log, pause=0.2, timeout=TIMEOUT_S)

    def stop_agent(self):
        self.run(f"kill {self.agent}; wait {self.agent}")

    def send_command(self, command):
        """Runs it for the agent, and for the checks that have a state_dir."""
        for words in (), WITH_STATE:
            result = self.sickbay(command, *words)
            assert result.code == 0, result.out

    def expect(self, status, *findings, by=None):
        """Waits until each function in `by` gives this verdict(). Returns their results."""
        results = []
        for look in by or (self.check, self.watch, self.status):
            deadline = time.monotonic() + TIMEOUT_S
            while (found := verdict(result := look())) != (status, sorted(findings)):
                assert time.monotonic() < deadline, (look.__name__, found, result.out)
                time.sleep(0.2)
            results.append(result)
        return results

    def await_true(self, line):
        wait_until(lambda: self.attempt(line)[0] == 0, pause=0.1, timeout=TIMEOUT_S)

    def await_line(self, text):
        self.await_true(f"dmesg | grep -qF {shlex.quote(text)}")

    def break_card(self):
        """A fatal PCIe error, in a card whose driver cannot recover."""
        self.monitor("pcie_aer_inject_error card MALF_TLP")
        self.await_line("AER: device recovery failed")

    def break_spares_link(self):
        """A fatal PCIe error in a root port, from which the drive under it recovers."""
        self.monitor("pcie_aer_inject_error port4 MALF_TLP")
        self.await_line("AER: device recovery successful")

    def break_unused_memory(self):
        """An uncorrected error, as the memory controller's scrubber finds it."""
        self.monitor("mce 0 9 0xbd000000000000c0 0x5 0x12345000 0x8c")
        self.await_line("Memory failure: 0x12345: recovery action")

    def break_used_memory(self):
        """An uncorrected error, as a process reads it. In the kernel or in init, it is a panic."""
        low, high = self.run("grep stack /proc/1/maps").split()[0].split("-")
        init_stack = range(int(low, 16), int(high, 16))
        self.run("sh -c 'while :; do :; done' & :")
        stack = wait_until(lambda: self.stop_in_busybox(init_stack), timeout=TIMEOUT_S)
        address = re.search(r"gpa: (\w+)", self.monitor(f"gva2gpa {stack:#x}"))[1]
        self.monitor(f"mce 0 1 0xbd80000000100134 0x7 {address} 0x8c")
        self.monitor("cont")
        self.await_line("Memory failure: 0x")

    def stop_in_busybox(self, spared_stack):
        """Stops the guest and returns the stack pointer, if busybox is running on another stack
        than `spared_stack`. Only busybox has its code in the lowest 16 MiB."""
        self.monitor("stop")
        found = re.search(
            r"RSP=(\w+).*RIP=0{10}\w{6} .*CPL=3", self.monitor("info registers"), re.S
        )
        if found and (stack := int(found[1], 16)) not in spared_stack:
            return stack
        self.monitor("cont")
        return None

    def oops(self):
        """Makes the function behind an unused file of /proc read address 0, and reads the file."""
        symbol = self.run("grep -w execdomains_proc_show /proc/kallsyms")
        self.write_memory(int(symbol.split()[0], 16), bytes.fromhex("8b042500000000"))
        assert "Killed" in self.attempt("cat /proc/execdomains")[1]

    def pull_ssd(self):
        self.remove_device("ssd")
        self.await_true(f"[ ! -e /sys/bus/pci/devices/{SSD} ]")

    def set_cable(self, plugged):
        self.monitor(f"set_link nic {'on' if plugged else 'off'}")
        self.await_true(f"grep -qx {'up' if plugged else 'down'} /sys/class/net/eth0/operstate")

    def break_filesystem(self):
        """An error in an ext4 on the spare drive, which stops it. Returns the device's name."""
        device = self.run(f"cd /sys/bus/pci/devices/{SPARE}/nvme/*; ls -d nvme*n1; cd /")
        self.run(f"mke2fs /dev/{device} && mount -t ext4 -o errors=remount-ro /dev/{device} /mnt")
        self.run(f"echo test >/sys/fs/ext4/{device}/trigger_fs_error")
        return device

    def break_mirror(self):
        """Makes md0 of two loop devices, by sysfs, and fails one."""
        self.run("echo md0 >/sys/module/md_mod/parameters/new_array; cd /sys/block/md0/md")
        self.run("echo raid1 >level && echo 2 >raid_disks && echo none >metadata_version")
        for i in 0, 1:
            self.run(f"truncate -s 4M /tmp/{i} && losetup /dev/loop{i} /tmp/{i}")
            self.run(f"echo 7:{i} >new_dev && echo {i} >dev-loop{i}/slot")
        self.run("echo 4096 >component_size && echo active >array_state")
        self.run("echo faulty >dev-loop1/state; cd /")

    def flood_log(self):
        """Overwrites every line in the kernel's buffer."""
        self.run("for i in $(seq 400); do printf 'flood %0800d\\n' $i >/dev/kmsg; done")
        assert "flood" in self.run("dmesg | head -n 1")

    def flood_log_slowly(self):
        """The same, but slowly enough for journald to read every line."""
        for _ in range(4):
            self.run("for i in $(seq 50); do printf 'flood %0800d\\n' $i >/dev/kmsg; done")
            self.run("journalctl --sync")
        assert "flood" in self.run("dmesg | head -n 1")
