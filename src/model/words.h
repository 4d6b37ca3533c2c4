/* SPDX-License-Identifier: Apache-2.0 */
/* words: the terms that every part shares, each with its public spelling. The name lists are
 * indexed by the enums and end with NULL. */
#pragma once

/* In rising order: the worst wins. */
enum status {
    STATUS_HEALTHY,
    STATUS_DEGRADED,
    STATUS_UNKNOWN,
    STATUS_UNHEALTHY,
    STATUS_COUNT,
};

/* In rising order of effort. */
enum remedy {
    REMEDY_NONE,
    REMEDY_RERUN,
    REMEDY_RESET_GPU,
    REMEDY_REBOOT,
    REMEDY_INSPECT,
    REMEDY_REPLACE,
};

/* Only an active finding sets a status. */
enum finding_state {
    FINDING_HISTORY,
    FINDING_ACTIVE,
};

enum source {
    SOURCE_KERNEL_LOG,
    SOURCE_PCI,
    SOURCE_NVML,
    SOURCE_COUNT,
};

enum coverage_state {
    COVERAGE_UNUSED, /* this run does not read the source */
    COVERAGE_OK,
    COVERAGE_ABSENT, /* no such hardware */
    COVERAGE_BLIND,
};

extern const char *const status_names[];
extern const char *const remedy_names[];
extern const char *const finding_state_names[];
extern const char *const source_names[];
extern const char *const coverage_state_names[];

static inline enum status status_worst(enum status a, enum status b)
{
    return a > b ? a : b;
}
