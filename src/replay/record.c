/* SPDX-License-Identifier: Apache-2.0 */
#include "replay/record.h"

#include <errno.h>
#include <stdlib.h>

#include "base/json_path.h"
#include "base/text.h"
#include "judge/checkpoint.h"
#include "judge/gpu/inventory.h"

struct record *records_add(struct records *records, const char *name)
{
    if (records->count == RECORDS_MAX || map_get(&records->by_name, span_of(name)))
        return NULL;
    struct record *record = xcalloc(1, sizeof *record);
    record->name = xstrdup(name);
    map_add(&records->by_name, record->name, record);
    records->items = xgrow(records->items, records->count, sizeof(struct record *));
    return records->items[records->count++] = record;
}

/* Returns NULL if the checkpoint is damaged. The caller owns the result. */
static struct node_state *load_state(const char *path, const json_t *checkpoint, struct error *err)
{
    struct node_state *state = NULL;
    checkpoint_load(json_path_at(checkpoint, "judge"), &state, err);
    const struct watch *watch = state ? &state->watch : NULL;
    if (watch && !(record_time_fits(watch->age_ms) && record_time_fits(watch->uptime_ms) &&
                   record_time_fits(watch->tick_age_ms) && record_time_fits(watch->tick_wall_ms))) {
        node_state_free(STEAL(state));
        error_write(err, "a checkpoint's times are out of range");
    }
    if (!state)
        error_prefix(err, "%s is damaged", path);
    return state;
}

int records_add_history(struct records *records, const char *path, struct error *err)
{
    AUTO(history_reader_clear) struct history_reader reader = {0};
    int rc = history_reader_read(path, &reader, err);
    if (rc < 0)
        return rc;
    struct node_state *state = load_state(path, reader.end, err);
    if (!state)
        return -EINVAL;

    const struct record *existing = map_get(&records->by_name, span_of(state->name));
    struct record *record = records_add(records, state->name);
    if (record) {
        record->path = xstrdup(path);
        record->reader =
            (struct history_reader){STEAL(reader.start), NULL, reader.after, reader.last};
        record->end =
            (struct replay_time){state->watch.tick_wall_ms, watch_tick_uptime_ms(&state->watch)};
        record->gpus = inventory_size(state);
        record->has_gpus = state->gpu_count > 0;
    }
    node_state_free(state);
    if (existing)
        return error_set(err, -EINVAL, "%s and %s are both histories of %s; give one",
                         existing->path, path, existing->name);
    return record ? 0
                  : error_set(err, -E2BIG, "%s exceeds the limit of %d nodes", path, RECORDS_MAX);
}

void log_event_clear(struct log_event *event)
{
    free(STEAL(event->text));
    json_decref(STEAL(event->line));
}

void records_clear(struct records *records)
{
    for (size_t i = 0; i < records->count; i++) {
        struct record *record = records->items[i];
        for (size_t j = 0; j < record->event_count; j++)
            log_event_clear(&record->events[j]);
        history_reader_clear(&record->reader);
        free(record->events);
        free(record->path);
        free(record->name);
        free(record);
    }
    free(records->items);
    map_clear(&records->by_name);
}

int record_start(const struct record *record, struct node_state **out, struct settings_hash *hash,
                 struct error *err)
{
    if (!record->reader.start) {
        *out = node_state_new(record->name);
        return 0;
    }
    struct node_state *state = load_state(record->path, record->reader.start, err);
    if (!state)
        return -EINVAL;
    for (size_t i = state->fault_count; i-- > 0;)
        if (state->faults[i]->key.drill)
            node_state_remove(state, state->faults[i]);
    text_copy(hash->text, sizeof hash->text,
              span_of(json_path_text(record->reader.start, "prints")));
    *out = state;
    return 0;
}
