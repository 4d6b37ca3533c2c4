/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/device_plugin/devices.h"

const struct gpu_state *devices_find_gpu(const struct node_state *state, const char *id)
{
    const char *replica = strstr(id, "::");
    struct span uuid = replica ? (struct span){id, replica} : span_of(id);

    for (const struct gpu_state *gpu = state->gpus; gpu < state->gpus + state->gpu_count; gpu++) {
        if (gpu->uuid[0] && span_equals(uuid, gpu->uuid))
            return gpu;
        for (size_t i = 0; i < gpu->partitions.count; i++)
            if (gpu->partitions.hashes[i] == partition_hash(uuid))
                return gpu;
    }
    return NULL;
}
