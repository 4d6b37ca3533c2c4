/* SPDX-License-Identifier: Apache-2.0 */
#include "k8s/device_plugin/devices.h"

#include <fnmatch.h>

#include "base/json_path.h"

static struct reading parse_device_number(const char *id)
{
    FOR_EACH_GPU_VENDOR (vendor) {
        struct span rest = span_of(id);
        uint64_t number = 0;
        if (span_take(&rest, basename(vendor->device_file)) &&
            span_to_number(span_take_field(&rest, '/'), &number))
            return (struct reading){true, number};
    }
    return (struct reading){0};
}

const struct gpu_state *devices_find_gpu(const struct node_state *state, const char *id)
{
    const char *replica = strstr(id, "::");
    struct span uuid = replica ? (struct span){id, replica} : span_of(id);
    struct reading number = parse_device_number(id);

    for (const struct gpu_state *gpu = state->gpus; gpu < state->gpus + state->gpu_count; gpu++) {
        if (gpu->uuid[0] && span_equals(uuid, gpu->uuid))
            return gpu;
        if (number.known && gpu->device_number.known && number.value == gpu->device_number.value)
            return gpu;
        for (size_t i = 0; i < gpu->partitions.count; i++)
            if (gpu->partitions.hashes[i] == partition_hash(uuid))
                return gpu;
    }
    return NULL;
}

static bool is_gpu_resource(const char *name)
{
    FOR_EACH_GPU_VENDOR (vendor)
        for (const char *const *pattern = vendor->resources; *pattern; pattern++)
            if (fnmatch(*pattern, name, 0) == 0)
                return true;
    return false;
}

/* The API server writes 1000 as "1k". */
static uint64_t read_quantity(const char *text)
{
    struct span rest = span_of(text);
    uint64_t number = 0;
    span_take_number(&rest, &number);
    return span_equals(rest, "k") ? number * 1000 : number;
}

struct device_count_seen node_count_devices(const json_t *node)
{
    struct device_count_seen devices = {.known = node != NULL};
    const char *resource;
    const json_t *capacity;
    json_object_foreach (json_path_at(node, "status", "capacity"), resource, capacity) {
        if (!is_gpu_resource(resource))
            continue;
        devices.advertised = true;
        devices.capacity += read_quantity(json_path_string(capacity));
        devices.allocatable +=
            read_quantity(json_path_text(node, "status", "allocatable", resource));
    }
    return devices;
}
