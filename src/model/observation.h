/* SPDX-License-Identifier: Apache-2.0 */
/* observation: one thing that a source saw, before any policy. Its pointers are borrowed for
 * the call that delivers it. */
#pragma once

#include "model/enums.h"
#include "model/host_items.h"
#include "model/repair.h"
#include "model/telemetry.h"

enum {
    NODE_NAME_SIZE = 256,
    RULE_NAME_SIZE = 40,
    SUBJECT_SIZE = 80,
    FINDING_ID_SIZE = 144,
    ERROR_CODE_MAX = 99999,
};

/* Boots are numbered upwards from BOOT_FIRST. */
enum {
    BOOT_EARLIER = 0, /* some boot before the present one */
    BOOT_FIRST = 1,
};

enum observation_kind {
    OBSERVED_TICK, /* only that it is now time_ms */
    OBSERVED_BOOT, /* `boot` has begun, so the ones before it are over */
    OBSERVED_DRIVER_LOAD,
    OBSERVED_COVERAGE,
    OBSERVED_GPU_UUID,
    OBSERVED_GPU_ERROR,
    OBSERVED_SWITCH_ERROR,
    OBSERVED_MESSAGE,
    OBSERVED_GPU_SNAPSHOT,
    OBSERVED_WATCH, /* the agent or a check with history has started, or settings changed */
    OBSERVED_COMMAND,
    OBSERVED_MARK, /* the scheduler holds the one in `text` */
    OBSERVED_APPROVAL,
    OBSERVED_DRIVER_WORK,
    OBSERVED_TELEMETRY,
    OBSERVED_HOST_ITEMS,
    OBSERVED_REPAIR, /* for the cause in `text` */
    OBSERVED_DRILL,
    OBSERVED_ALLOCATABLE,
    OBSERVED_JOBS,          /* `text` is the evidence of the job that it names */
    OBSERVED_STARVATION,    /* likewise; two checks have found that job starved by a process outside
                               any job */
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

/* The same, of a switch that links GPUs. */
struct switch_error_seen {
    struct pci_address pci;
    uint32_t code;
    enum error_wording wording;
    enum gpu_vendor_id vendor;
};

struct message_seen {
    const char *rule;
    char subject[SUBJECT_SIZE];
    bool recovered;        /* the message says that the fault is over */
    bool kept_over_reboot; /* the hardware keeps it, and the next kernel prints it as it starts */
    bool stops_kernel;     /* a kernel that met the error itself would have panicked */
    bool gave_up;          /* the kernel makes no further attempt to recover */
    int64_t logged_uptime_ms; /* as its line gives it, or 0 */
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
    bool state_is_new;                   /* nothing was remembered */
    int64_t ticked_ms, ticked_uptime_ms; /* the last tick before it, which may not be on record */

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

struct observation {
    enum observation_kind kind;
    const char *node;
    uint32_t boot;
    enum source source;
    int64_t time_ms; /* may be TIME_UNKNOWN */
    uint64_t count;  /* how many events this stands for; 0 for a further line about one */
    bool drill;
    int64_t uptime_ms; /* the boot clock as it was judged; 0 on a node that is not watched */
    int64_t gap_ms;    /* of a reading: since its source's last, which may not be on record */

    /* One event can appear in kern.log, the journal and dmesg. `telling` numbers each file or
     * section, and `retold` says that this one may repeat an earlier one. */
    uint32_t segment;
    bool may_repeat;

    struct span text; /* the evidence, as it came */
    union {
        struct coverage_seen coverage;
        struct gpu_uuid_seen gpu;
        struct gpu_error_seen error;
        struct switch_error_seen switch_error;
        struct message_seen message;
        const struct gpu_snapshot *snapshot;
        const struct telemetry *telemetry;
        const struct host_items *items;
        struct watch_seen watch; /* also of a tick, on a node that is not watched */
        struct operator_command command;
        struct mark_seen mark;
        struct approval_seen budget;
        enum driver_work driver_work;
        struct repair_seen repair;
        bool history_outlasts_boot; /* for OBSERVED_REPAIR_RUNNER */
        struct device_count_seen device_count;
        struct jobs_seen jobs;
        int64_t drill_for_ms; /* 0 ends it */
    };

    /* A line with an impossible date or an unknown zone has no time_ms. This still puts it in order
     * among the log's other lines, and is never shown or stored. */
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

/* Where a source delivers what it sees. */
struct observer {
    void (*observe)(void *context, const struct observation *observation);
    void *context;
};
