"""Our declarations of NVML agree with NVIDIA's header."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import REPO

STRUCTS = {
    "nvml_pci_info": (
        "nvmlPciInfo_t",
        "short_bus_id=busIdLegacy domain=domain bus=bus device=device bus_id=busId",
    ),
    "nvml_temperature": (
        "nvmlTemperature_t",
        "version=version sensor=sensorType celsius=temperature",
    ),
    "nvml_event": ("nvmlEventData_t", "device=device type=eventType data=eventData"),
    "nvml_fabric": ("nvmlGpuFabricInfo_t", "status=status clique=cliqueId state=state"),
    "nvml_fabric_v2": (
        "nvmlGpuFabricInfo_v2_t",
        "version=version status=status state=state mask=healthMask",
    ),
    "nvml_fabric_v3": (
        "nvmlGpuFabricInfoV_t",
        "version=version status=status state=state mask=healthMask summary=healthSummary",
    ),
    "nvml_repair": (
        "nvmlRepairStatus_t",
        "version=version channel_pending=bChannelRepairPending tpc_pending=bTpcRepairPending",
    ),
    "nvml_process": ("nvmlProcessInfo_t", "pid=pid bytes=usedGpuMemory"),
    "nvml_utilization": ("nvmlUtilization_t", "gpu=gpu memory=memory"),
    "nvml_memory": ("nvmlMemory_t", "total=total free=free used=used"),
    "nvml_memory_v2": ("nvmlMemory_v2_t", "version=version reserved=reserved free=free used=used"),
    "nvml_margin": ("nvmlMarginTemperature_t", "version=version celsius=marginTemperature"),
    "nvml_sram": ("nvmlEccSramErrorStatus_t", "version=version exceeded=bThresholdExceeded"),
    "nvml_unrepairable": ("nvmlUnrepairableMemoryStatus_v1_t", "impossible=bUnrepairableMemory"),
    "nvml_performance_metric": ("nvmlGpmMetric_t", "id=metricId code=nvmlReturn value=value"),
    "nvml_performance": (
        "nvmlGpmMetricsGet_t",
        "version=version count=numMetrics earlier=sample1 later=sample2 metrics[0]=metrics[0]",
    ),
    "nvml_field": (
        "nvmlFieldValue_t",
        "id=fieldId scope=scopeId type=valueType code=nvmlReturn value.wide=value.ullVal "
        "value.narrow=value.uiVal value.narrowest=value.usVal",
    ),
}
HANDLES = {
    "nvml_device": "nvmlDevice_t",
    "nvml_event_set": "nvmlEventSet_t",
    "nvml_sample": "nvmlGpmSample_t",
}
CONSTANTS = {
    "SENSOR_GPU": "NVML_TEMPERATURE_GPU",
    "ERRORS_UNCORRECTED": "NVML_MEMORY_ERROR_TYPE_UNCORRECTED",
    "COUNTER_VOLATILE": "NVML_VOLATILE_ECC",
    "FABRIC_TRAINING": "NVML_GPU_FABRIC_STATE_IN_PROGRESS",
    "FIELD_REMAP_PENDING": "NVML_FI_DEV_REMAPPED_PENDING",
    "FIELD_REMAP_FAILED": "NVML_FI_DEV_REMAPPED_FAILURE",
    "FIELD_RECOVERY_ACTION": "NVML_FI_DEV_GET_GPU_RECOVERY_ACTION",
    "EVENT_DOUBLE_BIT": "nvmlEventTypeDoubleBitEccError",
    "EVENT_XID": "nvmlEventTypeXidCriticalError",
    "EVENT_UNAVAILABLE": "nvmlEventTypeGpuUnavailableError",
    "EVENT_RECOVERY_ACTION": "nvmlEventTypeGpuRecoveryAction",
    "EVENT_MIG_CHANGE": "nvmlEventMigConfigChange",
    "EVENT_RETIREMENT": "nvmlEventTypeDramRetirementEvent",
    "EVENT_RETIREMENT_FAILED": "nvmlEventTypeDramRetirementFailure",
    "VGPU_HOST": "NVML_GPU_VIRTUALIZATION_MODE_HOST_VGPU",
    "FABRIC_V2": "nvmlGpuFabricInfo_v2",
    "FABRIC_V3": "nvmlGpuFabricInfo_v3",
    "REPAIR_V1": "nvmlRepairStatus_v1",
    "FABRIC_COMPLETED": "NVML_GPU_FABRIC_STATE_COMPLETED",
    "CLOCK_SM": "NVML_CLOCK_SM",
    "CLOCK_MEM": "NVML_CLOCK_MEM",
    "LINK_INACTIVE": "NVML_NVLINK_STATE_INACTIVE",
    "FIELD_TX_KIB": "NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX",
    "FIELD_RX_KIB": "NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX",
    "FIELD_LINK_STATE": "NVML_FI_DEV_NVLINK_GET_STATE",
    "PERFORMANCE_V1": "NVML_GPM_METRICS_GET_VERSION",
    "SERIAL_SIZE": "NVML_DEVICE_SERIAL_BUFFER_SIZE",
    "MARGIN_V1": "nvmlMarginTemperature_v1",
    "MEMORY_V2": "nvmlMemory_v2",
    "SRAM_V1": "nvmlEccSramErrorStatus_v1",
    "TEMPERATURE_V1": "nvmlTemperature_v1",
}
RECOVERY_ACTIONS = ["NONE", "GPU_RESET", "NODE_REBOOT", "DRAIN_P2P", "DRAIN_AND_RESET"]
OURS = (REPO / "src/read/nvidia/nvml_api.h").read_text().replace("\\\n", " ")


@pytest.fixture
def static_assert():
    """Has the compiler check C conditions, with both headers included."""
    header = os.environ.get("NVML_HEADER")
    if not header:
        pytest.skip("no nvml.h: install micromamba, or set NVML_HEADER")

    def check(conditions):
        assert conditions
        source = "#define NVML_NO_UNVERSIONED_FUNC_DEFS\n#include <stddef.h>\n"
        source += f'#include "{Path(header).resolve()}"\n#include "read/nvidia/nvml_api.h"\n'
        source += "".join(f'_Static_assert({text}, "{text}");\n' for text in conditions)
        command = ["cc", "-fsyntax-only", "-w", "-I", REPO / "src", "-xc", "-"]
        compiled = subprocess.run(command, input=source, capture_output=True, text=True)
        assert compiled.returncode == 0, compiled.stderr

    return check


def test_structures(static_assert):
    assert set(re.findall(r"^struct (\w+) {", OURS, re.M)) == {*STRUCTS, "nvml_api"}
    conditions = []
    for name, (theirs, members) in STRUCTS.items():
        ours = f"struct {name}"
        if name != "nvml_performance":  # whose list grows with each release
            conditions.append(f"sizeof({ours}) == sizeof({theirs})")
        for a, b in (pair.split("=") for pair in members.split()):
            conditions.append(f"offsetof({ours}, {a}) == offsetof({theirs}, {b})")
            conditions.append(f"sizeof((({ours} *)0)->{a}) == sizeof((({theirs} *)0)->{b})")
    static_assert(conditions)


def test_functions(static_assert):
    conditions = ["sizeof(nvmlReturn_t) == sizeof(int)"]
    functions = re.findall(r"X\((nvml\w+),\s*(\([^)]*\))\)", OURS)
    assert len(functions) == OURS.count(" X(")
    for name, parameters in functions:
        for ours, theirs in HANDLES.items():
            parameters = parameters.replace(f"struct {ours} *", f"{theirs} ")
        parameters = re.sub(r"struct (\w+)", lambda found: STRUCTS[found[1]][0], parameters)
        conditions.append(f"__builtin_types_compatible_p(typeof({name}), nvmlReturn_t{parameters})")
    static_assert(conditions)


def test_constants(static_assert):
    conditions = [f"NVML_GPU_RECOVERY_ACTION_{n} == {i}" for i, n in enumerate(RECOVERY_ACTIONS)]
    for name in set(re.findall(r"NVML_API_(\w+)", OURS)):
        theirs = CONSTANTS.get(name) or name.replace("VALUE_", "NVML_VALUE_TYPE_")
        conditions.append(f"NVML_API_{name} == {theirs}")
    static_assert(conditions)


def test_numbers_in_the_field_table(static_assert):
    table = (REPO / "src/catalog/nvidia/field_rows.c").read_text()
    prefixes = dict(re.findall(r"#define (\w+)\((NVML_\w+), number\)", table))
    uses = re.findall(rf"\b({'|'.join(prefixes)})\((\w+), (\d+)\)", table)
    assert {way for way, _, _ in uses} == set(prefixes)
    static_assert([f"{prefixes[way]}{name} == {number}" for way, name, number in uses])


def test_fields_of_the_fabrics_health_mask(static_assert):
    table = (REPO / "src/catalog/nvidia/fabric.c").read_text()
    rows = re.findall(r"FIELD\((\w+), (\d+), (\w+)\), (\w+),", table)
    meanings = {"INCORRECT_CONFIGURATION": "NONE + 1", "PARTITION_ASSIGNED": "FALSE"}
    mask, conditions = "NVML_GPU_FABRIC_HEALTH_MASK", []
    for name, shift, bits, first in rows:
        conditions += [f"{mask}_SHIFT_{name} == {shift}", f"{mask}_WIDTH_{name} == {bits}"]
        conditions.append(f"{mask}_{name}_{meanings.get(name, 'TRUE')} == {first}")
    ours = (REPO / "src/catalog/nvidia/fields.h").read_text()
    for name, value in re.findall(r"FABRIC_SUMMARY_(\w+) = (\d+)", ours):
        theirs = name.replace("LIMITED", "LIMITED_CAPACITY")
        conditions.append(f"NVML_GPU_FABRIC_HEALTH_SUMMARY_{theirs} == {value}")
    assert len(rows) == table.count('{"')
    static_assert(conditions)


def test_return_codes(static_assert):
    named = dict(
        re.findall(
            r"(NVML_CODE_\w+) = (\d+)", (REPO / "src/catalog/nvidia/nvml_codes.h").read_text()
        )
    )
    rows = re.findall(r'{(\w+), "(\w+)"', (REPO / "src/catalog/nvidia/nvml_codes.c").read_text())
    prefix = {"SUCCESS": "NVML_"}
    static_assert(
        [f"{prefix.get(n, 'NVML_ERROR_')}{n} == {named.get(code, code)}" for code, n in rows]
    )
