/* SPDX-License-Identifier: Apache-2.0 */
/* nvml_metrics: in a probe's child, reads a GPU's profile straight from NVML. Nothing here fails
 * the probe: a metric that cannot be read says why. */
#pragma once

#include "catalog/nvidia/fields.h"
#include "read/nvidia/nvml_session.h"

/* One GPU being measured. */
struct metric_read {
    struct nvml_session *session;
    const struct measure_request *request;
    struct gpu_metrics *metrics;
    const struct gpu_model *model; /* may be NULL */
    uint64_t links;                /* a bit for each that is fitted */
    bool with_unjudged;
};

/* Follows a reading of the GPU's errors that found no fault. */
void nvml_session_measure(struct nvml_session *session, unsigned index,
                          const struct measure_request *request, struct metrics_slot *slot);

/* For the parts of this module. */
bool metric_read_wants(const struct metric_read *read, const struct field *field);
void metric_read_put(const struct metric_read *read, unsigned field, int code, double value);

/* Reads all that NVML gives by field number, in one call. */
void metric_read_fields(const struct metric_read *read);

/* Reads the rates that need two samples. The session keeps the first. */
void metric_read_traffic(const struct metric_read *read);
void metric_read_performance(const struct metric_read *read);
