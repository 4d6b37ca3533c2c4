/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/recorder.h"

#include "base/json_path.h"

enum {
    KEPT_MAX = 4096, /* while they cannot be written */
};

static void keep(struct recorder *recorder, json_t *saved)
{
    if (!recorder->kept)
        recorder->kept = json_array();
    AUTO_FREE char *text = xcheck(json_dumps(saved, JSON_COMPACT));
    json_array_append_new(recorder->kept, json_string_nocheck(text));
    json_decref(saved);
}

static void keep_repeats(struct recorder *recorder)
{
    if (recorder->repeats)
        keep(recorder, STEAL(recorder->repeats));
}

/* Probation is counted between ticks, so the last tick before an observation must be kept too. */
static void keep_tick(struct recorder *recorder)
{
    keep_repeats(recorder);
    if (recorder->has_tick)
        keep(recorder, observation_save(&recorder->tick));
    recorder->has_tick = false;
}

static bool continues_run(struct recorder *recorder, const struct observation *seen)
{
    bool is_line = seen->source == SOURCE_KERNEL_LOG && seen->kind >= OBSERVED_GPU_ERROR &&
                   seen->kind <= OBSERVED_MESSAGE;
    uint64_t hash = is_line ? span_hash(seen->text) + seen->boot : 0;
    recorder->run_length = hash && hash == recorder->run_hash ? recorder->run_length + 1 : 0;
    recorder->run_hash = hash;
    return recorder->run_length >= RECORDER_REPEATS_KEPT;
}

static void merge_repeat(struct recorder *recorder, const struct observation *seen)
{
    if (!recorder->repeats) {
        keep_tick(recorder);
        recorder->repeats = observation_save(seen);
        return;
    }
    json_int_t count = json_path_integer(recorder->repeats, "count");
    json_object_set_new(recorder->repeats, "count", json_integer(count + (json_int_t)seen->count));
    json_integer_set(json_object_get(recorder->repeats, "time_ms"), seen->time_ms);
    json_integer_set(json_object_get(recorder->repeats, "uptime_ms"), seen->uptime_ms);
}

/* Equal readings may hash differently because of padding. That only stores an extra row. */
static uint64_t hash_of(const struct observation *seen)
{
    if (seen->kind == OBSERVED_HOST_ITEMS)
        return host_items_hash(seen->items);
    if (seen->kind == OBSERVED_TELEMETRY)
        return telemetry_hash(seen->telemetry);
    return gpu_snapshot_hash(seen->snapshot);
}

/* After an event, a new verdict or a new GPU snapshot, the same reading may have a new effect. */
static void make_readings_due(struct recorder *recorder)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        recorder->readings[i].due = true;
}

void recorder_add(struct recorder *recorder, const struct observation *seen, bool had_effect)
{
    struct kept_reading *last = &recorder->readings[seen->source];
    bool is_reading = observation_is_reading(seen);
    uint64_t hash = is_reading ? hash_of(seen) : 0;
    bool is_repeat = is_reading && !had_effect && hash == last->hash;
    if (is_repeat && !last->due)
        return;
    if (json_array_size(recorder->kept) >= KEPT_MAX) {
        recorder->dropped++;
        recorder->tick_due = true;
        make_readings_due(recorder);
        return;
    }

    if (seen->kind == OBSERVED_TICK) {
        recorder->tick = *seen;
        recorder->has_tick = true;
        if (had_effect || recorder->tick_due)
            keep_tick(recorder);
        recorder->tick_due = false;
        return;
    }

    if (continues_run(recorder, seen) && !had_effect &&
        !(recorder->repeats && recorder->has_tick)) {
        merge_repeat(recorder, seen);
    } else {
        keep_tick(recorder);
        keep(recorder, observation_save(seen));
    }
    recorder->tick_due = true;
    bool is_event = !is_reading && seen->kind != OBSERVED_JOBS; /* that repeats during a stall */
    if (is_event || had_effect || (seen->kind == OBSERVED_GPU_SNAPSHOT && !is_repeat))
        make_readings_due(recorder);
    if (is_reading)
        *last = (struct kept_reading){hash};
}

json_t *recorder_take(struct recorder *recorder)
{
    keep_repeats(recorder);
    if (recorder->dropped)
        keep(recorder, json_pack("{ss sI}", "kind", "gap", "count", (json_int_t)recorder->dropped));
    recorder->dropped = 0;
    return STEAL(recorder->kept);
}

void recorder_clear(struct recorder *recorder)
{
    json_decref(STEAL(recorder->kept));
    json_decref(STEAL(recorder->repeats));
}
