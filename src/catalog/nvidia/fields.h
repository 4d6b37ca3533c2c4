/* SPDX-License-Identifier: Apache-2.0 */
/* fields: NVIDIA's models, their metrics under DCGM's ids and names, and the rules for them. */
#pragma once

#include "catalog/gpu/fields.h"

enum generation {
    GENERATION_ANY,
    GENERATION_PASCAL,
    GENERATION_VOLTA,
    GENERATION_TURING,
    GENERATION_AMPERE,
    GENERATION_ADA,
    GENERATION_HOPPER,
    GENERATION_BLACKWELL,
};

/* A release of dcgm-exporter, as in the second half of its image's tag. */
#define RELEASE(major, minor, patch) ((major)*10000 + (minor)*100 + (patch))
#define RELEASE_OF_NEW_NAMES RELEASE(4, 8, 3)

/* The values of FIELD_FABRIC_STATUS. */
enum {
    FABRIC_NONE,
    FABRIC_NOT_STARTED,
    FABRIC_STARTING,
    FABRIC_UP,
    FABRIC_FAILED,
};

/* The driver's summary of the fabric's health mask. */
enum {
    FABRIC_SUMMARY_UNHEALTHY = 2,
    FABRIC_SUMMARY_LIMITED = 3,
};

/* What one field of the fabric's health mask means. A healthy mask is not zero. */
struct fabric_fault {
    const char *text;
    unsigned shift, bits;
    unsigned first, last; /* the range of values that means this fault */
    enum rule_id rule;
    unsigned summary; /* the driver's summary for it */
};

extern const struct fabric_fault fabric_faults[]; /* ends with a NULL text */

static inline bool fabric_mask_shows(uint32_t mask, const struct fabric_fault *row)
{
    unsigned value = mask >> row->shift & row->bits;
    return value >= row->first && value <= row->last;
}

/* Sorted by profile, and then with the most useful first. It ends with a NULL name. The baseline
 * is exactly NVIDIA's default list, which the exporter that AKS manages also uses. */
extern const struct field nvidia_fields[];

extern const struct field_rule nvidia_field_rules[]; /* ends with a NULL rule */
extern const char *const nvidia_generations[];
extern const struct gpu_model nvidia_models[]; /* ends with a NULL name */
