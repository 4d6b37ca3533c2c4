/* SPDX-License-Identifier: Apache-2.0 */
/* Reads a GPU's NVLinks, their fabric, and the MIG mode, which turns them off. */
#include "base/mem.h"
#include "catalog/nvidia/fields.h"
#include "read/nvidia/nvml_session.h"

static bool is_too_old(int code)
{
    return code == NVML_CODE_FUNCTION_NOT_FOUND || code == NVML_CODE_ARGUMENT_VERSION_MISMATCH;
}

/* Version 2 is version 3 without the summary. The oldest call has no mask either. */
static int ask_fabric(struct nvml_session *session, struct nvml_fabric_v3 *out)
{
    static const unsigned versions[] = {NVML_API_FABRIC_V3, NVML_API_FABRIC_V2};
    for (size_t i = 0; i < ARRAY_LEN(versions); i++) {
        *out = (struct nvml_fabric_v3){versions[i]};
        int code = NVML_SESSION_TRY(session, nvmlDeviceGetGpuFabricInfoV, session->device, out);
        if (!is_too_old(code))
            return code;
    }
    struct nvml_fabric old = {0};
    int code = NVML_SESSION_TRY(session, nvmlDeviceGetGpuFabricInfo, session->device, &old);
    *out = (struct nvml_fabric_v3){.status = old.status, .state = old.state};
    return code;
}

/* For a GPU whose registration ended as "not supported". The driver reports that for a GPU that it
 * has marked degraded, but also for a GPU that it never tried to register. */
static bool needs_no_fabric(struct nvml_session *session, const struct driver_gpu *gpu)
{
    unsigned mode = 0;
    return gpu->is_partitioned || (NVML_SESSION_TRY(session, nvmlDeviceGetVirtualizationMode,
                                                    session->device, &mode) == 0 &&
                                   mode == NVML_API_VGPU_HOST);
}

static void take_fabric(struct nvml_session *session, const struct nvml_fabric_v3 *fabric,
                        struct driver_gpu *gpu)
{
    unsigned state = session->fabric_code ? FABRIC_NONE : fabric->state;
    if (state == NVML_API_FABRIC_COMPLETED && fabric->status != NVML_CODE_SUCCESS)
        state = fabric->status == NVML_CODE_NOT_SUPPORTED && needs_no_fabric(session, gpu)
                    ? FABRIC_NONE
                    : FABRIC_FAILED;
    gpu->training = state == NVML_API_FABRIC_TRAINING;
    gpu->fabric = (struct reading){!session->fabric_code, state};
    gpu->fabric_mask = state == FABRIC_UP ? fabric->mask : 0;
    gpu->fabric_summary = state == FABRIC_UP ? fabric->summary : 0;
}

static void add_link(struct driver_gpu *gpu, unsigned link, bool up)
{
    gpu->links_fitted |= UINT64_C(1) << link;
    gpu->links_up |= (uint64_t)up << link;
}

/* One call gives every link's state; older drivers need one for each. A link that sleeps to save
 * power is up. Returns the code of a failure, or 0. */
static int read_states(struct nvml_session *session, struct driver_gpu *gpu)
{
    struct nvml_field states[GPU_LINKS_MAX];
    for (unsigned link = 0; link < GPU_LINKS_MAX; link++)
        states[link] =
            (struct nvml_field){NVML_API_FIELD_LINK_STATE, link, .code = NVML_CODE_NOT_SUPPORTED};
    gpu->links_fitted = gpu->links_up = 0;

    int code =
        NVML_SESSION_TRY(session, nvmlDeviceGetFieldValues, session->device, GPU_LINKS_MAX, states);
    for (unsigned link = 0; !code && link < GPU_LINKS_MAX; link++) {
        struct reading state = nvml_field_value(&states[link]);
        if (state.known)
            add_link(gpu, link, state.value != NVML_API_LINK_INACTIVE);
    }
    if (gpu->links_fitted)
        return 0;

    for (unsigned link = 0, active = 0; link < GPU_LINKS_MAX; link++) {
        int old_code =
            NVML_SESSION_TRY(session, nvmlDeviceGetNvLinkState, session->device, link, &active);
        if (nvml_is_failure(old_code))
            return old_code;
        if (old_code)
            break;
        add_link(gpu, link, active);
    }
    return !gpu->links_fitted && nvml_is_failure(code) ? code : 0;
}

/* The order matters. The links are read after the fabric, so their states are not older than the
 * fabric's. The MIG mode is read last, so it explains any links that MIG has just turned off. */
void nvml_session_read_links(struct nvml_session *session, struct driver_gpu *gpu)
{
    struct nvml_fabric_v3 fabric;
    session->fabric_code = ask_fabric(session, &fabric);
    int code = read_states(session, gpu);

    unsigned mode = 0, mode_after_reset = 0;
    session->mig_code =
        NVML_SESSION_TRY(session, nvmlDeviceGetMigMode, session->device, &mode, &mode_after_reset);
    gpu->is_partitioned = !session->mig_code && mode;
    if (!code && !gpu->links_up && nvml_is_failure(session->mig_code))
        code = session->mig_code;
    gpu->links_code = (struct reading){true, (uint64_t)code};
    take_fabric(session, &fabric, gpu);
}
