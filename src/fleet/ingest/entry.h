/* SPDX-License-Identifier: Apache-2.0 */
/* entry: one line that was sent to us, checked, and with what it is filed under. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/text.h"
#include "fleet/digest.h"
#include "model/observation.h"

enum {
    ENTRY_LENGTH_MAX = 256 * 1024
};

/* Printable, and short enough for any index. */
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
    struct label cluster, node, machine; /* the last two are empty if it does not say */
};

/* Clear *entry whatever the result. */
int entry_parse(struct entry *entry, struct span line, int64_t now_ms, struct error *err);
void entry_clear(struct entry *entry);

/* The same for a retry: of its id, or else of its content. */
struct digest entry_identity(const struct entry *entry);
