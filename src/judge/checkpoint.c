/* SPDX-License-Identifier: Apache-2.0 */
#include "judge/checkpoint.h"

#include <errno.h>

#include "base/codec.h"
#include "judge/device_count.h"

enum {
    CHECKPOINT_VERSION = 1
};

static void code_key(const struct codec *codec, struct fault_key *key)
{
    CODE_TEXT("subject", key->subject);
    CODE_TEXT("rule", key->rule);
    CODE_NUMBER("code", key->code, UINT32_MAX);
    CODE_FLAG("drill", key->drill);
}

static void code_verdict(const struct codec *codec, struct verdict *verdict)
{
    CODE_NUMBER("vendor", verdict->vendor, GPU_VENDOR_COUNT - 1);
    const struct gpu_vendor *vendor = gpu_vendors[verdict->vendor];
    const char *outcomes[ERROR_OUTCOMES_MAX + 1] = {NULL};
    for (size_t i = 0; i < vendor->outcome_count; i++)
        outcomes[i] = vendor->outcomes[i].name;

    CODE_NAME("status", verdict->status, status_names);
    CODE_NAME("remedy", verdict->remedy, remedy_names);
    CODE_FLAG("certain", verdict->certain);
    CODE_FLAG("unconfirmed", verdict->unconfirmed);
    CODE_NAME("outcome", verdict->outcome, outcomes);
}

static void code_fault(const struct codec *codec, struct fault *fault)
{
    static const char *const results[] = {"unread", "passed", "raised", NULL};
    code_verdict(codec, &fault->verdict);
    if (CODE_FLAG("is_tuned", fault->is_tuned)) {
        struct codec untuned = codec_member(codec, "untuned");
        code_verdict(&untuned, &fault->untuned);
    }
    CODE_NAME("state", fault->state, finding_state_names);
    CODE_NAME("ending", fault->ending, ending_names);
    CODE_NUMBER("boot", fault->boot, UINT32_MAX);
    CODE_FLAG("from_event", fault->from_event);
    CODE_FLAG("from_log", fault->from_log);
    CODE_FLAG("from_probe", fault->from_probe);
    CODE_FLAG("cause_remains", fault->cause_remains);
    CODE_FLAG("hearsay", fault->only_from_mark);
    CODE_NUMBER("survey", fault->snapshot, UINT32_MAX);
    if (codec->loading || fault->read_by) {
        CODE_NAME("read_by", fault->read_by, source_names);
        CODE_NAME("look", fault->last_result, results);
    }
    CODE_NUMBER("count", fault->count, INT64_MAX);
    CODE_NUMBER("earlier_count", fault->earlier_count, INT64_MAX);
    CODE_NUMBER("first_ms", fault->first_ms, INT64_MAX);
    CODE_NUMBER("last_ms", fault->last_ms, INT64_MAX);
    CODE_NUMBER("telling", fault->segment, UINT32_MAX);
    CODE_NUMBER("told_ms", fault->segment_last_ms, INT64_MAX);
    CODE_NUMBER("streak", fault->streak, INT64_MAX);
    CODE_NUMBER("retellable", fault->repeatable, INT64_MAX);
    CODE_FLAG("established", fault->established);
    CODE_FLAG("served", fault->was_unhealthy);
    CODE_NAME("clearance", fault->approval, approval_names);
    CODE_FLAG("in_repair", fault->in_repair);
    CODE_FLAG("silenced", fault->silenced);
    CODE_FLAG("counting", fault->counting);
    CODE_NUMBER("clean_ms", fault->clean_ms, INT64_MAX);
    CODE_NUMBER("began_age_ms", fault->began_age_ms, INT64_MAX);
    CODE_NUMBER("seen_age_ms", fault->seen_age_ms, INT64_MAX);

    fault->seen_count = (uint32_t)codec_count(codec, "seen", fault->seen_count, FAULT_SEEN_MAX);
    for (size_t i = 0; i < fault->seen_count; i++) {
        struct codec seen = codec_item(codec, "seen", i);
        fault->seen[i] = (uint32_t)codec_number(&seen, "value", fault->seen[i], UINT32_MAX);
    }
    for (size_t i = 0; i < EVIDENCE_LINES; i++) {
        struct codec line = codec_item(codec, "evidence", i);
        codec_owned_text(&line, "line", &fault->evidence[i]);
    }
}

static void code_gpu(const struct codec *codec, struct gpu_state *gpu)
{
    static const char *const presences[] = {"logged", "answered", "silent", NULL};
    CODE_TEXT("pci", gpu->pci.text);
    CODE_TEXT("uuid", gpu->uuid);
    CODE_TEXT("serial", gpu->serial);
    reading_code(codec, "device_number", &gpu->device_number);
    CODE_NAME("sight", gpu->presence, presences);
    CODE_FLAG("remembered", gpu->in_inventory);
    CODE_FLAG("to_reset", gpu->to_reset);
    CODE_FLAG("was_reset", gpu->was_reset);
    CODE_NUMBER("raised", gpu->raised, UINT32_MAX);
    CODE_NUMBER("unread", gpu->unread, UINT32_MAX);
    CODE_NUMBER("read_age_ms", gpu->read_age_ms, INT64_MAX);
    reading_code(codec, "exported_xid", &gpu->exported_error);
    reading_code(codec, "busy", &gpu->busy);
    gpu_partitions_code(codec, &gpu->partitions);
}

static void code_trend(const struct codec *codec, struct trend *trend)
{
    CODE_NUMBER("name", trend->name, INT64_MAX);
    CODE_NAME("source", trend->source, source_names);
    CODE_NUMBER("since_age_ms", trend->since_age_ms, INT64_MAX);
    CODE_NUMBER("window_ms", trend->window_ms, INT64_MAX);
    CODE_FLAG("missed", trend->missed);
    CODE_NUMBER("value", trend->value, INT64_MAX);
    CODE_NUMBER("before_zero", trend->before_zero, INT64_MAX);
    for (size_t i = 0; i < TREND_STEPS; i++) {
        static const char *const steps[TREND_STEPS] = {"0", "1", "2", "3", "4", "5"};
        CODE_NUMBER(steps[i], trend->growth[i], INT64_MAX / TREND_STEPS);
    }
}

static void code_baseline(const struct codec *codec, struct baseline *baseline)
{
    CODE_TEXT("name", baseline->name);
    CODE_NUMBER("value", baseline->value, INT64_MAX);
    CODE_NUMBER("boot", baseline->boot, UINT32_MAX);
}

static void code_source(const struct codec *codec, struct source_state *source)
{
    CODE_NAME("state", source->state, coverage_state_names);
    CODE_FLAG("partial", source->partial);
    CODE_NUMBER("read_uptime_ms", source->read_uptime_ms, INT64_MAX);
    codec_owned_text(codec, "detail", &source->detail);
}

static void code_silence(const struct codec *codec, struct silence *silence)
{
    CODE_TEXT("target", silence->target);
    CODE_NUMBER("until_age_ms", silence->until_age_ms, INT64_MAX);
}

static void code_watch(const struct codec *codec, struct watch *watch)
{
    CODE_FLAG("on", watch->on);
    CODE_NUMBER("age_ms", watch->age_ms, INT64_MAX);
    CODE_NUMBER("uptime_ms", watch->uptime_ms, INT64_MAX);
    CODE_NUMBER("tick_age_ms", watch->tick_age_ms, INT64_MAX);
    CODE_NUMBER("tick_wall_ms", watch->tick_wall_ms, INT64_MAX);
    CODE_NUMBER("booting_until_ms", watch->booting_until_ms, INT64_MAX);
    CODE_NUMBER("grace_until_ms", watch->grace_until_ms, INT64_MAX);
    CODE_NUMBER("paused_until_ms", watch->paused_until_ms, INT64_MAX);
    CODE_NUMBER("drill_until_ms", watch->drill_until_ms, INT64_MAX);
    CODE_NUMBER("drill_until_wall_ms", watch->drill_until_wall_ms, INT64_MAX);
    CODE_FLAG("vouched", watch->just_cleared);
    CODE_FLAG("dry_run", watch->dry_run);
    CODE_FLAG("removed", watch->removed);
    CODE_NUMBER("relapse_until_ms", watch->relapse_until_ms, INT64_MAX);
    CODE_NUMBER("relapses", watch->relapses, UINT32_MAX);
    CODE_NUMBER("gpus_by_mark", watch->gpus_by_mark, GPUS_MAX);
    CODE_NAME("driver_work", watch->driver_work, driver_work_names);

    size_t count = codec_count(codec, "silences", watch->silence_count, SILENCES_MAX);
    for (size_t i = 0; i < count; i++) {
        struct codec inner = codec_item(codec, "silences", i);
        struct silence silence = codec->loading ? (struct silence){""} : watch->silences[i];
        code_silence(&inner, &silence);
        if (codec->loading)
            watch_add_silence(watch, &silence);
    }
}

static void code_attempt(const struct codec *codec, struct attempt *attempt)
{
    CODE_NAME("step", attempt->step, repair_phase_names);
    CODE_NUMBER("time_s", attempt->time_s, INT64_MAX);
    CODE_NUMBER("lapses_age_ms", attempt->expires_age_ms, INT64_MAX);
    CODE_FLAG("failed", attempt->failed);
    CODE_TEXT("cause", attempt->cause);
}

static void code_repair(const struct codec *codec, struct repair *repair)
{
    CODE_NAME("phase", repair->phase, repair_phase_names);
    CODE_NUMBER("since_age_ms", repair->since_age_ms, INT64_MAX);
    CODE_NUMBER("waiting_age_ms", repair->waiting_age_ms, INT64_MAX);
    CODE_NAME("tried", repair->tried, repair_phase_names);
    CODE_NUMBER("tried_age_ms", repair->tried_age_ms, INT64_MAX);
    CODE_NUMBER("blind_age_ms", repair->blind_age_ms, INT64_MAX);
    CODE_NAME("proof", repair->proof, proof_names);
    CODE_FLAG("has_runner", repair->has_runner);
    CODE_FLAG("history_is_volatile", repair->history_is_volatile);
    for (size_t i = 0; i < ATTEMPTS_MAX; i++) {
        struct codec inner = codec_item(codec, "attempts", i);
        code_attempt(&inner, &repair->attempts[i]);
    }
}

static void code_node(const struct codec *codec, struct node_state *state)
{
    CODE_NUMBER("boot", state->boot, UINT32_MAX);
    CODE_NUMBER("surveys", state->snapshots, UINT32_MAX);
    CODE_NUMBER("left_out", state->left_out, INT64_MAX);
    CODE_FLAG("saturated", state->saturated);

    struct codec watch = codec_member(codec, "watch");
    code_watch(&watch, &state->watch);
    struct codec repair = codec_member(codec, "repair");
    code_repair(&repair, &state->repair);
    struct codec device_count = codec_member(codec, "device_count");
    device_count_code(&device_count, &state->device_count.seen);
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        struct codec source = codec_member(codec, source_names[i]);
        code_source(&source, &state->sources[i]);
    }
}

json_t *checkpoint_save(const struct node_state *state)
{
    const char *damaged = NULL;
    struct codec codec = {json_pack("{si ss}", "version", CHECKPOINT_VERSION, "name", state->name),
                          false, &damaged};

    struct node_state node = *state;
    code_node(&codec, &node);
    for (size_t i = 0; i < state->gpu_count; i++) {
        struct codec inner = codec_item(&codec, "gpus", i);
        struct gpu_state gpu = state->gpus[i];
        code_gpu(&inner, &gpu);
    }
    for (size_t i = 0; i < state->fault_count; i++) {
        struct codec inner = codec_item(&codec, "faults", i);
        struct fault fault = *state->faults[i];
        code_key(&inner, &fault.key);
        code_fault(&inner, &fault);
    }
    for (size_t i = 0; i < state->trend_count; i++) {
        struct codec inner = codec_item(&codec, "trends", i);
        struct trend trend = state->trends[i];
        code_trend(&inner, &trend);
    }
    for (size_t i = 0; i < state->baseline_count; i++) {
        struct codec inner = codec_item(&codec, "norms", i);
        struct baseline baseline = state->baselines[i];
        code_baseline(&inner, &baseline);
    }
    return codec.object;
}

static void load_lists(const struct codec *codec, struct node_state *state)
{
    for (size_t i = 0; i < codec_count(codec, "gpus", 0, GPUS_MAX); i++) {
        struct codec inner = codec_item(codec, "gpus", i);
        struct gpu_state saved = {0};
        code_gpu(&inner, &saved);
        *node_state_gpu(state, saved.pci.text) = saved;
    }
    for (size_t i = 0; i < codec_count(codec, "faults", 0, FAULTS_MAX); i++) {
        struct codec inner = codec_item(codec, "faults", i);
        struct fault_key key = {0};
        code_key(&inner, &key);
        if (node_state_find(state, &key))
            codec_note_damage(codec, "faults");
        else
            code_fault(&inner, node_state_add(state, &key, false));
    }
    for (size_t i = 0; i < codec_count(codec, "trends", 0, TRENDS_MAX); i++) {
        struct codec inner = codec_item(codec, "trends", i);
        code_trend(&inner, node_state_add_trend(state, (struct trend){0}));
    }
    for (size_t i = 0; i < codec_count(codec, "norms", 0, BASELINES_MAX); i++) {
        struct codec inner = codec_item(codec, "norms", i);
        code_baseline(&inner, node_state_add_baseline(state));
    }
}

int checkpoint_load(const json_t *checkpoint, struct node_state **out, struct error *err)
{
    const char *damaged = NULL;
    struct codec codec = {(json_t *)checkpoint, true, &damaged};

    if (codec_number(&codec, "version", 0, INT64_MAX) != CHECKPOINT_VERSION)
        return error_set(err, -EINVAL, "not a checkpoint of version %d", CHECKPOINT_VERSION);

    char name[NODE_NAME_SIZE] = "";
    codec_text(&codec, "name", name, sizeof name);
    struct node_state *state = node_state_new(name);
    code_node(&codec, state);
    load_lists(&codec, state);
    if (damaged) {
        node_state_free(state);
        return error_set(err, -EINVAL, "the checkpoint's \"%s\" is damaged", damaged);
    }
    *out = state;
    return 0;
}
