/* SPDX-License-Identifier: Apache-2.0 */
/* selector: parses and follows a path into an event, such as $.detail.nodes[*].name. */
#pragma once

#include <jansson.h>

#include "events/cursor.h"

struct selector {
    struct selector_step *steps;
    size_t count;
    const char *wildcard; /* the position of the wildcard in the parsed text, or NULL */
};

/* Call selector_clear() afterwards, also after an error. */
int selector_parse(struct selector *selector, struct cursor *cursor);
void selector_clear(struct selector *selector);

/* Returns the first selected value (borrowed) that passes the optional `accept`, or NULL. */
const json_t *selector_find(const struct selector *selector, const json_t *event,
                            bool (*accept)(const void *context, const json_t *value),
                            const void *context);
