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

void outbox_add(struct outbox *outbox, struct backlog *fresh)
{
    outbox->has_changed |= fresh->length > 0;
    backlog_move(&outbox->unsent, fresh);
}

static char *shelf_path(const struct outbox *outbox)
{
    return xasprintf("%s/fleet.backlog", settings_text(&outbox->settings, SETTING_STATE_DIR));
}

/* What an earlier agent left goes first. A power cut can leave it short, or ending in NULs. */
static void restore(struct outbox *outbox)
{
    if (outbox->was_restored)
        return;
    outbox->was_restored = true;
    AUTO_FREE char *path = shelf_path(outbox);
    struct backlog all = {0};
    outbox->is_on_disk = file_read(path, BACKLOG_MAX, &all.text, &all.length, &outbox->err) == 0;
    const char *last = all.text ? strrchr(all.text, '\n') : NULL;
    all.length = last ? (size_t)(last + 1 - all.text) : 0;
    backlog_move(&all, &outbox->unsent);
    outbox->unsent = all;
}

/* If the disk fails too, the events are still in memory. */
void *outbox_shelve(void *argument)
{
    struct outbox *outbox = argument;
    restore(outbox);
    AUTO_FREE char *path = shelf_path(outbox);
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    int fd = outbox->has_changed ? open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return NULL;
    FILE *out = xcheck(fdopen(fd, "w"));
    bool is_whole = fwrite(outbox->unsent.text, outbox->unsent.length, 1, out) == 1;
    if (fclose(out) == 0 && is_whole && rename(draft, path) == 0) {
        outbox->is_on_disk = true;
        outbox->has_changed = false;
    }
    return NULL;
}

/* The heartbeat goes last, as it is the latest. */
void outbox_deliver(void *argument)
{
    struct outbox *outbox = argument;
    restore(outbox);
    AUTO_FREE char *heartbeat = STEAL(outbox->heartbeat);
    AUTO_FREE char *body =
        xasprintf("%.*s\n%s\n", (int)outbox->unsent.length, outbox->unsent.text ?: "", heartbeat);
    outbox->rc = fleet_ask(&outbox->settings, (struct fleet_call){"events", body, &outbox->stop},
                           NULL, &outbox->err);
    if (outbox->rc < 0) {
        outbox_shelve(outbox);
        return;
    }

    AUTO_FREE char *path = shelf_path(outbox);
    if (outbox->is_on_disk)
        unlink(path);
    free(STEAL(outbox->unsent.text));
    outbox->unsent.length = 0;
    outbox->is_on_disk = outbox->has_changed = false;
}

void outbox_clear(struct outbox *outbox)
{
    settings_clear(&outbox->settings);
    free(STEAL(outbox->unsent.text));
}
