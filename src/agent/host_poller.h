/* SPDX-License-Identifier: Apache-2.0 */
/* host_poller: runs the host checks and the site's commands at their intervals. The two run in
 * separate children, so that a slow command delays nothing else. */
#pragma once

#include "engine/actor.h"

struct host_poller;

struct host_poller *host_poller_new(struct actor_env env);
void host_poller_free(struct host_poller *poller);

/* Reads everything again. The result of a running reading is dropped, since it may be from other
 * settings or from before a repair. */
void host_poller_restart(struct host_poller *poller);

/* Call it at each tick. */
void host_poller_tick(struct host_poller *poller);

/* Whether every source has been read since the last restart. */
bool host_poller_has_read_all(const struct host_poller *poller);

/* The latest reading of a source since the last restart, or NULL. The poller owns it. */
const struct host_items *host_poller_items(const struct host_poller *poller, enum source source);

/* Gives the readings since the last restart to the judge. None is judged before the first call. */
void host_poller_judge_again(struct host_poller *poller);
