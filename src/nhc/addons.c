/* SPDX-License-Identifier: Apache-2.0 */
/* Translates third-party checks for NHC: those of Azure/azurehpc-health-checks as of May 2026 (with
 * its older names, which az-hop also uses), and those of NVIDIA/deepops. */
#include <inttypes.h>

#include "base/text.h"
#include "nhc/line.h"

#define BUILT_IN "It needs no setting: "
#define LOG_ERRORS_NOTE                                                                    \
    BUILT_IN "the kernel log is always read. NVIDIA's catalog says which Xids take a GPU " \
             "out, until their remedy is seen; xid.enforce adds others"
#define NVMES "Controllers on the PCI bus are counted. A cloud's network volumes are not counted"
#define BENCHMARK(what)                                                               \
    "it measures " what " with a test load, which would disturb jobs. Run it from a " \
    "prolog, or after a repair as repair.proof_command"
#define NO_AMD "AMD's GPUs are not judged, so their nodes are unknown unless gpu.expect is 0"

static void count_gpus(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    if (strcmp(nhc_word(line, 2), "rocm") == 0)
        nhc_refuse(line, NO_AMD);
    nhc_set(line, SETTING_GPU_EXPECT, "%" PRIu64, nhc_number_read(line, line->words[1]));
}

static void count_drives(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    uint64_t count = nhc_number_read(line, line->words[1]);
    nhc_set(line, SETTING_EXPECT_NVMES, "%" PRIu64 "..%" PRIu64, count, count);
}

/* Azure's check fails at its threshold, but our rule fails only above its limit. */
static void limit_flapping(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    uint64_t hours = *nhc_word(line, 1) ? nhc_number_read(line, line->words[1]) : 24;
    uint64_t losses = *nhc_word(line, 2) ? nhc_number_read(line, line->words[2]) : 5;
    if (!hours || !losses)
        nhc_refuse(line, "its hours and its threshold must be 1 or more");
    AUTO_FREE char *limit = xasprintf("%" PRIu64, losses - 1);
    AUTO_FREE char *window = xasprintf("%" PRIu64 "h", hours);
    struct nhc_entry rule = nhc_entry_add(line, SETTING_RULES, "port.flapping");
    nhc_entry_set(rule, "limit", limit);
    nhc_entry_set(rule, "window", window);
}

static void require_driver(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    const char *version = line->words[1];
    if (version[strspn(version, "0123456789.")])
        nhc_refuse(line, "\"%.60s\" is not a version", version);
    AUTO_FREE char *match = xasprintf("NVRM*%s*", version);
    struct nhc_entry file = nhc_entry_add(line, SETTING_FILES, "/proc/driver/nvidia/version");
    nhc_entry_set(file, "contains", match);
    nhc_entry_set(file, "status", "unhealthy");
}

// clang-format off
const struct nhc_check nhc_azure_checks[] = {
    {"gpu_count", count_gpus, "COUNT [rocm]", 1, 2, .note = "A node with more GPUs passes too"},
    {"nvme_count", count_drives, "COUNT", 1, 1, .note = NVMES},
    {"gpu_xid", nhc_built_in, .note = LOG_ERRORS_NOTE},
    {"gpu_ecc", nhc_built_in,
     .note = BUILT_IN "uncorrected errors, remapped rows, retired pages and NVIDIA's limit for SRAM "
             "are always judged. Corrected errors have no limit, unless you add one to gpu.promote"},
    {"gpu_clock_throttling", nhc_built_in,
     .note = BUILT_IN "a slowdown for heat or a power fault is degraded. NHC only logged it"},
    {"nvlink_status", nhc_enforce_rule, .key = "gpu.nvlink-down",
     .note = "An NVLink counts as down if it was up before, or if another GPU has more. If "
             "all GPUs of a node may lack links from the start, set expect.nvlinks"},
    {"ib_link_flapping", limit_flapping, "[HOURS [THRESHOLD]]",
     .note = "Losses are counted from each port's own counter, not from a log, and only within "
             "one boot. The limit applies to Ethernet too"},

    {"cpu_stream", .note = BENCHMARK("the memory's bandwidth")},
    {"gpu_bw", .note = BENCHMARK("the GPUs' bandwidth")},
    {"cuda_bw", .note = BENCHMARK("the GPUs' bandwidth")},
    {"nvBW_gpu_bw", .note = BENCHMARK("the GPUs' bandwidth")},
    {"ib_bw", .note = BENCHMARK("InfiniBand's bandwidth")},
    {"ib_bw_gdr", .note = BENCHMARK("InfiniBand's bandwidth")},
    {"ib_bw_non_gdr", .note = BENCHMARK("InfiniBand's bandwidth")},
    {"nccl_allreduce", .note = BENCHMARK("NCCL's speed")},
    {"nccl_allreduce_ib_loopback", .note = BENCHMARK("NCCL's speed")},
    {"rccl_allreduce", .note = BENCHMARK("RCCL's speed")},
    {"gpu_xgmi", .note = NO_AMD},
    {"hw_topology", .note = "no setting says which NUMA node a device is on. For the devices that "
                            "must be there, run sickbay config learn"},
    {"gpu_persistence", .note = "it turns persistence mode on, and sickbay changes no GPU's "
                                "settings; run nvidia-persistenced"},
    {"app_gpu_clocks", .note = "it raises the GPUs' clocks, and sickbay changes no GPU's settings"},
    {"vbios_version", .note = "no setting tests a GPU's firmware; make it an entry of commands"},
    {NULL},
};

const struct nhc_check nhc_deepops_checks[] = {
    {"nv_gpu_count", count_gpus, "COUNT", 1, 1,
     .note = "Whole GPUs are counted, and more pass too. NHC also counted MIG devices"},
    {"num_nvme_devs", count_drives, "COUNT", 1, 1, .note = NVMES},
    {"xid_errors", nhc_built_in, .note = LOG_ERRORS_NOTE},
    {"nv_retired_pages", nhc_built_in, .note = BUILT_IN "a pending retirement is always unhealthy"},
    {"nv_pcie_link_width", nhc_built_in,
     .note = BUILT_IN "a link that loses lanes is unhealthy, and one that was always narrow is "
             "degraded. To state each width, run sickbay config learn"},
    {"nv_drv_version", require_driver, "VERSION", 1, 1},
    {"ipoib_up", nhc_interface, "INTERFACE", 1, 1, .key = "up"},

    {"nv_dcgmi_diag", .note = "DCGM's diagnostics are not run; make them an entry of commands, or "
                              "the repair.proof_command"},
    {"ib_link_ber", .note = "only mlxlink gives the bit error rate; the rule port.errors watches "
                            "the port's counts of errors instead"},
    {"num_numa_nodes", .note = "no setting counts NUMA nodes; make it an entry of commands"},
    {NULL},
};
// clang-format on
