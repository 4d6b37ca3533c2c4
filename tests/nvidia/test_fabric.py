"""NVLinks that are all down or hidden by MIG, and the health of their fabric."""

from contextlib import closing

import pytest

from machines import GPUS, VM_GPU, faults
from metrics import Exporter

ALL_DOWN = 2**18 - 1
FIRST, SECOND = (f"gpu/{pci}" for pci in GPUS[:2])
HEALTHY_MASK = 0x1AA


def at_once(rule):
    return f"rules: [{{name: {rule}, window: 0s}}]"


def set_all(node, **words):
    for gpu in node.gpus.values():
        gpu.update(words)


def mask_with(shift, value, bits=0x3):
    return HEALTHY_MASK & ~(bits << shift) | value << shift


def test_links_hidden_by_mig_are_no_fault_of_the_gpu_or_its_direct_peers(hgx):
    set_all(hgx, fabric=0)
    hgx.watch()
    hgx.gpus[GPUS[0]].update(mig0="MIG-1", links=0)
    hgx.gpus[GPUS[1]]["links_down"] = 0b11
    assert faults(hgx.watch()) == faults(hgx.check("expect.nvlinks=18")) == []


@pytest.mark.parametrize("words", [{"links_down": ALL_DOWN}, {"links": 0}])
def test_no_link_up_on_a_gpu_with_a_fabric_needs_no_earlier_reading(hgx, words):
    hgx.gpus[GPUS[0]].update(words)
    assert faults(hgx.check()) == [("gpu.nvlink-down", FIRST, "unhealthy")]


@pytest.mark.parametrize("links", [18, 0])
def test_a_gpu_that_the_driver_has_marked_degraded(hgx, links):
    hgx.gpus[GPUS[0]].update(degraded=1, links=links)
    assert faults(hgx.check()) == [
        ("gpu.fabric-failed", FIRST, "unhealthy"),
        ("gpu.nvlink-down", FIRST, "unhealthy"),
    ]


@pytest.mark.parametrize("words", [{"fabric": 33}, {"fabric": 273, "links": 0}])
def test_any_status_but_success_is_a_failed_registration(hgx, words):
    hgx.gpus[GPUS[0]].update(words)
    assert ("gpu.fabric-failed", FIRST, "unhealthy") in faults(hgx.check())


@pytest.mark.parametrize(
    "words",
    [
        pytest.param({"fabric": 33, "mig0": "MIG-1"}, id="mig"),
        pytest.param({"fabric": 33, "virtualization": 3}, id="vgpu-host"),
        pytest.param({"fabric": 0, "links_down": ALL_DOWN}, id="no-bridges"),
        pytest.param({"links": 0}, id="vgpu"),
        pytest.param({"fabric_mask": 0, "fabric_summary": 0}, id="no-mask"),
        pytest.param({"fabric_mask": 0x11AA, "fabric_summary": 1}, id="healthy-mask"),
    ],
)
def test_unusual_readings_that_are_no_fault(hgx, words):
    set_all(hgx, **words)
    for result in hgx.check(), hgx.watch():
        assert (result.code, result.findings) == (0, [])


def test_with_no_fabric_state_only_one_unlinked_gpu_of_an_even_number_counts(hgx):
    set_all(hgx, fabric=0)
    hgx.gpus[GPUS[0]]["links_down"] = ALL_DOWN
    assert faults(hgx.check()) == [("gpu.nvlink-down", FIRST, "degraded")]
    hgx.gpus[GPUS[1]]["links_down"] = ALL_DOWN
    assert faults(hgx.check()) == []
    del hgx.gpus[GPUS[1]]
    hgx.unplug(GPUS[1])
    assert faults(hgx.check()) == []


def test_links_that_stop_being_listed_clear_nothing(hgx):
    set_all(hgx, fabric=0)
    hgx.watch()
    hgx.gpus[GPUS[0]]["links_down"] = 1
    hgx.watch()
    hgx.gpus[GPUS[0]]["links"] = 0
    assert faults(hgx.watch()) == [("gpu.nvlink-down", FIRST, "unhealthy")]


@pytest.mark.parametrize("call", ["nvmlDeviceGetNvLinkState", "nvmlDeviceGetMigMode"])
def test_links_that_cannot_be_read_are_unknown_and_not_down(hgx, call):
    hgx.watch()
    hgx.gpus[GPUS[0]].update({"links": 0, call: 4})
    result = hgx.watch()
    assert (result.code, faults(result), result.gpus[GPUS[0]]) == (2, [], "unknown")


def test_a_link_above_the_32nd(hgx):
    set_all(hgx, links=36, model="NVIDIA_X900", e2=0, f138=0, f139=0)
    assert hgx.watch("gpu.profile=deep-diagnostics", "gpu.export=true").code == 0
    hgx.gpus[GPUS[0]]["links_down"] = 1 << 35
    assert hgx.watch().finding(rule="gpu.nvlink-down")["evidence"][0].endswith("down: 35")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("mask", "rule", "status"),
    [
        (mask_with(0, 1), "gpu.fabric-limited", "degraded"),
        (mask_with(4, 1), "gpu.fabric-unhealthy", "unhealthy"),
        (mask_with(8, 2, 0xF), "gpu.fabric-unhealthy", "unhealthy"),
        (mask_with(8, 8, 0xF), "gpu.fabric-unhealthy", "unhealthy"),
        (mask_with(12, 2), "gpu.fabric-unhealthy", "unhealthy"),
    ],
)
def test_the_health_mask_is_read_field_by_field(hgx, version, mask, rule, status):
    hgx.gpus[GPUS[0]].update(fabric_mask=mask, fabric_version=version)
    assert faults(hgx.check()) == [(rule, FIRST, status)]


@pytest.mark.parametrize(
    ("summary", "rule", "status"),
    [(2, "gpu.fabric-unhealthy", "unhealthy"), (3, "gpu.fabric-limited", "degraded")],
)
def test_a_summary_that_no_field_explains(hgx, summary, rule, status):
    hgx.gpus[GPUS[0]]["fabric_summary"] = summary
    assert faults(hgx.check()) == [(rule, FIRST, status)]


@pytest.mark.parametrize(("shift", "summary"), [(2, 3), (6, 2)])
def test_a_recovery_gets_a_window(hgx, shift, summary):
    rule = "gpu.fabric-recovering"
    hgx.gpus[GPUS[0]].update(fabric_mask=mask_with(shift, 1), fabric_summary=summary)
    assert faults(hgx.check()) == [(rule, FIRST, "degraded")]
    assert faults(hgx.watch()) == [(rule, FIRST, "degraded")]
    assert faults(hgx.watch(text=at_once(rule))) == [(rule, FIRST, "unhealthy")]
    hgx.gpus[GPUS[0]].update(fabric_mask=HEALTHY_MASK, fabric_summary=1)
    assert faults(hgx.watch()) == []


def test_a_fabric_that_cannot_be_read_clears_nothing(hgx):
    hgx.gpus[GPUS[0]]["fabric_summary"] = 2
    hgx.watch()
    hgx.gpus[GPUS[0]]["nvmlDeviceGetGpuFabricInfoV"] = 999
    assert faults(hgx.watch()) == [("gpu.fabric-unhealthy", FIRST, "unhealthy")]


def test_a_driver_before_550_gives_the_state_by_the_old_call(hgx):
    hgx.driver["version"] = "535.230.02"
    hgx.gpus[GPUS[0]]["fabric"] = 273
    assert faults(hgx.check()) == [("gpu.fabric-failed", FIRST, "unhealthy")]


def test_a_registration_that_never_ends_with_one_gpu(vm):
    assert faults(vm.watch(text=at_once("gpu.fabric-down"))) == []
    vm.gpus[VM_GPU]["fabric"] = 2
    result = vm.watch(text=at_once("gpu.fabric-down"))
    assert faults(result) == [("gpu.fabric-down", f"gpu/{VM_GPU}", "unhealthy")]


def test_a_registration_that_never_ends_with_no_links_and_a_mig_peer(hgx):
    hgx.gpus[GPUS[0]].update(fabric=2, mig0="MIG-1")
    hgx.gpus[GPUS[1]].update(fabric=2, links=0)
    result = hgx.watch(text=at_once("gpu.fabric-down"))
    assert faults(result) == [("gpu.fabric-down", SECOND, "unhealthy")]


@pytest.mark.parametrize(("model", "status"), [("H200", "unhealthy"), ("GB200", "degraded")])
def test_a_registration_that_never_begins(hgx, model, status):
    hgx.gpus[GPUS[0]].update(fabric=1, model=f"NVIDIA_{model}")
    result = hgx.watch(text=at_once("gpu.fabric-down"))
    assert faults(result) == [("gpu.fabric-down", FIRST, status)]


def test_a_failed_registration_needs_no_metric(hgx):
    baseline, gpu = "gpu.profile=baseline", hgx.gpus[GPUS[0]]
    failed = [("gpu.fabric-failed", FIRST, "unhealthy")]
    gpu["fabric"] = 33
    assert faults(hgx.check(baseline)) == faults(hgx.watch(baseline)) == failed
    with closing(Exporter(8)) as exporter:
        assert failed[0] in faults(hgx.check(exporter.setting))
    gpu.update(fabric=3, nvmlDeviceGetGpuFabricInfoV=999)
    assert faults(hgx.watch(baseline)) == failed
    del gpu["nvmlDeviceGetGpuFabricInfoV"]
    assert faults(hgx.watch(baseline)) == []
