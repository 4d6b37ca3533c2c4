/* SPDX-License-Identifier: Apache-2.0 */
#include "store/observation.h"

#include <errno.h>

#include "base/codec.h"
#include "base/text.h"
#include "judge/device_count.h"

static void code_gpu_metrics(const struct codec *codec, struct gpu_metrics *gpu)
{
    static const char *const states[] = {"read",    "unsupported", "no-call",
                                         "pending", "refused",     NULL};
    CODE_TEXT("pci", gpu->pci.text);
    CODE_TEXT("uuid", gpu->uuid);
    CODE_TEXT("model", gpu->model);
    CODE_NUMBER("index", gpu->index, UINT32_MAX);
    CODE_FLAG("has_mig", gpu->has_partitions);
    gpu->count = codec_count(codec, "metrics", gpu->count, GPU_METRICS_MAX);
    for (size_t i = 0; i < gpu->count; i++) {
        struct codec item = codec_item(codec, "metrics", i);
        struct metric *metric = &gpu->metrics[i];
        metric->field = (unsigned)codec_number(&item, "field", metric->field, UINT16_MAX);
        metric->state = codec_name(&item, "state", (int)metric->state, states);
        metric->value = codec_real(&item, "value", metric->value);
    }
}

static void code_telemetry(const struct codec *codec, struct telemetry *telemetry)
{
    static const char *const origins[] = {"nvml", "exporter", "saved-scrape", "quotation", NULL};
    CODE_NAME("origin", telemetry->origin, origins);
    CODE_TEXT("trouble", telemetry->error);
    CODE_NUMBER("vendor", telemetry->vendor, GPU_VENDOR_COUNT - 1);
    size_t count = codec_count(codec, "gpus", telemetry->gpu_count, GPUS_MAX);
    for (size_t i = 0; i < count; i++) {
        struct codec inner = codec_item(codec, "gpus", i);
        code_gpu_metrics(&inner,
                         codec->loading ? telemetry_add_gpu(telemetry) : &telemetry->gpus[i]);
    }
}

static void code_error(const struct codec *codec, struct gpu_error_seen *error)
{
    CODE_TEXT("pci", error->pci.text);
    CODE_NUMBER("code", error->code, UINT32_MAX);
    CODE_NUMBER("pid", error->pid, UINT32_MAX);
    CODE_NUMBER("link", error->link, UINT32_MAX);
    CODE_NUMBER("cause", error->cause, UINT32_MAX);
    CODE_NUMBER("vendor", error->vendor, GPU_VENDOR_COUNT - 1);
    error->word_count = codec_count(codec, "words", error->word_count, ARRAY_LEN(error->words));
    for (size_t i = 0; i < error->word_count; i++) {
        struct codec word = codec_item(codec, "words", i);
        error->words[i] = (uint32_t)codec_number(&word, "value", error->words[i], UINT32_MAX);
    }
}

static void code_details(const struct codec *codec, struct kept_observation *kept)
{
    static const char *const wordings[] = {"nothing", "non-fatal", "fatal", NULL};
    struct observation *seen = &kept->seen;

    switch (seen->kind) {
    case OBSERVED_COVERAGE:
        CODE_NAME("state", seen->coverage.state, coverage_state_names);
        CODE_FLAG("partial", seen->coverage.partial);
        break;
    case OBSERVED_GPU_UUID:
        CODE_TEXT("pci", seen->gpu.pci.text);
        CODE_TEXT("uuid", seen->gpu.uuid);
        break;
    case OBSERVED_GPU_ERROR:
        code_error(codec, &seen->error);
        break;
    case OBSERVED_SWITCH_ERROR:
        CODE_TEXT("pci", seen->switch_error.pci.text);
        CODE_NUMBER("code", seen->switch_error.code, UINT32_MAX);
        CODE_NAME("wording", seen->switch_error.wording, wordings);
        CODE_NUMBER("vendor", seen->switch_error.vendor, GPU_VENDOR_COUNT - 1);
        break;
    case OBSERVED_MESSAGE:
        CODE_TEXT("rule", kept->rule);
        CODE_TEXT("subject", seen->message.subject);
        CODE_FLAG("recovered", seen->message.recovered);
        CODE_FLAG("gave_up", seen->message.gave_up);
        seen->message.rule = kept->rule;
        break;
    case OBSERVED_GPU_SNAPSHOT:
        gpu_snapshot_code(codec, &kept->snapshot);
        seen->snapshot = &kept->snapshot;
        break;
    case OBSERVED_TELEMETRY:
        code_telemetry(codec, &kept->telemetry);
        seen->telemetry = &kept->telemetry;
        break;
    case OBSERVED_HOST_ITEMS:
        host_items_code(codec, &kept->items);
        seen->items = &kept->items;
        break;
    case OBSERVED_WATCH:
        CODE_FLAG("rebooted", seen->watch.rebooted);
        reading_code(codec, "since_boot_ms", &seen->watch.since_boot_ms);
        CODE_FLAG("history_lost", seen->watch.history_lost);
        CODE_FLAG("afresh", seen->watch.state_is_new);
        CODE_NUMBER("watcher", seen->watch.watcher, WATCHER_ONE_CHECK);
        CODE_NUMBER("ticked_ms", seen->watch.ticked_ms, INT64_MAX);
        CODE_NUMBER("ticked_uptime_ms", seen->watch.ticked_uptime_ms, INT64_MAX);
        break;
    case OBSERVED_COMMAND:
        CODE_NAME("order", seen->command.kind, operator_command_names);
        CODE_TEXT("target", seen->command.target);
        CODE_NUMBER("for_ms", seen->command.for_ms, INT64_MAX);
        break;
    case OBSERVED_MARK:
        CODE_FLAG("of_earlier_boot", seen->mark.of_earlier_boot);
        break;
    case OBSERVED_APPROVAL:
        CODE_TEXT("rule", seen->budget.rule);
        CODE_TEXT("subject", seen->budget.subject);
        CODE_NUMBER("code", seen->budget.code, UINT32_MAX);
        CODE_NAME("clearance", seen->budget.approval, approval_names);
        break;
    case OBSERVED_DRIVER_WORK:
        CODE_NAME("work", seen->driver_work, driver_work_names);
        break;
    case OBSERVED_REPAIR:
        CODE_NAME("phase", seen->repair.phase, repair_phase_names);
        CODE_NAME("result", seen->repair.result, repair_result_names);
        CODE_NAME("proof", seen->repair.proof, proof_names);
        CODE_NUMBER("gpus", seen->repair.gpus, INT64_MAX);
        break;
    case OBSERVED_DRILL:
        CODE_NUMBER("for_ms", seen->drill_for_ms, INT64_MAX);
        break;
    case OBSERVED_ALLOCATABLE:
        device_count_code(codec, &seen->device_count);
        break;
    case OBSERVED_JOBS:
    case OBSERVED_STARVATION:
        CODE_NUMBER("known", seen->jobs.known, UINT32_MAX);
        CODE_NUMBER("stalled", seen->jobs.stalled, UINT32_MAX);
        CODE_FLAG("mount_hangs", seen->jobs.mount_hangs);
        CODE_TEXT("job", seen->jobs.job);
        CODE_TEXT("filesystem", seen->jobs.filesystem);
        break;
    case OBSERVED_REPAIR_RUNNER:
        CODE_FLAG("history_outlasts_boot", seen->history_outlasts_boot);
        break;
    default:
        break;
    }
}

static void code_observation(const struct codec *codec, struct kept_observation *kept)
{
    static const char *const kinds[] = {
        "tick",        "boot",        "driver-load", "coverage",      "gpu-uuid", "xid",
        "sxid",        "message",     "survey",      "watch",         "order",    "mark",
        "clearance",   "driver-work", "telemetry",   "parts",         "repair",   "drill",
        "allocatable", "jobs",        "starvation",  "repair-runner", NULL};
    struct observation *seen = &kept->seen;

    CODE_NAME("kind", seen->kind, kinds);
    CODE_NAME("source", seen->source, source_names);
    CODE_NUMBER("boot", seen->boot, UINT32_MAX);
    CODE_NUMBER("time_ms", seen->time_ms, INT64_MAX);
    CODE_NUMBER("uptime_ms", seen->uptime_ms, INT64_MAX);
    CODE_NUMBER("gap_ms", seen->gap_ms, INT64_MAX);
    CODE_NUMBER("count", seen->count, INT64_MAX);
    CODE_FLAG("drill", seen->drill);
    CODE_TEXT("text", kept->text);
    seen->text = span_of(kept->text);
    code_details(codec, kept);
}

json_t *observation_save(const struct observation *observation)
{
    AUTO(kept_observation_clear) struct kept_observation kept;
    kept.seen = *observation;
    kept.telemetry = observation->kind == OBSERVED_TELEMETRY
                         ? telemetry_copy(observation->telemetry)
                         : (struct telemetry){0};
    kept.items = (struct host_items){""};
    if (observation->kind == OBSERVED_HOST_ITEMS)
        kept.items = host_items_copy(observation->items);
    text_clean(kept.text, observation->kind == OBSERVED_MARK ? sizeof kept.text : KEPT_LINE_SIZE,
               observation->text);
    if (observation->kind == OBSERVED_MESSAGE)
        text_copy(kept.rule, sizeof kept.rule, span_of(observation->message.rule));
    if (observation->kind == OBSERVED_GPU_SNAPSHOT)
        kept.snapshot = *observation->snapshot;

    const char *damaged = NULL;
    struct codec codec = {json_object(), false, &damaged};
    code_observation(&codec, &kept);
    return codec.object;
}

int observation_load(const json_t *saved, struct kept_observation *out, struct error *err)
{
    const char *damaged = json_is_object(saved) ? NULL : "kind";
    memset(out, 0, sizeof *out);
    code_observation(&(struct codec){(json_t *)saved, true, &damaged}, out);
    return damaged ? error_set(err, -EINVAL, "the observation's \"%s\" is damaged", damaged) : 0;
}

void kept_observation_clear(struct kept_observation *kept)
{
    telemetry_clear(&kept->telemetry);
    host_items_clear(&kept->items);
}
