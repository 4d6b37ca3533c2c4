/* SPDX-License-Identifier: Apache-2.0 */
/* saver: decides when the keeper's state goes to the history, and reports the history's coverage.
 */
#pragma once

#include "agent/scribe.h"
#include "engine/keeper.h"

struct saver {
    struct keeper *keeper;
    struct scribe *scribe; /* NULL if there is no history */
    int64_t saved_ms;
    bool untidy, failing;
    struct error note; /* about what was lost, kept in view after the history works again */

    /* Told of each query that has ended. */
    void (*answer)(void *context, const struct job *job);
    void *context;
};

/* Takes over `store`, which may be NULL. `trouble` says what went wrong in loading, or is NULL. */
void saver_start(struct saver *saver, struct event_base *base, struct store *store,
                 const struct error *trouble);

/* Call it after each settling. With `has_news` it waits for the write, so that nothing is reported
 * before it is safe; but only a moment, and not for a disk that is known to be behind. */
void saver_save(struct saver *saver, bool has_news);

/* Call it every second. */
void saver_tick(struct saver *saver);

/* Lets go of the history, with or without a last save. */
void saver_stop(struct saver *saver, bool save);
