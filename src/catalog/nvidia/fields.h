/* SPDX-License-Identifier: Apache-2.0 */
/* fields: NVIDIA's metrics, under DCGM's ids and names, and the rules that read them. */
#pragma once

#include "catalog/gpu/field_rules.h"
#include "catalog/nvidia/gpu_models.h"

/* Of dcgm-exporter: the second half of its tag. */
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

/* By profile; and within one, the most useful first. It ends with a NULL name. The baseline is
 * exactly NVIDIA's default list, which is what the exporter that AKS manages supplies. */
extern const struct field nvidia_fields[];

extern const struct field_rule nvidia_field_rules[]; /* ends with a NULL rule */
