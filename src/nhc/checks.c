/* SPDX-License-Identifier: Apache-2.0 */
/* The table of NHC's checks and variables, and how each is translated. It follows NHC 1.4.3. */
#include "base/text.h"
#include "nhc/line.h"

#define MOUNT_USAGE "[-t TYPE] [-s SOURCE] [-o OPTIONS] -f MOUNT"
#define AVAILABLE "Free memory is the kernel's MemAvailable. NHC added MemFree, Buffers and Cached"
#define AS_COMMAND "; make it an entry of commands"
#define NO_PROCESS_LIMITS "sickbay does not limit processes; for old jobs, see jobs.end_orphans"

void nhc_built_in(UNUSED struct nhc_line *line, UNUSED const struct nhc_check *check)
{
}

// clang-format off
static const struct nhc_check checks[] = {
    {"hw_cpuinfo", nhc_cpus, "SOCKETS [CORES [THREADS]]", 1, 3,
     .note = "Where /proc/cpuinfo names no sockets, as on Arm, NHC counted each CPU as a "
             "socket. sickbay counts the real sockets"},
    {"hw_physmem", nhc_memory, "MIN MAX [TOLERANCE]", 2, 3, SETTING_EXPECT_MEMORY},
    {"hw_swap", nhc_memory, "MIN MAX [TOLERANCE]", 2, 3, SETTING_EXPECT_SWAP},
    {"hw_physmem_free", nhc_free_memory, "MIN", 1, 1, SETTING_EXPECT_FREE_MEMORY, .note = AVAILABLE},
    {"hw_swap_free", nhc_free_memory, "MIN", 1, 1, SETTING_EXPECT_FREE_SWAP},
    {"hw_mem_free", nhc_free_memory, "MIN", 1, 1, SETTING_EXPECT_FREE_TOTAL, .note = AVAILABLE},
    {"hw_ib", nhc_infiniband, "[RATE [DEVICE:PORT]]", 0, 2,
     .note = "A faster port passes too, but NHC required the exact rate. The version of "
             "infiniband_mad is not read"},
    {"hw_eth", nhc_interface, "DEVICE", 1, 1, .key = "any"},
    {"hw_mcelog", nhc_enforce_rule, .key = "memory.error-rate", /* same limit as NHC */
     .note = "Memory errors are read from EDAC and the kernel's log, not from mcelog. An "
             "uncorrected one counts until a reboot, not for a day"},
    {"nvsmi_healthmon", nhc_built_in,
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
    {"ps_loadavg", nhc_load, "LIMIT1 [LIMIT5 [LIMIT15]]", 1, 3},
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

static const struct publisher {
    const char *name; /* NULL for NHC itself */
    const struct nhc_check *checks;
} publishers[] = {
    {NULL, checks},
    {"Azure's azurehpc-health-checks", nhc_azure_checks},
    {"NVIDIA's DeepOps", nhc_deepops_checks},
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
