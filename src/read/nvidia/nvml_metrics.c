/* SPDX-License-Identifier: Apache-2.0 */
/* Reads a GPU's metrics from NVML. Nothing here fails the probe: if a metric cannot be read, its
 * state gives the reason. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/nvidia/fields.h"
#include "read/nvidia/nvml_session.h"

/* One GPU being measured. */
struct metric_read {
    struct nvml_session *session;
    const struct measure_request *request;
    struct gpu_metrics *metrics;
    const struct gpu_model *model; /* may be NULL */
    uint64_t links;                /* a bit for each link that the GPU has */
    bool with_unjudged;
};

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

static bool is_wanted(const struct metric_read *read, const struct field *field)
{
    const struct measure_request *request = read->request;
    return ((field->flags & FIELD_SHOWN) || (request->whole && field->profile <= request->profile &&
                                             (read->with_unjudged || is_judged(field)))) &&
           (!read->model || field_fits(field, read->model)) &&
           (read->links || !(field->flags & FIELD_NEEDS_LINKS));
}

/* Whether the field is wanted and has no value yet, from an earlier round or from a newer call. */
static bool needs_call(const struct metric_read *read, unsigned id)
{
    const struct metric *known = gpu_metrics_find(read->metrics, id);
    return (!known || known->state == METRIC_NO_CALL) && is_wanted(read, field_by_id(id).field);
}

static void put(const struct metric_read *read, unsigned field, int code, double value)
{
    struct metric metric = {field, METRIC_READ, code ? 0 : value};
    if (nvml_is_failure(code))
        metric.state = METRIC_REFUSED;
    else if (code)
        metric.state = code == NVML_CODE_FUNCTION_NOT_FOUND ? METRIC_NO_CALL : METRIC_UNSUPPORTED;
    gpu_metrics_put(read->metrics, metric);
}

/* Drops the last measurement's metrics, except the slow fields that this round does not read. */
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
static bool should_retry_field(unsigned id, int code)
{
    return (field_by_id(id).field->flags & FIELD_REQUIRED) && nvml_should_retry(code);
}

/* Calls a function of the GPU if the field is wanted, and then keeps the value of `result`. */
#define TAKE(field, result, name, ...)                                                             \
    do {                                                                                           \
        if (needs_call(read, field)) {                                                             \
            int taken = NVML_SESSION_TRY(read->session, name, read->session->device, __VA_ARGS__); \
            if (should_retry_field(field, taken))                                                  \
                taken = NVML_SESSION_TRY(read->session, name, read->session->device, __VA_ARGS__); \
            put(read, field, taken, result);                                                       \
        }                                                                                          \
    } while (0)

static void read_power_and_pcie(const struct metric_read *read)
{
    unsigned value = 0;
    TAKE(FIELD_POWER_USAGE, value * 1e-3, nvmlDeviceGetPowerUsage, &value);
    TAKE(FIELD_POWER_LIMIT, value * 1e-3, nvmlDeviceGetEnforcedPowerLimit, &value);
    TAKE(FIELD_PCIE_REPLAYS, value, nvmlDeviceGetPcieReplayCounter, &value);
    TAKE(FIELD_PCIE_GEN, value, nvmlDeviceGetCurrPcieLinkGeneration, &value);
    TAKE(FIELD_PCIE_WIDTH, value, nvmlDeviceGetCurrPcieLinkWidth, &value);
    TAKE(FIELD_PCIE_MAX_GEN, value, nvmlDeviceGetMaxPcieLinkGeneration, &value);
    TAKE(FIELD_PCIE_MAX_WIDTH, value, nvmlDeviceGetMaxPcieLinkWidth, &value);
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
    put(read, FIELD_GPU_UTIL, code, load.gpu);
    put(read, FIELD_MEM_COPY_UTIL, code, load.memory);

    unsigned percent = 0, period_us = 0;
    TAKE(FIELD_ENC_UTIL, percent, nvmlDeviceGetEncoderUtilization, &percent, &period_us);
    TAKE(FIELD_DEC_UTIL, percent, nvmlDeviceGetDecoderUtilization, &percent, &period_us);
}

static void read_memory(const struct metric_read *read)
{
    struct nvml_session *session = read->session;
    if (!needs_call(read, FIELD_FB_USED))
        return;
    struct nvml_memory_v2 memory = {NVML_API_MEMORY_V2};
    int code = NVML_SESSION_TRY(session, nvmlDeviceGetMemoryInfo_v2, session->device, &memory);
    put(read, FIELD_FB_FREE, code, (double)(memory.free >> 20));
    put(read, FIELD_FB_USED, code, (double)(memory.used >> 20));
    put(read, FIELD_FB_RESERVED, code, (double)(memory.reserved >> 20));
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
    put(read, field, reading.known ? 0 : absent, (double)reading.value);
}

/* Copies the values that the health reading already has. */
static void copy_probed(const struct metric_read *read)
{
    const struct nvml_session *session = read->session;
    const struct driver_gpu *gpu = &session->series->progress.now.gpu;
    bool remaps = session->rows_code != NVML_CODE_FUNCTION_NOT_FOUND;

    put_probed(read, FIELD_GPU_TEMP, session->celsius, true);
    put_probed(read, FIELD_ECC_UNCORRECTED, gpu->ecc_uncorrected, nvml.nvmlDeviceGetTotalEccErrors);
    put_probed(read, FIELD_REMAP_PENDING, gpu->remap_pending, remaps);
    put_probed(read, FIELD_REMAP_FAILED, gpu->remap_failed, remaps);
    put_probed(read, FIELD_REMAPPED_CORRECTABLE, session->rows_corrected, remaps);
    put_probed(read, FIELD_REMAPPED_UNCORRECTABLE, session->rows_uncorrected, remaps);
    put_probed(read, FIELD_RETIRED_PENDING, gpu->retirement_pending,
               nvml.nvmlDeviceGetRetiredPagesPendingStatus);
    put_probed(read, FIELD_RECOVERY_ACTION, gpu->recovery_action, true);
    put(read, FIELD_FABRIC_STATUS, session->fabric_code, (double)gpu->fabric.value);
    if (needs_call(read, FIELD_PARTITION_MODE))
        put(read, FIELD_PARTITION_MODE, session->mig_code, gpu->is_partitioned);
    if (read->links)
        put(read, FIELD_LINKS_UP, 0, __builtin_popcountll(gpu->links_up));
}

static void read_link_counters(const struct metric_read *read)
{
    struct nvml_session *session = read->session;
    for (const struct field *field = nvidia_fields; field->name; field++) {
        if (field->driver.way != WAY_LINK_COUNTER || !is_wanted(read, field))
            continue;
        for (unsigned link = 0; link < field->parts; link++) {
            unsigned long long count = 0;
            if (!(read->links >> link & 1))
                continue;
            int code = NVML_SESSION_TRY(session, nvmlDeviceGetNvLinkErrorCounter, session->device,
                                        link, field->driver.number, &count);
            put(read, field->ids[link], code, (double)count);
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

enum {
    BATCH_MAX = 32 * GPU_LINKS_MAX /* more than all the fields of each link, and the rest */
};

struct batch {
    struct nvml_field values[BATCH_MAX];
    struct field_part owners[BATCH_MAX];
    int count;
};

static void ask_for(struct batch *batch, struct field_part it, unsigned link)
{
    if (batch->count == BATCH_MAX)
        return;
    batch->values[batch->count] = (struct nvml_field){it.field->driver.number + it.part, link,
                                                      .code = NVML_CODE_NOT_SUPPORTED};
    batch->owners[batch->count++] = it;
}

static void fill(struct batch *batch, const struct metric_read *read, const struct field *field)
{
    if (field->driver.way == WAY_FIELD)
        ask_for(batch, (struct field_part){field}, 0);
    if (field->driver.way != WAY_LINK_SUM && field->driver.way != WAY_LINK_WORST)
        return;
    for (unsigned part = 0; part < field->parts; part++)
        for (unsigned link = 0; link < GPU_LINKS_MAX; link++)
            if (read->links >> link & 1)
                ask_for(batch, (struct field_part){field, part}, link);
}

/* `so_far` is NaN at the first link. */
static double combine(const struct field *field, double so_far, double value)
{
    if (field->driver.way == WAY_LINK_WORST)
        return field_unpack(field, so_far) > field_unpack(field, value) ? so_far : value;
    return isnan(so_far) ? value : so_far + value;
}

/* Reads all that NVML gives by field number, in one call. */
static void read_fields(const struct metric_read *read)
{
    struct nvml_session *session = read->session;
    AUTO_FREE struct batch *batch = xcheck(malloc(sizeof *batch)); /* most of it stays unused */
    batch->count = 0;
    for (const struct field *field = nvidia_fields; field->name; field++)
        if (is_wanted(read, field))
            fill(batch, read, field);

    int code = NVML_SESSION_TRY(session, nvmlDeviceGetFieldValues, session->device, batch->count,
                                batch->values);
    for (int i = 0; i < batch->count; i++) {
        struct field_part it = batch->owners[i];
        struct reading value = nvml_field_value(&batch->values[i]);
        double so_far = gpu_metrics_value(read->metrics, field_id(it));
        if (!code && value.known)
            put(read, field_id(it), 0, combine(it.field, so_far, (double)value.value));
        else if (isnan(so_far) && (code || batch->values[i].code))
            put(read, field_id(it), code ? code : batch->values[i].code, 0);
    }
}

static void put_traffic(const struct metric_read *read, const double rates[GPU_LINKS_MAX])
{
    for (const struct field *field = nvidia_fields; field->name; field++) {
        if (field->driver.way != WAY_TRAFFIC || !is_wanted(read, field))
            continue;
        /* DCGM has ids for only the first 18 links. The total has them all. */
        for (unsigned link = 0; link < (field->parts > 1 ? field->parts : GPU_LINKS_MAX); link++) {
            unsigned id = field->ids[field->parts > 1 ? link : 0];
            double so_far = gpu_metrics_value(read->metrics, id);
            if (!isnan(rates[link]))
                put(read, id, 0, combine(field, so_far, rates[link]));
            else if (isnan(so_far) && read->session->traffic_kib[link].known)
                gpu_metrics_put(read->metrics, (struct metric){id, METRIC_PENDING});
        }
    }
}

/* A rate needs two samples. The session keeps the earlier sample. */
static void read_traffic(const struct metric_read *read)
{
    struct nvml_session *session = read->session;
    struct nvml_field values[GPU_LINKS_MAX][2];
    for (unsigned link = 0; link < GPU_LINKS_MAX; link++)
        for (unsigned way = 0; way < 2; way++)
            values[link][way] =
                (struct nvml_field){way ? NVML_API_FIELD_RX_KIB : NVML_API_FIELD_TX_KIB, link,
                                    .code = NVML_CODE_NOT_SUPPORTED};
    if (!read->links || NVML_SESSION_TRY(session, nvmlDeviceGetFieldValues, session->device,
                                         2 * GPU_LINKS_MAX, &values[0][0]) != NVML_CODE_SUCCESS)
        return;

    int64_t now_ms = clock_uptime_ms(), elapsed_ms = now_ms - session->traffic_ms;
    double rates[GPU_LINKS_MAX];
    for (unsigned link = 0; link < GPU_LINKS_MAX; link++) {
        struct reading sent = nvml_field_value(&values[link][0]);
        struct reading received = nvml_field_value(&values[link][1]);
        struct reading was = session->traffic_kib[link];
        struct reading now = {sent.known && received.known, sent.value + received.value};
        bool has_rate = was.known && now.known && now.value >= was.value && elapsed_ms > 0;
        /* KiB a millisecond is what DCGM calls MB/s. */
        rates[link] = has_rate ? floor((double)(now.value - was.value) / (double)elapsed_ms) : NAN;
        session->traffic_kib[link] = now;
    }
    session->traffic_ms = now_ms;
    put_traffic(read, rates);
}

/* Replaces the older of the two samples. Returns whether both are valid. */
static bool sample_performance(struct nvml_session *session)
{
    struct nvml_sample *oldest = session->samples[0];
    if (!oldest && NVML_SESSION_TRY(session, nvmlGpmSampleAlloc, &oldest) != NVML_CODE_SUCCESS)
        return false;
    session->samples[0] = session->samples[1];
    session->samples[1] = oldest;
    bool had_sample = session->has_sample;
    session->has_sample = NVML_SESSION_TRY(session, nvmlGpmSampleGet, session->device, oldest) == 0;
    return had_sample && session->has_sample;
}

static void read_performance(const struct metric_read *read)
{
    struct nvml_session *session = read->session;
    if (read->model && read->model->generation < GENERATION_HOPPER)
        return;
    if (!sample_performance(session)) {
        for (const struct field *field = nvidia_fields; session->has_sample && field->name; field++)
            if (field->driver.way == WAY_PROFILING)
                gpu_metrics_put(read->metrics, (struct metric){field->ids[0], METRIC_PENDING});
        return;
    }

    AUTO_FREE struct nvml_performance *query = xcalloc(1, sizeof *query);
    const struct field *asked[ARRAY_LEN(query->metrics)];
    unsigned count = 0;
    for (const struct field *field = nvidia_fields; field->name; field++) {
        if (field->driver.way == WAY_PROFILING && is_wanted(read, field)) {
            query->metrics[count].id = field->driver.number;
            asked[count++] = field;
        }
    }
    query->version = NVML_API_PERFORMANCE_V1;
    query->count = count;
    query->earlier = session->samples[0];
    query->later = session->samples[1];

    int code = NVML_SESSION_TRY(session, nvmlGpmMetricsGet, query);
    for (unsigned i = 0; i < count && !code; i++) {
        /* NVML gives percentages and MiB a second. */
        double scale = strcmp(asked[i]->unit, "ratio") == 0 ? 0.01 : 1024 * 1024;
        if (isfinite(query->metrics[i].value))
            put(read, asked[i]->ids[0], query->metrics[i].code, query->metrics[i].value * scale);
    }
}

void nvml_measure_gpu(unsigned index, const struct measure_request *request,
                      struct metrics_slot *slot)
{
    struct nvml_session *session = nvml_session_of(index);
    const struct driver_gpu *gpu = &session->series->progress.now.gpu;
    struct gpu_metrics *metrics = &slot->metrics;

    slot->serial = SERIAL_IN_PROGRESS;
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
    read_power_and_pcie(read);
    read_clocks(read);
    read_slowdown(read);
    read_load(read);
    read_fields(read);
    read_memory(read);
    read_memory_flags(read);
    read_link_counters(read);
    if (request->whole && read->with_unjudged)
        read_traffic(read);
    if (request->performance)
        read_performance(read);
    if (request->users)
        read_users(session, slot);
    probe_series_finish(session->series);
    slot->serial = request->serial;
}
