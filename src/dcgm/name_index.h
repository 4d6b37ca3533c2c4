/* SPDX-License-Identifier: Apache-2.0 */
/* name_index: looks up the field names that dcgm-exporter accepts, and in which releases. It
 * includes fields that sickbay does not collect. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "catalog/nvidia/dcgm_releases.h"

/* Flags for a field that is not in the field table. */
enum {
    DCGM_TEXT = 1 << 0,
    DCGM_BLOB = 1 << 1,
    DCGM_GAUGE = 1 << 2,
    DCGM_COUNTER = 1 << 3,
    DCGM_NOT_OF_GPU = 1 << 4, /* a field of another device, such as a switch */
};

struct dcgm_row {
    uint16_t id;
    const char *name, *new_name; /* as in struct field */
    unsigned flags, since;
    unsigned parts, step; /* for a family: the number of parts, and the step between their ids */
};

extern const struct dcgm_row dcgm_rows[]; /* ends with a NULL name */

struct dcgm_name {
    struct field_name spelling;
    unsigned id, flags, since;
    struct field_part known; /* its entry in the field table, if any */
};

/* All names of the field table and dcgm_rows, with families expanded. */
struct name_index {
    struct dcgm_name *names;
    size_t count;
    struct map by_text;
};

struct name_index name_index_make(void);
void name_index_clear(struct name_index *index);

/* The search is case-sensitive. Returns NULL if no release accepts the name. */
const struct dcgm_name *name_index_find(const struct name_index *index, struct span text);

/* Returns NULL if `release` does not accept the name. `err` then says why, and what to write. */
const struct dcgm_name *name_index_look_up(const struct name_index *index, struct span text,
                                           unsigned release, struct error *err);

/* Returns "gauge", "counter" or "label"; or NULL for a number of unknown type. */
const char *dcgm_name_type(const struct dcgm_name *name);
