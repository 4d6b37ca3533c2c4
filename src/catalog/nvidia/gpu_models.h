/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_models: NVIDIA's models and generations. */
#pragma once

#include "catalog/gpu/models.h"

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

extern const char *const nvidia_generations[];
extern const struct gpu_model nvidia_models[]; /* ends with a NULL name */

bool is_vgpu(const char *product);
