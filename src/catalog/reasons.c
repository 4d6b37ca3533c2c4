/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/reasons.h"

#include <string.h>

#include "base/mem.h"

#define UNREACHABLE "GPUUnreachable"
#define MEMORY_ERROR "GPUMemoryError"

/* The first row that fits. A code of 0 is any, and so is the remedy none. */
static const struct {
    const char *reason;
    const char *rule; /* its name, or what it is about */
    uint32_t code;
    enum remedy remedy;
} rows[] = {
    {UNREACHABLE, "gpu.lost"},
    {UNREACHABLE, "gpu.removed"},
    {UNREACHABLE, "gpu.init-failed"},
    {UNREACHABLE, "gpu.unresponsive"},
    {UNREACHABLE, "gpu.unlisted"},
    {UNREACHABLE, "gpu.vanished"},
    {UNREACHABLE, "gpu.missing"},
    {UNREACHABLE, "gpu.xid", 79},
    {UNREACHABLE, "gpu.refused"},
    {MEMORY_ERROR, "gpu.ecc"},
    {MEMORY_ERROR, "gpu.repair-pending"},
    {MEMORY_ERROR, "gpu.xid", 48},
    {MEMORY_ERROR, "gpu.xid", 95},
    {MEMORY_ERROR, "gpu.xid", 140},
    {"GPUFabricDown", "gpu.fabric-down"},
    {"GPUFabricDown", "gpu.fabric-failed"},
    {"GPUFabricDown", "gpu.fabric-manager"},
    {"GPUFabricDown", "gpu.fabric-unhealthy"},
    {"GPUFabricDown", "gpu.fabric-recovering"},
    {"GPUFabricDown", "gpu.nvlink-failed"},
    {"GPUFabricDown", "gpu.nvlink-untrained"},
    {"GPUDriverHung", "gpu.probe-stuck"},
    {"GPUDriverHung", "gpu.driver-hung"},
    {"GPUNeedsReset", "gpu", .remedy = REMEDY_RESET_GPU},
    {"GPUNeedsReboot", "gpu", .remedy = REMEDY_REBOOT},
    {"GPUNeedsReplacement", "gpu", .remedy = REMEDY_REPLACE},
    {"GPUNeedsInspection", "gpu"},
    {"GPUNeedsReplacement", "amdgpu", .remedy = REMEDY_REPLACE},
    {"GPUNeedsReboot", "amdgpu"},
    {"GPUDriverFailed", "driver"},
    {"NVSwitchFailed", "nvswitch"},
    {"DiskFailed", "nvme"},
    {"DiskFailed", "disk"},
    {"DiskFailed", "raid"},
    {"FilesystemFailed", "filesystem"},
    {"FilesystemFailed", "lustre"},
    {"MemoryFailed", "memory"},
    {"MachineCheck", "mce.uncorrected"},
    {"PCIeFailed", "pci"},
    {"NICFailed", "nic"},
    {"PortFailed", "port"},
    {"CPUMissing", "cpu"},
    {"MountFailed", "mount"},
    {"ProcessMissing", "process"},
    {"SiteCheckFailed", "command"},
    {"SiteCheckFailed", "file"},
    {"SiteCheckFailed", "host.limit"},
    {"SiteCheckFailed", "node.nhc-drain"},
    {"KernelFailed", "kernel"},
    {"StarvesJobs", "node.starves-jobs"},
    {"RepeatOffender", "node.repeat-offender"},
};

const char *reason_find(const struct rule *rule, uint32_t code, enum remedy remedy)
{
    for (size_t i = 0; rule->name && i < ARRAY_LEN(rows); i++)
        if ((strcmp(rows[i].rule, rule->name) == 0 || strcmp(rows[i].rule, rule->about) == 0) &&
            (!rows[i].code || rows[i].code == code) &&
            (!rows[i].remedy || rows[i].remedy == remedy))
            return rows[i].reason;
    return "HostFault";
}
