/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/settings.h"

#include "base/clock.h"
#include "catalog/event_metrics.h"
#include "catalog/nvidia/xid.h"
#include "model/observation.h"

static const char *const verdicts[] = {"healthy", "degraded", "unhealthy", NULL};
static const char *const scopes[] = {"node", "gpu", NULL};
static const char *const modes[] = {"rw", "ro", "any", NULL};
static const char *const port_states[] = {"up", "any", NULL};
static const char *const exit_codes[] = {"nagios", "npd", "exact", "any", NULL};
const char *const rule_mode_names[] = {"on", "report", "off", NULL};
const char *const file_trait_names[] = {
    "regular",  "directory",  "character", "block",  "fifo",   "socket", "symlink", "readable",
    "writable", "executable", "nonempty",  "sticky", "setuid", "setgid", NULL};

// clang-format off
static const struct setting pattern_fields[] = {
    {"name", TYPE_NAME, NULL, "Names the rule, which is reported as `site.NAME`.", .max = 32},
    {"match", TYPE_REGEX, NULL,
     "A PCRE2 expression, anchored at the start of the kernel's message. A group named "
     "`subject` gives one finding for each value. A process can choose the first 15 bytes of some "
     "messages, so the expression should match more than 15 bytes."},
    {"status", TYPE_CHOICE, "degraded", "An unhealthy finding is inferred.", .choices = verdicts},
    {"remedy", TYPE_CHOICE, "inspect", "The finding's remedy.", .choices = remedy_names},
    {"summary", TYPE_TEXT, "a site pattern matched", "The finding's summary.", .max = 200},
    {NULL},
};

static const struct setting metric_rule_fields[] = {
    {"name", TYPE_NAME, NULL, "Names the rule, which is reported as `site.NAME`.", .max = 32},
    {"field", TYPE_TEXT, NULL,
     "A [field](metrics.md) of the profile. Put `*` for a link's number to test every link."},
    {"above", TYPE_REAL, NULL, "The value must not stay above this.", .optional = true},
    {"below", TYPE_REAL, NULL, "The value must not stay below this.", .optional = true},
    {"rate", TYPE_RATE, NULL,
     "A counter must not grow faster than this. For a counter of time, it may be a percentage.",
     .optional = true},
    {"window", TYPE_DURATION, NULL, "The time for `above`, `below` or `rate`.",
     .max = 7 * DAY_MS},
    {"models", TYPE_GLOB_LIST, NULL,
     "Which GPUs: models (`h100`), generations (`hopper`), patterns for their names, or `all`."},
    {"status", TYPE_CHOICE, "degraded", "An unhealthy finding is inferred.", .choices = verdicts},
    {"remedy", TYPE_CHOICE, "inspect", "The finding's remedy.", .choices = remedy_names},
    {"summary", TYPE_TEXT, "a GPU metric passed the site's limit", "The finding's summary.",
     .max = 200},
    {NULL},
};

/* A group's entry is merged into the entry of the same name, so an omitted field has no default. */
#define OPTIONAL(key, type, ...) {key, type, NULL, __VA_ARGS__, .optional = true}
#define VERDICT                                                                                   \
    OPTIONAL("status", TYPE_CHOICE, "Replaces the rule's status.", .choices = verdicts),          \
    OPTIONAL("remedy", TYPE_CHOICE, "Replaces the rule's remedy.", .choices = remedy_names)
#define WINDOW                                                                                    \
    OPTIONAL("window", TYPE_DURATION, "How long it may be down. Replaces the rule's window.",     \
             .max = 7 * DAY_MS)

static const struct setting rule_fields[] = {
    {"name", TYPE_TEXT, NULL, "The [rule](rules.md).", .max = RULE_NAME_SIZE - 1},
    OPTIONAL("mode", TYPE_CHOICE, "With `report`, a finding is `degraded` at most.",
             .choices = rule_mode_names),
    OPTIONAL("status", TYPE_CHOICE, "Replaces `degraded` or `unhealthy`. A finding that this makes "
             "unhealthy is inferred.", .choices = verdicts),
    OPTIONAL("limit", TYPE_REAL, "For a rule that has one."),
    OPTIONAL("window", TYPE_DURATION, "For a rule that has one.", .max = 7 * DAY_MS),
    {NULL},
};

static const struct setting device_fields[] = {
    {"pci", TYPE_PCI, NULL, "A GPU, NVSwitch, NIC or NVMe drive, or a bridge above one."},
    OPTIONAL("lanes", TYPE_NUMBER, "The minimum width of its link.", .min = 1, .max = 32),
    VERDICT,
    {NULL},
};

static const struct setting port_fields[] = {
    {"name", TYPE_MATCH, NULL,
     "An interface, or an RDMA port such as `mlx5_0:1`. `*:*` is any RDMA port."},
    OPTIONAL("state", TYPE_CHOICE,
             "With `any` it may be down, unless it has been up. Unset: `up`.", .choices = port_states),
    OPTIONAL("count", TYPE_NUMBER, "How many matching ports must be in that state. Unset: one.",
             .min = 1, .max = 1024),
    OPTIONAL("gbps", TYPE_REAL, "Their minimum rate, in Gb/s."),
    WINDOW,
    VERDICT,
    {NULL},
};

static const struct setting mount_fields[] = {
    {"path", TYPE_PATH, NULL, "Where it is mounted, with no symbolic link in it."},
    OPTIONAL("mode", TYPE_CHOICE, "Unset: it must not become read-only.", .choices = modes),
    OPTIONAL("type", TYPE_MATCH, "Its type."),
    OPTIONAL("source", TYPE_MATCH, "Its device or server."),
    OPTIONAL("options", TYPE_MATCH_LIST, "Each must match its options, joined by commas."),
    OPTIONAL("size", TYPE_RANGE, "In bytes."),
    OPTIONAL("free", TYPE_RANGE, "In bytes, or as a percentage."),
    OPTIONAL("used", TYPE_RANGE, "In bytes, or as a percentage such as `..95%`."),
    OPTIONAL("inodes", TYPE_RANGE, "The total number of inodes."),
    OPTIONAL("free_inodes", TYPE_RANGE, "A number or a percentage."),
    OPTIONAL("used_inodes", TYPE_RANGE, "A number or a percentage."),
    OPTIONAL("status", TYPE_CHOICE, "Of its findings, except a stall.", .choices = verdicts),
    OPTIONAL("optional", TYPE_BOOLEAN, "If nothing is mounted there, that is `degraded` at most."),
    {NULL},
};

static const struct setting file_fields[] = {
    {"path", TYPE_PATH, NULL, "It must exist."},
    OPTIONAL("is", TYPE_CHOICE_LIST, "It must be all of these.", .choices = file_trait_names),
    OPTIONAL("contains", TYPE_MATCH_LIST, "Each must match a line of its first 2 MiB."),
    VERDICT,
    OPTIONAL("optional", TYPE_BOOLEAN, "If it does not exist, that is `degraded` at most."),
    {NULL},
};

static const struct setting process_fields[] = {
    {"name", TYPE_TEXT, NULL, "The program's name, of which the kernel keeps 15 bytes.", .max = 64},
    OPTIONAL("match", TYPE_MATCH, "Match the command line instead of the name."),
    OPTIONAL("user", TYPE_TEXT, "A name or a uid. Unset: any user.", .max = 64),
    WINDOW,
    VERDICT,
    {NULL},
};

static const struct setting command_fields[] = {
    {"name", TYPE_NAME, NULL, "Its findings' subject is `command/NAME`.", .max = 64},
    {"run", TYPE_TEXT, NULL, "A `/bin/sh` command."},
    OPTIONAL("timeout", TYPE_DURATION, "Unset: 5s.", .min = 100, .max = 10 * MINUTE_MS),
    OPTIONAL("codes", TYPE_CHOICE, "What its exit code means. Unset: `nagios`.", .choices = exit_codes),
    OPTIONAL("exit", TYPE_NUMBER, "With `exact`, the one code that passes. Unset: 0.", .max = 125),
    OPTIONAL("output", TYPE_MATCH_LIST, "Each must match a line of the first MiB that it prints."),
    VERDICT,
    {NULL},
};

static const struct setting metric_fields[] = {
    {"name", TYPE_TEXT, NULL, "The metric's name.", .max = 128},
    {"panel", TYPE_TEXT, "Site", "The panel that shows it: a built-in one, or a new one.", .max = 128},
    {"pattern", TYPE_TEXT, NULL, "A CloudWatch JSON filter pattern.", .max = 1024},
    {"value", TYPE_TEXT, "1", "The value of one event: a number, or a selector.", .max = 256},
    {"statistic", TYPE_CHOICE, "Sum", "How values are aggregated.", .choices = statistic_names},
    {"unit", TYPE_TEXT, "Count", "One of CloudWatch's units.", .max = 32},
    {NULL},
};

const struct setting settings_table[] = {
#define SETTING(id, ...) [id] = {__VA_ARGS__},
#include "catalog/settings.def"
#undef SETTING
    {NULL},
};
// clang-format on
