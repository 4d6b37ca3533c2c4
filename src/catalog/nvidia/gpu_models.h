/* SPDX-License-Identifier: Apache-2.0 */
/* gpu_models: the GPUs whose metrics we know what to expect of. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VENDOR_AMD_GPU 0x1002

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

struct gpu_model {
    const char *name;  /* as users type it. Up to any "-", it is a word of the driver's name */
    const char *words; /* the driver's name must also have one of these, if there are any */
    enum generation generation;
    unsigned links;           /* at most: bridges, MIG and virtual machines leave fewer up */
    unsigned pcie_generation; /* of a link of 16 lanes */
};

extern const char *const generation_names[];
extern const struct gpu_model gpu_models[]; /* ends with a NULL name */

/* Takes one of our names, in any letter case. Returns NULL for another. */
const struct gpu_model *gpu_model_find(const char *name);

/* Takes the driver's name, such as "NVIDIA H100 80GB HBM3". Returns NULL for a model that is not
 * listed, and for a vGPU, which has few of its host's readings. */
const struct gpu_model *gpu_model_recognise(const char *product);

/* Whether the driver's name is that of a vGPU. */
bool gpu_product_is_virtual(const char *product);

/* Whether `choice` covers the GPU: "all", one of our names, a generation, or a pattern for the
 * driver's name. "h100" covers "h100-pcie". */
bool gpu_product_is_among(const char *product, const char *choice);

/* Whether `choice` is one of those. A pattern has a "*". */
bool gpu_choice_is_valid(const char *choice);

/* By the PCI id and class of a device of VENDOR_AMD_GPU: whether it is an Instinct, and not a
 * Radeon or integrated graphics. */
bool gpu_is_instinct(uint32_t device, uint32_t class);
