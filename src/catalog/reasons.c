/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/reasons.h"

#include <string.h>

#include "catalog/gpu/vendor.h"

static const struct reason_row rows[] = {
    {REASON_UNREACHABLE, "gpu.lost"},
    {REASON_UNREACHABLE, "gpu.removed"},
    {REASON_UNREACHABLE, "gpu.init-failed"},
    {REASON_UNREACHABLE, "gpu.unresponsive"},
    {REASON_UNREACHABLE, "gpu.unlisted"},
    {REASON_UNREACHABLE, "gpu.vanished"},
    {REASON_UNREACHABLE, "gpu.missing"},
    {REASON_UNREACHABLE, "gpu.refused"},
    {REASON_MEMORY_ERROR, "gpu.ecc"},
    {REASON_MEMORY_ERROR, "gpu.repair-pending"},
    {"GPUDriverHung", "gpu.probe-stuck"},
    {"GPUDriverHung", "gpu.driver-hung"},
    {"GPUNeedsReset", "gpu", .remedy = REMEDY_RESET_GPU},
    {"GPUNeedsReboot", "gpu", .remedy = REMEDY_REBOOT},
    {"GPUNeedsReplacement", "gpu", .remedy = REMEDY_REPLACE},
    {"GPUNeedsInspection", "gpu"},
    {"GPUNeedsReplacement", "amdgpu", .remedy = REMEDY_REPLACE},
    {"GPUNeedsReboot", "amdgpu"},
    {"GPUDriverFailed", "driver"},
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
    {NULL},
};

static const char *find(const struct reason_row *row, const struct rule *rule, uint32_t code,
                        enum remedy remedy)
{
    for (; rule->name && row->reason; row++)
        if ((strcmp(row->rule, rule->name) == 0 || strcmp(row->rule, rule->about) == 0) &&
            (!row->code || row->code == code) && (!row->remedy || row->remedy == remedy))
            return row->reason;
    return NULL;
}

const char *reason_find(const struct rule *rule, uint32_t code, enum remedy remedy)
{
    const char *reason = NULL;
    FOR_EACH_GPU_VENDOR (vendor)
        reason = reason ?: find(vendor->reasons, rule, code, remedy);
    return reason ?: find(rows, rule, code, remedy) ?: "HostFault";
}
