/* SPDX-License-Identifier: Apache-2.0 */
/* The table of NHC's checks and variables, and how each is translated. It follows NHC 1.4.3. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "nhc/line.h"

#define MOUNT_USAGE "[-t TYPE] [-s SOURCE] [-o OPTIONS] -f MOUNT"
#define AVAILABLE "Free memory is the kernel's MemAvailable. NHC added MemFree, Buffers and Cached"
#define AS_COMMAND "; make it an entry of commands"
#define NO_PROCESS_LIMITS "sickbay does not limit processes; for old jobs, see jobs.end_orphans"
#define BUILT_IN "It needs no setting: "
#define LOG_ERRORS_NOTE                                                                    \
    BUILT_IN "the kernel log is always read. NVIDIA's catalog says which Xids take a GPU " \
             "out, until their remedy is seen; xid.enforce adds others"
#define NVMES "Controllers on the PCI bus are counted. A cloud's network volumes are not counted"
#define BENCHMARK(what)                                                               \
    "it measures " what " with a test load, which would disturb jobs. Run it from a " \
    "prolog, or after a repair as repair.proof_command"
#define NO_AMD "AMD's GPUs are not judged, so their nodes are unknown unless gpu.expect is 0"

static void built_in(UNUSED struct nhc_line *line, UNUSED const struct nhc_check *check)
{
}

/* Translators of the checks of CPUs, memory, load, ports, GPUs and drives. An empty argument skips
 * its test. */

static void expect_cpus(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    static const enum setting_id ids[] = {SETTING_EXPECT_SOCKETS, SETTING_EXPECT_CORES,
                                          SETTING_EXPECT_THREADS};
    for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
        if (!*nhc_word(line, i + 1))
            continue;
        uint64_t count = nhc_number_read(line, line->words[i + 1]);
        nhc_set(line, ids[i], "%" PRIu64 "..%" PRIu64, count, count);
    }
}

/* In NHC, a tolerance in percent is a share of the node's actual memory, not of the limits. */
static void expect_memory(struct nhc_line *line, const struct nhc_check *check)
{
    struct nhc_amount min = nhc_amount_read(line, line->words[1], NHC_KIB, false);
    struct nhc_amount max = nhc_amount_read(line, line->words[2], NHC_KIB, false), tolerance = {0};
    if (*nhc_word(line, 3))
        tolerance = nhc_amount_read(line, line->words[3], NHC_KIB, true);

    bool has_max = !tolerance.is_percent || tolerance.value < 100;
    if (tolerance.is_percent) {
        min.value = ceil(min.value * 100 / (100 + tolerance.value));
        max.value = has_max ? floor(max.value * 100 / (100 - tolerance.value)) : 0;
    } else {
        min.value = fmax(min.value - tolerance.value, 0);
        max.value += tolerance.value;
    }
    nhc_set(line, check->setting, "%s..%s", nhc_bound(min, NHC_KIB).text,
            has_max ? nhc_bound(max, NHC_KIB).text : "");
}

static void expect_free(struct nhc_line *line, const struct nhc_check *check)
{
    struct nhc_amount min = nhc_amount_read(line, line->words[1], NHC_KIB, false);
    nhc_set(line, check->setting, "%s..", nhc_bound(min, NHC_KIB).text);
}

/* NHC fails at the limit itself, and the load has two decimals, so a limit of 8 becomes 7.99. */
static void limit_load(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    static const enum setting_id ids[] = {SETTING_EXPECT_LOAD1, SETTING_EXPECT_LOAD5,
                                          SETTING_EXPECT_LOAD15};
    for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
        if (!*nhc_word(line, i + 1))
            continue;
        uint64_t limit = nhc_number_read(line, line->words[i + 1]);
        if (!limit)
            nhc_refuse(line, "a limit of 0 can never pass");
        nhc_set(line, ids[i], "..%" PRIu64 ".99", limit - 1);
    }
}

static struct nhc_entry add_port(struct nhc_line *line, const char *name)
{
    if (*name == '!' || *name == '/' || *name == '-')
        nhc_refuse(line, "\"%.60s\" is not the name of a port", name);
    struct nhc_entry port = nhc_entry_add(line, SETTING_PORTS, name);
    nhc_entry_set(port, "window", "0s");
    nhc_entry_set(port, "status", "unhealthy");
    return port;
}

static void add_infiniband(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    const char *rate = nhc_word(line, 1), *name = nhc_word(line, 2);
    if (*name && !strchr(name, ':'))
        nhc_refuse(line, "%.60s names no port, so NHC always failed. Write DEVICE:PORT", name);
    struct nhc_entry port = add_port(line, *name ? name : "*:*");
    if (*rate)
        nhc_entry_set(port, "gbps", rate);
}

static void add_interface(struct nhc_line *line, const struct nhc_check *check)
{
    nhc_entry_set(add_port(line, nhc_match(line, line->words[1])), "state", check->key);
}

/* For a check that fails where our rule gives only degraded: makes the rule unhealthy. */
static void enforce_rule(struct nhc_line *line, const struct nhc_check *check)
{
    nhc_entry_set(nhc_entry_add(line, SETTING_RULES, check->key), "status", "unhealthy");
}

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
static const struct nhc_check checks[] = {
    {"hw_cpuinfo", expect_cpus, "SOCKETS [CORES [THREADS]]", 1, 3,
     .note = "Where /proc/cpuinfo names no sockets, as on Arm, NHC counted each CPU as a "
             "socket. sickbay counts the real sockets"},
    {"hw_physmem", expect_memory, "MIN MAX [TOLERANCE]", 2, 3, SETTING_EXPECT_MEMORY},
    {"hw_swap", expect_memory, "MIN MAX [TOLERANCE]", 2, 3, SETTING_EXPECT_SWAP},
    {"hw_physmem_free", expect_free, "MIN", 1, 1, SETTING_EXPECT_FREE_MEMORY, .note = AVAILABLE},
    {"hw_swap_free", expect_free, "MIN", 1, 1, SETTING_EXPECT_FREE_SWAP},
    {"hw_mem_free", expect_free, "MIN", 1, 1, SETTING_EXPECT_FREE_TOTAL, .note = AVAILABLE},
    {"hw_ib", add_infiniband, "[RATE [DEVICE:PORT]]", 0, 2,
     .note = "A faster port passes too, but NHC required the exact rate. The version of "
             "infiniband_mad is not read"},
    {"hw_eth", add_interface, "DEVICE", 1, 1, .key = "any"},
    {"hw_mcelog", enforce_rule, .key = "memory.error-rate", /* same limit as NHC */
     .note = "Memory errors are read from EDAC and the kernel's log, not from mcelog. An "
             "uncorrected one counts until a reboot, not for a day"},
    {"nvsmi_healthmon", built_in,
     .note = "It needs no setting: the driver is always queried, without nvidia-smi. A node that "
             "has never shown a GPU passes, unless gpu.expect is set"},

    {"fs_mount", nhc_mount, MOUNT_USAGE, 1, .key = "any"},
    {"fs_mount_rw", nhc_mount, MOUNT_USAGE, 1, .key = "rw"},
    {"fs_mount_ro", nhc_mount, MOUNT_USAGE, 1, .key = "ro"},
    {"fs_size", nhc_mount_total, "MOUNT MIN [MAX]", 2, 3, .key = "size"},
    {"fs_free", nhc_mount_free, "MOUNT MIN", 2, 2, .key = "free"},
    {"fs_used", nhc_mount_used, "MOUNT MAX", 2, 2, .key = "used"},
    {"fs_inodes", nhc_mount_total, "MOUNT MIN [MAX]", 2, 3, .key = "inodes", .unit = NHC_COUNT},
    {"fs_ifree", nhc_mount_free, "MOUNT MIN", 2, 2, .key = "free_inodes", .unit = NHC_COUNT},
    {"fs_iused", nhc_mount_used, "MOUNT MAX", 2, 2, .key = "used_inodes", .unit = NHC_COUNT},
    {"file_test", nhc_file_test, "TESTS FILES", 2},
    {"file_contents", nhc_file_contents, "FILE MATCH...", 2,
     .note = "Only the first 2 MiB are read. Backslashes, and blanks at the ends of a line, are "
             "kept; NHC dropped them"},

    {"ps_service", nhc_service, "[-u USER] [-d DAEMON] [-m MATCH] SERVICE", 1},
    {"ps_daemon", nhc_daemon, "NAME [USER [ARGUMENTS]]", 1, 3},
    {"ps_loadavg", limit_load, "LIMIT1 [LIMIT5 [LIMIT15]]", 1, 3},
    {"cmd_status", nhc_command, "[-t SECONDS] [-r CODE] COMMAND", 1},
    {"cmd_output", nhc_command, "[-t SECONDS] [-r CODE] -m MATCH COMMAND", 1, .key = "output"},

    {"hw_mem", .note = "no setting adds swap to memory; use expect.memory and expect.swap"},
    {"hw_gm", .note = "Myrinet is not supported; list its interface in ports"},
    {"nv_healthmon", .note = "nvidia-healthmon is not run; the GPUs are always checked"},
    {"file_stat", .note = "no setting tests a file's owner, mode or age" AS_COMMAND},
    {"cmd_dmesg", .note = "the kernel log is read as it grows; write an entry of patterns"},
    {"dmi_data_match", .note = "DMI tables are not read" AS_COMMAND},
    {"dmi_raw_data_match", .note = "DMI tables are not read" AS_COMMAND},
    {"net_socket", .note = "no setting tests a socket" AS_COMMAND},
    {"net_ping", .note = "no setting tests another host" AS_COMMAND},
    {"moab_sched", .note = "Moab is not supported" AS_COMMAND},
    {"moab_rm", .note = "Moab is not supported" AS_COMMAND},
    {"moab_torque", .note = "Moab is not supported" AS_COMMAND},
    {"ps_blacklist", .note = "no setting forbids a process" AS_COMMAND},
    {"ps_kswapd", .note = "no setting tests kswapd" AS_COMMAND},
    {"ps_cpu", .note = NO_PROCESS_LIMITS},
    {"ps_mem", .note = NO_PROCESS_LIMITS},
    {"ps_physmem", .note = NO_PROCESS_LIMITS},
    {"ps_time", .note = NO_PROCESS_LIMITS},
    {"ps_unauth_users", .note = NO_PROCESS_LIMITS},
    {"ps_userproc_lineage", .note = NO_PROCESS_LIMITS},
    {NULL},
};

/* Third-party checks: Azure/azurehpc-health-checks as of May 2026, with its older names, which
 * az-hop also uses; and NVIDIA/deepops. */
static const struct nhc_check azure_checks[] = {
    {"gpu_count", count_gpus, "COUNT [rocm]", 1, 2, .note = "A node with more GPUs passes too"},
    {"nvme_count", count_drives, "COUNT", 1, 1, .note = NVMES},
    {"gpu_xid", built_in, .note = LOG_ERRORS_NOTE},
    {"gpu_ecc", built_in,
     .note = BUILT_IN "uncorrected errors, remapped rows, retired pages and NVIDIA's limit for SRAM "
             "are always judged. Corrected errors have no limit, unless you add one to gpu.promote"},
    {"gpu_clock_throttling", built_in,
     .note = BUILT_IN "a slowdown for heat or a power fault is degraded. NHC only logged it"},
    {"nvlink_status", enforce_rule, .key = "gpu.nvlink-down",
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

static const struct nhc_check deepops_checks[] = {
    {"nv_gpu_count", count_gpus, "COUNT", 1, 1,
     .note = "Whole GPUs are counted, and more pass too. NHC also counted MIG devices"},
    {"num_nvme_devs", count_drives, "COUNT", 1, 1, .note = NVMES},
    {"xid_errors", built_in, .note = LOG_ERRORS_NOTE},
    {"nv_retired_pages", built_in, .note = BUILT_IN "a pending retirement is always unhealthy"},
    {"nv_pcie_link_width", built_in,
     .note = BUILT_IN "a link that loses lanes is unhealthy, and one that was always narrow is "
             "degraded. To state each width, run sickbay config learn"},
    {"nv_drv_version", require_driver, "VERSION", 1, 1},
    {"ipoib_up", add_interface, "INTERFACE", 1, 1, .key = "up"},

    {"nv_dcgmi_diag", .note = "DCGM's diagnostics are not run; make them an entry of commands, or "
                              "the repair.proof_command"},
    {"ib_link_ber", .note = "only mlxlink gives the bit error rate; the rule port.errors watches "
                            "the port's counts of errors instead"},
    {"num_numa_nodes", .note = "no setting counts NUMA nodes; make it an entry of commands"},
    {NULL},
};

static const struct publisher {
    const char *name; /* NULL for NHC itself */
    const struct nhc_check *checks;
} publishers[] = {
    {NULL, checks},
    {"Azure's azurehpc-health-checks", azure_checks},
    {"NVIDIA's DeepOps", deepops_checks},
};

static const struct {
    const char *name, *advice;
} variables[] = {
    {"NHC_RM=", "choose the scheduler with slurm.enabled or kubernetes.enabled"},
    {"MARK_OFFLINE=", "dry_run keeps sickbay from marking the node"},
    {"TIMEOUT=", "each reading has its own limit; see host.timeout and gpu.timeout"},
    {"NHC_CHECK_ALL=", "every check always runs"},
    {"HOSTNAME=", "the setting node names this node, and a target may match it up to its first dot"},
    {"PATH=", "commands get a fixed PATH, so give a program's whole path"},
    {"MCELOG_MAX_CORRECTED_RATE=", "set the limit of memory.error-rate in rules"},
    {"", "checks and commands do not get it"},
};
// clang-format on

static void refuse_non_check(struct nhc_line *line)
{
    const char *word = nhc_word(line, strcmp(line->words[0], "export") == 0);
    size_t i = 0;
    while (!span_starts(span_of(word), variables[i].name))
        i++;
    if (strchr(word, '=') || word != line->words[0])
        error_write(&line->refusal, "it sets a variable; %s", variables[i].advice);
    else
        nhc_refuse(line, "it is shell code. If it tests something, make it an entry of commands");
}

struct known_check {
    const struct nhc_check *check;
    const char *publisher;
};

static struct known_check nearest_check(const char *name)
{
    struct known_check nearest = {checks};
    for (size_t i = 0; i < ARRAY_LEN(publishers); i++)
        for (const struct nhc_check *check = publishers[i].checks; check->name; check++)
            if (text_distance(name, check->name) < text_distance(name, nearest.check->name))
                nearest = (struct known_check){check, publishers[i].name};
    return nearest;
}

void nhc_translate(struct nhc_line *line)
{
    struct span name = span_of(line->words[0]);
    if (!span_take(&name, "check_")) {
        refuse_non_check(line);
        return;
    }

    struct known_check known = nearest_check(name.at);
    const struct nhc_check *check = known.check;
    size_t count = line->count - 1;
    if (!span_equals(name, check->name))
        nhc_refuse(line,
                   "NHC has no %.60s; the nearest is check_%s. Your own check can be an "
                   "entry of commands",
                   line->words[0], check->name);
    else if (!check->translate) /* this reason replaces any earlier refusal */
        error_write(&line->refusal, "%s", check->note);
    else if (count < check->min)
        nhc_refuse(line, "check_%s takes %s", check->name, check->usage);
    else if (!nhc_is_refused(line))
        check->translate(line, check);

    if (known.publisher)
        nhc_differ(line, "This check is not NHC's own. It is assumed to come from %s",
                   known.publisher);
    if (check->note)
        nhc_differ(line, "%s", check->note);
    if (check->max && count > check->max)
        nhc_differ(line, "check_%s takes %s. The rest is ignored, as NHC ignored it", check->name,
                   check->usage);
}
