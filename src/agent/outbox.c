/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/outbox.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "net/fleet.h"

enum {
    BACKLOG_MAX = 1024 * 1024
};

/* It drops a quarter at a time, so that a storm does not move the whole for each event. */
void backlog_append(struct backlog *backlog, struct span lines)
{
    if (span_empty(lines))
        return;
    backlog->text = xcheck(realloc(backlog->text, backlog->length + span_len(lines)));
    memcpy(backlog->text + backlog->length, lines.at, span_len(lines));
    backlog->length += span_len(lines);
    if (backlog->length <= BACKLOG_MAX)
        return;

    struct span kept = {backlog->text, backlog->text + backlog->length};
    for (; span_len(kept) > BACKLOG_MAX / 4 * 3; backlog->dropped++)
        span_take_field(&kept, '\n');
    backlog->length = span_len(kept);
    memmove(backlog->text, kept.at, backlog->length);
}

static void backlog_move(struct backlog *to, struct backlog *from)
{
    if (from->length)
        backlog_append(to, (struct span){from->text, from->text + from->length});
    to->dropped += from->dropped;
    free(from->text);
    *from = (struct backlog){0};
}

void parcel_add(struct parcel *parcel, struct backlog *fresh)
{
    parcel->has_changed |= fresh->length > 0;
    backlog_move(&parcel->unsent, fresh);
}

static char *shelf_path(const struct parcel *parcel)
{
    return xasprintf("%s/fleet.backlog", settings_text(&parcel->settings, SETTING_STATE_DIR));
}

/* What an earlier agent left goes first. A power cut can leave it short, or ending in NULs. */
static void restore(struct parcel *parcel)
{
    if (parcel->was_restored)
        return;
    parcel->was_restored = true;
    AUTO_FREE char *path = shelf_path(parcel);
    struct backlog all = {0};
    parcel->is_on_disk = file_read(path, BACKLOG_MAX, &all.text, &all.length, &parcel->err) == 0;
    const char *last = all.text ? strrchr(all.text, '\n') : NULL;
    all.length = last ? (size_t)(last + 1 - all.text) : 0;
    backlog_move(&all, &parcel->unsent);
    parcel->unsent = all;
}

/* If the disk fails too, the events are still in memory. */
void *parcel_shelve(void *argument)
{
    struct parcel *parcel = argument;
    restore(parcel);
    AUTO_FREE char *path = shelf_path(parcel);
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    int fd = parcel->has_changed ? open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return NULL;
    FILE *out = xcheck(fdopen(fd, "w"));
    bool is_whole = fwrite(parcel->unsent.text, parcel->unsent.length, 1, out) == 1;
    if (fclose(out) == 0 && is_whole && rename(draft, path) == 0) {
        parcel->is_on_disk = true;
        parcel->has_changed = false;
    }
    return NULL;
}

/* The heartbeat goes last, as it is the latest. */
void parcel_deliver(void *argument)
{
    struct parcel *parcel = argument;
    restore(parcel);
    AUTO_FREE char *heartbeat = STEAL(parcel->heartbeat);
    AUTO_FREE char *body =
        xasprintf("%.*s\n%s\n", (int)parcel->unsent.length, parcel->unsent.text ?: "", heartbeat);
    parcel->rc = fleet_ask(&parcel->settings, (struct fleet_call){"events", body, &parcel->stop},
                           NULL, &parcel->err);
    if (parcel->rc < 0) {
        parcel_shelve(parcel);
        return;
    }

    AUTO_FREE char *path = shelf_path(parcel);
    if (parcel->is_on_disk)
        unlink(path);
    free(STEAL(parcel->unsent.text));
    parcel->unsent.length = 0;
    parcel->is_on_disk = parcel->has_changed = false;
}

void parcel_clear(struct parcel *parcel)
{
    settings_clear(&parcel->settings);
    free(STEAL(parcel->unsent.text));
}
