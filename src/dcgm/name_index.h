/* SPDX-License-Identifier: Apache-2.0 */
/* name_index: every name that an exporter takes, whether or not we collect the field, and the
 * releases that take it. */
#pragma once

#include "base/map.h"
#include "catalog/nvidia/dcgm_releases.h"

/* What is known of a field that the field table lacks. */
enum {
    DCGM_TEXT = 1 << 0,
    DCGM_BLOB = 1 << 1,
    DCGM_GAUGE = 1 << 2,
    DCGM_COUNTER = 1 << 3,
    DCGM_NOT_OF_GPU = 1 << 4, /* DCGM does not watch it on a GPU, but on a switch, say */
};

struct dcgm_row {
    uint16_t id;
    const char *name, *new_name; /* as in struct field */
    unsigned flags, since;
    unsigned parts, step; /* of a family, and between its ids */
};

extern const struct dcgm_row dcgm_rows[]; /* ends with a NULL name */

struct dcgm_name {
    struct field_name spelling;
    unsigned id, flags, since;
    struct field_part known; /* in the field table, if it is there */
};

/* Both tables, spelt out. */
struct name_index {
    struct dcgm_name *names;
    size_t count;
    struct map by_text;
};

struct name_index name_index_make(void);
void name_index_clear(struct name_index *index);

/* In its own letter case. Returns NULL for a name that no release takes. */
const struct dcgm_name *name_index_find(const struct name_index *index, struct span text);

/* What `text` was most likely meant to be, among the names that the release takes. */
const struct dcgm_name *name_index_nearest(const struct name_index *index, const char *text,
                                           unsigned release);

/* A name for the same field that the release takes; or NULL. */
const struct dcgm_name *name_index_synonym(const struct name_index *index,
                                           const struct dcgm_name *name, unsigned release);

bool dcgm_name_is_accepted(const struct dcgm_name *name, unsigned release);

/* Returns "gauge", "counter" or "label"; or NULL for a number of which we know no more. */
const char *dcgm_name_type(const struct dcgm_name *name);
