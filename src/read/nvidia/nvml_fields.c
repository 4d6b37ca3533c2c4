/* SPDX-License-Identifier: Apache-2.0 */
/* The metrics that NVML gives by number, and the rates that come of two samples. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/mem.h"
#include "read/nvidia/nvml_metrics.h"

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

void metric_read_fields(const struct metric_read *read)
{
    struct nvml_session *session = read->session;
    AUTO_FREE struct batch *batch = xcheck(malloc(sizeof *batch)); /* most of it stays unused */
    batch->count = 0;
    for (const struct field *field = nvidia_fields; field->name; field++)
        if (metric_read_wants(read, field))
            fill(batch, read, field);

    int code = NVML_SESSION_TRY(session, nvmlDeviceGetFieldValues, session->device, batch->count,
                                batch->values);
    for (int i = 0; i < batch->count; i++) {
        struct field_part it = batch->owners[i];
        struct reading value = nvml_field_value(&batch->values[i]);
        double so_far = gpu_metrics_value(read->metrics, field_id(it));
        if (!code && value.known)
            metric_read_put(read, field_id(it), 0, combine(it.field, so_far, (double)value.value));
        else if (isnan(so_far) && (code || batch->values[i].code))
            metric_read_put(read, field_id(it), code ? code : batch->values[i].code, 0);
    }
}

static void put_traffic(const struct metric_read *read, const double rates[GPU_LINKS_MAX])
{
    for (const struct field *field = nvidia_fields; field->name; field++) {
        if (field->driver.way != WAY_TRAFFIC || !metric_read_wants(read, field))
            continue;
        /* DCGM has ids for only the first 18 links. The total has them all. */
        for (unsigned link = 0; link < (field->parts > 1 ? field->parts : GPU_LINKS_MAX); link++) {
            unsigned id = field->ids[field->parts > 1 ? link : 0];
            double so_far = gpu_metrics_value(read->metrics, id);
            if (!isnan(rates[link]))
                metric_read_put(read, id, 0, combine(field, so_far, rates[link]));
            else if (isnan(so_far) && read->session->traffic_kib[link].known)
                gpu_metrics_put(read->metrics, (struct metric){id, METRIC_PENDING});
        }
    }
}

void metric_read_traffic(const struct metric_read *read)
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

/* Takes a sample in place of the older of the two. Returns whether both are there. */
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

void metric_read_performance(const struct metric_read *read)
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
        if (field->driver.way == WAY_PROFILING && metric_read_wants(read, field)) {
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
            metric_read_put(read, asked[i]->ids[0], query->metrics[i].code,
                            query->metrics[i].value * scale);
    }
}
