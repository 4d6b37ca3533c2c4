/* SPDX-License-Identifier: Apache-2.0 */
/* host_poller: has the rest of the node inspected every so often, and the site's commands run, each
 * apart so that a slow command delays nothing else. */
#pragma once

#include "base/loop.h"
#include "engine/monitor.h"

struct host_poller;

/* `changed` is called when there is news to settle. */
struct host_poller *host_poller_new(const struct loop *loop, struct monitor *monitor,
                                    void (*changed)(void *context), void *context);
void host_poller_free(struct host_poller *host_poller);

/* Reads all again. What is under way may be of other settings or of before a repair, and is not
 * judged. */
void host_poller_restart(struct host_poller *host_poller);

/* Call it at each tick. */
void host_poller_tick(struct host_poller *host_poller);

/* Whether all has been read since the last restart. */
bool host_poller_has_read_all(const struct host_poller *host_poller);

/* Lends the latest reading of a source since then; or returns NULL. */
const struct host_items *host_poller_items(const struct host_poller *host_poller,
                                           enum source source);

/* Has whatever was read since the last restart judged, or judged once more. Nothing is judged
 * before the first call. */
void host_poller_judge_again(struct host_poller *host_poller);
