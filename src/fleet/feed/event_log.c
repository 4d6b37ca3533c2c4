/* SPDX-License-Identifier: Apache-2.0 */
/* event_log: follows a growing log file of events. After a restart the file is read again from its
 * start, and events that are already stored are dropped as duplicates. */
#include <stdlib.h>

#include "base/clock.h"
#include "fleet/feed/feed.h"
#include "fleet/ingest/ingest.h"
#include "read/file/tail.h"

/* A file that is written in one piece, such as bootstrap_error_msg, may lack the last newline. */
static int next_lines(struct tail *tail, struct span *lines, struct error *err)
{
    int rc = tail_next(tail, lines, err);
    if (rc != 0 || span_empty(tail->unfinished))
        return rc;
    json_auto_t *whole = json_loadb(tail->unfinished.at, span_len(tail->unfinished), 0, NULL);
    if (!whole)
        return 0;
    *lines = tail->unfinished;
    tail_pass_unfinished(tail);
    return 1;
}

static int poll_file(void *state, struct fleet *fleet, struct error *err)
{
    struct tail *tail = state;
    while (!fleet->stopping) {
        struct tail_place before = tail->place;
        struct span lines;
        int rc = next_lines(tail, &lines, err);
        if (rc <= 0)
            return rc;
        if ((rc = ingest_submit(fleet, lines, err)) < 0) {
            tail_close(tail);
            tail->place = before;
            return rc;
        }
    }
    return 0;
}

static void free_tail(void *tail)
{
    tail_close(tail);
    free(tail);
}

struct feed follow_feed(const char *path)
{
    struct tail *tail = xcalloc(1, sizeof *tail);
    tail->path = path;
    tail->watcher = tail->fd = -1;
    return (struct feed){SECOND_MS / 2, poll_file, free_tail, tail};
}
