/* SPDX-License-Identifier: Apache-2.0 */
/* checkpoint: saves a node's state as JSON, and loads it. The judge gives the same results from the
 * loaded state as from the original. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "judge/state.h"

/* The caller owns the result. */
json_t *checkpoint_save(const struct node_state *state);

/* The caller owns *out. */
int checkpoint_load(const json_t *checkpoint, struct node_state **out, struct error *err);
