/* SPDX-License-Identifier: Apache-2.0 */
/* unsaved_copy: a file with the checkpoint and events that the history has not taken yet. It is in
 * the socket's folder, which is in memory. So it does not depend on the history's disk, and it
 * outlasts a kill but not a reboot. */
#pragma once

#include "config/run_config.h"
#include "store/store.h"

/* Replaces the file with the batch's checkpoint and events, in one step. */
int unsaved_copy_write(const struct run_config *config, const struct store_batch *batch,
                       struct error *err);

/* The batch is empty if the file is missing or damaged, or if another user could have written it.
 * Release it with store_batch_clear(). */
struct store_batch unsaved_copy_read(const struct run_config *config);

void unsaved_copy_remove(const struct run_config *config);
