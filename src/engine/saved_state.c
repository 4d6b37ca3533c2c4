/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/saved_state.h"

#include <errno.h>

#include "base/codec.h"
#include "base/json_path.h"
#include "judge/checkpoint.h"
#include "store/unsaved_copy.h"

static void code_optional(const struct codec *codec, struct optional_devices *devices)
{
    size_t count = OPTIONAL_DEVICES_MAX;
    while (count && !devices->hashes[count - 1])
        count--;
    count = codec_count(codec, "optional", count, OPTIONAL_DEVICES_MAX);
    for (size_t i = 0; i < count; i++) {
        struct codec item = codec_item(codec, "optional", i);
        devices->hashes[i] = (uint32_t)codec_number(&item, "hash", devices->hashes[i], UINT32_MAX);
    }
    CODE_NUMBER("next_optional", devices->next, OPTIONAL_DEVICES_MAX - 1);
}

static void code_place(const struct codec *codec, struct saved_state *saved)
{
    struct log_cursor *cursor = &saved->cursor;
    CODE_TEXT("boot_id", saved->machine.boot_id);
    CODE_TEXT("hardware_id", saved->machine.hardware_id);
    CODE_NUMBER("sequence", cursor->device.sequence, INT64_MAX);
    CODE_NUMBER("time_us", cursor->device.time_us, INT64_MAX);
    CODE_NUMBER("inode", cursor->place.inode, INT64_MAX);
    CODE_NUMBER("offset", cursor->place.offset, INT64_MAX);
    CODE_NUMBER("print", cursor->place.hash, INT64_MAX);
    CODE_NUMBER("modified_ns", cursor->place.modified_ns, INT64_MAX);
    CODE_FLAG("dropping", cursor->place.dropping);
    CODE_FLAG("foreign", cursor->foreign);
    CODE_FLAG("partial", cursor->partial);
    CODE_NUMBER("gap_boot_ms", cursor->gap_boot_ms, INT64_MAX);
    code_optional(codec, &cursor->optional);
    retention_code(codec, &saved->retention);
}

json_t *saved_state_save(struct saved_state saved)
{
    const char *damaged = NULL;
    struct codec place = {json_object(), false, &damaged};
    code_place(&place, &saved);
    /* The serial comes after the state, so a copy that is half overwritten does not look new. */
    return json_pack(
        "{so so so* so* sI}", "place", place.object, "judge", checkpoint_save(saved.state), "said",
        json_object_size(saved.drain_record) ? json_deep_copy(saved.drain_record) : NULL, "jobs",
        json_object_size(saved.jobs) ? json_deep_copy(saved.jobs) : NULL, "serial",
        (json_int_t)saved.serial);
}

static int decode(const json_t *checkpoint, struct saved_state *out, struct error *err)
{
    const char *damaged = NULL;
    code_place(&(struct codec){json_object_get(checkpoint, "place"), true, &damaged}, out);
    if (damaged)
        return error_set(err, -EINVAL, "the checkpoint's \"%s\" is damaged", damaged);
    int rc = checkpoint_load(json_object_get(checkpoint, "judge"), &out->state, err);
    if (rc < 0)
        return rc;
    out->drain_record = json_incref(json_object_get(checkpoint, "said"));
    out->jobs = json_incref(json_object_get(checkpoint, "jobs"));
    out->serial = json_path_integer(checkpoint, "serial");
    /* An older checkpoint has only the times of the judge's last tick. */
    if (!out->retention.wall_ms)
        out->retention =
            (struct retention){out->state->watch.tick_wall_ms, out->state->watch.uptime_ms};
    return 0;
}

/* Replaces the state with that of `copy`, if that is valid. */
static bool take_copy(struct saved_state *saved, const json_t *copy)
{
    struct saved_state next = {.has_checkpoint = saved->has_checkpoint,
                               .unread = saved->unread,
                               .from_backup = saved->from_backup,
                               .lost = saved->lost};
    if (!json_is_object(copy) || decode(copy, &next, &(struct error){""}) < 0)
        return false;
    saved_state_clear(saved);
    *saved = next;
    return true;
}

static bool is_later(const json_t *copy, const struct saved_state *saved)
{
    return !saved->state || json_path_integer(copy, "serial") > saved->serial;
}

static void load_backup(const struct store *store, struct saved_state *out)
{
    json_auto_t *backup = store_load_backup(store);
    out->has_checkpoint = out->state != NULL;
    bool is_taken = is_later(backup, out) && take_copy(out, backup);
    out->from_backup = is_taken && !out->unread;
    out->lost = !out->state && !out->unread && !json_is_null(backup);
}

int saved_state_load(struct store *store, struct saved_state *out, struct error *err)
{
    json_auto_t *checkpoint = NULL;
    *out = (struct saved_state){0};
    int rc = store_load(store, &checkpoint, err);
    if (checkpoint && decode(checkpoint, out, err) < 0) {
        store_set_aside(store, err);
        *out = (struct saved_state){0};
        rc = -EUCLEAN;
    }
    out->unread = rc < 0 && store_has_history(store);
    load_backup(store, out);
    out->is_new = rc == 0 && !out->state && !out->lost;
    return rc;
}

void saved_state_add_unsaved(struct saved_state *saved, const struct run_config *config)
{
    AUTO(store_batch_clear) struct store_batch copy = unsaved_copy_read(config);
    bool continues_history = json_path_integer(copy.checkpoint, "serial") > 0;
    if (saved->is_new && continues_history) {
        unsaved_copy_remove(config);
        return;
    }
    if (is_later(copy.checkpoint, saved) || (saved->unread && !saved->serial))
        saved->from_unsaved_copy = take_copy(saved, copy.checkpoint);
    saved->lost &= !(saved->from_unsaved_copy && continues_history);
    /* If the history is only out of date, the copy has the events that it lacks. */
    saved->from_backup &= !(saved->has_checkpoint && continues_history);
    if (saved->from_unsaved_copy || continues_history)
        saved->unsaved_events = STEAL(copy.events);
}

void saved_state_clear(struct saved_state *saved)
{
    node_state_free(STEAL(saved->state));
    json_decref(STEAL(saved->drain_record));
    json_decref(STEAL(saved->jobs));
    json_decref(STEAL(saved->unsaved_events));
}
