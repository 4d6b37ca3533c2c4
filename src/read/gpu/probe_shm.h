/* SPDX-License-Identifier: Apache-2.0 */
/* probe_shm: the memory that a probe's child shares with its parent. Any call to the driver can
 * hang, so before each call the child writes its results so far and the call's name. The parent can
 * read them at any time, and does not need to wake for each call. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "model/telemetry.h"

#define EARLIER_PROBE_CALL "an earlier probe's call"

union probe_record {
    struct probe_result result; /* the first member of both structs below */
    struct driver_info driver;
    struct driver_gpu gpu;
};

struct probe_progress {
    int64_t call_began_ms;   /* on the uptime clock; 0 between series of calls */
    union probe_record now;  /* as the call began */
    union probe_record last; /* as the last series ended */
};

struct probe_shm_slot {
    atomic_uint version; /* odd while it is being written */
    struct probe_progress progress;
};

#define SERIAL_IN_PROGRESS UINT32_MAX

/* After it sets `serial`, the child does not change the slot until a new serial is requested. */
struct metrics_slot {
    atomic_uint serial;
    size_t user_count;
    pid_t users[64];
    struct gpu_metrics metrics;
};

struct probe_shm {
    enum gpu_vendor_id vendor;
    struct probe_shm_slot driver, gpus[GPUS_MAX];
    struct metrics_slot metrics[GPUS_MAX];
};

struct measure_request {
    unsigned serial; /* 0 for none. A GPU is measured once for each */
    enum profile profile;
    bool whole; /* all of the profile, and not only what sickbay gpus shows */
    /* Also read the fields that no built-in rule uses and sickbay gpus does not show. If false,
     * they are read only after a round of DEPTH_IDENTITY. */
    bool unjudged;
    bool performance; /* also read the profiling metrics */
    bool users;
};

/* How much a round reads. Each level includes the earlier ones. Other values stay as they were. */
enum probe_depth {
    DEPTH_LIVE,     /* one reading that reaches the device */
    DEPTH_ERRORS,   /* the recovery action, the ECC count and remapped rows */
    DEPTH_HEALTH,   /* the other pending repairs, the links and the fabric */
    DEPTH_IDENTITY, /* its handle, address, UUID and name */
};

struct probe_request {
    enum probe_depth depth;
    bool listen;                    /* forward the driver's events from now on */
    bool partitions;                /* list the partitions too */
    struct measure_request measure; /* needs DEPTH_ERRORS */
    bool takes_over;                /* from a working probe: do not wait for the lock */
};

enum notice_kind {
    NOTICE_RESULTS, /* the shared memory has changed */
    NOTICE_ERROR,   /* the driver's event with an error code */
    NOTICE_EVENT,   /* any other: a reading has changed */
};

struct probe_notice {
    enum notice_kind kind;
    struct pci_address pci;
    uint32_t code;
};

/* In the child: a series of calls to the driver, or to one GPU. */
struct probe_series {
    struct probe_shm_slot *slot;
    struct probe_progress progress;
    struct probe_result failure; /* its code is 0 until a call fails */
    bool started;                /* the driver, or the GPU, has started */
};

/* Writes to the shared memory that a call which can block is about to begin. */
void probe_series_begin_call(struct probe_series *series, const char *name);

void probe_series_finish(struct probe_series *series);

/* Each slot has one writer at a time. */
static inline void probe_shm_post(struct probe_shm_slot *slot,
                                  const struct probe_progress *progress)
{
    atomic_fetch_add(&slot->version, 1);
    atomic_thread_fence(memory_order_release);
    slot->progress = *progress;
    atomic_fetch_add(&slot->version, 1);
}

/* Fails if the slot is being written. The writer may have been killed at that point. */
static inline bool probe_shm_read(const struct probe_shm_slot *slot, struct probe_progress *out)
{
    for (int tries = 0; tries < 100; tries++) {
        unsigned version = atomic_load(&slot->version);
        *out = slot->progress;
        atomic_thread_fence(memory_order_acquire);
        if (version % 2 == 0 && version == atomic_load(&slot->version))
            return true;
    }
    return false;
}
