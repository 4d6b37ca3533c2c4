/* SPDX-License-Identifier: Apache-2.0 */
#include "engine/saved_state.h"

#include <errno.h>

#include "base/codec.h"
#include "judge/checkpoint.h"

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
    return json_pack("{so so so*}", "place", place.object, "judge", checkpoint_save(saved.state),
                     "said",
                     json_object_size(saved.dry_drain) ? json_deep_copy(saved.dry_drain) : NULL);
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
    out->dry_drain = json_incref(json_object_get(checkpoint, "said"));
    /* An older checkpoint has only the times of the judge's last tick. */
    if (!out->retention.wall_ms)
        out->retention =
            (struct retention){out->state->watch.tick_wall_ms, out->state->watch.uptime_ms};
    return 0;
}

static void load_backup(const struct store *store, struct saved_state *out)
{
    json_auto_t *backup = store_load_backup(store);
    *out = (struct saved_state){0};
    if (json_is_null(backup))
        return;
    out->from_backup = backup && decode(backup, out, &(struct error){""}) == 0;
    out->lost = !out->from_backup;
}

int saved_state_load(struct store *store, struct saved_state *out, struct error *err)
{
    json_auto_t *checkpoint = NULL;
    *out = (struct saved_state){0};
    int rc = store_load(store, &checkpoint, err);
    if (checkpoint && decode(checkpoint, out, err) < 0) {
        store_set_aside(store, err);
        rc = -EUCLEAN;
    }
    out->unread = rc < 0 && store_has_history(store);
    if (!out->state && !out->unread)
        load_backup(store, out);
    return rc;
}

void saved_state_clear(struct saved_state *saved)
{
    node_state_free(STEAL(saved->state));
    json_decref(STEAL(saved->dry_drain));
}
