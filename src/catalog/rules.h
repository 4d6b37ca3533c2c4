/* SPDX-License-Identifier: Apache-2.0 */
/* rules: every kind of finding, with its default verdict, its advice and the reason for both. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/observation.h"

enum rule_id {
    RULE_XID,
    RULE_SXID,
    RULE_GPU_LOST,
    RULE_GPU_REMOVED,
    RULE_GPU_INIT_FAILED,
    RULE_GPU_RESET_REQUIRED,
    RULE_GPU_POWER,
    RULE_GPU_DEVICE_ERROR,
    RULE_GPU_UNRESPONSIVE,
    RULE_GPU_UNLISTED,
    RULE_GPU_VANISHED,
    RULE_GPU_MISSING,
    RULE_GPU_ECC,
    RULE_GPU_REPAIR_PENDING,
    RULE_GPU_REMAP_FAILED,
    RULE_GPU_CONTAINED,
    RULE_GPU_RECOVERY_ACTION,
    RULE_GPU_PROBE_STUCK,
    RULE_GPU_COVERAGE,
    RULE_GPU_PCIE_REPLAYS,
    RULE_GPU_RETIRED_PAGES,
    RULE_GPU_SRAM_LIMIT,
    RULE_GPU_UNREPAIRABLE,
    RULE_GPU_SLOWDOWN,
    RULE_GPU_FABRIC_FAILED,
    RULE_GPU_FABRIC_DOWN,
    RULE_GPU_FABRIC_MANAGER,
    RULE_GPU_NVLINK_DOWN,
    RULE_DRIVER_MISMATCH,
    RULE_DRIVER_NOT_LOADED,
    RULE_DRIVER_FATAL,
    RULE_NVME_LOST,
    RULE_NVME_RESET,
    RULE_DISK_ERROR,
    RULE_FS_STOPPED,
    RULE_FS_ERROR,
    RULE_MEMORY_UNCORRECTED,
    RULE_MEMORY_CORRECTED,
    RULE_MCE_UNCORRECTED,
    RULE_MCE_RECOVERED,
    RULE_MCE_CORRECTED,
    RULE_PCIE_FATAL,
    RULE_PCIE_UNCORRECTED,
    RULE_PCIE_CORRECTED,
    RULE_NIC_FAILED,
    RULE_NIC_WARNING,
    RULE_NFS_OUTAGE,
    RULE_LUSTRE_OUTAGE,
    RULE_LUSTRE_BUG,
    RULE_HUNG_TASK,
    RULE_SOFT_LOCKUP,
    RULE_HARD_LOCKUP,
    RULE_PANIC,
    RULE_LOG_UNREAD,
    RULE_REPEAT_OFFENDER,
    RULE_OVERCOUNT,
    RULE_UNDERCOUNT,
    RULE_FS_STALL,
    RULE_BAD_CLIENT,
    RULE_STARVES_JOBS,
    RULE_PCIE_MISSING,
    RULE_PCIE_UNBOUND,
    RULE_PCIE_NARROWED,
    RULE_PCIE_NARROW,
    RULE_PCIE_ERROR_RATE,
    RULE_PORT_DOWN,
    RULE_PORT_SLOW,
    RULE_PORT_FLAPPING,
    RULE_PORT_ERRORS,
    RULE_MEMORY_MISSING,
    RULE_MEMORY_ERROR_RATE,
    RULE_CPU_MISSING,
    RULE_HOST_LIMIT,
    RULE_NVME_DEAD,
    RULE_SENSOR_ALARM,
    RULE_MOUNT_ABSENT,
    RULE_MOUNT_WRONG,
    RULE_MOUNT_READ_ONLY,
    RULE_MOUNT_FULL,
    RULE_MOUNT_INODES,
    RULE_MOUNT_STALLED,
    RULE_FILE_WRONG,
    RULE_PROCESS_MISSING,
    RULE_COMMAND_FAILED,
    RULE_COMMAND_BROKEN,
    RULE_NHC_DRAIN,
    RULE_HANDED_OVER,
    RULE_COUNT,
};

/* What ends a finding from the log, besides a new boot and a message of recovery. A driver
 * reload and a GPU reset also end any whose remedy is reset-gpu. */
enum {
    ENDED_BY_DRIVER_LOAD = 1 << 0,
    ENDED_BY_PROBE = 1 << 1, /* a tenant can provoke the message, so our own success outranks it */
};

struct rule {
    const char *name;
    const char *about; /* the first part of a subject, as in "gpu/0000:3b:00.0" */
    enum status status;
    enum remedy remedy;
    bool certain;
    enum source read_by; /* whose readings raise and end it, if not the log's or the probe's */
    unsigned ended_by;
    bool excused_at_start;  /* a driver that is still starting looks like this */
    bool excused_by_work;   /* so does one that is being installed or upgraded */
    bool latched;           /* only a person ends it */
    bool standing;          /* whatever raised it ends it, so it does not expire */
    int64_t fades_ms;       /* a check takes it to be over after this long without a repeat */
    bool learned;           /* it may rest on what the node has had, which an operator can accept */
    enum status past_limit; /* what more sightings in one boot than the limit make of it */

    /* A site may change these. With no unit there is no limit, and with 0 no window. */
    double limit;
    const char *unit;
    int64_t window_ms;

    const char *summary, *next_step, *clears, *basis;
};

extern const struct rule rules[RULE_COUNT];

/* Returns NULL for a name that is not built in. */
const struct rule *rule_find(const char *name);

const struct rule *rule_nearest(const char *name);
