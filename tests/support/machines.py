"""Builds realistic sys/ and proc/ trees for three kinds of machine."""

import os
import shutil
import struct

from harness import Node

NVIDIA, MELLANOX, INTEL, BROADCOM, SAMSUNG, AMAZON = 0x10DE, 0x15B3, 0x8086, 0x1000, 0x144D, 0x1D0F
BRIDGE, GPU_CLASS, NVSWITCH, NVME = 0x060400, 0x030200, 0x068000, 0x010802
ETHERNET, INFINIBAND = 0x020000, 0x020700
TURNED_ON = 0x0406  # memory and bus mastering on, legacy interrupts off
PORT_COUNTERS = ("link_downed", "symbol_error", "port_rcv_errors", "port_xmit_discards")


class Machine(Node):
    def __init__(self, folder, maker, gib, sockets, threads):
        super().__init__(folder, gpus=0)
        self.mounts = {"/": "rw,relatime shared:1 - ext4 /dev/nvme0n1p2 rw"}
        self.boot()
        self.put("sys/class/dmi/id", sys_vendor=maker)
        self.put("proc/sys/kernel", tainted=0)
        self.put("sys/devices/system/edac/mc", uevent="")  # there even with no controller
        self.put("proc", loadavg="1.50 1.20 0.90 2/900 4000")
        self.set_memory(gib)
        self.set_cpus(sockets, threads)
        self.start(1, "systemd")
        self.add_interface("lo", None, operstate="unknown", type=772)

    def put(self, folder, **attributes):
        """Replaces each file atomically, so that a reader never sees a partial file."""
        folder = self.root / folder
        folder.mkdir(parents=True, exist_ok=True)
        for name, value in attributes.items():
            (folder / ".new").write_text(f"{value}\n")
            (folder / ".new").rename(folder / name)

    def link(self, name, target):
        name = self.root / name
        name.parent.mkdir(parents=True, exist_ok=True)
        name.symlink_to(os.path.relpath(self.root / target, name.parent.resolve()))

    def path_of(self, pci):
        return (self.devices / pci).resolve()

    def bridges_above(self, pci):
        return [path for path in self.path_of(pci).parents if (path / "vendor").exists()]

    def add_device(self, pci, ids, kind, above=None, lanes=16, driver=None):
        path = (self.path_of(above) if above else self.root / "sys/devices/pci0000:00") / pci
        self.put(path, vendor=f"{ids[0]:#06x}", device=f"{ids[1]:#06x}")
        self.put(path, **{"class": f"{kind:#08x}"})
        self.link(self.devices / pci, path)
        self.link(path / "subsystem", "sys/bus/pci")
        self.set_command(pci, TURNED_ON if driver else 0)
        for bridge in self.bridges_above(pci):
            buses = [int(under.name[-7:-5], 16) for under in bridge.glob("**/*:*:*.?")]
            self.put(bridge, secondary_bus_number=min(buses), subordinate_bus_number=max(buses))
        if driver:
            self.link(path / "driver", f"sys/bus/pci/drivers/{driver}")
            self.link(f"sys/bus/pci/drivers/{driver}/{pci}", path)
        if lanes:
            self.put(path, current_link_width=lanes, max_link_width=lanes)
            self.put(path, current_link_speed="32.0 GT/s PCIe", max_link_speed="32.0 GT/s PCIe")
            self.set_aer(pci)
        return pci

    def add_bridge(self, pci, above=None):
        """A bridge with no `above` is a root port."""
        self.add_device(pci, (BROADCOM, 0xC030), BRIDGE, above, driver="pcieport")
        if not above:
            self.put(self.devices / pci, aer_rootport_total_err_fatal=0)
        return pci

    def unplug(self, pci):
        for controller in self.path_of(pci).glob("nvme/*"):
            self.remove_class("nvme", controller.name)
        (self.devices / pci).unlink()

    def set_lanes(self, pci, lanes):
        self.put(self.devices / pci, current_link_width=lanes)

    def set_link(self, pci, lanes, gigatransfers=32):
        """Both ends of a link report the same width and speed."""
        for end in self.path_of(pci), self.path_of(pci).parent:
            speed = f"{gigatransfers:.1f} GT/s PCIe"
            self.put(end, current_link_width=lanes, current_link_speed=speed)

    def set_aer(self, pci, corrected=0, fatal=0):
        self.put(
            self.devices / pci,
            aer_dev_correctable=f"RxErr {corrected}\nBadTLP 0\nTOTAL_ERR_COR {corrected}",
            aer_dev_fatal=f"Undefined 0\nDLP {fatal}\nTOTAL_ERR_FATAL {fatal}",
        )

    def set_command(self, pci, command):
        """Sets the command register, in the 64 bytes of configuration that any user may read."""
        (self.devices / pci / "config").write_bytes(struct.pack("<4xH58x", command))

    def fail_fatally(self, pci, recovers=False):
        """The root port counts every error. A port also counts its own errors; a card does not."""
        path = self.path_of(pci)
        root = [path, *self.bridges_above(pci)][-1]
        total = int((root / "aer_rootport_total_err_fatal").read_text())
        self.put(root, aer_rootport_total_err_fatal=total + 1)
        if (path / "secondary_bus_number").exists():
            self.set_aer(pci, fatal=int((path / "aer_dev_fatal").read_text().split()[-1]) + 1)
        for reset in path.glob("**/config"):
            self.set_command(reset.parent.name, TURNED_ON if recovers else 0)

    def add_gpu(self, pci, above=None, lanes=16, **readings):
        self.add_device(pci, (NVIDIA, 0x2330), GPU_CLASS, above, lanes, "nvidia")
        self.gpus[pci] = {
            "uuid": f"GPU-{len(self.gpus):08x}-90de-4b16-a7c3-5e28d4f0b961",
            "celsius": 40,
            **{"milliwatts": 350000, "replays": 0, "reasons": 0},
            **dict.fromkeys(("ecc", "remap_pending", "remap_failed", "recovery"), 0),
            **readings,
        }

    def add_nvme(self, name, pci, ids=(SAMSUNG, 0xA80A), above=None, lanes=4):
        self.add_device(pci, ids, NVME, above, lanes, "nvme")
        self.add_class("nvme", name, pci)
        self.put(f"sys/class/nvme/{name}", state="live", transport="pcie", address=pci)

    def add_class(self, kind, name, pci):
        path = (self.path_of(pci) if pci else self.root / "sys/devices/virtual") / kind / name
        path.mkdir(parents=True)
        self.link(f"sys/class/{kind}/{name}", path)
        if pci:
            self.link(path / "device", self.path_of(pci))

    def remove_class(self, kind, name):
        entry = self.root / "sys/class" / kind / name
        path = entry.resolve()
        entry.unlink()
        shutil.rmtree(path)

    def add_interface(self, name, pci, **attributes):
        self.add_class("net", name, pci)
        usual = {"operstate": "up", "flags": "0x1003", "type": 1, "speed": 100000}
        self.set_interface(name, carrier_down_count=1, **{**usual, **attributes})
        self.put(f"sys/class/net/{name}/statistics", rx_crc_errors=0, rx_dropped=0)

    def set_interface(self, name, **attributes):
        self.put(f"sys/class/net/{name}", **attributes)

    def add_rdma(self, name, pci, up=True, gbps=400, counters=PORT_COUNTERS):
        self.add_class("infiniband", name, pci)
        self.set_port(name, up, gbps)
        self.count_on_port(name, **dict.fromkeys(counters, 0))

    def set_port(self, name, up=True, gbps=400):
        self.put(
            f"sys/class/infiniband/{name}/ports/1",
            rate=f"{gbps} Gb/sec (4X NDR)" if up else "10 Gb/sec (4X SDR)",
            phys_state="5: LinkUp" if up else "2: Polling",
            state="4: ACTIVE" if up else "1: DOWN",
        )

    def count_on_port(self, name, **counters):
        self.put(f"sys/class/infiniband/{name}/ports/1/counters", **counters)

    def set_memory(self, gib, available_gib=8, corrupted_kib=0):
        sizes = {"MemTotal": gib, "MemFree": 1, "MemAvailable": available_gib}
        sizes |= {"SwapTotal": 0, "SwapFree": 0, "HardwareCorrupted": corrupted_kib / 2**20}
        self.put(
            "proc", meminfo="\n".join(f"{k}: {int(v * 2**20):12} kB" for k, v in sizes.items())
        )

    def set_cpus(self, sockets, threads):
        self.put("sys/devices/system/cpu", online=f"0-{threads - 1}")
        cpus = (
            f"processor\t: {i}\nphysical id\t: {i % sockets}\ncore id\t\t: {i // sockets // 2}\n"
            for i in range(threads)
        )
        self.put("proc", cpuinfo="\n".join(cpus))

    def set_edac(self, controller=0, corrected=0, uncorrected=0, days=0.1):
        self.put(
            f"sys/devices/system/edac/mc/mc{controller}",
            seconds_since_reset=int(days * 86400),
            ce_count=corrected,
            ue_count=uncorrected,
        )

    def start(self, pid, name, uid=0, state="S", words=None):
        self.put(f"proc/{pid}", status=f"Name:\t{name}\nState:\t{state}\nUid:\t{uid}\t{uid}")
        (self.root / f"proc/{pid}/cmdline").write_text("\0".join(words or [name]) + "\0")
        self.put(f"proc/{pid}", comm=name[:15])

    def end(self, pid):
        shutil.rmtree(self.root / f"proc/{pid}")

    def mount(self, path, kind="xfs", source="/dev/md0", mode="rw", super_mode=None):
        (self.root / path.lstrip("/")).mkdir(parents=True, exist_ok=True)
        self.mounts[path] = f"{mode},relatime - {kind} {source} {super_mode or mode},attr2"

    def apply(self):
        escaped = ((path.replace(" ", r"\040"), rest) for path, rest in self.mounts.items())
        self.put("proc/1", mountinfo="\n".join(f"30 1 9:0 / {p} {rest}" for p, rest in escaped))
        super().apply()

    def settings(self, text):
        (self.folder / "settings.yaml").write_text(text)
        return ("--config", str(self.folder / "settings.yaml"))

    def check_with(self, text):
        return self.run("check", "--json", *self.settings(text))

    def watch(self, *settings, text=""):
        """Runs a check with stored state and no probation."""
        (self.folder / "state").mkdir(exist_ok=True)
        words = (word for s in ("recovery.probation=0s", *settings) for word in ("--set", s))
        return self.run("check", "--json", *self.settings(text), *words)


# The addresses in the HGX server.
GPUS = [f"0000:{0x13 + 0x10 * i:02x}:00.0" for i in range(8)]
HCAS = [f"0000:{0x14 + 0x10 * i:02x}:00.0" for i in range(8)]
UPSTREAM = "0000:11:00.0"  # of the switch above the first GPU and HCA
DRIVE, NIC, SWITCH = "0000:a1:00.0", "0000:b1:00.0", "0000:c3:00.0"
FABRIC_MANAGER_PID = 2200


def hgx(folder):
    """8 GPUs and 8 HCAs behind PCIe switches, 4 NVSwitches, and a port that is not cabled."""
    node = Machine(folder, "Supermicro", gib=2015, sockets=2, threads=224)
    for i, (gpu, hca) in enumerate(zip(GPUS, HCAS, strict=True)):
        bus = 0x10 * (i + 1)
        upstream = node.add_bridge(
            f"0000:{bus + 1:02x}:00.0", node.add_bridge(f"0000:{bus:02x}:01.0")
        )
        ports = [node.add_bridge(f"0000:{bus + 2:02x}:0{n}.0", upstream) for n in (0, 1)]
        node.add_gpu(gpu, ports[0], model="NVIDIA_H100_80GB_HBM3", links=18, fabric=3)
        node.add_device(hca, (MELLANOX, 0x1021), INFINIBAND, ports[1], driver="mlx5_core")
        node.add_rdma(f"mlx5_{i}", hca)
        node.add_interface(f"ib{i}", hca, type=32, operstate="down")
    for i in range(4):
        pci = f"0000:{0xC3 + i:02x}:00.0"
        node.add_device(pci, (NVIDIA, 0x22A3), NVSWITCH, lanes=2, driver="nvidia-nvswitch")
    node.add_nvme("nvme0", DRIVE, above=node.add_bridge("0000:a0:01.0"))
    node.set_lanes("0000:a0:01.0", 4)
    node.add_interface("eth0", node.add_device(NIC, (INTEL, 0x1592), ETHERNET))
    node.add_device("0000:b1:00.1", (INTEL, 0x1592), ETHERNET)
    node.add_interface("eth1", "0000:b1:00.1", operstate="down", speed=-1)
    node.set_edac(0)
    node.set_edac(1)
    node.put("sys/class/hwmon/hwmon0", name="coretemp", temp1_input=51000, temp1_crit_alarm=0)
    node.put("sys/class/hwmon/hwmon1", name="pmbus", fan1_alarm=0, in1_alarm=0, in1_label="vin")
    node.start(FABRIC_MANAGER_PID, "nv-fabricmanager")
    return node


VM_GPU, VM_VOLUME = "0000:00:1e.0", "0000:00:1f.0"


def cloud_vm(folder):
    """One GPU of an HGX board, an EFA, and volumes that come and go. No link has a width."""
    node = Machine(folder, "Amazon EC2", gib=248, sockets=1, threads=16)
    node.add_gpu(VM_GPU, lanes=0, model="NVIDIA_H100_80GB_HBM3", links=18, links_down=2**18 - 1)
    node.gpus[VM_GPU]["fabric"] = 1
    node.put(node.devices / VM_GPU, current_link_width=0, max_link_width=255)
    node.add_nvme("nvme0", "0000:00:04.0", (AMAZON, 0x8061), lanes=0)
    node.add_nvme("nvme1", VM_VOLUME, (AMAZON, 0x8061), lanes=0)
    ena = node.add_device("0000:00:05.0", (AMAZON, 0xEC20), ETHERNET, lanes=0)
    node.add_interface("ens5", ena, speed=-1)
    efa = node.add_device("0000:00:06.0", (AMAZON, 0xEFA1), ETHERNET, lanes=0)
    node.add_rdma("efa_0", efa, gbps=100, counters=())
    return node


def cpu_node(folder):
    """No GPU. One InfiniBand port of two is cabled, and two Ethernet ports are a bond."""
    node = Machine(folder, "Dell Inc.", gib=251, sockets=2, threads=64)
    for i in range(2):
        hca = node.add_device(f"0000:21:00.{i}", (MELLANOX, 0x101B), INFINIBAND)
        node.add_rdma(f"mlx5_{i}", hca, up=i == 0, gbps=200)
        nic = node.add_device(f"0000:31:00.{i}", (INTEL, 0x159B), ETHERNET, lanes=8)
        node.add_interface(f"eno{i}", nic, speed=25000)
        node.put(f"sys/class/net/eno{i}/bonding_slave", state="active")
    node.add_interface("bond0", None)
    for i in range(2):
        node.link(f"sys/class/net/eno{i}/master", "sys/devices/virtual/net/bond0")
    node.put("sys/devices/system/cpu/smt", control="on")
    node.add_nvme("nvme0", "0000:41:00.0")
    node.set_edac()
    return node


def faults(result):
    """The rule, subject and status of each finding that is active and not healthy."""
    return sorted(
        (finding["rule"], finding["subject"], finding["status"])
        for finding in result.findings
        if finding["status"] != "healthy" and finding["state"] == "active"
    )
