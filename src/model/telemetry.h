/* SPDX-License-Identifier: Apache-2.0 */
/* telemetry: one reading of a node's GPU metrics, from the driver, an exporter or a saved scrape.
 * catalog/gpu/fields.h gives each field's id and unit. */
#pragma once

#include "model/gpu_snapshot.h"

enum {
    GPU_METRICS_MAX = 224,
    OTHER_ERRORS_MAX = 16,
};

/* Each profile includes the earlier ones. */
enum profile {
    PROFILE_BASELINE,
    PROFILE_EXTENDED_HEALTH,
    PROFILE_DEEP_DIAGNOSTICS,
    PROFILE_NONE, /* for a known field that is not collected */
};

enum telemetry_origin {
    FROM_DRIVER,
    FROM_EXPORTER,
    FROM_SAVED_SCRAPE,
    FROM_EXCERPT, /* a few lines of a scrape, found in a log */
};

/* A field that a scrape lacks has no metric at all. */
enum metric_state {
    METRIC_READ,
    METRIC_UNSUPPORTED, /* the driver says that this GPU does not have it */
    METRIC_NO_CALL,     /* the driver is too old to have the call */
    METRIC_PENDING,     /* a rate that has only its first sample */
    METRIC_REFUSED,     /* the driver refused the read, or it failed */
};

struct metric {
    unsigned field;
    enum metric_state state;
    double value;
};

struct gpu_metrics {
    struct pci_address pci; /* old exporters give none */
    char uuid[GPU_UUID_SIZE], model[GPU_MODEL_SIZE];
    uint32_t index;
    bool has_partitions;
    size_t count;
    struct metric metrics[GPU_METRICS_MAX];
    uint16_t other_errors[OTHER_ERRORS_MAX]; /* from merged saved scrapes; padded with 0 */
};

/* A zeroed struct has no GPUs. */
struct telemetry {
    enum telemetry_origin origin;
    char error[200]; /* why there is no reading at all */
    struct gpu_metrics *gpus;
    size_t gpu_count;
    enum gpu_vendor_id vendor;
};

extern const char *const profile_names[];

/* Converts a value to a counter or a bitmask. Returns 0 if it is out of range or NaN. */
static inline uint64_t metric_count(double value)
{
    return value > 0 && value < 0x1p63 ? (uint64_t)value : 0;
}

/* Returns NULL if there is none. */
const struct metric *gpu_metrics_find(const struct gpu_metrics *gpu, unsigned field);

/* Returns NaN unless the field was read. */
double gpu_metrics_value(const struct gpu_metrics *gpu, unsigned field);

/* Replaces any earlier metric of that field. Drops a new metric if the array is full. */
void gpu_metrics_put(struct gpu_metrics *gpu, struct metric metric);

/* The result is zeroed, and is valid until the next GPU is added. */
struct gpu_metrics *telemetry_add_gpu(struct telemetry *telemetry);

/* Compares UUIDs if both are known, and otherwise addresses. Returns NULL if there is none. */
struct gpu_metrics *telemetry_find_gpu(const struct telemetry *telemetry, const char *uuid,
                                       const struct pci_address *pci);

struct telemetry telemetry_copy(const struct telemetry *telemetry);

/* Returns a copy of `first`, with its missing values filled in from `second`. If `first` has no
 * GPUs, returns a copy of `second`. */
struct telemetry telemetry_join(const struct telemetry *first, const struct telemetry *second);

/* Changes when the reading changes. The order of a GPU's metrics does not matter. */
uint64_t telemetry_hash(const struct telemetry *telemetry);

void telemetry_clear(struct telemetry *telemetry);
