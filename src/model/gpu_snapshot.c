/* SPDX-License-Identifier: Apache-2.0 */
#include "model/gpu_snapshot.h"

#include "base/codec.h"

void reading_code(const struct codec *codec, const char *key, struct reading *reading)
{
    if (codec->loading)
        reading->known = json_object_get(codec->object, key) != NULL;
    else if (reading->known)
        json_object_set_new(codec->object, key, json_integer(0)); /* the codec would omit a zero */
    CODE_NUMBER(key, reading->value, INT64_MAX);
}

void gpu_partitions_code(const struct codec *codec, struct gpu_partitions *partitions)
{
    CODE_FLAG("mig_known", partitions->known);
    partitions->count = codec_count(codec, "mig", partitions->count, GPU_PARTITIONS_MAX);
    for (size_t i = 0; i < partitions->count; i++) {
        struct codec item = codec_item(codec, "mig", i);
        partitions->hashes[i] =
            (uint64_t)codec_number(&item, "print", (int64_t)partitions->hashes[i], INT64_MAX);
    }
}

static void code_result(const struct codec *codec, struct probe_result *result)
{
    static const char *const ends[] = {"unstarted", "in-call", "failed", "done", NULL};
    CODE_NAME("end", result->end, ends);
    CODE_NUMBER("code", result->code, INT32_MAX);
    CODE_TEXT("call", result->call);
    CODE_FLAG("is_starting", result->is_starting);
}

static void code_listed_gpu(const struct codec *codec, struct driver_gpu *gpu)
{
    code_result(codec, &gpu->result);
    CODE_FLAG("reached", gpu->reached);
    CODE_FLAG("is_partitioned", gpu->is_partitioned);
    CODE_FLAG("training", gpu->training);
    CODE_TEXT("pci", gpu->pci.text);
    CODE_TEXT("uuid", gpu->uuid);
    CODE_TEXT("serial", gpu->serial);
    CODE_TEXT("model", gpu->model);
    reading_code(codec, "device_number", &gpu->device_number);
    reading_code(codec, "ecc_uncorrected", &gpu->ecc_uncorrected);
    reading_code(codec, "remap_pending", &gpu->remap_pending);
    reading_code(codec, "remap_failed", &gpu->remap_failed);
    reading_code(codec, "retirement_pending", &gpu->retirement_pending);
    reading_code(codec, "channel_repair_pending", &gpu->channel_repair_pending);
    reading_code(codec, "tpc_repair_pending", &gpu->compute_repair_pending);
    CODE_FLAG("repairs_refused", gpu->repairs_refused);
    reading_code(codec, "recovery_action", &gpu->recovery_action);
    reading_code(codec, "fabric", &gpu->fabric);
    CODE_NUMBER("fabric_mask", gpu->fabric_mask, UINT32_MAX);
    CODE_NUMBER("fabric_summary", gpu->fabric_summary, UINT32_MAX);
    CODE_NUMBER("links_fitted", gpu->links_fitted, INT64_MAX);
    CODE_NUMBER("links_up", gpu->links_up, INT64_MAX);
    reading_code(codec, "links_code", &gpu->links_code);
    gpu_partitions_code(codec, &gpu->partitions);
}

static void code_bus_gpu(const struct codec *codec, struct bus_gpu *gpu)
{
    static const char *const bindings[] = {"nothing", "nvidia", "elsewhere", NULL};
    CODE_TEXT("pci", gpu->pci.text);
    CODE_NAME("binding", gpu->binding, bindings);
}

void gpu_snapshot_code(const struct codec *codec, struct gpu_snapshot *snapshot)
{
    CODE_TEXT("bus_error", snapshot->bus_error);
    snapshot->on_bus_count = codec_count(codec, "on_bus", snapshot->on_bus_count, GPUS_MAX);
    for (size_t i = 0; i < snapshot->on_bus_count; i++) {
        struct codec inner = codec_item(codec, "on_bus", i);
        code_bus_gpu(&inner, &snapshot->on_bus[i]);
    }

    CODE_NUMBER("vendor", snapshot->vendor, GPU_VENDOR_COUNT - 1);
    CODE_NUMBER("amd_count", snapshot->amd_count, INT32_MAX);

    struct driver_info *driver = &snapshot->driver;
    code_result(codec, &driver->result);
    CODE_TEXT("load_error", driver->load_error);
    CODE_TEXT("version", driver->version);
    driver->gpu_count = (uint32_t)codec_count(codec, "listed", driver->gpu_count, GPUS_MAX);
    for (size_t i = 0; i < driver->gpu_count; i++) {
        struct codec inner = codec_item(codec, "listed", i);
        code_listed_gpu(&inner, &snapshot->listed[i]);
    }

    CODE_FLAG("probe_died", snapshot->probe_died);
    CODE_NUMBER("timeout_ms", snapshot->timeout_ms, INT64_MAX);
    reading_code(codec, "device_files", &snapshot->device_files);
    CODE_FLAG("uvm_known_absent", snapshot->lacks_unified_memory);
}

bool gpu_snapshot_driver_lists(const struct gpu_snapshot *snapshot, const struct pci_address *pci)
{
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++)
        if (pci_address_equal(&snapshot->listed[i].pci, pci))
            return true;
    return false;
}

bool gpu_snapshot_bus_shows(const struct gpu_snapshot *snapshot, const struct pci_address *pci)
{
    for (size_t i = 0; i < snapshot->on_bus_count; i++)
        if (pci_address_equal(&snapshot->on_bus[i].pci, pci))
            return true;
    return false;
}

size_t gpu_snapshot_count_bound(const struct gpu_snapshot *snapshot, enum gpu_binding binding)
{
    size_t count = 0;
    for (size_t i = 0; i < snapshot->on_bus_count; i++)
        count += snapshot->on_bus[i].binding == binding;
    return count;
}

bool gpu_snapshot_awaits_start(const struct gpu_snapshot *snapshot)
{
    bool awaits =
        snapshot->driver.result.end == PROBE_IN_CALL && snapshot->driver.result.is_starting;
    for (size_t i = 0; i < snapshot->driver.gpu_count; i++) {
        const struct probe_result *result = &snapshot->listed[i].result;
        if (result->end == PROBE_IN_CALL && !result->is_starting)
            return false;
        awaits |= result->end == PROBE_IN_CALL;
    }
    return awaits;
}

static uint64_t hash_between(const void *start, const void *end)
{
    return span_hash((struct span){start, end});
}

/* Skips the unused entries of the two arrays, which are most of the struct. */
uint64_t gpu_snapshot_hash(const struct gpu_snapshot *snapshot)
{
    uint64_t hash = hash_between(snapshot, &snapshot->on_bus[snapshot->on_bus_count]);
    hash = hash * 31 +
           hash_between(&snapshot->on_bus_count, &snapshot->listed[snapshot->driver.gpu_count]);
    return hash * 31 + hash_between(&snapshot->probe_died, snapshot + 1);
}
