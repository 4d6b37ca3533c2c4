/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_snapshot: one reading of a node's GPUs, from the PCI bus and from the driver. */
#pragma once

#include "model/pci.h"

enum {
    GPUS_MAX = 64,
    GPU_UUID_SIZE = 48,
    GPU_SERIAL_SIZE = 32,
    GPU_PARTITIONS_MAX = 8, /* of one GPU */
    GPU_MODEL_SIZE = 64,
    GPU_LINKS_MAX = 36, /* of one GPU */
};

/* A node with no GPU uses the first. */
enum gpu_vendor_id {
#define GPU_BACKEND(id, ...) id,
#include "model/gpu_backends.def"
#undef GPU_BACKEND
    GPU_VENDOR_COUNT,
};

enum gpu_binding {
    BOUND_TO_NOTHING,
    BOUND_TO_DRIVER,
    BOUND_ELSEWHERE, /* such as vfio-pci or nouveau; not probed */
};

struct bus_gpu {
    struct pci_address pci;
    enum gpu_binding binding;
};

/* How a series of driver calls ended. */
enum probe_end {
    PROBE_UNSTARTED,
    PROBE_IN_CALL, /* `call` has not returned */
    PROBE_FAILED,  /* `call` returned `code` */
    PROBE_DONE,
};

struct probe_result {
    enum probe_end end;
    int code; /* from the driver's library */
    char call[48];
    bool is_starting; /* the call may have to start GPUs, or wait for them to stop */
};

/* A value that may be unknown. An unknown value must not be taken for zero. */
struct reading {
    bool known;
    uint64_t value;
};

static inline bool reading_is_raised(struct reading reading)
{
    return reading.known && reading.value > 0;
}

/* A partition's UUID does not identify its GPU, so each GPU keeps hashes of its partitions'
 * UUIDs. */
struct gpu_partitions {
    bool known;
    size_t count;
    uint64_t hashes[GPU_PARTITIONS_MAX];
};

static inline uint64_t partition_hash(struct span uuid)
{
    return span_hash(uuid) >> 1; /* to fit a signed JSON integer */
}

struct driver_gpu {
    struct probe_result result;
    bool reached; /* at least one call reached the device */
    struct pci_address pci;
    char uuid[GPU_UUID_SIZE];
    char serial[GPU_SERIAL_SIZE]; /* of its board; empty if unknown */
    char model[GPU_MODEL_SIZE];
    struct reading device_number;   /* that its device file ends in; not its index in the list */
    struct reading ecc_uncorrected; /* since the driver loaded */
    struct reading remap_pending, remap_failed, retirement_pending;
    struct reading channel_repair_pending, compute_repair_pending;
    bool repairs_refused; /* the call for those two failed */
    struct reading recovery_action;
    bool training;                        /* its links have not yet joined their fabric */
    struct reading fabric;                /* the vendor's number for the fabric state */
    uint32_t fabric_mask, fabric_summary; /* its health, once it has joined */
    uint64_t links_fitted, links_up;      /* a bit for each link to a GPU or switch */
    bool is_partitioned;
    struct reading links_code; /* the library's return code for the last three */
    struct gpu_partitions partitions;
};

struct driver_info {
    struct probe_result result;
    char load_error[200]; /* why the library could not be used at all */
    char version[32];
    uint32_t gpu_count;
};

struct gpu_snapshot {
    char bus_error[200]; /* why the bus could not be read */
    struct bus_gpu on_bus[GPUS_MAX];
    size_t on_bus_count;
    enum gpu_vendor_id vendor; /* of those GPUs */
    size_t amd_count;          /* AMD's compute GPUs, which are not in that list */

    struct driver_info driver;
    struct driver_gpu listed[GPUS_MAX]; /* driver.gpu_count of them, in the driver's order */
    bool probe_died;                    /* during a call; otherwise such a call is hung */
    int64_t timeout_ms;

    /* How many GPU device files this process may open. A job or container gets only its own. */
    struct reading device_files;
    bool lacks_unified_memory; /* the driver is loaded without the modules that use it */
};

struct codec;
void reading_code(const struct codec *codec, const char *key, struct reading *reading);
void gpu_partitions_code(const struct codec *codec, struct gpu_partitions *partitions);
void gpu_snapshot_code(const struct codec *codec, struct gpu_snapshot *snapshot);

bool gpu_snapshot_driver_lists(const struct gpu_snapshot *snapshot, const struct pci_address *pci);
bool gpu_snapshot_bus_shows(const struct gpu_snapshot *snapshot, const struct pci_address *pci);
size_t gpu_snapshot_count_bound(const struct gpu_snapshot *snapshot, enum gpu_binding binding);

/* Whether at least one call has not returned, and all such calls are starting the driver. */
bool gpu_snapshot_awaits_start(const struct gpu_snapshot *snapshot);

/* Changes when the snapshot changes. */
uint64_t gpu_snapshot_hash(const struct gpu_snapshot *snapshot);
