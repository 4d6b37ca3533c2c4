/* SPDX-License-Identifier: Apache-2.0 */
/* nvml_session: a probe's calls to NVML, as two series: one to the driver, and one to a GPU. The
 * caller finishes each series. */
#pragma once

#include "catalog/nvidia/nvml_codes.h"
#include "read/nvidia/nvml_api.h"
#include "read/nvidia/reader.h"

struct nvml_session {
    struct probe_series *series;
    int last_code; /* of the latest health call */
    struct nvml_device *_Atomic device;

    /* For the metrics: values that the health reading also gets, and each rate's last sample. */
    struct reading celsius, rows_corrected, rows_uncorrected;
    int rows_code, fabric_code, mig_code;
    enum probe_depth unmeasured; /* the greatest depth since the metrics were last read */
    struct reading traffic_kib[GPU_LINKS_MAX];
    int64_t traffic_ms;
    struct nvml_sample *samples[2];
    bool has_sample;
};

extern struct nvml_api nvml; /* filled in by nvml_list_gpus() */

/* Makes a call whose failure does not affect health. Its value is NVML's code. */
#define NVML_SESSION_TRY(session, name, ...)            \
    (probe_series_begin_call((session)->series, #name), \
     nvml.name ? nvml.name(__VA_ARGS__) : NVML_CODE_FUNCTION_NOT_FOUND)

/* `library` is a handle from dlopen(). */
void nvml_api_load(struct nvml_api *api, void *library);

/* Whether the code means a failure, and not only a missing feature. */
bool nvml_is_failure(int code);

/* Whether a call that gave this code is worth making again. If so, it pauses first. */
bool nvml_should_retry(int code);

struct reading nvml_field_value(const struct nvml_field *field);

/* The session of a GPU that nvml_read_gpu() has read. */
struct nvml_session *nvml_session_of(unsigned index);

/* Reads the NVLinks, the fabric and the MIG mode. A failed call does not fail the probe: the judge
 * decides whether it matters. */
void nvml_session_read_links(struct nvml_session *session, struct driver_gpu *gpu);

/* Has nvml_await_event() register this GPU for events, unless it has done so. Never blocks. */
void nvml_events_add(unsigned index, struct nvml_device *device);

/* On entry `*count` is the size of `processes`; on return, how many there are. Returns NVML's
 * code. */
int nvml_session_list_processes(struct nvml_session *session, unsigned *count,
                                struct nvml_process *processes);
