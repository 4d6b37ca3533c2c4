/* SPDX-License-Identifier: Apache-2.0 */
#include "read/nvidia/nvml_metrics.h"

#include "base/text.h"
#include "catalog/nvidia/fields.h"
#include "model/sample.h"

/* The fields that seldom change. Each keeps its value until a round reads the GPU to that depth. */
static const struct {
    unsigned field;
    enum probe_depth depth;
} slow_fields[] = {
    {FIELD_SRAM_EXCEEDED, DEPTH_HEALTH},  {FIELD_UNREPAIRABLE, DEPTH_HEALTH},
    {FIELD_PCIE_MAX_GEN, DEPTH_IDENTITY}, {FIELD_PCIE_MAX_WIDTH, DEPTH_IDENTITY},
    {FIELD_MAX_SM_CLOCK, DEPTH_IDENTITY},
};

static bool is_judged(const struct field *field)
{
    for (const struct field_rule *row = nvidia_field_rules; row->rule; row++)
        if (field_rule_reads(row, field->ids[0]))
            return true;
    return field->flags & FIELD_REQUIRED;
}

bool metric_read_wants(const struct metric_read *read, const struct field *field)
{
    const struct measure_request *request = read->request;
    return ((field->flags & FIELD_SHOWN) || (request->whole && field->profile <= request->profile &&
                                             (read->with_unjudged || is_judged(field)))) &&
           (!read->model || field_fits(field, read->model)) &&
           (read->links || !(field->flags & FIELD_NEEDS_LINKS));
}

/* Not if it has kept its value, or a newer call has given it. */
static bool wants(const struct metric_read *read, unsigned id)
{
    const struct metric *known = gpu_metrics_find(read->metrics, id);
    return (!known || known->state == METRIC_NO_CALL) &&
           metric_read_wants(read, field_by_id(id).field);
}

void metric_read_put(const struct metric_read *read, unsigned field, int code, double value)
{
    struct metric metric = {field, METRIC_READ, code ? 0 : value};
    if (nvml_is_failure(code))
        metric.state = METRIC_REFUSED;
    else if (code)
        metric.state = code == NVML_CODE_FUNCTION_NOT_FOUND ? METRIC_NO_CALL : METRIC_UNSUPPORTED;
    gpu_metrics_put(read->metrics, metric);
}

/* Drops the last measurement's metrics, but for the slow ones that are not due. */
static void keep_slow_metrics(struct gpu_metrics *metrics, enum probe_depth depth)
{
    size_t kept = 0;
    for (size_t i = 0; i < metrics->count; i++)
        for (size_t j = 0; j < ARRAY_LEN(slow_fields); j++)
            if (metrics->metrics[i].field == slow_fields[j].field && depth < slow_fields[j].depth)
                metrics->metrics[kept++] = metrics->metrics[i];
    metrics->count = kept;
}

/* One failure of a required field would make the node unknown. */
static bool is_worth_retry(unsigned id, int code)
{
    return (field_by_id(id).field->flags & FIELD_REQUIRED) && nvml_should_retry(code);
}

/* Calls a function of the GPU if the field is wanted, and then keeps the value of `result`. */
#define TAKE(field, result, name, ...)                                                             \
    do {                                                                                           \
        if (wants(read, field)) {                                                                  \
            int taken = NVML_SESSION_TRY(read->session, name, read->session->device, __VA_ARGS__); \
            if (is_worth_retry(field, taken))                                                      \
                taken = NVML_SESSION_TRY(read->session, name, read->session->device, __VA_ARGS__); \
            metric_read_put(read, field, taken, result);                                           \
        }                                                                                          \
    } while (0)

/* The functions that give one whole number and nothing else. */
#define PLAIN(field, name, scale)                            \
    {                                                        \
        field, #name, offsetof(struct nvml_api, name), scale \
    }
static const struct {
    unsigned field;
    const char *name;
    size_t offset;
    double scale;
} plain_calls[] = {
    PLAIN(FIELD_POWER_USAGE, nvmlDeviceGetPowerUsage, 1e-3),
    PLAIN(FIELD_POWER_LIMIT, nvmlDeviceGetEnforcedPowerLimit, 1e-3),
    PLAIN(FIELD_PCIE_REPLAYS, nvmlDeviceGetPcieReplayCounter, 1),
    PLAIN(FIELD_PCIE_GEN, nvmlDeviceGetCurrPcieLinkGeneration, 1),
    PLAIN(FIELD_PCIE_WIDTH, nvmlDeviceGetCurrPcieLinkWidth, 1),
    PLAIN(FIELD_PCIE_MAX_GEN, nvmlDeviceGetMaxPcieLinkGeneration, 1),
    PLAIN(FIELD_PCIE_MAX_WIDTH, nvmlDeviceGetMaxPcieLinkWidth, 1),
};

static void read_plain(const struct metric_read *read)
{
    for (size_t i = 0; i < ARRAY_LEN(plain_calls); i++) {
        int (*call)(struct nvml_device *, unsigned *);
        unsigned value = 0;
        if (!wants(read, plain_calls[i].field))
            continue;
        memcpy(&call, (const char *)read->session->api + plain_calls[i].offset, sizeof call);
        probe_series_begin_call(read->session->series, plain_calls[i].name);
        int code = call ? call(read->session->device, &value) : NVML_CODE_FUNCTION_NOT_FOUND;
        if (call && is_worth_retry(plain_calls[i].field, code))
            code = call(read->session->device, &value);
        metric_read_put(read, plain_calls[i].field, code, value * plain_calls[i].scale);
    }
}

static void read_clocks(const struct metric_read *read)
{
    unsigned mhz = 0;
    TAKE(FIELD_SM_CLOCK, mhz, nvmlDeviceGetClockInfo, NVML_API_CLOCK_SM, &mhz);
    TAKE(FIELD_MEM_CLOCK, mhz, nvmlDeviceGetClockInfo, NVML_API_CLOCK_MEM, &mhz);
    TAKE(FIELD_MAX_SM_CLOCK, mhz, nvmlDeviceGetMaxClockInfo, NVML_API_CLOCK_SM, &mhz);
}

static void read_slowdown(const struct metric_read *read)
{
    unsigned long long bits = 0;
    TAKE(FIELD_CLOCK_EVENTS, (double)bits, nvmlDeviceGetCurrentClocksEventReasons, &bits);
    TAKE(FIELD_CLOCK_EVENTS, (double)bits, nvmlDeviceGetCurrentClocksThrottleReasons, &bits);

    struct nvml_margin margin = {NVML_API_MARGIN_V1};
    TAKE(FIELD_TEMP_MARGIN, margin.celsius, nvmlDeviceGetMarginTemperature, &margin);
}

static void read_load(const struct metric_read *read)
{
    struct nvml_session *session = read->session;
    struct nvml_utilization load = {0};
    int code = NVML_SESSION_TRY(session, nvmlDeviceGetUtilizationRates, session->device, &load);
    metric_read_put(read, FIELD_GPU_UTIL, code, load.gpu);
    metric_read_put(read, FIELD_MEM_COPY_UTIL, code, load.memory);

    unsigned percent = 0, period_us = 0;
    TAKE(FIELD_ENC_UTIL, percent, nvmlDeviceGetEncoderUtilization, &percent, &period_us);
    TAKE(FIELD_DEC_UTIL, percent, nvmlDeviceGetDecoderUtilization, &percent, &period_us);
}

static void read_memory(const struct metric_read *read)
{
    struct nvml_session *session = read->session;
    if (!wants(read, FIELD_FB_USED))
        return;
    struct nvml_memory_v2 memory = {NVML_API_MEMORY_V2};
    int code = NVML_SESSION_TRY(session, nvmlDeviceGetMemoryInfo_v2, session->device, &memory);
    metric_read_put(read, FIELD_FB_FREE, code, (double)(memory.free >> 20));
    metric_read_put(read, FIELD_FB_USED, code, (double)(memory.used >> 20));
    metric_read_put(read, FIELD_FB_RESERVED, code, (double)(memory.reserved >> 20));
}

static void read_memory_flags(const struct metric_read *read)
{
    struct nvml_sram sram = {NVML_API_SRAM_V1};
    struct nvml_unrepairable repair = {0};
    TAKE(FIELD_SRAM_EXCEEDED, sram.exceeded, nvmlDeviceGetSramEccErrorStatus, &sram);
    TAKE(FIELD_UNREPAIRABLE, repair.impossible, nvmlDeviceGetUnrepairableMemoryFlag_v1, &repair);
}

static void put_probed(const struct metric_read *read, unsigned field, struct reading reading,
                       bool has_call)
{
    int absent = has_call ? NVML_CODE_NOT_SUPPORTED : NVML_CODE_FUNCTION_NOT_FOUND;
    metric_read_put(read, field, reading.known ? 0 : absent, (double)reading.value);
}

/* The probe reads these itself. */
static void copy_probed(const struct metric_read *read)
{
    const struct nvml_session *session = read->session;
    const struct driver_gpu *gpu = &session->series->progress.now.gpu;
    const struct nvml_api *api = session->api;
    bool remaps = session->rows_code != NVML_CODE_FUNCTION_NOT_FOUND;

    put_probed(read, FIELD_GPU_TEMP, session->celsius, true);
    put_probed(read, FIELD_ECC_UNCORRECTED, gpu->ecc_uncorrected, api->nvmlDeviceGetTotalEccErrors);
    put_probed(read, FIELD_REMAP_PENDING, gpu->remap_pending, remaps);
    put_probed(read, FIELD_REMAP_FAILED, gpu->remap_failed, remaps);
    put_probed(read, FIELD_REMAPPED_CORRECTABLE, session->rows_corrected, remaps);
    put_probed(read, FIELD_REMAPPED_UNCORRECTABLE, session->rows_uncorrected, remaps);
    put_probed(read, FIELD_RETIRED_PENDING, gpu->retirement_pending,
               api->nvmlDeviceGetRetiredPagesPendingStatus);
    put_probed(read, FIELD_RECOVERY_ACTION, gpu->recovery_action, true);
    metric_read_put(read, FIELD_FABRIC_STATUS, session->fabric_code, (double)gpu->fabric.value);
    if (wants(read, FIELD_PARTITION_MODE))
        metric_read_put(read, FIELD_PARTITION_MODE, session->mig_code, gpu->is_partitioned);
    if (read->links)
        metric_read_put(read, FIELD_LINKS_UP, 0, __builtin_popcountll(gpu->links_up));
}

static void read_link_counters(const struct metric_read *read)
{
    struct nvml_session *session = read->session;
    for (const struct field *field = nvidia_fields; field->name; field++) {
        if (field->driver.way != WAY_LINK_COUNTER || !metric_read_wants(read, field))
            continue;
        for (unsigned link = 0; link < field->parts; link++) {
            unsigned long long count = 0;
            if (!(read->links >> link & 1))
                continue;
            int code = NVML_SESSION_TRY(session, nvmlDeviceGetNvLinkErrorCounter, session->device,
                                        link, field->driver.number, &count);
            metric_read_put(read, field->ids[link], code, (double)count);
        }
    }
}

static void read_users(struct nvml_session *session, struct metrics_slot *slot)
{
    struct nvml_process processes[GPU_USERS_MAX];
    unsigned count = GPU_USERS_MAX;
    if (nvml_session_list_processes(session, &count, processes) != NVML_CODE_SUCCESS)
        return;
    for (; slot->user_count < count && slot->user_count < ARRAY_LEN(slot->users);
         slot->user_count++)
        slot->users[slot->user_count] = (pid_t)processes[slot->user_count].pid;
}

void nvml_session_measure(struct nvml_session *session, unsigned index,
                          const struct measure_request *request, struct metrics_slot *slot)
{
    const struct driver_gpu *gpu = &session->series->progress.now.gpu;
    struct gpu_metrics *metrics = &slot->metrics;

    slot->serial = SERIAL_IN_HAND;
    slot->user_count = 0;
    keep_slow_metrics(metrics, session->unmeasured);
    metrics->pci = gpu->pci;
    metrics->index = index;
    text_clean(metrics->uuid, sizeof metrics->uuid, span_of(gpu->uuid));
    memcpy(metrics->model, gpu->model, sizeof metrics->model);
    metrics->has_partitions = gpu->is_partitioned || gpu->partitions.count;

    const struct metric_read *read = &(struct metric_read){
        session,           request,
        metrics,           gpu_model_recognise(metrics->model),
        gpu->links_fitted, request->unjudged || session->unmeasured == DEPTH_IDENTITY};
    session->unmeasured = DEPTH_LIVE;
    copy_probed(read);
    read_plain(read);
    read_clocks(read);
    read_slowdown(read);
    read_load(read);
    metric_read_fields(read);
    read_memory(read);
    read_memory_flags(read);
    read_link_counters(read);
    if (request->whole && read->with_unjudged)
        metric_read_traffic(read);
    if (request->performance)
        metric_read_performance(read);
    if (request->users)
        read_users(session, slot);
    probe_series_finish(session->series);
    slot->serial = request->serial;
}
