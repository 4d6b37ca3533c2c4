/* SPDX-License-Identifier: Apache-2.0 */
/* Receives NVML's events. In driver 580, a wait holds a lock that all event sets share. A
 * registration from another thread uses a whole core until that wait ends, so one thread does both.
 *
 * Errors are ignored: if a GPU or driver lacks events, the regular readings find the faults. */
#include "read/nvidia/nvml_session.h"

enum {
    WAIT_MS = 60000,
    SHORT_WAIT_MS = 1000, /* while a GPU has yet to be registered */
};

static struct nvml_event_set *events;
static struct nvml_device *_Atomic added[GPUS_MAX];
static struct nvml_device *registered[GPUS_MAX];

bool nvml_listen(struct probe_series *series)
{
    if (!nvml.nvmlEventSetCreate || !nvml.nvmlDeviceGetSupportedEventTypes ||
        !nvml.nvmlDeviceRegisterEvents || !nvml.nvmlEventSetWait_v2)
        return false;
    probe_series_begin_call(series, "nvmlEventSetCreate");
    return nvml.nvmlEventSetCreate(&events) == NVML_CODE_SUCCESS;
}

void nvml_events_add(unsigned index, struct nvml_device *device)
{
    added[index] = device;
}

static void register_gpu(struct nvml_device *device)
{
    const unsigned long long wanted = NVML_API_EVENT_XID | NVML_API_EVENT_DOUBLE_BIT |
                                      NVML_API_EVENT_MIG_CHANGE | NVML_API_EVENT_RETIREMENT |
                                      NVML_API_EVENT_RETIREMENT_FAILED |
                                      NVML_API_EVENT_UNAVAILABLE | NVML_API_EVENT_RECOVERY_ACTION;
    unsigned long long offered = 0;
    if (nvml.nvmlDeviceGetSupportedEventTypes(device, &offered) == NVML_CODE_SUCCESS &&
        (offered & wanted))
        nvml.nvmlDeviceRegisterEvents(device, offered & wanted, events);
}

/* Returns whether all the GPUs have been added. */
static bool register_added_gpus(unsigned count)
{
    bool has_all = true;
    for (unsigned i = 0; i < count; i++) {
        struct nvml_device *device = added[i];
        if (device != registered[i])
            register_gpu(device);
        registered[i] = device;
        has_all &= device != NULL;
    }
    return has_all;
}

bool nvml_await_event(unsigned count, struct probe_notice *out, unsigned *out_index)
{
    unsigned wait_ms = register_added_gpus(count) ? WAIT_MS : SHORT_WAIT_MS;
    struct nvml_event event = {0};
    if (nvml.nvmlEventSetWait_v2(events, &event, wait_ms) != NVML_CODE_SUCCESS)
        return false;
    out->kind = event.type == NVML_API_EVENT_XID ? NOTICE_ERROR : NOTICE_EVENT;
    out->code = (uint32_t)event.data;
    *out_index = 0;
    while (*out_index < GPUS_MAX && registered[*out_index] != event.device)
        ++*out_index;
    return true;
}
