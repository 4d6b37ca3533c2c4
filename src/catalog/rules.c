/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/rules.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/gpu/vendor.h"

#define CERTAIN(remedy) STATUS_UNHEALTHY, remedy, true
#define INFERRED(remedy) STATUS_UNHEALTHY, remedy, false
#define DEGRADED(remedy) STATUS_DEGRADED, remedy, false
#define HARMLESS(remedy) STATUS_HEALTHY, remedy, false
#define UNKNOWN(remedy) STATUS_UNKNOWN, remedy, false

#define ENDS_AFTER_A_DAY .ends_after_ms = DAY_MS, .clears = "A reboot, or a day without another."
#define ENDS_AFTER_AN_HOUR \
    .ends_after_ms = HOUR_MS, .clears = "A reboot, or an hour without another."

// clang-format off
#define CORRECTED HARMLESS(REMEDY_NONE), ENDS_AFTER_A_DAY,                                      \
    .past_limit = STATUS_DEGRADED, .limit = 9, .unit = "errors",                                \
    .basis = "One corrected error is routine. The tenth makes it degraded, after LBNL NHC's "   \
             "limit of 9 corrected machine checks."
// clang-format on

const struct rule rules[RULE_COUNT] = {
#define RULE(id, ...) [id] = {__VA_ARGS__},
#include "catalog/rules/all.def"
#undef RULE
};

const struct rule *rule_find(const char *name)
{
    for (size_t i = 0; i < RULE_COUNT; i++)
        if (strcmp(rules[i].name, name) == 0)
            return &rules[i];
    return NULL;
}

const struct rule *rule_nearest(const char *name)
{
    const struct rule *nearest = rules;
    for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++)
        if (text_distance(name, rule->name) < text_distance(name, nearest->name))
            nearest = rule;
    return nearest;
}

static const struct reason_row reasons[] = {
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

static const char *match_reason(const struct reason_row *row, const struct rule *rule,
                                uint32_t code, enum remedy remedy)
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
        reason = reason ?: match_reason(vendor->reasons, rule, code, remedy);
    return reason ?: match_reason(reasons, rule, code, remedy) ?: "HostFault";
}
