/* SPDX-License-Identifier: Apache-2.0 */
/* NVIDIA's names, ids and catalogs, as catalog/gpu/vendor.h describes them. */
#include "base/mem.h"
#include "catalog/nvidia/fields.h"
#include "catalog/nvidia/nvml_codes.h"
#include "catalog/nvidia/xid.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

_Static_assert((int)OUTCOME_COUNT <= ERROR_OUTCOMES_MAX, "a checkpoint cannot name them all");

static const struct pci_class_type pci_classes[] = {
    {0x0300, "gpu"},
    {0x0302, "gpu"},
    {0x0680, "nvswitch"},
    {0},
};

static const struct reason_row reasons[] = {
    {REASON_UNREACHABLE, "gpu.xid", 79},
    {REASON_MEMORY_ERROR, "gpu.xid", 48},
    {REASON_MEMORY_ERROR, "gpu.xid", 95},
    {REASON_MEMORY_ERROR, "gpu.xid", 140},
    {"GPUFabricDown", "gpu.fabric-down"},
    {"GPUFabricDown", "gpu.fabric-failed"},
    {"GPUFabricDown", "gpu.fabric-manager"},
    {"GPUFabricDown", "gpu.fabric-unhealthy"},
    {"GPUFabricDown", "gpu.fabric-recovering"},
    {"GPUFabricDown", "gpu.nvlink-failed"},
    {"GPUFabricDown", "gpu.nvlink-untrained"},
    {"NVSwitchFailed", "nvswitch"},
    {NULL},
};

const char *const nvidia_generations[] = {"any", "pascal", "volta",     "turing", "ampere",
                                          "ada", "hopper", "blackwell", NULL};

/* The first row that matches a name is used. Link counts are from NVIDIA's data sheets. */
const struct gpu_model nvidia_models[] = {
    {"p100-pcie", "pcie", GENERATION_PASCAL, 0, 3},
    {"p100", NULL, GENERATION_PASCAL, 4, 3},
    {"v100-pcie", "pcie", GENERATION_VOLTA, 0, 3},
    {"v100", NULL, GENERATION_VOLTA, 6, 3},
    {"t4", NULL, GENERATION_TURING, 0, 3},
    {"a10", NULL, GENERATION_AMPERE, 0, 4},
    {"a10g", NULL, GENERATION_AMPERE, 0, 4},
    {"a30", NULL, GENERATION_AMPERE, 4, 4},
    {"a40", NULL, GENERATION_AMPERE, 4, 4},
    {"a100", NULL, GENERATION_AMPERE, 12, 4},
    {"a800", NULL, GENERATION_AMPERE, 8, 4},
    {"l4", NULL, GENERATION_ADA, 0, 4},
    {"l40", NULL, GENERATION_ADA, 0, 4},
    {"l40s", NULL, GENERATION_ADA, 0, 4},
    {"h100-pcie", "pcie nvl", GENERATION_HOPPER, 12, 5},
    {"h100", NULL, GENERATION_HOPPER, 18, 5},
    {"h200", NULL, GENERATION_HOPPER, 18, 5},
    {"h800", NULL, GENERATION_HOPPER, 8, 5},
    {"gh200", NULL, GENERATION_HOPPER, 18, 5},
    {"b200", NULL, GENERATION_BLACKWELL, 18, 5},
    {"b300", NULL, GENERATION_BLACKWELL, 18, 6},
    {"gb200", NULL, GENERATION_BLACKWELL, 18, 6},
    {"gb300", NULL, GENERATION_BLACKWELL, 18, 6},
    {NULL},
};

/* For example, "NVIDIA A10-24Q" ends with the memory in GB and a letter for the series. */
static bool is_vgpu(const char *product)
{
    const char *dash = strrchr(product, '-');
    struct span type = span_of(dash ? dash + 1 : "");
    uint64_t gigabytes = 0;
    return gpu_name_has_word(product, span_of("GRID")) ||
           (span_take_number(&type, &gigabytes) && span_len(type) == 1 && strchr("ABCQ", *type.at));
}

static char *describe_error(const struct rule *rule, uint32_t code)
{
    if (rule == &rules[RULE_XID])
        return xasprintf("Xid %u: %s", code, xid_find(code)->summary);
    const struct sxid_row *row = sxid_find(code);
    return row ? xasprintf("SXid %u: NVSwitch error %s, classed as %s", code, row->mnemonic,
                           sxid_class_names[row->class])
               : xasprintf("SXid %u: NVSwitch error that NVIDIA has not classed", code);
}

const struct gpu_vendor nvidia_vendor = {
    .id = GPU_NVIDIA,

    .name = "NVIDIA",
    .library_name = "NVML",
    .error_name = "Xid",
    .link_name = "NVLink",
    .catalog_name = "NVIDIA's Xid Catalog",
    .catalog_version = xid_catalog_version,
    .reset_command = "nvidia-smi --gpu-reset -i $SICKBAY_GPUS",
    .slow_start_cause = "without persistence mode (nvidia-persistenced) the driver is slow to "
                        "start and stop GPUs",
    .slow_start_question = "is persistence mode (nvidia-persistenced) on?",

    .pci_id = 0x10de,
    .pci_classes = pci_classes,
    .driver = "nvidia",
    .device_file = "/dev/nvidia",
    .version_file = "proc/driver/nvidia/version",
    .watchers = LIST("nvidia-persiste", "nv-fabricmanage", "nv-hostengine", "dcgm-exporter",
                     "nvidia-device-p", "nvidia-gpu-devi", "gpu-feature-dis", "nvidia-imex",
                     "nvidia-gridd", "nvidia-powerd"),
    .switch_service = "nv-fabricmanager",
    .switch_service_rule = RULE_GPU_FABRIC_MANAGER,
    .wait_symbols =
        LIST("os_acquire_", "_nv", "rmapiLockAcquire", "rmGpuLocksAcquire", "nvidia_", "uvm_"),

    .log_tag = NVRM_TAG,
    .error_starts = LIST(XID_WORDS, SXID_START),
    .public_starts = LIST(XID_START, "NVRM: GPU ", "NVML reports Xid ", SXID_START),

    .error_rule = &rules[RULE_XID],
    .switch_rule = &rules[RULE_SXID],
    .contained_code = XID_CONTAINED,
    .unknown_code = 999,
    .outcomes = xid_outcomes,
    .outcome_count = OUTCOME_COUNT,
    .describe_error = describe_error,
    .find_driver_code = nvml_code_find,

    .models = nvidia_models,
    .generations = nvidia_generations,
    .is_virtual = is_vgpu,
    .fields = nvidia_fields,
    .field_rules = nvidia_field_rules,
    .series_prefix = "DCGM_",

    .resources = LIST("nvidia.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-*"),
    .plugin_label = "nvidia.com/gpu.deploy.device-plugin",
    .reasons = reasons,
};
