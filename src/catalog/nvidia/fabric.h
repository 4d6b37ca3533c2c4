/* SPDX-License-Identifier: Apache-2.0 */
/* fabric: what the fields of a GPU's fabric health mask mean. A healthy mask is not zero. */
#pragma once

#include "catalog/rules.h"

/* The driver's summary of the mask. */
enum {
    FABRIC_SUMMARY_UNHEALTHY = 2,
    FABRIC_SUMMARY_LIMITED = 3,
};

struct fabric_fault {
    const char *text;
    unsigned shift, bits;
    unsigned first, last; /* the values of that field which mean it */
    enum rule_id rule;
    unsigned summary; /* what the driver makes of it */
};

extern const struct fabric_fault fabric_faults[]; /* ends with a NULL text */

static inline bool fabric_mask_shows(uint32_t mask, const struct fabric_fault *row)
{
    unsigned value = mask >> row->shift & row->bits;
    return value >= row->first && value <= row->last;
}
