/* SPDX-License-Identifier: Apache-2.0 */
/* selector: a path into an event, such as $.detail.nodes[*].name. */
#pragma once

#include <jansson.h>

#include "events/cursor.h"

struct selector {
    struct selector_step *steps;
    size_t count;
    const char *wildcard; /* where in the text its one wildcard was, or NULL */
};

/* Clear *selector whatever the result. */
int selector_parse(struct selector *selector, struct cursor *cursor);
void selector_clear(struct selector *selector);

/* Lends the first selected value that `accept` takes, or returns NULL. A NULL `accept` takes any.
 */
const json_t *selector_find(const struct selector *selector, const json_t *event,
                            bool (*accept)(const void *context, const json_t *value),
                            const void *context);
