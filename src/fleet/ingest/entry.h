/* SPDX-License-Identifier: Apache-2.0 */
/* entry: parses and checks one received line, and finds its time, cluster, node and machine. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/text.h"
#include "fleet/digest.h"
#include "model/observation.h"

enum {
    ENTRY_LENGTH_MAX = 256 * 1024
};

/* Text that is printable, and short enough for any database index. */
struct label {
    char text[NODE_NAME_SIZE];
};

struct label label_of(const char *text);

static inline struct label label_at(struct span text)
{
    struct label label;
    text_clean(label.text, sizeof label.text, text);
    return label;
}

struct entry {
    json_t *event;
    const json_t *detail; /* may be NULL */
    const char *type;
    bool is_ours, is_heartbeat;
    int64_t time_ms, received_ms;
    struct label cluster, node, machine; /* node and machine may be empty */
};

/* Call entry_clear() afterwards, also after an error. */
int entry_parse(struct entry *entry, struct span line, int64_t now_ms, struct error *err);
void entry_clear(struct entry *entry);

/* A hash of the event's id, or of its content if it has no id. It is the same for a retry. */
struct digest entry_identity(const struct entry *entry);
