/* SPDX-License-Identifier: Apache-2.0 */
/* nvml_metrics: in a probe's child, reads a GPU's profile straight from NVML. Nothing here fails
 * the probe: a metric that cannot be read says why. */
#pragma once

#include "catalog/nvidia/fields.h"
#include "read/nvidia/nvml_session.h"

/* One GPU being measured. */
struct gauging {
    struct series *series;
    const struct measure_request *request;
    struct gpu_metrics *metrics;
    const struct gpu_model *model; /* may be NULL */
    uint64_t links;                /* a bit for each that is fitted */
    bool with_unjudged;
};

/* Follows a reading of the GPU's errors that found no fault. */
void series_measure(struct series *series, unsigned index, const struct measure_request *request,
                    struct metrics_slot *slot);

/* For the parts of this module. */
bool gauging_wants(const struct gauging *gauging, const struct field *field);
void gauging_put(const struct gauging *gauging, unsigned field, int code, double value);

/* Reads all that NVML gives by field number, in one call. */
void gauging_read_fields(const struct gauging *gauging);

/* Reads the rates that take two samples, of which the series keeps the first. */
void gauging_read_traffic(const struct gauging *gauging);
void gauging_read_performance(const struct gauging *gauging);
