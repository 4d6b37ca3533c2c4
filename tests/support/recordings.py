"""Records and loads a driver's profile: its NVML results, sysfs files and sickbay's verdicts."""

import json
import os
import re
import subprocess
from pathlib import Path

from harness import BUILD, REPO, Node, environment

PROFILES = REPO / "tests/cases/drivers"
SYSFS_FILES = (
    *("vendor", "device", "class", "aer_dev_correctable", "aer_dev_nonfatal", "aer_dev_fatal"),
    *("current_link_width", "max_link_width", "current_link_speed", "max_link_speed"),
)
METRIC_PROFILES = ("baseline", "extended-health", "deep-diagnostics")
# The keys of `sickbay gpus` that do not change between runs.
STEADY = ("pci", "model", "status", "nvlinks_up")


def record_answers(library, env):
    """Returns the stand-in's configuration: a line for the driver, and one for each GPU."""
    command = [BUILD / "tests/record_nvml", library]
    done = subprocess.run(
        command, env=environment(env), capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    driver, *gpus = (line.strip() for line in done.stdout.splitlines())
    return {"driver": driver, "gpus": {words_of(gpu)["pci"]: gpu for gpu in gpus}}


def words_of(line):
    return dict(word.split("=", 1) for word in line.split())


def record_sysfs(root, addresses):
    """Each GPU and the bridges above it, by their paths under sys/devices."""
    devices = {}
    for pci in addresses:
        path = (root / "sys/bus/pci/devices" / pci).resolve()
        for folder in (path, *path.parents):
            if (folder / "vendor").exists():
                # Hyper-V names a bus by a GUID that differs on each machine.
                name = str(folder.relative_to((root / "sys/devices").resolve()))
                devices[re.sub(r"[0-9a-f-]{36}", "guid", name)] = record_device(folder)
    return dict(sorted(devices.items()))


def record_device(folder):
    files = {}
    for name in SYSFS_FILES:
        try:
            files[name] = (folder / name).read_text()
        except OSError:
            continue
    if (folder / "driver").is_symlink():
        files["driver"] = Path(os.readlink(folder / "driver")).name
    return files


def lay_out(folder, profile):
    """A node with the profile's sysfs files, whose stand-in returns the profile's results."""
    folder.mkdir()
    node = Node(folder, gpus=0)
    node.unplug("0000:00:00.0")
    for name, files in profile["sysfs"].items():
        device = node.root / "sys/devices" / name
        device.mkdir(parents=True, exist_ok=True)
        (node.devices / device.name).symlink_to(device)
        for file, text in files.items():
            if file == "driver":
                (device / file).symlink_to(node.root / "sys/bus/pci/drivers" / text)
            else:
                (device / file).write_text(text)
    node.driver = words_of(profile["driver"])
    node.gpus = {pci: words_of(line) for pci, line in profile["gpus"].items()}
    os.mkfifo(folder / "nvml.events")
    node.apply()
    return node


def verdicts(node, env=None):
    found = {}
    for name in METRIC_PROFILES:
        result = node.check(f"gpu.profile={name}", "gpu.timeout=50s", env=env)
        found[name] = {
            "status": result.json["status"],
            "findings": sorted(f"{f['id']} {f['status']}" for f in result.findings),
            "coverage": {
                row["source"]: f"{row['state']}: {row.get('detail')}"
                for row in result.node["coverage"]
                if row["source"] in ("pci", "nvml", "gpu_metrics")
            },
        }
    table = node.run("gpus", "--json", "--set", "gpu.timeout=50s", env=env).json["gpus"]
    found["gpus"] = [{key: gpu[key] for key in STEADY} for gpu in table]
    found["unread"] = [sorted(key for key in gpu if gpu[key] is None) for gpu in table]
    return found


def record(folder, origin, root=Path("/"), library="libnvidia-ml.so.1", env=None):
    """The verdicts come from `library` itself, with only the recorded files for a sysfs."""
    profile = {"origin": origin, **record_answers(library, env)}
    profile["sysfs"] = record_sysfs(root, profile["gpus"])
    node = lay_out(folder, profile)
    node.library = library
    profile["expected"] = verdicts(node, env)
    return profile


def save(profile):
    """Saves the profile, named after the GPU count, the model and the driver version."""
    model = words_of(next(iter(profile["gpus"].values()))).get("model", "unnamed")
    name = f"{len(profile['gpus'])}x-{model}-{words_of(profile['driver'])['version']}"
    path = PROFILES / f"{re.sub(r'[^a-z0-9.]+', '-', name.lower())}.json"
    path.write_text(json.dumps(profile, indent=1) + "\n")
    return path
