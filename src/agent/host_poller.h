/* SPDX-License-Identifier: Apache-2.0 */
/* host_poller: has the rest of the node inspected every so often, and the site's commands run, each
 * apart so that a slow command delays nothing else. */
#pragma once

#include <event2/event.h>

#include "engine/monitor.h"

struct watchman;

/* `changed` is called when there is news to settle. */
struct watchman *watchman_new(struct event_base *base, struct keeper *keeper,
                              void (*changed)(void *context), void *context);
void watchman_free(struct watchman *watchman);

/* Reads all again. What is under way may be of other settings or of before a repair, and is not
 * judged. */
void watchman_restart(struct watchman *watchman);

/* Call it at each tick. */
void watchman_tick(struct watchman *watchman);

/* Whether all has been read since the last restart. */
bool watchman_has_looked(const struct watchman *watchman);

/* Lends the latest reading of a source since then; or returns NULL. */
const struct parts *watchman_parts(const struct watchman *watchman, enum source source);

/* Has whatever was read since the last restart judged, or judged once more. Nothing is judged
 * before the first call. */
void watchman_judge_again(struct watchman *watchman);
