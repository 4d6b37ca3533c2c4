/* SPDX-License-Identifier: Apache-2.0 */
/* observation: one input to the judge, before any policy is applied. Its pointers are valid only
 * during the call that delivers it. */
#pragma once

#include "model/enums.h"
#include "model/host_items.h"
#include "model/telemetry.h"

enum {
    NODE_NAME_SIZE = 256,
    RULE_NAME_SIZE = 40,
    SUBJECT_SIZE = 80,
    FINDING_ID_SIZE = 144,
    ERROR_CODE_MAX = 99999,
    ATTEMPTS_MAX = 2, /* repair attempts */
};

/* Boots are numbered upwards from BOOT_FIRST. */
enum {
    BOOT_EARLIER = 0, /* some boot before the present one */
    BOOT_FIRST = 1,
};

enum observation_kind {
    OBSERVED_TICK, /* time has passed, and is now time_ms */
    OBSERVED_BOOT, /* `boot` has started, so all earlier boots have ended */
    OBSERVED_DRIVER_LOAD,
    OBSERVED_COVERAGE,
    OBSERVED_GPU_UUID,
    OBSERVED_GPU_ERROR,
    OBSERVED_SWITCH_ERROR,
    OBSERVED_MESSAGE,
    OBSERVED_GPU_SNAPSHOT,
    OBSERVED_WATCH, /* the agent or a check with history has started, or settings changed */
    OBSERVED_COMMAND,
    OBSERVED_MARK, /* `text` is a mark that was found in the scheduler */
    OBSERVED_APPROVAL,
    OBSERVED_DRIVER_WORK,
    OBSERVED_TELEMETRY,
    OBSERVED_HOST_ITEMS,
    OBSERVED_REPAIR, /* `text` is the cause of the repair */
    OBSERVED_DRILL,
    OBSERVED_ALLOCATABLE,
    OBSERVED_JOBS,          /* `text` is the evidence for the job that it names */
    OBSERVED_STARVATION,    /* a process outside any job starves that job, in two checks */
    OBSERVED_REPAIR_RUNNER, /* an agent is running, which can repair the node */
};

struct coverage_seen {
    enum coverage_state state; /* explained by the observation's text */
    bool partial;              /* its oldest part has been overwritten */
};

struct gpu_uuid_seen {
    struct pci_address pci;
    char uuid[GPU_UUID_SIZE];
};

/* An error that a GPU's driver reports by a numeric code. */
struct gpu_error_seen {
    struct pci_address pci;
    uint32_t code;
    uint32_t pid; /* 0 when not known */
    uint32_t link;
    uint32_t words[7]; /* further values in its line, which the vendor's judge decodes */
    size_t word_count;
    uint32_t cause; /* the code of an earlier error that it names; or 0 */
    enum gpu_vendor_id vendor;
};

enum error_wording {
    SAYS_NOTHING,
    SAYS_NON_FATAL,
    SAYS_FATAL,
};

/* The same, for a switch that links GPUs. */
struct switch_error_seen {
    struct pci_address pci;
    uint32_t code;
    enum error_wording wording;
    enum gpu_vendor_id vendor;
};

struct message_seen {
    const char *rule;
    char subject[SUBJECT_SIZE];
    bool recovered;           /* the message reports that the fault has ended */
    bool kept_over_reboot;    /* the hardware stores it, and the next kernel prints it at boot */
    bool stops_kernel;        /* the kernel that had the error would have panicked */
    bool gave_up;             /* the kernel makes no further attempt to recover */
    int64_t logged_uptime_ms; /* the line's timestamp, or 0 */
};

/* What takes the readings of a live node. */
enum watcher {
    WATCHER_AGENT,
    WATCHER_CHECKS,    /* checks that share a history */
    WATCHER_ONE_CHECK, /* a check that saves nothing */
};

struct watch_seen {
    bool rebooted;
    struct reading since_boot_ms;

    /* Only for a replay. The observation's text then has the hashes of config/settings_hash.h. */
    bool state_is_new;                   /* there was no saved state */
    int64_t ticked_ms, ticked_uptime_ms; /* the previous tick, which may not be stored */

    enum watcher watcher;
    bool history_lost; /* the node had a saved state, and no copy of it is left */
};

struct operator_command {
    enum operator_command_kind kind;
    char target[FINDING_ID_SIZE]; /* a rule, a subject or a finding's id; may be empty */
    int64_t for_ms;
};

struct mark_seen {
    bool of_earlier_boot;
};

struct approval_seen {
    char rule[RULE_NAME_SIZE], subject[SUBJECT_SIZE];
    uint32_t code;
    enum approval approval;
};

struct repair_seen {
    enum repair_phase phase;   /* the phase that starts or continues */
    enum repair_result result; /* of the phase that ends */
    enum proof proof;
    uint64_t gpus; /* to reset: bit i is the node's GPU i */
};

/* The GPU devices in the status of the Kubernetes Node. */
struct device_count_seen {
    bool known;      /* the Node has been read */
    bool advertised; /* by a device plugin that has not been stopped on purpose */
    uint64_t capacity, allocatable;
};

/* One check of the node's Slurm jobs. */
struct jobs_seen {
    uint32_t known, stalled;       /* numbers of jobs */
    bool mount_hangs;              /* for our own probe too */
    char job[64], filesystem[256]; /* of one stalled or starved job; may be empty */
};

/* Whether `count` of the `known` jobs are enough to suspect a common cause. */
static inline bool jobs_are_most(size_t count, size_t known)
{
    return count >= 2 && count * 2 > known;
}

struct observation {
    enum observation_kind kind;
    const char *node;
    uint32_t boot;
    enum source source;
    int64_t time_ms; /* may be TIME_UNKNOWN */
    uint64_t count;  /* the number of events; 0 for another line about the same event */
    bool drill;
    int64_t uptime_ms; /* the boot clock when it was judged; 0 if the node is not watched */
    int64_t gap_ms;    /* time since the source's last reading, which may not be stored */

    /* One event can appear in kern.log, the journal and dmesg. `segment` numbers each file or
     * section. `may_repeat` is set if this segment may contain events of an earlier one. */
    uint32_t segment;
    bool may_repeat;

    struct span text; /* the raw evidence */
    union {
        struct coverage_seen coverage;
        struct gpu_uuid_seen gpu;
        struct gpu_error_seen error;
        struct switch_error_seen switch_error;
        struct message_seen message;
        const struct gpu_snapshot *snapshot;
        const struct telemetry *telemetry;
        const struct host_items *items;
        struct watch_seen watch; /* also for a tick, if the node is not watched */
        struct operator_command command;
        struct mark_seen mark;
        struct approval_seen budget;
        enum driver_work driver_work;
        struct repair_seen repair;
        bool history_outlasts_boot; /* for OBSERVED_REPAIR_RUNNER */
        struct device_count_seen device_count;
        struct jobs_seen jobs;
        int64_t drill_for_ms; /* 0 ends the drill */
    };

    /* An approximate time for a line that has an invalid date or an unknown zone, and so no
     * time_ms. It is used only to order lines, and is never shown or stored. */
    int64_t rough_ms;
};

static inline int64_t observation_order_ms(const struct observation *seen)
{
    return seen->time_ms ? seen->time_ms : seen->rough_ms;
}

/* Whether it is a reading of the node's state, and not an event. */
static inline bool observation_is_reading(const struct observation *seen)
{
    return seen->kind == OBSERVED_GPU_SNAPSHOT || seen->kind == OBSERVED_TELEMETRY ||
           seen->kind == OBSERVED_HOST_ITEMS;
}

/* The callback that receives a source's observations. */
struct observer {
    void (*observe)(void *context, const struct observation *observation);
    void *context;
};
