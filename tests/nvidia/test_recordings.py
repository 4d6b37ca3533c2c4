"""The stand-in replays each profile in tests/cases/drivers, and the recorder is complete."""

import json
import os
import re

import pytest

import machines
import recordings
from harness import REPO
from machines import GPUS, faults
from metrics import equip
from recordings import lay_out, record_answers, verdicts

SERIAL = "1654922006536"


def assert_plays(folder, profile):
    node = lay_out(folder, profile)
    assert verdicts(node) == profile["expected"]
    again = record_answers(node.library, node.env)
    assert set(profile["driver"].split()) - set(again["driver"].split()) == set()
    for pci, line in profile["gpus"].items():
        assert set(line.split()) - set(again["gpus"][pci].split()) == set()
    return node


@pytest.mark.parametrize("path", sorted(recordings.PROFILES.glob("*.json")), ids=lambda p: p.stem)
def test_a_profile_gives_what_was_recorded_and_shows_a_lost_gpu(tmp_path, path):
    node = assert_plays(tmp_path / "played", json.loads(path.read_text()))
    pci, gpu = next(iter(node.gpus.items()))
    node.gpus[pci] = {key: gpu[key] for key in gpu if not key.startswith("nvml")} | {"live": 15}
    assert ("gpu.lost", f"gpu/{pci}", "unhealthy") in faults(node.check())


@pytest.fixture
def source(hgx):
    """Two GPUs of an HGX server."""
    for pci in GPUS[2:]:
        hgx.unplug(pci)
        del hgx.gpus[pci]
    os.mkfifo(hgx.folder / "nvml.events")
    equip(hgx).gpus[GPUS[0]] |= {"serial": SERIAL, "channel_repair": 0}
    return hgx


def record(node):
    node.apply()
    return recordings.record(node.folder / "copy", "a test", node.root, node.library, node.env)


@pytest.mark.parametrize(
    ("age", "words", "status"),
    [
        ("current", {}, "healthy"),
        ("current", {"mig0": "MIG-1", "nvmlDeviceGetRemappedRows": 3, "sram": "!4"}, "healthy"),
        ("current", {"links_down": 4, "fabric_mask": 0x1A9, "fabric_version": 2}, "degraded"),
        ("current", {"degraded": 1, "f208.3": "!999", "f82": "50:0"}, "unhealthy"),
        ("old", {"reasons": 0x48}, "degraded"),
    ],
)
def test_what_is_recorded_plays_back_the_same(source, tmp_path, age, words, status):
    source.gpus[GPUS[1]] |= words
    source.library = source.library.parents[1] / f"nvml-{age}" / source.library.name
    profile = record(source)
    assert profile["expected"]["extended-health"]["status"] == status
    assert_plays(tmp_path / "played", profile)


def test_every_call_is_recorded_and_nothing_that_names_a_site(source):
    source.gpus[GPUS[0]] |= {"user": 4242, "mig0": "MIG-5e28d4f0b961"}
    source.apply()
    source.calls.touch()
    text = json.dumps(record_answers(source.library, source.env))
    declared = re.findall(r"X\((nvml\w+),", (REPO / "src/read/nvidia/nvml_api.h").read_text())
    assert {line.split()[1] for line in source.calls.read_text().splitlines()} == set(declared)
    assert [word for word in (SERIAL, "5e28d4f0b961", "4242") if word in text] == []


def test_the_bridges_above_a_gpu_are_recorded_with_it(source):
    devices = recordings.record_sysfs(source.root, GPUS[:1])
    names = [path.split("/")[-1] for path in devices]
    assert names[-1] == GPUS[0] and machines.UPSTREAM in names
    assert list(devices.values())[-1]["driver"] == "nvidia"
