/* SPDX-License-Identifier: Apache-2.0 */
/* enums: the enums that all parts share, and their public names. Each list of names is indexed by
 * its enum and ends with NULL. */
#pragma once

#include <stdbool.h>

/* From best to worst. */
enum status {
    STATUS_HEALTHY,
    STATUS_DEGRADED,
    STATUS_UNKNOWN,
    STATUS_UNHEALTHY,
    STATUS_COUNT,
};

/* From least to most effort. */
enum remedy {
    REMEDY_NONE,
    REMEDY_RERUN,
    REMEDY_RESET_GPU,
    REMEDY_REBOOT,
    REMEDY_INSPECT,
    REMEDY_REPLACE,
};

enum finding_state {
    FINDING_HISTORY,
    FINDING_SILENCED,
    FINDING_PROBATION, /* the cause has gone, but the finding has not cleared yet */
    FINDING_ACTIVE,
};

enum source {
    SOURCE_KERNEL_LOG,
    SOURCE_PCI,
    SOURCE_GPU_DRIVER,
    SOURCE_GPU_METRICS,
    SOURCE_PCIE, /* the first of the host reader's sources */
    SOURCE_NETWORK,
    SOURCE_MEMORY,
    SOURCE_DISKS,
    SOURCE_SENSORS,
    SOURCE_MOUNTS,
    SOURCE_SERVICES,
    SOURCE_COMMANDS, /* the last of them */
    SOURCE_AGENT,
    SOURCE_HISTORY, /* this and the later sources do not affect the status */
    SOURCE_KUBERNETES,
    SOURCE_DEVICE_PLUGIN,
    SOURCE_SLURM,
    SOURCE_JOBS,
    SOURCE_FLEET,
    SOURCE_COUNT,
};

enum coverage_state {
    COVERAGE_UNUSED, /* this run does not read the source */
    COVERAGE_OK,
    COVERAGE_ABSENT, /* no such hardware */
    COVERAGE_BLIND,
};

/* An operator's commands to the judge. */
enum operator_command_kind {
    OPERATOR_CLEAR,
    OPERATOR_SILENCE,
    OPERATOR_PAUSE,
    OPERATOR_RESUME,
    OPERATOR_ACCEPT,
};

/* The budget's decision on an inferred, unhealthy finding. */
enum approval {
    APPROVAL_UNASKED,
    APPROVAL_HELD_BACK,
    APPROVAL_COVERED, /* not counted: another finding already takes out as much */
    APPROVAL_GRANTED,
};

/* What other software on the node is doing to the GPU driver. */
enum driver_work {
    DRIVER_NO_WORK,
    DRIVER_INSTALLING, /* the driver may be absent */
    DRIVER_CHANGING,   /* it may be absent, and no process may keep it open */
};

enum repair_phase {
    PHASE_NONE,
    PHASE_WAITING,  /* for work to end, or for a repair slot */
    PHASE_CLAIMING, /* from here to PHASE_REBOOTING, the node holds a slot */
    PHASE_EVICTING,
    PHASE_RESETTING, /* this and the next count as attempts; the next is stronger */
    PHASE_REBOOTING,
    PHASE_PROVING, /* runs the proof command, and needs no slot */
};

/* The result of a phase's step. */
enum repair_result {
    RESULT_NONE,
    RESULT_DONE,
    RESULT_FAILED,
    RESULT_NOT_TAKEN,
};

enum proof {
    PROOF_NONE,
    PROOF_NEEDED,
    PROOF_FAILED,
    PROOF_PASSED,
};

extern const char *const approval_names[];
extern const char *const driver_work_names[];
extern const char *const operator_command_names[];
extern const char *const status_names[];
extern const char *const remedy_names[];
extern const char *const finding_state_names[];
extern const char *const source_names[];
extern const char *const coverage_state_names[];
extern const char *const repair_phase_names[], *const repair_result_names[], *const proof_names[];

static inline enum status status_worst(enum status a, enum status b)
{
    return a > b ? a : b;
}

static inline bool source_sets_status(enum source source)
{
    return source < SOURCE_HISTORY;
}

static inline bool source_is_host(enum source source)
{
    return source >= SOURCE_PCIE && source <= SOURCE_COMMANDS;
}

static inline bool approval_allows(enum approval approval)
{
    return approval >= APPROVAL_COVERED;
}

static inline bool finding_state_sets_status(enum finding_state state)
{
    return state >= FINDING_PROBATION;
}

static inline bool phase_holds_slot(enum repair_phase phase)
{
    return phase >= PHASE_CLAIMING && phase <= PHASE_REBOOTING;
}

static inline bool phase_is_attempt(enum repair_phase phase)
{
    return phase == PHASE_RESETTING || phase == PHASE_REBOOTING;
}

/* Whether the phase runs a command. The command must never run twice. */
static inline bool phase_is_step(enum repair_phase phase)
{
    return phase >= PHASE_RESETTING;
}
