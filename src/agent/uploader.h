/* SPDX-License-Identifier: Apache-2.0 */
/* uploader: sends the node's events and a heartbeat to the fleet. A thread does all the network and
 * disk I/O, so the event loop never waits for it. */
#pragma once

#include "base/loop.h"
#include "engine/monitor.h"

struct uploader;

/* It uses the monitor's current settings, and does nothing while fleet.url is unset. */
struct uploader *uploader_new(const struct loop *loop, struct monitor *monitor);

/* Call it with the result of each monitor_settle(), even an empty one. */
void uploader_send(struct uploader *uploader, const json_t *events);

/* Saves the unsent events in state_dir, for the next agent. */
void uploader_free(struct uploader *uploader);
