"""A virtual machine with Debian's kernel and busybox. It is emulated, and has no network."""

import codecs
import lzma
import os
import re
import shutil
import socket
import subprocess
from functools import cache
from pathlib import Path

from harness import wait_until

TIMEOUT_S = 300
PROMPT = r"\(qemu\) "
ENDS_WITH_US = ("setpriv", "--pdeathsig", "KILL")
XZ_MAGIC = b"\xfd7zXZ\0"

# Not virtio_net, which spins for ever once a fatal PCIe error has reset its device.
MODULES = ("nvme", "vmxnet3", "virtio_pci", "virtio_blk", "crc32c_generic", "ext4", "loop", "raid1")

KERNEL_ARGUMENTS = (
    "console=ttyS0 loglevel=1 printk.devkmsg=on",
    "nokaslr",  # so that the kernel is never in the page that a test breaks
    "pcie_ports=native",  # or the kernel sees no PCIe error and no removal
    # On a busy host the guest stands still for seconds, which these would report.
    "nosoftlockup rcupdate.rcu_cpu_stall_suppress=1 no_timer_check",
    "panic=-1",  # with -no-reboot, a panic ends qemu and so fails the test at once
    # Emulating these protections and self-tests would double the processor time of a test.
    "mitigations=off rodata=off init_on_alloc=0 cryptomgr.notests",
)

# The kernel numbers the buses behind the root ports from 1, in this order.
DEVICES = (
    "pcie-root-port,id=port1,chassis=1,addr=1",
    "pcie-root-port,id=port2,chassis=2,addr=2",
    "pcie-root-port,id=port3,chassis=3,addr=3",
    "pcie-root-port,id=port4,chassis=4,addr=4",
    "nvme,id=ssd,bus=port1,serial=LAB1,use-intel-id=on",  # Intel's id, so as not to look virtual
    "vmxnet3,id=nic,bus=port2,netdev=cable,romfile=",
    "virtio-net-pci,id=card,bus=port3,aer=on,romfile=",
    "nvme,id=spare,bus=port4,drive=scratch,serial=LAB2,use-intel-id=on",
    "virtio-blk-pci,drive=state,addr=5",
)

DISKS = ("state", "scratch")
DRIVE = "if=none,format=raw,cache=unsafe"

INIT_START = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
for module in $(cat /modules/order); do insmod /modules/$module; done
"""

INIT = """
findfs LABEL=state || mke2fs -L state /dev/vda >/dev/null; mount -t ext4 /dev/vda /var/lib
hostname vm1; ip link set lo up; ip link set eth0 up
exec </dev/ttyS1 >/dev/ttyS1 2>&1; stty -echo; echo READY
# As a script: when it is interactive, this shell can take a signal for the end of its input.
exec sh /dev/ttyS1
"""


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@cache
def uncompressed(kernel):
    """The kernel as an ELF file, which qemu can start directly. Uncompressing it in the guest
    takes half the time of a boot. One that is not compressed with xz is left as it is."""
    (path,) = kernel.glob("boot/vmlinuz-*")
    image = path.read_bytes()
    start = image.find(XZ_MAGIC)
    return lzma.LZMADecompressor().decompress(image[start:]) if start >= 0 else image


def pack_root(folder, kernel, programs, modules, init):
    """Writes "initrd", with the programs, their libraries and the kernel's modules."""
    root = folder / "root"
    for name in ("bin", "dev", "etc", "mnt", "modules", "proc", "run", "sys", "tmp", "var/lib"):
        (root / name).mkdir(parents=True)
    for program in (kernel / "bin/busybox", *programs):
        shutil.copy(program, root / "bin")
    libraries = output("ldd", *programs) if programs else ""
    for library in set(re.findall(r"\s(/\S+) \(0x", libraries)):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])

    (version,) = (path.name for path in (kernel / "lib/modules").iterdir())
    needed = output("/sbin/modprobe", "-d", kernel, "-S", version, "--show-depends", "-a", *modules)
    files = [Path(path) for path in dict.fromkeys(re.findall(r"insmod (\S+)", needed))]
    for file in files:
        shutil.copy(file, root / "modules")
    (root / "modules/order").write_text("\n".join(file.name for file in files))
    (root / "init").write_text(INIT_START + init)
    (root / "init").chmod(0o755)
    output("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0 >../initrd", cwd=root)
    shutil.rmtree(root)


class Channel:
    """One of qemu's sockets."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        wait_until(lambda: self.socket.connect_ex(str(path)) == 0)
        self.socket.settimeout(TIMEOUT_S)

    def ask(self, text, answer):
        """Sends the text, and reads until the pattern `answer` matches."""
        self.socket.sendall(text.encode())
        read, decoder = "", codecs.getincrementaldecoder("utf-8")("replace")
        while not (found := re.search(answer, read, re.S)):
            more = self.socket.recv(65536)
            assert more, f"the virtual machine has stopped: {read[-2000:]}"
            read += decoder.decode(more).replace("\r", "")
        return found


class VirtualMachine:
    """What is under /var/lib is on a disk, and outlasts a reboot."""

    modules = MODULES
    init = INIT
    kernel_arguments = KERNEL_ARGUMENTS
    hardware = ("-m", "512", "-netdev", "hubport,id=cable,hubid=0")
    launcher = ()  # the command that starts qemu

    def __init__(self, folder, kernel, programs):
        self.folder = folder
        self.devices = list(DEVICES)
        pack_root(folder, kernel, programs, self.modules, self.init)
        for disk in (folder / name for name in DISKS):
            if not disk.exists():
                disk.touch()
                os.truncate(disk, 64 << 20)
        (folder / "kernel").write_bytes(uncompressed(kernel))
        self.power_on()

    def power_on(self):
        options = [
            # With a thread for each CPU, the guest spins whenever a busy host stops one of them.
            *("-accel", "tcg,thread=single"),
            *("-M", "q35", "-cpu", "Skylake-Server", *self.hardware),
            *("-display", "none", "-nodefaults", "-no-reboot"),
            *("-kernel", "kernel", "-initrd", "initrd"),
            *("-append", " ".join(self.kernel_arguments)),
            *("-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off"),
            *(word for disk in DISKS for word in ("-drive", f"file={disk},id={disk},{DRIVE}")),
            *(word for device in self.devices for word in ("-device", device)),
            *("-chardev", "file,id=console,path=kernel.log,append=on"),
            *("-monitor", "unix:monitor,server,nowait", "-gdb", "unix:debugger,server,nowait"),
            *("-serial", "chardev:console", "-serial", "unix:shell,server"),
        ]
        with (self.folder / "qemu.log").open("a") as log:
            self.process = subprocess.Popen(
                [*self.launcher, *ENDS_WITH_US, "qemu-system-x86_64", *options],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stderr=log,
            )

    def await_boot(self):
        self.shell = Channel(self.folder / "shell")
        self.shell.ask("", "READY\n")
        self.control = Channel(self.folder / "monitor")
        self.control.ask("", PROMPT)
        # qemu translates a program's code again for each address that it is loaded at. This is not
        # a kernel argument, because stop_in_busybox() knows init by the address of its stack.
        self.run("echo 0 >/proc/sys/kernel/randomize_va_space")

    def power_off(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.power_off()
        for name in (*DISKS, "initrd", "kernel"):
            (self.folder / name).unlink()
        for name in "qemu.log", "kernel.log":  # pytest shows them if the test has failed
            for path in self.folder.glob(name):
                print(re.sub(".*TCG doesn't support.*\n", "", path.read_text(errors="replace")))

    def attempt(self, line):
        """Runs a line of shell in the guest. Returns its exit code and all that it printed."""
        found = self.shell.ask(f"echo BEG''IN\n{line}\necho EN''D $?\n", r"BEGIN\n(.*)END (\d+)\n")
        return int(found[2]), found[1]

    def run(self, line):
        code, printed = self.attempt(line)
        assert code == 0, printed
        return printed.strip()

    def monitor(self, command):
        return self.control.ask(f"{command}\n", rf"\n(.*){PROMPT}")[1]

    def reboot(self):
        """With a new qemu, which boots three times as fast as one that has been reset."""
        self.run("sync")
        self.power_off()
        self.power_on()
        self.await_boot()

    def remove_device(self, name):
        """It stays away after a reboot."""
        self.monitor(f"device_del {name}")
        self.devices = [device for device in self.devices if f",id={name}," not in device]

    def write_memory(self, address, data):
        """By GDB's remote protocol. The guest stands still from the connection to the detach."""
        debugger = Channel(self.folder / "debugger")
        with debugger.socket:
            debugger.ask("", r"\$T\w+.*#\w\w")
            for packet in (f"M{address:x},{len(data):x}:{data.hex()}", "D"):
                debugger.ask(f"+${packet}#{sum(packet.encode()) % 256:02x}", r"\$OK#")
