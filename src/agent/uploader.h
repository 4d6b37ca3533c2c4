/* SPDX-License-Identifier: Apache-2.0 */
/* uploader: sends the node's events and a heartbeat to the fleet. The network and the disk are its
 * thread's business, so nothing here waits for either. */
#pragma once

#include <event2/event.h>

#include "engine/monitor.h"

struct shipper;

/* It follows the keeper's settings, and does nothing while fleet.url is unset. */
struct shipper *shipper_new(struct event_base *base, struct keeper *keeper);

/* Borrows the events of a settling. Call it for each, even with none. */
void shipper_send(struct shipper *shipper, const json_t *news);

/* Leaves what is unsent in state_dir, for the next agent. */
void shipper_free(struct shipper *shipper);
