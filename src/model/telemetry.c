/* SPDX-License-Identifier: Apache-2.0 */
#include "model/telemetry.h"

#include <math.h>
#include <stdlib.h>

#include "base/mem.h"

const char *const profile_names[] = {"baseline", "extended-health", "deep-diagnostics", NULL};

static size_t position_of(const struct gpu_metrics *gpu, unsigned field)
{
    size_t at = 0;
    while (at < gpu->count && gpu->metrics[at].field != field)
        at++;
    return at;
}

const struct metric *gpu_metrics_find(const struct gpu_metrics *gpu, unsigned field)
{
    size_t at = position_of(gpu, field);
    return at < gpu->count ? &gpu->metrics[at] : NULL;
}

double gpu_metrics_value(const struct gpu_metrics *gpu, unsigned field)
{
    const struct metric *metric = gpu_metrics_find(gpu, field);
    return metric && metric->state == METRIC_READ ? metric->value : NAN;
}

void gpu_metrics_put(struct gpu_metrics *gpu, struct metric metric)
{
    size_t at = position_of(gpu, metric.field);
    if (at == GPU_METRICS_MAX)
        return;
    gpu->metrics[at] = metric;
    gpu->count += at == gpu->count;
}

struct gpu_metrics *telemetry_add_gpu(struct telemetry *telemetry)
{
    telemetry->gpus = xgrow(telemetry->gpus, telemetry->gpu_count, sizeof *telemetry->gpus);
    return memset(&telemetry->gpus[telemetry->gpu_count++], 0, sizeof *telemetry->gpus);
}

struct gpu_metrics *telemetry_find_gpu(const struct telemetry *telemetry, const char *uuid,
                                       const struct pci_address *pci)
{
    for (size_t i = 0; i < telemetry->gpu_count; i++) {
        struct gpu_metrics *gpu = &telemetry->gpus[i];
        if (*uuid && gpu->uuid[0] ? strcmp(gpu->uuid, uuid) == 0
                                  : pci_address_known(pci) && pci_address_equal(&gpu->pci, pci))
            return gpu;
    }
    return NULL;
}

struct telemetry telemetry_copy(const struct telemetry *telemetry)
{
    struct telemetry copy = *telemetry;
    copy.gpus = NULL;
    copy.gpu_count = 0;
    for (size_t i = 0; i < telemetry->gpu_count; i++)
        *telemetry_add_gpu(&copy) = telemetry->gpus[i];
    return copy;
}

struct telemetry telemetry_join(const struct telemetry *first, const struct telemetry *second)
{
    struct telemetry joined = telemetry_copy(first->gpu_count ? first : second);
    for (size_t i = 0; i < second->gpu_count; i++) {
        const struct gpu_metrics *other = &second->gpus[i];
        struct gpu_metrics *gpu = telemetry_find_gpu(&joined, other->uuid, &other->pci);
        for (size_t j = 0; gpu && j < other->count; j++)
            if (isnan(gpu_metrics_value(gpu, other->metrics[j].field)))
                gpu_metrics_put(gpu, other->metrics[j]);
    }
    return joined;
}

uint64_t telemetry_hash(const struct telemetry *telemetry)
{
    uint64_t hash = span_hash(span_of(telemetry->error)) + telemetry->origin;
    for (size_t i = 0; i < telemetry->gpu_count; i++) {
        const struct gpu_metrics *gpu = &telemetry->gpus[i];
        hash = hash * 31 + span_hash((struct span){(const char *)gpu, (const char *)gpu->metrics});
        for (const struct metric *it = gpu->metrics; it < gpu->metrics + gpu->count; it++) {
            uint64_t one = span_hash((struct span){(const char *)it, (const char *)(it + 1)});
            hash += one * (one >> 32 | 1); /* so that no two changes cancel out */
        }
    }
    return hash;
}

void telemetry_clear(struct telemetry *telemetry)
{
    free(telemetry->gpus);
    *telemetry = (struct telemetry){0};
}
