/* SPDX-License-Identifier: Apache-2.0 */
#include "read/nvidia/nvml.h"

#include "read/nvidia/nvml_metrics.h"

enum {
    EVENT_WAIT_MS = 60000
};

/* A process loads NVML once, so it has one of each. */
static struct nvml_api api;
static struct nvml_session gpus[GPUS_MAX];
static struct nvml_event_set *_Atomic events;

unsigned nvml_list_gpus(struct probe_series *series, const struct library_search *library)
{
    return nvml_session_read_driver(&(struct nvml_session){&api, series}, library);
}

void nvml_read_gpu(struct probe_series *series, unsigned index, const struct probe_request *request)
{
    if (series->progress.last.result.end == PROBE_UNSTARTED)
        gpus[index] = (struct nvml_session){&api, series};
    nvml_session_read_gpu(&gpus[index], index, request, events);
}

void nvml_measure_gpu(unsigned index, const struct measure_request *request,
                      struct metrics_slot *slot)
{
    nvml_session_measure(&gpus[index], index, request, slot);
}

bool nvml_listen(struct probe_series *series)
{
    struct nvml_event_set *made = NULL;
    if (!api.nvmlEventSetCreate || !api.nvmlEventSetWait_v2)
        return false;
    probe_series_begin_call(series, "nvmlEventSetCreate");
    if (api.nvmlEventSetCreate(&made) != NVML_CODE_SUCCESS)
        return false;
    events = made;
    return true;
}

bool nvml_await_event(struct probe_notice *out, unsigned *out_index)
{
    struct nvml_event event = {0};
    if (api.nvmlEventSetWait_v2(events, &event, EVENT_WAIT_MS) != NVML_CODE_SUCCESS)
        return false;
    out->kind = event.type == NVML_API_EVENT_XID ? NOTICE_ERROR : NOTICE_EVENT;
    out->code = (uint32_t)event.data;
    *out_index = 0;
    while (*out_index < GPUS_MAX && gpus[*out_index].device != event.device)
        ++*out_index;
    return true;
}
